"""Which coefficients the data determine: those whose direction lies in the design's row space."""

from .._arrays import Array, exact_matmul, namespace
from .._arrays.elementwise import clip, sign
from .._engines.contract.linear.problems import Factor


def estimable_terms(
    factor: Factor, scales: Array, row_space: Array, rank: Array, noise: Array
) -> Array:
    """(m, q) bool, the intercept first.

    `row_space` (m, rows, p) is that of the centred design over `scales` (m, p, 1), with errors of
    up to `noise` (m,).
    """
    xp = namespace(row_space)
    n_columns = row_space.shape[2]
    rounding = 64 * float(xp.finfo(row_space.dtype).eps)
    # Some column of a deficient design lacks at least 1 / p, and must be found.
    allowed = clip(rounding + (4 * noise[:, None]) ** 2, high=0.25 / n_columns)
    lacking = 1 - xp.sum(row_space * row_space, axis=1)
    of_slopes = (rank == n_columns)[:, None] | (lacking <= allowed)
    if factor.origin is None:
        return of_slopes

    # The intercept is the mean target less the slopes times the mean row. Estimable slopes are
    # left out, so that a column far from zero cannot hide the others.
    top = factor.triangle[:, :1, :] * factor.design_scales
    mean = factor.origin.design * top[:, :, :1] + top[:, :, 1:]  # times the root of all weight
    mean = xp.where(of_slopes[:, None, :], 0.0, mean)
    is_constant = xp.all(factor.triangle[:, 1:, 1:] == 0, axis=1, keepdims=True)
    scaled = xp.where(is_constant, sign(mean), mean / scales.mT)
    outside = scaled - exact_matmul(exact_matmul(scaled, row_space.mT), row_space)
    is_inside = xp.sum(outside**2, axis=2) <= allowed * (1 + xp.sum(scaled**2, axis=2))
    return xp.concat([is_inside & (top[:, :, 0] != 0), of_slopes], axis=1)
