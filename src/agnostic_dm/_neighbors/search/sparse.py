"""The search and all distances where a table is sparse, block by block.

Sparse rows take sparse products where the metric has them. Any other pair of blocks is made dense.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._arrays import HOST, Array, float_dtype, memory_limit_at, require_memory
from ..._arrays.sparse import SparseTable
from ..._engines.contract.neighbor_metrics import Metric, Precomputed
from ..._engines.contract.neighbor_primitives import Neighbors, merge
from ..._engines.contract.neighbor_products import (
    Cosine,
    InnerProduct,
    ProductMetric,
    rounding_share,
)
from ..._runtime.progress import advance, unreported
from ..._runtime.threads import even_spans, spans, thread_count, thread_map
from .blocks import find_neighbors, positions_without_self
from .pairwise import all_distances
from .scaling import as_member, choose_scale

# Keys between sparse rows: estimates from a sparse product, and exact ones for chosen pairs.

_EPSILON = float(np.finfo(np.float64).eps)
_UNDERFLOW = 2.0**-1000
_STORED_VALUES_AT_A_TIME = 2**20


class Points(NamedTuple):
    scaled: csr_array
    squares: np.ndarray  # each row's squared length
    factors: csr_array  # of the estimates: for the cosine of unit length, and for rows transposed

    @classmethod
    def of(
        cls, metric: ProductMetric, matrix: csr_array, scale: float, *, as_rows: bool
    ) -> "Points":
        factors = scaled = matrix.astype(np.float64) * scale
        squares = folded_sums(scaled.multiply(scaled))
        if isinstance(metric, Cosine):
            lengths = np.repeat(
                np.sqrt(np.where(squares > 0, squares, 1.0)), np.diff(scaled.indptr)
            )
            factors = csr_array(
                (scaled.data / lengths, scaled.indices, scaled.indptr), scaled.shape
            )
        return cls(scaled, squares, factors.T.tocsr() if as_rows else -factors)


def folded_sums(terms: csr_array) -> np.ndarray:
    """`folded_sum` of each row, addition for addition: those of zeros change nothing."""
    while (width := terms.shape[1]) > 1:
        lower, upper = terms[:, : width - width // 2], terms[:, width - width // 2 :]
        upper.resize(lower.shape)
        terms = lower + upper
    return terms.toarray()[:, 0]


def estimates(metric: ProductMetric, a: Points, b: Points) -> tuple[np.ndarray, np.ndarray | float]:
    """(n, m) numbers that rank like the keys, and by how much each may be off."""
    share = 2 * rounding_share(a.scaled.shape[1], _EPSILON)
    found = (a.factors @ b.factors).toarray()
    if isinstance(metric, Cosine):
        return found, share
    if isinstance(metric, InnerProduct):
        return found, np.outer(share * np.sqrt(a.squares), np.sqrt(b.squares)) + _UNDERFLOW
    sizes = a.squares[:, None] + b.squares
    return 2 * found + sizes, share * sizes + _UNDERFLOW


def exact_keys(
    metric: ProductMetric, a: Points, b: Points, pairs: tuple[np.ndarray, ...]
) -> np.ndarray:
    """With the bits that the dense rows give."""
    keys = np.empty(len(pairs[0]))
    longest = sum(int(np.diff(side.scaled.indptr).max()) for side in (a, b))
    for span in spans(len(keys), _STORED_VALUES_AT_A_TIME // (1 + longest)):
        in_a, in_b = pairs[0][span], pairs[1][span]
        if isinstance(metric, Cosine | InnerProduct):
            dots = folded_sums(a.scaled[in_a].multiply(b.scaled[in_b]))
            if isinstance(metric, Cosine):
                keys[span] = metric.from_products(dots, a.squares[in_a] * b.squares[in_b])
            else:
                keys[span] = -dots
        else:
            gaps = a.scaled[in_a] - b.scaled[in_b]
            keys[span] = folded_sums(gaps.multiply(gaps))
    return keys


def nearest(metric: ProductMetric, a: Points, b: Points, k: int) -> Neighbors:
    """(n, k). Every row that an estimate cannot rule out gets its key."""
    found, error = estimates(metric, a, b)
    if isinstance(error, float):
        is_close = found <= np.partition(found, k - 1, axis=1)[:, k - 1 : k] + 2 * error
    else:
        is_close = found - error <= np.partition(found + error, k - 1, axis=1)[:, k - 1 : k]
    query, row = np.divmod(np.flatnonzero(is_close), found.shape[1])
    keys = exact_keys(metric, a, b, (query, row))
    order = np.lexsort((keys, query))  # Rows ascend already, and the sort is stable.
    chosen = order[np.searchsorted(query, np.arange(len(found)))[:, None] + np.arange(k)]
    return Neighbors(keys[chosen], row[chosen])


def all_keys(metric: ProductMetric, a: Points, b: Points) -> np.ndarray:
    """(n, m), to rounding. Where a squared distance cancels, it gets its exact key."""
    found, _ = estimates(metric, a, b)
    if isinstance(metric, Cosine):
        return np.clip(found * np.abs(found), -1.0, 1.0)
    if not isinstance(metric, InnerProduct):
        cancelled = np.nonzero(found < 2.0**-6 * (a.squares[:, None] + b.squares))
        found[cancelled] = exact_keys(metric, a, b, cancelled)
    return found


# With more of its cells stored, a dense product is quicker.
_MOST_DENSITY = 0.1
_BYTES_PER_PAIR = 64
_MOST_PAIRS = 2**21
_BYTES_PER_DENSE_VALUE = 32


def find_any_neighbors(
    metric: Metric,
    X: Array,
    Y: Array,
    k: int,
    dtype: Any,
    own: Callable[[slice], Array] | None = None,
    n_jobs: int | None = None,
    shared: Any = None,
    scale: Array | None = None,
) -> tuple[Array, Array]:
    """`find_neighbors`, for sparse tables too."""
    if not _is_either_sparse(X, Y):
        return find_neighbors(metric, X, Y, k, dtype, own, n_jobs, shared, scale)
    what = f"{k:,} neighbours of {len(X):,} rows"
    require_memory(HOST, 16 * k * len(X), what, "Ask for fewer, or pass X in blocks of rows")
    key_scale = choose_scale(metric.degree, as_member(X), as_member(Y)) if scale is None else scale
    n_wanted = k + (own is not None)
    distances, indices = np.empty((len(X), k), dtype), np.empty((len(X), k), np.int64)

    def keep(span: slice, found: Neighbors) -> None:
        if own is not None:
            others = positions_without_self(found.indices, own(span))
            found = Neighbors._make(np.take_along_axis(part, others, axis=-1) for part in found)
        is_key = scale is not None
        distances[span] = found.keys if is_key else metric.distances(found.keys, key_scale[0])
        indices[span] = found.indices
        advance(span.stop - span.start)

    with np.errstate(over="ignore", under="ignore"):
        if isinstance(metric, Precomputed):
            keep(slice(0, len(X)), _among_stored(X.matrix[:, Y[:, 0]], n_wanted))
        elif _has_sparse_products(metric, Y):
            assert isinstance(metric, ProductMetric)
            _each_block(
                metric,
                (X, Y, key_scale, n_jobs),
                lambda span, a, b: keep(span, nearest(metric, a, b, n_wanted)),
            )
        else:
            for span in _dense_spans(X):
                keep(
                    span, _among_dense_blocks(metric, X[span, :], Y, n_wanted, (key_scale, n_jobs))
                )
    return distances, indices


def any_distances(metric: Metric, X: Array, Y: Array | None) -> Array:
    """`all_distances`, for sparse tables too."""
    if not _is_either_sparse(X, Y):
        return all_distances(metric, X, Y)
    rows = X if Y is None else Y
    count = len(X) * len(rows)
    require_memory(HOST, 8 * count, f"{count:,} distances", "Pass X in blocks of rows, or use knn")
    result = np.empty((len(X), len(rows)), float_dtype(X, rows))
    if _has_sparse_products(metric, rows):
        assert isinstance(metric, ProductMetric)
        scale = choose_scale(metric.degree, as_member(X), as_member(rows))

        def fill(span: slice, a: Points, b: Points) -> None:
            result[span] = metric.distances(all_keys(metric, a, b), scale[0])

        with np.errstate(over="ignore", under="ignore"):
            _each_block(metric, (X, rows, scale, None), fill)
    else:
        for down in _dense_spans(X):
            for across in _dense_spans(rows):
                others = None if Y is None and down == across else rows[across, :]
                result[down, across] = all_distances(metric, X[down, :], others)
    if Y is None and not isinstance(metric, InnerProduct):
        np.fill_diagonal(result, 0.0)
    return result


def _among_stored(graph: csr_array, k: int) -> Neighbors:
    """Precomputed distances: a row that is not stored is no neighbour. NaN fills a short list."""
    query = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    order = np.lexsort((graph.indices, graph.data, query))
    rank = np.arange(graph.nnz) - graph.indptr[query]
    found = Neighbors(np.full((graph.shape[0], k), np.nan), np.full((graph.shape[0], k), -1))
    for part, stored in zip(found, (graph.data, graph.indices), strict=True):
        part[query[rank < k], rank[rank < k]] = stored[order[rank < k]]
    return found


def require_full_lists(queries: Array, indices: Array) -> None:
    if isinstance(queries, SparseTable) and (indices < 0).any():
        raise ValueError(
            f"{indices.shape[1]} neighbours are needed, but a row of the sparse X stores distances "
            f"to only {(indices >= 0).sum(axis=1).min()}. Store more, or ask for fewer."
        )


def _is_either_sparse(X: Array, Y: Array | None) -> bool:
    return isinstance(X, SparseTable) or isinstance(Y, SparseTable)


def _has_sparse_products(metric: Metric, rows: Array) -> bool:
    is_thin = isinstance(rows, SparseTable) and rows.matrix.nnz <= _MOST_DENSITY * np.prod(
        rows.shape
    )
    return is_thin and isinstance(metric, ProductMetric)


def _each_block(metric: ProductMetric, given: tuple, work: Callable[..., None]) -> None:
    """`work(span, queries, rows)` for blocks of queries, each against all the rows."""
    X, Y, scale, n_jobs = given
    n_threads = thread_count(n_jobs)
    rows = Points.of(metric, Y.matrix, scale.item(), as_rows=True)
    n_pairs = min(memory_limit_at(HOST) // (_BYTES_PER_PAIR * n_threads), _MOST_PAIRS)

    def of_block(span: slice) -> None:
        matrix = X.matrix[span] if isinstance(X, SparseTable) else csr_array(X[span].astype(float))
        work(span, Points.of(metric, matrix, scale.item(), as_rows=False), rows)

    blocks = even_spans(len(X), n_pairs // len(Y), n_threads) if len(X) else []
    thread_map(of_block, blocks, n_threads)


def _dense_spans(table: Array) -> list[slice]:
    if not isinstance(table, SparseTable):
        return spans(len(table), len(table))
    return spans(len(table), memory_limit_at(HOST) // (_BYTES_PER_DENSE_VALUE * table.shape[1]))


def _among_dense_blocks(metric: Metric, X: Array, Y: Array, k: int, how: tuple) -> Neighbors:
    scale, n_jobs = how
    best: list[Neighbors] = []
    for span in _dense_spans(Y):
        count = min(k, span.stop - span.start)
        with unreported():
            keys, indices = find_neighbors(
                metric, X, Y[span, :], count, scale.dtype, None, n_jobs, None, scale
            )
        best = [merge([*best, Neighbors(keys, indices + span.start)], min(k, span.stop))]
    return best[0]
