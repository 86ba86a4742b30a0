"""One column's values in a form that depends neither on their library nor on their dtype.

A column becomes `Values`: flags for its nulls, and the other values as `Numbers`, `Times` or
`Labels`. So a pandas column, a Polars column and a list of the same values give the same model.
"""

import datetime as dt
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

Category: TypeAlias = str | bool | int | float

NANOSECONDS = {"day": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
DATES, ZONED_DATES, DURATIONS = "dates", "dates with a time zone", "durations"

# Text that a person would read as a number or a date, even if `float` does not.
NUMBER_TEXT = re.compile(
    r"\s*[-+]?[$€£]?\s?(\d{1,3}([,. ']\d{3})+|\d*)([.,]\d+|(?<=\d)\.?)(e[-+]?\d+)?\s?%?\s*", re.I
)
DATE_TEXT = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T].*)?"
)


class Numbers(NamedTuple):
    values: np.ndarray  # one for each row that is not null, as in the other two forms


class Times(NamedTuple):
    ticks: np.ndarray  # int64; dates count from the start of 1970, in UTC if they have a zone
    unit: str  # a key of NANOSECONDS
    meaning: str  # DATES, ZONED_DATES or DURATIONS


class Labels(NamedTuple):
    categories: list[Category]  # some may not occur
    codes: np.ndarray  # positions in `categories`
    ordered: bool = False  # whether the dtype says that the order of `categories` has a meaning
    declared: bool = False  # whether a user chose that order, with or without a meaning
    is_plain: bool = False  # whether they are text or booleans that nobody made categories


Content: TypeAlias = Numbers | Times | Labels


class Values(NamedTuple):
    name: str  # what error messages call the column
    missing: np.ndarray  # (rows,) bool
    content: Content


def read_objects(name: str, items: list[Any]) -> Values:
    """Read a list of Python objects as one column."""
    missing = null_flags(items)
    return Values(name, missing, content_of(name, list(compress(items, ~missing))))


def content_of(name: str, items: list[Any]) -> Content:
    """Read objects that are not null as numbers, times or labels, according to their types."""
    types = set(map(type, items))

    def all_are(kind: Any) -> bool:
        return all(issubclass(found, kind) for found in types)

    if all_are(str) or all_are(bool | np.bool_):
        categories, codes = factorize(items)
        return Labels(list(map(as_category, categories)), codes, is_plain=True)
    if all(map(is_interval, items)):
        intervals, codes = factorize(items, sorted(set(items)))
        return Labels(list(map(as_category, intervals)), codes, ordered=True, declared=True)
    if all(_is_pandas(item, "Period") for item in items):  # A period counts as its first moment.
        periods, codes = factorize(items)
        starts = _object_times([period.start_time for period in periods], DATES)
        return starts._replace(ticks=starts.ticks[codes])
    if all_are(dt.timedelta | np.timedelta64):
        return _object_times(items, DURATIONS)
    if all_are(Real | Decimal) and bool not in types:
        numbers = np.array(items)
        if numbers.dtype == object:  # Through Decimal, a huge integer becomes infinity.
            numbers = np.array([float(Decimal(v) if isinstance(v, int) else v) for v in items])
        return Numbers(numbers)
    if all_are(dt.date | np.datetime64):
        zoned = {getattr(item, "tzinfo", None) is not None for item in items}
        if len(zoned) > 1:
            raise ValueError(f"{name} mixes dates with and without a time zone. Give all a zone.")
        if True in zoned:
            items = [item.astimezone(dt.UTC).replace(tzinfo=None) for item in items]
        return _object_times(items, ZONED_DATES if True in zoned else DATES)
    if len(types) > 1:
        raise _mixed(name, items)
    raise TypeError(
        f"{name} holds values of type {types.pop().__name__}. Drop it, or convert it to numbers, "
        "dates, durations, text or booleans."
    )


def _object_times(items: list[Any], meaning: str) -> Times:
    """Count in nanoseconds, or in microseconds if a far time such as the year 9999 overflows."""
    kind = "m8" if meaning == DURATIONS else "M8"
    coarse = as_times(np.array(items, f"{kind}[us]"), meaning)
    if np.abs(coarse.ticks).max() >= 2**63 // NANOSECONDS["us"]:
        return coarse
    # NumPy drops the nanoseconds of pandas' own scalars.
    return as_times(
        np.array([getattr(item, "asm8", item) for item in items], f"{kind}[ns]"), meaning
    )


def _mixed(name: str, items: list[Any]) -> ValueError:
    """Return the error for a column of mixed types, quoting the cell most likely at fault."""
    counts = Counter(type(item).__name__ for item in items)
    odd = min(items, key=lambda item: counts[type(item).__name__])
    # Where most cells are numbers, or spell them, the fault is a cell that does not.
    words = list(unreadable_numbers(items))
    if 0 < 2 * len(words) <= len(items) and any(isinstance(item, Real) for item in items):
        odd = words[0]
    found = " and ".join(sorted(counts))
    return ValueError(f"{name} mixes types: {found}, such as {odd!r}. Convert it to one type.")


