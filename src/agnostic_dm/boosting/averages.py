"""Means and quantiles of rows, with the same bits on every library."""

from .._arrays import Array, namespace, place_of, scatter_add
from .._arrays.elementwise import clip
from .._arrays.integer_weights import as_integer_weights
from .._arrays.powers import unit_of
from .._arrays.segments import segment_bounds
from .._arrays.selection import gather


def mean(values: Array, weights: Array | None) -> float:
    if weights is None:
        return _total(values) / values.shape[0]
    weights = weights / unit_of(weights)
    return _total(values * weights) / _total(weights)


def _total(values: Array) -> float:
    """In fixed point, so that the order of addition does not count."""
    xp = namespace(values)
    unit = unit_of(xp.abs(values))
    stretch = 2.0 ** (61 - values.shape[0].bit_length())
    whole = xp.astype(xp.round(values / unit * stretch), xp.int64)
    return int(xp.sum(whole)) / stretch * float(unit[0])


def quantiles(values: Array, weights: Array | None, group: Array, count: int, q: float) -> Array:
    """For each of `count` groups; that of an empty one means nothing.

    As in scikit-learn, it is interpolated among equal weights, and else one of the values.
    """
    place = place_of(values)
    xp = place.xp
    order = xp.argsort(values, stable=False)
    if count > 1:
        short = xp.astype(group, xp.int16) if count < 2**15 else group  # Short keys sort by radix.
        order = gather(order, xp.argsort(gather(short, order), stable=True))
    bounds = segment_bounds(scatter_add(group, xp.ones_like(group), count))
    first, last = bounds[:-1], bounds[1:] - 1

    def value_at(position: Array) -> Array:
        inside = xp.minimum(xp.maximum(position, first), last)
        return gather(values, gather(order, clip(inside, low=0)))

    if weights is None or xp.all(weights == weights[:1]):
        offset = xp.astype(last - first, values.dtype) * q
        below = first + xp.astype(xp.floor(offset), xp.int64)
        return value_at(below) + (value_at(below + 1) - value_at(below)) * (
            offset - xp.floor(offset)
        )
    before = segment_bounds(gather(as_integer_weights(weights)[0], order))
    of_group = xp.astype(gather(before, last + 1) - gather(before, first), values.dtype)
    due = gather(before, first) + xp.astype(xp.ceil(of_group * q), xp.int64)
    return value_at(xp.searchsorted(before, due) - 1)
