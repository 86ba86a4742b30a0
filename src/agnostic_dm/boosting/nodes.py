"""The figures of boosted trees' inner nodes, from those of their leaves. It works on the host."""

from dataclasses import replace

import numpy as np

from .._arrays import Array, place_of, to_numpy
from ..tree.fitted.nodes import Trees
from ..tree.fitted.skeleton import Skeleton
from ..tree.growing.monotonic import bounds_by_node


def finish_nodes(trees: Trees) -> Trees:
    """As `FittedBoosting` has them. Until now, an impurity is the node's change in the loss."""
    skeleton = Skeleton.of(trees)
    weight, value = _weights_and_means(skeleton, skeleton.trees.values[:, 0])
    gained = skeleton.fall(skeleton.trees.impurity.astype(float))
    for nodes in reversed(skeleton.splits_by_depth):
        gained[nodes] += gained[skeleton.left[nodes]] + gained[skeleton.left[nodes] + 1]
    here = place_of(trees.feature).asarray
    figures = {"impurity": here(gained / weight), "weighted_n_node_samples": here(weight)}
    return replace(trees, value=here(value[:, None, None]), **figures)


def monotone_steps(trees: Trees, steps: Array, directions: tuple[int, ...]) -> Array:
    """For leaves whose steps were found after growth, and so know nothing of its bounds."""
    skeleton = Skeleton.of(trees)
    _, means = _weights_and_means(skeleton, to_numpy(steps))
    return place_of(steps).asarray(np.clip(means, *bounds_by_node(skeleton, means, directions)))


def _weights_and_means(skeleton: Skeleton, of_leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weight = skeleton.trees.weighted_n_node_samples.astype(float)
    mean = of_leaves.astype(float)
    for nodes in reversed(skeleton.splits_by_depth):
        left = skeleton.left[nodes]
        weight[nodes] = weight[left] + weight[left + 1]
        mean[nodes] = mean[left] + (mean[left + 1] - mean[left]) * (
            weight[left + 1] / weight[nodes]
        )
    return weight, mean
