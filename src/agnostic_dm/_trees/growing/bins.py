"""A table in bins, and the way from a split between two bins back to a threshold."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._arrays import Array, Place, namespace, place_of
from ..._arrays.segments import segment_bounds, segment_ids
from ..._engines.contract.tree_state import MISSING_BIN, Binned, Splits, Stored

BYTE_BINS = 255  # with the missing bin, one byte a value
_POWERS_OF_TEN = np.array([float(10**k) for k in range(23)])  # those that float64 holds exactly


class Ends(Protocol):
    def at(self, feature: Array, code: Array) -> Array:
        """One end of each of some bins of ordered features."""


class BinEnds(NamedTuple):
    values: Array  # (features, bins)

    def at(self, feature: Array, code: Array) -> Array:
        return self.values[feature, code]


class Bins(NamedTuple):
    table: Binned
    low: Ends  # the least value in each bin
    high: Ends  # the greatest
    powers_of_ten: Array  # sent to the device once, since that waits for it

    @classmethod
    def of(cls, table: Binned, low: Ends, high: Ends) -> "Bins":
        return cls(table, low, high, place_of(table.codes).asarray(_POWERS_OF_TEN))

    def with_lows(self) -> "Bins":
        """So that the search can draw thresholds."""
        place = place_of(self.table.codes)
        first_bins = segment_bounds(self.table.n_bins)
        feature = segment_ids(self.table.n_bins)
        code = place.arange(feature.shape[0]) - first_bins[feature]
        lows = self.low.at(feature, place.xp.where(self.table.is_nominal[feature], 0, code))
        return self._replace(table=self.table._replace(first_bins=first_bins, lows=lows))

    def thresholds(self, splits: Splits, share: Array | float = 0.5) -> Array:
        """So far across the gap between the two sides; infinite if only missing values go right."""
        xp = namespace(self.table.codes)
        apart = splits.first_right == MISSING_BIN
        nominal = self.table.is_nominal[splits.feature]
        below = xp.where(apart, 0.0, self.high.at(splits.feature, splits.last_left))
        above = xp.where(apart, 0.0, self.low.at(splits.feature, splits.first_right))
        between = _short_decimal(
            below * (1 - share) + above * share, below, above, self.powers_of_ten
        )
        # Between adjacent floats it rounds to one of them, and must not be the upper.
        between = xp.where((below <= between) & (between < above), between, below) + 0.0
        return xp.where(nominal, xp.nan, xp.where(apart, xp.inf, between))


def _short_decimal(values: Array, low: Array, high: Array, powers: Array) -> Array:
    """Rounded to 15 digits where that stays in range: between 2.4 and 2.5 lies 2.45, to the bit."""
    xp = namespace(values)
    if values.dtype != xp.float64:
        return values
    n_above = xp.searchsorted(powers[:-1] * 1e-7, xp.abs(values), side="right")
    scale = powers[powers.shape[0] - 1 - n_above]
    rounded = xp.round(values * scale) / scale
    return xp.where((low < rounded) & (rounded < high) & (scale < powers[-1]), rounded, values)


def code_dtype(place: Place, width: int) -> Any:
    if width <= BYTE_BINS + 1:
        return place.xp.uint8
    return place.xp.int16 if width < 2**15 else place.xp.int32


def binned_table(codes: Array, n_bins: Sequence[int], n_categories: Sequence[int]) -> Binned:
    place = place_of(codes)
    none = place.zeros(0, place.xp.int64)
    return Binned(
        codes=codes,
        n_bins=place.asarray(n_bins),
        is_nominal=place.asarray([n > 0 for n in n_categories]),
        width=max(n_bins),
        most_categories=max(n_categories) and max(n_categories) + 1,
        first_bins=none,
        lows=place.zeros(0, place.widest_float),
        stored=Stored(none, none, none),
    )
