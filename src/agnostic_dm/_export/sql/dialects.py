"""All that differs between databases, and how numbers, texts and names are written for each.

In a template, {0} stands for a column or an argument. Texts and names are escaped so that no
content can end its token early.
"""

import math
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from fractions import Fraction

# Numbers, text and names as SQL tokens. Whatever a text holds, it cannot end its token early.

# SQLite rounds a literal twice, so one that lies midway between two doubles may go either way.
_SAFE_ULPS = Fraction(49, 100)
# Printable ASCII without the backslash, the quote and the $ of Spark's variables. No setting of a
# server or of a connection changes how such a text is read.
_HARMLESS = re.compile(r"[ -#%&(-\[\]-~]*")


def double(value: float) -> str:
    """Write a finite number with an exponent. DuckDB would convert a plain decimal inexactly."""
    text = repr(value).removesuffix(".0")
    gap_toward_zero = math.ulp(math.nextafter(value, 0))
    if abs(Fraction(text) - Fraction(value)) > _SAFE_ULPS * Fraction(gap_toward_zero):
        text = f"{value:.18g}"
    return text if "e" in text else f"{text}e0"


def quoted(text: str, quote: str = "'") -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Rename it and fit again.")
    return quote + text.replace(quote, 2 * quote) + quote


def _postgres_text(text: str) -> str:
    """Quote a text. An E string means the same under either `standard_conforming_strings`."""
    return "E" + quoted(text.replace("\\", "\\\\")) if "\\" in text else quoted(text)


def _mysql_text(text: str) -> str:
    return f"_utf8mb4'{text}'" if _HARMLESS.fullmatch(text) else f"_utf8mb4 {_as_bytes(text)}"


def _spark_text(text: str) -> str:
    return f"'{text}'" if _HARMLESS.fullmatch(text) else f"CAST({_as_bytes(text)} AS STRING)"


def _as_bytes(text: str) -> str:
    return f"X'{text.encode().hex()}'"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """One database's templates. The defaults are what SQLite, DuckDB and Polars all understand."""

    # Names and literals.
    quote: str = '"'
    name_key: Callable[[str], Hashable] = lambda name: name.encode().lower()  # equal for one column
    text: Callable[[str], str] = quoted
    double: str = "{0}"  # makes a literal with an exponent a float64
    infinity: str = "9e999"

    # A column's value.
    as_double: str = "CAST({0} AS DOUBLE PRECISION)"
    as_text: str = "{0}"  # equals only the same characters, whatever the column's collation
    as_iso_text: str = "CAST({0} AS VARCHAR)"  # of a date without a zone, or of a text
    # Exact nanoseconds since 1970. Without these two, dates are compared as text.
    local_nanoseconds: str | None = None
    zoned_nanoseconds: str | None = None

    # Conditions under which a value would be misread. None if the database raises by itself.
    is_no_number: str | None = None
    is_no_date: str | None = None
    is_in_unknown_zone: str | None = None
    is_integer: str | None = None
    raises: str | None = None  # a condition that ends the query with the message {1}

    # Arithmetic.
    greatest: str | None = None
    # Of the labels {0}, the first with the highest of the scores {1}. It is for databases that copy
    # the subject of a CASE to every WHEN, where `CASE GREATEST(...)` would take quadratic time.
    likeliest: str | None = None
    exp: str = "EXP({0})"  # for probabilities; it must not raise on overflow or underflow
    subquery: str | None = "SELECT {0}"  # None if one in FROM cannot see the row's columns

    def number(self, value: float) -> str:
        if math.isnan(value):
            return self.double.format("NULL")
        if math.isinf(value):
            return "-" * (value < 0) + self.infinity
        return self.double.format(double(value))


STANDARD = Dialect()
_CLAMPED_EXP = "EXP(LEAST(GREATEST({0}, -700), 700))"

# STRFTIME would round the fraction of a second, so it gets the text without the fraction.
_SQLITE_SECONDS = "STRFTIME('%s', SUBSTR({0}, 1, 19) || LTRIM(SUBSTR({0}, 20), '.0123456789'))"
_SQLITE_FRACTION = "CAST(ROUND(('0' || SUBSTR({0}, 20)) * 1e9) AS INTEGER)"
_SQLITE_NANOSECONDS = f"({_SQLITE_SECONDS} * 1000000000 + {_SQLITE_FRACTION})"
SQLITE = Dialect(
    quote="`",  # A name in double quotes is read as text if there is no such column.
    as_double="CAST({0} AS REAL)",
    as_text="{0} COLLATE BINARY",
    as_iso_text="{0} COLLATE BINARY",
    local_nanoseconds=_SQLITE_NANOSECONDS,
    zoned_nanoseconds=_SQLITE_NANOSECONDS,
    is_no_number="CAST({0} AS NUMERIC) <> {0}",
    is_no_date="{0} NOT GLOB '????-??-??*' OR ({0} IS NOT NULL AND JULIANDAY({0}) IS NULL)",
    is_integer="TYPEOF({0}) = 'integer'",
    raises="JSON_EXTRACT('0', {1} || {0})",
    greatest="MAX",
)

