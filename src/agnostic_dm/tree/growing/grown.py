"""Groups of trees between growing and joining.

Most nodes of a deep tree hold few of many classes, and their shares are most of the model. So only
the shares above 0 are kept, until the one table of the whole forest is filled.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..._arrays import Array
from ..._runtime.threads import thread_map
from ..fitted.nodes import Trees, join_trees


class Shares(NamedTuple):
    """Entries of a (nodes, classes) table on the host."""

    positions: np.ndarray  # flat
    values: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, by_class: np.ndarray) -> "Shares":
        """From (classes, nodes)."""
        n_classes, n_nodes = by_class.shape
        found = np.flatnonzero(by_class > 0)
        label = found // n_nodes
        return cls((found - label * n_nodes) * n_classes + label, by_class.take(found), n_classes)

    def renumbered(self, new_numbers: np.ndarray) -> "Shares":
        """After each node i has become node `new_numbers[i]`."""
        moves = (new_numbers - np.arange(len(new_numbers))) * self.n_classes
        return self._replace(positions=self.positions + moves[self.positions // self.n_classes])


class Grown(NamedTuple):
    trees: Trees
    shares: Sequence[Shares] = ()  # If there are any, `trees.value` is empty.
    leaves: Array | None = None  # (trees, rows) counted through all the trees; only in boosting


def join_grown(groups: Sequence[Grown], n_threads: int = 1) -> Trees:
    trees = join_trees([group.trees for group in groups], n_threads)
    if not groups[0].shares:
        return trees
    value = np.zeros((trees.node_count, 1, groups[0].shares[0].n_classes))

    def fill(task: tuple[Grown, int]) -> None:
        group, first_node = task
        table = value[first_node:].reshape(-1)
        for positions, values, _ in group.shares:
            table[positions] = values

    first_nodes = accumulate((group.trees.node_count for group in groups[:-1]), initial=0)
    thread_map(fill, zip(groups, first_nodes, strict=True), n_threads)
    return replace(trees, value=value)
