"""Treatment coding: from a table's columns to the terms of a design."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, float_dtype, place_of, require_memory
from .._data.schema import QUANTITATIVE, Column, Schema

# The factor of so many terms takes 800 MB.
MOST_INDICATORS = 10_000
_UNITS = {"day": "days", "s": "seconds"}


@dataclass(frozen=True)
class Coding:
    columns: tuple[Column, ...]
    # For each column, the positions of the categories that the fit met; the first is the reference.
    categories: tuple[tuple[int, ...], ...]
    without_reference: int | None  # the column that stands in for the intercept, as in R

    @classmethod
    def learn(cls, schema: Schema, used_rows: np.ndarray | None, *, intercept: bool) -> "Coding":
        """Categories that are not in `used_rows` get no term. With None, all do."""
        coded = [i for i, column in enumerate(schema.columns) if column.kind != QUANTITATIVE]
        categories = [tuple(range(len(column.categories))) for column in schema.columns]
        if used_rows is not None and len(used_rows):
            for index in coded:
                categories[index] = tuple(np.unique(used_rows[:, index]).astype(int).tolist())
        without_reference = coded[0] if coded and not intercept else None
        coding = cls(schema.columns, tuple(categories), without_reference)
        if (count := sum(map(len, categories))) > MOST_INDICATORS:
            widest = schema.names[int(np.argmax(list(map(len, categories))))]
            raise ValueError(
                f"The columns of X have {count} levels, most of all {widest!r}; a linear model "
                f"takes at most {MOST_INDICATORS}. Drop that column or merge its levels."
            )
        if not coding.terms:
            raise ValueError("No column of X has numbers or two levels. Add an input that varies.")
        return coding

    def _indicated(self, index: int) -> tuple[int, ...]:
        """The categories of a column that have a term."""
        met = self.categories[index]
        return met if index == self.without_reference else met[1:]

    @property
    def terms(self) -> list[str]:
        terms = []
        for index, code in self.sources:
            column = self.columns[index]
            if column.kind != QUANTITATIVE:
                terms.append(f"{column.name}{column.categories[code]}")
            else:
                unit = f" ({_UNITS.get(column.unit, column.unit)})" if column.time else ""
                terms.append(column.name + unit)
        return terms

    @property
    def sources(self) -> list[tuple[int, int]]:
        """Each term's column, and the position of its category; -1 for numbers."""
        return [
            (index, code)
            for index, column in enumerate(self.columns)
            for code in ((-1,) if column.kind == QUANTITATIVE else self._indicated(index))
        ]

    def design(self, rows: Array) -> Array:
        """A row with a null, or with a category that the fit did not meet, is all NaN."""
        if all(column.kind == QUANTITATIVE for column in self.columns):
            return rows
        place = place_of(rows)
        dtype = float_dtype(rows)
        n_rows = rows.shape[0]
        n_terms = len(self.sources)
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
                first = len(self.categories[index]) - len(self._indicated(index))
                part = xp.astype(matches[:, first:], dtype)
            parts.append(part)
        return xp.where(is_known, xp.concat(parts, axis=1), xp.nan)
