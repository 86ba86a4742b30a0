"""The grower, which takes a group of trees down together, one depth at a time.

The frontier is the nodes at the present depth, with their rows. At each depth the grower sums the
nodes, searches them for their best splits, splits them, and stops where a rule says so. An engine
may have a fast path that grows the same trees in an order that suits its cache.
"""

import heapq
import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

import numpy as np

from ..._arrays import Array, namespace, to_numpy
from ..._arrays.elementwise import unit_of
from ..._arrays.hashing import random_bits
from ..._arrays.segments import segment_bounds
from ..._engines import Engine
from ..._engines.contract.tree_primitives import take_splits
from ..._engines.contract.tree_rules import can_split, child_key, rounded_gain
from ..._engines.contract.tree_state import (
    LEAF,
    Bounds,
    Frontier,
    NodeSums,
    Search,
    Splits,
    Targets,
    Unfinished,
)
from ..._engines.contract.tuning import uses_only
from ..._runtime.threads import checkpoint
from ..binning.bins import Bins
from ..fitted.nodes import Trees
from ..fitted.significance import log_candidates
from ..fitted.skeleton import Skeleton
from ..fitted.targets import Sample
from ..pruning.cross_validation import splits_worth
from .builder import Nodes, TreeBuilder
from .criteria import Poisson
from .growth import Growth, bounds_of_children, root_bounds, scaled_bounds

# The options of `Growth` that the fast path applies, or that apply after growing. If any other
# option is in use, the trees are grown depth by depth.
_DEPTH_FIRST_OPTIONS = (
    *("criterion", "max_features", "min_varying_features", "is_random", "ccp_alpha"),
    *("max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf"),
)
# A figure that equals its limit in exact arithmetic must count as equal, despite rounding.
_SLACK = 1e-12


def grow(engine: Engine, bins: Bins, targets: Targets, frontier: Frontier, growth: Growth) -> Trees:
    """Grow a tree from each root in `frontier`."""
    if targets.n_classes or not growth.max_leaf_nodes or isinstance(growth.criterion, Poisson):
        return _grow_by_depth(engine, bins, targets, frontier, growth)
    # Best-first growth compares the gains of different nodes. The gains of tiny targets would
    # underflow, so impurities are measured in a unit near the targets' range.
    unit = min(_target_unit(targets, frontier.rows), 1.0)
    trees = _grow_by_depth(engine, bins, targets, frontier, growth.in_target_unit(unit))
    return replace(trees, impurity=trees.impurity * unit * unit)


def root_frontier(engine: Engine, samples: Iterable[Sample]) -> Frontier:
    """Return the first frontier of a group of trees: one root for each sample."""
    place = engine.place
    rows, weights, seeds = zip(*samples, strict=True)
    bounds = segment_bounds(place.asarray([of_tree.shape[0] for of_tree in rows]))
    keys = root_keys(place.asarray(seeds, place.xp.int64))
    return Frontier(place.xp.concat(rows), place.xp.concat(weights), bounds, keys)


def root_keys(seeds: Array) -> Array:
    """Return the hash that seeds the draws of each root."""
    return random_bits(seeds, namespace(seeds).ones_like(seeds))


def _target_unit(targets: Targets, rows: Array) -> float:
    """Return a power of two near the widest range that any target has in `rows`."""
    xp = namespace(rows)
    numbers = xp.take(targets.numbers, rows, axis=1)
    return float(unit_of(xp.max(numbers, axis=1) - xp.min(numbers, axis=1))[0])


def _grow_by_depth(
    engine: Engine, bins: Bins, targets: Targets, frontier: Frontier, growth: Growth
) -> Trees:
    """Sum, search and split each depth's nodes, until no node can be split."""
    place = engine.place
    n_trees = frontier.keys.shape[0]
    tree = place.arange(n_trees)  # of each node of the frontier
    budget = _LeafBudget(growth.max_leaf_nodes, n_trees) if growth.max_leaf_nodes else None
    builder = TreeBuilder(engine, bins, targets, growth, frontier.keys)
    bounds = root_bounds(place, growth, n_trees)
    for depth in count():
        checkpoint()
        if _finish_depth_first(builder, frontier, tree, depth):
            break
        sums = engine.trees.sum_nodes(engine, targets, frontier)
        depths = place.xp.full_like(tree, depth)
        summary = builder.add_nodes(sums, frontier.sizes, tree, depths, bounds)
        if depth >= growth.max_depth:
            break
        nodes = _splittable_nodes(growth, sums, summary)
        if not nodes.shape[0]:
            break

        search = FrontierSearch(builder, frontier, sums, bounds)
        nodes, splits = _worthwhile_splits(search, nodes, search.best_splits(nodes), budget)
        if not nodes.shape[0]:
            break
        builder.add_splits(nodes, splits, search.adjustment(splits) if growth.bonferroni else [])
        bounds = bounds and bounds_of_children(bounds, search.search, nodes, splits)
        del sums, search  # The next depth can use their memory.

        frontier, parent = _split_nodes(engine, bins, frontier, nodes, splits)
        tree = tree[parent]
    return _cut_back(builder.assemble(n_trees), growth)


