"""Reading pandas, Polars and Arrow frames and series, and arrays of objects, column by column.

A model's inputs become a `Table`, whose columns keep their kinds. Targets and weights become one
plain NumPy array.
"""

from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._arrays import is_array, is_sparse, to_numpy
from .matching import name_text
from .values import (
    DATES,
    DURATIONS,
    ZONED_DATES,
    Content,
    Labels,
    Numbers,
    Values,
    as_categories,
    as_numpy,
    as_times,
    content_of,
    factorize,
    is_interval,
    is_time,
    needs_an_object,
    odd_text,
    read_numbers,
    read_objects,
    unreadable_numbers,
)


class Table(NamedTuple):
    """A table's columns, each of which is converted only when `read` asks for it."""

    names: list[str]  # A name may repeat.
    named: bool  # whether they are a frame's, or made up for an array
    columns: list[Any]  # series, or lists of objects
    n_rows: int

    def read(self, index: int) -> Values:
        column = self.columns[index]
        read = read_objects if isinstance(column, list) else _read_series
        return read(f"Column {self.names[index]!r}", column)


def as_table(argument: str, X: Any, *, expects_text: bool = False) -> Table | None:
    """Return a `Table` for a frame, or for an array or list that holds more than numbers.

    Anything else gives None, and is to be read as a matrix of numbers. With `expects_text`, text
    stays text even if it spells numbers.
    """
    if is_sparse(X):
        return None
    if is_frame(X):
        return _frame_table(argument, X)
    if isinstance(X, list | tuple):
        with suppress(ValueError, TypeError, RuntimeError):  # `as_matrix` says what is wrong.
            X = X if np.asarray(X).dtype.kind in "biufc" else np.array(X, object)
    if not isinstance(X, np.ndarray) or X.ndim != 2 or X.dtype.kind not in "OUTMm":
        return None
    if not expects_text and X.dtype.kind not in "Mm" and _converts_to_numbers(X):
        return None
    return Table(array_names(X.shape[1]), False, list(map(list, X.T)), X.shape[0])


def _frame_table(argument: str, frame: Any) -> Table:
    if nw.dependencies.is_polars_lazyframe(frame):
        raise TypeError(f"{argument} is a lazy frame. Pass {argument}.collect().")
    names = None
    # Narwhals refuses a repeated name, which only matters if that column is used.
    if nw.dependencies.is_pandas_like_dataframe(frame) and not frame.columns.is_unique:
        names = list(frame.columns)
        frame = frame.set_axis(array_names(len(names)), axis=1)
    elif nw.dependencies.is_pyarrow_table(frame):
        names = frame.column_names
        frame = frame.rename_columns(array_names(len(names)))
    columns = list(nw.from_native(frame, eager_only=True).iter_columns())
    names = names or [series.name for series in columns]
    return Table(list(map(name_text, names)), True, columns, len(frame))


def _converts_to_numbers(X: np.ndarray) -> bool:
    """Return whether `X` has no times, no intervals, and no text but such as spells a number.

    Objects that no column can hold pass here, and raise when they are converted.
    """
    items = X.ravel().tolist()
    one_of_each_type = {type(item): item for item in items}.values()
    if any(is_time(item) or is_interval(item) for item in one_of_each_type):
        return False
    try:
        np.array([item for item in items if isinstance(item, str)], np.float64)
    except ValueError:
        return False
    return True


def array_names(n_columns: int) -> list[str]:
    return [f"x{index}" for index in range(n_columns)]


def is_frame(value: Any) -> bool:
    if is_array(value):  # far quicker to find out
        return False
    return nw.dependencies.is_into_dataframe(value) or nw.dependencies.is_polars_lazyframe(value)


def is_series(value: Any) -> bool:
    return not is_array(value) and nw.dependencies.is_into_series(value)


def is_dask_frame(value: Any) -> bool:
    return not is_array(value) and nw.dependencies.is_dask_dataframe(value)


def read_list(name: str, values: Any) -> Values:
    """Read a series, a 1-D array or any other collection as one column."""
    if is_series(values):
        return _read_series(name, nw.from_native(values, series_only=True))
    if isinstance(values, str | bytes):
        raise TypeError(f"{name} is one text, where a list of values is needed.")
    return read_objects(name, list(to_numpy(values) if is_array(values) else values))


