"""What limits a growing tree: the checked parameters, and the bounds on each node's value."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._arrays import Array, Place, namespace, place_of
from ..._engines.contract.tree_rules import child_bounds, clipped
from ..._engines.contract.tree_state import (
    Binned,
    Bounds,
    NodeSums,
    Rules,
    Search,
    Splits,
    Targets,
)
from ..._engines.contract.tree_sums import as_fraction, weight_of
from .criteria import Criterion, SquaredError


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

    def rules(self, table: Binned, targets: Targets) -> Rules:
        """Return the options that the engine's split search applies."""
        return Rules(
            score=self.criterion.score,
            n_weight_channels=targets.n_classes or 1,
            max_features=self.max_features,
            min_varying_features=self.min_varying_features,
            min_samples_leaf=self.min_samples_leaf,
            shuffle=self.max_features < table.n_features or self.is_random,
            use_subsets=targets.n_channels > 2 and not self.is_random,
            is_random=self.is_random,
            divide_by_share=self.criterion.by_logworth and targets.n_classes > 0,
            is_bounded=bool(self.monotonic),
        )


def root_bounds(place: Place, growth: Growth, n_trees: int) -> Bounds | None:
    """Return the roots' bounds, in the units of their values, if a feature is monotone."""
    if not growth.monotonic:
        return None
    upper = place.full(n_trees, math.inf, place.widest_float)
    return Bounds(-upper, upper, place.asarray(growth.monotonic, place.widest_float))


def scaled_bounds(bounds: Bounds, sums: NodeSums) -> Bounds:
    """Return the bounds in each node's own scale, as the search takes them."""
    if not sums.spread.shape[0]:
        return bounds
    with np.errstate(over="ignore"):  # A pure node has next to no spread.
        lower, upper = ((end - sums.origin[0, :]) / sums.spread[0, :] for end in bounds[:2])
    return Bounds(lower, upper, bounds.directions)


def bounds_of_children(bounds: Bounds, search: Search, nodes: Array, splits: Splits) -> Bounds:
    """Return the bounds of the next frontier, after `nodes` have been split.

    Below a split on a monotone feature, the midpoint of the children's values bounds the values in
    both subtrees.
    """
    place = place_of(nodes)
    child = place.arange(2 * nodes.shape[0])
    split = child >> 1
    lower, upper = bounds.lower[nodes], bounds.upper[nodes]
    middle = _midpoints(search, nodes, splits, lower, upper)
    towards_right = place.asarray(2 * (child & 1) - 1, middle.dtype)
    side = bounds.directions[splits.feature][split] * towards_right
    return Bounds(*child_bounds(lower[split], upper[split], middle[split], side), bounds.directions)


def _midpoints(search: Search, nodes: Array, splits: Splits, lower: Array, upper: Array) -> Array:
    """Return the midpoint of the values of each split's children, within the node's bounds."""
    sums, rules = search.node_sums, search.rules

    def value(side: Array) -> Array:
        weight = as_fraction(weight_of(side, rules.n_weight_channels))
        found = as_fraction(side[1, :]) / weight
        if sums.spread.shape[0]:
            found = sums.origin[0, :][nodes] + found * sums.spread[0, :][nodes]
        return clipped(found, lower, upper)

    totals = namespace(nodes).take(sums.totals, nodes, axis=1)
    return (value(splits.left) + value(totals - splits.left)) / 2
