"""Importance by the decrease in impurity."""

import numpy as np

from ..._arrays import Array
from ..fitted.model import FittedTrees
from ..fitted.skeleton import Skeleton


def impurity_importances(model: FittedTrees) -> Array:
    """Each tree's decreases are scaled to sum to 1, as is their mean. All 0 without a gain."""
    skeleton = Skeleton.of(model.trees)
    tree = skeleton.tree[skeleton.splits]
    gain = skeleton.gain[skeleton.splits]
    of_tree = np.bincount(tree, gain)[tree]
    feature = skeleton.trees.feature[skeleton.splits]
    shares = np.bincount(feature, gain / np.where(of_tree > 0, of_tree, 1), model.n_features)
    return model.place.asarray(shares / (shares.sum() or 1.0))
