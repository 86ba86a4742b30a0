"""The values of one input that a branch, or a whole path, lets through."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._data.schema import NOMINAL, Column
from ..._data.values import NANOSECONDS


class Interval(NamedTuple):
    """low < x <= high, where an ordinal category counts as its position."""

    low: float
    high: float
    missing: bool  # whether a missing value passes

    @property
    def is_empty(self) -> bool:
        return self.low >= self.high

    def intersect(self, other: "Interval") -> "Interval":
        low = max(self.low, other.low)
        high = min(self.high, other.high)
        return Interval(low, high, self.missing and other.missing)

    def as_subset(self, n_categories: int) -> "Subset":
        passes = (self.low < np.arange(n_categories)) & (np.arange(n_categories) <= self.high)
        return Subset(frozenset(np.flatnonzero(passes != self.missing).tolist()), self.missing)


class Subset(NamedTuple):
    """The listed categories; or, if missing values pass, all but those."""

    listed: frozenset[int]
    missing: bool

    def intersect(self, other: "Subset") -> "Subset":
        if self.missing and other.missing:
            return Subset(self.listed | other.listed, True)
        if self.missing:
            return Subset(other.listed - self.listed, False)
        kept = self.listed - other.listed if other.missing else self.listed & other.listed
        return Subset(kept, False)


Condition: TypeAlias = Interval | Subset


def branch(
    column: Column, threshold: float, listed: np.ndarray, missing_left: bool, *, left: bool
) -> Condition:
    """What goes to one side of a split."""
    missing = missing_left == left
    if column.kind == NOMINAL:
        return Subset(frozenset(listed.tolist()), missing)
    return Interval(*((-math.inf, threshold) if left else (threshold, math.inf)), missing)


def last_integer(threshold: float) -> int:
    """The largest integer that goes left. Beyond 2**53 integers are rounded before comparing."""
    if abs(threshold) < 2**53:
        return math.floor(threshold)
    midpoint = (int(threshold) + int(math.nextafter(threshold, math.inf))) // 2
    return midpoint if float(midpoint) <= threshold else midpoint - 1


def exact_number(threshold: float) -> str:
    """Text that floats and 64-bit integers compare with as they do with `threshold`."""
    if 2**53 <= abs(threshold) < 2**64:
        return str(last_integer(threshold))
    return repr(threshold).removesuffix(".0")


def first_time_beyond(column: Column, threshold: float) -> int:
    """In nanoseconds. Times are rounded down to their unit, so all before this one go left."""
    return (last_integer(threshold) + 1) * NANOSECONDS[column.unit]
