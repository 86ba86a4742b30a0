"""One column in SQL: its value as the model takes it, and the two sides of a split on it.

A comparison with NULL is not true, so NULL fails unless it is named.
"""

import math
import sys

from ..._data.schema import ORDINAL, QUANTITATIVE, Column
from ..._data.values import DATES, DURATIONS, NANOSECONDS, ZONED_DATES, time_text
from ..._runtime.forks import cached_property
from ..._trees.reading.conditions import Condition, Interval, Subset, first_time_beyond
from .dialects import Dialect, double, quoted
from .spellings import kind_of_times, nanoseconds_since_1970, spellings

# Converting a duration to seconds may err by this many units in the last place.
_ULPS_OF_SECONDS = 4


class SqlColumn:
    """Writes the SQL for one input column in one dialect."""

    def __init__(self, column: Column, dialect: Dialect, booleans: tuple[str, str]) -> None:
        self.column = column
        self.dialect = dialect
        self.booleans = booleans  # how to write False and True
        self.name = quoted(column.name, dialect.quote)
        # Numbers are compared as `predict` does. Otherwise a bound would be rounded to float32.
        self.as_double = dialect.as_double.format(self.name)
        self.time = column.time
        if column.kind != QUANTITATIVE and not column.takes_numbers:
            self.time = kind_of_times(column.categories)
        counts = {DATES: dialect.local_nanoseconds, ZONED_DATES: dialect.zoned_nanoseconds}
        count = counts.get(self.time or "")
        self.nanoseconds = count and count.format(self.name)

    @property
    def faults(self) -> list[tuple[str, str]]:
        """Conditions under which the database would misread a value, each with its message."""
        dialect, is_quantitative = self.dialect, self.column.kind == QUANTITATIVE
        found = []
        if self.column.takes_numbers or (self.time == DURATIONS and is_quantitative):
            found.append((dialect.is_no_number, "must hold numbers"))
        if self.time == DURATIONS and is_quantitative:
            found.append((dialect.is_integer, "must hold seconds as floats, not integer ticks"))
        elif self.time == DURATIONS and dialect.is_integer:
            is_no_text = f"({dialect.is_integer}) OR {dialect.as_text} LIKE '%:%'"
            found.append((is_no_text, "must hold durations as text, such as 2 days"))
        elif self.time == ZONED_DATES or (self.time == DATES and is_quantitative):
            found.append((dialect.is_no_date, "must hold dates"))
        if self.time == ZONED_DATES:
            found.append((dialect.is_in_unknown_zone, "needs a session in UTC"))
        return [(test.format(self.name), message) for test, message in found if test]

    @cached_property
    def in_units(self) -> str:
        """The number that a linear model takes for a quantitative column; NULL if not finite."""
        number = self.as_double
        if self.time is not None:
            number = f"({self._float_nanoseconds} / {double(float(NANOSECONDS[self.column.unit]))})"
        if self.time in (DATES, ZONED_DATES):
            return number
        return f"CASE WHEN ABS({number}) <= {double(sys.float_info.max)} THEN {number} END"

    @property
    def _float_nanoseconds(self) -> str:
        if self.nanoseconds:
            return self.dialect.as_double.format(self.nanoseconds)
        if self.time == ZONED_DATES:
            raise ValueError(
                f"Column {self.column.name!r} holds dates with a zone, which databases share no "
                "way to turn into numbers. Pass dialect=, or fit on them without the zone, as UTC."
            )
        if self.time == DURATIONS:
            return f"{self.name} * 1e9"
        return f"{_seconds_since_1970(self.dialect.as_iso_text.format(self.name))} * 1e9"

    def is_level(self, code: int) -> str:
        """Write the test that the column holds the level with this code."""
        return self._in_subset(Subset(frozenset([code]), missing=False))

    def meets(self, condition: Condition) -> str:
        """Write the test that the column meets one side of a split."""
        if self.column.kind == ORDINAL and isinstance(condition, Interval):
            condition = condition.as_subset(len(self.column.categories))
        if isinstance(condition, Subset):
            test = self._in_subset(condition)
        elif self.time in (None, DURATIONS):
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
        """The expression to compare with the levels, and each level's literals."""
        levels, dialect = self.column.categories, self.dialect
        if self.time == ZONED_DATES and self.nanoseconds:
            return self.nanoseconds, [str(nanoseconds_since_1970(str(level))) for level in levels]
        if not self.column.takes_numbers:
            # As a date, a literal would be rounded to the column's unit. So they meet as text.
            operand = dialect.as_iso_text if self.time == DATES else dialect.as_text
            literals = [", ".join(map(dialect.text, texts)) for texts in spellings(levels)]
            return operand.format(self.name), literals
        if all(isinstance(level, bool) for level in levels):
            return self.name, [self.booleans[bool(level)] for level in levels]
        are_integers = all(isinstance(level, int) and -(2**63) <= level < 2**64 for level in levels)
        if are_integers and any(abs(int(level)) >= 2**53 for level in levels):
            return self.name, [str(int(level)) for level in levels]  # As floats they would merge.
        return self.as_double, [dialect.number(float(level)) for level in levels]

    def _number_in(self, interval: Interval) -> str:
        """Write a comparison with a threshold, in which NaN goes the way of NULL.

        Where a database has NaN, it lies above every number, and so does its negative. So NaN fails
        every < and passes every >, and negating both sides reverses where it goes.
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
        sign = "<" if is_left else ">="
        if self.nanoseconds:
            return f"{self.nanoseconds} {sign} {nanoseconds}"
        text = time_text(nanoseconds, self.time or DATES)
        fits_every_unit = nanoseconds % NANOSECONDS["day"] == 0 and abs(nanoseconds) < 2**63
        operand = self.name
        if self.time == DATES and not fits_every_unit:
            # ISO text sorts as the times do, and is not rounded to the column's unit.
            operand = self.dialect.as_iso_text.format(self.name)
            text = text.rstrip("0") if "." in text else text  # so that no spelling sorts before it
        return f"{operand} {sign} {quoted(text)}"


def _seconds_since_1970(text: str) -> str:
    """Write the seconds since 1970 of an ISO date's text. Standard SQL has no such function.

    Years are counted from March, so that the leap day comes last.
    """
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
