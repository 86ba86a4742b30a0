"""Collecting the nodes and splits of growing trees, and assembling them into `Trees`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..._arrays import HOST, Array, namespace, to_numpy
from ..._arrays.hashing import random_bits, random_share
from ..._arrays.segments import put
from ..._arrays.selection import gather
from ..._engines import Engine
from ..._engines.contract.tree_state import (
    NO_FEATURE,
    Bounds,
    NodeSums,
    Splits,
    Targets,
)
from ..._runtime.threads import thread_map
from ..fitted.nodes import Trees, join_trees, left_children, renumber_category_keys
from .bins import Bins
from .growth import Growth

_LEAST_SPARSE_CLASSES = 8  # From so many classes on, only the shares above 0 are stored.


class Nodes(NamedTuple):
    """What is kept of a frontier's nodes. Each array has the shape (nodes,)."""

    tree: Array
    depth: Array
    n_rows: Array
    weight: Array
    impurity: Array
    variance: Array  # of numeric targets; empty if the impurity is the variance


class _StoredSplits(NamedTuple):
    """What is kept of a frontier's splits. All but `category_keys` have the shape (splits,)."""

    node: Array  # counted in the order in which the nodes were added
    feature: Array
    threshold: Array
    missing_left: Array
    category_keys: Array
    adjustment: Array  # what Bonferroni takes off the logworth; empty if that is off


