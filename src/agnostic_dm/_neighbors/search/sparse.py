"""Neighbours and all distances where the queries or the rows are a sparse table.

Under the Euclidean, cosine and inner-product metrics, a sparse matrix product estimates each key,
a number that ranks as the distance does. Rows that their estimate cannot rule out get an exact key.
Under other metrics, or where many cells are stored, the tables are made dense a block at a time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeGuard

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
from . import blocks, pairwise
from .scaling import as_member, choose_scale

_EPSILON = float(np.finfo(np.float64).eps)
_UNDERFLOW = 2.0**-1000  # Products that underflow put an estimate off by less than this.
_VALUES_AT_A_TIME = 2**20
# With a larger share of the cells stored, a dense product is quicker.
_MAX_DENSITY = 0.1
_MAX_BLOCK_PAIRS = 2**21
_BYTES_PER_PAIR = 64
_BYTES_PER_DENSE_VALUE = 32


def find_neighbors(
    metric: Metric, X: Array, Y: Array, k: int, dtype: Any, *, without_self: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances and indices (n, k) of the rows of `Y` nearest to each row of `X`."""
    scale = choose_scale(metric.degree, as_member(X), as_member(Y))
    values, indices = find_keys(metric, X, Y, k, scale, np.arange(len(X)) if without_self else None)
    require_full_lists(indices)
    with np.errstate(over="ignore", under="ignore"):
        for span in spans(len(X), _VALUES_AT_A_TIME // k):  # The distances overwrite the keys.
            values[span] = metric.distances(values[span], scale[0])
        return values.astype(dtype, copy=False), indices


def find_keys(
    metric: Metric,
    X: Array,
    Y: Array,
    k: int,
    scale: Array,
    own: Array | None,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys at `scale`, and the indices (n, k), of the rows of `Y` nearest to `X`.

    `own` (n,) holds the row that each query leaves out of its list, or -1 for none.
    """
    what = f"{k:,} neighbours of {len(X):,} rows"
    require_memory(HOST, 16 * k * len(X), what, "Ask for fewer, or pass X in blocks of rows")
    n_wanted = k + (own is not None)  # A row finds itself too.
    keys, indices = np.empty((len(X), k)), np.empty((len(X), k), np.int64)

    def keep(span: slice, found: Neighbors) -> None:
        if own is not None:
            others = blocks.positions_without_self(found.indices, own[span])
            found = Neighbors._make(np.take_along_axis(part, others, axis=-1) for part in found)
        keys[span], indices[span] = found
        advance(span.stop - span.start)

    with np.errstate(over="ignore", under="ignore"):
        if isinstance(metric, Precomputed):
            keep(slice(0, len(X)), _among_stored(X.matrix[:, Y[:, 0]], n_wanted))
        elif _takes_sparse_products(metric, Y):

            def search(span: slice, queries: _Points, rows: _Points) -> None:
                keep(span, _nearest(metric, queries, rows, n_wanted))

            _for_each_block(search, metric, X, Y, scale.item(), n_jobs)
        else:
            for span in _dense_spans(X):
                keep(span, _among_dense_blocks(metric, X[span, :], Y, n_wanted, scale, n_jobs))
    return keys, indices


def all_distances(metric: Metric, X: Array, Y: Array | None) -> np.ndarray:
    """Return the distances (n, m) from each row of `X` to each row of `Y`, or else of `X`."""
    rows = X if Y is None else Y
    count = len(X) * len(rows)
    require_memory(HOST, 8 * count, f"{count:,} distances", "Pass X in blocks of rows, or use knn")
    result = np.empty((len(X), len(rows)), float_dtype(X, rows))
    if _takes_sparse_products(metric, rows):
        scale = choose_scale(metric.degree, as_member(X), as_member(rows))

        def fill(span: slice, a: _Points, b: _Points) -> None:
            result[span] = metric.distances(_all_keys(metric, a, b), scale[0])

        with np.errstate(over="ignore", under="ignore"):
            _for_each_block(fill, metric, X, rows, scale.item(), None)
    else:
        for down in _dense_spans(X):
            for across in _dense_spans(rows):
                others = None if Y is None and down == across else rows[across, :]
                result[down, across] = pairwise.all_distances(metric, X[down, :], others)
    if Y is None and not isinstance(metric, InnerProduct):
        np.fill_diagonal(result, 0.0)
    return result


def require_full_lists(indices: np.ndarray) -> None:
    """Raise if sparse precomputed distances gave some query fewer than k neighbours."""
    if (indices < 0).any():
        raise ValueError(
            f"{indices.shape[1]} neighbours are needed, but a row of the sparse X stores distances "
            f"to only {(indices >= 0).sum(axis=1).min()}. Store more, or ask for fewer."
        )


def _takes_sparse_products(metric: Metric, rows: Array) -> TypeGuard[ProductMetric]:
    if not (isinstance(metric, ProductMetric) and isinstance(rows, SparseTable)):
        return False
    return bool(rows.matrix.nnz <= _MAX_DENSITY * np.prod(rows.shape))


class _Points(NamedTuple):
    """The queries or the rows, prepared for a sparse product."""

    scaled: csr_array  # (n, d)
    squares: np.ndarray  # (n,) squared lengths
    factors: csr_array  # (n, d) negated for queries, (d, n) for rows; unit vectors for the cosine


def _prepare(metric: ProductMetric, matrix: csr_array, scale: float, *, as_rows: bool) -> _Points:
    factors = scaled = matrix.astype(np.float64) * scale
    squares = _folded_sums(scaled.multiply(scaled))
    if isinstance(metric, Cosine):
        lengths = np.repeat(np.sqrt(np.where(squares > 0, squares, 1.0)), np.diff(scaled.indptr))
        factors = csr_array((scaled.data / lengths, scaled.indices, scaled.indptr), scaled.shape)
    return _Points(scaled, squares, factors.T.tocsr() if as_rows else -factors)


def _for_each_block(
    work: Callable[[slice, _Points, _Points], None],
    metric: ProductMetric,
    X: Array,
    Y: SparseTable,
    scale: float,
    n_jobs: int | None,
) -> None:
    """Call `work(span, queries, rows)` for each block of `X`, with all the rows of `Y`."""
    n_threads = thread_count(n_jobs)
    rows = _prepare(metric, Y.matrix, scale, as_rows=True)
    n_pairs = min(memory_limit_at(HOST) // (_BYTES_PER_PAIR * n_threads), _MAX_BLOCK_PAIRS)

    def run_block(span: slice) -> None:
        matrix = X.matrix[span] if isinstance(X, SparseTable) else csr_array(X[span].astype(float))
        work(span, _prepare(metric, matrix, scale, as_rows=False), rows)

    query_spans = even_spans(len(X), n_pairs // len(Y), n_threads) if len(X) else []
    thread_map(run_block, query_spans, n_threads)


def _nearest(metric: ProductMetric, a: _Points, b: _Points, k: int) -> Neighbors:
    """Return the lists (n, k). Each row that its estimate cannot rule out gets an exact key."""
    found, error = _estimates(metric, a, b)
    if isinstance(error, float):
        is_close = found <= np.partition(found, k - 1, axis=1)[:, k - 1 : k] + 2 * error
    else:
        is_close = found - error <= np.partition(found + error, k - 1, axis=1)[:, k - 1 : k]
    query, row = np.divmod(np.flatnonzero(is_close), found.shape[1])
    keys = _exact_keys(metric, a, b, (query, row))
    order = np.lexsort((keys, query))  # Rows ascend already, and the sort is stable.
    chosen = order[np.searchsorted(query, np.arange(len(found)))[:, None] + np.arange(k)]
    return Neighbors(keys[chosen], row[chosen])


def _all_keys(metric: ProductMetric, a: _Points, b: _Points) -> np.ndarray:
    """Return all keys (n, m), to rounding. A squared distance that cancels is made exact."""
    found, _ = _estimates(metric, a, b)
    if isinstance(metric, Cosine):
        return np.clip(found * np.abs(found), -1.0, 1.0)
    if not isinstance(metric, InnerProduct):
        cancelled = np.nonzero(found < 2.0**-6 * (a.squares[:, None] + b.squares))
        found[cancelled] = _exact_keys(metric, a, b, cancelled)
    return found


def _estimates(
    metric: ProductMetric, a: _Points, b: _Points
) -> tuple[np.ndarray, np.ndarray | float]:
    """Return estimates (n, m) that rank like the keys, and a bound on the error of each."""
    share = 2 * rounding_share(a.scaled.shape[1], _EPSILON)
    found = (a.factors @ b.factors).toarray()
    if isinstance(metric, Cosine):
        return found, share
    if isinstance(metric, InnerProduct):
        return found, np.outer(share * np.sqrt(a.squares), np.sqrt(b.squares)) + _UNDERFLOW
    sizes = a.squares[:, None] + b.squares
    return 2 * found + sizes, share * sizes + _UNDERFLOW


def _exact_keys(
    metric: ProductMetric, a: _Points, b: _Points, pairs: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Return the keys of `pairs` (queries, rows), with the bits that dense rows would give."""
    keys = np.empty(len(pairs[0]))
    longest = sum(int(np.diff(side.scaled.indptr).max()) for side in (a, b))
    for span in spans(len(keys), _VALUES_AT_A_TIME // (1 + longest)):
        in_a, in_b = pairs[0][span], pairs[1][span]
        if isinstance(metric, Cosine | InnerProduct):
            dots = _folded_sums(a.scaled[in_a].multiply(b.scaled[in_b]))
            if isinstance(metric, Cosine):
                keys[span] = metric.from_products(dots, a.squares[in_a] * b.squares[in_b])
            else:
                keys[span] = -dots
        else:
            gaps = a.scaled[in_a] - b.scaled[in_b]
            keys[span] = _folded_sums(gaps.multiply(gaps))
    return keys


def _folded_sums(terms: csr_array) -> np.ndarray:
    """Sum each row in the order of the dense `folded_sum`, so that both give the same bits."""
    while (width := terms.shape[1]) > 1:
        lower, upper = terms[:, : width - width // 2], terms[:, width - width // 2 :]
        upper.resize(lower.shape)
        terms = lower + upper
    return terms.toarray()[:, 0]


def _among_stored(graph: csr_array, k: int) -> Neighbors:
    """Return each query's `k` least stored distances. NaN and -1 pad a short list."""
    query = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    order = np.lexsort((graph.indices, graph.data, query))
    rank = np.arange(graph.nnz) - graph.indptr[query]
    found = Neighbors(np.full((graph.shape[0], k), np.nan), np.full((graph.shape[0], k), -1))
    for part, stored in zip(found, (graph.data, graph.indices), strict=True):
        part[query[rank < k], rank[rank < k]] = stored[order[rank < k]]
    return found


def _dense_spans(table: Array) -> list[slice]:
    """Return blocks of rows that fit in memory when they are made dense."""
    if not isinstance(table, SparseTable):
        return spans(len(table), len(table))
    return spans(len(table), memory_limit_at(HOST) // (_BYTES_PER_DENSE_VALUE * table.shape[1]))


def _among_dense_blocks(
    metric: Metric, X: np.ndarray, Y: Array, k: int, scale: Array, n_jobs: int | None
) -> Neighbors:
    """Search one dense block of `Y` after another, and merge their lists."""
    best: list[Neighbors] = []
    for span in _dense_spans(Y):
        count = min(k, span.stop - span.start)
        with unreported():
            keys, indices = blocks.find_keys(metric, X, Y[span, :], count, scale, n_jobs=n_jobs)
        best = [merge([*best, Neighbors(keys, indices + span.start)], min(k, span.stop))]
    return best[0]
