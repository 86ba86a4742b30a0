"""Learning a `Schema` from a training table: each column's kind and categories.

A column is *marked* if `categorical_features` names it, which makes it nominal.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from .._arrays import Array, is_array, namespace, to_numpy
from .._arrays.sparse import SparseTable
from .._runtime.parameters import bad_parameter, is_integer
from .arrays import check_matrix_shape, missing_by_column, require_finite
from .data_warnings import check_training_text
from .frames import Table, array_names
from .matching import name_positions, name_text, near_match
from .schema import AS_MISSING, NOMINAL, ORDINAL, ArrayColumns, Column, Schema, require_distinct
from .values import (
    NANOSECONDS,
    Category,
    Numbers,
    Times,
    Values,
    as_category,
    as_labels,
    coarsest_unit,
    is_time,
)

# The number of rows with weight, and each nominal column's distinct values with their counts.
Counted: TypeAlias = tuple[int, list[tuple[Array, Array]]]


@dataclass(frozen=True)
class Reading:
    """How a family of models reads a table."""

    categorical_features: Any = "from_dtype"
    # Which categories of a nominal column to keep, given their counts and the table's rows.
    keep_categories: Callable[[np.ndarray, int], np.ndarray] = lambda counts, _: counts > 0
    whole_units: bool = False  # whether times are rounded down to their column's unit
    declared_order: bool = False  # whether categories, ordered or not, are nominal in their order
    unseen: str = AS_MISSING  # what becomes of a category that the fit did not meet
    prefers_numbers: bool = False  # whether booleans and categories of numbers are quantitative
    both_booleans: bool = False  # whether a boolean has both categories, whatever its rows hold
    counts_every_row: bool = False  # whether rows of weight 0 add to the schema too
    notes_nulls: bool = False  # whether to find out which columns have any


def learn_table(
    X: Table | Array, reading: Reading, weights: Array | None = None
) -> tuple[Array, Schema]:
    """Return a table or a checked array as a matrix, and the schema that encodes later ones."""
    rows, schema = _learn(X, reading, weights)
    if not reading.notes_nulls:
        return rows, schema
    flags, columns = _has_nulls(rows), schema.columns
    if isinstance(columns, ArrayColumns):
        columns = ArrayColumns(len(columns), columns.coded, columns.is_float32, flags.tobytes())
    else:
        columns = tuple(
            replace(c, may_be_null=bool(f)) for c, f in zip(columns, flags, strict=True)
        )
    return rows, replace(schema, columns=columns)


def _has_nulls(rows: Array) -> np.ndarray:
    xp = namespace(rows)
    if isinstance(rows, SparseTable):
        return missing_by_column(rows) > 0
    if not xp.isdtype(rows.dtype, "real floating"):
        return np.zeros(rows.shape[1], bool)
    return to_numpy(xp.isnan(xp.min(rows, axis=0)))


def _learn(X: Table | Array, reading: Reading, weights: Array | None) -> tuple[Array, Schema]:
    weights = None if reading.counts_every_row else weights
    if not isinstance(X, Table):
        schema = schema_of_array(X, reading, partial(count_categories, X, weights))
        return schema.encode_array(X, in_fit=True), schema
    table = X
    check_matrix_shape("X", (table.n_rows, len(table.names)))
    require_distinct(table.names, table.names)
    marked = marked_columns(reading.categorical_features, table.names, named=table.named)
    read = list(map(table.read, range(len(table.names))))
    counted = np.ones(table.n_rows, bool) if weights is None else weights > 0
    columns = tuple(
        _learn_column(table.names[index], values, counted, reading, is_marked=index in marked)
        for index, values in enumerate(read)
    )
    columns = tuple(map(_with_precision, columns, read))
    schema = Schema(columns, table.named, reading.whole_units, reading.unseen)
    return schema.encode_values(read, in_fit=True), schema


def schema_of_array(X: Array, reading: Reading, count: Callable[[list[int]], Counted]) -> Schema:
    """Learn the schema of an array of numbers. Only the shape and dtype of `X` are read.

    `count(columns)` returns what `count_categories` does for the marked columns.
    """
    marks, coded = reading.categorical_features, {}
    if _marks_any(marks):
        names = array_names(X.shape[1])
        marked = sorted(marked_columns(marks, names, named=False))
        n_rows, found = count(marked) if marked else (0, [])
        for index, (distinct, counts) in zip(marked, found, strict=True):
            categories = list(map(as_category, distinct.tolist()))
            coded[index] = _nominal(names[index], categories, counts, n_rows, reading)
    columns = ArrayColumns(X.shape[1], coded, bool(X.dtype == namespace(X).float32))
    return Schema(columns, named=False, unseen=reading.unseen)


def count_categories(X: Array, weights: Array | None, columns: list[int]) -> Counted:
    """Count the distinct values of some columns, among the rows that have weight."""
    found = []
    for index in columns:
        values = X[:, index] if weights is None else X[:, index][weights > 0]
        require_finite("X", values, allow_nan=True)
        distinct, counts = map(to_numpy, namespace(X).unique_counts(values[values == values]))
        found.append((distinct, counts))
    return values.shape[0], found


def _learn_column(
    name: str, values: Values, counted: np.ndarray, reading: Reading, *, is_marked: bool
) -> Column:
    content = values.content
    is_counted = counted[~values.missing]  # of the values that are present
    if not is_counted.any():
        # The dtype of an empty column is a guess, and later tables may hold anything in it.
        return Column(name, NOMINAL)
    if isinstance(content, Numbers) and not is_marked:
        return Column(name)
    if isinstance(content, Times) and not is_marked:
        # The unit follows from the values, so that every dtype of the same times gives one model.
        step = int(np.gcd.reduce(content.ticks[is_counted])) * NANOSECONDS[content.unit]
        return Column(name, time=content.meaning, unit=coarsest_unit(step))
    labels = as_labels(content)
    if reading.prefers_numbers and not isinstance(labels.categories[0], str):
        return Column(name)
    if reading.both_booleans and isinstance(labels.categories[0], bool):
        return Column(name, NOMINAL, (False, True))
    n_rows = int(counted.sum())
    counts = np.bincount(labels.codes[is_counted], minlength=len(labels.categories))
    if labels.declared and reading.declared_order:
        kept = reading.keep_categories(counts, n_rows)
        return Column(name, NOMINAL, tuple(compress(labels.categories, kept)))
    if labels.ordered and not is_marked:
        return Column(name, ORDINAL, tuple(labels.categories))
    if not is_marked:
        check_training_text(name, labels, counts)
    return _nominal(name, labels.categories, counts, n_rows, reading)


def _with_precision(column: Column, values: Values) -> Column:
    content = values.content
    return replace(
        column, is_float32=isinstance(content, Numbers) and content.values.dtype == np.float32
    )


def _nominal(
    name: str, categories: list[Category], counts: np.ndarray, n_rows: int, reading: Reading
) -> Column:
    """Make a nominal column. Its categories are sorted, so their order cannot change a model."""
    order = np.array(sorted(range(len(categories)), key=categories.__getitem__), np.int64)
    order = order[counts[order] > 0]
    kept = order[reading.keep_categories(counts[order], n_rows)]
    return Column(name, NOMINAL, tuple(categories[index] for index in kept.tolist()))


def _marks_any(marks: Any) -> bool:
    return not (marks is None or (isinstance(marks, str) and marks == "from_dtype"))


def marked_columns(marks: Any, names: list[str], *, named: bool) -> set[int]:
    """Return the positions of the columns that `categorical_features`, here `marks`, selects."""
    if not _marks_any(marks):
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
    """Return the position of the column that a user means by a name or a position."""
    key = to_numpy(key).item() if is_array(key) and key.ndim == 0 and not is_time(key) else key
    if is_integer(key) and 0 <= key < len(names):
        return int(key)
    if named and not is_integer(key) and (found := name_positions(names, [name_text(key)])[0]) >= 0:
        return found
    ways = f"a position from 0 to {len(names) - 1}" + (" or a column's name" if named else "")
    near = named and isinstance(key, str) and near_match(key, names)
    hint = f", such as {near!r}" if near else ""
    raise ValueError(f"{argument} has {key!r}, which is no column of X. Give {ways}{hint}.")


def column_positions(argument: str, keys: Any, names: list[str]) -> list[int]:
    """Return the positions of one column or several. A tuple is one name if a column has it."""
    is_one = isinstance(keys, str) or not np.iterable(keys)
    if is_one or (isinstance(keys, tuple) and name_positions(names, [name_text(keys)])[0] >= 0):
        keys = [keys]
    return [column_position(argument, key, names, named=True) for key in keys]
