"""Pruning by concordance: the chance that a positive row is ranked above a negative one.

That is not a sum over the leaves, so splits are removed greedily, one at a time.
"""

from typing import NamedTuple

import numpy as np

from ..._engines.contract.tree_state import LEAF
from ..._runtime.progress import advance
from ..fitted.skeleton import Skeleton
from ..fitted.statistics import NodeStatistics
from .assessments import TIE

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
        self.shares = (sums.of_class[:, :2] / totals[:2]).T  # the negative class, and the positive
        distinct, self.rank = np.unique(skeleton.trees.value[:, 0, 1], return_inverse=True)
        self.n_ranks = len(distinct)

    def by_rank(self, leaves: np.ndarray) -> np.ndarray:
        """Return the shares of the two classes in the leaves of each rank, as (2, ranks)."""
        rank = self.rank[leaves]
        return np.stack([np.bincount(rank, of[leaves], self.n_ranks) for of in self.shares])

    def concordance(self, leaves: np.ndarray) -> float:
        return _concordance(self.by_rank(leaves))


def _below(by_rank: np.ndarray) -> np.ndarray:
    """Return, for each rank, a class's share in lower ranks plus half of its share in that one."""
    return np.cumsum(by_rank, axis=-1) - by_rank / 2


def _concordance(by_rank: np.ndarray) -> float:
    negative, positive = by_rank
    return min(max(float(np.sum(positive * _below(negative))), 0.0), 1.0)


class Merging:
    """A tree's ranking while it is pruned.

    A family is a split with its two children. Merging a family turns the split into a leaf.
    """

    def __init__(self, skeleton: Skeleton, sums: NodeStatistics, families: np.ndarray) -> None:
        ranking = Ranking(skeleton, sums)
        self.by_rank = ranking.by_rank(np.flatnonzero(skeleton.left == LEAF))
        self.rank = ranking.rank[families]  # (3, families)
        self.moved = ranking.shares[:, families] * _MERGE[:, None]  # (2, 3, families)
        negative, positive = self.moved
        in_order = (1 + np.sign(self.rank[:, None] - self.rank)) / 2
        self.among_moved = np.einsum("af,bf,abf->f", positive, negative, in_order)

    def changes(self, ready: np.ndarray) -> np.ndarray:
        """Return the change in concordance from merging each of these families of two leaves."""
        rank = self.rank.take(ready, axis=-1)
        negative, positive = self.moved.take(ready, axis=-1)
        negative_below, positive_below = _below(self.by_rank).take(rank, axis=-1)
        # The moved rows of each class against the other as it stands, then against each other.
        against_rest = positive * negative_below - negative * positive_below
        return against_rest.sum(axis=0) + self.among_moved[ready]

    def merge(self, family: int) -> None:
        for member in reversed(range(3)):  # The children first, so that an emptied rank is 0.
            self.by_rank[:, self.rank[member, family]] += self.moved[:, member, family]

    def concordance(self) -> float:
        return _concordance(self.by_rank)


class Removals(NamedTuple):
    """The order in which splits are removed, and the concordance of each subtree on the way."""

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
    """Repeatedly remove the split into two leaves that the validation rows miss least.

    A removal changes the effect of every other, so each step weighs all such splits again.
    """
    splits = skeleton.splits
    families = np.stack([splits, skeleton.left[splits], skeleton.left[splits] + 1])
    training = Merging(skeleton, training_sums, families)
    validation = Merging(skeleton, validation_sums, families)
    gain = skeleton.gain[splits].astype(np.float32)
    family_above = np.searchsorted(splits, skeleton.parent[splits])
    splits_below = np.count_nonzero(skeleton.left[families[1:]] != LEAF, axis=0)
    is_ready = splits_below == 0
    order = []
    scores = [(training.concordance(), validation.concordance())]
    for _ in splits:
        ready = np.flatnonzero(is_ready)
        changes = validation.changes(ready)
        tied = ready[changes >= changes.max() - TIE]
        family = tied[np.argmin(gain[tied])]
        training.merge(family)
        validation.merge(family)
        above = family_above[family]
        splits_below[above] -= 1
        is_ready[above] = splits_below[above] == 0
        is_ready[family] = False
        order.append(splits[family])
        scores.append((training.concordance(), validation.concordance()))
        advance(1)
    return Removals(np.array(order, np.int64), *np.array(scores)[::-1].T)
