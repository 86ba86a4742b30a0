"""A reference set in memory, made ready for the blocks of queries of one call."""

from typing import Any

from .._arrays import Array, float_dtype, scatter_max
from .._arrays.selection import gather
from .._model.rows import RowCost
from .found import Found, Question
from .measures import searchable
from .model import ReferenceSet
from .scaling import choose_scale
from .search import Preparation, find_neighbors

# Enough queries to keep many threads busy.
_MOST_QUERIES = 2**16


class Searcher:
    """The search sees only the rows that have weight, and counts among them."""

    def __init__(self, model: ReferenceSet, n_queries: int, n_jobs: Any) -> None:
        self.model = model
        self.metric = model.metric
        self.n_jobs = n_jobs
        self.preparation = Preparation(n_queries)
        self.rows = searchable(model.metric_name, model.rows)
        self.positions = None  # of each training row among `rows`, or -1
        if model.searched is not None:
            self.rows = gather(self.rows, model.searched)
            counted = model.place.arange(model.n_searched)
            self.positions = scatter_max(model.searched, counted, model.n_rows, -1)
        self.scale_of_rows = self._scale_of(self.rows)

    def cost(self, question: Question, answer_bytes: int) -> RowCost:
        """Lists and their use get half of the memory. The search's own threads need the rest."""
        model, k = self.model, question.k
        width = question.needs_targets * model.n_targets + question.needs_rows * model.n_features
        n_values = k * width + question.needs_targets * model.n_classes
        return RowCost(answer_bytes, 2 * (64 * k + 32 * n_values), _MOST_QUERIES)

    def find(self, queries: Array, question: Question, own: Array | None) -> Found:
        """`own` has the training row that each query is, and leaves out."""
        model = self.model
        if own is not None and self.positions is not None:
            own = gather(self.positions, own)
        scale = model.place.xp.minimum(self.scale_of_rows, self._scale_of(queries))
        keys, indices = find_neighbors(
            self.metric,
            queries,
            self.rows,
            question.k,
            scale.dtype,
            None if own is None else own.__getitem__,
            self.n_jobs,
            self.preparation,
            scale,
        )
        if model.searched is not None:
            indices = gather(model.searched, indices)
        carried = question.carried(model.targets, model.weights, model.rows).take(indices)
        dtype = float_dtype(queries, model.rows)
        return Found(queries, dtype, self.metric, scale[0, ...], keys, indices, carried)

    def _scale_of(self, points: Array) -> Array:
        return choose_scale(self.metric.degree, points[None, ...])
