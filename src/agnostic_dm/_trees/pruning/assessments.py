"""How well a subtree predicts, and the best subtrees where the loss is a sum over the leaves."""

from typing import Any

import numpy as np

from ..._engines.contract.tree_state import LEAF
from ..._runtime.parameters import check_choice
from ..._runtime.progress import advance
from ..fitted.nodes import variances_of
from ..fitted.skeleton import Skeleton
from ..fitted.statistics import NodeStatistics

HIGHER_IS_BETTER = ("accuracy", "concordance")
# Two means that differ by less than this share of the node's standard deviation differ by rounding.
_SAME_MEAN = 1e-10
# Losses that differ by less than this share are tied.
TIE = 1e-12


def check_assessment(assessment: Any, n_classes: int) -> str:
    """Check that the assessment suits the model. A regressor has `n_classes` of 0."""
    for_classes = ("accuracy", "misclassification", "concordance") if n_classes else ()
    assessment = check_choice("assessment", assessment, ("squared_error", *for_classes))
    if assessment == "concordance" and n_classes != 2:
        raise ValueError(
            f'assessment="concordance" needs two classes, and the model has {n_classes}. '
            'Use "squared_error".'
        )
    return assessment


def node_losses(assessment: str, skeleton: Skeleton, sums: NodeStatistics) -> np.ndarray:
    """Return what each node would add to the mean loss if it were a leaf."""
    value = skeleton.trees.values.astype(np.float64)
    if not sums.of_class.shape[1]:
        bias = np.mean((sums.mean - value) ** 2, axis=1)
        bias[bias <= _SAME_MEAN**2 * variances_of(skeleton.trees).astype(np.float64)] = 0
        losses = sums.squares + sums.weight * bias
    elif assessment == "squared_error":
        hits = sums.of_class[:, :-1]
        misses = _of_other_classes(sums)
        losses = np.mean(hits * (1 - value) ** 2 + misses * value**2, axis=1)
    else:
        losses = _of_other_classes(sums)[np.arange(len(value)), value.argmax(axis=1)]
    return losses / sums.weight[0]


def _of_other_classes(sums: NodeStatistics) -> np.ndarray:
    """Return, for each node and class, the weight of the node's other classes.

    They are added up, since subtracting a heavy class from the total would round ties apart.
    """
    others = np.cumsum(sums.of_class[:, :0:-1], axis=1)[:, ::-1]
    others[:, 1:] += np.cumsum(sums.of_class[:, :-2], axis=1)
    return others


def as_assessment(assessment: str, loss: np.ndarray) -> np.ndarray:
    """Turn a loss into the assessment's own scale, or back."""
    return 1 - loss if assessment in HIGHER_IS_BETTER else loss


def simplest_best(skeleton: Skeleton, losses: np.ndarray) -> np.ndarray:
    """Flag the splits that stay: those with a subtree that does better than a leaf would."""
    best = losses.copy()
    kept = np.zeros(len(losses), bool)
    for nodes in reversed(skeleton.splits_by_depth):
        below = best[skeleton.left[nodes]] + best[skeleton.left[nodes] + 1]
        kept[nodes] = below < losses[nodes] * (1 - TIE)
        best[nodes] = np.where(kept[nodes], below, losses[nodes])
    return kept


class BestBySize:
    """The subtree of least loss for each number of leaves, by dynamic programming.

    `amounts` is (kinds, nodes). The first kind is the loss, the second breaks ties, and the others
    are only summed. `totals[:, k - 1]` are the sums over the best subtree of k leaves.
    """

    def __init__(self, skeleton: Skeleton, amounts: np.ndarray, most_leaves: int) -> None:
        self.left = skeleton.left.tolist()
        # For each split, the leaves on the left in its best subtree of k leaves, at index k - 2.
        self.left_leaves: dict[int, np.ndarray] = {}
        tables: dict[int, np.ndarray] = {}
        for node in reversed(range(len(self.left))):
            table = amounts[:, node, None]
            child = self.left[node]
            if child != LEAF:
                joined, on_left = _join(tables.pop(child), tables.pop(child + 1), most_leaves - 1)
                table = np.hstack([table, joined])
                self.left_leaves[node] = on_left
                advance(1)
            tables[node] = table
        self.totals = tables[0]

    def splits(self, n_leaves: int) -> np.ndarray:
        """Flag the splits of the best subtree with `n_leaves`."""
        kept = np.zeros(len(self.left), bool)
        waiting = [(0, n_leaves)]
        while waiting:
            node, count = waiting.pop()
            if count > 1:
                kept[node] = True
                on_left = int(self.left_leaves[node][count - 2])
                waiting += [(self.left[node], on_left), (self.left[node] + 1, count - on_left)]
        return kept


def _join(left: np.ndarray, right: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Combine two branches' tables into the best sums for 2, 3, ... leaves.

    Also return how many of those leaves lie in the left branch.
    """
    left_is_short = left.shape[1] <= right.shape[1]
    short, long = (left, right) if left_is_short else (right, left)
    size = min(short.shape[1] + long.shape[1] - 1, most)
    best = np.full((2, size), np.inf)
    in_short = np.zeros(size, np.int64)
    for count in range(min(short.shape[1], size)):
        loss, tiebreak = short[:2, count, None] + long[:2, : size - count]
        span = slice(count, count + len(loss))
        tied = loss <= best[0, span] * (1 + TIE)
        better = loss < best[0, span] * (1 - TIE)
        better |= tied & (tiebreak < best[1, span] * (1 - TIE))
        for row, values in zip((*best, in_short), (loss, tiebreak, count), strict=True):
            np.copyto(row[span], values, where=better)
    in_long = np.arange(size) - in_short
    on_left = 1 + (in_short if left_is_short else in_long)
    return short[:, in_short] + long[:, in_long], on_left.astype(np.int32)
