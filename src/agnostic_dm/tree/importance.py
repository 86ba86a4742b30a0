"""Importance by the decrease in impurity."""

import numpy as np

from .._arrays import Array, place_of
from .nodes import Trees
from .skeleton import Skeleton


def impurity_importances(trees: Trees, n_features: int) -> Array:
    """Each tree's decreases are scaled to sum to 1, as is their mean. All 0 without a gain."""
    skeleton = Skeleton.of(trees)
    tree, gain = skeleton.tree[skeleton.splits], skeleton.gain[skeleton.splits]
    of_tree = np.bincount(tree, gain)[tree]
    feature = skeleton.trees.feature[skeleton.splits]
    shares = np.bincount(feature, gain / np.where(of_tree > 0, of_tree, 1), n_features)
    return place_of(trees.feature).asarray(shares / (shares.sum() or 1.0))
