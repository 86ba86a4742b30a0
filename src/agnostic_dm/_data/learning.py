"""Reading a training table: each column's kind and categories, and the matrix that they give."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from .._arrays import Array, detach, is_array, namespace, to_numpy
from .._runtime.callers import caller_stacklevel
from .._runtime.parameters import bad_parameter, is_integer
from .arrays import as_matrix, check_matrix_shape, require_finite
from .schema import AS_MISSING, NOMINAL, ORDINAL, Column, Schema
from .values import (
    NANOSECONDS,
    Category,
    Labels,
    Numbers,
    Times,
    Values,
    as_category,
    as_labels,
    coarsest_unit,
    is_frame,
    read_series,
    series_by_name,
)

# Text with this many categories, of which most occur once, is taken for an identifier.
_IDENTIFIER_CATEGORIES, _IDENTIFIER_SHARE = 20, 0.9


@dataclass(frozen=True)
class Reading:
    """How a family of models reads a table."""

    categorical_features: Any = "from_dtype"
    # Which categories of a nominal column to keep, given their counts and the table's rows.
    keep_categories: Callable[[np.ndarray, int], np.ndarray] = lambda counts, _: counts > 0
    whole_units: bool = False
    declared_order: bool = False  # whether categories, ordered or not, are nominal in their order
    unseen: str = AS_MISSING
    prefers_numbers: bool = False  # whether booleans and categories of numbers are quantitative


def learn_table(X: Any, reading: Reading) -> tuple[Array, Schema]:
    """The matrix that stands for a frame or an array, and the schema that encodes later ones."""
    if not is_frame(X):
        return _learn_array(detach(as_matrix("X", X)), reading)
    series = series_by_name("X", X)
    check_matrix_shape("X", (len(X), len(series)))
    marked = _marked_columns(reading.categorical_features, list(series), named=True)
    table = [read_series(f"Column {name!r}", column) for name, column in series.items()]
    columns = tuple(
        _learn_column(name, values, reading, is_marked=index in marked)
        for index, (name, values) in enumerate(zip(series, table, strict=True))
    )
    schema = Schema(columns, True, reading.whole_units, reading.unseen)
    return schema.encode_values(table), schema


def _learn_array(X: Array, reading: Reading) -> tuple[Array, Schema]:
    schema = schema_of_array(X.shape, reading, lambda columns: count_categories(X, columns))
    return schema.encode_array(X), schema


def schema_of_array(
    shape: tuple[int, int], reading: Reading, count: Callable[[list[int]], list[tuple[Any, Any]]]
) -> Schema:
    """`count` does `count_categories` for the nominal columns, if there are any."""
    plain = Schema.of_numbers(shape[1])
    marked = sorted(_marked_columns(reading.categorical_features, plain.names, named=False))
    columns = list(plain.columns)
    for index, (distinct, counts) in zip(marked, count(marked) if marked else [], strict=True):
        categories = list(map(as_category, distinct.tolist()))
        columns[index] = _nominal(columns[index].name, categories, counts, shape[0], reading)
    return Schema(tuple(columns), named=False, unseen=reading.unseen)


def count_categories(X: Array, columns: list[int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each column's distinct values other than NaN, and their counts."""
    found = []
    for given in (X[:, index] for index in columns):
        require_finite("X", given, allow_nan=True)
        distinct, counts = map(to_numpy, namespace(X).unique_counts(given[given == given]))
        found.append((distinct, counts))
    return found


def _learn_column(name: str, values: Values, reading: Reading, *, is_marked: bool) -> Column:
    content = values.content
    if values.missing.all():
        # Its dtype is a reader's guess, and later tables may hold anything in it.
        return Column(name, NOMINAL)
    if isinstance(content, Numbers) and not is_marked:
        return Column(name)
    if isinstance(content, Times) and not is_marked:
        # The unit follows from the values, so that every dtype of the same times gives one model.
        unit = coarsest_unit(int(np.gcd.reduce(content.ticks)) * NANOSECONDS[content.unit])
        return Column(name, time=content.meaning, unit=unit)
    labels = as_labels(content)
    if reading.prefers_numbers and not isinstance(labels.categories[0], str):
        return Column(name)
    counts = np.bincount(labels.codes, minlength=len(labels.categories))
    if labels.declared and reading.declared_order:
        kept = reading.keep_categories(counts, len(values.missing))
        return Column(name, NOMINAL, tuple(compress(labels.categories, kept)))
    if labels.ordered and not is_marked:
        return Column(name, ORDINAL, tuple(labels.categories))
    if not is_marked and _looks_like_identifier(labels, counts):
        warnings.warn(
            f"Column {name!r} looks like an identifier: {np.count_nonzero(counts)} different texts "
            f"in {len(labels.codes)} rows. A model learns such a column by heart. Drop it, or name "
            "it in categorical_features if it is meant as an input.",
            stacklevel=caller_stacklevel(),
        )
    return _nominal(name, labels.categories, counts, len(values.missing), reading)


def _looks_like_identifier(labels: Labels, counts: np.ndarray) -> bool:
    n_categories = int(np.count_nonzero(counts))
    is_text = n_categories >= _IDENTIFIER_CATEGORIES and isinstance(labels.categories[0], str)
    return is_text and n_categories > _IDENTIFIER_SHARE * len(labels.codes)


def _nominal(
    name: str, categories: list[Category], counts: np.ndarray, n_rows: int, reading: Reading
) -> Column:
    """Sorted, so that the order in which a table lists its categories cannot change a model."""
    order = np.array(sorted(range(len(categories)), key=categories.__getitem__), np.int64)
    order = order[counts[order] > 0]
    kept = order[reading.keep_categories(counts[order], n_rows)]
    return Column(name, NOMINAL, tuple(categories[index] for index in kept.tolist()))


def _marked_columns(marks: Any, names: list[str], *, named: bool) -> set[int]:
    if marks is None or (isinstance(marks, str) and marks == "from_dtype"):
        return set()
    expected = '"from_dtype", or a list of column names, of positions or of one flag a column'
    if isinstance(marks, str) or not np.iterable(marks):
        raise bad_parameter("categorical_features", marks, expected)
    items = to_numpy(marks).tolist() if is_array(marks) else list(marks)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise bad_parameter("categorical_features", marks, expected)
        return set(np.flatnonzero(items).tolist())
    return {column_position("categorical_features", item, names, named=named) for item in items}


def column_position(argument: str, key: Any, names: list[str], *, named: bool) -> int:
    """The position of the column that a user means by a name or a position."""
    if is_integer(key) and 0 <= key < len(names):
        return int(key)
    if named and isinstance(key, str) and key in names:
        return names.index(key)
    ways = f"a position from 0 to {len(names) - 1}" + (" or a column's name" if named else "")
    raise ValueError(f"{argument} has {key!r}, which is no column of X. Give {ways}.")
