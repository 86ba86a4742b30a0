"""A fitted linear model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, namespace, to_numpy
from ..._arrays.linalg import singular_values
from ..._data.schema import QUANTITATIVE
from ..._model.fitted import FittedModel
from ..solver.merging import Part, Parts, fullest
from .rounding import without_noise
from .terms import Coding, Source

NO_ROWS_LEFT = "Every row was omitted, so there is no fit. Drop the emptiest column."


class Plane(NamedTuple):
    """The fit through a point amid the data. Far from zero, the intercept has too few digits."""

    point: Array  # (p,)
    height: Array  # (k,), the fitted values at the point
    slopes: Array  # (p, k)


class Penalty(NamedTuple):
    """Of a ridge model: one penalty, or one for each target."""

    alphas: tuple[float, ...]
    scores: tuple[float, ...] = ()  # if they were chosen by validation
    results: Array = None  # by row, if they were asked for

    @property
    def alpha(self) -> Any:
        return np.array(self.alphas) if self.alphas[1:] else self.alphas[0]

    @property
    def best_score(self) -> Any:
        return np.array(self.scores) if self.scores[1:] else self.scores[0]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedLinearModel(FittedModel):
    coefficients: Array  # (terms,) or (outputs, terms), in the dtype of results
    intercept: Array
    plane: Plane
    parts: Parts  # without any constraint or penalty
    is_positive: bool
    penalty: Penalty | None
    interactions: tuple[tuple[int, ...], ...]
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
        return Coding(
            self.schema.columns, self.coded_categories, self.indicated_categories, self.interactions
        )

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
        return without_noise(part.only((position,)))


def signed_scores(of_indicators: Array) -> Array:
    """From fits to 1 and 0, along the last axis, to fits to 1 and -1. Two classes have one."""
    xp = namespace(of_indicators)
    scores = 2 * of_indicators - xp.sum(of_indicators, axis=-1, keepdims=True)
    return scores[..., 1:] if scores.shape[-1] == 2 else scores


# A fitted plane column by column, for exports that have no table of terms.


class Effect(NamedTuple):
    """What one column adds to the plane's height."""

    centre: float | None  # None for a column of levels
    values: np.ndarray  # (outputs,) slopes, or (levels, outputs) with NaN for one that has no fit


def product_effects(model: FittedLinearModel) -> list[tuple[tuple[Source, Source], Effect]]:
    point, _, slopes = (to_numpy(part).astype(np.float64) for part in model.plane)
    terms = enumerate(model.coding.products, len(model.coding.sources))
    return [(pair, Effect(float(point[term]), slopes[term])) for term, pair in terms]


def column_effects(model: FittedLinearModel) -> tuple[np.ndarray, list[Effect]]:
    point, height, slopes = (to_numpy(part).astype(np.float64) for part in model.plane)
    owners, codes = np.array(model.coding.sources).T
    effects = []
    for index, column in enumerate(model.schema.columns):
        terms = slice(*np.searchsorted(owners, [index, index + 1]))
        if column.kind == QUANTITATIVE:
            effects.append(Effect(float(point[terms][0]), slopes[terms][0]))
            continue
        # The last row takes a term that stands for no level.
        by_level = np.full((len(column.categories) + 1, len(height)), np.nan)
        by_level[list(model.coded_categories[index])] = -point[terms] @ slopes[terms]
        by_level[codes[terms]] += slopes[terms]
        effects.append(Effect(None, by_level[:-1]))
    return height, effects
