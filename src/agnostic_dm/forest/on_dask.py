"""Forests on Dask arrays: blocks are binned where they lie, and workers share out the trees."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, map_arrays, namespace, place_of, require_room
from .._arrays.hashing import random_bits
from .._config import config_context
from .._dask.blocks import RowBlocks
from .._dask.surveys import no_columns, survey_classes, survey_table
from .._dask.tasks import Delayed, compute, current_client, merge_in_a_tree, once, snapshot, task
from .._engines import choose_engine
from .._engines.trees.state import Targets
from .._inputs import as_weights, require_finite, require_some_weight
from .._parameters import check_integer
from .._progress import advance, progress
from .._tables.schema import Schema
from .._targets import match_labels, require_targets
from .._threads import spans
from ..tree.binning import Bins, Cuts, as_bins, assign_bins
from ..tree.block_binning import survey_cuts
from ..tree.growth import Growth
from ..tree.nodes import Trees, count_trees, join_trees
from ..tree.parameters import read_growth, read_max_bins, read_seed, table_reading
from ..tree.training import (
    check_row_count,
    class_targets,
    fitting_engine,
    read_classes,
    read_numbers,
)
from .checksums import checksums, target_table
from .growing import grow_forest
from .provenance import Provenance
from .sampling import Sampler, read_draws, tree_seeds

# A task grows trees on so many rows in all, unless that would leave fewer tasks than this.
_ROWS_PER_TASK, _LEAST_TASKS = 2**19, 32


@dataclass(frozen=True)
class _Plan:
    """What every task knows."""

    model: Any  # unfitted
    schema: Schema
    of_targets: dict[str, Any]
    cuts: Cuts
    growth: Growth
    seed: int
    n_shards: int


class _Rows(NamedTuple):
    codes: Array
    targets: Array  # (rows, 1) classes or (rows, targets) numbers
    weights: Array | None


class _Summary(NamedTuple):
    low: Array
    high: Array
    of_inputs: np.ndarray  # checksums
    of_targets: np.ndarray


class _Table(NamedTuple):
    """All that it takes to grow trees on a shard."""

    bins: Bins
    targets: Targets
    weights: Array | None
    n_draws: int | None
    engine: str


def fit_blocks(model: Any, blocks: RowBlocks) -> dict[str, Any]:
    """The fitted state. With one shard it is that of a fit on one machine."""
    n_rows, n_features = blocks.X.shape
    n_trees = check_integer("n_estimators", model.n_estimators, 1)
    n_shards = check_integer("n_shards", model.n_shards, 1, min(n_trees, n_rows))
    shard_size, max_bins = -(-n_rows // n_shards), read_max_bins(model.max_bins, n_rows)
    for name in ("oob_score", "warm_start"):
        if getattr(model, name):
            raise ValueError(f"{name} has no Dask form. Pass {name}=False.")
    read_draws(model.bootstrap, model.max_samples, shard_size, None)
    _require_room_on_a_worker(blocks, shard_size, max_bins, n_shards)

    targets, of_targets = _survey_targets(model, blocks)
    growth = read_growth(targets, (shard_size, n_features), **vars(model))
    schema = survey_table(blocks, table_reading(model.categorical_features, model.max_bins))
    cuts, seed = survey_cuts(blocks, schema, max_bins), read_seed(model.random_state)
    unfitted = type(model)(**snapshot(model).get_params())
    plan = once(_Plan(unfitted, schema, of_targets, cuts, growth, seed, n_shards))

    binned = blocks.map(_bin_block, plan)
    summary = merge_in_a_tree(_merge_summaries, [block[n_shards] for block in binned])
    tables = [task(_join_shard, plan, summary, *(b[i] for b in binned)) for i in range(n_shards)]
    seeds, groups = tree_seeds(seed, n_trees), []
    step = min(_ROWS_PER_TASK // shard_size, n_trees // _LEAST_TASKS)
    firsts = [n_trees * shard // n_shards for shard in range(n_shards + 1)]
    for table, (first, last) in zip(tables, pairwise(firsts), strict=True):
        own = seeds[first:last]
        groups += [task(_grow_trees, plan, table, own[span]) for span in spans(len(own), step)]
    about = [summary, task(_describe_table, plan, tables[0])]
    with progress(model.verbose, "Growing", n_trees, "trees"):
        *grown, summary, (weights, n_draws, engine) = _gather([*groups, *about])

    sums = map(blocks.place.asarray, (summary.of_inputs, summary.of_targets))
    recipe = model._recipe(growth, max_bins, n_draws)
    return of_targets | {
        "engine": engine,
        "max_features_": growth.rules.n_drawn,
        "_n_rows": n_rows,
        "_schema": schema,
        "_seed": seed,
        "_trees": join_trees(grown),
        "_provenance": Provenance(n_draws, weights, next(sums), next(sums), recipe, n_shards),
    }


def _require_room_on_a_worker(
    blocks: RowBlocks, n_rows: int, max_bins: int | None, n_shards: int
) -> None:
    """The blocks' codes and targets lie beside the joined ones, and then a tree grows."""
    n_bytes = n_rows * (2 * blocks.X.shape[1] * (1 if max_bins and max_bins < 256 else 4) + 160)
    what = "the binned table" if n_shards == 1 else f"one of {n_shards} shards"
    way_out = "Raise n_shards, which grows each tree on a random part of the rows"
    client = current_client()
    workers = client.scheduler_info()["workers"].values() if client else ()
    limit = min((w["memory_limit"] for w in workers if w["memory_limit"]), default=None)
    if client is None:
        require_room(blocks.place, n_bytes, what, way_out)
    elif limit and blocks.place.is_host and n_bytes > limit:
        raise MemoryError(
            f"Growing on {what} takes {n_bytes / 1e9:,.1f} GB, and a worker has "
            f"{limit / 1e9:,.1f} GB. {way_out}."
        )
    check_row_count(n_rows, way_out)


