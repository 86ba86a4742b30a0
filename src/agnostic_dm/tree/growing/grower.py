"""The one grower. It grows a group of trees together, a depth at a time, until rules stop it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from ..._arrays import Array, namespace
from ..._arrays.hashing import random_bits
from ..._arrays.powers import unit_of
from ..._arrays.segments import segment_bounds
from ..._engines import Engine
from ..._engines.contract.trees.node_sums import is_pure
from ..._engines.contract.trees.rules import can_split, child_key
from ..._engines.contract.trees.splits import take_splits
from ..._engines.contract.trees.state import Frontier, NodeSums, Splits, Targets, Unfinished
from ..._engines.contract.tuning import uses_only
from ..._runtime.threads import checkpoint
from ..fitted.nodes import Trees
from ..fitted.skeleton import Skeleton
from ..fitted.targets import Sample
from ..pruning.cost_complexity import splits_worth
from .best_first import LeafBudget, best_first_splits
from .binning import Bins
from .builder import Nodes, TreeBuilder
from .footprint import require_memory_for_depth, surely_fits
from .grown import Grown
from .growth import Growth
from .search import FrontierSearch

# The options that `Unfinished` conveys, or that apply afterwards. Any other needs whole frontiers.
_KNOWN_DEPTH_FIRST = (
    *("criterion", "max_features", "min_varying_features", "max_depth", "min_samples_split"),
    *("min_samples_leaf", "min_weight_fraction_leaf", "ccp_alpha"),
)
# Lets a figure that equals its limit on paper count as equal.
_SLACK = 1e-12


def grow(engine: Engine, bins: Bins, targets: Targets, frontier: Frontier, growth: Growth) -> Grown:
    """Grow a tree from each root in `frontier`."""
    if targets.n_classes or not growth.max_leaf_nodes:
        return _grow(engine, bins, targets, frontier, growth)
    # Best first compares the gains of different nodes, and those of tiny targets would underflow.
    unit = min(_widest_spread(targets, frontier.rows), 1.0)
    trees = _grow(engine, bins, targets, frontier, growth.in_target_unit(unit)).trees
    return Grown(replace(trees, impurity=trees.impurity * unit * unit))


def _widest_spread(targets: Targets, rows: Array) -> float:
    """A power of two."""
    xp = namespace(rows)
    numbers = xp.take(targets.numbers, rows, axis=1)
    return float(unit_of(xp.max(numbers, axis=1) - xp.min(numbers, axis=1))[0])


def _grow(
    engine: Engine, bins: Bins, targets: Targets, frontier: Frontier, growth: Growth
) -> Grown:
    """Sum, search, stop or split, and go down."""
    place = engine.place
    n_trees = frontier.keys.shape[0]
    tree = place.arange(n_trees)  # of each node of the frontier
    budget = LeafBudget(growth.max_leaf_nodes, n_trees) if growth.max_leaf_nodes else None
    builder = TreeBuilder(engine, bins, targets, growth)
    for depth in count():
        checkpoint()
        if _finish_depth_first(builder, frontier, tree, depth):
            break
        require_memory_for_depth(targets, frontier, builder.n_nodes)
        sums = engine.trees.sum_nodes(engine, targets, frontier)
        described = builder.add_nodes(sums, frontier.sizes, tree, place.xp.full_like(tree, depth))
        if depth >= growth.max_depth:
            break
        nodes = open_nodes(growth, sums, described)
        if not nodes.shape[0]:
            break

        search = FrontierSearch(builder, frontier, sums)
        nodes, splits = worthwhile(search, nodes, search.best_splits(nodes), budget)
        if not nodes.shape[0]:
            break
        builder.add_splits(nodes, splits, search.adjustment(splits) if growth.bonferroni else [])
        del sums, search  # The next depth can use their memory.

        rows, weights, sizes = engine.trees.partition(engine, bins.table, frontier, nodes, splits)
        child = place.arange(sizes.shape[0])
        parent = nodes[child >> 1]
        keys = child_key(frontier.keys[parent], child & 1)
        frontier = Frontier(rows, weights, segment_bounds(sizes), keys)
        tree = tree[parent]
    grown = builder.assemble(n_trees)
    return Grown(_cut_back(grown.trees, growth)) if growth.cuts_back else grown


def open_nodes(growth: Growth, sums: NodeSums, nodes: Nodes) -> Array:
    """The nodes that are large and impure enough to be searched."""
    is_open = can_split(nodes.n_rows, is_pure(sums), growth.min_samples_split)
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


def _cut_back(trees: Trees, growth: Growth) -> Trees:
    if growth.max_leaf_nodes:
        skeleton = Skeleton.of(trees)
        trees = skeleton.cut(best_first_splits(skeleton, growth.max_leaf_nodes), like=trees)
    if growth.ccp_alpha:
        skeleton = Skeleton.of(trees)
        trees = skeleton.cut(splits_worth(skeleton, growth.ccp_alpha), like=trees)
    return trees


def _finish_depth_first(builder: TreeBuilder, frontier: Frontier, tree: Array, depth: int) -> bool:
    """Offer the engine the rest of the trees. Returns whether it grew them."""
    engine = builder.engine
    growth = builder.growth
    lacks_root_weights = growth.min_weight_fraction_leaf and depth == 0
    if lacks_root_weights or not uses_only(growth, _KNOWN_DEPTH_FIRST):
        return False
    max_depth = int(min(growth.max_depth - depth, frontier.rows.shape[0]))
    if not surely_fits(builder.targets, frontier, max_depth):
        return False
    limits = max_depth, growth.min_samples_split, builder.min_leaf_weight(tree)
    task = Unfinished(builder.bins.table, builder.targets, frontier, builder.rules, *limits)
    pieces = engine.trees.finish_subtrees(engine, task)
    for piece in pieces or ():
        builder.add_nodes(piece.node_sums, piece.n_rows, tree[piece.root], depth + piece.depth)
        (nodes,) = engine.place.xp.nonzero(piece.splits.score > -math.inf)
        without_sums = piece.splits._replace(left=piece.splits.left[:0, :])  # They are not kept.
        builder.add_splits(nodes, take_splits(without_sums, nodes), [])
    return pieces is not None
