"""Clauses that open the outermost CASE. No row meets one: they raise, or they are passed over."""

import re

from ..._data.schema import QUANTITATIVE
from ..._data.values import DATES, ZONED_DATES
from .columns import SqlColumn
from .dialects import SQLITE, STANDARD, Dialect
from .literals import quoted

# MySQL and Spark read "name" as text. Neither knows a VARCHAR without a length, so both stop here.
_NOT_FOR_MYSQL_OR_SPARK = "WHEN CAST(NULL AS VARCHAR) = '' THEN NULL"
# A date's text begins with its year, unless PostgreSQL has another DateStyle. Then this raises.
_ONLY_WITH_ISO_DATES = (
    "WHEN CAST(SUBSTR(CAST(CAST('2001-02-03' AS DATE) AS VARCHAR), 1, 4) AS INTEGER) = 0 THEN NULL"
)
# Standard SQL compares dates as text, which in SQLite fails for a T or for an offset from UTC.
_SORTS_WRONGLY = "{0} GLOB '????-??-??T*' OR {0} GLOB '*:*[-+]??:??'"


def guards(columns: list[SqlColumn], dialect: Dialect) -> list[str]:
    if dialect is not STANDARD:
        return [
            _raise_if(test, column.column.name, message, dialect)
            for column in columns
            for test, message in column.faults
        ]
    if not columns:
        return []
    # SQLite reads "name" as text if there is no such column, but raises for `name`.
    names = [quoted(column.column.name, SQLITE.quote) for column in columns]
    for_sqlite = [f"WHEN NULL IN ({', '.join(names)}) THEN NULL"]
    for name, column in zip(names, columns, strict=True):
        has_clock = column.column.kind == QUANTITATIVE and column.column.unit != "day"
        if column.time == ZONED_DATES or (column.time == DATES and has_clock):
            test = f"({_SORTS_WRONGLY.format(name)}) AND {name} NOT GLOB '* *+00:00'"
            for_sqlite.append(_raise_if(test, column.column.name, "needs dialect=sqlite", SQLITE))
    for_dates = [_ONLY_WITH_ISO_DATES] * any(column.time == DATES for column in columns)
    return [_NOT_FOR_MYSQL_OR_SPARK, *for_dates, _only_in_sqlite(" ".join(for_sqlite))]


def _raise_if(test: str, name: str, message: str, dialect: Dialect) -> str:
    """The raising part reads the column, so that no planner evaluates it ahead of the test."""
    assert dialect.raises
    text = dialect.text(f"Column {name} {message}; found ")
    error = dialect.raises.format(quoted(name, dialect.quote), text)
    return f"WHEN CASE WHEN {test} THEN {error} END THEN NULL"


def _only_in_sqlite(clauses: str) -> str:
    """Put `clauses` in a nested comment, which SQLite alone ends at the first */.

    A name may itself hold /* or */. So enough comments are opened that no name can close them all,
    and those still open are closed behind a --, where SQLite does not look.
    """
    marks = re.findall(r"/\*|\*/", clauses)
    opening, closing = "/* " * (1 + marks.count("*/")), " */" * (1 + marks.count("/*"))
    return f"/* for SQLite {opening}*/ {clauses} --{closing}"
