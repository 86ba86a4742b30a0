"""A binned table, and how a split between two bins becomes a threshold.

A value's code is the number of its bin. Code 0 is for missing values, and the other codes rise with
the value. Splits are searched on codes, so each bin's least and greatest value are kept to turn a
split back into a threshold.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._arrays import Array, Place, namespace, place_of
from ..._arrays.segments import segment_bounds, segment_ids
from ..._engines.contract.tree_state import MISSING_BIN, Binned, Stored

BYTE_BINS = 255  # With the bin for missing values, a code then fits one byte.
_POWERS_OF_TEN = np.array([float(10**k) for k in range(23)])  # those that float64 holds exactly


class _BinEnds(Protocol):
    """Looks up the least value of bins, or the greatest."""

    def at(self, feature: Array, code: Array) -> Array:
        """Return that end of bin `code` of `feature`, for each pair. Features must be ordered."""


class TabulatedEnds(NamedTuple):
    """The ends of bins, held in a rectangular table."""

    values: Array  # (features, bins)

    def at(self, feature: Array, code: Array) -> Array:
        return self.values[feature, code]


class Bins(NamedTuple):
    """The codes of a table, and the range of values in each bin."""

    table: Binned
    low: _BinEnds  # the least value in each bin
    high: _BinEnds  # the greatest value in each bin
    powers_of_ten: Array  # (23,) sent to the device only once, because each transfer waits for it

    @classmethod
    def of(cls, table: Binned, low: _BinEnds, high: _BinEnds) -> "Bins":
        return cls(table, low, high, place_of(table.codes).asarray(_POWERS_OF_TEN))

    def with_lower_ends(self) -> "Bins":
        """Add each bin's least value to the table, which the search needs to draw thresholds."""
        place = place_of(self.table.codes)
        first_bins = segment_bounds(self.table.n_bins)
        feature = segment_ids(self.table.n_bins)
        code = place.arange(feature.shape[0]) - first_bins[feature]
        lows = self.low.at(feature, place.xp.where(self.table.is_nominal[feature], 0, code))
        return self._replace(table=self.table._replace(first_bins=first_bins, lows=lows))

    def thresholds(
        self, feature: Array, last_left: Array, first_right: Array, share: Array | float = 0.5
    ) -> Array:
        """Return each split's threshold, `share` of the way across the gap between its sides.

        The threshold is NaN for a nominal feature, and infinite if only missing values go right.
        """
        xp = namespace(self.table.codes)
        only_missing_right = first_right == MISSING_BIN
        nominal = self.table.is_nominal[feature]
        below = xp.where(only_missing_right, 0.0, self.high.at(feature, last_left))
        above = xp.where(only_missing_right, 0.0, self.low.at(feature, first_right))
        between = _round_to_15_digits(
            below * (1 - share) + above * share, below, above, self.powers_of_ten
        )
        # Between adjacent floats the threshold rounds to one of them, and must not be the upper.
        # Adding 0.0 turns -0.0 into 0.0.
        between = xp.where((below <= between) & (between < above), between, below) + 0.0
        return xp.where(nominal, xp.nan, xp.where(only_missing_right, xp.inf, between))


def bin_counts(n_categories: Sequence[int], n_values: Sequence[int]) -> tuple[int, ...]:
    """Count each feature's bins: one for each category or value, and one for missing values."""
    return tuple(1 + (nominal or n) for nominal, n in zip(n_categories, n_values, strict=True))


def binned_table(codes: Array, n_bins: Sequence[int], n_categories: Sequence[int]) -> Binned:
    """Bundle (rows, features) codes with each feature's numbers of bins and categories."""
    place = place_of(codes)
    empty = place.zeros(0, place.xp.int64)
    no_positions = place.zeros(0, place.xp.int32)
    no_lists = no_positions, no_positions, place.zeros(0, codes.dtype)
    return Binned(
        codes=codes,
        n_bins=place.asarray(n_bins),
        is_nominal=place.asarray([n > 0 for n in n_categories]),
        width=max(n_bins),
        most_categories=max(n_categories) and max(n_categories) + 1,
        first_bins=empty,
        lows=place.zeros(0, place.widest_float),
        stored=Stored(empty, *no_lists, *no_lists),
    )


def code_dtype(place: Place, width: int) -> Any:
    """Return the narrowest dtype for the codes of `width` bins."""
    if width <= BYTE_BINS + 1:
        return place.xp.uint8
    return place.xp.int16 if width < 2**15 else place.xp.int32


def _round_to_15_digits(values: Array, low: Array, high: Array, powers: Array) -> Array:
    """Round each value to 15 digits, where that keeps it strictly between `low` and `high`.

    The threshold between 2.4 and 2.5 is then exactly the float that is written 2.45.
    """
    xp = namespace(values)
    if values.dtype != xp.float64:
        return values
    n_above = xp.searchsorted(powers[:-1] * 1e-7, xp.abs(values), side="right")
    scale = powers[powers.shape[0] - 1 - n_above]
    rounded = xp.round(values * scale) / scale
    return xp.where((low < rounded) & (rounded < high) & (scale < powers[-1]), rounded, values)
