"""What a reference set keeps from one search to the next. It is never stored, only made again."""

from typing import Any, NamedTuple

from .._arrays import HOST, Array, memory_limit_at, place_of, scatter_max, to_numpy
from .._arrays.selection import gather
from .._arrays.sparse import SparseTable
from .._engines.contract.neighbors.metric import Metric
from .._model.fitted import copy_to
from .._runtime.config import get_config
from .._runtime.threads import even_spans, spans, thread_count, thread_map
from . import kd_tree
from .kd_tree import KdTree
from .parameters import Indexing
from .scaling import as_member, choose_scale

# Reading all the rows for one call takes as long as so many more queries would.
_QUERIES_FOR_A_CALL = 64
# In values: what is compared at a time, and what pays for starting a thread.
_COMPARED_AT_A_TIME = 2**18
_LEAST_FOR_A_THREAD = 2**20


class Prepared(NamedTuple):
    """The search sees only the rows that have weight, and counts among them."""

    rows: Array
    positions: Array | None  # of each training row among `rows`, or -1; None if all are there
    scale: Array  # that suits `rows`
    tree: KdTree | None = None
    seen: Array | None = None  # a copy of the training rows, if the caller may change them


class Index:
    """Threads need no lock: `_kept` is replaced whole, and a lost count only delays a tree."""

    def __init__(
        self, rows: Array, searched: Array | None, metric: Metric, indexing: Indexing
    ) -> None:
        self._rows = rows
        self._searched = searched
        self._metric = metric
        self._indexing = indexing
        self._kept: Prepared | None = None
        self._n_queries = 0  # that were answered without a kept tree

    def prepared(self, n_queries: int, n_jobs: Any) -> Prepared:
        """For one call, and true to the rows as they are now."""
        kept = self._kept
        if kept and kept.seen is not None and not _are_equal(self._rows, kept.seen, n_jobs):
            kept = self._kept = None
        if kept and kept.tree:
            return kept
        if self._tree_is_due():
            self._n_queries = 0  # so that other threads do not build it too
            kept = self._kept = self._with_tree()
            return kept
        self._n_queries += n_queries + _QUERIES_FOR_A_CALL
        kept = kept or self._without_tree(self._rows)
        if self._indexing.owns_rows:
            self._kept = self._kept or kept
        return kept

    def _tree_is_due(self) -> bool:
        """Under "auto", once the earlier calls would have paid for it."""
        place = place_of(self._rows)
        # On tensors, the portable engine stays in torch.
        is_on_host = place == HOST or (place.is_host and get_config().engine in ("auto", "numba"))
        if isinstance(self._rows, SparseTable):
            return False
        if not (is_on_host and kd_tree.can_be_built(self._metric, self._rows.shape[1])):
            return False
        if self._indexing.algorithm != "auto":
            return self._indexing.names_a_tree
        has_paid = self._n_queries >= kd_tree.LEAST_QUERIES
        return has_paid and kd_tree.is_worth_keeping(self._rows.shape, memory_limit_at(place))

    def _with_tree(self) -> Prepared:
        indexing = self._indexing
        seen = None if indexing.owns_rows else copy_to(place_of(self._rows), self._rows)
        prepared = self._without_tree(self._rows if seen is None else seen)
        rows = to_numpy(prepared.rows)
        tree = KdTree.build(rows, self._metric, indexing.leaf_size, indexing.names_a_tree)
        return prepared._replace(tree=tree, seen=seen)

    def _without_tree(self, rows: Array) -> Prepared:
        positions = None
        if self._searched is not None:
            counted = place_of(rows).arange(self._searched.shape[0])
            positions = scatter_max(self._searched, counted, rows.shape[0], -1)
            rows = gather(rows, self._searched)
        return Prepared(rows, positions, choose_scale(self._metric.degree, as_member(rows)))


def _are_equal(rows: Array, seen: Array, n_jobs: Any) -> bool:
    """Value for value: a checksum or a sample could miss a change."""
    now, then = to_numpy(rows), to_numpy(seen)
    n_rows, n_features = then.shape
    n_threads = min(thread_count(n_jobs), 1 + then.size // _LEAST_FOR_A_THREAD)

    def is_equal(part: slice) -> bool:
        blocks = spans(part.stop - part.start, _COMPARED_AT_A_TIME // n_features)
        return all((now[part][block] == then[part][block]).all() for block in blocks)

    return all(thread_map(is_equal, even_spans(n_rows, n_rows, n_threads), n_threads))
