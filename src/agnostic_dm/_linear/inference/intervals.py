"""Prediction and confidence intervals, and the standard errors of fitted values behind them.

Every `part` here is the fit of one target. It keeps its sums of squares and its factor in *units*:
powers of two that divided the target and the square roots of the weights.
"""

import math
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, exact_matmul, float_dtype, namespace, place_of
from ..._data.arrays import as_weights
from ..._model.report import Report
from ..._model.rows import RowCost, Run, map_rows
from ..._runtime.parameters import check_choice
from ..model.fitted import LinearPredictor
from ..model.predicting import row_cost
from ..solver.parts import Part
from ..solver.solving import row_lengths
from .summary import check_level, t_quantile


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Report):
    """An interval for each row.

    All but `fitted` are NaN for a row whose value a collinear fit does not determine.

    Attributes
    ----------
    fitted : array of shape (n_samples,)
    lower, upper : array of shape (n_samples,)
        The ends of the interval.
    standard_error : array of shape (n_samples,)
        The standard error of the fitted value.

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


class EvaluatedRows(NamedTuple):
    """A block of rows, as the fit sees them. They are not weighted."""

    design: Array  # (rows, unknowns): centred, after a column of ones if there is an intercept
    centred_fitted: (
        Array  # (rows,): the fitted values less `target_origin`, which keeps their digits
    )
    whitened: Array  # (rows, r): the design in coordinates where the Gram matrix is the identity


def predict_interval(
    model: LinearPredictor,
    part: Part,
    rows: Array,
    kind: str,
    sample_weight: Any,
    level: float,
    run: Run,
) -> Intervals:
    """Return intervals for new observations or, if `kind` is "confidence", for their means."""
    is_for_mean = check_choice("kind", kind, ("prediction", "confidence")) == "confidence"
    if is_for_mean and sample_weight is not None:
        raise ValueError("A confidence interval does not depend on sample_weight. Leave it out.")
    weights = as_weights(sample_weight, rows, allow_all_zero=not rows.shape[0])
    xp = namespace(rows)
    df_residual, sigma = df_and_sigma(part)
    quantile = t_quantile(check_level(level), df_residual)
    root_unit, target_unit = (float(unit[0, 0, 0]) for unit in part.fit.units)
    origin = target_origin(part)
    dtype = float_dtype(rows, model.coefficients)

    def intervals_of_block(block: Array, span: slice) -> tuple[Array, ...]:
        evaluated = evaluate(model, part, block)
        fitted = evaluated.centred_fitted + origin
        spread = error = relative_error(part, evaluated, float_dtype(rows))
        if not is_for_mean:
            noise = xp.full_like(error, root_unit)
            if weights is not None and rows.shape[0]:
                noise = noise / xp.sqrt(weights[span])
            spread = xp.where(xp.isnan(error), math.nan, xp.hypot(error, noise))
        half_width = spread * (sigma * quantile) * target_unit
        results = (fitted, fitted - half_width, fitted + half_width, error * sigma * target_unit)
        return tuple(xp.astype(values, dtype) for values in results)

    with np.errstate(all="ignore"):
        cost = evaluation_cost(model, n_results=4)
        return Intervals(*map_rows(intervals_of_block, rows, cost, run.verbose, "Predicting"))


def evaluate(model: LinearPredictor, part: Part, rows: Array) -> EvaluatedRows:
    """Code and centre the rows, and compute their fitted values and whitened coordinates."""
    place = place_of(rows)
    xp = place.xp
    fit = part.fit
    root = part.factor.root[0, ...]
    design = place.asarray(model.coding.design(rows), root.dtype)
    if fit.origin is not None:
        centred = design - fit.origin.design[0, ...]
        design = xp.concat([xp.ones_like(design[:, :1]), centred], axis=1)
    centred_fitted = exact_matmul(design, fit.coefficients[0, ...])[:, 0]
    return EvaluatedRows(design, centred_fitted, exact_matmul(design, root))


def evaluation_cost(model: LinearPredictor, n_results: int) -> RowCost:
    """Return a row's memory in `evaluate`, and in arithmetic that gives `n_results` numbers."""
    n_unknowns = model.plane.slopes.shape[0] + 1
    return row_cost(model, 8 * n_results, 8 * (6 * n_unknowns + 2 * n_results))


def target_origin(part: Part) -> float:
    """Return the value on which the target was centred, or 0 without an intercept."""
    return 0.0 if part.fit.origin is None else float(part.fit.origin.targets[0, 0, 0])


def df_and_sigma(part: Part) -> tuple[float, float]:
    """Return the residual degrees of freedom, and the residual standard error in the fit's units.

    Both are NaN if no degrees of freedom are left.
    """
    df_residual = float(part.df_residual) if part.df_residual > 0 else math.nan
    return df_residual, math.sqrt(float(part.fit.squares[0, 0]) / df_residual)


def relative_error(part: Part, evaluated: EvaluatedRows, dtype: Any) -> Array:
    """Return the (rows,) standard errors of the fitted values, divided by sigma.

    They are NaN where a collinear fit does not determine the value. `dtype` is that of the rows.
    """
    xp = namespace(evaluated.centred_fitted)
    error = row_lengths(evaluated.whitened)[:, 0]
    if xp.all(part.factor.is_estimable):
        return error
    is_determined = _in_row_space(part, evaluated.design, evaluated.whitened, dtype)
    return xp.where(is_determined, error, math.nan)


def _in_row_space(part: Part, design: Array, whitened: Array, dtype: Any) -> Array:
    """Flag the rows in the training design's row space: those that projection leaves unchanged."""
    xp = namespace(design)
    triangle = part.factor.triangle[0, ...]
    root = part.factor.root[0, ...]
    projected = exact_matmul(exact_matmul(whitened, exact_matmul(triangle, root).mT), triangle)
    spreads = row_lengths(triangle.mT).mT
    size = row_lengths(xp.where(spreads > 0, design / spreads, 0.0)) * spreads
    return xp.all(xp.abs(design - projected) <= float(xp.finfo(dtype).eps) ** 0.5 * size, axis=1)
