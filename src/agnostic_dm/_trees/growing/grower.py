"""The one grower. It grows a group of trees together, a depth at a time, until rules stop it."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

import numpy as np

from ..._arrays import Array, namespace, place_of, to_numpy
from ..._arrays.elementwise import unit_of
from ..._arrays.hashing import random_bits
from ..._arrays.segments import Segments, segment_bounds
from ..._arrays.selection import gather
from ..._engines import Engine
from ..._engines.contract.tree_primitives import take_splits
from ..._engines.contract.tree_rules import can_split, child_key, is_gain, rounded_gain
from ..._engines.contract.tree_state import (
    LEAF,
    BestFirst,
    Frontier,
    Gradients,
    NodeSums,
    Search,
    Splits,
    Targets,
    Unfinished,
)
from ..._engines.contract.tree_sums import gradient_sums
from ..._engines.contract.tuning import uses_only
from ..._runtime.threads import checkpoint
from ..fitted.significance import log_candidates
from ..fitted.skeleton import Skeleton
from ..fitted.targets import Sample
from ..pruning.cross_validation import splits_worth
from .bins import Bins
from .builder import Grown, Nodes, TreeBuilder
from .criteria import Newton, Poisson
from .footprint import require_memory_for_depth, surely_fits
from .growth import FREE, Constraints, Growth

# One depth of a group of trees: its split search, and the worth of the splits found.


class FrontierSearch:
    """The frontier's nodes are the last that were added to `builder`."""

    def __init__(
        self,
        builder: TreeBuilder,
        frontier: Frontier,
        sums: NodeSums,
        constraints: Constraints = FREE,
    ) -> None:
        self.engine = builder.engine
        self.growth = builder.growth
        self.roots = builder.nodes[0]
        self.nodes = nodes = builder.nodes[-1]
        least = self.engine.place.xp.minimum(builder.min_leaf_weight(nodes.tree), nodes.weight)
        rules = builder.rules
        criterion = self.growth.criterion
        by_node = (
            criterion.channel_weights(sums, rules),
            criterion.sort_channel(sums),
            least / sums.weight_scale,
        )
        limits = constraints.scaled_bounds(sums), constraints.allowed_features()
        self.search = Search(builder.bins.table, frontier, sums, rules, *by_node, *limits)

    def best_splits(self, nodes: Array) -> Splits:
        engine = self.engine

        def merit(splits: Splits, owners: Array) -> Array:
            logworth = engine.place.asarray(self.logworth(owners, splits), splits.score.dtype)
            return engine.place.xp.where(splits.score > -np.inf, logworth, -np.inf)

        # Within a node, p falls as the search's own score rises, unless it is adjusted by feature.
        is_adjusted = self.growth.bonferroni and self.growth.criterion.by_logworth
        return engine.trees.best_splits(engine, self.search, nodes, merit if is_adjusted else None)

    def left_sums(self, nodes: Array, splits: Splits) -> Array:
        """Halving the node stands in for a split that was not found, so that no child is empty."""
        xp = self.engine.place.xp
        halves = xp.take(self.search.node_sums.totals, nodes, axis=1) // 2
        return xp.where(splits.score > -xp.inf, splits.left, halves)

    def share(self, nodes: Array) -> Array:
        """Of the weight of the node's tree."""
        return self.nodes.weight[nodes] / self.roots.weight[self.nodes.tree[nodes]]

    def gain(self, nodes: Array, splits: Splits) -> Array:
        """The fall in the impurity of the whole tree."""
        if isinstance(self.growth.criterion, Newton):
            return splits.score + self.nodes.impurity[nodes]
        decrease = self.growth.criterion.decrease(self.search.node_sums, nodes, splits.left)
        return self.share(nodes) * decrease

    def logworth(self, nodes: Array, splits: Splits) -> np.ndarray:
        """Below 0 where the adjustment takes p past 1."""
        # Weights are rescaled to sum to the tree's number of rows.
        size = to_numpy(self.share(nodes)) * to_numpy(self.roots.n_rows[self.nodes.tree[nodes]])
        left = self.left_sums(nodes, splits)
        logworth = self.growth.criterion.logworth(self.search.node_sums, nodes, left, size)
        return logworth - self.adjustment(splits) if self.growth.bonferroni else logworth

    def adjustment(self, splits: Splits) -> np.ndarray:
        nominal = self.search.table.is_nominal[splits.feature]
        return log_candidates(*map(to_numpy, (splits.n_groups, nominal, splits.has_missing)))


