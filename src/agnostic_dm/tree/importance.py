"""Importance by the decrease in impurity."""

import numpy as np

from .._arrays import Array, place_of, to_numpy
from .._engines.trees.state import LEAF
from .nodes import Trees


def impurity_importances(trees: Trees, n_features: int) -> Array:
    """Each tree's decreases are scaled to sum to 1, as is their mean. All 0 without a gain."""
    # A sum of floats by index has no fixed order on a device, and the nodes are not the data.
    starts, left, feature = map(to_numpy, (trees._starts, trees.children_left, trees.feature))
    total = to_numpy(trees.impurity * trees.weighted_n_node_samples).astype(np.float64)
    nodes = np.flatnonzero(left != LEAF)
    tree = np.searchsorted(starts, nodes, side="right") - 1
    child = starts[tree] + left[nodes]
    decrease = np.maximum(total[nodes] - total[child] - total[child + 1], 0)
    of_tree = np.bincount(tree, decrease)[tree]
    shares = np.bincount(feature[nodes], decrease / np.where(of_tree > 0, of_tree, 1), n_features)
    return place_of(trees.feature).asarray(shares / (shares.sum() or 1.0))
