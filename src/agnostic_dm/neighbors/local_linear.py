"""A plane through each query's neighbours, evaluated at the query."""

from .._arrays import Array, namespace
from ..linear.lstsq import lstsq

# A direction in which the neighbours spread less than this share gets no slope: it would multiply
# their noise by the inverse.
_LEAST_SPREAD = 0.01


def plane_at_queries(offsets: Array, targets: Array, weights: Array) -> Array:
    """(queries, targets), from the neighbours' offsets (queries, k, d) and targets."""
    xp = namespace(offsets)
    shares = (weights / xp.sum(weights, axis=1, keepdims=True))[:, :, None]
    mean = xp.sum(shares * offsets, axis=1, keepdims=True)
    spread = xp.sum(shares * xp.abs(offsets - mean), axis=1, keepdims=True)
    # `rcond` does not see the columns' units, so each alone is held against the way to the query.
    offsets = xp.where(spread > _LEAST_SPREAD * xp.abs(mean), offsets, 0.0)
    return lstsq(
        offsets, targets, weights=weights, fit_intercept=True, rcond=_LEAST_SPREAD
    ).intercept
