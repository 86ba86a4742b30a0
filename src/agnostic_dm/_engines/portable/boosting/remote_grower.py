"""Grow a round's trees on rows that lie elsewhere, and of which only histograms are known.

An *exchange* sends the splits so far and gets histograms back. To need few of them, it also splits
waiting leaves whose turn may never come. Those splits are *tried*, and are adopted in the order in
which one machine would make them. A node's `rows` holds its number in the `Paths`.
"""

import heapq
from collections.abc import Callable, Sequence
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array, map_arrays, place_of
from ...._runtime.threads import checkpoint, thread_map
from ...contract import boosting as contract
from ...contract.boosting import Paths, Round, Units
from ...contract.tree_state import MISSING_BIN
from .grower import Family, Grower, Node, Tree

_SPARE_BINS = 4  # With them, the features' histograms do not collide in the cache.


class RoutedRows(NamedTuple):
    """A block of rows during a round."""

    codes: Array  # (rows, features)
    nodes: Array  # (trees, rows) where each row stands in the `Paths`
    amounts: Array  # (trees, rows, words)


def count_blocks(
    follow: Callable[..., None], paths: Paths, blocks: Sequence[RoutedRows], n_threads: int
) -> Array:
    """Move the rows down the paths, and return their (slots, features, bins, words) sums.

    `follow` is an engine's `follow_paths`. Each thread counts into histograms of its own.
    """
    codes, _, words = blocks[0]
    place, n_bins = place_of(codes), paths.goes_right.shape[1] + _SPARE_BINS
    shape = int(paths.slot.max()) + 1, codes.shape[1], n_bins, words.shape[2]
    paths = map_arrays(place.asarray, paths)

    def count_share(first: int) -> Array:
        out = place.zeros(shape, place.xp.int64)
        for block in blocks[first::n_threads]:
            checkpoint()
            for nodes, amounts in zip(block.nodes, block.amounts, strict=True):
                follow(block.codes, paths, nodes, amounts, out)
        return out

    return reduce(iadd, thread_map(count_share, range(min(n_threads, len(blocks))), n_threads))


class RemoteGrower(Grower):
    """Its table needs only one row of codes: each feature's least."""

    def grow_from(
        self, totals: np.ndarray, units: Units, first_tree: int, exchange: Callable[[Paths], Any]
    ) -> tuple[Round, Paths, np.ndarray]:
        """Return the round, the splits that were tried, and the record of each node's leaf.

        `exchange` returns the (slots, features, bins, words) histograms of all the rows.
        """
        self._exchange = exchange
        units = Units(*(np.float64(unit.item()) for unit in units))
        self._nodes = self._roots(totals, units, first_tree)
        self._tried: dict[int, tuple[int, list[Any]]] = {}  # the left child, and heap entries
        trees = [Tree(None, [root], []) for root in self._nodes]
        for number, root in enumerate(self._nodes):
            root.rows = number
        self._count_and_search([Family(tree, tree.nodes[:], None) for tree in trees])
        while leaves := [(tree, leaf) for tree in trees for leaf in self._adopt(tree)]:
            self._count_and_search([self._try(*pair) for pair in leaves])
        grown = contract.round_of_trees(list(map(self._as_arrays, trees)), units, self.rules)
        records = np.full(len(self._nodes), -1)
        for number, tree in enumerate(trees):
            first = number * len(grown.nodes) // len(trees)
            records[[node.rows for node in tree.nodes]] = first + np.arange(len(tree.nodes))
        for parent, (left, _) in sorted(self._tried.items()):
            if records[left] < 0:
                records[left : left + 2] = records[parent]
        return grown, self._paths([]), records

    def _adopt(self, tree: Tree) -> list[Node]:
        """Make the best splits that were tried already. Return the leaves to try next."""
        while self._can_grow(tree):
            n_left = (self.rules.max_nodes - len(tree.nodes)) // 2
            parent = tree.waiting[0][-1]
            if parent.rows not in self._tried:
                if n_left > 1:  # Their children will compete too, so not all of them are tried.
                    best = heapq.nsmallest(max(1, min(n_left, self.most_kept) // 2), tree.waiting)
                    return [leaf for *_, leaf in best if leaf.rows not in self._tried]
                self._try(tree, parent)  # The last children need no histograms.
            heapq.heappop(tree.waiting)
            left, entries = self._tried[parent.rows]
            parent.left_child = len(tree.nodes)
            tree.nodes += self._nodes[left : left + 2]
            for entry in entries:
                if len(tree.waiting) >= self.most_kept:
                    entry[-1].histograms = None
                heapq.heappush(tree.waiting, entry)
        return []

    def _try(self, tree: Tree, parent: Node) -> Family:
        """Split a leaf. Its children will wait in a heap of their own until it is adopted."""
        children, aside = self._children(parent), Tree(None, tree.nodes, [])
        self._tried[parent.rows] = len(self._nodes), aside.waiting
        for child in children:
            child.rows = len(self._nodes)
            self._nodes.append(child)
        histograms, parent.histograms = parent.histograms, None
        return Family(aside, sorted(children, key=self._size), histograms)

    def _count_and_search(self, families: list[Family]) -> None:
        families = [family for family in families if self._can_split(family)]
        counted = [
            child.rows
            for family in families
            for child in family.children[: 1 if family.parent_histograms else 2]
        ]
        if counted:
            self._counted = dict(zip(counted, self._exchange(self._paths(counted)), strict=True))
            self._search(families)

    def _count(self, _tree: Tree, node: Node, block: int) -> np.ndarray:
        features, width = self.blocks[block].features, len(self.blocks[block].bins)
        return np.ascontiguousarray(np.moveaxis(self._counted[node.rows][features, :width], 2, 0))

    def _paths(self, counted: list[int]) -> Paths:
        n_nodes, bins = len(self._nodes), max((block.bins for block in self.blocks), key=len)
        feature, left_child = np.zeros((2, n_nodes), np.int64)
        goes_right, slot = np.zeros((n_nodes, len(bins)), np.uint8), np.full(n_nodes, -1)
        slot[counted] = np.arange(len(counted))
        for parent, (left, _) in self._tried.items():
            split = self._nodes[parent].split
            feature[parent], left_child[parent] = split.feature, left
            if self.home[split.feature][0].is_nominal:
                goes_right[parent] = not split.missing_left
                goes_right[parent, split.listed_bins] = split.missing_left
            else:
                goes_right[parent, split.last_left + 1 :] = 1
                goes_right[parent, MISSING_BIN] = not split.missing_left
        return Paths(feature, left_child, goes_right, slot)
