"""The one search: blocks of rows stream past blocks of queries, which keep their nearest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import HOST, Array, Place, namespace, place_of, require_memory
from ..._arrays.hashing import one_from_each_stretch
from ..._arrays.selection import gather, take_rows
from ..._engines import Engine, choose_engine
from ..._engines.contract.neighbor_metrics import Metric, Scaling
from ..._engines.contract.neighbor_primitives import NO_ROW, Goal, Neighbors, merge, scattered_spans
from ..._engines.contract.neighbor_products import ProductMetric
from ..._runtime.forks import cached_property
from ..._runtime.progress import advance
from ..._runtime.threads import checkpoint, even_spans, spans, thread_map
from .batch import for_each_group, make_batch
from .duplicates import first_copies
from .kd_tree import KdTree, is_worth_building
from .parameters import Indexing
from .scaling import choose_scale, scaling_at

# A guess at each query's k-th key, from a sample of the rows.
#
# A heap of k takes in about k log(rows / k) rows before it settles; under a ceiling, about 2 k. A
# ceiling that turns out too low leaves its query in doubt, so no result depends on the guess.

_ROWS_FOR_A_SAMPLED_ONE = 16
_LEAST_K = 128
_LEAST_ROWS_FOR_A_NEIGHBOUR = 16
# In standard deviations of the number of sampled neighbours: about one query in 10**8 is in doubt.
_MARGIN = 6


def guessing_pays(k: int, n_rows: int) -> bool:
    return k >= _LEAST_K and n_rows >= _LEAST_ROWS_FOR_A_NEIGHBOUR * k


def sampled_rows(place: Place, n_rows: int) -> Array:
    return one_from_each_stretch(place, n_rows, n_rows // _ROWS_FOR_A_SAMPLED_ONE)


def rank_in_sample(k: int) -> int:
    """Of a row that is almost surely farther than the k-th of all."""
    expected = k / _ROWS_FOR_A_SAMPLED_ONE
    return math.ceil(expected + _MARGIN * math.sqrt(expected) + _MARGIN)


def just_above(keys: Array) -> Array:
    """So that rows which tie with the sampled one are under the ceiling."""
    xp = namespace(keys)
    return xp.nextafter(keys, xp.full_like(keys, xp.inf))


# Rows are prepared anew for each block of queries; at this size that is about 1% of the work.
_MAX_BLOCK_QUERIES = 2048
# A device has no cache to stay in, and pays for every call and for a wait after each block.
_MAX_DEVICE_QUERIES = 2**17
_DEVICE_ROWS_FACTOR = 8
# Below this many queries each, threads share out the rows, and so prepare them only once.
_MIN_THREAD_QUERIES = 128
# The `_work` that pays for starting a thread, and for loading kernels.
_MIN_THREAD_WORK = 2**24
_MIN_KERNEL_WORK = 2**26
_SECONDS_LOST_ON_A_PAIR = 4e-9
_WORK_A_SECOND = 2e9  # of array code, under a direct metric
# From these on, a look for masses of duplicates costs next to nothing.
_MIN_QUERIES_FOR_DUPLICATES = 32
_MIN_ROWS_FOR_DUPLICATES = 1024
_MIN_PAIRS_FOR_DUPLICATES = 2**21
# With more features, float32 bounds are too loose to rule much out.
_MAX_FLOAT32_FEATURES = 2**14
# Of a query and a neighbour. So few need neither blocks nor threads.
_MOST_PAIRS_AT_ONCE = 1024


class _Blocks(NamedTuple):
    """How many of each one thread takes at a time."""

    members: int
    queries: int
    rows: int


class _Rows(NamedTuple):
    """The rows that a search sees. It counts among them, which keeps the order of ties."""

    all: Array  # (members, m, d), as the caller has them: bfloat16 is widened block by block
    kept: Array | None  # ascending positions, if a single member's late copies are left out

    @property
    def shape(self) -> tuple[int, ...]:
        n_members, n_rows, n_features = self.all.shape
        return n_members, n_rows if self.kept is None else self.kept.shape[0], n_features

    def block(self, span: slice) -> Array:
        if self.kept is None:
            return self.all[:, span, :]
        return gather(self.all[0, ...], self.kept[span])[None, ...]


def engine_for(
    X: Array, Y: Array, n_jobs: int | None = None, metric: Metric | None = None
) -> Engine:
    """Without a `metric` nothing is searched, and so no time is lost."""
    n_queries = max(math.prod(X.shape[:-1]), math.prod(Y.shape[:-2]) * X.shape[-2])
    work = _work(n_queries, Y.shape[-2], Y.shape[-1])
    lost = 0.0 if metric is None else work / _WORK_A_SECOND
    if isinstance(metric, ProductMetric):  # Both engines leave the products to BLAS.
        lost = n_queries * Y.shape[-2] * _SECONDS_LOST_ON_A_PAIR
    small = work < _MIN_KERNEL_WORK
    return choose_engine("neighbors", place_of(X), small=small, lost_seconds=lost, n_jobs=n_jobs)


@dataclass
class Preparation:
    """What pays only over many queries. Searches of the same rows, block by block, share it."""

    n_queries: int  # of all those searches
    indexing: Indexing = field(default_factory=Indexing)
    model_tree: KdTree | None = None  # of all the rows, if a model has kept one
    _kept: dict[int, Array | None] = field(default_factory=dict)
    _trees: dict[int, KdTree] = field(default_factory=dict)  # at most one, by its rows' number

    def kept_rows(self, rows: Array, k: int, engine: Engine) -> Array | None:
        """The positions of the rows that can be among the first `k`; None for all."""
        n_members, n_rows, _ = rows.shape
        is_large = (
            self.n_queries >= _MIN_QUERIES_FOR_DUPLICATES
            and n_rows >= _MIN_ROWS_FOR_DUPLICATES
            and self.n_queries * n_rows > _MIN_PAIRS_FOR_DUPLICATES
        )
        if n_members == 1 and is_large and k not in self._kept:
            self._kept[k] = first_copies(rows[0, ...], k, engine.memory_limit // engine.n_threads)
        return self._kept.get(k)

    def tree(self, rows: _Rows, goal: Goal, engine: Engine) -> KdTree | None:
        if self.indexing.algorithm == "brute" or engine.place != HOST:
            return None
        if self.model_tree and rows.kept is None and self.model_tree.serves(goal):
            return self.model_tree
        if not is_worth_building(engine, self.n_queries, rows.shape, goal):
            return None
        n_rows = rows.shape[1]
        if n_rows not in self._trees:
            self._trees.clear()
            points = engine.enter(rows.block(slice(0, n_rows)))[0]
            self._trees[n_rows] = KdTree.build(points, goal.metric, self.indexing.leaf_size)
        return self._trees[n_rows]


def find_neighbors(
    metric: Metric,
    X: Array,
    Y: Array,
    k: int,
    dtype: Any,
    own: Callable[[slice], Array] | None = None,
    n_jobs: int | None = None,
    shared: Preparation | None = None,
    scale: Array | None = None,
) -> tuple[Array, Array]:
    """`knn` on checked arguments, with distances in `dtype`.

    `own` gives, for some of the queries, the row that each leaves out; -1 for none. With a `scale`,
    the keys at that scale come in place of the distances, so that searches of several parts of a
    table can be merged.
    """
    engine = engine_for(X, Y, n_jobs, metric)
    place = engine.place
    xp = place.xp
    batch = make_batch(X, Y)
    n_queries = batch.queries.shape[1]
    n_features = batch.rows.shape[2]
    dtype = xp.float32 if dtype == engine.home.xp.float32 else xp.float64
    n_lists = len(batch) * n_queries
    n_bytes = n_lists * k * (8 + xp.finfo(dtype).bits // 8)
    what = f"{k:,} neighbours of {n_lists:,} rows"
    require_memory(engine.home, n_bytes, what, "Ask for fewer, or pass X in blocks of rows")
    distances = place.zeros((len(batch), n_queries, k), dtype)
    indices = place.zeros((len(batch), n_queries, k), xp.int64)

    n_wanted = k + (own is not None)  # A row finds itself too.
    goal = _first_goal(metric, n_wanted, n_features, engine)
    group_size = _size_blocks(n_queries, batch.rows.shape, goal, engine).members

    def search_group(members: slice, n_threads: int) -> None:
        queries, all_rows = batch.take(members)
        preparation = shared or Preparation(n_queries)
        rows = _Rows(all_rows, preparation.kept_rows(all_rows, n_wanted, engine))
        kept = engine.enter(rows.kept)
        key_scale = choose_scale(metric.degree, queries, all_rows) if scale is None else scale
        tree = preparation.tree(rows, goal, engine)
        search = _Search(metric, rows, key_scale, tree, engine)
        n_members, n_rows, _ = rows.shape
        work = n_members * _work(n_queries, n_rows, n_features)
        n_threads = min(n_threads, 1 + work // _MIN_THREAD_WORK)
        by_rows = not tree and n_queries < min(n_threads * _MIN_THREAD_QUERIES, n_rows // n_wanted)
        query_threads, row_threads = (1, n_threads) if by_rows else (n_threads, 1)

        def search_block(span: slice) -> None:
            found = search.in_parts(engine.enter(queries[:, span, :]), goal, row_threads)
            if kept is not None:
                found = found._replace(indices=gather(kept, found.indices))
            if own is not None:
                others = positions_without_self(found.indices, engine.enter(own(span)))
                found = Neighbors._make(xp.take_along_axis(v, others, axis=-1) for v in found)
            wide = found.keys
            if scale is None:
                wide = goal.metric.distances(wide, engine.enter(key_scale))
            distances[members, span, :] = xp.astype(wide, dtype, copy=False)
            indices[members, span, :] = found.indices
            advance(math.prod(found.indices.shape[:2]))

        query_spans = even_spans(n_queries, search.most_queries(n_queries, goal), query_threads)
        thread_map(search_block, query_spans, query_threads)

    for_each_group(search_group, batch, group_size, engine)
    return engine.leave((batch.unflatten(distances), batch.unflatten(indices)))


def ask_tree(
    tree: KdTree, metric: Metric, X: Array, k: int, n_jobs: int | None, scale: Array
) -> tuple[Array, Array] | None:
    """The keys and indices for a few queries (n, d), if the tree's first answer leaves no doubt.

    Setting up the blocks and threads of `find_neighbors` would take longer than that answer.
    """
    engine = engine_for(X, tree.rows, n_jobs)
    goal = _first_goal(metric, k, X.shape[1], engine)
    if engine.place != HOST or not tree.serves(goal) or X.shape[0] * k > _MOST_PAIRS_AT_ONCE:
        return None
    with np.errstate(over="ignore", under="ignore"):
        found, in_doubt = tree.search(engine.enter(X)[None], engine.enter(scale), goal)
    if in_doubt.any():
        return None
    return engine.leave((found.keys[0].copy(), found.indices[0].copy()))


def _first_goal(metric: Metric, k: int, n_features: int, engine: Engine) -> Goal:
    place = engine.place
    bound_dtype = place.xp.float32 if n_features <= _MAX_FLOAT32_FEATURES else place.widest_float
    return Goal(engine.enter(metric), k, k + k // 8 + 8, bound_dtype)


@dataclass(frozen=True)
class _Search:
    """The rows of a group of members, ready to be searched."""

    metric: Metric
    rows: _Rows
    scale: Array  # where the rows are
    tree: KdTree | None
    engine: Engine

    @cached_property
    def scaling(self) -> Scaling:
        """Only a sweep needs it, and it takes longer than a query in the tree."""
        return self.engine.enter(scaling_at(self.scale, self.metric, self.rows.all))

    def most_queries(self, n_queries: int, goal: Goal) -> int:
        """Of a block."""
        most = _size_blocks(n_queries, self.rows.shape, goal, self.engine).queries
        if self.tree and self.tree.serves(goal):
            memory = self.engine.memory_limit // self.engine.n_threads
            return min(most, memory // self.tree.bytes_per_query(goal))
        return most

    def in_parts(self, queries: Array, goal: Goal, n_threads: int) -> Neighbors:
        """Search all rows, one part of them on each thread."""
        n_rows = self.rows.shape[1]
        parts = even_spans(n_rows, n_rows, n_threads)

        def search_part(part: slice) -> Neighbors:
            guided = goal._replace(ceilings=self._ceilings(queries, part, goal))
            return self.until_sure(queries, part, guided)

        found = thread_map(search_part, parts, n_threads)
        return found[0] if len(found) == 1 else merge(found, goal.k)

    def _ceilings(self, queries: Array, part: slice, goal: Goal) -> Array | None:
        n_rows = part.stop - part.start
        pays = self.engine.neighbors.gains_from_ceilings(goal) and guessing_pays(goal.k, n_rows)
        if not pays or self.tree or queries.shape[0] > 1:
            return None
        positions = part.start + sampled_rows(self.engine.home, n_rows)
        kept = positions if self.rows.kept is None else self.rows.kept[positions]
        sample = replace(self, rows=self.rows._replace(kept=kept))
        fewer = goal._replace(k=rank_in_sample(goal.k))
        return just_above(sample.until_sure(queries, slice(0, len(kept)), fewer).keys[..., -1:])

    def until_sure(self, queries: Array, part: slice, goal: Goal) -> Neighbors:
        """Search again, wider and with tighter bounds, for the queries that are left in doubt."""
        place = place_of(queries)
        xp = place.xp
        found, in_doubt = self._sweep(queries, part, goal)
        wider = goal._replace(shortlist=8 * goal.shortlist, bound_dtype=place.widest_float)
        if goal.ceilings is not None:
            in_doubt |= found.indices[..., -1] == NO_ROW
            wider = goal._replace(ceilings=None)
        if not xp.any(in_doubt):
            return found
        flags = xp.astype(in_doubt, xp.int64)
        n_again = int(xp.max(xp.sum(flags, axis=1)))
        # Each member's doubtful queries come first; others pad it to the same length.
        again = take_rows(queries, xp.argsort(-flags, axis=1, stable=True)[:, :n_again])
        query_spans = spans(n_again, self.most_queries(n_again, wider) // queries.shape[0])
        pieces = [self.until_sure(again[:, span, :], part, wider) for span in query_spans]
        better = (xp.concat(arrays, axis=1) for arrays in zip(*pieces, strict=True))
        positions = (xp.cumulative_sum(flags, axis=1) - 1) * flags
        return Neighbors._make(
            xp.where(in_doubt[..., None], take_rows(new, positions), old)
            for new, old in zip(better, found, strict=True)
        )

    def _sweep(self, queries: Array, part: slice, goal: Goal) -> tuple[Neighbors, Array]:
        if self.tree and self.tree.serves(goal):
            return self.tree.search(queries, self.engine.enter(self.scale), goal)
        nearest = self.engine.neighbors.nearest(queries, self.scaling, goal)
        blocks = _size_blocks(queries.shape[1], self.rows.shape, goal, self.engine)
        for span in scattered_spans(part.stop - part.start, blocks.rows):
            checkpoint()
            block = slice(part.start + span.start, part.start + span.stop)
            nearest.admit(self.engine.enter(self.rows.block(block)), block.start)
        return nearest.finish()


def positions_without_self(indices: Array, own_indices: Array) -> Array:
    """What is left of each list without the query itself or, if that is absent, the last entry."""
    place = place_of(own_indices)
    is_self = place.xp.astype(indices[..., :-1] == own_indices[:, None], place.xp.int64)
    return place.arange(is_self.shape[-1]) + place.xp.cumulative_sum(is_self, axis=-1)


def _size_blocks(n_queries: int, shape: tuple[int, ...], goal: Goal, engine: Engine) -> _Blocks:
    """Rows may take a third of a thread's memory, and queries take the rest."""
    primitives = engine.neighbors
    _, n_rows, n_features = shape
    memory = engine.memory_limit // engine.n_threads
    row_bytes = primitives.bytes_per_row(n_features)
    most_rows = primitives.block_rows(n_queries, n_features, goal)
    most_queries = _MAX_BLOCK_QUERIES
    if not engine.place.is_host:
        most_rows *= _DEVICE_ROWS_FACTOR if engine.name == "portable" else 1
        most_queries = _MAX_DEVICE_QUERIES
    rows = max(1, min(n_rows, most_rows, memory // (3 * row_bytes)))
    query_bytes = primitives.bytes_per_query(rows, n_features, goal)
    queries = max(1, min(most_queries, (memory - rows * row_bytes) // query_bytes))
    # Small members go together, as many as fit in memory and in a host's last-level cache.
    shared = min(memory, 2**24) if engine.place.is_host else memory
    members = shared // (n_rows * row_bytes + n_queries * query_bytes)
    return _Blocks(max(1, members), queries, rows)


def _work(n_queries: int, n_rows: int, n_features: int) -> int:
    """Roughly, multiply-adds: preparing a row, and selecting a pair, each cost about 16."""
    return (n_queries + 16) * n_rows * (n_features + 16)
