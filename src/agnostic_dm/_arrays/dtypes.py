"""The dtypes of results, and wider dtypes for arrays that their library cannot compute with."""

import math
from typing import Any

import numpy as np

from .._runtime.threads import spans
from .devices import current_device
from .place import Array, namespace, place_of

# Values tested at a time, so that the flags never amount to a copy of the data.
_VALUES_PER_CHECK = 2**25
_FRACTION_BITS = 0x007FFFFF
_EXPONENT_BITS = 0x7F800000
_SMALLEST_SUBNORMAL = 2.0**-149


def float_dtype(*arrays: Array) -> Any:
    """Return float32 if every array is float32 or narrower, or else the device's widest float."""
    place = place_of(arrays[0])
    for array in arrays:
        if not has_kind(array, "real floating") or place.xp.finfo(array.dtype).bits > 32:
            return place.widest_float
    return place.xp.float32


def has_kind(array: Array, kind: str) -> bool:
    """Return whether it is "real floating", or "complex floating". NumPy's `isdtype` is slow."""
    if isinstance(array, np.ndarray):
        return array.dtype.kind == {"real floating": "f", "complex floating": "c"}[kind]
    return bool(place_of(array).xp.isdtype(array.dtype, kind))


def as_float(array: Array) -> Array:
    """Convert an array to its `float_dtype`, without a copy if it has that already."""
    return place_of(array).asarray(array, float_dtype(array))


def in_row_order(array: Array) -> Array:
    """Make a NumPy array contiguous floats, for kernels that read it often. Others stay as is."""
    return np.ascontiguousarray(as_float(array)) if isinstance(array, np.ndarray) else array


def as_float32(values: Array, toward: float | None = None) -> Array:
    """Round to the nearest float32, or in the direction of `toward`, which is +inf or -inf."""
    xp = place_of(values).xp
    with np.errstate(over="ignore"):
        nearest = xp.astype(values, xp.float32)
        if toward is None:
            return nearest
        is_wrong_side = nearest < values if toward > 0 else nearest > values
        return xp.where(
            is_wrong_side, xp.nextafter(nearest, xp.full_like(nearest, toward)), nearest
        )


def computable(array: Array) -> Array:
    """Return the same values, in a wider dtype only where the library needs one."""
    place = place_of(array)
    if place.library == "torch":
        return _signed(array)
    if place.library == "cupy" and array.dtype == place.xp.float32:
        with current_device(place):  # Weights may lie on another device than X.
            return _exactly_float64(array) if _has_subnormals(array) else array
    return array


def _signed(tensor: Array) -> Array:
    """Widen unsigned integers: torch has next to no arithmetic on those of more than one byte."""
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
    """Flag float32 subnormals by their bits. CuPy reads them as zero, even to compare or cast."""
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
