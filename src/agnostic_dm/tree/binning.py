"""Turning each feature's values into a few ordered bins, and bins back into thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays import Array, Place, as_float, namespace, place_of
from .._arrays.hashing import random_bits
from .._arrays.selection import gather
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


class Tops(NamedTuple):
    """A value at the top of each of a feature's bins."""

    values: Array
    are_exact: bool  # whether each bin holds that value alone


class Cuts(NamedTuple):
    """How a table is binned. It follows from summaries that blocks of rows can merge."""

    tops: Array  # (features, bins), by code; infinite for missing values and for an open last bin
    n_bins: tuple[int, ...]
    n_levels: tuple[int, ...]
    are_exact: bool


def bin_features(engine: Engine, X: Array, max_bins: int | None, n_levels: tuple[int, ...]) -> Bins:
    """`n_levels` is 0 for an ordered feature. A nominal one holds its levels' numbers, or NaN."""
    place, (n_rows, n_features) = engine.place, X.shape
    max_bins = min(max_bins or n_rows, n_rows)
    positions = sample_positions(place, n_rows, max_bins)
    sample = X if positions is None else gather(X, positions)

    def find_tops(feature: int) -> Tops:
        found = tops_of_sample(sample[:, feature], n_levels[feature], n_rows, max_bins)
        return found or tops_of(*distinct_values(X[:, feature]), max_bins)

    n_threads = engine.n_threads if n_rows * n_features > _VALUES_WORTH_THREADS else 1
    cuts = make_cuts(place, thread_map(find_tops, range(n_features), n_threads), n_levels)
    return as_bins(cuts, *assign_bins(engine, X, cuts))


def sample_positions(place: Place, n_rows: int, max_bins: int) -> Array | None:
    """One row from each of some equal stretches of the table; None for all the rows."""
    count = _SAMPLE_ROWS_PER_BIN * max_bins
    if count >= n_rows:
        return None
    stretch = place.arange(count + 1)
    starts = stretch * n_rows // count
    return starts[:-1] + random_bits(place.arange(1), stretch[1:]) % (starts[1:] - starts[:-1])


def tops_of_sample(column: Array, n_levels: int, n_rows: int, max_bins: int) -> Tops | None:
    """None if the sample shows few values: it may have missed rare ones."""
    if n_levels:
        return Tops(as_float(column[:0]), True)
    found = tops_of(*distinct_values(column), max_bins)
    return None if found.are_exact and column.shape[0] < n_rows else found


def tops_of(values: Array, bounds: Array, max_bins: int) -> Tops:
    if values.shape[0] <= max_bins:
        return Tops(values, True)
    place = place_of(values)
    chosen = _choose_tops(place.asarray(values, place.widest_float), bounds, max_bins)
    return Tops(values[chosen], False)


def make_cuts(place: Place, found: Sequence[Tops], n_levels: tuple[int, ...]) -> Cuts:
    counts, wide = [tops.values.shape[0] for tops in found], place.widest_float
    table = place.full((len(found), 1 + max(counts)), place.xp.inf, wide)
    for feature, (values, are_exact) in enumerate(found):
        # Beyond a sample the data may be larger, so that last bin has no top.
        count = counts[feature] - (not are_exact)
        table[feature, 1 : 1 + count] = place.asarray(values[:count], wide)
    n_bins = tuple(1 + (levels or count) for count, levels in zip(counts, n_levels, strict=True))
    return Cuts(table, n_bins, n_levels, all(tops.are_exact for tops in found))


def assign_bins(engine: Engine, X: Array, cuts: Cuts) -> tuple[Array, Array, Array]:
    """The codes, and unless the cuts are exact, each bin's least and greatest value."""
    xp, is_nominal = engine.place.xp, engine.place.asarray([n > 0 for n in cuts.n_levels])
    dtype = xp.uint8 if max(cuts.n_bins) <= BYTE_BINS + 1 else xp.int32
    n_measured = 0 if cuts.are_exact else cuts.tops.shape[1]
    edges = cuts.tops[:, min(1, cuts.tops.shape[1] - 1) :]
    return engine.primitives.assign_bins(engine, X, edges, is_nominal, dtype, n_measured)


def as_bins(cuts: Cuts, codes: Array, low: Array, high: Array) -> Bins:
    place, most_levels = place_of(codes), max(cuts.n_levels) and max(cuts.n_levels) + 1
    n_bins, is_nominal = place.asarray(cuts.n_bins), place.asarray([n > 0 for n in cuts.n_levels])
    ranges = (cuts.tops, cuts.tops) if cuts.are_exact else (low, high)
    table = Binned(codes, n_bins, is_nominal, max(cuts.n_bins), most_levels)
    return Bins(table, *ranges, place.asarray(_POWERS_OF_TEN))


def distinct_values(column: Array) -> tuple[Array, Array]:
    """The values other than NaN, ascending, and the bounds of their runs in the sorted column."""
    place = place_of(column)
    xp = place.xp
    column = xp.asarray(as_float(column), copy=True)  # so that strided values are read only once
    ordered = xp.sort(column[~xp.isnan(column)], stable=False)
    ends = place.full(1, -xp.inf, column.dtype)
    padded = xp.concat([ends, ordered, ends])
    (bounds,) = xp.nonzero(padded[1:] != padded[:-1])
    starts = bounds[: max(0, bounds.shape[0] - 1)]
    return ordered[starts], bounds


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
