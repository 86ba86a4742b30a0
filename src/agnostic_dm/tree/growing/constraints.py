"""What the path from the root imposes on a node: bounds on its value, and the features it may use.

Below a split on a monotone feature, the midpoint of the children's values separates their subtrees.
"""

from typing import NamedTuple

import numpy as np

from ..._arrays import Array, Place, map_arrays, namespace, place_of
from ..._arrays.selection import gather
from ..._engines.contract.trees.node_sums import as_fraction, weight_of
from ..._engines.contract.trees.state import Bounds, Interactions, NodeSums, Search, Splits
from ..._engines.contract.trees.values import child_bounds, clipped, node_value
from .growth import Growth


class Constraints(NamedTuple):
    """Of the nodes of a frontier. Each part is None where it is not in use."""

    bounds: Bounds | None = None  # in the units of the nodes' values
    used: Array | None = None  # (nodes, features) flags of those split on above the node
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
        """As the search takes them: in each node's own scale."""
        if self.bounds is None or not sums.spread.shape[0]:
            return self.bounds
        with np.errstate(over="ignore"):  # A pure node has next to no spread.
            lower, upper = (
                (end - sums.origin[0, :]) / sums.spread[0, :] for end in self.bounds[:2]
            )
        return Bounds(lower, upper, self.bounds.directions)

    def allowed_features(self) -> Array | None:
        """(nodes, features): those of every group that holds all the used ones."""
        if self.interactions is None:
            return None
        xp = namespace(self.used)
        used, groups = (xp.astype(flags, xp.float32) for flags in (self.used, self.interactions[0]))
        holds_all = xp.astype(used @ (1 - groups).T == 0, xp.float32)
        is_full = xp.count_nonzero(self.used, axis=1) >= self.interactions.most_features
        return xp.where(is_full[:, None], self.used, holds_all @ groups > 0)

    def of_children(self, search: Search, nodes: Array, splits: Splits) -> "Constraints":
        if self.bounds is None and self.used is None:
            return self
        place = place_of(nodes)
        child = place.arange(2 * nodes.shape[0])
        split = child >> 1
        bounds = used = None
        if self.bounds is not None:
            lower, upper = self.bounds.lower[nodes], self.bounds.upper[nodes]
            middle = _middle(search, nodes, splits, lower, upper)
            towards_right = place.asarray(2 * (child & 1) - 1, middle.dtype)
            side = self.bounds.directions[splits.feature][split] * towards_right
            ends = child_bounds(lower[split], upper[split], middle[split], side)
            bounds = Bounds(*ends, self.bounds.directions)
        if self.used is not None:
            is_feature = splits.feature[:, None] == place.arange(self.used.shape[1])
            used = gather(gather(self.used, nodes) | is_feature, split)
        return Constraints(bounds, used, self.interactions)


FREE = Constraints()


def _middle(search: Search, nodes: Array, splits: Splits, lower: Array, upper: Array) -> Array:
    """Between the values of each split's children."""
    sums, rules = search.node_sums, search.rules

    def value(side: Array) -> Array:
        weight = as_fraction(weight_of(side, rules.n_weight_channels))
        found = node_value(as_fraction(side[1, :]), weight, rules.penalty)
        if sums.spread.shape[0]:
            found = sums.origin[0, :][nodes] + found * sums.spread[0, :][nodes]
        return clipped(found, lower, upper)

    totals = namespace(nodes).take(sums.totals, nodes, axis=1)
    return (value(splits.left) + value(totals - splits.left)) / 2
