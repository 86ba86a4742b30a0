"""The one grower. It grows a group of trees together, a level at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .._arrays import Array, scatter_add, to_numpy
from .._arrays.hashing import random_bits
from .._arrays.segments import segment_bounds
from .._engines import Engine
from .._engines.trees.choice import take_splits
from .._engines.trees.state import (
    LEAF,
    LEVEL_BITS,
    LEVEL_MASK,
    NO_FEATURE,
    Frontier,
    Rules,
    Search,
    Splits,
    Tally,
    Targets,
)
from .binning import Bins
from .criteria import Criterion
from .nodes import Trees


@dataclass(frozen=True)
class Growth:
    """The checked parameters that decide a tree's shape."""

    criterion: Criterion
    rules: Rules
    max_depth: float = float("inf")
    min_samples_split: int = 2
    min_impurity_decrease: float = 0.0


class Sample(NamedTuple):
    """The rows that one tree is grown on."""

    rows: Array  # (size,) without repeats
    weights: Array  # (size,) above 0
    seed: int


class _Nodes(NamedTuple):
    """What is kept of a level's nodes."""

    tree: Array
    n_rows: Array
    weight: Array
    impurity: Array
    value: Array  # (outputs, nodes)


class _Branches(NamedTuple):
    """What is kept of a level's splits. Nodes are counted through all the levels so far."""

    node: Array
    feature: Array
    threshold: Array
    missing_left: Array
    levels: Array


def grow(engine: Engine, bins: Bins, targets: Targets, frontier: Frontier, growth: Growth) -> Trees:
    """Grow a tree from each root in `frontier`."""
    place, criterion = engine.place, growth.criterion
    xp = place.xp
    tree = place.arange(frontier.keys.shape[0])
    levels: list[_Nodes] = []
    branches: list[_Branches] = []
    n_earlier = 0
    while True:
        tally = engine.primitives.tally(engine, targets, frontier)
        level = _Nodes(
            tree=tree,
            n_rows=frontier.bounds[1:] - frontier.bounds[:-1],
            weight=criterion.weight(tally.totals) * tally.weight_scale,
            impurity=criterion.impurity(tally),
            value=criterion.value(tally),
        )
        levels.append(level)
        if len(levels) > growth.max_depth:
            break
        (nodes,) = xp.nonzero(
            (level.n_rows >= growth.min_samples_split) & ~criterion.is_pure(tally)
        )
        if not nodes.shape[0]:
            break

        search = pose_search(engine, bins, frontier, tally, growth)
        splits = engine.primitives.best_splits(engine, search, nodes)
        nodes, splits = _keep_worthwhile(engine, growth, tally, levels, nodes, splits)
        if not nodes.shape[0]:
            break

        owners = nodes[splits.levels >> LEVEL_BITS] + n_earlier
        level_keys = owners << LEVEL_BITS | splits.levels & LEVEL_MASK
        thresholds = bins.thresholds(splits)
        branches.append(
            _Branches(
                nodes + n_earlier, splits.feature, thresholds, splits.missing_left, level_keys
            )
        )
        n_earlier += tree.shape[0]
        del tally, search  # The next level can use their memory.

        rows, weights, sizes = engine.primitives.partition(
            engine, bins.table, frontier, nodes, splits
        )
        child = place.arange(sizes.shape[0])
        parent = nodes[child >> 1]
        # Features are drawn with the counters from 0 up, so the children take -1 and -2.
        keys = random_bits(frontier.keys[parent], ~(child & 1))
        frontier, tree = Frontier(rows, weights, segment_bounds(sizes), keys), tree[parent]
    return _assemble(engine, levels, branches, for_classes=targets.n_classes > 0)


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


def pose_search(
    engine: Engine, bins: Bins, frontier: Frontier, tally: Tally, growth: Growth
) -> Search:
    criterion, xp = growth.criterion, engine.place.xp
    return Search(
        table=bins.table,
        frontier=frontier,
        tally=tally,
        rules=growth.rules,
        emphasis=criterion.emphasis(tally),
        lead=criterion.lead(tally),
        min_weight=xp.zeros_like(tally.weight_scale),
    )


def _keep_worthwhile(
    engine: Engine, growth: Growth, tally: Tally, levels: list[_Nodes], nodes: Array, splits: Splits
) -> tuple[Array, Splits]:
    """A split that gains nothing is kept by default: its children may gain, as in exclusive-or."""
    xp = engine.place.xp

    def keep(condition: Array) -> tuple[Array, Splits]:
        (kept,) = xp.nonzero(condition)
        return (
            (nodes, splits)
            if kept.shape == nodes.shape
            else (nodes[kept], take_splits(splits, kept))
        )

    nodes, splits = keep(splits.score > -xp.inf)
    if growth.min_impurity_decrease > 0 and nodes.shape[0]:
        share = levels[-1].weight[nodes] / levels[0].weight[levels[-1].tree[nodes]]
        decrease = share * growth.criterion.decrease(tally, nodes, splits.left)
        # The slack lets a decrease that equals the limit on paper pass.
        nodes, splits = keep(decrease >= growth.min_impurity_decrease * (1 - 1e-12))
    return nodes, splits


def _assemble(
    engine: Engine, levels: list[_Nodes], branches: list[_Branches], *, for_classes: bool
) -> Trees:
    """From level after level of all the trees, to tree after tree."""
    place = engine.place
    xp = place.xp
    nodes = _Nodes(*(xp.concat(field, axis=-1) for field in zip(*levels, strict=True)))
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
        _levels=level_keys,
        _starts=starts,
        _depths=tuple(to_numpy(depths).tolist()),
    )
