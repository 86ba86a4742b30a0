"""Means, quantiles and R² of rows. Means and quantiles have the same bits on every library."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, namespace, place_of, scatter_add, scatter_max
from .._arrays.elementwise import (
    as_integer_weights,
    clip,
    power_of_two_floor,
    unit_of,
)
from .._arrays.segments import segment_bounds
from .._arrays.selection import gather
from .._data.arrays import as_weights, mean_of_rows
from .._data.targets import as_targets


def mean(values: Array, weights: Array | None) -> float:
    if weights is None:
        return float(total(values)[0]) / values.shape[0]
    weights = weights / unit_of(weights)
    return float(total(values * weights)[0]) / float(total(weights)[0])


def total(values: Array) -> Array:
    """Return the (1,) sum, added in fixed point so that the order of addition does not matter."""
    xp = namespace(values)
    scale = FixedPoint.of(xp.max(xp.abs(values), keepdims=True), values.shape[0])
    return scale.as_float(scale.sum(values))


class FixedPoint(NamedTuple):
    """The scale on which `total` adds. Sums of parts of the values add up to that of them all."""

    unit: Array  # (1,)
    stretch: float

    @classmethod
    def of(cls, largest: Array, n_values: int) -> "FixedPoint":
        return cls(power_of_two_floor(largest), 2.0 ** (61 - n_values.bit_length()))

    def sum(self, values: Array) -> Array:
        xp = namespace(values)
        integers = xp.astype(xp.round(values / self.unit * self.stretch), xp.int64)
        return xp.sum(integers, keepdims=True)

    def as_float(self, integer: Array) -> Array:
        with np.errstate(over="ignore"):
            return namespace(integer).astype(integer, self.unit.dtype) / self.stretch * self.unit


def group_sums(values: Array, group: Array, count: int) -> Array:
    """The sum of finite values in each of `count` groups, each in its own fixed point."""
    xp = namespace(values)
    unit = power_of_two_floor(scatter_max(group, xp.abs(values), count, 0.0))
    stretch = 2.0 ** (61 - values.shape[0].bit_length())
    integers = xp.astype(xp.round(values / gather(unit, group) * stretch), xp.int64)
    return xp.astype(scatter_add(group, integers, count), values.dtype) / stretch * unit


def quantile(values: Array, weights: Array | None, q: float) -> float:
    place = place_of(values)
    one_group = place.zeros(values.shape[0], place.xp.int64)
    return float(quantiles(values, weights, one_group, 1, q)[0])


def typical_size(sizes: Array, weights: Array | None) -> float:
    """The median of the sizes that are above 0, or 1 if none is. Outliers do not move it."""
    is_positive = sizes > 0
    if not namespace(sizes).any(is_positive):
        return 1.0
    return quantile(sizes[is_positive], None if weights is None else weights[is_positive], 0.5)


def quantiles(values: Array, weights: Array | None, group: Array, count: int, q: float) -> Array:
    """The value with the least pinball loss in each of `count` groups. An empty one's is arbitrary.

    If all of a stretch between two values is as good, it is their midpoint. Interpolating by
    position, as NumPy does by default, would miss the least loss.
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

    amounts = xp.ones_like(order) if weights is None else as_integer_weights(weights)[0]
    before = segment_bounds(gather(amounts, order))
    start = gather(before, first)
    due = xp.astype(gather(before, last + 1) - start, values.dtype) * q
    low = value_at(xp.searchsorted(before, start + xp.astype(xp.ceil(due), xp.int64)) - 1)
    high = value_at(xp.searchsorted(before, start + xp.astype(xp.floor(due), xp.int64) + 1) - 1)
    return low + (high - low) / 2


def r_squared(y: Any, predicted: Array, sample_weight: Any = None) -> float:
    """Return R², averaged over the targets. Their units and the weights' do not matter."""
    if not predicted.shape[0]:
        raise ValueError("X has no rows, so there is no R² to give. Pass at least one row.")
    place = place_of(predicted)
    xp = place.xp
    weights = as_weights(sample_weight, predicted)
    targets, predicted = (
        xp.reshape(place.asarray(values, place.widest_float), (values.shape[0], -1))
        for values in (as_targets(y, predicted), predicted)
    )
    if targets.shape != predicted.shape:
        raise ValueError(
            f"y has {targets.shape[1]} targets, but the model predicts {predicted.shape[1]}."
        )
    if weights is not None:
        has_weight = weights > 0
        targets, predicted, weights = (v[has_weight] for v in (targets, predicted, weights))
        weights = weights / unit_of(weights)
    units = unit_of(targets, axis=0)
    with np.errstate(over="ignore"):  # Predictions that are far enough off score -inf.
        targets = targets / units
        misses = targets - predicted / units
        error = mean_of_rows(misses**2, weights)
        shifted = targets - targets[:1, :]  # so that a constant target has a variance of exactly 0
        variance = mean_of_rows((shifted - mean_of_rows(shifted, weights)) ** 2, weights)
        unexplained = error / xp.where(variance > 0, variance, 1.0)
    is_missed = xp.sign(xp.max(xp.abs(misses), axis=0))
    return float(xp.mean(1 - xp.where(variance > 0, unexplained, is_missed)))
