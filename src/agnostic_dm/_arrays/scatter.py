"""Reductions of values by index: the library's own call where it has one, else a sort."""

import numpy as np

from .place import Array, place_of


def scatter_add(index: Array, values: Array, size: int) -> Array:
    """`result[i]` is the sum of `values[index == i]`. Both arrays are 1-D and int64.

    Only integers are summed, because their sum does not depend on the order of addition.
    """
    place = place_of(values)
    xp = place.xp
    result = place.zeros(size, xp.int64)
    if place.library == "torch":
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


def scatter_min(index: Array, values: Array, size: int, initial: float) -> Array:
    """`result[i]` is the least of `initial` and `values[index == i]`. No value may be NaN."""
    place = place_of(values)
    xp = place.xp
    result = place.full(size, initial, values.dtype)
    if place.library == "torch":
        return result.scatter_reduce_(0, index, values, "amin")
    if xp is np:
        np.minimum.at(result, index, values)
        return result
    index, values = xp.concat([place.arange(size), index]), xp.concat([result, values])
    by_value = xp.argsort(values)
    order = xp.take(by_value, xp.argsort(xp.take(index, by_value), stable=True))
    firsts = xp.searchsorted(xp.take(index, order), place.arange(size))
    return xp.take(values, xp.take(order, firsts))


def scatter_max(index: Array, values: Array, size: int, initial: float) -> Array:
    """`result[i]` is the greatest of `initial` and `values[index == i]`."""
    return -scatter_min(index, -values, size, -initial)