class FrontierSearch:
    """The split search of one frontier, and measures of the splits that it finds.

    The frontier's nodes must be the last that were added to `builder`. In the methods, `nodes`
    holds positions in the frontier, and `splits` has one split for each of them.
    """

    def __init__(
        self,
        builder: TreeBuilder,
        frontier: Frontier,
        sums: NodeSums,
        bounds: Bounds | None = None,
    ) -> None:
        self.engine = builder.engine
        self.growth = builder.growth
        self.roots = builder.nodes[0]
        self.nodes = nodes = builder.nodes[-1]
        least = self.engine.place.xp.minimum(builder.min_leaf_weight(nodes.tree), nodes.weight)
        rules = builder.rules
        criterion = self.growth.criterion
        self.search = Search(
            builder.bins.table,
            frontier,
            sums,
            rules,
            channel_weights=criterion.channel_weights(sums, rules),
            sort_channel=criterion.sort_channel(sums),
            min_weight=least / sums.weight_scale,
            bounds=bounds and scaled_bounds(bounds, sums),
        )

    def best_splits(self, nodes: Array) -> Splits:
        """Find each node's best split. Its score is -inf if the node has none."""
        engine = self.engine

        def merit(splits: Splits, owners: Array) -> Array:
            logworth = engine.place.asarray(self.logworth(owners, splits), splits.score.dtype)
            return engine.place.xp.where(splits.score > -np.inf, logworth, -np.inf)

        # Within a node, p falls as the search's own score rises. Bonferroni's adjustment differs
        # between features, so with it the features must be compared by logworth.
        is_adjusted = self.growth.bonferroni and self.growth.criterion.by_logworth
        return engine.trees.best_splits(engine, self.search, nodes, merit if is_adjusted else None)

    def left_sums(self, nodes: Array, splits: Splits) -> Array:
        """Return the (channels, splits) sums of the left children.

        Where no split was found, half of the node stands in, so that no formula meets an empty
        child.
        """
        xp = self.engine.place.xp
        halves = xp.take(self.search.node_sums.totals, nodes, axis=1) // 2
        return xp.where(splits.score > -xp.inf, splits.left, halves)

    def share(self, nodes: Array) -> Array:
        """Return each node's share of the weight of its tree."""
        return self.nodes.weight[nodes] / self.roots.weight[self.nodes.tree[nodes]]

    def gain(self, nodes: Array, splits: Splits) -> Array:
        """Return how much each split lowers the impurity of its whole tree."""
        decrease = self.growth.criterion.decrease(self.search.node_sums, nodes, splits.left)
        return self.share(nodes) * decrease

    def logworth(self, nodes: Array, splits: Splits) -> np.ndarray:
        """Return -log10 p of each split. It is negative if the adjustment takes p past 1."""
        # Weights are rescaled to sum to the tree's number of rows.
        size = to_numpy(self.share(nodes)) * to_numpy(self.roots.n_rows[self.nodes.tree[nodes]])
        left = self.left_sums(nodes, splits)
        logworth = self.growth.criterion.logworth(self.search.node_sums, nodes, left, size)
        return logworth - self.adjustment(splits) if self.growth.bonferroni else logworth

    def adjustment(self, splits: Splits) -> np.ndarray:
        """Return what Bonferroni's adjustment takes off each split's logworth."""
        nominal = self.search.table.is_nominal[splits.feature]
        return log_candidates(*map(to_numpy, (splits.n_groups, nominal, splits.has_missing)))


def _split_nodes(
    engine: Engine, bins: Bins, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Frontier, Array]:
    """Send the rows of `nodes` to their children. Return the new frontier, and each parent."""
    rows, weights, sizes = engine.trees.partition(engine, bins.table, frontier, nodes, splits)
    child = engine.place.arange(sizes.shape[0])  # Split i has the children 2i and 2i + 1.
    parent = nodes[child >> 1]
    keys = child_key(frontier.keys[parent], child & 1)
    return Frontier(rows, weights, segment_bounds(sizes), keys), parent


def _splittable_nodes(growth: Growth, sums: NodeSums, nodes: Nodes) -> Array:
    """Return the nodes that are large and impure enough to be searched."""
    is_open = can_split(nodes.n_rows, growth.criterion.is_pure(sums), growth.min_samples_split)
    if growth.min_impurity:
        is_open &= nodes.impurity > growth.min_impurity * (1 + _SLACK)
    return namespace(is_open).nonzero(is_open)[0]


