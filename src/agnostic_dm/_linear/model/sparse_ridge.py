"""Ridge regression on a wide sparse table, by conjugate gradients on the normal equations.

The table is never centred, which would fill it: the means are taken out of each product instead.
Time and memory follow the stored values.

Scaling the columns speeds the steps up, but lets them stray in directions that change no fitted
value. Only the penalty pulls them back, and a weak one hardly shows in the residual. So a weaker
penalty gets a smaller tolerance. Where no tolerance would do, the columns are left unscaled, and
then the steps never stray.
"""

import numpy as np
from scipy.sparse import csr_array

from ..._arrays import HOST, memory_limit_at, require_memory
from ..._arrays.sparse import SparseTable
from ..._runtime.threads import checkpoint, even_spans, thread_map
from .fitted import Plane

MOST_SPARSE_COLUMNS_TO_FACTOR = 1000
_TOLERANCE = 1e-10  # of the residual, relative to the first one, with the columns scaled
_ERROR = 1e-8  # The tolerance is chosen to give about this relative error in the slopes.
_LEAST_TOLERANCE = 1e-15  # Rounding allows no smaller one.
_LEAST_CURVATURE = 1e-8  # If `_least_curvatures` gives less, the columns are not scaled.
# A column counts as large if it is among so many largest, and has so many times the others' spread.
_MOST_LARGE_COLUMNS, _MUCH_LARGER = 64, 100
_MOST_STEPS = 2000
_COPIES_OF_SLOPES = 8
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

    curvatures = _least_curvatures(rows, roots, means, spreads, alphas)
    is_scaled = curvatures >= _LEAST_CURVATURE
    tolerances = np.where(is_scaled, _ERROR * curvatures, _TOLERANCE)
    tolerances = tolerances.clip(_LEAST_TOLERANCE, _TOLERANCE)

    def solve(span: slice) -> bool:
        def hessian_times(vectors: np.ndarray) -> np.ndarray:
            return rows.T @ centred(rows @ vectors) + alphas[span] * vectors

        weighted = targets[:, span] * roots[:, None]
        level = np.einsum("i,ij->j", shares, weighted)
        right_side = rows.T @ centred(weighted)
        scales = 1 / (spreads[:, None] + alphas[span])
        preconditioner = np.where(is_scaled[span], scales, 1.0)
        found, residual = np.zeros_like(right_side), right_side.copy()
        direction = residual * preconditioner
        first, size = _squares(residual, scales), _dots(residual, direction)
        for _ in range(_MOST_STEPS):
            left = size if is_scaled[span].all() else _squares(residual, scales)
            if not (goes_on := left > tolerances[span] ** 2 * first).any():
                height[span], slopes[is_used, span] = level - means @ found, found
                # Rounding may have parted the running residual from the true one.
                left = _squares(right_side - hessian_times(found), scales)
                return bool(np.all(left <= _ERROR**2 * first) and np.isfinite(first).all())
            checkpoint()
            image = hessian_times(direction)
            length = np.where(goes_on, size / _dots(direction, image), 0.0)
            found += length * direction
            residual -= length * image
            scaled = residual * preconditioner
            size, earlier = _dots(residual, scaled), size
            direction = scaled + np.where(goes_on, size / earlier, 0.0) * direction
        return False

    target_bytes = 8 * (_COPIES_OF_SLOPES * rows.shape[1] + 2 * n_rows) * n_threads
    most = min(_MOST_TARGETS, memory_limit_at(HOST) // target_bytes)
    with np.errstate(all="ignore"):
        have_converged = thread_map(solve, even_spans(n_targets, most, n_threads), n_threads)
    return Plane(np.zeros(n_columns), height, slopes) if all(have_converged) else None


def _least_curvatures(
    rows: csr_array, roots: np.ndarray, means: np.ndarray, spreads: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """Estimate from below, for each penalty, the least eigenvalue of the scaled normal equations.

    A few large columns, such as amounts beside words, do no harm unless they are collinear.
    """
    by_largest = alphas / (alphas + spreads.max(initial=0))
    if np.all(by_largest >= _LEAST_CURVATURE):
        return by_largest
    large, others = np.split(np.argsort(-spreads), [_MOST_LARGE_COLUMNS])
    large = large[spreads[large] > _MUCH_LARGER * spreads[others].max(initial=0)]
    of_others = np.delete(spreads, large).max(initial=0)
    block, lengths = rows[:, large], np.sqrt(spreads[large])
    gram = (block.T @ block).toarray() - np.outer(means[large], means[large]) * (roots @ roots)
    correlations = np.nan_to_num(gram / np.outer(lengths, lengths), posinf=0, neginf=0)
    least = np.linalg.eigvalsh(correlations).min(initial=1)
    return np.maximum(by_largest, least * alphas / (alphas + of_others))


def _squares(residual: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return _dots(residual, residual * scales)


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)