# Offering an engine whole trees, which a kernel can grow in an order that suits its cache.

# The options that each task conveys, or that apply afterwards. Any other needs whole frontiers.
_KNOWN: tuple[str, ...] = ("criterion", "max_features", "min_varying_features")
_KNOWN += ("max_depth", "min_samples_split", "min_samples_leaf")
_KNOWN_DEPTH_FIRST = (*_KNOWN, "min_weight_fraction_leaf", "ccp_alpha", "is_random")
_KNOWN_BEST_FIRST = (*_KNOWN, "max_leaf_nodes", "monotonic", "interactions")
_KNOWN_BEST_FIRST += ("min_weight_leaf", "largest_value")


def finish_depth_first(builder: TreeBuilder, frontier: Frontier, tree: Array, depth: int) -> bool:
    """Offer the engine the rest of the trees. Returns whether it grew them."""
    engine = builder.engine
    growth = builder.growth
    targets = builder.targets
    if isinstance(targets, Gradients):
        return False
    lacks_root_weights = growth.min_weight_fraction_leaf and depth == 0
    if lacks_root_weights or not uses_only(growth, _KNOWN_DEPTH_FIRST):
        return False
    max_depth = int(min(growth.max_depth - depth, frontier.rows.shape[0]))
    if not surely_fits(targets, frontier, max_depth):
        return False
    limits = max_depth, growth.min_samples_split, builder.min_leaf_weight(tree)
    task = Unfinished(builder.bins.table, targets, frontier, builder.rules, *limits)
    pieces = engine.trees.finish_subtrees(engine, task)
    for piece in pieces or ():
        builder.add_nodes(piece.node_sums, piece.n_rows, tree[piece.root], depth + piece.depth)
        (nodes,) = engine.place.xp.nonzero(piece.splits.score > -math.inf)
        without_sums = piece.splits._replace(left=piece.splits.left[:0, :])  # They are not kept.
        builder.add_splits(nodes, take_splits(without_sums, nodes), [])
    return pieces is not None


def grow_best_first(builder: TreeBuilder, keys: Array) -> Grown | None:
    """Offer the engine a round of boosting."""
    engine = builder.engine
    growth = builder.growth
    gradients = builder.targets
    assert isinstance(gradients, Gradients)
    if not uses_only(growth, _KNOWN_BEST_FIRST):
        return None
    table = builder.bins.table
    n_rows, n_features = table.codes.shape
    bounds, _, interactions = Constraints.of_roots(engine.place, growth, keys.shape[0], n_features)
    assert bounds is not None
    task = BestFirst(
        *(table, gradients, keys, builder.rules),
        max_leaves=growth.max_leaf_nodes or n_rows,
        max_depth=int(min(growth.max_depth, n_rows)),
        min_samples_split=growth.min_samples_split,
        min_weight=growth.min_weight_leaf,
        bounds=bounds,
        interactions=interactions,
    )
    if (found := engine.trees.grow_best_first(engine, task)) is None:
        return None
    sums = gradient_sums(found.totals, found.totals[:, :0])
    builder.add_nodes(sums, found.n_rows, found.tree, found.depth, found.bounds)
    builder.add_splits(found.split_nodes, found.splits, [])
    return builder.assemble(keys.shape[0])._replace(leaves=found.leaves)


# `max_leaf_nodes`: a best-first tree, cut from one grown depth by depth.


class LeafBudget:
    """Tells the grower which splits can still be among a tree's first `max_leaves - 1`.

    A split's turn comes no sooner than that of the weakest split on its path. So it is out once
    enough others have a stronger weakest one.
    """

    def __init__(self, max_leaves: int, n_trees: int) -> None:
        self.n_splits = max_leaves - 1
        self.n_trees = n_trees
        self.inherited = np.full(n_trees, np.inf)  # for each node of the frontier
        self.tree = np.zeros(0, np.int64)  # of the strongest splits so far
        self.strength = np.zeros(0)

    def admit(self, nodes: Array, tree: Array, gain: Array) -> np.ndarray:
        tree = to_numpy(tree)
        strength = np.clip(to_numpy(gain), 0, self.inherited[to_numpy(nodes)])
        trees = np.r_[self.tree, tree]
        strengths = np.r_[self.strength, strength]
        order = np.lexsort((-strengths, trees))
        rank = np.arange(len(order)) - np.searchsorted(trees[order], trees[order])  # in its tree
        self.tree = trees[order[rank < self.n_splits]]
        self.strength = strengths[order[rank < self.n_splits]]
        weakest = order[rank == self.n_splits - 1]
        bar = np.bincount(trees[weakest], strengths[weakest], self.n_trees)  # 0 with too few splits
        admitted = strength >= bar[tree] * (1 - 1e-5)  # Near-ties are settled by the final cut.
        self.inherited = np.repeat(strength[admitted], 2)
        return admitted


