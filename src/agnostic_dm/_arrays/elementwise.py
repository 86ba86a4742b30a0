"""Elementwise calls that the standard lacks or makes slow, and exact scaling by powers of two.

The standard's `clip` and `sign` take several passes, or on CuPy wait for the device. It has no
`frexp`, and its `log2` and `pow` may be an ulp off.
"""

import sys

import numpy as np

from .place import Array, namespace, place_of

# Every normal power of two, by the float's width in bits.
_POWERS = {
    bits: np.ldexp(1.0, np.arange(-top + 1, top + 1)) for bits, top in [(32, 127), (64, 1023)]
}


def clip(values: Array, low: float | None = None, high: float | None = None) -> Array:
    place = place_of(values)
    if place.library in ("numpy", "torch", "cupy"):
        return values.clip(low, high)
    return place.xp.clip(values, low, high)


def sign(values: Array) -> Array:
    place = place_of(values)
    return (sys.modules["cupy"] if place.library == "cupy" else place.xp).sign(values)


def scaled_floats(integers: Array, factor: float) -> Array:
    """Return `integers * factor` in the widest float, in one pass where the library can."""
    place = place_of(integers)
    if place.library in ("numpy", "cupy"):
        return integers * factor
    if place.library == "torch":  # Beside a Python float it would choose float32.
        return integers * place.full((), factor, place.widest_float)
    return place.xp.astype(integers, place.widest_float) * factor


def unit_of(values: Array, axis: int | None = None) -> Array:
    """Return the power of two that brings the largest magnitude along `axis` to about 1.

    Dividing by it first keeps squares and sums of extreme values from overflow and underflow. The
    axis is kept, with length 1.
    """
    xp = place_of(values).xp
    return power_of_two_below(xp.max(xp.abs(values), axis=axis, keepdims=True))


def power_of_two_below(magnitudes: Array) -> Array:
    """Return a divisor that brings each magnitude to about [1, 2) without rounding; 1 for zero."""
    xp = place_of(magnitudes).xp
    limits = xp.finfo(magnitudes.dtype)
    usable = clip(magnitudes, high=float(limits.max) / 4)
    return power_of_two_floor(xp.where(magnitudes > 0, usable, 1.0))


def power_of_two_floor(values: Array) -> Array:
    """Return the greatest power of two <= each float, but at least the smallest normal number."""
    place = place_of(values)
    xp = place.xp
    limits = xp.finfo(values.dtype)
    if place.library in ("torch", "cupy"):  # Sending the table to a GPU would wait for it.
        integer_type, exponent = (
            (xp.int64, 0x7FF << 52) if limits.bits == 64 else (xp.int32, 0xFF << 23)
        )
        normal = clip(values, float(limits.smallest_normal), float(limits.max))
        return (normal.view(integer_type) & exponent).view(values.dtype)
    powers = place.asarray(_POWERS[limits.bits], values.dtype)
    return powers[xp.searchsorted(powers[1:], values, side="right")]


def power_of_two(exponents: Array) -> Array:
    """Return 2**exponents, clipped to the normal numbers. The exponents are integers in floats."""
    place = place_of(exponents)
    xp = place.xp
    is_wide = exponents.dtype == xp.float64
    top, shift, integer_type = (1023, 52, xp.int64) if is_wide else (127, 23, xp.int32)
    biased = xp.astype(clip(exponents + top, 1.0, 2.0 * top), integer_type)
    if place.library in ("numpy", "torch", "cupy"):
        return (biased << shift).view(exponents.dtype)
    return place.asarray(_POWERS[64 if is_wide else 32], exponents.dtype)[biased - 1]


def exponent_of(values: Array) -> Array:
    """Return the base-2 logarithm of `power_of_two_floor`, as integers held in floats."""
    xp = place_of(values).xp
    return xp.round(xp.log2(power_of_two_floor(values)))


def as_integer_weights(weights: Array, bits: int = 62) -> tuple[Array, Array]:
    """Return int64 in proportion to the weights, and the weight that one unit stands for.

    Their sum is below 2**bits, and unlike a sum of floats does not depend on the order of addition.
    """
    xp = namespace(weights)
    heaviest = power_of_two_floor(xp.max(weights, keepdims=True))
    scale = 2.0 ** (bits - 1 - weights.shape[0].bit_length())
    return xp.astype(xp.ceil(weights / heaviest * scale), xp.int64), heaviest / scale