def _read_series(name: str, series: Any) -> Values:
    dtype = series.dtype
    if dtype == nw.Object and series.implementation.is_polars():  # It does not look into objects.
        return read_objects(name, series.to_list())
    missing = np.array(series.is_null().to_numpy(), bool)
    present = series.drop_nulls() if missing.any() else series
    content: Content
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such integers.
        content = content_of(name, present.to_list())
    elif dtype.is_float() or dtype.is_integer():
        content = Numbers(np.asarray(present.to_numpy()))
    elif dtype == nw.Date:
        content = as_times(present.to_numpy().astype("datetime64[D]"), DATES)
    elif dtype == nw.Datetime and dtype.time_zone is not None:
        in_utc = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        content = as_times(in_utc.to_numpy(), ZONED_DATES)
    elif dtype in (nw.Datetime, nw.Duration):
        content = as_times(present.to_numpy(), DATES if dtype == nw.Datetime else DURATIONS)
    elif dtype in (nw.Categorical, nw.Enum):
        content = _categories(name, present)
    else:
        content = content_of(name, present.to_list())
    if isinstance(content, Numbers) and (is_nan := content.values != content.values).any():
        missing[~missing] = is_nan  # Polars and Arrow tell NaN from null.
        content = Numbers(content.values[~is_nan])
    return Values(name, missing, content)


def _categories(name: str, series: Any) -> Labels:
    native = series.to_native()
    if series.implementation.is_pandas_like() and hasattr(native, "cat"):
        categories = as_categories(name, native.cat.categories.tolist())
        return Labels(categories, native.cat.codes.to_numpy(), bool(native.cat.ordered), True)
    declared = _declared_order(series)
    categories, codes = factorize(series.to_list(), declared)
    is_declared = declared is not None
    return Labels(as_categories(name, categories), codes, is_declared, is_declared)


def _declared_order(series: Any) -> list[Any] | None:
    """Return the categories of an Enum or an ordered Arrow dictionary, or None for any other."""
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


def numbers_of_collection(name: str, value: Any) -> np.ndarray:
    """Convert a frame, a series or a list to a NumPy array of numbers, with NaN for nulls."""
    if not is_frame(value):
        return read_numbers(name, plain_array(name, value) if is_series(value) else value)
    cells = plain_array(name, value)
    try:
        return read_numbers(name, cells)
    except ValueError as error:
        columns = list(zip(value.columns, cells.T, strict=True))
        at_fault = [pair for pair in columns if list(unreadable_numbers(pair[1]))]
        for column, items in at_fault or columns:
            if texts := [str(item) for item in items if isinstance(item, str)]:
                raise ValueError(
                    f"{name} must hold numbers, but column {column!r} holds text, such as "
                    f"{odd_text(texts)!r}. Turn it into numbers; an estimator, such as "
                    "LinearRegression, does so for its inputs."
                ) from error
        raise


def plain_array(argument: str, table: Any) -> np.ndarray:
    """Convert a series or frame of targets or weights to NumPy, with NaN for nulls."""
    if is_series(table):
        return _plain_column(argument, nw.from_native(table, series_only=True))
    names, _, columns, _ = _frame_table(argument, table)
    described = (f"Column {name!r} of {argument}" for name in names)
    return np.array(list(map(_plain_column, described, columns))).T


def _plain_column(name: str, series: Any) -> np.ndarray:
    """Convert one series. Values that no dtype suits stay objects, so labels come back equal."""
    _, missing, content = _read_series(name, series)
    first = series[int(missing.argmin()) :].head(int(not missing.all())).to_list()
    if first and needs_an_object(first[0]):
        present = np.fromiter(compress(series.to_list(), ~missing), object)
    elif isinstance(content, Labels) and first and is_time(first[0]):
        present = np.asarray(series.drop_nulls().to_numpy())  # pandas compares in its own unit
    else:
        present = as_numpy(content)
    if not missing.any():
        return present
    column = np.full(len(missing), np.nan, float if present.dtype.kind in "biuf" else object)
    column[~missing] = present
    return column
