"""Treatment coding: from a table's columns to the terms of a design."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, float_dtype, place_of, require_room
from .._tables.schema import QUANTITATIVE, Column, Schema

# The factor of so many terms takes 800 MB.
MOST_INDICATORS = 10_000
_UNITS = {"day": "days", "s": "seconds"}


@dataclass(frozen=True)
class Coding:
    columns: tuple[Column, ...]
    # For each column, the positions of the levels that the fit met; the first is the reference.
    levels: tuple[tuple[int, ...], ...]
    without_reference: int | None  # the column that stands in for the intercept, as in R

    @classmethod
    def learn(cls, schema: Schema, used_rows: np.ndarray | None, *, intercept: bool) -> "Coding":
        """Levels that are not in `used_rows` get no term. With None, all do."""
        coded = [i for i, column in enumerate(schema.columns) if column.kind != QUANTITATIVE]
        levels = [tuple(range(len(column.levels))) for column in schema.columns]
        if used_rows is not None and len(used_rows):
            for index in coded:
                levels[index] = tuple(np.unique(used_rows[:, index]).astype(int).tolist())
        coding = cls(schema.columns, tuple(levels), coded[0] if coded and not intercept else None)
        if (count := sum(map(len, levels))) > MOST_INDICATORS:
            widest = schema.names[int(np.argmax(list(map(len, levels))))]
            raise ValueError(
                f"The columns of X have {count} levels, most of all {widest!r}; a linear model "
                f"takes at most {MOST_INDICATORS}. Drop that column or merge its levels."
            )
        if not coding.terms:
            raise ValueError("No column of X has numbers or two levels. Add an input that varies.")
        return coding

    def _indicated(self, index: int) -> tuple[int, ...]:
        return self.levels[index][index != self.without_reference :]

    @property
    def terms(self) -> list[str]:
        terms = []
        for index, code in self.sources:
            column = self.columns[index]
            if column.kind != QUANTITATIVE:
                terms.append(f"{column.name}{column.levels[code]}")
            else:
                unit = f" ({_UNITS.get(column.unit, column.unit)})" if column.time else ""
                terms.append(column.name + unit)
        return terms

    @property
    def sources(self) -> list[tuple[int, int]]:
        """Each term's column, and the position of its level; -1 for numbers."""
        return [
            (index, code)
            for index, column in enumerate(self.columns)
            for code in ((-1,) if column.kind == QUANTITATIVE else self._indicated(index))
        ]

    def design(self, rows: Array) -> Array:
        """A row with a null, or with a level that the fit did not meet, is all NaN."""
        if all(column.kind == QUANTITATIVE for column in self.columns):
            return rows
        place, dtype = place_of(rows), float_dtype(rows)
        n_rows, n_terms = rows.shape[0], len(self.sources)
        what, way_out = f"{n_rows:,} rows of {n_terms:,} terms", "Merge levels, or use partial_fit"
        require_room(place, 3 * 8 * n_rows * n_terms, what, way_out)
        xp, parts, is_known = place.xp, [], True
        for index, column in enumerate(self.columns):
            part = place.asarray(rows[:, index : index + 1], dtype)
            if column.kind != QUANTITATIVE:
                matches = part == place.asarray(np.array(self.levels[index]), dtype)
                is_known = xp.any(matches, axis=1, keepdims=True) & is_known
                first = len(self.levels[index]) - len(self._indicated(index))
                part = xp.astype(matches[:, first:], dtype)
            parts.append(part)
        return xp.where(is_known, xp.concat(parts, axis=1), xp.nan)
