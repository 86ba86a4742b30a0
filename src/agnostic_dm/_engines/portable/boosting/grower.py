"""Grow a round's trees leaf by leaf, in array code.

Rows and histograms stay on the device. The host keeps the nodes and the queue of leaves, and waits
once a split, for each feature's best cut. The trees of a round go in step and share that wait.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array, copy_of, map_arrays, to_numpy
from ...._arrays.segments import put, segment_ids
from ...._arrays.selection import gather
from ...._runtime.threads import checkpoint
from ...contract import boosting as contract
from ...contract.boosting import HostTree, LeafGrower, LeafRules, Round, Units
from ...contract.tree_rules import category_key, child_bounds, child_key, is_heavier, rounded_gain
from ...contract.tree_state import MISSING_BIN, Binned
from ...contract.tuning import Resources
from ..trees.choice import feature_order
from . import histograms as cuts
from .histograms import Limits, best_cuts, count_rows, make_blocks

_NO_CATEGORIES = np.zeros(0, np.int64)


class Split(NamedTuple):
    """A node's best split: the first fields of its record, and the categories that it lists."""

    feature: int = 0
    last_left: int = 0
    first_right: int = 0
    missing_left: bool = False
    on_left: Sequence[int] = (0, 0)  # the left child's sums
    listed_bins: np.ndarray = _NO_CATEGORIES  # those that go against the missing values


@dataclass
class Node:
    rows: Array  # None once it is split
    sums: Sequence[int]  # the counted hessian, the descent, and a long table's number of rows
    bounds: tuple[float, float]  # on its value
    key: int = 0  # the hash that seeds its draws, if features are drawn
    depth: int = 0
    start: int = 0  # the number of rows to its left
    used: frozenset[int] = frozenset()  # the features that its ancestors split on
    split: Split = field(default_factory=Split)
    left_child: int = 0
    histograms: list[Array] | None = None  # one for each block, if memory allows

    def record(self) -> tuple[Any, ...]:
        counted, descent = self.sums[:2]
        if len(self.sums) == 3:  # A long table's record has the number of rows in this field.
            counted = self.sums[2]
        split = *self.split[: contract.LEFT_COUNTED], *self.split.on_left[:2]
        return *split, self.left_child, counted, descent, self.depth, self.start, self.key


@dataclass
class Tree:
    amounts: Array  # (words, rows)
    nodes: list[Node]
    waiting: list[tuple[float, int, int, Node]]  # a heap of leaves, the highest gain first


class Family(NamedTuple):
    """The newest nodes of a tree: its root, or two siblings with the smaller first."""

    tree: Tree
    children: list[Node]
    parent_histograms: list[Array] | None


def leaf_grower(engine: Resources, table: Binned, rules: LeafRules, n_trees: int) -> LeafGrower:
    return Grower(engine, table, rules, n_trees, table.codes.shape[0])


