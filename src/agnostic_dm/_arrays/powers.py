"""Exact powers of two: the standard has no `frexp`, and `log2` and `pow` may be an ulp off."""

import numpy as np

from .elementwise import clip
from .place import Array, place_of

_POWERS = {
    bits: np.ldexp(1.0, np.arange(-top + 1, top + 1)) for bits, top in [(32, 127), (64, 1023)]
}


def power_of_two_floor(values: Array) -> Array:
    """The greatest power of two <= each float, but no less than the smallest normal number."""
    place = place_of(values)
    xp = place.xp
    limits = xp.finfo(values.dtype)
    if place.library in ("torch", "cupy"):  # Sending the table to a GPU would wait for it.
        whole, exponent = (xp.int64, 0x7FF << 52) if limits.bits == 64 else (xp.int32, 0xFF << 23)
        normal = clip(values, float(limits.smallest_normal), float(limits.max))
        return (normal.view(whole) & exponent).view(values.dtype)
    powers = place.asarray(_POWERS[limits.bits], values.dtype)
    return powers[xp.searchsorted(powers[1:], values, side="right")]


def unit_of(weights: Array) -> Array:
    """(1,): dividing by it is exact, and brings the largest weight to [1, 2)."""
    return power_of_two_floor(place_of(weights).xp.max(weights, keepdims=True))


def power_of_two(exponents: Array) -> Array:
    """For whole floats. Beyond the normal numbers it gives the nearest of them."""
    place = place_of(exponents)
    xp = place.xp
    is_wide = exponents.dtype == xp.float64
    top, shift, whole = (1023, 52, xp.int64) if is_wide else (127, 23, xp.int32)
    biased = xp.astype(clip(exponents + top, 1.0, 2.0 * top), whole)
    if place.library in ("numpy", "torch", "cupy"):
        return (biased << shift).view(exponents.dtype)
    return place.asarray(_POWERS[64 if is_wide else 32], exponents.dtype)[biased - 1]


def exponent_of(values: Array) -> Array:
    """The logarithm of `power_of_two_floor`, as whole floats."""
    xp = place_of(values).xp
    return xp.round(xp.log2(power_of_two_floor(values)))
