"""What the rows of some data add up to in every node of a tree."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, map_arrays, place_of, scatter_add, to_numpy
from .._arrays.segments import distinct_keys, segment_bounds
from .._engines import choose_engine
from .._engines.portable.trees.scores import as_fraction
from .._engines.trees.state import Frontier, Targets
from .criteria import SquaredError
from .skeleton import Skeleton
from .training import whole_sample


class NodeSums(NamedTuple):
    """On the host. Either `of_class` is empty, or `mean` and `squares` are 0 and mean nothing."""

    n_rows: np.ndarray  # (nodes,) that have weight
    weight: np.ndarray  # (nodes,)
    of_class: np.ndarray  # (nodes, classes + 1) weights; the last is of labels unseen in training
    mean: np.ndarray  # (nodes, targets); 0 without rows
    squares: np.ndarray  # (nodes,) weighted, about the mean, averaged over the targets


def training_sums(skeleton: Skeleton, *, for_classes: bool) -> NodeSums:
    trees = skeleton.trees
    weight, value = (a.astype(np.float64) for a in (trees.weighted_n_node_samples, trees.value))
    none, n_rows = np.zeros((len(weight), 0)), trees.n_node_samples
    if for_classes:
        of_class = np.pad(value[:, 0, :] * weight[:, None], ((0, 0), (0, 1)))
        return NodeSums(n_rows, weight, of_class, none, np.zeros(len(weight)))
    return NodeSums(n_rows, weight, none, value[:, :, 0], trees.impurity * weight)


def count_nodes(
    skeleton: Skeleton, leaves: Array, targets: Targets, weights: Array | None
) -> NodeSums:
    """The leaves are summed where the rows live, and the other nodes from them."""
    engine = choose_engine("trees", place_of(leaves), small=True)
    leaves, targets, weights = engine.enter((leaves, targets, weights))
    xp, n_nodes = engine.place.xp, len(skeleton.left)
    sample = whole_sample(engine.place, leaves.shape[0], weights, 0)
    occupied, owner = distinct_keys(leaves[sample.rows], n_nodes)
    order = xp.argsort(owner)
    sizes = scatter_add(owner, xp.ones_like(owner), occupied.shape[0])
    frontier = Frontier(sample.rows[order], sample.weights[order], segment_bounds(sizes), occupied)
    tally = engine.primitives.tally(engine, targets, frontier)
    tally = map_arrays(to_numpy, tally._replace(amounts=(), classes=()))  # Those two are by row.

    n_targets, at = targets.numbers.shape[0], to_numpy(occupied)
    shapes = ((), (targets.n_classes,), (n_targets,), ())
    sums = NodeSums(np.zeros(n_nodes, np.int64), *(np.zeros((n_nodes, *s)) for s in shapes))
    totals = as_fraction(tally.totals) * tally.weight_scale
    sums.n_rows[at] = to_numpy(sizes)
    if targets.n_classes:
        sums.weight[at], sums.of_class[at] = totals.sum(axis=0), totals.T
    else:
        sums.weight[at], sums.mean[at] = totals[0], SquaredError().value(tally).T
        sums.squares[at] = totals[0] * SquaredError().impurity(tally)
    for nodes in reversed(skeleton.splits_by_depth):
        _merge_children(sums, nodes, skeleton.left[nodes])
    return sums


def _merge_children(sums: NodeSums, nodes: np.ndarray, left: np.ndarray) -> None:
    right = left + 1
    for additive in (sums.n_rows, sums.weight, sums.of_class, sums.squares):
        additive[nodes] = additive[left] + additive[right]
    if sums.mean.shape[1]:
        right_share = sums.weight[right] / np.where(sums.weight[nodes] > 0, sums.weight[nodes], 1)
        gap = sums.mean[right] - sums.mean[left]
        sums.mean[nodes] = sums.mean[left] + gap * right_share[:, None]
        sums.squares[nodes] += sums.weight[left] * right_share * np.mean(gap * gap, axis=1)
