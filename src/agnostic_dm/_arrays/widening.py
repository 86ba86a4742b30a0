"""Arrays that their own library can hold but cannot compute with, and a wider type for each."""

import math

from .._runtime.threads import spans
from .cuda import current_device
from .place import Array, namespace, place_of

# Values tested at a time, so that the flags never amount to a copy of the data.
_VALUES_PER_CHECK = 2**25
_FRACTION_BITS = 0x007FFFFF
_EXPONENT_BITS = 0x7F800000
_SMALLEST_SUBNORMAL = 2.0**-149


def computable(array: Array) -> Array:
    """The same values, in a wider type only where the library needs one."""
    place = place_of(array)
    if place.library == "torch":
        return _signed(array)
    if place.library == "cupy" and array.dtype == place.xp.float32:
        with current_device(place):  # Weights may lie on another device than X.
            return _exactly_float64(array) if _has_subnormals(array) else array
    return array


def _signed(tensor: Array) -> Array:
    """torch has next to no arithmetic on unsigned integers of more than one byte."""
    xp = namespace(tensor)
    if tensor.dtype == xp.uint16:
        return xp.astype(tensor, xp.int32)
    if tensor.dtype == xp.uint32:
        return xp.astype(tensor, xp.int64)
    if tensor.dtype != xp.uint64:
        return tensor
    signed = tensor.view(xp.int64)
    # No integer type is wider. Such values are only converted to floats, or matched as levels.
    return tensor if xp.any(signed < 0) else signed


def _is_subnormal(values: Array) -> Array:
    """By the bits: CuPy's kernels read a float32 subnormal as zero, even to compare or cast it."""
    bits = values.view(namespace(values).int32)
    return (bits & _EXPONENT_BITS == 0) & (bits & _FRACTION_BITS != 0)


def _has_subnormals(values: Array) -> bool:
    place = place_of(values)
    rows = values if values.ndim else values[None]
    step = _VALUES_PER_CHECK // max(1, math.prod(rows.shape[1:]))
    found = place.zeros((), place.xp.bool)
    for span in spans(rows.shape[0], step):
        found = found | place.xp.any(_is_subnormal(rows[span, ...]))
    return bool(found)


def _exactly_float64(values: Array) -> Array:
    xp = namespace(values)
    bits = values.view(xp.int32)
    magnitudes = (bits & _FRACTION_BITS) * _SMALLEST_SUBNORMAL
    subnormals = xp.where(bits < 0, -magnitudes, magnitudes)
    return xp.where(_is_subnormal(values), subnormals, xp.astype(values, xp.float64))
