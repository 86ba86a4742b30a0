"""What the rows of some data add up to in every node of a tree."""

from typing import NamedTuple

import numpy as np

from ..._arrays import map_arrays, place_of, scatter_add, to_numpy
from ..._arrays.segments import distinct_keys, segment_bounds
from ..._data.dataset import Dataset
from ..._engines import choose_engine
from ..._engines.contract.trees.node_sums import (
    as_fraction,
    mean_over_targets,
    scaled_variances,
    target_means,
)
from ..._engines.contract.trees.state import Frontier
from .model import FittedTrees
from .predicting import leaves_in_forest
from .skeleton import Skeleton
from .targets import tree_targets, whole_sample


class NodeStatistics(NamedTuple):
    """On the host. Either `of_class` is empty, or `mean` and `squares` are 0 and mean nothing."""

    n_rows: np.ndarray  # (nodes,) that have weight
    weight: np.ndarray  # (nodes,)
    of_class: np.ndarray  # (nodes, classes + 1) weights; the last is of labels unseen in training
    mean: np.ndarray  # (nodes, targets); 0 without rows
    squares: np.ndarray  # (nodes,) weighted, about the mean, averaged over the targets


def training_statistics(skeleton: Skeleton, *, for_classes: bool) -> NodeStatistics:
    trees = skeleton.trees
    weight, value = (a.astype(np.float64) for a in (trees.weighted_n_node_samples, trees.value))
    none = np.zeros((len(weight), 0))
    n_rows = trees.n_node_samples
    if for_classes:
        of_class = np.pad(value[:, 0, :] * weight[:, None], ((0, 0), (0, 1)))
        return NodeStatistics(n_rows, weight, of_class, none, np.zeros(len(weight)))
    return NodeStatistics(n_rows, weight, none, value[:, :, 0], trees.impurity * weight)


def count_nodes(model: FittedTrees, skeleton: Skeleton, data: Dataset) -> NodeStatistics:
    """The leaves are summed where the rows live, and the other nodes from them."""
    leaves = leaves_in_forest(model.trees, data.X)[:, 0]
    targets = tree_targets(data, with_unseen=True)
    engine = choose_engine("trees", place_of(leaves), small=True)
    leaves, targets, weights = engine.enter((leaves, targets, data.weights))
    xp = engine.place.xp
    n_nodes = len(skeleton.left)
    sample = whole_sample(engine.place, leaves.shape[0], weights, 0)
    occupied, owner = distinct_keys(leaves[sample.rows], n_nodes)
    order = xp.argsort(owner)
    sizes = scatter_add(owner, xp.ones_like(owner), occupied.shape[0])
    frontier = Frontier(sample.rows[order], sample.weights[order], segment_bounds(sizes), occupied)
    node_sums = engine.trees.sum_nodes(engine, targets, frontier)
    node_sums = map_arrays(
        to_numpy, node_sums._replace(amounts=(), classes=())
    )  # Those two are by row.

    n_targets = targets.numbers.shape[0]
    at = to_numpy(occupied)
    shapes = ((), (targets.n_classes,), (n_targets,), ())
    sums = NodeStatistics(np.zeros(n_nodes, np.int64), *(np.zeros((n_nodes, *s)) for s in shapes))
    totals = as_fraction(node_sums.totals) * node_sums.weight_scale
    sums.n_rows[at] = to_numpy(sizes)
    if targets.n_classes:
        sums.weight[at] = totals.sum(axis=0)
        sums.of_class[at] = totals.T
    else:
        sums.weight[at] = totals[0]
        sums.mean[at] = target_means(node_sums).T
        sums.squares[at] = totals[0] * mean_over_targets(
            scaled_variances(node_sums), node_sums.spread
        )
    for nodes in reversed(skeleton.splits_by_depth):
        _merge_children(sums, nodes, skeleton.left[nodes])
    return sums


def _merge_children(sums: NodeStatistics, nodes: np.ndarray, left: np.ndarray) -> None:
    right = left + 1
    for additive in (sums.n_rows, sums.weight, sums.of_class, sums.squares):
        additive[nodes] = additive[left] + additive[right]
    if sums.mean.shape[1]:
        right_share = sums.weight[right] / np.where(sums.weight[nodes] > 0, sums.weight[nodes], 1)
        gap = sums.mean[right] - sums.mean[left]
        sums.mean[nodes] = sums.mean[left] + gap * right_share[:, None]
        sums.squares[nodes] += sums.weight[left] * right_share * np.mean(gap * gap, axis=1)
