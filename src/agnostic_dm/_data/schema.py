"""What a model remembers of its input columns, and how it turns a table into numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from .._arrays import Array, float_dtype, place_of, to_numpy
from .._arrays.sparse import SparseTable
from .._runtime.forks import cached_property
from .data_warnings import check_mostly_unseen, check_unseen, odd_text, resembled
from .frames import Table, array_names, as_table
from .matching import name_positions, near_match, positions_among
from .values import (
    DATES,
    NANOSECONDS,
    ZONED_DATES,
    Category,
    Labels,
    Numbers,
    Times,
    Values,
    as_labels,
    as_numpy,
)

QUANTITATIVE, ORDINAL, NOMINAL = "quantitative", "ordinal", "nominal"
# What becomes of a category that the model does not know: NaN, an error, or (if nominal) code -1.
AS_MISSING, REFUSED, APART = "as missing", "refused", "apart"


@dataclass(frozen=True)
class Column:
    """One input. A null, or a category that is not in `categories`, is encoded as NaN."""

    name: str
    kind: str = QUANTITATIVE
    categories: tuple[Category, ...] = ()  # each is encoded as its position
    time: str | None = None  # DATES, ZONED_DATES or DURATIONS, encoded as a count of `unit`
    unit: str = "ns"
    is_float32: bool = field(default=False, compare=False)  # in the training data, for exports
    may_be_null: bool = field(default=True, compare=False)  # False if no training value was null
    is_ranked: bool = False  # if so, trees split these nominal levels by their order

    @property
    def takes_numbers(self) -> bool:
        """Whether an array of numbers can stand for this column: it has no text and no times."""
        has_text = self.categories and any(isinstance(level, str) for level in self.categories)
        return self.time is None and not has_text

    def levels_as_floats(self, dtype: Any = np.float64) -> np.ndarray:
        """Return numeric categories rounded to `dtype`, in float64, as exports compare them."""
        levels = np.array(self.categories, dtype).astype(np.float64)
        if len(np.unique(levels)) < len(levels):
            raise ValueError(
                f"Column {self.name!r} has levels that float64 cannot tell apart. Fit on "
                "smaller codes, or on text."
            )
        return levels


class ArrayColumns(Sequence[Column]):
    """The columns of an array. Each is made when it is asked for, as there can be millions."""

    def __init__(
        self,
        count: int,
        coded: dict[int, Column],
        is_float32: bool = False,
        may_be_null: bytes | None = None,  # a flag for each column, if they are known
    ) -> None:
        self.size, self.coded = count, coded
        self.is_float32, self.may_be_null = is_float32, may_be_null

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, key: Any) -> Any:
        if isinstance(index := range(self.size)[key], range):
            return tuple(self[each] for each in index)
        may_be_null = self.may_be_null is None or bool(self.may_be_null[index])
        if index in self.coded:
            return replace(self.coded[index], is_float32=self.is_float32, may_be_null=may_be_null)
        return Column(f"x{index}", is_float32=self.is_float32, may_be_null=may_be_null)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))


@dataclass(frozen=True)
class Schema:
    """A model's input columns. Its `encode` methods give the matrix that the model works on."""

    columns: Sequence[Column]
    named: bool  # whether the names are a frame's, or made up for an array
    # Whether times are rounded down to their unit, so that a split can be printed exactly.
    whole_units: bool = False
    unseen: str = AS_MISSING

    @classmethod
    def of_numbers(cls, n_columns: int) -> "Schema":
        return cls(ArrayColumns(n_columns, {}), named=False)

    @cached_property
    def coded(self) -> dict[int, Column]:
        """The columns that hold levels or times, by their positions."""
        if isinstance(self.columns, ArrayColumns):
            return {index: self.columns[index] for index in self.columns.coded}
        return {i: c for i, c in enumerate(self.columns) if c.kind != QUANTITATIVE or c.time}

    @property
    def is_quantitative(self) -> bool:
        return all(column.kind == QUANTITATIVE for column in self.coded.values())

    @property
    def names(self) -> list[str]:
        if isinstance(self.columns, ArrayColumns):
            return array_names(len(self.columns))
        return [column.name for column in self.columns]

    @property
    def n_nominal_categories(self) -> tuple[int, ...]:
        """The levels among whose subsets trees choose; 0 for a column that is split by order."""
        counts = [0] * len(self.columns)
        for index, column in self.coded.items():
            counts[index] = len(column.categories) * (
                column.kind == NOMINAL and not column.is_ranked
            )
        return tuple(counts)

    def table_of(self, X: Any) -> Table | None:
        """Return `X` as a `Table`, or None if it is to be read as a matrix of numbers."""
        return as_table("X", X, expects_text=not all(c.takes_numbers for c in self.coded.values()))

    def encode_frame(self, X: Any, counted: np.ndarray | None = None) -> np.ndarray:
        """Encode the model's columns of a table: by name if both have names, or else by position.

        If `counted` flags some rows, an unseen category is reported only in those.
        """
        table = X if isinstance(X, Table) else self.table_of(X)
        if table is None:
            raise TypeError(f"X must be a pandas or Polars frame; got {type(X).__name__}.")
        if self.named and table.named:
            found = _find_columns(self.names, table.names)
            return self.encode_values(list(map(table.read, found)), counted=counted)
        if len(table.names) != len(self.columns):
            raise ValueError(
                f"X has {len(table.names)} features, but the model is expecting "
                f"{len(self.columns)} features as input. "
                f"{'X is' if self.named else 'It was fitted on'} an array, so columns "
                "match by position."
            )
        table = table._replace(names=self.names) if self.named else table
        return self.encode_values(list(map(table.read, range(len(table.names)))), counted=counted)

    def encode_values(
        self, table: list[Values], *, in_fit: bool = False, counted: np.ndarray | None = None
    ) -> np.ndarray:
        """Encode columns that were read as (rows, columns): float32 if no column needs more."""
        is_float32 = all(
            isinstance(values.content, Numbers) and float_dtype(values.content.values) == np.float32
            for values in table
        )
        matrix = np.empty((len(table), len(table[0].missing)), np.float32 if is_float32 else float)
        for column, values, encoded in zip(self.columns, table, matrix, strict=True):
            encoded[values.missing] = np.nan
            if not values.missing.all():
                encoded[~values.missing] = self.encode_column(
                    column, values, in_fit=in_fit, counted=counted
                )
        return np.ascontiguousarray(matrix.T)

    def encode_column(
        self,
        column: Column,
        values: Values,
        *,
        in_fit: bool = False,
        counted: np.ndarray | None = None,
    ) -> np.ndarray:
        """Encode a column's values that are not null. With `in_fit`, none is reported unseen."""
        content = values.content
        if column.kind != QUANTITATIVE:
            labels = as_labels(content)
            positions = _category_positions(column, values.name, labels)
            is_unseen = np.isnan(positions) & (
                True if counted is None else counted[~values.missing]
            )
            if not in_fit and is_unseen.any():
                self._report_unseen(column, values.name, labels, is_unseen)
            return self._set_apart(column, positions, True)
        found = content.meaning if isinstance(content, Times) else "numbers"
        if isinstance(content, Labels) and isinstance(content.categories[0], str):
            found = f"text, such as {_odd_cell(content, column.time in (DATES, ZONED_DATES))!r}"
        if found != (column.time or "numbers"):
            raise _changed_type_error(values.name, found, column.time or "numbers")
        if isinstance(content, Times):
            return self._count_units(content, column.unit)
        numbers = as_numpy(content)
        if np.isinf(numbers).any():
            raise ValueError(
                f"{values.name} contains infinity. Replace it with a number or a null."
            )
        return numbers

    def _report_unseen(self, column: Column, name: str, labels: Labels, is_unseen: Array) -> None:
        codes, counts = np.unique(labels.codes[is_unseen], return_counts=True)
        unseen = {labels.categories[c]: int(n) for c, n in zip(codes, counts, strict=True)}
        if self.unseen == REFUSED:
            raise _unseen_error(name, next(iter(unseen)), column.categories)
        check_unseen(name, column.categories, unseen, len(is_unseen))

    def _set_apart(self, column: Column, positions: Array, is_present: Array) -> Array:
        """Give unknown nominal categories the code -1, if this schema keeps them apart."""
        if self.unseen != APART or column.kind != NOMINAL:
            return positions
        return place_of(positions).xp.where((positions != positions) & is_present, -1.0, positions)

    def _count_units(self, times: Times, unit: str) -> np.ndarray:
        tick, size = NANOSECONDS[times.unit], NANOSECONDS[unit]
        if tick >= size:
            return times.ticks * float(tick // size)
        units, rest = np.divmod(times.ticks, size // tick)
        return units if self.whole_units else units + rest / (size // tick)

    def encode_array(self, X: Array, *, in_fit: bool = False) -> Array:
        """Replace the categories in an array of numbers by their positions, on its own device."""
        if needs_frame := [c.name for c in self.coded.values() if not c.takes_numbers]:
            raise ValueError(
                f"The model was fitted on a frame whose column {needs_frame[0]!r} holds text or "
                "times, which an array of numbers cannot stand for. Pass a frame."
            )
        if self.is_quantitative:
            return X
        if isinstance(X, SparseTable):
            return self._encode_sparse(X, in_fit)
        place = place_of(X)
        dtype = float_dtype(X)
        encoded = []
        for column, values in zip(self.columns, place.xp.unstack(X, axis=1), strict=True):
            if column.kind != QUANTITATIVE:
                positions = _positions_in_array(column, values)
                if not in_fit:
                    _check_array_column(column, values, positions)
                values = self._set_apart(column, positions, values == values)
            encoded.append(place.asarray(values, dtype))
        return place.xp.stack(encoded, axis=1)

    def _encode_sparse(self, X: SparseTable, in_fit: bool) -> SparseTable:
        coded = list(self.coded)
        plain = np.delete(np.arange(len(self.columns)), coded)
        parts = [X.matrix[:, plain].astype(float_dtype(X))]
        for index in coded:
            alone = replace(self, columns=(self.columns[index],))
            parts.append(csr_array(alone.encode_array(X[:, index][:, None], in_fit=in_fit)))
        return SparseTable(hstack(parts, "csr")[:, np.argsort(np.append(plain, coded))])


def _check_array_column(column: Column, values: Array, positions: Array) -> None:
    """Warn of mostly unknown categories. Only on the host: a device would wait for the count."""
    if column.categories and place_of(values).is_host:
        values, positions = to_numpy(values), to_numpy(positions)
        is_present = values == values
        unseen = values[is_present & np.isnan(positions)]
        name = f"Column {column.name!r}"
        check_mostly_unseen(name, column.categories, len(unseen), is_present.sum(), unseen[:1].item)


def require_distinct(used: Sequence[str], names: list[str]) -> None:
    counts = Counter(names)
    for name in used:
        if counts[name] > 1:
            raise ValueError(f"X repeats a column name, {name!r}; rename one.")


def _find_columns(sought: list[str], names: list[str]) -> list[int]:
    positions = name_positions(names, sought)
    if absent := [name for name, position in zip(sought, positions, strict=True) if position < 0]:
        listed = ", ".join(map(repr, absent[:10])) + ", ..." * (len(absent) > 10)
        unused = set(names) - set(sought)
        near = [(near_match(name, unused), name) for name in absent[:10]]
        hints = "".join(f", or rename {found!r} to {name!r}" for found, name in near if found)
        way_out = f"Add them{hints}"
        raise ValueError(f"X lacks columns that the model was fitted on: {listed}. {way_out}.")
    require_distinct([names[position] for position in positions], names)
    return positions


def _unseen_error(name: str, category: Category, known: Sequence[Category]) -> ValueError:
    similar = resembled(category, known)
    hint = f" but which resembles {similar!r}" if similar else ""
    return ValueError(
        f"{name} has the level {category!r}, which the model has not met{hint}. Drop those rows, "
        "or fit on rows that have it. To fit in parts, declare all levels in a categorical dtype."
    )


def _odd_cell(labels: Labels, among_dates: bool = False) -> str:
    return odd_text([str(labels.categories[code]) for code in np.unique(labels.codes)], among_dates)


def _changed_type_error(name: str, found: str, fitted: str) -> ValueError:
    return ValueError(f"{name} holds {found}, but held {fitted} in fit. Convert it back.")


def _category_positions(column: Column, name: str, labels: Labels) -> np.ndarray:
    if column.categories:
        found, fitted = (
            "text" if isinstance(categories[0], str) else "numbers or booleans"
            for categories in (labels.categories, column.categories)
        )
        if found != fitted:  # Every category would pass for an unseen one.
            cell = _odd_cell(labels) if found == "text" else labels.categories[labels.codes[0]]
            raise _changed_type_error(name, f"{found}, such as {cell!r}", fitted)
    positions = np.array(positions_among(column.categories, labels.categories), float)
    return np.where(positions < 0, np.nan, positions)[labels.codes]


def _positions_in_array(column: Column, values: Array) -> Array:
    """Return each value's position among the column's categories as a float; NaN if unknown."""
    place = place_of(values)
    xp, wide = place.xp, place.widest_float
    if not column.categories:
        return place.full(values.shape, xp.nan, wide)
    least = 0 if xp.isdtype(values.dtype, "unsigned integer") else -(2**63)
    if xp.isdtype(values.dtype, "integral") and all(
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
    values = xp.astype(values, dtype)
    nearest = xp.searchsorted(ascending[:-1], values)
    return xp.where(ascending[nearest] == values, place.asarray(order, wide)[nearest], xp.nan)
