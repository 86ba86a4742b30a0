"""Which floating-point type a result has."""

from typing import Any

import numpy as np

from .place import Array, place_of


def float_dtype(*arrays: Array) -> Any:
    """float32 if every array is float32 or half precision, else the device's widest float."""
    if all(isinstance(array, np.ndarray) for array in arrays):  # The standard's way is slow.
        narrow = all(array.dtype.kind == "f" and array.itemsize <= 4 for array in arrays)
        return np.float32 if narrow else np.float64
    place = place_of(arrays[0])
    xp = place.xp
    narrow = all(
        xp.isdtype(array.dtype, "real floating") and xp.finfo(array.dtype).bits <= 32
        for array in arrays
    )
    return xp.float32 if narrow else place.widest_float


def as_float(array: Array) -> Array:
    """The array in its `float_dtype`, without a copy if it has that already."""
    return place_of(array).asarray(array, float_dtype(array))


def in_row_order(array: Array) -> Array:
    """`as_float`, and on NumPy contiguous: for an array that kernels will read again and again."""
    return np.ascontiguousarray(as_float(array)) if isinstance(array, np.ndarray) else array


def as_float32(values: Array, toward: float | None = None) -> Array:
    """Rounded to the nearest, or else `toward` plus or minus infinity."""
    xp = place_of(values).xp
    with np.errstate(over="ignore"):
        nearest = xp.astype(values, xp.float32)
        if toward is None:
            return nearest
        is_wrong_side = nearest < values if toward > 0 else nearest > values
        return xp.where(
            is_wrong_side, xp.nextafter(nearest, xp.full_like(nearest, toward)), nearest
        )