def read_numbers(name: str, value: Any) -> np.ndarray:
    """Convert a list or a NumPy array to numbers in native byte order, with NaN for nulls."""
    if value is None:
        raise ValueError(f"{name} must be an array of numbers; got None.")
    if isinstance(value, dict):
        raise TypeError(f"{name} is a dict. Pass an array, or a pandas or Polars frame.")
    try:
        if np.ma.is_masked(value):
            value = value.astype(np.float64).filled(np.nan)
        array = np.asarray(value)
        if array.dtype == object or array.dtype == np.longdouble:
            array = _as_float64(array)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biufc":
        is_text = array.dtype.kind in "UT" and array.size
        cell = f", with text such as {odd_text(array.ravel().tolist())!r}" if is_text else ""
        raise ValueError(
            f"{name} must hold numbers; got dtype {array.dtype}{cell}. Convert it first."
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _as_float64(array: np.ndarray) -> np.ndarray:
    try:
        return array.astype(np.float64)
    except TypeError:  # Unlike None, pandas' nulls do not convert.
        is_null = null_flags(array.ravel().tolist()).reshape(array.shape)
        return np.where(is_null, np.nan, array).astype(np.float64)


def unreadable_numbers(items: Iterable[Any]) -> Iterator[str]:
    """Yield the texts that do not convert to a float."""
    for item in items:
        if isinstance(item, str):
            try:
                float(item)
            except ValueError:
                yield str(item)


def odd_text(texts: list[str], among_dates: bool = False) -> str:
    """Pick the cell to quote in a message: a word, else a malformed number, else the first."""
    if among_dates:
        return next((text for text in texts if not DATE_TEXT.fullmatch(text)), texts[0])
    unreadable = list(unreadable_numbers(texts)) or texts
    return next((text for text in unreadable if not NUMBER_TEXT.fullmatch(text)), unreadable[0])


def as_times(values: np.ndarray, meaning: str) -> Times:
    unit = np.datetime_data(values.dtype)[0]
    return Times(values.astype(np.int64), "day" if unit == "D" else unit, meaning)


def as_categories(name: str, distinct: list[Any]) -> list[Category]:
    """Turn a column's distinct values into categories, which are all text or all numbers."""
    if distinct and all(map(is_time, distinct)):
        # Spelt as in a plain column of these times, so that the two match at prediction.
        times = as_labels(content_of(name, distinct))
        return [times.categories[code] for code in times.codes]
    categories = list(map(as_category, distinct))
    if len({isinstance(category, str) for category in categories}) > 1:
        raise _mixed(name, distinct)
    return categories


def as_category(value: Any) -> Category:
    """Return a plain value that JSON can hold.

    A float such as 2.0 becomes an integer, because a null makes pandas turn integers into floats.
    """
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_time(value):
        return as_categories("", [value])[0]
    if isinstance(value, Real | Decimal):
        return int(value) if abs(value) != math.inf and value % 1 == 0 else float(value)  # type: ignore[arg-type]
    return str.__str__(value) if isinstance(value, str) else str(value)


def as_labels(content: Content) -> Labels:
    """Return the same values as the categories of a nominal column."""
    if isinstance(content, Labels):
        return content
    distinct, codes = np.unique(content[0], return_inverse=True)
    if isinstance(content, Numbers):
        return Labels(list(map(as_category, distinct.tolist())), codes)
    unit = NANOSECONDS[content.unit]
    return Labels([time_text(ticks * unit, content.meaning) for ticks in distinct.tolist()], codes)


def as_numpy(content: Content) -> np.ndarray:
    if isinstance(content, Times):
        kind = "m8" if content.meaning == DURATIONS else "M8"
        return content.ticks.astype(f"{kind}[{content.unit.replace('day', 'D')}]")
    if isinstance(content, Labels):
        is_text = any(isinstance(category, str) for category in content.categories)
        return np.array(content.categories, object if is_text else None)[content.codes]
    return content.values


def factorize(
    items: list[Any], categories: list[Any] | None = None
) -> tuple[list[Any], np.ndarray]:
    """Return the distinct items (or `categories`, if passed), and each item's position there."""
    categories = list(dict.fromkeys(items)) if categories is None else categories
    position = {category: code for code, category in enumerate(categories)}
    return categories, np.fromiter(map(position.__getitem__, items), np.int64, len(items))


def coarsest_unit(nanoseconds: int) -> str:
    return next(unit for unit, size in NANOSECONDS.items() if nanoseconds % size == 0)


def time_text(nanoseconds: int, meaning: str) -> str:
    """Write a date in ISO form or a duration with its unit, as briefly as is exact."""
    unit = coarsest_unit(nanoseconds)
    count = nanoseconds // NANOSECONDS[unit]
    if meaning == DURATIONS:
        return f"{count} {unit}{'s' * (unit == 'day' and abs(count) != 1)}"
    text = str(np.datetime64(count, "D" if unit == "day" else unit)).replace("T", " ")  # type: ignore[call-overload]
    return text if meaning == DATES else f"{text}{' 00:00:00' * (unit == 'day')}+00:00"


def _is_pandas(item: Any, kind: str) -> bool:
    return isinstance(item, getattr(nw.dependencies.get_pandas(), kind, ()))


def is_interval(item: Any) -> bool:
    return _is_pandas(item, "Interval")


def is_time(item: Any) -> bool:
    kinds = dt.date | dt.timedelta | np.datetime64 | np.timedelta64
    return isinstance(item, kinds) or _is_pandas(item, "Period")


def needs_an_object(item: Any) -> bool:
    """Return whether no NumPy dtype can hold `item`: a zoned time, an interval or a period."""
    is_zoned = isinstance(item, dt.datetime) and item.tzinfo is not None
    return is_zoned or is_interval(item) or _is_pandas(item, "Period")


def null_flags(items: list[Any]) -> np.ndarray:
    """Flag the objects that are None, NaN, NaT or pandas' NA."""
    not_available = getattr(nw.dependencies.get_pandas(), "NA", None)
    return np.array([v is None or v is not_available or _is_nan(v) for v in items], bool)


def _is_nan(item: Any) -> bool:
    return isinstance(item, Real | Decimal | dt.date | np.datetime64) and bool(item != item)
