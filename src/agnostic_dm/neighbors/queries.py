"""Putting a question to a reference set, a block of queries at a time."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, float_dtype, memory_limit_at, needs_gradient, place_of, scatter_max
from .._arrays.selection import gather
from .._runtime.parameters import check_flag
from .._runtime.progress import progress
from .._runtime.threads import spans
from .found import Answer, Found, Question
from .functions import check_neighbor_count
from .gradients import neighbors_with_gradients
from .measures import searchable
from .model import ReferenceSet
from .on_dask import ask_blocks
from .parameters import NeighborParameters
from .search import find_neighbors, require_memory_for_neighbors

# Enough queries to keep many threads busy.
_MOST_QUERIES = 2**16
GRAPH_MODES = ("connectivity", "distance")


def kneighbors(
    model: ReferenceSet, X: Any, k: Any, distances: Any, given: NeighborParameters
) -> Any:
    if not check_flag("return_distance", distances):
        return ask(model, X, Question(k), attrgetter("indices"), given)
    distances, indices = ask(model, X, Question(k), _distances_and_indices, given)
    if needs_gradient(X):
        X = model.schema.encode_array(X)
        distances = neighbors_with_gradients(model.metric, X, model.rows, distances, indices)
    return distances, indices


def _distances_and_indices(found: Found) -> tuple[Array, Array]:
    return place_of(found.indices).xp.astype(found.distances, found.dtype), found.indices


def as_graph(
    model: ReferenceSet, distances: Any, indices: Any, bounds: Any, mode: str
) -> csr_matrix:
    values = distances if mode == "distance" else np.ones(len(indices))
    return csr_matrix((values, indices, bounds), shape=(len(bounds) - 1, model.n_rows))


def ask(
    model: ReferenceSet, X: Any, question: Question, answer: Answer, given: NeighborParameters
) -> Any:
    """Only the answers take memory for all the queries. Without `X`, a row leaves itself out."""
    n_rows = model.summary.n_rows if model.summary else model.n_searched
    k = check_neighbor_count("n_neighbors", question.k, n_rows, without_self=X is None)
    question = question._replace(k=k)
    if model.summary:
        return ask_blocks(model, X, question, answer)
    queries = model.read_queries(X)
    if not question.needs_targets:
        require_memory_for_neighbors(model.place, queries.shape[0], k)
    own = model.place.arange(queries.shape[0]) if X is None else None
    outputs: list[Array] = []
    with progress(given.verbose, "Searching", queries.shape[0], "rows"):
        for span, found in search_blocks(model, queries, question, own, given.n_jobs):
            answered = answer(found)
            parts = answered if isinstance(answered, tuple) else (answered,)
            outputs = outputs or [
                place_of(p).zeros((queries.shape[0], *p.shape[1:]), p.dtype) for p in parts
            ]
            for output, part in zip(outputs, parts, strict=True):
                output[span, ...] = part
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


def search_blocks(
    model: ReferenceSet, queries: Array, question: Question, own: Array | None, n_jobs: Any
) -> Iterator[tuple[slice, Found]]:
    """`own` has the training row that each query is, and leaves out. `question.k` is checked."""
    place = model.place
    k = question.k
    rows = searchable(model.metric_name, model.rows)
    if model.searched is not None:  # The search sees only these rows, and counts among them.
        rows = gather(rows, model.searched)
        position = scatter_max(model.searched, place.arange(rows.shape[0]), model.n_rows, -1)
        own = None if own is None else position[own]
    carried = question.carried(model.targets, model.weights, model.rows)
    dtype = float_dtype(queries, model.rows)
    width = question.needs_targets * model.n_targets + question.needs_rows * model.n_features
    bytes_per_query = 2 * (64 * k + 32 * (k * width + model.n_classes))
    block_size = min(memory_limit_at(place) // bytes_per_query, _MOST_QUERIES)
    kd_trees: dict[float, Any] = {}
    for span in spans(queries.shape[0], block_size):
        block = queries[span, :]
        left_out = None if own is None else own[span].__getitem__
        distances, indices = find_neighbors(
            model.metric, block, rows, k, place.widest_float, left_out, n_jobs, kd_trees
        )
        if model.searched is not None:
            indices = gather(model.searched, indices)
        yield span, Found(block, dtype, distances, indices, carried.take(indices))
