"""One column of a frame, in a form that depends neither on its library nor on its dtype."""

import datetime as dt
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from .._arrays import is_array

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


class Values(NamedTuple):
    name: str  # as errors call it
    missing: np.ndarray  # (rows,) bool
    content: Numbers | Times | Labels


def is_frame(value: Any) -> bool:
    if is_array(value):  # far quicker to find out
        return False
    return nw.dependencies.is_into_dataframe(value) or nw.dependencies.is_polars_lazyframe(value)


def is_series(value: Any) -> bool:
    return not is_array(value) and nw.dependencies.is_into_series(value)


def series_by_name(argument: str, frame: Any) -> dict[str, Any]:
    """A frame's columns, not yet read. A series counts as a frame of one column."""
    if is_series(frame):
        return {"": nw.from_native(frame, series_only=True)}
    if nw.dependencies.is_polars_lazyframe(frame):
        raise TypeError(f"{argument} is a lazy frame. Pass {argument}.collect().")
    try:
        columns = list(nw.from_native(frame, eager_only=True).iter_columns())
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{argument} repeats a column name; rename one. {error}") from error
    by_name = {str(series.name): series for series in columns}
    if len(by_name) < len(columns):
        raise ValueError(f"{argument} has column names that read the same as text; rename one.")
    return by_name


def read_series(name: str, series: Any) -> Values:
    dtype = series.dtype
    if dtype == nw.Object and series.implementation.is_polars():  # It does not look into objects.
        missing = null_flags(series.to_list())
        return Values(name, missing, _objects(name, list(compress(series.to_list(), ~missing))))
    missing = np.array(series.is_null().to_numpy(), bool)
    present = series.drop_nulls() if missing.any() else series
    content: Numbers | Times | Labels
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such integers.
        content = _objects(name, present.to_list())
    elif dtype.is_float() or dtype.is_integer():
        content = Numbers(np.asarray(present.to_numpy()))
    elif dtype == nw.Date:
        content = _times(present.to_numpy().astype("datetime64[D]"), DATES)
    elif dtype == nw.Datetime and dtype.time_zone is not None:
        in_utc = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        content = _times(in_utc.to_numpy(), ZONED_DATES)
    elif dtype in (nw.Datetime, nw.Duration):
        content = _times(present.to_numpy(), DATES if dtype == nw.Datetime else DURATIONS)
    elif dtype in (nw.Categorical, nw.Enum):
        content = _categories(name, present)
    else:
        content = _objects(name, present.to_list())
    if isinstance(content, Numbers) and (is_nan := content.values != content.values).any():
        missing[~missing] = is_nan  # Polars and Arrow tell NaN from null.
        content = Numbers(content.values[~is_nan])
    return Values(name, missing, content)


def null_flags(items: list[Any]) -> np.ndarray:
    """Which objects are None, NaN, NaT or pandas' NA."""
    not_available = getattr(nw.dependencies.get_pandas(), "NA", None)
    return np.array([v is None or v is not_available or _is_nan(v) for v in items], bool)


def _is_nan(item: Any) -> bool:
    return isinstance(item, Real | Decimal | dt.date | np.datetime64) and bool(item != item)


def _times(values: np.ndarray, meaning: str) -> Times:
    unit = np.datetime_data(values.dtype)[0]
    return Times(values.astype(np.int64), "day" if unit == "D" else unit, meaning)


def _categories(name: str, series: Any) -> Labels:
    native = series.to_native()
    if series.implementation.is_pandas_like() and hasattr(native, "cat"):
        declared = native.cat.categories.tolist()
        ordered = bool(native.cat.ordered)
        return Labels(_as_categories(name, declared), native.cat.codes.to_numpy(), ordered, True)
    declared = _declared_order(series)
    categories, codes = factorize(series.to_list(), declared)
    return Labels(
        _as_categories(name, categories), codes, declared is not None, declared is not None
    )


def _declared_order(series: Any) -> list[Any] | None:
    """The categories of an Enum or of an ordered Arrow dictionary, which pandas may also hold."""
    if series.dtype == nw.Enum:
        return list(series.dtype.categories)
    if series.implementation.is_polars():
        return None  # Its categories are shared among columns, in no order that a user chose.
    arrow = series.to_arrow()
    if not arrow.type.ordered:
        return None
    chunks = getattr(arrow, "chunks", [arrow])
    return list(
        dict.fromkeys(category for part in chunks for category in part.dictionary.to_pylist())
    )


def _as_categories(name: str, categories: list[Any]) -> list[Category]:
    if categories and isinstance(categories[0], dt.date | dt.timedelta):
        # Spelt as in a plain column of these times, so that the two match at prediction.
        times = as_labels(_objects(name, categories))
        return [times.categories[code] for code in times.codes]
    categories = list(map(as_category, categories))
    if len({isinstance(category, str) for category in categories}) > 1:
        raise _mixed(name, set(map(type, categories)))
    return categories


def _objects(name: str, items: list[Any]) -> Numbers | Times | Labels:
    types = set(map(type, items))

    def all_are(kind: Any) -> bool:
        return all(issubclass(found, kind) for found in types)

    if all_are(str) or all_are(bool | np.bool_):
        categories, codes = factorize(items)
        return Labels(list(map(as_category, categories)), codes)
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
        raise _mixed(name, types)
    raise TypeError(
        f"{name} holds values of type {types.pop().__name__}. Drop it, or convert it to numbers, "
        "dates, durations, text or booleans."
    )


def _object_times(items: list[Any], meaning: str) -> Times:
    """In nanoseconds, unless a far time, such as the year 9999 for "never", would overflow."""
    kind = "m8" if meaning == DURATIONS else "M8"
    coarse = _times(np.array(items, f"{kind}[us]"), meaning)
    if np.abs(coarse.ticks).max() >= 2**63 // NANOSECONDS["us"]:
        return coarse
    # NumPy drops the nanoseconds of pandas' own scalars.
    return _times(np.array([getattr(item, "asm8", item) for item in items], f"{kind}[ns]"), meaning)


def _mixed(name: str, types: set[type]) -> ValueError:
    found = " and ".join(sorted(kind.__name__ for kind in types))
    return ValueError(f"{name} mixes types: {found}. Convert it to one type.")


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
    if isinstance(value, Real | Decimal):
        return int(value) if value % 1 == 0 else float(value)  # type: ignore[arg-type]
    return str.__str__(value) if isinstance(value, str) else str(value)


def as_labels(content: Numbers | Times | Labels) -> Labels:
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


def plain_array(argument: str, table: Any) -> np.ndarray:
    """A series or frame of targets or weights, with NaN or None for null."""
    columns = []
    for name, series in series_by_name(argument, table).items():
        _, missing, content = read_series(
            f"Column {name!r} of {argument}" if name else argument, series
        )
        if isinstance(content, Times):
            kind = "m8" if content.meaning == DURATIONS else "M8"
            present = content.ticks.astype(f"{kind}[{content.unit.replace('day', 'D')}]")
        elif isinstance(content, Labels):
            is_text = any(isinstance(category, str) for category in content.categories)
            present = np.array(content.categories, object if is_text else None)[content.codes]
        else:
            present = content.values
        column = present
        if missing.any():
            column = np.full(
                len(missing), np.nan, float if present.dtype.kind in "biuf" else object
            )
            column[~missing] = present
        columns.append(column)
    return columns[0] if is_series(table) else np.array(columns).T
