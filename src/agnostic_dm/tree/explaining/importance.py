"""Importance by the decrease in impurity."""

import numpy as np

from ..._arrays import Array
from ..fitted.model import FittedTrees
from ..fitted.skeleton import Skeleton


def impurity_importances(model: FittedTrees) -> Array:
    """A forest's trees count equally, and boosted ones by what they gain. All 0 without a gain."""
    skeleton = Skeleton.of(model.trees)
    tree = skeleton.tree[skeleton.splits]
    gain = (
        _gains_of_means(skeleton)
        if _has_tiny_targets(model, skeleton)
        else skeleton.gain[skeleton.splits]
    )
    of_tree = np.ones_like(gain) if model.is_boosted else np.bincount(tree, gain)[tree]
    feature = skeleton.trees.feature[skeleton.splits]
    shares = np.bincount(feature, gain / np.where(of_tree > 0, of_tree, 1), model.n_features)
    return model.place.asarray(shares / (shares.sum() or 1.0))


def _has_tiny_targets(model: FittedTrees, skeleton: Skeleton) -> bool:
    """Whether some impurities, which are squares, may have underflowed."""
    impurity = skeleton.trees.impurity
    return model.classes is None and impurity.max() < np.finfo(impurity.dtype).tiny ** 0.5


def _gains_of_means(skeleton: Skeleton) -> np.ndarray:
    """In proportion to the splits' gains, from the gaps between their children's means."""
    nodes = skeleton.splits
    left = skeleton.left[nodes]
    weight = skeleton.trees.weighted_n_node_samples.astype(np.float64)
    share = weight / weight[skeleton.roots][skeleton.tree]
    means = skeleton.trees.values.astype(np.float64)
    gap = means[left] - means[left + 1]
    gap /= np.abs(gap).max(initial=0) or 1.0
    return share[left] * share[left + 1] / share[nodes] * np.sum(gap * gap, axis=1)
