"""What limits a growing tree: the checked parameters, and the constraints on each node."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._arrays import Array, Place, map_arrays, namespace, place_of
from ..._arrays.selection import gather
from ..._engines.contract.tree_rules import child_bounds, clipped, node_value
from ..._engines.contract.tree_state import (
    Binned,
    Bounds,
    Gradients,
    Interactions,
    NodeSums,
    Rules,
    Search,
    Splits,
    Targets,
)
from ..._engines.contract.tree_sums import as_fraction, weight_of
from .criteria import Criterion, Newton, SquaredError


class Growth(NamedTuple):
    """The checked parameters that decide a tree's shape.

    A forest stores the fields that are not at their defaults, so a new field needs a default.
    """

    criterion: Criterion
    max_features: int
    min_varying_features: int = 1  # features are drawn until this many of them vary in the node
    max_depth: float = math.inf
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity: float = 0.0
    min_impurity_decrease: float = 0.0
    min_logworth: float = 0.0  # -log10 of max_p_value
    bonferroni: bool = False
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    monotonic: tuple[int, ...] = ()  # 1, 0 or -1 for each feature; empty if none is constrained
    is_random: bool = False  # whether thresholds are drawn, as in extra trees
    interactions: Interactions | None = None
    # Boosting's least hessian of a leaf and largest step, in the scale of the round's `Gradients`.
    min_weight_leaf: float = 0.0
    largest_value: float = math.inf

    @property
    def is_bounded(self) -> bool:
        """Whether the nodes' values have bounds."""
        return bool(self.monotonic) or isinstance(self.criterion, Newton)

    def directions(self, n_features: int) -> np.ndarray:
        """Return each feature's monotonic direction, as (features,) floats."""
        return np.array(self.monotonic, float) if self.monotonic else np.zeros(n_features)

    @property
    def cuts_back(self) -> bool:
        """Whether the trees are pruned after they are grown."""
        return bool(self.max_leaf_nodes or self.ccp_alpha)

    def in_target_unit(self, unit: float) -> "Growth":
        """Return the same rules, with numeric targets' impurity measured in `unit` squared."""
        assert isinstance(self.criterion, SquaredError)
        return self._replace(
            criterion=replace(self.criterion, unit=unit),
            min_impurity=self.min_impurity / unit / unit,
            min_impurity_decrease=self.min_impurity_decrease / unit / unit,
            ccp_alpha=self.ccp_alpha / unit / unit,
        )

    def rules(self, table: Binned, targets: Targets | Gradients) -> Rules:
        """Return the options that the engine's split search applies."""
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


class Constraints(NamedTuple):
    """What the path from the root imposes on each node of a frontier.

    Below a split on a monotone feature, the midpoint of the children's values bounds the values in
    both subtrees. Interaction constraints limit the features that a path may combine. A field is
    None if its constraint is not in use.
    """

    bounds: Bounds | None = None  # in the units of the nodes' values
    # (nodes, features) flags of the features that the node's ancestors split on
    used: Array | None = None
    interactions: Interactions | None = None

    @classmethod
    def of_roots(cls, place: Place, growth: Growth, n_trees: int, n_features: int) -> "Constraints":
        bounds = used = None
        if growth.is_bounded:
            upper = place.full(n_trees, growth.largest_value, place.widest_float)
            directions = place.asarray(growth.directions(n_features), place.widest_float)
            bounds = Bounds(-upper, upper, directions)
        if growth.interactions is not None:
            used = place.zeros((n_trees, n_features), place.xp.bool)
        return cls(bounds, used, map_arrays(place.asarray, growth.interactions))

    def scaled_bounds(self, sums: NodeSums) -> Bounds | None:
        """Return the bounds in each node's own scale, as the search takes them."""
        if self.bounds is None or not sums.spread.shape[0]:
            return self.bounds
        with np.errstate(over="ignore"):  # A pure node has next to no spread.
            lower, upper = (
                (end - sums.origin[0, :]) / sums.spread[0, :] for end in self.bounds[:2]
            )
        return Bounds(lower, upper, self.bounds.directions)

    def allowed_features(self) -> Array | None:
        """Return (nodes, features) flags of the features that each node may split on.

        A feature is allowed if some group holds both it and all the features used so far.
        """
        if self.interactions is None:
            return None
        xp = namespace(self.used)
        used, groups = (xp.astype(flags, xp.float32) for flags in (self.used, self.interactions[0]))
        holds_all = xp.astype(used @ (1 - groups).T == 0, xp.float32)
        is_full = xp.count_nonzero(self.used, axis=1) >= self.interactions.most_features
        return xp.where(is_full[:, None], self.used, holds_all @ groups > 0)

    def of_children(self, search: Search, nodes: Array, splits: Splits) -> "Constraints":
        """Return the constraints of the next frontier, after `nodes` have been split."""
        if self.bounds is None and self.used is None:
            return self
        place = place_of(nodes)
        child = place.arange(2 * nodes.shape[0])
        split = child >> 1
        bounds = used = None
        if self.bounds is not None:
            lower, upper = self.bounds.lower[nodes], self.bounds.upper[nodes]
            middle = _midpoints(search, nodes, splits, lower, upper)
            towards_right = place.asarray(2 * (child & 1) - 1, middle.dtype)
            side = self.bounds.directions[splits.feature][split] * towards_right
            ends = child_bounds(lower[split], upper[split], middle[split], side)
            bounds = Bounds(*ends, self.bounds.directions)
        if self.used is not None:
            is_feature = splits.feature[:, None] == place.arange(self.used.shape[1])
            used = gather(gather(self.used, nodes) | is_feature, split)
        return Constraints(bounds, used, self.interactions)


UNCONSTRAINED = Constraints()


def _midpoints(search: Search, nodes: Array, splits: Splits, lower: Array, upper: Array) -> Array:
    """Return the midpoint of the values of each split's children, within the node's bounds."""
    sums, rules = search.node_sums, search.rules

    def value(side: Array) -> Array:
        weight = as_fraction(weight_of(side, rules.n_weight_channels))
        found = node_value(as_fraction(side[1, :]), weight, rules.penalty)
        if sums.spread.shape[0]:
            found = sums.origin[0, :][nodes] + found * sums.spread[0, :][nodes]
        return clipped(found, lower, upper)

    totals = namespace(nodes).take(sums.totals, nodes, axis=1)
    return (value(splits.left) + value(totals - splits.left)) / 2
