"""Elementwise calls whose standard forms take several passes, or on CuPy wait for the device."""

import sys

import numpy as np

from .place import Array, namespace, place_of


def clip(values: Array, low: float | None = None, high: float | None = None) -> Array:
    place = place_of(values)
    if place.library in ("numpy", "torch", "cupy"):
        return values.clip(low, high)
    return place.xp.clip(values, low, high)


def sign(values: Array) -> Array:
    place = place_of(values)
    return (sys.modules["cupy"] if place.library == "cupy" else place.xp).sign(values)


def scaled_floats(integers: Array, factor: float) -> Array:
    """`integers * factor` in the widest float, in one pass where the library mixes the two."""
    place = place_of(integers)
    if place.library in ("numpy", "cupy"):
        return integers * factor
    if place.library == "torch":  # Beside a Python float it would choose float32.
        return integers * place.full((), factor, place.widest_float)
    return place.xp.astype(integers, place.widest_float) * factor


# Exact powers of two: the standard has no `frexp`, and `log2` and `pow` may be an ulp off.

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


def power_of_two_below(magnitudes: Array) -> Array:
    """A divisor that brings each magnitude to about [1, 2) without rounding; 1 for zero."""
    xp = place_of(magnitudes).xp
    limits = xp.finfo(magnitudes.dtype)
    usable = clip(magnitudes, high=float(limits.max) / 4)
    return power_of_two_floor(xp.where(magnitudes > 0, usable, 1.0))


def unit_of(values: Array, axis: int | None = None) -> Array:
    """The divisor that brings the largest magnitude along `axis` to about 1 without rounding.

    Dividing by it first keeps squares and sums of extreme values from overflow and underflow. The
    axis is kept, with length 1.
    """
    xp = place_of(values).xp
    return power_of_two_below(xp.max(xp.abs(values), axis=axis, keepdims=True))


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


# Weights as whole numbers, whose sums do not depend on the order of addition.


def as_integer_weights(weights: Array, bits: int = 62) -> tuple[Array, Array]:
    """Integers in proportion to the weights, with a sum under 2**bits, and what one is worth."""
    xp = namespace(weights)
    heaviest = power_of_two_floor(place_of(weights).xp.max(weights, keepdims=True))
    stretch = 2.0 ** (bits - 1 - weights.shape[0].bit_length())
    return xp.astype(xp.ceil(weights / heaviest * stretch), xp.int64), heaviest / stretch
