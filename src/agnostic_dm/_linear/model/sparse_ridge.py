"""Ridge regression on a wide sparse table, by conjugate gradients on the normal equations.

The table is never centred, which would fill it: the means are taken out of each product instead.
Time and memory follow the stored values.
"""

import numpy as np
from scipy.sparse import csr_array

from ..._arrays import HOST, memory_limit_at, require_memory
from ..._arrays.sparse import SparseTable
from ..._runtime.threads import checkpoint, even_spans, thread_map
from .fitted import Plane

MOST_SPARSE_COLUMNS_TO_FACTOR = 1000
_TOLERANCE = 1e-10  # of the residual, relative to the first one, with the columns scaled
_MOST_STEPS = 2000
_COPIES_OF_SLOPES = 6
# A product with this many targets reads the table once, and its vectors still stay in cache.
_MOST_TARGETS = 8


def sparse_ridge(
    X: SparseTable,
    targets: np.ndarray,
    weights: np.ndarray | None,
    alphas: np.ndarray,
    fit_intercept: bool,
    n_threads: int,
) -> Plane | None:
    """Fit (rows, targets) values under (targets,) penalties. Return None if that is too slow."""
    (n_rows, n_columns), n_targets = X.shape, targets.shape[1]
    what = f"the slopes of {n_columns:,} columns for {n_targets:,} targets"
    require_memory(HOST, 24 * n_columns * n_targets, what, "Pass fewer columns or classes")
    is_used = np.bincount(X.matrix.indices, minlength=n_columns) > 0
    columns = (np.cumsum(is_used, dtype=X.matrix.indices.dtype) - 1)[X.matrix.indices]
    weights = np.ones(n_rows) if weights is None else weights
    roots = np.sqrt(weights)
    values = X.matrix.data * np.repeat(roots, np.diff(X.matrix.indptr))
    rows = csr_array((values, columns, X.matrix.indptr), (n_rows, np.count_nonzero(is_used)))
    shares = roots / weights.sum() * fit_intercept
    means = shares @ rows
    squares = np.bincount(columns, values * values, rows.shape[1])
    # The second term outweighs the rounding of the first, where a column is nearly constant.
    spreads = np.maximum(squares - means * means * weights.sum(), 0) + 1e-12 * squares
    height, slopes = np.empty(n_targets), np.zeros((n_columns, n_targets))

    def centred(by_row: np.ndarray) -> np.ndarray:
        by_row -= roots[:, None] * np.einsum("i,ij->j", shares, by_row)
        return by_row

    def solve(span: slice) -> bool:
        weighted = targets[:, span] * roots[:, None]
        level = np.einsum("i,ij->j", shares, weighted)
        residual, scales = rows.T @ centred(weighted), 1 / (spreads[:, None] + alphas[span])
        found, direction = np.zeros_like(residual), residual * scales
        first = size = _dots(residual, direction)
        for _ in range(_MOST_STEPS):
            if not (goes_on := size > _TOLERANCE**2 * first).any():
                height[span], slopes[is_used, span] = level - means @ found, found
                return bool(np.isfinite(size).all())
            checkpoint()
            image = rows.T @ centred(rows @ direction) + alphas[span] * direction
            length = np.where(goes_on, size / _dots(direction, image), 0.0)
            found += length * direction
            residual -= length * image
            scaled = residual * scales
            size, earlier = _dots(residual, scaled), size
            direction = scaled + np.where(goes_on, size / earlier, 0.0) * direction
        return False

    target_bytes = 8 * (_COPIES_OF_SLOPES * rows.shape[1] + 2 * n_rows) * n_threads
    most = min(_MOST_TARGETS, memory_limit_at(HOST) // target_bytes)
    with np.errstate(all="ignore"):
        have_converged = thread_map(solve, even_spans(n_targets, most, n_threads), n_threads)
    return Plane(np.zeros(n_columns), height, slopes) if all(have_converged) else None


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)
