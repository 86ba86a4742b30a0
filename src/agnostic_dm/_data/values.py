"""The one reader of values: their form here depends neither on their library nor on their dtype."""

import datetime as dt
import math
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
    name: str  # as errors call it
    missing: np.ndarray  # (rows,) bool
    content: Content


def read_objects(name: str, items: list[Any]) -> Values:
    missing = null_flags(items)
    return Values(name, missing, content_of(name, list(compress(items, ~missing))))


def _is_pandas(item: Any, kind: str) -> bool:
    return isinstance(item, getattr(nw.dependencies.get_pandas(), kind, ()))


def is_interval(item: Any) -> bool:
    return _is_pandas(item, "Interval")


def is_time(item: Any) -> bool:
    kinds = dt.date | dt.timedelta | np.datetime64 | np.timedelta64
    return isinstance(item, kinds) or _is_pandas(item, "Period")


def needs_an_object(item: Any) -> bool:
    """Whether no dtype of NumPy's could give it back."""
    is_zoned = isinstance(item, dt.datetime) and item.tzinfo is not None
    return is_zoned or is_interval(item) or _is_pandas(item, "Period")


def null_flags(items: list[Any]) -> np.ndarray:
    """Which objects are None, NaN, NaT or pandas' NA."""
    not_available = getattr(nw.dependencies.get_pandas(), "NA", None)
    return np.array([v is None or v is not_available or _is_nan(v) for v in items], bool)


def _is_nan(item: Any) -> bool:
    return isinstance(item, Real | Decimal | dt.date | np.datetime64) and bool(item != item)


def as_times(values: np.ndarray, meaning: str) -> Times:
    unit = np.datetime_data(values.dtype)[0]
    return Times(values.astype(np.int64), "day" if unit == "D" else unit, meaning)


def as_categories(name: str, distinct: list[Any]) -> list[Category]:
    if distinct and all(map(is_time, distinct)):
        # Spelt as in a plain column of these times, so that the two match at prediction.
        times = as_labels(content_of(name, distinct))
        return [times.categories[code] for code in times.codes]
    categories = list(map(as_category, distinct))
    if len({isinstance(category, str) for category in categories}) > 1:
        raise _mixed(name, distinct)
    return categories


def content_of(name: str, items: list[Any]) -> Content:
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
    """In nanoseconds, unless a far time, such as the year 9999 for "never", would overflow."""
    kind = "m8" if meaning == DURATIONS else "M8"
    coarse = as_times(np.array(items, f"{kind}[us]"), meaning)
    if np.abs(coarse.ticks).max() >= 2**63 // NANOSECONDS["us"]:
        return coarse
    # NumPy drops the nanoseconds of pandas' own scalars.
    return as_times(
        np.array([getattr(item, "asm8", item) for item in items], f"{kind}[ns]"), meaning
    )


def unreadable_numbers(items: Iterable[Any]) -> Iterator[str]:
    """Yield the texts that do not convert to a float."""
    for item in items:
        if isinstance(item, str):
            try:
                float(item)
            except ValueError:
                yield str(item)


def _mixed(name: str, items: list[Any]) -> ValueError:
    counts = Counter(type(item).__name__ for item in items)
    odd = min(items, key=lambda item: counts[type(item).__name__])
    # Where most cells are numbers, or spell them, the fault is a cell that does not.
    words = list(unreadable_numbers(items))
    if 0 < 2 * len(words) <= len(items) and any(isinstance(item, Real) for item in items):
        odd = words[0]
    found = " and ".join(sorted(counts))
    return ValueError(f"{name} mixes types: {found}, such as {odd!r}. Convert it to one type.")


def factorize(
    items: list[Any], categories: list[Any] | None = None
) -> tuple[list[Any], np.ndarray]:
    """The distinct items, unless given, and each item's position among them."""
    categories = list(dict.fromkeys(items)) if categories is None else categories
    position = {category: code for code, category in enumerate(categories)}
    return categories, np.fromiter(map(position.__getitem__, items), np.int64, len(items))


def as_category(value: Any) -> Category:
    """A plain value that JSON can hold. A whole float is an integer: nulls make pandas widen."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_time(value):
        return as_categories("", [value])[0]
    if isinstance(value, Real | Decimal):
        return int(value) if abs(value) != math.inf and value % 1 == 0 else float(value)  # type: ignore[arg-type]
    return str.__str__(value) if isinstance(value, str) else str(value)


def as_labels(content: Content) -> Labels:
    """The same values, as categories of a nominal column."""
    if isinstance(content, Labels):
        return content
    distinct, codes = np.unique(content[0], return_inverse=True)
    if isinstance(content, Numbers):
        return Labels(list(map(as_category, distinct.tolist())), codes)
    unit = NANOSECONDS[content.unit]
    return Labels([time_text(ticks * unit, content.meaning) for ticks in distinct.tolist()], codes)


def coarsest_unit(nanoseconds: int) -> str:
    return next(unit for unit, size in NANOSECONDS.items() if nanoseconds % size == 0)


def time_text(nanoseconds: int, meaning: str) -> str:
    """A date in ISO form or a duration with its unit, exact and as short as that allows."""
    unit = coarsest_unit(nanoseconds)
    count = nanoseconds // NANOSECONDS[unit]
    if meaning == DURATIONS:
        return f"{count} {unit}{'s' * (unit == 'day' and abs(count) != 1)}"
    text = str(np.datetime64(count, "D" if unit == "day" else unit)).replace("T", " ")  # type: ignore[call-overload]
    return text if meaning == DATES else f"{text}{' 00:00:00' * (unit == 'day')}+00:00"


def as_numpy(content: Content) -> np.ndarray:
    if isinstance(content, Times):
        kind = "m8" if content.meaning == DURATIONS else "M8"
        return content.ticks.astype(f"{kind}[{content.unit.replace('day', 'D')}]")
    if isinstance(content, Labels):
        is_text = any(isinstance(category, str) for category in content.categories)
        return np.array(content.categories, object if is_text else None)[content.codes]
    return content.values
