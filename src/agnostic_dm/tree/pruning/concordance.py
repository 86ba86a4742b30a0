"""Pruning by concordance. It is no sum over the leaves, so splits are removed one at a time."""

from typing import NamedTuple

import numpy as np

from ..._engines.contract.trees.state import LEAF
from ..fitted.skeleton import Skeleton
from ..fitted.statistics import NodeStatistics
from .additive import TIE

_MERGE = np.array([1, -1, -1])  # A node becomes a leaf, and its two children cease to be.


class Ranking:
    """The two classes' shares in each node, and the order of the nodes' predictions.

    A subtree is given by the numbers of its `leaves`.
    """

    def __init__(self, skeleton: Skeleton, sums: NodeStatistics) -> None:
        totals = sums.of_class[0]
        if totals[2] > 0 or not totals[:2].all():
            raise ValueError(
                "Concordance needs rows of both of the model's classes, and of no other label, "
                "in each set of rows that it assesses. Use other rows (in prune_cv, fewer folds), "
                'or assessment="squared_error".'
            )
        self.negative, self.positive = (sums.of_class[:, :2] / totals[:2]).T
        distinct, self.rank = np.unique(skeleton.trees.value[:, 0, 1], return_inverse=True)
        self.n_ranks = len(distinct)

    def _below(self, shares: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """For each rank: the share of a class in leaves that rank lower, and half of the tied."""
        at_rank = np.bincount(self.rank[leaves], shares[leaves], self.n_ranks)
        return np.cumsum(at_rank) - at_rank / 2

    def concordance(self, leaves: np.ndarray) -> float:
        return float(self.positive[leaves] @ self._below(self.negative, leaves)[self.rank[leaves]])

    def changes(self, leaves: np.ndarray, families: np.ndarray) -> np.ndarray:
        """What merging would add. A row of `families` is a node and its children, both leaves."""
        positive, negative = (s[families] * _MERGE for s in (self.positive, self.negative))
        rank = self.rank[families]
        in_order = (1 + np.sign(rank[:, :, None] - rank[:, None, :])) / 2
        # The moved rows of each class against the other as it stands, then against each other.
        against_rest = (
            positive * self._below(self.negative, leaves)[rank]
            - negative * self._below(self.positive, leaves)[rank]
        )
        return against_rest.sum(axis=1) + np.einsum("fa,fb,fab->f", positive, negative, in_order)


class Removals(NamedTuple):
    order: np.ndarray  # the splits, in the order in which they go
    training: np.ndarray  # concordance with 1, 2, ... leaves
    validation: np.ndarray

    def splits(self, n_leaves: int) -> np.ndarray:
        kept = np.zeros(2 * len(self.order) + 1, bool)
        kept[self.order[::-1][: n_leaves - 1]] = True
        return kept

    def best_size(self) -> int:
        return 1 + int(np.argmax(self.validation >= self.validation.max() - TIE))


def remove_one_at_a_time(
    skeleton: Skeleton, training_sums: NodeStatistics, validation_sums: NodeStatistics
) -> Removals:
    """Of the splits into two leaves, drop the one that validation misses least."""
    training = Ranking(skeleton, training_sums)
    validation = Ranking(skeleton, validation_sums)
    is_leaf = skeleton.left == LEAF
    splits = skeleton.splits
    leaves = np.flatnonzero(is_leaf)
    families = np.column_stack([splits, skeleton.left[splits], skeleton.left[splits] + 1])
    order = []
    scores = [(training.concordance(leaves), validation.concordance(leaves))]
    for _ in splits:
        ready = families[is_leaf[families[:, 1]] & is_leaf[families[:, 2]]]
        changes = validation.changes(leaves, ready)
        tied = ready[changes >= changes.max() - TIE]
        family = tied[np.argmin(skeleton.gain[tied[:, 0]].astype(np.float32))]
        is_leaf[family] = _MERGE > 0
        leaves = np.flatnonzero(is_leaf)
        order.append(family[0])
        scores.append((training.concordance(leaves), validation.concordance(leaves)))
    return Removals(np.array(order, np.int64), *np.array(scores)[::-1].T)
