"""Fitting and searching a model whose training rows stay in the blocks of a Dask array.

Each block finds its own nearest rows, and the lists are merged by their keys, numbers that rank as
the distances do. Keys from different blocks compare exactly, because all take their scale from the
whole table. A candidate brings its target and weight along, so no task looks a row up afterwards.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import (
    Array,
    float_dtype,
    is_dask,
    map_arrays,
    namespace,
    place_of,
    require_memory,
    to_numpy,
)
from ..._arrays.selection import gather
from ..._arrays.sparse import dense
from ..._data.arrays import require_some_weight
from ..._data.dask_blocks import RowBlocks, as_dask, example_row, join_lazily, read_block, survey
from ..._data.dask_tasks import compute, fetch, merge_in_a_tree, once, task
from ..._data.dataset import Dataset, Task
from ..._model.fitted import copy_to
from ..._runtime.parameters import check_flag
from ..search import measures
from ..search.blocks import Preparation, engine_for, find_keys, positions_without_self
from ..search.embeddings import read_embedding, split_power
from ..search.parameters import NeighborParameters, checked_indexing
from ..search.scaling import choose_scale
from .reference_set import (
    Answer,
    NeighborData,
    Neighborhoods,
    Question,
    ReferenceSet,
    RowSummary,
    relative_weights,
)


class _Candidates(NamedTuple):
    """The nearest rows of some of the blocks, nearest first."""

    keys: Array  # (queries, k)
    indices: Array  # (queries, k), among all the training rows
    data: NeighborData


def fit_reference_set_on_dask(
    X: Any, y: Any, weights: Any, kind: str | None, parameters: NeighborParameters
) -> ReferenceSet:
    """Fit a model on Dask blocks, with one pass that checks and summarises their rows."""
    check_flag("copy_X", parameters.copy_X)
    blocks = RowBlocks.read(X, y, weights)
    # The model keeps the arrays without the checks, or its pickle would name a private function.
    kept = RowBlocks.read(X, y, weights, checks_shapes=False)
    # Assigning to a Dask array changes it in place. Its copy takes no data, only the tasks.
    kept = map_arrays(lambda array: array.copy(), kept)
    indexing = checked_indexing(parameters.algorithm, parameters.leaf_size)
    metric_params, p = split_power(parameters.metric_params, parameters.p)
    name = measures.metric_name(parameters.metric, p)
    if read_embedding(name, p, metric_params, blocks.example()):
        raise ValueError(
            f"With metric={name!r} and these metric_params, there is no Dask form. Pass rows that "
            "fit in memory, or change their coordinates yourself."
        )
    if name == "precomputed":
        raise ValueError('metric="precomputed" has no Dask form. Pass the rows themselves.')
    example = survey(blocks, kind, measures.metric_reading(name, parameters.categorical_features))
    measures.check_columns(name, example.schema)
    summaries = blocks.map(_summarize_block, name, once(example))
    ((summary, codes),) = fetch(merge_in_a_tree(_merge_summaries, summaries))
    require_some_weight(summary.n_rows > 0)
    if example.classes is not None:
        example = example._replace(classes=example.classes[codes])
    example, summary = copy_to(blocks.place, (example, summary))
    return ReferenceSet(
        schema=example.schema,
        engine=engine_for(example.X, blocks.X).name,
        classes=example.classes,
        metric_name=name,
        p=float(p),
        gower=measures.gower_of(summary.ends, example.schema) if name == "gower" else None,
        indexing=indexing,
        rows=kept.X,
        targets=kept.y,
        weights=kept.weights,
        summary=summary,
    )


def ask_on_dask(
    model: ReferenceSet, X: Any, question: Question, answer: Answer, answer_bytes: int
) -> Any:
    """Search every block for the rows of `X`, and pass the merged lists to `answer`.

    The result is lazy, unless the queries are in memory. If `X` is None, they are the training
    rows.
    """
    blocks = RowBlocks(model.rows, model.targets, model.weights)
    question = question._replace(k=question.k + (X is None))  # A row finds itself too.
    no_rows = model.schema.encode_array(blocks.place.asarray(blocks.example(0)))
    # Tasks get the model without its Dask arrays, which would bring their whole graph along.
    empty_model = replace(model, rows=no_rows, targets=None, weights=None)
    is_lazy = X is None or is_dask(X)
    if is_lazy:
        queries = RowBlocks.read(blocks.X if X is None else X)
    else:
        X = dense(empty_model.read_queries(X))
        what = f"the results for {X.shape[0]:,} rows"
        require_memory(model.place, X.shape[0] * answer_bytes, what, "Pass X as a Dask array")
        # Dask needs a block, so a made-up row stands in if there are no queries.
        some = X if X.shape[0] else model.place.zeros((1, X.shape[1]), X.dtype)
        queries = RowBlocks.read(as_dask("X", some))

    example_query = empty_model.read_queries(example_row(model.schema, queries.X))
    made_up = _example_candidates(empty_model, question, blocks, example_query)
    trial: list[Answer] = [lambda found: answer(found._replace(is_made_up=True))]
    example = _answer(empty_model, trial, example_query, made_up, -1 if X is None else None)
    if not is_lazy and X.shape[0] == 0:
        return map_arrays(lambda part: part[:0, ...], example)

    shared = once(empty_model)
    asked = once(question)
    answering = once([answer])
    pieces = blocks.pieces()
    answers = []
    for start, block in queries.pieces(queries.X):
        points = task(_read_queries, shared, block) if is_lazy else block
        found = [task(_search_block, shared, asked, points, *piece) for piece in pieces]
        nearest = merge_in_a_tree(_merge_candidates, found, question.k)
        first_own = start if X is None else None
        answers.append(task(_answer, shared, answering, points, nearest, first_own))

    lazy = join_lazily(answers, queries.X.chunks[0], example)
    return lazy if is_lazy else compute(lazy)


def _rows_with_weight(model: Any, X: Array, y: Any, weights: Any) -> tuple[Any, ...]:
    """Return the positions, values, targets and weights of a block's rows that have weight.

    Only the schema and the task of `model` are read, so an example `Dataset` will do.
    """
    task = Task(None) if y is None else model.task
    rows, _, y, _, weights = read_block(model.schema, task, X, y, weights)
    if weights is None:
        return place_of(X).arange(X.shape[0]), rows, y, None
    (kept,) = namespace(X).nonzero(weights > 0)
    return kept, *map_arrays(lambda values: gather(values, kept), (rows, y, weights))


def _summarize_block(
    name: str, example: Dataset, _start: int, X: Array, *rest: Any
) -> tuple[RowSummary, np.ndarray]:
    """Summarise the rows that have weight, and list the positions of their classes."""
    measures.check_values("X", name, X, example.schema)
    _, rows, y, weights = _rows_with_weight(example, X, *rest)
    heaviest = float(weights.max()) if weights is not None and rows.shape[0] else 0.0
    codes = np.zeros(0, np.int64) if example.classes is None else namespace(y).unique_values(y)
    return RowSummary(measures.column_ends(rows), rows.shape[0], heaviest), to_numpy(codes)


def _merge_summaries(*parts: tuple[RowSummary, np.ndarray]) -> tuple[RowSummary, np.ndarray]:
    summaries, codes = zip(*parts, strict=True)
    ends, counts, heaviest = zip(*summaries, strict=True)
    all_ends = namespace(ends[0]).concat(ends)
    summary = RowSummary(measures.column_ends(all_ends), sum(counts), max(heaviest))
    return summary, np.unique(np.concatenate(codes))


def _read_queries(model: ReferenceSet, X: Array) -> Array:
    return copy_to(place_of(X), model).read_queries(X)


def _scale(model: Any, queries: Array) -> Array:
    """Return the scale of the keys, which is the same for every block of rows."""
    # For rows of a narrower type than the widest float, the scale follows from the dtype alone.
    is_wide = model.rows.dtype == model.summary.ends.dtype
    rows = model.summary.ends if is_wide else model.rows
    return choose_scale(model.metric.degree, queries[None, ...], rows[None, ...])


def _search_block(
    model: Any, question: Question, queries: Array, start: int, X: Array, y: Any, weights: Any
) -> _Candidates:
    """Find the nearest in the block of training rows that begins at row `start`."""
    place = place_of(X)
    model = copy_to(place, model)
    queries = place.asarray(queries)
    kept, rows, targets, weights = _rows_with_weight(model, X, y, weights)
    keys = place.zeros((queries.shape[0], 0), place.widest_float)
    picks = place.xp.astype(keys, place.xp.int64)
    if k := min(question.k, rows.shape[0]):
        scale = _scale(model, queries)
        preparation = Preparation(queries.shape[0], model.indexing)
        keys, picks = find_keys(model.metric, queries, rows, k, scale, preparation=preparation)
    weights = None if weights is None else relative_weights(weights, model.summary.heaviest)
    data = question.gather(picks, targets, weights, rows)
    return _Candidates(keys, start + gather(kept, picks), data)


def _example_candidates(model: Any, question: Question, blocks: RowBlocks, query: Array) -> Any:
    """Return made-up candidates, from which an answer's shapes and dtypes can be learned."""
    place = blocks.place
    y = None if blocks.y is None else model.classes[:1] if model.n_classes else blocks.example_y()
    weights = None if blocks.weights is None else model.summary.heaviest
    one = _search_block(model, question, query, 0, example_row(model.schema, blocks.X), y, weights)
    one = one._replace(keys=place.xp.ones_like(one.keys))
    return _take(one, place.zeros((1, question.k), "i8"))


