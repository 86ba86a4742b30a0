"""Standard errors, from the root of the inverse Gram matrix that a fit kept."""

import math

from .._arrays import Array, exact_matmul, namespace
from .._arrays.linalg import power_of_two_below
from .._engines.contract.linear.problems import Fit


def residual_freedom(fit: Fit, n_rows: Array) -> Array:
    """(m,) floats; NaN where nothing is left."""
    xp = namespace(n_rows)
    freedom = xp.astype(n_rows - fit.rank - int(fit.origin is not None), fit.squares.dtype)
    return xp.where(freedom > 0, freedom, math.nan)


def root_at_zero(fit: Fit) -> Array:
    """(m, q, r): the root for the caller's coefficients, whose intercept is the fit at zero."""
    assert fit.factor is not None
    root = fit.factor.root
    if fit.origin is None:
        return root
    of_intercept = root[:, :1, :] - exact_matmul(fit.origin.design, root[:, 1:, :])
    return namespace(root).concat([of_intercept, root[:, 1:, :]], axis=1)


def standard_errors(fit: Fit, n_rows: Array) -> Array:
    """(m, q, k), the intercept's first. NaN for a coefficient that cannot be estimated."""
    assert fit.factor is not None
    xp = namespace(n_rows)
    sigma = xp.sqrt(fit.squares / residual_freedom(fit, n_rows)[:, None])
    errors = row_lengths(root_at_zero(fit)) * sigma[:, None, :] * fit.units.targets
    return xp.where(fit.factor.is_estimable[:, :, None], errors, math.nan)


def row_lengths(matrices: Array) -> Array:
    """(..., rows, 1), without overflow in the squares."""
    xp = namespace(matrices)
    scales = power_of_two_below(xp.max(xp.abs(matrices), axis=-1, keepdims=True))
    return scales * xp.sqrt(xp.sum((matrices / scales) ** 2, axis=-1, keepdims=True))
