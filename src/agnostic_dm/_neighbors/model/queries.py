"""Putting a question to a reference set, a block of queries at a time."""

from operator import attrgetter
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..._arrays import Array, float_dtype, needs_gradient
from ..._arrays.selection import gather
from ..._arrays.sparse import SparseTable
from ..._model.rows import RowCost, map_rows
from ..._runtime.parameters import check_flag
from ..search.blocks import Preparation, ask_tree
from ..search.functions import check_neighbor_count, neighbors_with_gradients
from ..search.parameters import NeighborParameters
from ..search.scaling import as_member, choose_scale
from ..search.sparse import find_any_neighbors, require_full_lists
from .on_dask import ask_blocks
from .reference_set import Answer, Found, Question, ReferenceSet

# A reference set in memory, made ready for the blocks of queries of one call.

# Enough queries to keep many threads busy.
_MOST_QUERIES = 2**16


class Searcher:
    def __init__(self, model: ReferenceSet, n_queries: int, n_jobs: Any) -> None:
        self.model = model
        self.n_jobs = n_jobs
        self.index = model.index()
        self.metric = self.index.metric
        self.preparation = Preparation(n_queries, model.indexing, self.index.tree)

    def cost(self, question: Question, answer_bytes: int) -> RowCost:
        """Lists and their use get half of the memory. The search's own threads need the rest."""
        model, k = self.model, question.k
        width = question.needs_targets * model.n_targets + question.needs_rows * model.n_features
        n_values = k * width + question.needs_targets * model.n_classes * model.n_targets
        return RowCost(answer_bytes, 2 * (64 * k + 32 * n_values), _MOST_QUERIES)

    def find(self, queries: Array, question: Question, own: Array | None) -> Found:
        """`own` has the training row that each query is, and leaves out."""
        model, index = self.model, self.index
        if own is not None and index.positions is not None:
            own = gather(index.positions, own)
        points = queries if index.embedding is None else index.embedding(queries)
        scale_of_queries = choose_scale(self.metric.degree, as_member(points))
        scale = model.place.xp.minimum(index.scale, scale_of_queries)
        keys, indices = self._search(points, question.k, own, scale)
        if not question.allows_fewer:
            require_full_lists(points, indices)
        if model.searched is not None:
            indices = gather(model.searched, indices)
        carried = question.carried(model.targets, model.weights, model.rows).take(indices)
        dtype = float_dtype(queries, model.rows)
        return Found(queries, dtype, self.metric, scale[0, ...], keys, indices, carried)

    def _search(
        self, queries: Array, k: int, own: Array | None, scale: Array
    ) -> tuple[Array, Array]:
        metric, rows, tree = self.metric, self.index.rows, self.index.tree
        if (
            tree
            and own is None
            and not isinstance(queries, SparseTable)
            and (sure := ask_tree(tree, metric, queries, k, self.n_jobs, scale))
        ):
            return sure
        own_of = None if own is None else own.__getitem__
        return find_any_neighbors(
            metric, queries, rows, k, scale.dtype, own_of, self.n_jobs, self.preparation, scale
        )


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
