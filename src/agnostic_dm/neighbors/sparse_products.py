"""Keys between sparse rows: estimates from a sparse product, and exact ones for chosen pairs."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._engines.contract.neighbors.lists import Neighbors
from .._engines.contract.neighbors.product_metrics import (
    Cosine,
    InnerProduct,
    ProductMetric,
    rounding_share,
)
from .._runtime.threads import spans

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
