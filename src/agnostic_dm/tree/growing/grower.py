"""The one grower. It grows a group of trees together, a depth at a time, until rules stop it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

import numpy as np

from ..._arrays import Array, namespace, place_of
from ..._arrays.hashing import random_bits
from ..._arrays.powers import unit_of
from ..._arrays.segments import Segments, segment_bounds
from ..._arrays.selection import gather
from ..._engines import Engine
from ..._engines.contract.trees.node_sums import gradient_sums
from ..._engines.contract.trees.rules import can_split, child_key
from ..._engines.contract.trees.splits import take_splits
from ..._engines.contract.trees.state import Frontier, Gradients, NodeSums, Splits, Targets
from ..._engines.contract.trees.values import is_gain
from ..._runtime.threads import checkpoint
from ..fitted.skeleton import Skeleton
from ..fitted.targets import Sample
from ..pruning.cost_complexity import splits_worth
from .best_first import LeafBudget, best_first_splits
from .bins import Bins
from .builder import Nodes, TreeBuilder
from .constraints import Constraints
from .criteria import Newton
from .footprint import require_memory_for_depth
from .grown import Grown
from .growth import Growth
from .offers import finish_depth_first, grow_best_first
from .poisson import Poisson
from .search import FrontierSearch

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
