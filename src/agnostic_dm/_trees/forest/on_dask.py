"""Fitting a forest on Dask arrays.

The edges of the bins are found first, and each block of rows is binned where it lies. The codes are
then joined into one table, or dealt out into a few smaller ones, the shards. Workers grow groups of
trees, each on one shard.
"""

from collections.abc import Mapping
from functools import reduce
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, map_arrays, namespace, place_of
from ..._arrays.hashing import random_bits
from ..._data.arrays import require_finite, require_some_weight
from ..._data.class_weights import rows_with_weight
from ..._data.dask_blocks import RowBlocks, read_block, survey
from ..._data.dask_tasks import (
    Delayed,
    compute,
    count_threads,
    current_client,
    fetch,
    merge_in_a_tree,
    on_host,
    once,
    require_memory_on_a_worker,
    task,
    waiting_for_tasks,
)
from ..._data.dataset import Dataset
from ..._data.schema import Schema
from ..._engines import choose_engine
from ..._model.level_ranks import Evidence, Ranking, Recoding, columns_to_rank
from ..._runtime.parameters import check_integer
from ..._runtime.progress import advance, progress
from ..._runtime.threads import spans
from ..binning.bins import Bins
from ..binning.features import Binning, as_bins, assign_bins
from ..binning.on_dask import find_binning
from ..fitted.nodes import Trees, join_trees
from ..fitted.targets import tree_targets
from ..growing.growth import Growth
from ..growing.parameters import read_growth, read_max_bins, read_seed
from ..growing.reduced import ReducedData
from ..growing.training import Training, check_row_count, fitting_engine
from .fitting import ForestParameters, grow_forest
from .model import Checksums, FittedForest, Sampling, checksums, row_folds, signals_of, target_table
from .sampling import Sampler, read_sample_size, tree_seeds

# A task on the host grows trees on so many rows in all, unless that leaves too few tasks.
_ROWS_PER_TASK = 2**19
_LEAST_TASKS = 32