class _LeafBudget:
    """Tells which splits can still be among the first `max_leaves - 1` of a best-first tree.

    A split cannot be made before the splits above it, so its priority is the lowest gain on its
    path. Drop it once `max_leaves - 1` splits rank higher.
    """

    def __init__(self, max_leaves: int, n_trees: int) -> None:
        self.n_splits = max_leaves - 1
        self.n_trees = n_trees
        self.inherited = np.full(n_trees, np.inf)  # (frontier,) the priority of each node's parent
        self.tree = np.zeros(0, np.int64)  # the tree and priority of the best splits so far
        self.priority = np.zeros(0)

    def admit(self, nodes: Array, tree: Array, gain: Array) -> np.ndarray:
        """Record the splits of `nodes`, and flag those that may still be needed."""
        tree = to_numpy(tree)
        priority = np.clip(to_numpy(gain), 0, self.inherited[to_numpy(nodes)])
        trees = np.r_[self.tree, tree]
        priorities = np.r_[self.priority, priority]
        order = np.lexsort((-priorities, trees))
        rank = np.arange(len(order)) - np.searchsorted(trees[order], trees[order])  # in its tree
        self.tree = trees[order[rank < self.n_splits]]
        self.priority = priorities[order[rank < self.n_splits]]
        last_kept = order[rank == self.n_splits - 1]
        # A tree that has fewer splits than its budget gets 0, and so admits any split.
        least_priority = np.bincount(trees[last_kept], priorities[last_kept], self.n_trees)
        # Near-ties are settled by the final cut.
        admitted = priority >= least_priority[tree] * (1 - 1e-5)
        self.inherited = np.repeat(priority[admitted], 2)
        return admitted


def _worthwhile_splits(
    search: FrontierSearch, nodes: Array, splits: Splits, budget: _LeafBudget | None
) -> tuple[Array, Splits]:
    """Drop the splits that a stopping rule forbids, and return the rest with their nodes.

    By default a split that gains nothing is kept, because its children may gain, as in
    exclusive-or.
    """
    place = search.engine.place

    def keep(condition: Array) -> tuple[Array, Splits]:
        (kept,) = place.xp.nonzero(place.asarray(condition))
        if kept.shape == nodes.shape:
            return nodes, splits
        return nodes[kept], take_splits(splits, kept)

    min_gain = search.growth.min_impurity_decrease
    min_logworth = search.growth.min_logworth
    nodes, splits = keep(splits.score > -math.inf)
    if min_gain and nodes.shape[0]:
        nodes, splits = keep(search.gain(nodes, splits) >= min_gain * (1 - _SLACK))
    if min_logworth and nodes.shape[0]:
        nodes, splits = keep(search.logworth(nodes, splits) >= min_logworth * (1 - _SLACK))
    if budget is not None and nodes.shape[0]:
        tree = search.nodes.tree[nodes]
        nodes, splits = keep(budget.admit(nodes, tree, search.gain(nodes, splits)))
    return nodes, splits


def _cut_back(grown: Trees, growth: Growth) -> Trees:
    """Prune the grown trees to `max_leaf_nodes`, and then by `ccp_alpha`."""
    if growth.max_leaf_nodes:
        skeleton = Skeleton.of(grown)
        kept = _best_first_splits(skeleton, growth.max_leaf_nodes)
        grown = skeleton.cut(kept, like=grown)
    if growth.ccp_alpha:
        skeleton = Skeleton.of(grown)
        grown = skeleton.cut(splits_worth(skeleton, growth.ccp_alpha), like=grown)
    return grown


def _best_first_splits(skeleton: Skeleton, max_leaves: int) -> np.ndarray:
    """Flag the splits that are made if each tree always splits its best leaf next."""
    mantissa, exponent = np.frexp(skeleton.gain)
    gain = np.ldexp(rounded_gain(mantissa), exponent).tolist()
    left = skeleton.left.tolist()
    kept = np.zeros(len(gain), bool)
    for root in skeleton.roots.tolist():
        waiting = [(0.0, root)] * (left[root] != LEAF)
        for _ in range(max_leaves - 1):
            if not waiting:
                break
            node = heapq.heappop(waiting)[1]
            kept[node] = True
            for child in (left[node], left[node] + 1):
                if left[child] != LEAF:
                    heapq.heappush(waiting, (-gain[child], child))
    return kept


def _finish_depth_first(builder: TreeBuilder, frontier: Frontier, tree: Array, depth: int) -> bool:
    """Let the engine's fast path grow the rest of the trees. Return whether it did."""
    engine = builder.engine
    growth = builder.growth
    lacks_root_weights = growth.min_weight_fraction_leaf and depth == 0
    if lacks_root_weights or not uses_only(growth, _DEPTH_FIRST_OPTIONS):
        return False
    max_depth = int(min(growth.max_depth - depth, frontier.rows.shape[0]))
    limits = max_depth, growth.min_samples_split, builder.min_leaf_weight(tree)
    task = Unfinished(builder.bins.table, builder.targets, frontier, builder.rules, *limits)
    pieces = engine.trees.finish_subtrees(engine, task)
    for piece in pieces or ():
        builder.add_nodes(piece.node_sums, piece.n_rows, tree[piece.root], depth + piece.depth)
        (nodes,) = engine.place.xp.nonzero(piece.splits.score > -math.inf)
        # The builder keeps no sums.
        without_sums = piece.splits._replace(left=piece.splits.left[:0, :])
        builder.add_splits(nodes, take_splits(without_sums, nodes), [])
    return pieces is not None
