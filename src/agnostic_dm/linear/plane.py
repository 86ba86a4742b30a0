"""A fitted linear model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .._arrays import Array
from .._arrays.linalg import singular_values
from .._model.fitted import FittedModel
from .merging import Part, Parts, fullest
from .terms import Coding

NO_ROWS_LEFT = "Every row was omitted, so there is no fit. Drop the emptiest column."


class Plane(NamedTuple):
    """The fit through a point amid the data. Far from zero, the intercept has too few digits."""

    point: Array  # (p,)
    height: Array  # (k,), the fitted values at the point
    slopes: Array  # (p, k)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedPlane(FittedModel):
    coefficients: Array  # (terms,) or (outputs, terms), in the dtype of results
    intercept: Array
    plane: Plane
    parts: Parts  # without any constraint
    is_positive: bool
    coded_categories: tuple[tuple[int, ...], ...]  # this and the next as in `Coding`
    indicated_categories: tuple[tuple[int, ...], ...]

    @property
    def anchor(self) -> Array:
        return self.plane.slopes

    @property
    def n_targets(self) -> int:
        return 1 if self.n_classes else self.plane.slopes.shape[1]

    @property
    def coding(self) -> Coding:
        return Coding(self.schema.columns, self.coded_categories, self.indicated_categories)

    @property
    def rank(self) -> int:
        return int(fullest(self.parts).fit.rank[0])

    @property
    def singular_values(self) -> Array:
        part = fullest(self.parts)
        first = int(part.fit.origin is not None)
        centred = part.factor.triangle[0, first:, first:]
        # Centring a wide design turns its last singular value into zero.
        count = min(part.n_rows, centred.shape[1])
        values = self.place.zeros(centred.shape[1], centred.dtype)
        if centred.shape[0] > 0:
            found = singular_values(centred[None, ...])[0, :]
            values[: centred.shape[0]] = found * part.fit.units.roots[0, 0, 0]
        return self.place.xp.astype(values[:count], self.coefficients.dtype)

    def part(self, target: Any) -> Part:
        """The fit of one target, for its statistics."""
        if self.is_positive:
            raise ValueError(
                "Standard errors and diagnostics do not hold for a fit with positive=True. Fit "
                "without it on the columns whose coefficients are above 0."
            )
        position = self.output_position(target)
        part = next(part for part in self.parts if position in part.targets)
        if not part.n_rows:
            raise ValueError(NO_ROWS_LEFT)
        return part.only((position,))
