"""The checked parameters that decide a tree's shape."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engines.contract.trees.state import Binned, Gradients, Interactions, Rules, Targets
from .criteria import Criterion, Newton, SquaredError


class Growth(NamedTuple):
    """A forest stores the fields that are not at their defaults, so a new one needs a default."""

    criterion: Criterion
    max_features: int
    min_varying_features: int = 1
    max_depth: float = math.inf
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity: float = 0.0
    min_impurity_decrease: float = 0.0
    min_logworth: float = 0.0
    bonferroni: bool = False
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    monotonic: tuple[int, ...] = ()  # each feature's direction
    is_random: bool = False
    interactions: Interactions | None = None
    # These two are in the scale of a round's `Gradients`.
    min_weight_leaf: float = 0.0
    largest_value: float = math.inf

    @property
    def is_bounded(self) -> bool:
        return bool(self.monotonic) or isinstance(self.criterion, Newton)

    def directions(self, n_features: int) -> np.ndarray:
        return np.array(self.monotonic, float) if self.monotonic else np.zeros(n_features)

    @property
    def cuts_back(self) -> bool:
        return bool(self.max_leaf_nodes or self.ccp_alpha)

    def in_target_unit(self, unit: float) -> "Growth":
        """The same rules for numeric targets, with impurities in squares of `unit`."""
        assert isinstance(self.criterion, SquaredError)
        return self._replace(
            criterion=replace(self.criterion, unit=unit),
            min_impurity=self.min_impurity / unit / unit,
            min_impurity_decrease=self.min_impurity_decrease / unit / unit,
            ccp_alpha=self.ccp_alpha / unit / unit,
        )

    def rules(self, table: Binned, targets: Targets | Gradients) -> Rules:
        """The part that the split search applies."""
        return Rules(
            score=self.criterion.score,
            n_weight_channels=targets.n_classes or 1,
            max_features=self.max_features,
            min_varying_features=self.min_varying_features,
            min_samples_leaf=self.min_samples_leaf,
            shuffle=self.max_features < table.codes.shape[1] or self.is_random,
            use_subsets=targets.n_channels > 2 and not self.is_random,
            is_random=self.is_random,
            divide_by_share=self.criterion.by_logworth and targets.n_classes > 0,
            is_bounded=self.is_bounded,
            penalty=self.criterion.penalty if isinstance(self.criterion, Newton) else 0.0,
        )
