"""Treatment coding, as in R: turn a table's columns into the terms of a design.

A column of numbers is one term. A column of categories gives a 0/1 indicator for each category but
the first, which is the reference. Products of two columns come after those.
"""

from collections.abc import Sequence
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

# The triangular factor of this many terms takes 800 MB.
MOST_INDICATORS = 10_000
_UNITS = {"day": "days", "s": "seconds"}

# A term's column, and the position of the category that it indicates, or -1 for a number.
Source: TypeAlias = tuple[int, int]


class Input(NamedTuple):
    """A column or an interaction: one row of an analysis of variance."""

    name: str
    columns: frozenset[int]  # positions in the table
    terms: tuple[int, ...]  # positions in the design
    is_product: bool


@dataclass(frozen=True)
class Coding:
    """The rule that turns columns into terms. Categories are named by their positions."""

    schema: Schema
    categories: tuple[tuple[int, ...], ...]  # each column's categories that the fit knows
    # Each column's categories that have an indicator. The position after the last category stands
    # for a term of zeros, which a column gets if it would otherwise have no term.
    indicated: tuple[tuple[int, ...], ...]
    interactions: tuple[tuple[int, ...], ...] = ()  # pairs of columns, each ascending

    @classmethod
    def learn(
        cls,
        schema: Schema,
        intercept: bool,
        interactions: Any = None,
        used: dict[int, tuple[int, ...]] | None = None,
    ) -> "Coding":
        """Choose the terms. A column that is in `used` gets terms for only those categories."""
        columns = schema.columns
        nominal = [index for index, column in schema.coded.items() if _has_levels(column)]
        categories: list[tuple[int, ...]] = [()] * len(columns)
        for index, column in schema.coded.items():
            categories[index] = tuple(range(len(column.categories)))
        for index in nominal:
            categories[index] = (used or {}).get(index, categories[index])
        indicated = categories.copy()
        for index in schema.coded:
            indicated[index] = categories[index][1:]  # The first is the reference.
        if nominal and not intercept:  # One column stands in for the intercept, as in R.
            indicated[nominal[0]] = categories[nominal[0]]
        for index in nominal:
            indicated[index] = indicated[index] or (len(columns[index].categories),)
        if (count := sum(len(categories[index]) for index in schema.coded)) > MOST_INDICATORS:
            widest = schema.names[int(np.argmax(list(map(len, categories))))]
            raise ValueError(
                f"The columns of X have {count} levels, most of all {widest!r}; a linear model "
                f"takes at most {MOST_INDICATORS}. Drop that column or merge its levels."
            )
        pairs = read_interactions(interactions, schema)
        n_contrasts = {i: max(len(categories[i]) - 1, 1) for pair in pairs for i in pair}
        if sum(n_contrasts[a] * n_contrasts[b] for a, b in pairs) > MOST_INDICATORS:
            raise ValueError(
                f"interactions give over {MOST_INDICATORS} terms. Merge levels, or pass fewer."
            )
        return cls(schema, tuple(categories), tuple(indicated), pairs)

    @property
    def columns(self) -> Sequence[Column]:
        return self.schema.columns

    @property
    def is_plain(self) -> bool:
        """Whether the columns are the terms as they stand."""
        return not self.interactions and self.schema.is_quantitative

    @property
    def terms(self) -> list[str]:
        """The name of each term, as R would print it."""
        products = [_product_name(self._name(a), self._name(b), a == b) for a, b in self.products]
        return [*map(self._name, self.sources), *products]

    def _name(self, source: Source) -> str:
        column, code = self.columns[source[0]], source[1]
        if 0 <= code < len(column.categories):
            return f"{column.name}{column.categories[code]}"
        return column.name + (f" ({_UNITS.get(column.unit, column.unit)})" if column.time else "")

    @property
    def products(self) -> list[tuple[Source, Source]]:
        """The two factors of each term of an interaction. As in R, the first varies fastest."""

        def contrasts(index: int) -> list[Source]:
            column = self.columns[index]
            codes = (-1,) if column.kind == QUANTITATIVE else self.categories[index][1:]
            return [(index, code) for code in codes or (len(column.categories),)]

        return [(a, b) for i, j in self.interactions for b in contrasts(j) for a in contrasts(i)]

    @property
    def inputs(self) -> list[Input]:
        """Each column and each interaction, with the positions of its terms."""
        owners = [(index,) for index, _ in self.sources] + [(a[0], b[0]) for a, b in self.products]
        inputs = []
        for owner, group in groupby(enumerate(owners), itemgetter(1)):
            name, is_product = self.columns[owner[0]].name, len(owner) > 1
            if is_product:
                name = _product_name(name, self.columns[owner[1]].name, owner[0] == owner[1])
            terms = tuple(term for term, _ in group)
            inputs.append(Input(name, frozenset(owner), terms, is_product))
        return inputs

    @property
    def sources(self) -> list[Source]:
        """The column and category of each term that is not a product."""
        return [
            (index, code)
            for index, column in enumerate(self.columns)
            for code in ((-1,) if column.kind == QUANTITATIVE else self.indicated[index])
        ]

    def design(self, rows: Array) -> Array:
        """Return the (rows, terms) design. A row with a null or unknown category is all NaN."""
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
            values = place.asarray(xp.take(rows, xp.reshape(columns, (-1,)), axis=1), dtype)
            codes = xp.astype(xp.reshape(codes, (-1,)), dtype)
            factors = xp.where(codes < 0, values, xp.astype(values == codes, dtype))
            parts.append(factors[:, ::2] * factors[:, 1::2])
        design = xp.concat(parts, axis=1)
        return design if is_known is True else xp.where(is_known, design, xp.nan)


def read_interactions(interactions: Any, schema: Schema) -> tuple[tuple[int, ...], ...]:
    """Check the `interactions` parameter, and return ascending pairs of column positions."""
    if interactions is None:
        return ()
    if not isinstance(interactions, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in interactions
    ):
        raise bad_parameter("interactions", interactions, 'a list of pairs, such as [("a", "b")]')
    find = partial(column_position, "interactions", names=schema.names, named=True)
    pairs = tuple(tuple(sorted(map(find, pair))) for pair in interactions)
    if len(set(pairs)) < len(pairs):
        raise ValueError("interactions names a pair twice. Leave one out.")
    for a, b in pairs:
        if a == b and schema.columns[a].kind != QUANTITATIVE:
            raise ValueError(
                f"Column {schema.names[a]!r} holds levels, which have no square. Drop that pair."
            )
    return pairs


def _product_name(first: str, second: str, is_square: bool) -> str:
    return f"I({first}^2)" if is_square else f"{first}:{second}"


def _has_levels(column: Column) -> bool:
    """Whether the column needs a reference level. A boolean is always the one term for True."""
    is_boolean = bool(column.categories) and isinstance(column.categories[0], bool)
    return column.kind != QUANTITATIVE and not is_boolean
