"""What a model remembers of its input columns, and how it turns a table into numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, float_dtype, place_of
from .arrays import check_matrix_shape
from .values import (
    NANOSECONDS,
    Category,
    Labels,
    Numbers,
    Times,
    Values,
    as_labels,
    read_series,
    series_by_name,
)

QUANTITATIVE, ORDINAL, NOMINAL = "quantitative", "ordinal", "nominal"
# What becomes of a category that the model does not know. A nominal one that is set apart gets -1.
AS_MISSING, REFUSED, APART = "as missing", "refused", "apart"


@dataclass(frozen=True)
class Column:
    """One input. A null, or a category that is not in `categories`, is encoded as NaN."""

    name: str
    kind: str = QUANTITATIVE
    categories: tuple[Category, ...] = ()  # each is encoded as its position
    time: str | None = None  # DATES, ZONED_DATES or DURATIONS, encoded as a count of `unit`
    unit: str = "ns"

    @property
    def takes_numbers(self) -> bool:
        return self.time is None and not any(
            isinstance(category, str) for category in self.categories
        )


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool  # whether the names are a frame's, or made up for an array
    # Whether times are rounded down to their unit, so that a split can be printed exactly.
    whole_units: bool = False
    unseen: str = AS_MISSING

    @classmethod
    def of_numbers(cls, n_columns: int) -> "Schema":
        return cls(tuple(Column(f"x{index}") for index in range(n_columns)), named=False)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def n_nominal_categories(self) -> tuple[int, ...]:
        return tuple(len(c.categories) if c.kind == NOMINAL else 0 for c in self.columns)

    def encode_frame(self, frame: Any) -> np.ndarray:
        """The model's columns of `frame`: by name, or by position if it was fitted on an array."""
        series = series_by_name("X", frame)
        names = self.names if self.named else list(series)
        if absent := [name for name in names if name not in series]:
            listed = ", ".join(map(repr, absent[:10])) + ", ..." * (len(absent) > 10)
            raise ValueError(f"X lacks columns that the model was fitted on: {listed}. Add them.")
        if len(names) != len(self.columns):
            raise ValueError(
                f"X has {len(names)} features, but the model is expecting {len(self.columns)} "
                "features as input. It was fitted on an array, so columns match by position."
            )
        return self.encode_values([read_series(f"Column {name!r}", series[name]) for name in names])

    def encode_values(self, table: list[Values]) -> np.ndarray:
        """(rows, columns); float32 only if no column needs more."""
        check_matrix_shape("X", (len(table[0].missing), len(table)))
        is_narrow = all(
            isinstance(values.content, Numbers) and float_dtype(values.content.values) == np.float32
            for values in table
        )
        matrix = np.empty((len(table), len(table[0].missing)), np.float32 if is_narrow else float)
        for column, values, encoded in zip(self.columns, table, matrix, strict=True):
            encoded[values.missing] = np.nan
            if not values.missing.all():
                encoded[~values.missing] = self._encode(column, values)
        return np.ascontiguousarray(matrix.T)

    def _encode(self, column: Column, values: Values) -> np.ndarray:
        content = values.content
        if column.kind != QUANTITATIVE:
            labels = as_labels(content)
            positions = _category_positions(column, values.name, labels)
            if self.unseen == REFUSED and np.isnan(positions).any():
                raise _unseen(values.name, labels.categories[labels.codes[np.isnan(positions)][0]])
            return self._set_apart(column, positions, True)
        found = content.meaning if isinstance(content, Times) else "numbers"
        if isinstance(content, Labels) and any(isinstance(v, str) for v in content.categories):
            found = "text"
        if found != (column.time or "numbers"):
            raise _changed(values.name, found, column.time or "numbers")
        if isinstance(content, Times):
            return self._count_units(content, column.unit)
        numbers = (
            np.array(content.categories)[content.codes]
            if isinstance(content, Labels)
            else content[0]
        )
        if np.isinf(numbers).any():
            raise ValueError(
                f"{values.name} contains infinity. Replace it with a number or a null."
            )
        return numbers

    def _set_apart(self, column: Column, positions: Array, is_present: Array) -> Array:
        if self.unseen != APART or column.kind != NOMINAL:
            return positions
        return place_of(positions).xp.where((positions != positions) & is_present, -1.0, positions)

    def _count_units(self, times: Times, unit: str) -> np.ndarray:
        tick, size = NANOSECONDS[times.unit], NANOSECONDS[unit]
        if tick >= size:
            return times.ticks * float(tick // size)
        whole, rest = np.divmod(times.ticks, size // tick)
        return whole if self.whole_units else whole + rest / (size // tick)

    def encode_array(self, X: Array) -> Array:
        """`X` with positions for its categories, on its own device."""
        if needs_frame := [column.name for column in self.columns if not column.takes_numbers]:
            raise ValueError(
                f"The model was fitted on a frame whose column {needs_frame[0]!r} holds text or "
                "times, which an array cannot stand for. Pass a frame."
            )
        if all(column.kind == QUANTITATIVE for column in self.columns):
            return X
        place = place_of(X)
        dtype = float_dtype(X)
        encoded = [
            given
            if column.kind == QUANTITATIVE
            else self._set_apart(column, _positions_in_array(column, given), given == given)
            for column, given in zip(self.columns, place.xp.unstack(X, axis=1), strict=True)
        ]
        return place.xp.stack([place.asarray(values, dtype) for values in encoded], axis=1)


def _unseen(name: str, category: Category) -> ValueError:
    return ValueError(
        f"{name} has the level {category!r}, which the model has not met. Drop those rows, or "
        "fit on rows that have it; for partial_fit, declare every level in a categorical dtype."
    )


def _changed(name: str, found: str, fitted: str) -> ValueError:
    return ValueError(f"{name} holds {found}, but held {fitted} in fit. Convert it back.")


def _category_positions(column: Column, name: str, labels: Labels) -> np.ndarray:
    if column.categories:
        found, fitted = (
            "text" if isinstance(categories[0], str) else "numbers or booleans"
            for categories in (labels.categories, column.categories)
        )
        if found != fitted:  # Every category would pass for an unseen one.
            raise _changed(name, found, fitted)
    position = {category: code for code, category in enumerate(column.categories)}
    return np.array([position.get(c, np.nan) for c in labels.categories])[labels.codes]


def _positions_in_array(column: Column, given: Array) -> Array:
    place = place_of(given)
    xp, wide = place.xp, place.widest_float
    if not column.categories:
        return place.full(given.shape, xp.nan, wide)
    least = 0 if xp.isdtype(given.dtype, "unsigned integer") else -(2**63)
    if xp.isdtype(given.dtype, "integral") and all(
        isinstance(category, int) and least <= category < least + 2**64
        for category in column.categories
    ):
        # Identifiers beyond 2**53 stay apart only as integers. Unsigned ones wrap on both sides.
        categories = np.array(column.categories, "i8" if least else "u8").view(np.int64)
        dtype = xp.int64
    else:
        categories = np.array(column.categories, np.float64)
        dtype = wide
    order = np.argsort(categories)
    ascending = place.asarray(categories[order], dtype)
    given = xp.astype(given, dtype)
    nearest = xp.searchsorted(ascending[:-1], given)
    return xp.where(ascending[nearest] == given, place.asarray(order, wide)[nearest], xp.nan)