def best_first_splits(skeleton: Skeleton, gains: np.ndarray, max_leaves: int) -> np.ndarray:
    """Flags of the nodes that stay split."""
    mantissa, exponent = np.frexp(gains)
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


# Lets a figure that equals its limit on paper count as equal.
_SLACK = 1e-12


def grow(engine: Engine, bins: Bins, targets: Targets, frontier: Frontier, growth: Growth) -> Grown:
    """Grow a tree from each root in `frontier`."""
    if targets.n_classes or not growth.max_leaf_nodes or isinstance(growth.criterion, Poisson):
        return _grow(engine, bins, targets, frontier, growth)
    # Best first compares the gains of different nodes, and those of tiny targets would underflow.
    unit = min(_widest_spread(targets, frontier.rows), 1.0)
    trees = _grow(engine, bins, targets, frontier, growth.in_target_unit(unit)).trees
    return Grown(replace(trees, impurity=trees.impurity * unit * unit))


def grow_round(
    engine: Engine, bins: Bins, gradients: Gradients, keys: Array, growth: Growth
) -> Grown:
    """Boosting's trees, each on all the rows, with the leaves of those."""
    place = engine.place
    n_trees, n_rows, _ = gradients.amounts.shape
    if grown := grow_best_first(TreeBuilder(engine, bins, gradients, growth), keys):
        return grown
    rows = place.xp.tile(place.arange(n_rows), (n_trees,))
    ones = place.full(n_trees * n_rows, 1.0, place.widest_float)
    frontier = Frontier(rows, ones, place.arange(n_trees + 1) * n_rows, keys)
    return _grow(engine, bins, gradients, frontier, growth)


def _widest_spread(targets: Targets, rows: Array) -> float:
    """A power of two."""
    xp = namespace(rows)
    numbers = xp.take(targets.numbers, rows, axis=1)
    return float(unit_of(xp.max(numbers, axis=1) - xp.min(numbers, axis=1))[0])


def _grow(
    engine: Engine, bins: Bins, targets: Targets | Gradients, frontier: Frontier, growth: Growth
) -> Grown:
    """Sum, search, stop or split, and go down."""
    place = engine.place
    n_trees = frontier.keys.shape[0]
    tree = place.arange(n_trees)  # of each node of the frontier
    budget = LeafBudget(growth.max_leaf_nodes, n_trees) if growth.max_leaf_nodes else None
    builder = TreeBuilder(engine, bins, targets, growth, frontier.keys)
    constraints = Constraints.of_roots(place, growth, n_trees, bins.table.codes.shape[1])
    for depth in count():
        checkpoint()
        if finish_depth_first(builder, frontier, tree, depth):
            break
        require_memory_for_depth(targets, frontier, builder.n_nodes)
        sums = _sum_nodes(engine, targets, frontier, tree)
        depths = place.xp.full_like(tree, depth)
        described = builder.add_nodes(sums, frontier.sizes, tree, depths, constraints.bounds)
        if isinstance(targets, Gradients):
            builder.note_rows(frontier, targets.amounts.shape[1])
        if depth >= growth.max_depth:
            break
        nodes = open_nodes(growth, sums, described)
        if not nodes.shape[0]:
            break

        search = FrontierSearch(builder, frontier, sums, constraints)
        nodes, splits = worthwhile(search, nodes, search.best_splits(nodes), budget)
        if not nodes.shape[0]:
            break
        builder.add_splits(nodes, splits, search.adjustment(splits) if growth.bonferroni else [])
        constraints = constraints.of_children(search.search, nodes, splits)
        del sums, search  # The next depth can use their memory.

        rows, weights, sizes = engine.trees.partition(engine, bins.table, frontier, nodes, splits)
        child = place.arange(sizes.shape[0])
        parent = nodes[child >> 1]
        keys = child_key(frontier.keys[parent], child & 1)
        frontier = Frontier(rows, weights, segment_bounds(sizes), keys)
        tree = tree[parent]
    return _cut_back(builder.assemble(n_trees), growth)


