"""The one grower. It grows a group of trees together, a level at a time."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from .._arrays import Array, namespace
from .._arrays.hashing import random_bits
from .._arrays.segments import segment_bounds
from .._engines import Engine
from .._engines.trees.choice import take_splits
from .._engines.trees.state import Frontier, Limits, Targets
from .._threads import checkpoint
from .best_first import LeafBudget, best_first_splits
from .binning import Bins
from .growth import Growth
from .level import Level
from .nodes import Trees
from .pruning.cost_complexity import splits_worth
from .record import Record
from .skeleton import Skeleton
from .stopping import open_nodes, worthwhile

# One thread is done with a smaller node before others could be started to help.
_ROWS_WORTH_SHARING = 2**12


class Sample(NamedTuple):
    """The rows that one tree is grown on."""

    rows: Array  # (size,) without repeats
    weights: Array  # (size,) above 0
    seed: int


def grow(engine: Engine, bins: Bins, targets: Targets, frontier: Frontier, growth: Growth) -> Trees:
    """Grow a tree from each root in `frontier`."""
    place = engine.place
    tree = place.arange(frontier.keys.shape[0])
    budget = LeafBudget(growth.max_leaf_nodes, tree.shape[0]) if growth.max_leaf_nodes else None
    record = Record(engine, bins, growth, tree.shape[0])
    for depth in count():
        checkpoint()
        if _can_finish(record, targets, frontier):
            _finish(record, targets, frontier, tree, depth)
            break
        tally = engine.primitives.tally(engine, targets, frontier)
        described = record.add_nodes(tally, frontier.sizes, tree, place.xp.full_like(tree, depth))
        if depth >= growth.max_depth:
            break
        nodes = open_nodes(growth, tally, described)
        if not nodes.shape[0]:
            break

        level = Level.pose(engine, growth, bins.table, frontier, tally, described, record.roots)
        nodes, splits = worthwhile(level, nodes, level.best_splits(nodes), budget)
        if not nodes.shape[0]:
            break
        record.add_splits(nodes, splits, level.adjustment(splits) if growth.bonferroni else [])
        del tally, level  # The next level can use their memory.

        rows, weights, sizes = engine.primitives.partition(
            engine, bins.table, frontier, nodes, splits
        )
        child = place.arange(sizes.shape[0])
        parent = nodes[child >> 1]
        # Features are drawn with the counters from 0 up, so the children take -1 and -2.
        keys = random_bits(frontier.keys[parent], ~(child & 1))
        frontier, tree = Frontier(rows, weights, segment_bounds(sizes), keys), tree[parent]
    return _cut_back(record.assemble(for_classes=targets.n_classes > 0), growth)


def roots(engine: Engine, samples: Iterable[Sample]) -> Frontier:
    place = engine.place
    xp = place.xp
    rows, weights, seeds = zip(*samples, strict=True)
    return Frontier(
        rows=xp.concat(rows),
        weights=xp.concat(weights),
        bounds=segment_bounds(place.asarray([of_tree.shape[0] for of_tree in rows])),
        keys=root_keys(place.asarray(seeds, xp.int64)),
    )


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


def _can_finish(record: Record, targets: Targets, frontier: Frontier) -> bool:
    """Whether the engine can grow the rest depth first, and keep its threads busy."""
    engine, growth = record.engine, record.growth
    needs_levels = (
        growth.min_impurity
        or growth.min_impurity_decrease
        or growth.min_logworth
        or growth.bonferroni
        or growth.max_leaf_nodes
        or (growth.criterion.by_logworth and targets.n_classes > 2)
        or (targets.numbers.shape[0] > 1 and record.bins.table.most_levels)
        or (growth.min_weight_fraction_leaf and not record.levels)  # It needs the roots' weights.
    )
    if needs_levels or not hasattr(engine.primitives, "finish_subtrees"):
        return False
    share = max(frontier.rows.shape[0] // (2 * engine.n_threads), _ROWS_WORTH_SHARING)
    return engine.n_threads == 1 or int(engine.place.xp.max(frontier.sizes)) <= share


def _finish(record: Record, targets: Targets, frontier: Frontier, tree: Array, depth: int) -> None:
    engine, growth = record.engine, record.growth
    xp = engine.place.xp
    min_weight = engine.place.zeros(tree.shape[0], engine.place.widest_float)
    if growth.min_weight_fraction_leaf:
        min_weight = growth.min_weight_fraction_leaf * record.roots.weight[tree]
    most_depth = int(min(growth.max_depth - depth, frontier.rows.shape[0]))
    limits = Limits(most_depth, growth.min_samples_split, min_weight)
    for piece in engine.primitives.finish_subtrees(
        engine, record.bins.table, targets, frontier, growth.rules, limits
    ):
        record.add_nodes(piece.tally, piece.n_rows, tree[piece.root], depth + piece.depth)
        (nodes,) = xp.nonzero(piece.splits.score > -xp.inf)
        record.add_splits(nodes, take_splits(piece.splits, nodes), [])
