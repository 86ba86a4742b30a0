"""How well the fit is known at given rows."""

import math
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, exact_matmul, float_dtype, namespace, place_of
from ..._data.arrays import as_weights
from ..._model.report import Report
from ..._model.rows import RowCost, Run, map_rows
from ..._runtime.parameters import check_choice
from ..model.fitted import FittedLinearModel
from ..model.predicting import row_cost
from ..solver.batch import residual_freedom, row_lengths
from ..solver.merging import Part
from .summary import check_level, t_quantile


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Report):
    """One entry a row. All but `fitted` are NaN where a collinear fit does not determine the row.

    Attributes
    ----------
    fitted : array of shape (n_samples,)
    lower, upper : array of shape (n_samples,)
        The ends of the interval.
    standard_error : array of shape (n_samples,)
        Of the fitted value.

    Examples
    --------
    >>> import numpy as np
    >>> import agnostic_dm as adm
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0]])
    >>> y = np.array([1.0, 3.0, 4.0, 8.0])
    >>> intervals = adm.LinearRegression().fit(X, y).predict_interval([[1.5]])
    >>> intervals.lower.round(2), intervals.fitted.round(2), intervals.upper.round(2)
    (array([-0.56]), array([4.]), array([8.56]))
    """

    fitted: Array
    lower: Array
    upper: Array
    standard_error: Array

    def _columns(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Evaluated(NamedTuple):
    design: Array  # (rows, q): the working design, without weights
    rise: Array  # (rows,): the fitted values, less the origin's target
    whitened: Array  # (rows, r): in coordinates where the coefficients have unit covariance


def evaluate(model: FittedLinearModel, part: Part, rows: Array) -> Evaluated:
    """`part` has one target. The weights behind `whitened` are in the fit's units."""
    place = place_of(rows)
    xp = place.xp
    fit = part.fit
    root = part.factor.root[0, ...]
    design = place.asarray(model.coding.design(rows), root.dtype)
    if fit.origin is not None:
        centred = design - fit.origin.design[0, ...]
        design = xp.concat([xp.ones_like(design[:, :1]), centred], axis=1)
    rise = exact_matmul(design, fit.coefficients[0, ...])[:, 0]
    return Evaluated(design, rise, exact_matmul(design, root))


def evaluation_cost(model: FittedLinearModel, n_results: int) -> RowCost:
    """Of `evaluate`, and of arithmetic on a few copies of what it gives."""
    n_unknowns = model.plane.slopes.shape[0] + 1
    return row_cost(model, 8 * n_results, 8 * (6 * n_unknowns + 2 * n_results))


def base_height(part: Part) -> float:
    """The origin's target, above which `Evaluated.rise` is measured."""
    return 0.0 if part.fit.origin is None else float(part.fit.origin.targets[0, 0, 0])


def freedom_and_sigma(part: Part) -> tuple[float, float]:
    """The residual degrees of freedom, and the residual standard error in the fit's units."""
    n_rows = place_of(part.fit.rank).asarray([part.n_rows])
    freedom = float(residual_freedom(part.fit, n_rows)[0])
    return freedom, math.sqrt(float(part.fit.squares[0, 0]) / freedom)


def predict_interval(
    model: FittedLinearModel,
    part: Part,
    rows: Array,
    kind: str,
    sample_weight: Any,
    level: float,
    run: Run,
) -> Intervals:
    """For new observations or, with the kind "confidence", for their mean."""
    is_for_mean = check_choice("kind", kind, ("prediction", "confidence")) == "confidence"
    if is_for_mean and sample_weight is not None:
        raise ValueError("A confidence interval does not depend on sample_weight. Leave it out.")
    weights = as_weights(sample_weight, rows, allow_all_zero=not rows.shape[0])
    xp = namespace(rows)
    freedom, sigma = freedom_and_sigma(part)
    quantile = t_quantile(check_level(level), freedom)
    root_unit, target_unit = (float(unit[0, 0, 0]) for unit in part.fit.units)
    base = base_height(part)
    dtype = float_dtype(rows, model.coefficients)

    def answer(block: Array, span: slice) -> tuple[Array, ...]:
        found = evaluate(model, part, block)
        fitted = found.rise + base
        spread = error = relative_error(part, found, float_dtype(rows))
        if not is_for_mean:
            noise = xp.full_like(error, root_unit)
            if weights is not None and rows.shape[0]:
                noise = noise / xp.sqrt(weights[span])
            spread = xp.where(xp.isnan(error), math.nan, xp.hypot(error, noise))
        reach = spread * (sigma * quantile) * target_unit
        results = (fitted, fitted - reach, fitted + reach, error * sigma * target_unit)
        return tuple(xp.astype(values, dtype) for values in results)

    with np.errstate(all="ignore"):
        return Intervals(
            *map_rows(answer, rows, evaluation_cost(model, 4), run.verbose, "Predicting")
        )


def relative_error(part: Part, found: Evaluated, dtype: Any) -> Array:
    """(rows,): the fitted values' standard errors over sigma; NaN where they are not determined.

    `dtype` is that of the rows.
    """
    xp = namespace(found.rise)
    error = row_lengths(found.whitened)[:, 0]
    if xp.all(part.factor.is_estimable):
        return error
    return xp.where(_in_row_space(part, found.design, found.whitened, dtype), error, math.nan)


def _in_row_space(part: Part, design: Array, whitened: Array, dtype: Any) -> Array:
    """Such a row comes back whole from the whitened coordinates."""
    xp = namespace(design)
    triangle = part.factor.triangle[0, ...]
    root = part.factor.root[0, ...]
    back = exact_matmul(exact_matmul(whitened, exact_matmul(triangle, root).mT), triangle)
    spreads = row_lengths(triangle.mT).mT
    size = row_lengths(xp.where(spreads > 0, design / spreads, 0.0)) * spreads
    return xp.all(xp.abs(design - back) <= float(xp.finfo(dtype).eps) ** 0.5 * size, axis=1)
