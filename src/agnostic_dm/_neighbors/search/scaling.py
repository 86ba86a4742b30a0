"""Coordinates in which squares neither overflow nor cancel more than they must."""

from functools import reduce
from typing import Any

import numpy as np

from ..._arrays import Array, namespace, place_of, to_numpy
from ..._arrays.elementwise import clip
from ..._arrays.sparse import SparseTable
from ..._engines.contract.neighbor_metrics import Metric, Scaling, scaled
from ..._engines.contract.neighbor_products import ProductMetric


def choose_scaling(metric: Metric, queries: Array, rows: Array) -> Scaling:
    return scaling_at(choose_scale(metric.degree, queries, rows), metric, rows)


def scaling_at(scale: Array, metric: Metric, rows: Array) -> Scaling:
    """Medians of a few rows, so that outliers cost the other points no digits."""
    xp = namespace(rows)
    if not isinstance(metric, ProductMetric):
        return Scaling(scale, xp.zeros_like(scale), xp.ones_like(scale))
    sample = metric.embedded(scaled(sample_of(rows, min(127, max(3, rows.shape[1] // 16))), scale))
    centre = _median(sample)
    deviations = xp.max(xp.abs(sample - centre), axis=2, keepdims=True)
    spread = _median(deviations)
    # Where most of the sample, or all of it, is one point, any unit near the data's will do.
    unit = clip(
        scale, high=2.0 ** (_max_exponent(scale.dtype, xp) // 2 - 16)
    )  # Its square is finite.
    for fallback in (deviations, xp.abs(centre), unit):
        spread = xp.where(spread > 0, spread, xp.max(fallback, axis=(1, 2), keepdims=True))
    # Any closer, and bounds would tell apart keys that have underflowed to the same value.
    least_spread = 2.0 ** (54 - _max_exponent(scale.dtype, xp) // 2)
    return Scaling(scale, centre, 1 / xp.where(spread > least_spread, spread, least_spread))


def sample_of(rows: Array, size: int) -> Array:
    """About `size` evenly spaced rows of each member. An odd step avoids the commonest periods."""
    step = max(1, rows.shape[1] // size)
    return rows[:, :: step - 1 + step % 2, :]


def as_member(points: Array) -> Array:
    """(1, n, d) for `choose_scale`. Of a sparse table, the least and the greatest value will do."""
    if not isinstance(points, SparseTable):
        return points[None, ...]
    ends = np.array(
        [end(points.matrix.data, initial=0) for end in (np.nanmin, np.nanmax)], points.dtype
    )
    return np.broadcast_to(ends[:, None], (1, 2, points.shape[1]))


def choose_scale(degree: float, *sets: Array) -> Array:
    """The largest power of two that keeps keys finite: it leaves most room above underflow."""
    place = place_of(sets[0])
    n_members, _, n_features = sets[0].shape
    if not degree:
        return place.full((n_members, 1, 1), 1.0, place.widest_float)
    max_exponent = _max_exponent(place.widest_float, place.xp)
    top = int((max_exponent - 4 - 2 * n_features.bit_length()) // degree) - 1
    exponents = reduce(np.maximum, map(_exponents, sets))
    scale = np.ldexp(1.0, np.minimum(top - exponents, max_exponent - 2))
    return place.asarray(scale[:, None, None], place.widest_float)


def _exponents(points: Array) -> np.ndarray:
    """For each member, an e such that every |value| < 2**e."""
    place = place_of(points)
    xp = place.xp
    if points.dtype == xp.bool or (place.widest_float == xp.float64 and points.dtype != xp.float64):
        # A narrower type spans so little of float64 that its values need not be read.
        return np.full(points.shape[0], 1 if points.dtype == xp.bool else 128)
    high, low = (to_numpy(end(points, axis=(1, 2))).astype(np.float64) for end in (xp.max, xp.min))
    if np.isnan(high).any():
        return _exponents(xp.where(xp.isnan(points), 0.0, points))
    return np.frexp(np.maximum(np.maximum(high, -low), np.finfo(np.float64).tiny))[1]


def _max_exponent(dtype: Any, xp: Any) -> int:
    return 1024 if dtype == xp.float64 else 128


def _median(values: Array) -> Array:
    """Over axis 1, and one of the values, so that whole numbers stay whole when centred."""
    middle = (values.shape[1] - 1) // 2
    return namespace(values).sort(values, axis=1, stable=False)[:, middle : middle + 1, :]