def fit_forest_on_blocks(
    blocks: RowBlocks, kind: str | None, parameters: ForestParameters
) -> FittedForest:
    """Fit a forest on blocks of rows. With one shard, it equals the forest fitted in memory."""
    n_rows = blocks.X.shape[0]
    n_trees = check_integer("n_estimators", parameters.n_estimators, 1)
    n_shards = check_integer("n_shards", parameters.n_shards, 1, min(n_trees, n_rows))
    shard_size = -(-n_rows // n_shards)
    max_bins = read_max_bins(parameters.tree.max_bins, n_rows)
    for name in ("oob_score", "warm_start"):
        if getattr(parameters, name):
            raise ValueError(f"{name} has no Dask form. Pass {name}=False.")
    read_sample_size(parameters.bootstrap, parameters.max_samples, shard_size, None)
    _require_memory_on_a_worker(blocks, shard_size, max_bins, n_shards)

    example = survey(blocks, kind, parameters.reading)
    targets = tree_targets(example)
    counted = _CountedRows.all_of(blocks)
    class_weight = parameters.tree.class_weight
    may_lack_weight = blocks.weights is not None or isinstance(class_weight, Mapping)
    if may_lack_weight and not parameters.bootstrap:
        counted = _CountedRows.with_weight(blocks, example, class_weight)
    max_bins = read_max_bins(parameters.tree.max_bins, counted.n_rows)
    growth = read_growth(parameters.tree, targets, -(-counted.n_rows // n_shards), example.schema)
    reader = _Reader(parameters, example, counted.starts(blocks), counted.n_rows == n_rows)
    if columns_to_rank(example.schema):
        reader, example, counted = _rank_levels(blocks, reader, counted)
    binning, is_on_gpu = find_binning(*counted, example.schema, max_bins)
    seed = read_seed(parameters.tree.random_state)
    plan = once(_Plan(parameters, reader, example, binning, growth, seed))

    binned = blocks.map(_bin_block, plan)
    summary = merge_in_a_tree(_merge_summaries, [block[n_shards] for block in binned])
    tables = [task(_join_shard, plan, summary, *(b[i] for b in binned)) for i in range(n_shards)]
    seeds = tree_seeds(seed, n_trees)
    step = _trees_per_task(n_trees, shard_size, is_on_gpu)
    groups = []
    for shard, table in enumerate(tables):
        own = seeds[n_trees * shard // n_shards : n_trees * (shard + 1) // n_shards]
        groups += [task(_grow_trees, plan, table, own[span]) for span in spans(len(own), step)]
    about = task(_sampling_and_engine, tables[0], n_shards)
    with progress(parameters.verbose, "Growing", n_trees, "trees"):
        *grown, summary, (sampling, engine) = _gather([*groups, summary, about])

    data = example._replace(X=blocks.X, weights=sampling.weights)
    training = Training(data, targets, ReducedData(targets, None), growth, max_bins)
    forest = FittedForest(
        **vars(training.fitted(join_trees(grown), seed, engine)),
        sampling=sampling,
        checksums=Checksums(summary.X_checksums, summary.y_checksums),
        settings=parameters.settings(training),
    )
    return forest if blocks.place.is_host else forest.to(blocks.place)


def _require_memory_on_a_worker(
    blocks: RowBlocks, n_rows: int, max_bins: int | None, n_shards: int
) -> None:
    """Raise MemoryError unless a worker can join a shard's codes and grow a tree on them."""
    n_bytes = n_rows * (2 * blocks.X.shape[1] * (1 if max_bins and max_bins < 256 else 4) + 160)
    what = "the binned table" if n_shards == 1 else f"one of {n_shards} shards"
    way_out = "Raise n_shards, which grows each tree on a random part of the rows"
    require_memory_on_a_worker(blocks.place, n_bytes, f"growing on {what}", way_out)
    check_row_count(n_rows, way_out)


class _CountedRows(NamedTuple):
    """The rows of `X` that decide the bins."""

    n_rows: int
    pieces: list[tuple[int, Delayed]]  # for each block: how many such rows precede it, and its own

    @classmethod
    def all_of(cls, blocks: RowBlocks) -> "_CountedRows":
        return cls(blocks.X.shape[0], blocks.pieces(blocks.X))

    @classmethod
    def with_weight(cls, blocks: RowBlocks, example: Dataset, class_weight: Any) -> "_CountedRows":
        """Keep the rows whose weight is above 0. Counting them takes a pass over the blocks."""
        parts = blocks.map(_rows_with_weight, once(example), once(class_weight))
        *starts, n_rows = accumulate(compute([task(len, part) for part in parts]), initial=0)
        require_some_weight(n_rows > 0)
        return cls(n_rows, list(zip(starts, parts, strict=True)))

    def starts(self, blocks: RowBlocks) -> dict[int, int]:
        """Return how many of these rows precede each block, by the block's first row."""
        pairs = zip(blocks.pieces(blocks.X), self.pieces, strict=True)
        return {start: n_before for (start, _), (n_before, _) in pairs}


class _Reader(NamedTuple):
    """Reads a block as the trees are to see it."""

    parameters: ForestParameters
    example: Dataset  # whose schema has the levels in their sorted order
    counted_starts: dict[int, int]  # see `_CountedRows.starts`
    counts_every_row: bool  # False if rows of weight 0 must be left out of the bins
    recode: Recoding = Recoding({})

    def read(self, start: int, X: Array, y: Any, weights: Any) -> tuple[Dataset, Array, Array]:
        """Return the data, flags of the rows that count or None, and the folds for the ranks."""
        data = read_block(self.example.schema, self.example.task, X, y, weights)
        class_weight = self.parameters.tree.class_weight
        counted = None if self.counts_every_row else rows_with_weight(data, class_weight)
        folds = row_folds(data.X, counted, self.counted_starts[start])
        return data._replace(X=self.recode(data.X, folds)), counted, folds


def _rank_levels(
    blocks: RowBlocks, reader: _Reader, counted: _CountedRows
) -> tuple[_Reader, Dataset, _CountedRows]:
    """Rank the levels on as many rows as a shard has, which is all of them for one shard."""
    samples = blocks.map(_sample_for_ranks, once(reader))
    ((schema, recode),) = fetch(task(_rank_in_sample, once(reader), *samples))
    reader = reader._replace(recode=recode)
    starts = [start for start, _ in counted.pieces]
    pieces = list(zip(starts, blocks.map(_counted_rows, once(reader)), strict=True))
    return reader, reader.example._replace(schema=schema), counted._replace(pieces=pieces)


def _sample_for_ranks(reader: _Reader, start: int, *block: Any) -> tuple[Array, ...]:
    """Return the columns to rank, the targets, the weights and the folds of some of the rows."""
    data, _, folds = reader.read(start, *block)
    place = place_of(data.X)
    hashes = random_bits(place.arange(1), start + place.arange(data.X.shape[0]))
    rows = hashes % int(reader.parameters.n_shards) == 0
    columns = data.X[:, place.asarray(columns_to_rank(data.schema))]
    return map_arrays(itemgetter(rows), (columns, data.y, data.weights, folds))


def _rank_in_sample(reader: _Reader, *parts: tuple[Array, ...]) -> tuple[Schema, Recoding]:
    X, y, weights, folds = _joined(parts)
    require_some_weight(weights is None or namespace(X).any(weights > 0))
    schema, columns = reader.example.schema, columns_to_rank(reader.example.schema)
    data = reader.parameters.training(reader.example._replace(X=X, y=y, weights=weights)).data
    by_column = dict(zip(columns, namespace(X).unstack(X, axis=1), strict=True))
    ranking = Ranking(schema, Evidence(by_column, signals_of(data), data.weights, folds))
    return ranking.schema, ranking.recode


def _counted_rows(reader: _Reader, *block: Any) -> Array:
    data, counted, _ = reader.read(*block)
    return data.X if counted is None else data.X[counted]


def _joined(parts: tuple[tuple[Array, ...], ...]) -> list[Array]:
    """Concatenate each field of the parts, unless it is None."""
    xp = namespace(parts[0][0])
    return [None if field[0] is None else xp.concat(field) for field in zip(*parts, strict=True)]


def _rows_with_weight(
    example: Dataset, class_weight: Any, _start: int, X: Array, y: Any, weights: Any
) -> Array:
    data = read_block(example.schema, example.task, X, y, weights)
    return X[rows_with_weight(data, class_weight)]


class _Plan(NamedTuple):
    """What every task knows."""

    parameters: ForestParameters
    reader: _Reader
    example: Dataset  # one dummy row, with the schema and the classes of all the blocks
    binning: Binning
    growth: Growth
    seed: int


class _BinnedRows(NamedTuple):
    """The rows that one block gives to one shard."""

    codes: Array  # (rows, features)
    y: Array  # (rows,) or (rows, targets)
    weights: Array | None  # (rows,)


class _BlockSummary(NamedTuple):
    """What must be merged over all the blocks."""

    low: Array  # (features, bins) the least value in each bin
    high: Array  # (features, bins) the greatest
    X_checksums: np.ndarray  # (2, features)
    y_checksums: np.ndarray  # (2, targets)


def _bin_block(plan: _Plan, start: int, X: Array, y: Array, weights: Any) -> list[Any]:
    """Bin one block. Return its `_BinnedRows` for each shard, followed by its summary."""
    place = place_of(X)
    n_shards = int(plan.parameters.n_shards)
    require_finite("X", X, allow_nan=True)
    data, counted, _ = plan.reader.read(start, X, y, weights)
    engine = choose_engine("trees", place, small=X.size < 2**19)
    binning = map_arrays(place.asarray, plan.binning)
    codes, low, high = assign_bins(engine, data.X, binning, counted)
    tables = data.X, target_table(tree_targets(data))
    summary = _BlockSummary(low, high, *(checksums(table, 1, first_row=start) for table in tables))
    rows = _BinnedRows(codes, data.y, data.weights)
    if n_shards == 1:
        return [rows, summary]
    # Each run of `n_shards` rows is dealt out from a random start, so no order can bias a shard.
    index = place.arange(start, start + X.shape[0])
    turn = random_bits(place.full(1, plan.seed, place.xp.int64), index // n_shards) % n_shards
    shard = (index + turn) % n_shards
    order = place.xp.argsort(shard, stable=True)
    bounds = place.xp.searchsorted(shard[order], place.arange(n_shards + 1)).tolist()
    parts = (order[first:last] for first, last in pairwise(bounds))
    return [*(map_arrays(itemgetter(part), rows) for part in parts), summary]


def _merge_summaries(*parts: _BlockSummary) -> _BlockSummary:
    xp = namespace(parts[0].low)
    lows, highs, X_checksums, y_checksums = zip(*parts, strict=True)
    with np.errstate(all="ignore"):
        sums = reduce(np.add, X_checksums), reduce(np.add, y_checksums)
    return _BlockSummary(reduce(xp.minimum, lows), reduce(xp.maximum, highs), *sums)


class _Shard(NamedTuple):
    """All that it takes to grow trees on a shard."""

    bins: Bins
    reduced: ReducedData
    weights: Array | None  # as the forest keeps them
    sampler: Sampler
    engine: str


def _join_shard(plan: _Plan, summary: _BlockSummary, *parts: _BinnedRows) -> _Shard:
    """Join the rows that the blocks gave to one shard, and prepare to grow trees on them."""
    place = place_of(parts[0].codes)
    codes, y, weights = _joined(parts)
    require_some_weight(weights is None or place.xp.any(weights > 0))
    training = plan.parameters.training(plan.example._replace(X=codes, y=y, weights=weights))
    data, reduced = training.data, training.reduced
    engine = fitting_engine(data.X, data.weights, plan.parameters.n_estimators, None)
    sampler = plan.parameters.sampler(place, data.X.shape[0], reduced.targets, reduced.weights)
    bins = as_bins(map_arrays(place.asarray, plan.binning), codes, summary.low, summary.high)
    bins = bins.with_lower_ends() if plan.growth.is_random else bins
    return _Shard(bins, reduced, data.weights, sampler, engine.name)


def _sampling_and_engine(table: _Shard, n_shards: int) -> tuple[Sampling, str]:
    weights = table.weights if n_shards == 1 else None
    return Sampling(table.sampler.n_draws, weights, n_shards), table.engine


def _trees_per_task(n_trees: int, n_rows: int, is_on_gpu: bool) -> int:
    """Choose the size of a task. A GPU gets all its trees at once, as they share its calls."""
    if is_on_gpu:
        return -(-n_trees // count_threads())
    return min(_ROWS_PER_TASK // n_rows, n_trees // _LEAST_TASKS)


def _grow_trees(plan: _Plan, table: _Shard, seeds: list[int]) -> Trees:
    bins, reduced, _, sampler, engine_name = table
    engine = choose_engine("trees", sampler.place, small=engine_name == "portable")
    return reduced.restore(grow_forest(engine, bins, reduced.targets, sampler, seeds, plan.growth))


def _gather(tasks: list[Delayed]) -> list[Any]:
    """Compute the tasks, and return their results on the host.

    On a cluster the progress bar moves as trees arrive. Local threads move it themselves.
    """
    if (client := current_client()) is None:
        return fetch(*tasks)
    from distributed import as_completed

    futures = client.compute([task(on_host, each) for each in tasks])
    results = {}
    try:
        with waiting_for_tasks():
            for future, result in as_completed(futures, with_results=True):
                results[future.key] = result
                advance(result.n_trees if isinstance(result, Trees) else 0)
        return [results[future.key] for future in futures]
    finally:
        for future in futures:  # `cancel` would also drop the caller's persisted blocks.
            future.release()
