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
    categories: tuple[tuple[int, ...], ...]  # each column's positions of those that the fit knows
    # Each column's positions of the categories with a term. One past the last stands for a term
    # of zeros, which keeps the place of a column that would have none.
    indicated: tuple[tuple[int, ...], ...]

    @classmethod
    def learn(cls, schema: Schema, used_rows: np.ndarray | None, *, intercept: bool) -> "Coding":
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
        return cls(columns, tuple(categories), tuple(indicated))

    @property
    def is_plain(self) -> bool:
        """Whether the columns are the terms."""
        return all(column.kind == QUANTITATIVE for column in self.columns)

    @property
    def terms(self) -> list[str]:
        terms = []
        for index, code in self.sources:
            column = self.columns[index]
            if 0 <= code < len(column.categories):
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
            for code in ((-1,) if column.kind == QUANTITATIVE else self.indicated[index])
        ]

    def design(self, rows: Array) -> Array:
        """A row with a null, or with a category that the fit did not meet, is all NaN."""
        if self.is_plain:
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
                indicated = place.asarray(np.array(self.indicated[index]), dtype)
                part = xp.astype(part == indicated, dtype)
            parts.append(part)
        return xp.where(is_known, xp.concat(parts, axis=1), xp.nan)


def _has_levels(column: Column) -> bool:
    """A boolean has none to choose among: it is always the one term for True."""
    is_boolean = bool(column.categories) and isinstance(column.categories[0], bool)
    return column.kind != QUANTITATIVE and not is_boolean
