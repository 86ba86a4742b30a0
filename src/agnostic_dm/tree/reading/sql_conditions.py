"""One side of a split as a condition in SQL, whatever type the table gives the column.

A comparison with NULL is not true, so NULL fails unless it is named.
"""

import math
import sys

from ..._data.schema import ORDINAL, Column
from ..._data.values import DATES, DURATIONS, NANOSECONDS, time_text
from ..._runtime.forks import cached_property
from .conditions import Condition, Interval, Subset, first_time_beyond
from .sql_values import are_local_times, double, literal, quoted, spellings

# Converting a duration to seconds may err by this many units in the last place.
_ULPS_OF_SECONDS = 4


def _seconds_since_1970(text: str) -> str:
    """From ISO text, since databases share no function for it. A year starts in March."""
    padded = f"CASE WHEN LENGTH({text}) = 10 THEN {text} || ' 00:00:00' ELSE {text} END"

    def field(start: int, length: int, of: str = text) -> str:
        return f"CAST(SUBSTR({of}, {start}, {length}) AS DOUBLE PRECISION)"

    is_early = f"CASE WHEN {field(6, 2)} < 3 THEN 1 ELSE 0 END"
    year, month = f"({field(1, 4)} - {is_early})", f"({field(6, 2)} - 3 + 12 * {is_early})"
    # Rounded down with ROUND, since not every build of SQLite has FLOOR.
    leap_days = "{} - {} + {}".format(*(f"ROUND({year} / {n} - 0.499e0)" for n in (4, 100, 400)))
    days = f"365 * {year} + {leap_days} + ROUND(30.6e0 * {month}) + {field(9, 2)} - 719469"
    clock = f"3600 * {field(12, 2, padded)} + 60 * {field(15, 2, padded)} + {field(18, 12, padded)}"
    return f"(86400 * ({days}) + ({clock}))"


class SqlColumn:
    def __init__(self, column: Column) -> None:
        self.column = column

    @cached_property
    def name(self) -> str:
        if not self.column.name:
            raise ValueError("A column has no name, which SQL needs. Pass feature_names.")
        return quoted(self.column.name, '"')

    @property
    def as_double(self) -> str:
        """As `predict` compares numbers. Otherwise a bound would be rounded to float32."""
        return f"CAST({self.name} AS DOUBLE PRECISION)"

    @property
    def as_text(self) -> str:
        """Times in ISO form sort as text. Otherwise a literal would be rounded to their unit."""
        return f"CAST({self.name} AS VARCHAR)"

    @cached_property
    def in_units(self) -> str:
        """The number that the model takes for a quantitative column."""
        column = self.column
        if column.time is None:
            return self.as_double
        if column.time not in (DATES, DURATIONS):
            raise ValueError(
                f"Column {column.name!r} holds dates with a zone, which databases share no way to "
                "turn into numbers. Fit on them without the zone, as UTC."
            )
        seconds = self.name if column.time == DURATIONS else _seconds_since_1970(self.as_text)
        per_second = double(float(NANOSECONDS["s"]))
        return f"({seconds} * {per_second} / {double(float(NANOSECONDS[column.unit]))})"

    def is_level(self, code: int) -> str:
        return self._in_subset(Subset(frozenset([code]), missing=False))

    def meets(self, condition: Condition) -> str:
        if self.column.kind == ORDINAL and isinstance(condition, Interval):
            condition = condition.as_subset(len(self.column.categories))
        if isinstance(condition, Subset):
            test = self._in_subset(condition)
        elif self.column.time in (None, DURATIONS):
            test = self._number_in(condition)
        elif condition.is_empty:
            return f"{self.name} IS NULL"
        else:
            test = self._date_in(condition)
        return f"({test} OR {self.name} IS NULL)" if condition.missing else test

    def _in_subset(self, subset: Subset) -> str:
        operand, literals = self._levels
        listed = ", ".join(literals[code] for code in sorted(subset.listed))
        return f"{operand} {'NOT IN' if subset.missing else 'IN'} ({listed})"

    @cached_property
    def _levels(self) -> tuple[str, list[str]]:
        """What to compare with the levels, and each level's literals."""
        levels = self.column.categories
        if not self.column.takes_numbers:
            literals = [", ".join(map(literal, texts)) for texts in spellings(levels)]
            return self.as_text if are_local_times(levels) else self.name, literals
        are_booleans = all(isinstance(level, bool) for level in levels)
        are_integers = all(isinstance(level, int) and -(2**63) <= level < 2**64 for level in levels)
        would_merge = are_integers and any(abs(int(level)) >= 2**53 for level in levels)
        if are_booleans or would_merge:
            return self.name, list(map(literal, levels))
        return self.as_double, [double(float(level)) for level in levels]

    def _number_in(self, interval: Interval) -> str:
        """Where a database has NaN, it lies above every number, and its negative does too.

        So NaN fails every < and passes every >. Negating both sides sends it the way of NULL.
        """
        is_left = interval.low == -math.inf
        bound = self._number_bound(interval.high if is_left else interval.low)
        # Polars would cast a duration that was not converted to seconds, where it should refuse.
        operand = self.name if self.column.time else self.as_double
        if is_left != interval.missing:
            return f"{operand} {'<=' if is_left else '>'} {double(bound)}"
        return f"-{operand} {'>=' if is_left else '<'} {double(0.0 - bound)}"

    def _number_bound(self, threshold: float) -> float:
        if threshold == math.inf:
            return sys.float_info.max
        if self.column.time is None:
            return threshold
        # Rows lie on the first duration beyond the threshold, so the bound stays clear of it.
        seconds = first_time_beyond(self.column, threshold) / NANOSECONDS["s"]
        return seconds - max(0.5 / NANOSECONDS["s"], _ULPS_OF_SECONDS * math.ulp(seconds))

    def _date_in(self, interval: Interval) -> str:
        is_left = interval.low == -math.inf
        threshold = interval.high if is_left else interval.low
        if threshold == math.inf:
            return f"{self.name} IS NOT NULL"
        nanoseconds = first_time_beyond(self.column, threshold)
        text = time_text(nanoseconds, self.column.time or DATES)
        fits_every_unit = nanoseconds % NANOSECONDS["day"] == 0 and abs(nanoseconds) < 2**63
        operand = self.name
        if self.column.time == DATES and not fits_every_unit:
            operand = self.as_text
            text = text.rstrip("0") if "." in text else text  # so that no spelling sorts before it
        return f"{operand} {'<' if is_left else '>='} {literal(text)}"