_DUCKDB_NANOSECONDS = "(CAST(EPOCH_US({0}) AS HUGEINT) * 1000)"
_DUCKDB = Dialect(
    as_text='CAST({0} AS VARCHAR) COLLATE "binary"',
    local_nanoseconds=(
        "CASE TYPEOF({0}) WHEN 'TIMESTAMP_NS' THEN EPOCH_NS({0}) "
        f"ELSE {_DUCKDB_NANOSECONDS} END"
    ),
    zoned_nanoseconds=_DUCKDB_NANOSECONDS,
    is_integer="TYPEOF({0}) = 'BIGINT' AND {0} IS NOT NULL",
    raises="ERROR(CONCAT({1}, {0}))",
    likeliest="[{0}][LIST_POSITION([{1}], COALESCE(LIST_MAX([{1}]), 0))]",  # NULL would be found.
)

_POSTGRES_NANOSECONDS = "(EXTRACT(EPOCH FROM {0}) * 1000000000)"
_POSTGRES = Dialect(
    name_key=lambda name: name.encode()[:63],
    text=_postgres_text,
    double="{0}::float8",
    infinity="'Infinity'::float8",
    as_text='CAST({0} AS TEXT) COLLATE "C"',
    # A cast to text follows DateStyle. JSON does not.
    as_iso_text=(
        "CASE PG_TYPEOF({0}) WHEN 'timestamp'::regtype "
        "THEN REPLACE(JSON_BUILD_ARRAY({0}) ->> 0, 'T', ' ') ELSE JSON_BUILD_ARRAY({0}) ->> 0 END"
    ),
    local_nanoseconds=_POSTGRES_NANOSECONDS,
    zoned_nanoseconds=_POSTGRES_NANOSECONDS,
    is_integer="PG_TYPEOF({0}) = 'bigint'::regtype",
    raises="CAST({1} || CAST({0} AS TEXT) AS BOOLEAN)",
    greatest="GREATEST",
    exp=_CLAMPED_EXP,
    subquery="SELECT {0} OFFSET 0",  # Otherwise the planner copies each value to all its uses.
)

_MYSQL_TEXT = "CAST(CONVERT({0} USING utf8mb4) AS BINARY)"
_MYSQL_NANOSECONDS = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) * 1000.0)"
_MYSQL = Dialect(
    quote="`",
    name_key=str.lower,
    text=_mysql_text,
    as_double="CAST({0} AS DOUBLE)",
    as_text=_MYSQL_TEXT,
    as_iso_text=_MYSQL_TEXT,
    local_nanoseconds=_MYSQL_NANOSECONDS,
    zoned_nanoseconds=_MYSQL_NANOSECONDS,
    is_no_number=(
        "CHARSET({0}) <> 'binary' "
        "AND {0} NOT REGEXP '^ *[-+]?([0-9]+[.]?|[.][0-9])[0-9]*([eE][-+]?[0-9]+)? *$'"
    ),
    is_no_date=f"{{0}} IS NOT NULL AND {_MYSQL_NANOSECONDS} IS NULL",
    # A TIMESTAMP is shown in the session's zone and a DATETIME is not. SQL cannot tell them apart.
    is_in_unknown_zone="CONVERT_TZ({0}, @@time_zone, '+00:00') <> CAST({0} AS DATETIME(6))",
    # The type of a dividend decides how many digits its quotient has.
    is_integer="CONCAT(({0} * 0 + 1) / 3) = CONCAT(1 / 3)",
    raises="EXP(710 + LENGTH(CONCAT({1}, {0})))",
    greatest="GREATEST",
    exp=_CLAMPED_EXP,
    subquery=None,
)

# TIMESTAMPDIFF would count in the session's zone, where some clock times do not exist.
_SPARK_SECONDS = "CAST(CAST({0} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01' AS DECIMAL(20, 6))"
_SPARK = Dialect(
    quote="`",
    name_key=str.lower,
    text=_spark_text,
    infinity="DOUBLE('Infinity')",
    as_double="CAST({0} AS DOUBLE)",
    as_text="CAST({0} AS STRING)",
    as_iso_text="CAST({0} AS STRING)",
    local_nanoseconds=f"({_SPARK_SECONDS} * 1000000000BD)",
    zoned_nanoseconds="(UNIX_MICROS({0}) * 1000BD)",
    is_integer="TYPEOF({0}) = 'bigint' AND {0} IS NOT NULL",
    raises="RAISE_ERROR({1} || CAST({0} AS STRING)) IS NULL",
    likeliest=(
        "GET(ARRAY({0}), INT(ARRAY_POSITION(ARRAY({1}), COALESCE(ARRAY_MAX(ARRAY({1})), 0))) - 1)"
    ),
    subquery=None,
)

DIALECTS = {
    None: STANDARD,
    "sqlite": SQLITE,
    "duckdb": _DUCKDB,
    "postgres": _POSTGRES,
    "mysql": _MYSQL,
    "spark": _SPARK,
}