def _survey_targets(model: Any, blocks: RowBlocks) -> tuple[Targets, dict[str, Any]]:
    """Targets of the right form for a few rows, and what the model keeps of them."""
    require_targets(blocks.y)
    if model._read_targets is read_classes:
        classes = survey_classes(blocks)
        return read_classes(classes, no_columns(blocks.place, classes.shape[0]))
    return read_numbers(blocks.example_y(), blocks.example())


def _bin_block(plan: _Plan, start: int, X: Array, y: Array, weights: Any) -> list[Any]:
    """Its rows for each shard, and then its summary."""
    place, n_shards = place_of(X), plan.n_shards
    require_finite("X", X, allow_nan=True)
    X, weights = plan.schema.encode_array(X), as_weights(weights, X, allow_all_zero=True)
    if "classes_" in plan.of_targets:
        targets = match_labels(plan.of_targets["classes_"], y, X)[:, None]
    else:
        targets = target_table(read_numbers(y, X)[0])
    engine = choose_engine("trees", place, small=X.size < 2**19)
    codes, low, high = assign_bins(engine, X, plan.cuts)
    summary = _Summary(low, high, *(checksums(t, 1, first_row=start) for t in (X, targets)))
    rows = _Rows(codes, targets, weights)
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


def _merge_summaries(*parts: _Summary) -> _Summary:
    xp = namespace(parts[0].low)
    lows, highs, of_inputs, of_targets = zip(*parts, strict=True)
    with np.errstate(all="ignore"):
        sums = reduce(np.add, of_inputs), reduce(np.add, of_targets)
    return _Summary(reduce(xp.minimum, lows), reduce(xp.maximum, highs), *sums)


def _join_shard(plan: _Plan, summary: _Summary, *parts: _Rows) -> _Table:
    model, place = plan.model, place_of(parts[0].codes)
    xp = place.xp
    codes, values = xp.concat([p.codes for p in parts]), xp.concat([p.targets for p in parts])
    weights = None if parts[0].weights is None else xp.concat([p.weights for p in parts])
    if n_classes := plan.of_targets.get("n_classes_"):
        targets = class_targets(values[:, 0], n_classes)
    else:
        targets = read_numbers(values, codes)[0]
    require_some_weight(weights is None or xp.any(weights > 0))
    weights = model._weigh(weights, targets, plan.of_targets)
    n_draws = read_draws(model.bootstrap, model.max_samples, codes.shape[0], weights)
    engine = fitting_engine(codes, weights, model.n_estimators, None)
    bins = as_bins(plan.cuts, codes, summary.low, summary.high)
    return _Table(bins, targets, weights, n_draws, engine.name)


def _describe_table(plan: _Plan, table: _Table) -> tuple[Any, ...]:
    return table.weights if plan.n_shards == 1 else None, table.n_draws, table.engine


def _grow_trees(plan: _Plan, table: _Table, seeds: list[int]) -> Trees:
    codes = table.bins.table.codes
    with config_context(engine=table.engine):
        engine = choose_engine("trees", place_of(codes), small=False)
    sampler = Sampler.create(engine.place, codes.shape[0], table.n_draws, table.weights)
    if plan.model._balances_each_sample:
        sampler = replace(sampler, balanced=table.targets)
    return join_trees(grow_forest(engine, table.bins, table.targets, sampler, seeds, plan.growth))


def _gather(tasks: list[Delayed]) -> list[Any]:
    """On a cluster the bar moves as trees arrive; local threads move it themselves."""
    if (client := current_client()) is None:
        return compute(tasks)
    from distributed import as_completed

    futures, results = client.compute(tasks), {}
    try:
        for future, result in as_completed(futures, with_results=True):
            results[future.key] = result
            advance(count_trees(result) if isinstance(result, Trees) else 0)
        return [results[future.key] for future in futures]
    finally:
        for future in futures:  # `cancel` would also drop the caller's persisted blocks.
            future.release()