def _merge_candidates(k: int, *parts: _Candidates) -> _Candidates:
    """Keep the nearest `k`. The parts are in row order, so ties go to the lower index."""
    xp = namespace(parts[0].keys)

    def join(*arrays: Any) -> Any:
        return None if arrays[0] is None else xp.concat(arrays, axis=1)

    keys, indices, data = zip(*parts, strict=True)
    joined = _Candidates(join(*keys), join(*indices), NeighborData(*map(join, *data)))
    return _take(joined, xp.argsort(joined.keys, axis=1, stable=True)[:, :k])


def _take(candidates: _Candidates, positions: Array) -> _Candidates:
    """Keep the entries at `positions` (queries, k) of each query's list."""
    each = place_of(positions).arange(positions.shape[0])[:, None]
    return map_arrays(lambda values: values[each, positions], candidates)


def _answer(
    model: Any, answering: list[Answer], queries: Array, nearest: _Candidates, first_own: int | None
) -> Any:
    """Answer for a block of queries, from the merged lists of all the blocks of rows.

    If the queries are the training rows from `first_own` on, each leaves itself out.
    """
    place = place_of(nearest.keys)
    model, (answer,) = copy_to(place, (model, answering))
    queries = place.asarray(queries)
    if first_own is not None:
        own = place.arange(first_own, first_own + queries.shape[0])
        nearest = _take(nearest, positions_without_self(nearest.indices, own))
    scale = _scale(model, queries)[0]
    dtype = float_dtype(queries, model.rows)
    return answer(Neighborhoods(queries, dtype, model.metric, scale, *nearest))
