"""Gradients of distances that were computed without autograd.

Autograd records a plain formula for the distances, which is added to the exact values with a value
of 0. At a distance of 0 there is no derivative, and the gradient is taken to be 0.
"""

import math

from ..._arrays import Array, detach, exact_matmul, namespace, needs_gradient, place_of
from ..._arrays.selection import take_rows
from ..._arrays.torch_quirks import recorded_norms, zero_in_value
from ..._engines.contract import neighbor_metrics as metrics
from ..._engines.contract.neighbor_metrics import Metric
from ..._engines.contract.neighbor_products import Cosine, Euclidean, GreatCircle, InnerProduct
from .batch import make_batch


def with_gradients(metric: Metric, X: Array, Y: Array, distances: Array) -> Array:
    """Attach gradients to the `distances` (..., n, m) from `X` (..., n, d) to `Y` (..., m, d)."""
    if not needs_gradient(X, Y):
        return distances
    place = place_of(X)
    X, Y, exact = (place.asarray(values, place.widest_float) for values in (X, Y, distances))
    return distances + place.asarray(zero_in_value(_formula(metric, X, Y, exact)), distances.dtype)


def neighbors_with_gradients(
    metric: Metric, X: Array, Y: Array, distances: Array, indices: Array
) -> Array:
    """Attach gradients to the `distances` (..., n, k) from `X` to its neighbours `Y[indices]`."""
    if not needs_gradient(X, Y) or 0 in indices.shape:
        return distances
    xp = namespace(X)
    if isinstance(metric, metrics.Precomputed):
        return xp.astype(xp.take_along_axis(X, indices, axis=-1), distances.dtype)
    queries, rows = make_batch(X, Y).take(slice(None))
    shape = (*queries.shape[:2], 1, indices.shape[-1])
    picked = take_rows(rows, xp.reshape(indices, shape)[:, :, 0, :])
    attached = with_gradients(metric, queries[:, :, None, :], picked, xp.reshape(distances, shape))
    return xp.reshape(attached, distances.shape)


def _formula(metric: Metric, a: Array, b: Array, exact: Array) -> Array:
    """Return values (..., n, m) with the same gradient as the `exact` distances from `a` to `b`."""
    xp = namespace(a)
    if isinstance(metric, GreatCircle):  # The angle grows so much faster than the chord.
        return _euclidean(metric, a, b, 2 * xp.sin(detach(exact) / 2)) / xp.cos(detach(exact) / 2)
    if isinstance(metric, Euclidean):
        return _euclidean(metric, a, b, exact)
    if isinstance(metric, Cosine):
        return -exact_matmul(_directions(a), _directions(b).mT)
    if isinstance(metric, InnerProduct):
        return exact_matmul(a, b.mT)
    if isinstance(metric, metrics.Hamming | metrics.Overlap):  # They change only in steps.
        return 0 * exact_matmul(a[..., :1], b[..., :1].mT)
    if isinstance(metric, metrics.RatioMetric):
        return metric.tile(a, b, place_of(a).full(1, 1.0, a.dtype))
    if isinstance(metric, metrics.NanEuclidean):
        gaps = a[..., :, None, :] - b[..., None, :, :]
        squares = xp.sum(xp.square(xp.where(gaps == gaps, gaps, 0.0)), axis=-1)
        squares = squares * a.shape[-1] / xp.clip(xp.count_nonzero(gaps == gaps, axis=-1), min=1)
        return xp.sqrt(xp.where(squares > 0, squares, 1.0))
    if isinstance(metric, metrics.Gower):
        a, b = a * metric.factors, b * metric.factors
        is_known = ~xp.isnan(a)[..., :, None, :] & ~xp.isnan(b)[..., None, :, :]
        gaps = xp.abs(xp.where(is_known, a[..., :, None, :] - b[..., None, :, :], 0.0))
        shares = xp.where(metric.caps > 1, gaps / metric.ranges, detach(xp.sign(gaps)))
        return xp.sum(shares, axis=-1) / xp.clip(xp.count_nonzero(is_known, axis=-1), min=1)
    if isinstance(metric, metrics.Minkowski):
        return recorded_norms(a, b, metric.p)
    return recorded_norms(a, b, 1.0 if isinstance(metric, metrics.Manhattan) else math.inf)


def _euclidean(metric: Euclidean, a: Array, b: Array, exact: Array) -> Array:
    xp = namespace(a)
    centre = detach(xp.mean(a, axis=-2, keepdims=True))
    a, b = a - centre, b - centre
    norms = xp.sum(a * a, axis=-1)[..., :, None] + xp.sum(b * b, axis=-1)[..., None, :]
    squares = norms - 2 * exact_matmul(a, b.mT)
    if metric.squared:
        return squares
    squares = exact * exact + zero_in_value(squares)
    return xp.sqrt(xp.where(squares > 0, squares, 1.0))


def _directions(points: Array) -> Array:
    """Scale each point to unit length. A point at 0 stays there."""
    xp = namespace(points)
    norms = xp.sum(points * points, axis=-1, keepdims=True)
    return xp.where(norms > 0, points / xp.sqrt(xp.where(norms > 0, norms, 1.0)), 0.0)
