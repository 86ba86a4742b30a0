"""The one grower. It grows a group of trees together, a level at a time."""

from collections.abc import Iterable
from typing import NamedTuple

from .._arrays import Array, scatter_add, to_numpy
from .._arrays.hashing import random_bits
from .._arrays.segments import segment_bounds
from .._engines import Engine
from .._engines.trees.state import LEAF, LEVEL_BITS, LEVEL_MASK, NO_FEATURE, Frontier, Targets
from .best_first import LeafBudget, best_first_splits
from .binning import Bins
from .growth import Growth
from .level import Level, Nodes, describe_nodes
from .nodes import Trees
from .pruning.cost_complexity import splits_worth
from .skeleton import Skeleton
from .stopping import open_nodes, worthwhile


class Sample(NamedTuple):
    """The rows that one tree is grown on."""

    rows: Array  # (size,) without repeats
    weights: Array  # (size,) above 0
    seed: int


class _Branches(NamedTuple):
    """What is kept of a level's splits. Nodes are counted through all the levels so far."""

    node: Array
    feature: Array
    threshold: Array
    missing_left: Array
    levels: Array
    adjustment: Array  # Bonferroni's, or empty


def grow(engine: Engine, bins: Bins, targets: Targets, frontier: Frontier, growth: Growth) -> Trees:
    """Grow a tree from each root in `frontier`."""
    place = engine.place
    tree = place.arange(frontier.keys.shape[0])
    budget = LeafBudget(growth.max_leaf_nodes, tree.shape[0]) if growth.max_leaf_nodes else None
    levels: list[Nodes] = []
    branches: list[_Branches] = []
    n_earlier = 0
    while True:
        tally = engine.primitives.tally(engine, targets, frontier)
        levels.append(describe_nodes(growth, frontier, tally, tree))
        if len(levels) > growth.max_depth:
            break
        nodes = open_nodes(growth, tally, levels[-1])
        if not nodes.shape[0]:
            break

        level = Level.pose(engine, growth, bins.table, frontier, tally, levels[-1], levels[0])
        nodes, splits = worthwhile(level, nodes, level.best_splits(nodes), budget)
        if not nodes.shape[0]:
            break

        owners = nodes[splits.levels >> LEVEL_BITS] + n_earlier
        adjustment: Array = level.adjustment(splits) if growth.bonferroni else []
        branches.append(
            _Branches(
                node=nodes + n_earlier,
                feature=splits.feature,
                threshold=bins.thresholds(splits),
                missing_left=splits.missing_left,
                levels=owners << LEVEL_BITS | splits.levels & LEVEL_MASK,
                adjustment=place.asarray(adjustment, place.widest_float),
            )
        )
        n_earlier += tree.shape[0]
        del tally, level  # The next level can use their memory.

        rows, weights, sizes = engine.primitives.partition(
            engine, bins.table, frontier, nodes, splits
        )
        child = place.arange(sizes.shape[0])
        parent = nodes[child >> 1]
        # Features are drawn with the counters from 0 up, so the children take -1 and -2.
        keys = random_bits(frontier.keys[parent], ~(child & 1))
        frontier, tree = Frontier(rows, weights, segment_bounds(sizes), keys), tree[parent]
    trees = _assemble(engine, levels, branches, targets.n_classes > 0, growth.bonferroni)
    return _cut_back(trees, growth)


def roots(engine: Engine, samples: Iterable[Sample]) -> Frontier:
    place = engine.place
    xp = place.xp
    rows, weights, seeds = zip(*samples, strict=True)
    return Frontier(
        rows=xp.concat(rows),
        weights=xp.concat(weights),
        bounds=segment_bounds(place.asarray([of_tree.shape[0] for of_tree in rows])),
        keys=random_bits(place.asarray(seeds, xp.int64), place.full(1, 1, xp.int64)),
    )


def _cut_back(trees: Trees, growth: Growth) -> Trees:
    if growth.max_leaf_nodes:
        skeleton = Skeleton.of(trees)
        trees = skeleton.cut(best_first_splits(skeleton, growth.max_leaf_nodes), like=trees)
    if growth.ccp_alpha:
        skeleton = Skeleton.of(trees)
        trees = skeleton.cut(splits_worth(skeleton, growth.ccp_alpha), like=trees)
    return trees


def _assemble(
    engine: Engine,
    levels: list[Nodes],
    branches: list[_Branches],
    for_classes: bool,
    adjusted: bool,
) -> Trees:
    """From level after level of all the trees, to tree after tree."""
    place = engine.place
    xp = place.xp
    nodes = Nodes(*(xp.concat(field, axis=-1) for field in zip(*levels, strict=True)))
    n_nodes, n_trees = nodes.tree.shape[0], levels[0].tree.shape[0]
    order = xp.argsort(nodes.tree, stable=True)
    tree = nodes.tree[order]
    starts = xp.searchsorted(tree, place.arange(n_trees + 1))

    # Entry 0 stands for every leaf.
    leaf = _Branches(
        node=place.zeros(1, xp.int64),
        feature=place.full(1, NO_FEATURE, xp.int64),
        threshold=place.full(1, NO_FEATURE, place.widest_float),
        missing_left=place.zeros(1, xp.bool),
        levels=place.zeros(0, xp.int64),
        adjustment=place.zeros(int(adjusted), place.widest_float),
    )
    splits = _Branches(*(xp.concat(field) for field in zip(leaf, *branches, strict=True)))
    entry = scatter_add(splits.node, place.arange(splits.node.shape[0]), n_nodes)[order]
    # Breadth-first, the children of a tree's split number s are its nodes 2s + 1 and 2s + 2.
    splits_before = segment_bounds(entry > 0)
    children_left = 2 * (splits_before[:-1] - splits_before[starts][tree]) + 1

    level_keys = splits.levels
    if level_keys.shape[0]:
        owners = scatter_add(order, place.arange(n_nodes), n_nodes)[level_keys >> LEVEL_BITS]
        level_keys = xp.sort(owners << LEVEL_BITS | level_keys & LEVEL_MASK)
    level_ends = place.asarray([level.tree.shape[0] for level in levels])
    depths = xp.searchsorted(segment_bounds(level_ends)[1:], order[starts[1:] - 1], side="right")
    value = xp.take(nodes.value.T, order, axis=0)
    return Trees(
        feature=xp.astype(splits.feature, xp.int32)[entry],
        threshold=splits.threshold[entry],
        children_left=xp.astype(xp.where(entry > 0, children_left, LEAF), xp.int32),
        missing_go_to_left=splits.missing_left[entry],
        value=value[:, None, :] if for_classes else value[:, :, None],
        impurity=nodes.impurity[order],
        n_node_samples=xp.astype(nodes.n_rows[order], xp.int32),
        weighted_n_node_samples=nodes.weight[order],
        _adjustment=splits.adjustment[entry] if adjusted else splits.adjustment,
        _levels=level_keys,
        _starts=starts,
        _depths=tuple(to_numpy(depths).tolist()),
    )
