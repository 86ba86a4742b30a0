"""The fitted linear model, and its coefficients column by column for exports.

A *term* is a column of the design: a number, a level's indicator, or a product of two such. An
*output* is a numeric target, or a class's 0/1 indicator.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, namespace, to_numpy
from ..._arrays.linalg import singular_values
from ..._data.schema import QUANTITATIVE
from ..._model.fitted import FittedModel
from ..solver.parts import Part, Parts, part_with_most_rows
from .rounding import without_noise
from .terms import Coding, Source

NO_ROWS_LEFT = "Every row was omitted, so there is no fit. Drop the emptiest column."


class Plane(NamedTuple):
    """The coefficients in centred form: a prediction is `height + (terms - point) @ slopes`.

    `point` lies amid the training rows. For data far from zero this form keeps digits that
    `intercept + terms @ slopes` would lose.
    """

    point: Array  # (terms,)
    height: Array  # (outputs,), the fitted values at the point
    slopes: Array  # (terms, outputs)


class Penalty(NamedTuple):
    """A ridge model's penalty: one alpha, or one for each target."""

    alphas: tuple[float, ...]
    scores: tuple[float, ...] = ()  # the best scores, if validation chose the alphas
    results: Array = None  # `cv_results_`, if it was asked for

    @property
    def alpha(self) -> Any:
        return np.array(self.alphas) if self.alphas[1:] else self.alphas[0]

    @property
    def best_score(self) -> Any:
        return np.array(self.scores) if self.scores[1:] else self.scores[0]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearPredictor(FittedModel):
    """A model whose raw scores are linear in its terms: all that predictions and exports read."""

    coefficients: Array  # (terms,) or (outputs, terms), in the dtype of results
    intercept: Array
    plane: Plane  # the same fit in the widest float, which predictions use
    # The last three fields are those of the `Coding`, which turns columns into terms.
    interactions: tuple[tuple[int, ...], ...]
    coded_categories: tuple[tuple[int, ...], ...]
    indicated_categories: tuple[tuple[int, ...], ...]

    @property
    def link(self) -> str:
        """A key of `INVERSE_LINKS`. Under "identity", a classifier's scores fit indicators."""
        return "identity"

    @property
    def anchor(self) -> Array:
        return self.plane.slopes

    @property
    def n_targets(self) -> int:
        return 1 if self.n_classes else self.plane.slopes.shape[1]

    @property
    def coding(self) -> Coding:
        return Coding(
            self.schema, self.coded_categories, self.indicated_categories, self.interactions
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedLinearModel(LinearPredictor):
    """Everything that a least-squares or ridge estimator keeps from its fit."""

    parts: Parts  # the fits and factors before any constraint or penalty; none if iterated
    is_positive: bool
    penalty: Penalty | None

    @property
    def rank(self) -> int:
        return part_with_most_rows(self.parts).rank

    @property
    def singular_values(self) -> Array:
        """The singular values of the centred, weighted design of the target with the most rows."""
        part = part_with_most_rows(self.parts)
        n_intercepts = part.n_intercepts
        centred = part.factor.triangle[0, n_intercepts:, n_intercepts:]
        # Centring a wide design turns its last singular value into zero.
        count = min(part.n_rows, centred.shape[1])
        values = self.place.zeros(centred.shape[1], centred.dtype)
        if centred.shape[0] > 0:
            nonzero = singular_values(centred[None, ...])[0, :]
            values[: centred.shape[0]] = nonzero * part.fit.units.roots[0, 0, 0]
        return self.place.xp.astype(values[:count], self.coefficients.dtype)

    def part(self, target: Any) -> Part:
        """Return the fit of one target for statistics, with residuals of mere rounding set to 0."""
        if self.is_positive:
            raise ValueError(
                "Standard errors and diagnostics do not hold for a fit with positive=True. Fit "
                "without it on the columns whose coefficients are above 0."
            )
        position = self.output_position(target)
        part = next(part for part in self.parts if position in part.targets)
        if not part.n_rows:
            raise ValueError(NO_ROWS_LEFT)
        return without_noise(part.select_targets((position,)))


def signed_scores(of_indicators: Array) -> Array:
    """Turn fits to 0/1 indicators, along the last axis, into fits to -1/+1 indicators.

    For two classes, only the second one's score is returned.
    """
    xp = namespace(of_indicators)
    scores = 2 * of_indicators - xp.sum(of_indicators, axis=-1, keepdims=True)
    return scores[..., 1:] if scores.shape[-1] == 2 else scores


class Effect(NamedTuple):
    """What a column or product adds to a prediction: `(x - centre) * values`, or a level's row."""

    centre: float | None  # None for a column of levels
    values: np.ndarray  # (outputs,) slopes, or (levels, outputs) with NaN for one that has no fit


def column_effects(model: LinearPredictor) -> tuple[np.ndarray, list[Effect]]:
    """Return the (outputs,) base value of a prediction, and each input column's effect on it."""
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


def product_effects(model: LinearPredictor) -> list[tuple[tuple[Source, Source], Effect]]:
    """Return the two factors and the effect of each term of an interaction."""
    point, _, slopes = (to_numpy(part).astype(np.float64) for part in model.plane)
    terms = enumerate(model.coding.products, len(model.coding.sources))
    return [(pair, Effect(float(point[term]), slopes[term])) for term, pair in terms]
