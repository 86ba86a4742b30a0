"""A reference set in memory, made ready for the blocks of queries of one call."""

from typing import Any

from .._arrays import Array, float_dtype
from .._arrays.selection import gather
from .._arrays.sparse import SparseTable
from .._model.rows import RowCost
from .found import Found, Question
from .model import ReferenceSet
from .scaling import as_member, choose_scale
from .search import Preparation, ask_tree
from .sparse import find_any_neighbors, require_full_lists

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