def _sum_nodes(
    engine: Engine, targets: Targets | Gradients, frontier: Frontier, tree: Array
) -> NodeSums:
    if isinstance(targets, Targets):
        return engine.trees.sum_nodes(engine, targets, frontier)
    xp = engine.place.xp
    nodes = Segments(frontier.sizes, frontier.rows.shape[0])
    cells = nodes.spread(tree * targets.amounts.shape[1]) + frontier.rows
    amounts = xp.unstack(gather(xp.reshape(targets.amounts, (-1, 2)), cells), axis=1)
    return gradient_sums(xp.stack(list(map(nodes.sum, amounts))), xp.stack(amounts))


def open_nodes(growth: Growth, sums: NodeSums, nodes: Nodes) -> Array:
    """The nodes that are large and impure enough to be searched."""
    is_open = can_split(nodes.n_rows, growth.criterion.is_pure(sums), growth.min_samples_split)
    if growth.min_impurity:
        is_open &= nodes.impurity > growth.min_impurity * (1 + _SLACK)
    return namespace(is_open).nonzero(is_open)[0]


def worthwhile(
    search: FrontierSearch, nodes: Array, splits: Splits, budget: LeafBudget | None
) -> tuple[Array, Splits]:
    """A split that gains nothing is kept by default: its children may gain, as in exclusive-or."""
    place = search.engine.place

    def keep(condition: Array) -> tuple[Array, Splits]:
        (kept,) = place.xp.nonzero(place.asarray(condition))
        if kept.shape == nodes.shape:
            return nodes, splits
        return nodes[kept], take_splits(splits, kept)

    min_gain = search.growth.min_impurity_decrease
    min_logworth = search.growth.min_logworth
    nodes, splits = keep(splits.score > -math.inf)
    if isinstance(search.growth.criterion, Newton) and nodes.shape[0]:
        nodes, splits = keep(is_gain(search.gain(nodes, splits), splits.score))
    if min_gain and nodes.shape[0]:
        nodes, splits = keep(search.gain(nodes, splits) >= min_gain * (1 - _SLACK))
    if min_logworth and nodes.shape[0]:
        nodes, splits = keep(search.logworth(nodes, splits) >= min_logworth * (1 - _SLACK))
    if budget is not None and nodes.shape[0]:
        tree = search.nodes.tree[nodes]
        nodes, splits = keep(budget.admit(nodes, tree, search.gain(nodes, splits)))
    return nodes, splits


def roots(engine: Engine, samples: Iterable[Sample]) -> Frontier:
    place = engine.place
    rows, weights, seeds = zip(*samples, strict=True)
    bounds = segment_bounds(place.asarray([of_tree.shape[0] for of_tree in rows]))
    keys = root_keys(place.asarray(seeds, place.xp.int64))
    return Frontier(place.xp.concat(rows), place.xp.concat(weights), bounds, keys)


def root_keys(seeds: Array) -> Array:
    return random_bits(seeds, namespace(seeds).ones_like(seeds))


def _cut_back(grown: Grown, growth: Growth) -> Grown:
    if growth.max_leaf_nodes:
        skeleton = Skeleton.of(grown.trees)
        is_newton = isinstance(growth.criterion, Newton)
        gains = skeleton.fall(skeleton.trees.impurity) if is_newton else skeleton.gain
        grown = _cut(grown, skeleton, best_first_splits(skeleton, gains, growth.max_leaf_nodes))
    if growth.ccp_alpha:
        skeleton = Skeleton.of(grown.trees)
        grown = _cut(grown, skeleton, splits_worth(skeleton, growth.ccp_alpha))
    return grown


def _cut(grown: Grown, skeleton: Skeleton, kept: np.ndarray) -> Grown:
    leaves = grown.leaves
    if leaves is not None:
        leaves = gather(place_of(leaves).asarray(skeleton.numbers_after_cut(kept)), leaves)
    return Grown(skeleton.cut(kept, like=grown.trees), leaves=leaves)
