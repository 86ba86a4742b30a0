"""Training rows that stay in their Dask blocks. Each block's nearest are merged by their keys.

Keys from different blocks compare exactly, because all take their scale from the whole table. A
candidate brings along what predictions need of its row, so no task looks a row up afterwards.
"""

import copy
from typing import Any, NamedTuple

from .._arrays import Array, is_dask, map_arrays, namespace, place_of
from .._arrays.selection import gather
from .._dask.blocks import RowBlocks, as_dask, delayed_blocks
from .._dask.lazy import example_row, join_lazily
from .._dask.surveys import survey_classes, survey_table
from .._dask.tasks import compute, merge_in_a_tree, once, snapshot, task
from .._estimator import Classifier
from .._inputs import as_weights, require_some_weight
from .._tables.schema import Schema
from .._targets import as_targets, match_labels, require_targets
from .found import Found
from .frame import choose_scale
from .functions import check_neighbor_count
from .measures import (
    check_columns,
    check_values,
    column_ends,
    make_metric,
    metric_name,
    table_reading,
)
from .search import engine_for, find_neighbors, positions_without_self


class Extent(NamedTuple):
    """Of the rows that have weight."""

    ends: Array  # (2, features), from `column_ends`
    n_rows: int
    heaviest: float


class Candidates(NamedTuple):
    """Each array is (queries, k, ...), nearest first."""

    keys: Array
    indices: Array
    carried: dict[str, Array]  # by the name of the model's attribute


def fit_blocks(model: Any, blocks: RowBlocks, *, supervised: bool) -> dict[str, Any]:
    """One pass checks the rows and finds their extent. Returns the fitted state."""
    name = metric_name(model.metric, model.p)
    if name == "precomputed":
        raise ValueError('metric="precomputed" has no Dask form. Pass the rows themselves.')
    schema = survey_table(blocks, table_reading(name, model.categorical_features))
    check_columns(name, schema)
    state: dict[str, Any] = {"_schema": schema, "effective_metric_": name}
    if supervised:
        require_targets(blocks.y)
    if isinstance(model, Classifier):
        state["classes_"] = survey_classes(blocks)
    extents = blocks.map(_measure_block, name, once(schema), once([state.get("classes_")]))
    extent = compute(merge_in_a_tree(_merge_extents, extents))
    require_some_weight(extent.n_rows > 0)
    metric, example = make_metric(name, model.p, extent.ends, schema), blocks.example()
    return state | {
        "engine": engine_for(example, blocks.X).name,
        "n_samples_fit_": blocks.X.shape[0],
        "_metric": metric,
        "_rows": blocks.X,
        "_searched": None,
        "_spread": (blocks, extent),
    }


def _read_block(schema: Schema, classes: Any, X: Array, y: Any, weights: Any) -> tuple[Any, ...]:
    """The positions of the rows that have weight, and those rows' values, targets and weights."""
    rows, weights = schema.encode_array(X), as_weights(weights, X, allow_all_zero=True)
    if y is not None:
        y = as_targets(y, X) if classes is None else match_labels(classes, y, X)
    if weights is None:
        return place_of(X).arange(X.shape[0]), rows, y, None
    (kept,) = namespace(X).nonzero(weights > 0)
    return kept, *map_arrays(lambda values: gather(values, kept), (rows, y, weights))


def _measure_block(
    name: str, schema: Schema, classes: list[Any], _start: int, X: Array, y: Any, weights: Any
) -> Extent:
    check_values("X", name, X, schema)
    _, rows, _, weights = _read_block(schema, classes[0], X, y, weights)
    heaviest = float(weights.max()) if weights is not None and rows.shape[0] else 0.0
    return Extent(column_ends(rows), rows.shape[0], heaviest)


def _merge_extents(*parts: Extent) -> Extent:
    ends, counts, heaviest = zip(*parts, strict=True)
    return Extent(column_ends(namespace(ends[0]).concat(ends)), sum(counts), max(heaviest))


