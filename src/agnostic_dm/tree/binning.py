"""Turning each feature's values into a few ordered bins, and bins back into thresholds."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array, Place, as_float, namespace, place_of
from .._arrays.hashing import random_bits
from .._engines import Engine
from .._engines.trees.state import MISSING_BIN, Binned, Splits
from .._threads import thread_map

BYTE_BINS = 255  # with the missing bin, one byte a value
MOST_ROWS_BINNED_EXACTLY = 10_000  # under max_bins="auto"
# Edges come from a sample with this many rows a bin, which sets bins' sizes to about a fifth.
_SAMPLE_ROWS_PER_BIN = 32
# Below this many values a column is sorted before a second thread could start.
_VALUES_WORTH_THREADS = 2**17
_POWERS_OF_TEN = np.array([float(10**k) for k in range(23)])  # those that float64 holds exactly


class Bins(NamedTuple):
    table: Binned
    low: Array  # (features, bins) the least value in each bin of an ordered feature
    high: Array  # (features, bins) the greatest
    powers_of_ten: Array  # sent to the device once, since that waits for it

    def thresholds(self, splits: Splits) -> Array:
        """Midway between the bins on either side; infinite if only missing values go right."""
        xp = namespace(self.low)
        below = self.high[splits.feature, splits.last_left]
        above = self.low[splits.feature, splits.first_right]
        apart, nominal = splits.first_right == MISSING_BIN, self.table.is_nominal[splits.feature]
        below, above = xp.where(apart, 0.0, below), xp.where(apart, 0.0, above)
        middle = _short_decimal(below / 2 + above / 2, below, above, self.powers_of_ten)
        # Between adjacent floats the middle rounds to one of them, and must not be the upper.
        middle = xp.where((below <= middle) & (middle < above), middle, below) + 0.0
        return xp.where(nominal, xp.nan, xp.where(apart, xp.inf, middle))


def _short_decimal(values: Array, low: Array, high: Array, powers: Array) -> Array:
    """Rounded to 15 digits where that stays in range: between 2.4 and 2.5 lies 2.45, to the bit."""
    xp = namespace(values)
    if values.dtype != xp.float64:
        return values
    n_above = xp.searchsorted(powers[:-1] * 1e-7, xp.abs(values), side="right")
    scale = powers[powers.shape[0] - 1 - n_above]
    rounded = xp.round(values * scale) / scale
    return xp.where((low < rounded) & (rounded < high) & (scale < powers[-1]), rounded, values)


def bin_features(engine: Engine, X: Array, max_bins: int | None, n_levels: tuple[int, ...]) -> Bins:
    """`n_levels` is 0 for an ordered feature. A nominal one holds its levels' numbers, or NaN."""
    place = engine.place
    xp, wide = place.xp, place.widest_float
    n_rows, n_features = X.shape
    max_bins = n_rows if max_bins is None else min(max_bins, n_rows)
    sample = _sample_rows(place, X, _SAMPLE_ROWS_PER_BIN * max_bins)

    def find_tops(feature: int) -> tuple[Array, bool]:
        """A value at the top of each bin, and whether each bin holds that value alone."""
        if n_levels[feature]:
            return place.zeros(0, wide), True
        values, bounds = _distinct_values(sample[:, feature])
        if values.shape[0] <= max_bins and sample is not X:  # The sample may have missed rare ones.
            values, bounds = _distinct_values(X[:, feature])
        if values.shape[0] <= max_bins:
            return values, True
        return values[_choose_tops(values, bounds, max_bins)], False

    n_threads = engine.n_threads if n_rows * n_features > _VALUES_WORTH_THREADS else 1
    tops, exact = zip(*thread_map(find_tops, range(n_features), n_threads), strict=True)
    n_bins = [1 + (count or top.shape[0]) for top, count in zip(tops, n_levels, strict=True)]
    is_nominal = place.asarray([count > 0 for count in n_levels])
    n_ordered_bins = 1 + max(top.shape[0] for top in tops)

    def padded(rows: list[Array]) -> Array:
        filler = place.full(n_ordered_bins, xp.inf, wide)
        return xp.stack([xp.concat([row, filler[row.shape[0] :]]) for row in rows])

    # The last bin has no upper edge: the data may exceed the sample.
    edges = padded([top[: max(0, top.shape[0] - 1)] for top in tops])
    dtype = xp.uint8 if max(n_bins) <= BYTE_BINS + 1 else xp.int32
    codes, low, high = engine.primitives.assign_bins(
        engine, X, edges, is_nominal, dtype, 0 if all(exact) else n_ordered_bins
    )
    if all(exact):
        low = high = xp.roll(padded(list(tops)), 1, axis=1)
    most_levels = max(n_levels) and max(n_levels) + 1
    table = Binned(codes, place.asarray(n_bins, xp.int64), is_nominal, max(n_bins), most_levels)
    return Bins(table, low, high, place.asarray(_POWERS_OF_TEN))


def _sample_rows(place: Place, X: Array, count: int) -> Array:
    """One row from each of `count` equal stretches of the table, whatever order it is in."""
    if count >= X.shape[0]:
        return X
    stretch = place.arange(count + 1)
    starts = stretch * X.shape[0] // count
    offsets = random_bits(place.arange(1), stretch[1:]) % (starts[1:] - starts[:-1])
    return place.xp.take(X, starts[:-1] + offsets, axis=0)


def _distinct_values(column: Array) -> tuple[Array, Array]:
    """The values other than NaN, ascending, and the bounds of their runs in the sorted column."""
    place = place_of(column)
    xp = place.xp
    column = as_float(column)
    ordered = xp.sort(column[~xp.isnan(column)], stable=False)
    ends = place.full(1, -xp.inf, column.dtype)
    padded = xp.concat([ends, ordered, ends])
    (bounds,) = xp.nonzero(padded[1:] != padded[:-1])
    starts = bounds[: max(0, bounds.shape[0] - 1)]
    return xp.astype(ordered[starts], place.widest_float), bounds


def _choose_tops(values: Array, bounds: Array, n_bins: int) -> Array:
    """The positions in `values` of the tops of exactly `n_bins` bins.

    Each value gets a position on a ruler: half by its rank, a quarter by its size and a quarter by
    its nearness to either end, so that tails keep their resolution. Cuts go where the coarsest
    marks of the ruler fall between neighbours. A heavily tied value covers many marks but uses up
    only two cuts, and the others go to finer marks elsewhere.
    """
    place = place_of(values)
    xp = place.xp
    quarter, n_values = 2**28, values.shape[0]
    rank, length = bounds[:-1] + bounds[1:], 2 * bounds[-1:]  # twice the middle of each run
    by_rank = 2 * quarter * rank // length
    reach = length // n_bins + 1  # The tails get their share within about one equal bin.
    by_end = quarter // 2 * reach // (length - rank + reach) - quarter // 2 * reach // (
        rank + reach
    )
    offsets = values / 2 - values[:1] / 2
    by_size = offsets / xp.where(offsets[-1:] > 0, offsets[-1:], 1.0) * quarter
    position = by_rank + by_end + quarter // 2 + xp.astype(by_size, xp.int64)
    # Of two gaps the one with the coarser mark has the greater exclusive-or.
    priority = (position[1:] ^ position[:-1]) * n_values + place.arange(n_values - 1)
    cuts = xp.sort(priority, stable=False)[n_values - n_bins :] % n_values
    return xp.concat([xp.sort(cuts), place.arange(n_values - 1, n_values)])