class _SparseShares(NamedTuple):
    """The entries above 0 of a (nodes, classes) table of shares, on the host.

    Most nodes of a deep tree hold few of many classes. So the zeros are not written until the
    groups are joined, and the one table of the whole forest is filled.
    """

    positions: np.ndarray  # (entries,) in the flattened table
    values: np.ndarray  # (entries,)
    n_classes: int

    @classmethod
    def of(cls, by_class: np.ndarray) -> "_SparseShares":
        """Take the entries from a (classes, nodes) array."""
        n_classes, n_nodes = by_class.shape
        found = np.flatnonzero(by_class > 0)
        label = found // n_nodes
        return cls((found - label * n_nodes) * n_classes + label, by_class.take(found), n_classes)

    def renumbered(self, new_numbers: np.ndarray) -> "_SparseShares":
        """Return the entries after each node i has become node `new_numbers[i]`."""
        moves = (new_numbers - np.arange(len(new_numbers))) * self.n_classes
        return self._replace(positions=self.positions + moves[self.positions // self.n_classes])


class GrownTrees(NamedTuple):
    """A group of grown trees, before it is joined with the other groups."""

    trees: Trees
    shares: Sequence[_SparseShares] = ()  # If there are any, `trees.value` is empty.


class TreeBuilder:
    """Collects a group of trees. Call `add_nodes` and `add_splits` in turn, then `assemble`."""

    def __init__(
        self,
        engine: Engine,
        bins: Bins,
        targets: Targets,
        growth: Growth,
        root_keys: Array | None = None,
    ) -> None:
        self.engine = engine
        self.root_keys = root_keys  # (trees,) the seeds of drawn thresholds
        self.bins = bins
        self.targets = targets
        self.growth = growth
        self.rules = growth.rules(bins.table, targets)
        self.nodes: list[Nodes] = []
        self.values: list[Array] = []  # (nodes, outputs)
        self.shares: list[_SparseShares] = []
        has_many_classes = targets.n_classes >= _LEAST_SPARSE_CLASSES
        self.is_sparse = has_many_classes and engine.place == HOST and not growth.cuts_back
        self.splits: list[_StoredSplits] = []
        self.n_nodes = 0
        self.n_earlier = 0  # the number of nodes before the last `add_nodes`

    def min_leaf_weight(self, tree: Array) -> Array:
        """Return the least weight that a leaf may have, for each entry of `tree`."""
        if fraction := self.growth.min_weight_fraction_leaf:
            return fraction * self.nodes[0].weight[tree]
        place = self.engine.place
        return place.zeros(tree.shape[0], place.widest_float)

    def add_nodes(
        self, sums: NodeSums, n_rows: Array, tree: Array, depth: Array, bounds: Bounds | None = None
    ) -> Nodes:
        """Work out and store some nodes' figures. The first call must begin with the roots."""
        self.n_earlier = self.n_nodes
        self.n_nodes += tree.shape[0]
        criterion = self.growth.criterion
        weight = criterion.weight(sums.totals) * sums.weight_scale
        value, impurity = criterion.value_and_impurity(sums, bounds)
        if self.is_sparse:
            self.shares.append(_SparseShares.of(value))
        self.values.append(value[:0, :].copy().T if self.is_sparse else value.T)
        self.nodes.append(Nodes(tree, depth, n_rows, weight, impurity, criterion.variance(sums)))
        return self.nodes[-1]

    def add_splits(self, nodes: Array, splits: Splits, adjustment: Array) -> None:
        """Store splits. `nodes` holds positions among the nodes that were added last."""
        place = self.engine.place
        share = self._drawn_positions(nodes, splits) if self.growth.is_random else 0.5
        threshold = self.bins.thresholds(
            splits.feature, splits.last_left, splits.first_right, share
        )
        nodes = nodes + self.n_earlier
        keys = renumber_category_keys(splits.categories, nodes)
        adjustment = place.asarray(adjustment, place.widest_float)
        self.splits.append(
            _StoredSplits(nodes, splits.feature, threshold, splits.missing_left, keys, adjustment)
        )

    def _drawn_positions(self, nodes: Array, splits: Splits) -> Array:
        """Draw how far across the gap between its two sides each random threshold lies."""
        assert self.root_keys is not None
        last = self.nodes[-1]
        key = random_bits(self.root_keys[last.tree[nodes]], last.depth[nodes])
        return random_share(random_bits(key, splits.feature), splits.last_left)

    def assemble(self, n_trees: int) -> GrownTrees:
        """Put the nodes in their final order: tree after tree, each breadth first."""
        place = self.engine.place
        xp = place.xp
        nodes = Nodes._make(map(xp.concat, zip(*self.nodes, strict=True)))
        n_nodes = nodes.tree.shape[0]
        order = _breadth_first(nodes, n_trees)
        tree = nodes.tree[order]
        starts = xp.searchsorted(tree, place.arange(n_trees + 1))

        splits = self._all_splits()
        # Each node's entry in `splits`, which is 0 for a leaf.
        entry = put(splits.node[1:], place.arange(1, splits.node.shape[0]), n_nodes)[order]
        keys = splits.category_keys
        final_numbers = put(order, place.arange(n_nodes), n_nodes)
        if keys.shape[0]:
            keys = xp.sort(renumber_category_keys(keys, final_numbers))
        last_of_tree = order[starts[1:] - 1]
        value = gather(xp.concat(self.values), order)
        is_adjusted = self.growth.bonferroni
        trees = Trees(
            feature=xp.astype(splits.feature, xp.int32)[entry],
            threshold=splits.threshold[entry],
            children_left=left_children(entry > 0, tree, starts),
            missing_go_to_left=splits.missing_left[entry],
            value=value[:, None, :] if self.targets.n_classes else value[:, :, None],
            impurity=nodes.impurity[order],
            n_node_samples=xp.astype(nodes.n_rows[order], xp.int32),
            weighted_n_node_samples=nodes.weight[order],
            bonferroni_adjustments=splits.adjustment[entry] if is_adjusted else splits.adjustment,
            variances=nodes.variance[order] if nodes.variance.shape[0] else nodes.variance,
            n_features=self.bins.table.codes.shape[1],
            category_keys=keys,
            starts=starts,
            depths=tuple(to_numpy(nodes.depth[last_of_tree]).tolist()),
        )
        return GrownTrees(trees, self._final_shares(final_numbers))

    def _final_shares(self, final_numbers: Array) -> list[_SparseShares]:
        """Renumber the sparse shares, whose nodes were counted from 0 in each `add_nodes`."""
        bounds = pairwise(accumulate((nodes.tree.shape[0] for nodes in self.nodes), initial=0))
        numbers = (final_numbers[start:stop] for start, stop in bounds)
        return list(map(_SparseShares.renumbered, self.shares, numbers))

    def _all_splits(self) -> _StoredSplits:
        """Return the splits of all depths, after an entry 0 that stands for every leaf."""
        place = self.engine.place
        xp = place.xp
        leaf = _StoredSplits(
            node=place.zeros(1, xp.int64),
            feature=place.full(1, NO_FEATURE, xp.int64),
            threshold=place.full(1, NO_FEATURE, place.widest_float),
            missing_left=place.zeros(1, xp.bool),
            category_keys=place.zeros(0, xp.int64),
            adjustment=place.zeros(int(self.growth.bonferroni), place.widest_float),
        )
        return _StoredSplits(*(xp.concat(field) for field in zip(leaf, *self.splits, strict=True)))


def join_groups(groups: Sequence[GrownTrees], n_threads: int = 1) -> Trees:
    """Join groups of trees, and write out any shares that were stored sparsely."""
    trees = join_trees([group.trees for group in groups], n_threads)
    if not groups[0].shares:
        return trees
    value = np.zeros((trees.node_count, 1, groups[0].shares[0].n_classes))

    def fill(task: tuple[GrownTrees, int]) -> None:
        group, first_node = task
        table = value[first_node:].reshape(-1)
        for positions, values, _ in group.shares:
            table[positions] = values

    first_nodes = accumulate((group.trees.node_count for group in groups[:-1]), initial=0)
    thread_map(fill, zip(groups, first_nodes, strict=True), n_threads)
    return replace(trees, value=value)


def _breadth_first(nodes: Nodes, n_trees: int) -> Array:
    """Order the nodes by tree and then by depth. Ties were added from left to right."""
    xp = namespace(nodes.tree)
    n_depths = int(xp.max(nodes.depth)) + 1
    dtype = xp.int16 if n_trees * n_depths < 2**15 else xp.int64  # Short keys sort by radix.
    return xp.argsort(xp.astype(nodes.tree * n_depths + nodes.depth, dtype), stable=True)
