"""A prediction as the root's value plus the changes in value along the row's path."""

from typing import NamedTuple

import numpy as np

from ..._arrays import Array, Place, place_of
from ..._arrays.scatter import add_at_distinct
from ..skeleton import Skeleton


class Steps(NamedTuple):
    """For each node, the step that leads to it. A root leads to itself and changes nothing."""

    parent: Array
    feature: Array
    change: Array  # (nodes, outputs)

    @classmethod
    def of(cls, skeleton: Skeleton, place: Place) -> "Steps":
        parent, values = skeleton.parent, skeleton.trees.value.reshape(len(skeleton.left), -1)
        feature = np.maximum(skeleton.trees.feature[parent], 0).astype(np.int64)
        return cls(*map(place.asarray, (parent, feature, values - values[parent])))


def sum_steps(steps: Steps, leaves: Array, depths: tuple[int, ...], n_features: int) -> Array:
    """(rows, features, outputs), from the leaves (trees, rows), averaged over the trees."""
    place, n_rows = place_of(leaves), leaves.shape[1]
    xp, first_cell = place.xp, place.arange(n_rows) * n_features
    parts = place.zeros((n_rows * n_features, steps.change.shape[1]), steps.change.dtype)
    for nodes, depth in zip(xp.unstack(leaves), depths, strict=True):
        for _ in range(depth):
            changes = xp.take(steps.change, nodes, axis=0)
            add_at_distinct(parts, first_cell + steps.feature[nodes], changes)
            nodes = steps.parent[nodes]
    return xp.reshape(parts, (n_rows, n_features, -1)) / len(depths)