def answer_from_blocks(model: Any, X: Any, method: str, options: dict[str, Any]) -> Any:
    """Lazy, unless the queries are in memory."""
    blocks, extent = model._spread
    k = model._k if options.get("n_neighbors") is None else options["n_neighbors"]
    k = check_neighbor_count("n_neighbors", k, extent.n_rows, without_self=X is None)
    k += X is None  # A row finds itself too.
    local = snapshot(model)  # without the graph of its rows
    local._spread, local._rows = None, model._schema.encode_array(blocks.example(0))
    is_lazy = X is None or is_dask(X)
    queries = blocks.X if X is None else X if is_lazy else as_dask("X", local._queries(X))
    queries = RowBlocks.read(queries)

    probe = local._queries(example_row(model, queries.X))
    shared, pieces = (once(local), once(extent)), blocks.pieces()
    call = method, once(options)
    answers = []
    for start, block in zip(queries.starts, delayed_blocks(queries.X), strict=True):
        points = task(_encode_queries, shared[0], block) if is_lazy else block
        found = [task(_search_block, *shared, points, k, *piece) for piece in pieces]
        nearest = merge_in_a_tree(_merge_candidates, found, k)
        answers.append(task(_answer, *shared, *call, points, nearest, start if X is None else None))

    made_up = _example_candidates(local, extent, blocks, probe, k)
    example = _answer(local, extent, method, options, probe, made_up, -1 if X is None else None)
    lazy = join_lazily(answers, queries.X.chunks[0], example)
    return lazy if is_lazy else compute(lazy)


def _encode_queries(model: Any, X: Array) -> Array:
    return model._queries(X)


def _scale(model: Any, extent: Extent, queries: Array) -> Array:
    is_wide = model._rows.dtype == extent.ends.dtype  # Only then do the values count.
    rows = extent.ends if is_wide else model._rows
    return choose_scale(queries[None, ...], rows[None, ...], model._metric.degree)


def _search_block(
    model: Any, extent: Extent, queries: Array, k: int, start: int, X: Array, y: Any, weights: Any
) -> Candidates:
    place, classes = place_of(X), getattr(model, "classes_", None)
    kept, rows, targets, weights = _read_block(model._schema, classes, X, y, weights)
    keys = place.zeros((queries.shape[0], 0), place.widest_float)
    picks = place.xp.astype(keys, place.xp.int64)
    if k := min(k, rows.shape[0]):
        scale = _scale(model, extent, queries)
        keys, picks = find_neighbors(model._metric, queries, rows, k, keys.dtype, scale=scale)
    carried = {
        "_targets": targets,
        "_row_weights": None if weights is None else weights / extent.heaviest,
    }
    carried["_rows"] = rows if getattr(model, "degree", 0) else None
    carried = {
        name: gather(values, picks) for name, values in carried.items() if values is not None
    }
    return Candidates(keys, start + gather(kept, picks), carried)


def _example_candidates(
    model: Any, extent: Extent, blocks: RowBlocks, query: Array, k: int
) -> Candidates:
    """Made up, to learn the form of the results."""
    place, classes = blocks.place, getattr(model, "classes_", None)
    y = None if blocks.y is None else blocks.example_y() if classes is None else classes[:1]
    weights = None if blocks.weights is None else extent.heaviest
    one = _search_block(model, extent, query, 1, 0, example_row(model, blocks.X), y, weights)
    return _take(one._replace(keys=place.xp.ones_like(one.keys)), place.zeros((1, k), "i8"))


def _merge_candidates(k: int, *parts: Candidates) -> Candidates:
    """The parts come in the order of their rows, so a stable sort leaves ties to the lower."""
    xp = namespace(parts[0].keys)
    keys, indices, carried = zip(*parts, strict=True)
    joined = Candidates(
        xp.concat(keys, axis=1),
        xp.concat(indices, axis=1),
        {name: xp.concat([part[name] for part in carried], axis=1) for name in carried[0]},
    )
    return _take(joined, xp.argsort(joined.keys, axis=1, stable=True)[:, :k])


def _take(candidates: Candidates, positions: Array) -> Candidates:
    each = place_of(positions).arange(positions.shape[0])[:, None]
    return map_arrays(lambda values: values[each, positions], candidates)


def _answer(
    model: Any,
    extent: Extent,
    method: str,
    options: dict[str, Any],
    queries: Array,
    nearest: Candidates,
    first_own: int | None,
) -> Any:
    """The ordinary method, on a model whose training rows are just the candidates."""
    place, n_queries = place_of(queries), queries.shape[0]
    xp = place.xp
    if first_own is not None:
        own = place.arange(first_own, first_own + n_queries)
        nearest = _take(nearest, positions_without_self(nearest.indices, own))
    distances = model._metric.distances(nearest.keys, _scale(model, extent, queries)[0])
    positions = xp.reshape(place.arange(nearest.keys.size), nearest.keys.shape)
    model = copy.copy(model)
    carried = {name: xp.reshape(v, (-1, *v.shape[2:])) for name, v in nearest.carried.items()}
    vars(model).update({"_row_weights": None} | carried, _schema=None)
    indices = nearest.indices if method == "kneighbors" else positions
    model._answered = Found(slice(0, n_queries), queries, distances, indices)
    return getattr(model, method)(queries, **options)