class Grower:
    """Implements `LeafGrower`. `grow` holds the loop, and the other methods are its steps."""

    rounds_ahead = 1

    def __init__(
        self, engine: Resources, table: Binned, rules: LeafRules, n_trees: int, n_rows: int
    ) -> None:
        self.engine, self.rules = engine, rules
        self.n_rows, self.n_features = n_rows, table.n_features
        self.count_bits = contract.count_bits(self.n_rows)
        self.n_words = contract.n_words(n_rows)
        self.is_monotonic = bool(rules.directions.any())
        self.blocks = make_blocks(engine, table, rules, n_trees, self.count_bits)
        n_cells = sum(len(block.features) * block.bins.shape[0] for block in self.blocks)
        # So many of one tree's histograms fit in memory.
        self.most_kept = engine.memory_limit // (8 * self.n_words * n_cells * n_trees)
        # Where to find each feature: its block and place in it, and its figures after a scan.
        self.home = {}
        self.first_figure = np.zeros(self.n_features, np.int64)
        n_figures = 0
        for block in self.blocks:
            for position, feature in enumerate(block.features.tolist()):
                self.home[feature] = block, position
                self.first_figure[feature] = n_figures
                n_figures += cuts.N_FIGURES + self.n_words + block.is_nominal * block.bins.shape[0]

    def grow(self, hessians: Array, descents: Array, first_tree: int) -> tuple[Round, Array]:
        xp = self.engine.place.xp
        amounts, units = contract.to_fixed_point(hessians, descents)
        units = Units(*to_numpy(xp.concat([*units])).astype(float))
        roots = self._roots(to_numpy(xp.sum(amounts, axis=2)), units, first_tree)
        trees = [Tree(amounts[:, number, :], [root], []) for number, root in enumerate(roots)]
        rows = self.engine.place.arange(self.n_rows)
        for root in roots:
            root.rows = rows
        families = [Family(tree, tree.nodes[:], None) for tree in trees]
        while families:
            checkpoint()
            self._search([family for family in families if self._can_split(family)])
            families = [self._split_best_leaf(tree) for tree in trees if self._can_grow(tree)]
        return self._finish(trees, units)

    def _roots(self, totals: np.ndarray, units: Units, first_tree: int) -> list[Node]:
        """Set the round's limits, and return roots with the (words, trees) `totals`."""
        penalty, least_hessian, largest_value = map(float, units.limits(self.rules))
        self.limits = Limits(penalty, least_hessian, largest_value)
        keys = contract.root_key(self.rules.seed, first_tree + np.arange(totals.shape[1])).tolist()
        pairs = zip(totals.T.tolist(), keys, strict=True)
        return [Node(None, sums, (-largest_value, largest_value), key) for sums, key in pairs]

    def _size(self, node: Node) -> int:
        return node.sums[0] & ((1 << self.count_bits) - 1) if self.count_bits else node.sums[2]

    def _can_grow(self, tree: Tree) -> bool:
        return bool(tree.waiting) and len(tree.nodes) < self.rules.max_nodes

    def _can_split(self, family: Family) -> bool:
        larger = family.children[-1]
        has_room = len(family.tree.nodes) < self.rules.max_nodes
        return has_room and larger.depth < self.rules.max_depth and self._has_rows(larger)

    def _has_rows(self, node: Node) -> bool:
        return self._size(node) >= 2 * self.rules.min_samples_leaf

    def _search(self, families: list[Family]) -> None:
        """Find the best split of each new node, and queue those nodes that it improves."""
        place = self.engine.place
        xp = place.xp
        searched = [(f.tree, node) for f in families for node in f.children if self._has_rows(node)]
        if not searched:
            return
        for tree, node in searched:
            node.histograms = [] if len(tree.waiting) + 2 <= self.most_kept else None
        limits = self.limits
        if self.is_monotonic:
            bounds = np.array([node.bounds for _, node in searched]).T[..., None, None]
            limits = limits._replace(bounds=place.asarray(bounds, place.widest_float))

        found = []
        for number, block in enumerate(self.blocks):
            histograms = [each for family in families for each in self._histograms(family, number)]
            for (_, node), histogram in zip(searched, histograms, strict=True):
                if node.histograms is not None:
                    node.histograms.append(histogram)
            of_block = best_cuts(block, xp.stack(histograms, axis=1), self.rules, limits)
            found.append(xp.reshape(of_block, (len(searched), -1)))
        figures = to_numpy(xp.concat(found, axis=1))
        for (tree, node), of_node in zip(searched, figures, strict=True):
            self._choose_split(tree, node, of_node)

    def _count(self, tree: Tree, node: Node, block: int) -> Array:
        return count_rows(self.engine, self.blocks[block], tree.amounts, node.rows)

    def _histograms(self, family: Family, block: int) -> list[Array]:
        """Return one block's histograms of those children that have enough rows to be split."""
        count = partial(self._count, family.tree, block=block)
        if family.parent_histograms is None:
            return [count(node) for node in family.children if self._has_rows(node)]
        smaller = count(family.children[0])
        larger = family.parent_histograms[block] - smaller
        return [smaller, larger] if self._has_rows(family.children[0]) else [larger]

    def _choose_split(self, tree: Tree, node: Node, figures: np.ndarray) -> None:
        """Take the best cut of the features that the node may use, and queue it if that gains."""
        place = self.engine.place
        score_bits = figures[self.first_figure + cuts.SCORE_BITS]
        is_wide = place.widest_float == place.xp.float64
        scores = score_bits.view(float) if is_wide else score_bits.astype("i4").view("f4")
        features = self._candidates(node, figures[self.first_figure + cuts.N_OCCUPIED] > 1)
        if len(features):
            feature = int(features[np.argmax(scores[features])])
            score = float(scores[feature])
            gain = score - node.sums[1] * self._value(node)
            if contract.is_gain(gain, score):
                node.split = self._read_split(node, feature, figures[self.first_figure[feature] :])
                heapq.heappush(tree.waiting, (-rounded_gain(gain), node.depth, node.start, node))
                return
        node.histograms = None

    def _candidates(self, node: Node, varies: np.ndarray) -> np.ndarray:
        """Return the features that compete for the node's split, in the order that breaks ties."""
        rules = self.rules
        if len(rules.groups):
            used = list(node.used)
            if len(used) < rules.most_features:
                is_allowed = rules.groups[rules.groups[:, used].all(axis=1)].any(axis=0)
            else:
                is_allowed = np.isin(np.arange(self.n_features), used)
            varies = varies & is_allowed
        if rules.max_features == self.n_features:
            return np.flatnonzero(varies)
        order = feature_order(np.array([node.key]), self.n_features)[0]
        drawn = order[: max(rules.max_features, np.argmax(varies[order]) + 1)]
        return drawn[varies[drawn]]

    def _read_split(self, node: Node, feature: int, figures: np.ndarray) -> Split:
        """Turn a feature's figures from `best_cuts` into a split."""
        n_figures = cuts.N_FIGURES + self.n_words
        _, cut, sent_left, next_bin, on_missing, n_occupied, *on_left = figures[:n_figures].tolist()
        heavier = is_heavier(on_left[0] >> self.count_bits, node.sums[0] >> self.count_bits)
        if not self.home[feature][0].is_nominal:
            missing_left = bool(sent_left) if on_missing else heavier
            return Split(feature, cut, next_bin, missing_left, on_left)
        left, right = np.split(figures[n_figures:][:n_occupied], [cut + 1])
        missing_left = MISSING_BIN in left if on_missing else heavier
        listed = np.sort(right if missing_left else left)
        return Split(feature, 0, 0, missing_left, on_left, listed)

    def _split_best_leaf(self, tree: Tree) -> Family:
        """Split the waiting leaf that gains most, and return its children."""
        xp = self.engine.place.xp
        *_, parent = heapq.heappop(tree.waiting)
        left, right = self._children(parent)
        goes_right = xp.astype(self._goes_right(parent.split, parent.rows), xp.uint8)
        rows = gather(parent.rows, xp.argsort(goes_right, stable=True))
        left.rows, right.rows = rows[: self._size(left)], rows[self._size(left) :]
        family = Family(tree, sorted([left, right], key=self._size), parent.histograms)
        # A view would keep all of the parent's rows alive.
        family.children[0].rows = copy_of(family.children[0].rows)
        parent.left_child, parent.rows, parent.histograms = len(tree.nodes), None, None
        tree.nodes += left, right
        return family

    def _children(self, parent: Node) -> tuple[Node, Node]:
        """Return the two children that the parent's split gives, so far without rows."""
        split = parent.split
        on_right = np.subtract(parent.sums, split.on_left).tolist()  # in int64, as on the device
        left = Node(None, split.on_left, parent.bounds, start=parent.start)
        right = Node(None, on_right, parent.bounds, start=parent.start + self._size(left))
        left.depth = right.depth = parent.depth + 1
        left.used = right.used = parent.used | {split.feature}
        if self.rules.max_features < self.n_features:
            left.key, right.key = child_key(parent.key, np.arange(2)).tolist()
        if direction := self.rules.directions[split.feature]:
            middle = (self._value(left) + self._value(right)) / 2
            for child, side in (left, -direction), (right, direction):
                lower, upper = child_bounds(*parent.bounds, middle, side)
                child.bounds = float(lower), float(upper)

        return left, right

    def _goes_right(self, split: Split, rows: Array) -> Array:
        place = self.engine.place
        block, position = self.home[split.feature]
        column = block.stored.column(position) if block.stored else block.codes[position, :]
        codes = gather(column, rows)
        if block.is_nominal:
            by_bin = np.full(block.bins.shape[0], not split.missing_left)
            by_bin[split.listed_bins] = split.missing_left
            return gather(place.asarray(by_bin), place.xp.astype(codes, place.xp.int64))
        if block.sets_missing_apart and not split.missing_left:
            return (codes > split.last_left) | (codes == MISSING_BIN)
        return codes > split.last_left

    def _value(self, node: Node) -> float:
        """Return the node's Newton step in the round's integers, clipped to its bounds."""
        counted, descent, *_ = node.sums
        value = contract.newton_value(descent, counted >> self.count_bits, self.limits.penalty)
        return min(max(value, node.bounds[0]), node.bounds[1])

    def _finish(self, trees: list[Tree], units: Units) -> tuple[Round, Array]:
        """Send the nodes to the device, and note each row's leaf."""
        place = self.engine.place
        xp = place.xp
        grown = contract.round_of_trees(list(map(self._as_arrays, trees)), units, self.rules)
        grown = map_arrays(place.asarray, grown)
        sizes = contract.node_sizes(grown.nodes, self.n_rows)
        sizes = xp.where(grown.nodes[:, contract.LEFT_CHILD] == 0, sizes, 0)
        in_order = xp.reshape(segment_ids(sizes, len(trees) * self.n_rows), (len(trees), -1))
        leaves = []
        for tree, numbers in zip(trees, xp.unstack(in_order), strict=True):
            rows = xp.concat([node.rows for node in tree.nodes if not node.left_child])
            leaves.append(put(rows, numbers, self.n_rows))
        return grown, xp.stack(leaves)

    def _as_arrays(self, tree: Tree) -> HostTree:
        listed = [node.split.listed_bins for node in tree.nodes]
        owners = np.repeat(np.arange(len(listed)), list(map(len, listed)))
        return HostTree(
            nodes=np.array([node.record() for node in tree.nodes], np.int64),
            values=np.array(list(map(self._value, tree.nodes))),
            categories=category_key(owners, np.concatenate(listed) - 1),
        )
