"""The counts, weights, means and sums of squares of some rows in every node of one tree."""

from typing import NamedTuple

import numpy as np

from ..._arrays import map_arrays, place_of, scatter_add, to_numpy
from ..._arrays.segments import distinct_keys, segment_bounds
from ..._data.dataset import Dataset
from ..._engines import choose_engine
from ..._engines.contract import tree_sums as node_sums
from ..._engines.contract.tree_state import Frontier, NodeSums
from .model import FittedTrees
from .nodes import variances_of
from .predicting import leaves_in_forest
from .skeleton import Skeleton
from .targets import require_no_overflow, sample_of_all_rows, tree_targets


class NodeStatistics(NamedTuple):
    """Figures for each node, on the host.

    For classes, `mean` is empty and `squares` is 0. For numeric targets, `of_class` is empty.
    """

    n_rows: np.ndarray  # (nodes,) the rows whose weight is above 0
    weight: np.ndarray  # (nodes,)
    of_class: np.ndarray  # (nodes, classes + 1) weights; the last is of labels unseen in training
    mean: np.ndarray  # (nodes, targets); 0 without rows
    squares: np.ndarray  # (nodes,) weighted, about the mean, averaged over the targets


def training_statistics(skeleton: Skeleton, *, for_classes: bool) -> NodeStatistics:
    """Return the figures of the training rows, which the tree itself stores."""
    trees = skeleton.trees
    n_rows = trees.n_node_samples
    weight = trees.weighted_n_node_samples.astype(np.float64)
    values = trees.values.astype(np.float64)
    empty = np.zeros((len(weight), 0))
    if for_classes:
        of_class = np.pad(values * weight[:, None], ((0, 0), (0, 1)))
        return NodeStatistics(n_rows, weight, of_class, empty, np.zeros(len(weight)))
    return NodeStatistics(n_rows, weight, empty, values, variances_of(trees) * weight)


def count_nodes(model: FittedTrees, skeleton: Skeleton, data: Dataset) -> NodeStatistics:
    """Return the figures of the rows of `data`.

    The leaves are summed on the device of the rows. The other nodes follow from them on the host.
    """
    leaves = leaves_in_forest(model.trees, data.X)[:, 0]
    targets = tree_targets(data, with_unseen=True)
    if not targets.n_classes:
        require_no_overflow(
            "y", targets.numbers, None if data.weights is None else data.weights > 0
        )
    engine = choose_engine("trees", place_of(leaves), small=True)
    leaves, targets, weights = engine.enter((leaves, targets, data.weights))
    xp = engine.place.xp
    n_nodes = len(skeleton.left)
    sample = sample_of_all_rows(engine.place, leaves.shape[0], weights, 0)
    occupied, owner = distinct_keys(leaves[sample.rows], n_nodes)
    order = xp.argsort(owner)
    sizes = scatter_add(owner, xp.ones_like(owner), occupied.shape[0])
    frontier = Frontier(sample.rows[order], sample.weights[order], segment_bounds(sizes), occupied)
    sums = engine.trees.sum_nodes(engine, targets, frontier)
    sums = sums._replace(amounts=(), classes=())  # These two are by row, and stay on the device.
    of_leaves = _from_fixed_point(to_numpy(sizes), map_arrays(to_numpy, sums))

    of_nodes = map_arrays(lambda part: np.zeros((n_nodes, *part.shape[1:])), of_leaves)
    of_nodes = of_nodes._replace(n_rows=np.zeros(n_nodes, np.int64))
    occupied = to_numpy(occupied)
    for of_all_nodes, part in zip(of_nodes, of_leaves, strict=True):
        of_all_nodes[occupied] = part
    for nodes in reversed(skeleton.splits_by_depth):
        _merge_children(of_nodes, nodes, skeleton.left[nodes])
    return of_nodes


def _from_fixed_point(n_rows: np.ndarray, sums: NodeSums) -> NodeStatistics:
    """Turn the engine's int64 sums into floats in the units of the weights and targets."""
    totals = node_sums.as_fraction(sums.totals) * sums.weight_scale
    empty = np.zeros((len(n_rows), 0))
    if not len(sums.squares):
        return NodeStatistics(n_rows, totals.sum(axis=0), totals.T, empty, np.zeros(len(n_rows)))
    squares = totals[0] * node_sums.mean_over_targets(node_sums.scaled_variances(sums), sums.spread)
    return NodeStatistics(n_rows, totals[0], empty, node_sums.target_means(sums).T, squares)


def _merge_children(sums: NodeStatistics, nodes: np.ndarray, left: np.ndarray) -> None:
    """Fill in the figures of `nodes` from those of their children, in place."""
    right = left + 1
    for additive in (sums.n_rows, sums.weight, sums.of_class, sums.squares):
        additive[nodes] = additive[left] + additive[right]
    if sums.mean.shape[1]:
        right_share = sums.weight[right] / np.where(sums.weight[nodes] > 0, sums.weight[nodes], 1)
        gap = sums.mean[right] - sums.mean[left]
        sums.mean[nodes] = sums.mean[left] + gap * right_share[:, None]
        sums.squares[nodes] += sums.weight[left] * right_share * np.mean(gap * gap, axis=1)
