"""Treatment coding: from a table's columns to the terms of a design."""

from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._arrays import Array, float_dtype, place_of, require_memory
from ..._data.learning import column_position
from ..._data.schema import QUANTITATIVE, Column, Schema
from ..._runtime.parameters import bad_parameter

# The factor of so many terms takes 800 MB.
MOST_INDICATORS = 10_000
_UNITS = {"day": "days", "s": "seconds"}


Source: TypeAlias = tuple[int, int]  # a column, and the position of a category; -1 for numbers


class Input(NamedTuple):
    """A column or an interaction: one row of an analysis of variance."""

    name: str
    columns: frozenset[int]
    terms: tuple[int, ...]
    is_product: bool


@dataclass(frozen=True)
class Coding:
    columns: tuple[Column, ...]
    categories: tuple[tuple[int, ...], ...]  # each column's positions of those that the fit knows
    # Each column's positions of the categories with a term. One past the last stands for a term
    # of zeros, which keeps the place of a column that would have none.
    indicated: tuple[tuple[int, ...], ...]
    interactions: tuple[tuple[int, ...], ...] = ()  # pairs of columns, each ascending

    @classmethod
    def learn(
        cls,
        schema: Schema,
        used_rows: np.ndarray | None,
        *,
        intercept: bool,
        interactions: Any = None,
    ) -> "Coding":
        """Categories that are not in `used_rows` get no term. With None, all do."""
        columns = schema.columns
        nominal = [i for i, column in enumerate(columns) if _has_levels(column)]
        categories = [tuple(range(len(column.categories))) for column in columns]
        if used_rows is not None and len(used_rows):
            for index in nominal:
                categories[index] = tuple(np.unique(used_rows[:, index]).astype(int).tolist())
        indicated = [known[1:] for known in categories]  # The first is the reference.
        if nominal and not intercept:  # One column stands in for the intercept, as in R.
            indicated[nominal[0]] = categories[nominal[0]]
        for index in nominal:
            indicated[index] = indicated[index] or (len(columns[index].categories),)
        if (count := sum(map(len, categories))) > MOST_INDICATORS:
            widest = schema.names[int(np.argmax(list(map(len, categories))))]
            raise ValueError(
                f"The columns of X have {count} levels, most of all {widest!r}; a linear model "
                f"takes at most {MOST_INDICATORS}. Drop that column or merge its levels."
            )
        pairs = read_interactions(interactions, schema)
        if (
            sum(max(len(categories[a]) - 1, 1) * max(len(categories[b]) - 1, 1) for a, b in pairs)
            > MOST_INDICATORS
        ):
            raise ValueError(
                f"interactions give over {MOST_INDICATORS} terms. Merge levels, or pass fewer."
            )
        return cls(columns, tuple(categories), tuple(indicated), pairs)

    @property
    def is_plain(self) -> bool:
        """Whether the columns are the terms."""
        return not self.interactions and all(column.kind == QUANTITATIVE for column in self.columns)

    @property
    def terms(self) -> list[str]:
        products = [_product_name(self._name(a), self._name(b), a == b) for a, b in self.products]
        return [*map(self._name, self.sources), *products]

    def _name(self, source: Source) -> str:
        column, code = self.columns[source[0]], source[1]
        if 0 <= code < len(column.categories):
            return f"{column.name}{column.categories[code]}"
        return column.name + (f" ({_UNITS.get(column.unit, column.unit)})" if column.time else "")

    @property
    def products(self) -> list[tuple[Source, Source]]:
        """The terms after `sources`. As in R, the first factor runs fastest."""

        def contrasts(index: int) -> list[Source]:
            column = self.columns[index]
            codes = (-1,) if column.kind == QUANTITATIVE else self.categories[index][1:]
            return [(index, code) for code in codes or (len(column.categories),)]

        return [(a, b) for i, j in self.interactions for b in contrasts(j) for a in contrasts(i)]

    @property
    def inputs(self) -> list[Input]:
        owners = [(index,) for index, _ in self.sources] + [(a[0], b[0]) for a, b in self.products]
        found = []
        for owner, group in groupby(enumerate(owners), itemgetter(1)):
            names = [self.columns[index].name for index in owner]
            name = (
                _product_name(names[0], names[1], owner[0] == owner[1]) if owner[1:] else names[0]
            )
            found.append(
                Input(name, frozenset(owner), tuple(term for term, _ in group), len(owner) > 1)
            )
        return found

    @property
    def sources(self) -> list[Source]:
        """Of each term that is no product."""
        return [
            (index, code)
            for index, column in enumerate(self.columns)
            for code in ((-1,) if column.kind == QUANTITATIVE else self.indicated[index])
        ]

    def design(self, rows: Array) -> Array:
        """A row with a null, or with a category that the fit did not meet, is all NaN."""
        if self.is_plain:
            return rows
        place = place_of(rows)
        dtype = place.widest_float if self.interactions else float_dtype(rows)
        n_rows = rows.shape[0]
        products = self.products
        n_terms = len(self.sources) + len(products)
        what = f"{n_rows:,} rows of {n_terms:,} terms"
        require_memory(place, 3 * 8 * n_rows * n_terms, what, "Merge levels, or use partial_fit")
        xp = place.xp
        parts = []
        is_known = True
        for index, column in enumerate(self.columns):
            part = place.asarray(rows[:, index : index + 1], dtype)
            if column.kind != QUANTITATIVE:
                matches = part == place.asarray(np.array(self.categories[index]), dtype)
                is_known = xp.any(matches, axis=1, keepdims=True) & is_known
                indicated = place.asarray(np.array(self.indicated[index]), dtype)
                part = xp.astype(part == indicated, dtype)
            parts.append(part)
        if products:
            columns, codes = map(place.asarray, np.moveaxis(np.array(products), 2, 0))
            given = place.asarray(xp.take(rows, xp.reshape(columns, (-1,)), axis=1), dtype)
            codes = xp.astype(xp.reshape(codes, (-1,)), dtype)
            factors = xp.where(codes < 0, given, xp.astype(given == codes, dtype))
            parts.append(factors[:, ::2] * factors[:, 1::2])
        design = xp.concat(parts, axis=1)
        return design if is_known is True else xp.where(is_known, design, xp.nan)


def _product_name(first: str, second: str, is_square: bool) -> str:
    return f"I({first}^2)" if is_square else f"{first}:{second}"


def read_interactions(given: Any, schema: Schema) -> tuple[tuple[int, ...], ...]:
    if given is None:
        return ()
    if not isinstance(given, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in given
    ):
        raise bad_parameter("interactions", given, 'a list of pairs, such as [("a", "b")]')
    find = partial(column_position, "interactions", names=schema.names, named=True)
    pairs = tuple(tuple(sorted(map(find, pair))) for pair in given)
    if len(set(pairs)) < len(pairs):
        raise ValueError("interactions names a pair twice. Leave one out.")
    for a, b in pairs:
        if a == b and schema.columns[a].kind != QUANTITATIVE:
            raise ValueError(
                f"Column {schema.names[a]!r} holds levels, which have no square. Drop that pair."
            )
    return pairs


def _has_levels(column: Column) -> bool:
    """A boolean has none to choose among: it is always the one term for True."""
    is_boolean = bool(column.categories) and isinstance(column.categories[0], bool)
    return column.kind != QUANTITATIVE and not is_boolean
