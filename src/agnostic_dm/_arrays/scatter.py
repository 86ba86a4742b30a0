"""Reductions of values by index: the library's own call where it has one, else a sort."""

import numpy as np

from .mps import is_mps, require_int64_scatter
from .place import Array, place_of
from .powers import power_of_two_floor

_VALUES_WORTH_A_CALL = 512


def scatter_add(index: Array, values: Array, size: int) -> Array:
    """`result[i]` is the sum of `values[index == i]`. Both arrays are 1-D and int64.

    Only integers are summed, because their sum does not depend on the order of addition.
    """
    place = place_of(values)
    xp = place.xp
    result = place.zeros(size, xp.int64)
    if place.library == "torch":
        require_int64_scatter(place)
        return result.scatter_add_(0, index, values)
    if xp is np:
        np.add.at(result, index, values)
        return result
    if place.library == "cupy":
        # CUDA adds atomically only unsigned 64-bit integers, whose bits come out the same.
        xp.add.at(result.view(xp.uint64), index, xp.ascontiguousarray(values).view(xp.uint64))
        return result
    order = xp.argsort(index)
    running = xp.cumulative_sum(xp.take(values, order), include_initial=True)
    at_bounds = xp.take(running, xp.searchsorted(xp.take(index, order), place.arange(size + 1)))
    return at_bounds[1:] - at_bounds[:-1]


def scatter_add_by_row(index: Array, values: Array, size: int) -> Array:
    """(rows, size): `scatter_add` for each row of `index`, all with the same 1-D `values`."""
    place = place_of(values)
    xp = place.xp
    n_rows, n_values = index.shape
    if place.library == "torch":
        require_int64_scatter(place)
        return place.zeros((n_rows, size), xp.int64).scatter_add_(
            1, index, values.expand(n_rows, -1)
        )
    if xp is np and n_values > _VALUES_WORTH_A_CALL:
        result = np.zeros((n_rows, size), np.int64)
        for sums, positions in zip(result, index, strict=True):
            np.add.at(sums, positions, values)
        return result
    flat = xp.reshape(index + place.arange(n_rows)[:, None] * size, (-1,))
    return xp.reshape(scatter_add(flat, xp.tile(values, (n_rows,)), n_rows * size), (n_rows, size))


def put(index: Array, values: Array, size: int) -> Array:
    """`result[index] = values`, and 0 elsewhere. They are integers >= 0, equal at equal indices."""
    place = place_of(values)
    if place.library not in ("numpy", "torch", "cupy"):
        found = scatter_max(index, place.xp.astype(values, place.xp.int64), size, 0)
        return place.xp.astype(found, values.dtype)
    result = place.zeros(size, values.dtype)
    if place.library == "torch":
        return result.scatter_(0, index, values)
    result[index] = values
    return result


def scatter_sum(index: Array, values: Array, size: int) -> Array:
    """`scatter_add` for finite floats, in fixed point on the scale of the largest."""
    xp = place_of(values).xp
    largest = xp.max(xp.concat([xp.abs(values), xp.zeros_like(xp.sum(values, keepdims=True))]))
    unit = power_of_two_floor(largest[None])
    stretch = 2.0 ** (61 - values.shape[0].bit_length())
    sums = scatter_add(index, xp.astype(xp.round(values / unit * stretch), xp.int64), size)
    return xp.astype(sums, values.dtype) / stretch * unit


def add_at_distinct(target: Array, index: Array, values: Array) -> None:
    """`target[index] += values`. No index repeats, so floats add up the same everywhere."""
    place = place_of(target)
    xp = place.xp
    if place.library in ("numpy", "torch", "cupy"):
        target[index] += values
        return
    source = scatter_add(index, place.arange(1, index.shape[0] + 1), target.shape[0])
    target += xp.take(xp.concat([xp.zeros_like(target[:1, ...]), values]), source, axis=0)


def scatter_min(index: Array, values: Array, size: int, initial: float) -> Array:
    """`result[i]` is the least of `initial` and `values[index == i]`. No value may be NaN."""
    place = place_of(values)
    xp = place.xp
    result = place.full(size, initial, values.dtype)
    if place.library == "torch" and not is_mps(place):  # MPS has int64 minima only from macOS 15.
        return result.scatter_reduce_(0, index, values, "amin")
    if xp is np:
        np.minimum.at(result, index, values)
        return result
    if place.library == "cupy":
        return _minimum_as_unsigned(result, index, values)
    index, values = xp.concat([place.arange(size), index]), xp.concat([result, values])
    by_value = xp.argsort(values)
    order = xp.take(by_value, xp.argsort(xp.take(index, by_value), stable=True))
    firsts = xp.searchsorted(xp.take(index, order), place.arange(size))
    return xp.take(values, xp.take(order, firsts))


def _minimum_as_unsigned(initial: Array, index: Array, values: Array) -> Array:
    """CuPy's `minimum.at` takes uint64 but not int64, so values go in as bits of the same order."""
    xp = place_of(values).xp
    is_float = values.dtype.kind == "f"
    wide = xp.float64 if is_float else xp.int64
    sign_bit = -(2**63)

    def mirrored(bits: Array) -> Array:
        """The bits of negative floats run backwards. Mirroring twice restores them."""
        return bits ^ ((bits >> 63) & ~sign_bit) if is_float else bits

    least, keys = (
        (mirrored(array.astype(wide, copy=False).view(xp.int64)) ^ sign_bit).view(xp.uint64)
        for array in (initial, values)
    )
    xp.minimum.at(least, index, keys)
    return mirrored(least.view(xp.int64) ^ sign_bit).view(wide).astype(values.dtype, copy=False)


def scatter_max(index: Array, values: Array, size: int, initial: float) -> Array:
    """`result[i]` is the greatest of `initial` and `values[index == i]`."""
    place = place_of(values)
    if place.library == "torch" and not is_mps(place):  # as in `scatter_min`
        return place.full(size, initial, values.dtype).scatter_reduce_(0, index, values, "amax")
    return -scatter_min(index, -values, size, -initial)
