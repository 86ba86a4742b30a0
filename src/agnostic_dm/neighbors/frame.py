"""Coordinates in which squares neither overflow nor cancel more than they must."""

from typing import Any

import numpy as np

from .._arrays import Array, namespace, place_of, to_numpy
from .._engines.portable.neighbors import Frame, scaled


def choose_frame(queries: Array, rows: Array) -> Frame:
    """Medians of a few rows, so that outliers cost the other points no digits."""
    xp = namespace(rows)
    scale = _choose_scale(queries, rows)
    sample = scaled(sample_of(rows, min(127, max(3, rows.shape[1] // 16))), scale)
    centre = _median(sample)
    deviations = xp.max(xp.abs(sample - centre), axis=2, keepdims=True)
    spread = _median(deviations)
    # Where most of the sample, or all of it, is one point, any unit near the data's will do.
    for fallback in (deviations, xp.abs(centre), scale):
        spread = xp.where(spread > 0, spread, xp.max(fallback, axis=(1, 2), keepdims=True))
    # Any closer, and bounds would tell apart keys that have underflowed to the same value.
    least_spread = 2.0 ** (54 - _max_exponent(scale.dtype, xp) // 2)
    return Frame(scale, centre, 1 / xp.where(spread > least_spread, spread, least_spread))


def sample_of(rows: Array, size: int) -> Array:
    """About `size` evenly spaced rows of each member. An odd step avoids the commonest periods."""
    step = max(1, rows.shape[1] // size)
    return rows[:, :: step - 1 + step % 2, :]


def distances_from(keys: Array, scale: Array, dtype: Any) -> Array:
    xp = namespace(keys)
    return xp.astype(xp.sqrt(keys) / scale, dtype, copy=False)


def _choose_scale(queries: Array, rows: Array) -> Array:
    """The largest power of two that keeps keys finite: it leaves most room above underflow."""
    place = place_of(rows)
    max_exponent = _max_exponent(place.widest_float, place.xp)
    top = (max_exponent - 6 - rows.shape[2].bit_length()) // 2
    exponents = np.maximum(_exponents(queries), _exponents(rows))
    scale = np.ldexp(1.0, np.minimum(top - exponents, max_exponent - 2))
    return place.asarray(scale[:, None, None], place.widest_float)


def _exponents(points: Array) -> np.ndarray:
    """For each member, an e such that every |value| < 2**e."""
    place = place_of(points)
    xp = place.xp
    if points.dtype != place.widest_float:
        # A narrower type spans so little of the widest float that its values need not be read.
        return np.full(points.shape[0], 128 if place.widest_float == xp.float64 else 64)
    largest = to_numpy(xp.maximum(xp.max(points, axis=(1, 2)), -xp.min(points, axis=(1, 2))))
    return np.frexp(np.maximum(largest, np.finfo(largest.dtype).tiny))[1]


def _max_exponent(dtype: Any, xp: Any) -> int:
    return 1024 if dtype == xp.float64 else 128


def _median(values: Array) -> Array:
    """Over axis 1, and one of the values, so that whole numbers stay whole when centred."""
    middle = (values.shape[1] - 1) // 2
    return namespace(values).sort(values, axis=1, stable=False)[:, middle : middle + 1, :]
