"""Putting a question to a reference set, a block of queries at a time."""

from operator import attrgetter
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, needs_gradient
from .._model.rows import map_rows
from .._runtime.parameters import check_flag
from .found import Answer, Found, Question
from .functions import check_neighbor_count
from .gradients import neighbors_with_gradients
from .model import ReferenceSet
from .on_dask import ask_blocks
from .parameters import NeighborParameters
from .searcher import Searcher

GRAPH_MODES = ("connectivity", "distance")


def kneighbors(
    model: ReferenceSet, X: Any, k: Any, distances: Any, given: NeighborParameters
) -> Any:
    k = checked_count(model, X, k)
    if not check_flag("return_distance", distances):
        return ask(model, X, Question(k), attrgetter("indices"), 8 * k, given)
    distances, indices = ask(model, X, Question(k), _distances_and_indices, 16 * k, given)
    if needs_gradient(X):
        X, rows = map(model.embedded, (model.schema.encode_array(X), model.rows))
        distances = neighbors_with_gradients(model.metric, X, rows, distances, indices)
    return distances, indices


def _distances_and_indices(found: Found) -> tuple[Array, Array]:
    return found.distances(found.dtype), found.indices


def as_graph(
    model: ReferenceSet, distances: Any, indices: Any, bounds: Any, mode: str
) -> csr_matrix:
    values = distances if mode == "distance" else np.ones(len(indices))
    return csr_matrix((values, indices, bounds), shape=(len(bounds) - 1, model.n_rows))


def checked_count(model: ReferenceSet, X: Any, k: Any) -> int:
    n_rows = model.summary.n_rows if model.summary else model.n_searched
    return check_neighbor_count("n_neighbors", k, n_rows, without_self=X is None)


def ask(
    model: ReferenceSet,
    X: Any,
    question: Question,
    answer: Answer,
    answer_bytes: int,
    given: NeighborParameters,
) -> Any:
    """Each query's answer takes `answer_bytes`. Without `X`, a row leaves itself out."""
    if model.summary:
        return ask_blocks(model, X, question, answer, answer_bytes)
    queries = model.read_queries(X)
    searcher = Searcher(model, queries.shape[0], given.n_jobs)

    def answer_block(block: Array, span: slice) -> Any:
        own = model.place.arange(span.start, span.stop) if X is None else None
        found = searcher.find(block, question, own)
        return answer(found._replace(is_made_up=queries.shape[0] == 0))

    cost = searcher.cost(question, answer_bytes)
    return map_rows(answer_block, queries, cost, given.verbose, "Searching", keeps_sparse=True)
