"""Regression diagnostics: each training row's residual, leverage and influence on the fit.

The pass over the rows is shared with robust standard errors. Every `part` here is the fit of one
target, and r is the number of rows of its triangular factor.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, exact_matmul, float_dtype, map_arrays, namespace, place_of, to_numpy
from ..._arrays.elementwise import clip
from ..._data.dataset import Dataset
from ..._model.report import Report
from ..._model.rows import Run, map_rows
from ..model.fitted import FittedLinearModel, LinearPredictor
from ..model.fitting import LinearParameters, solve_rows, without_row
from ..model.rounding import leverage_error, residual_noise, without_noise
from ..solver.parts import Part
from .covariance import EXACT_FIT, LONE_ROW, NO_SPARE_ROWS, WhitenedCovariance, wide_on_host
from .intervals import df_and_sigma, evaluate, evaluation_cost, relative_error, target_origin
from .summary import INTERCEPT, missing_error_notes, term_errors

# The rows must reproduce the fit's sums to this relative error, which leaves room for float32.
_AGREEMENT = 1e-3
# A subtraction that leaves less than this fraction of a sum has lost too many digits.
_LEAST_REMAINDER = 1e-3
# Refits are limited, because each level's only row has leverage 1 and gains nothing from one.
_MOST_REFITS_FOR_LEVERAGE = 4
# The first fields of `Diagnostics`, which have an entry for each row.
_N_ROW_STATISTICS = 6


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Report):
    """The residuals and influence of each training row, as in R.

    A row that was omitted or has no weight gets NaN.

    Attributes
    ----------
    fitted : array of shape (n_samples,)
    residuals : array of shape (n_samples,)
        The targets less the fitted values, without weights.
    leverage : array of shape (n_samples,)
        The diagonal of the hat matrix.
    standardized_residuals : array of shape (n_samples,)
        The residuals divided by their standard errors. This and the next two are NaN at a
        leverage of 1, and if the fit is exact.
    studentized_residuals : array of shape (n_samples,)
        The same, with sigma from the fit without the row. Infinite if that fit is exact.
    cooks_distance : array of shape (n_samples,)
        How far the fit moves without the row.
    hc3_standard_errors : array of shape (n_terms,)
        Robust to unequal variances, in the order of the summary's terms. NaN for a term that
        rests on a row of leverage 1.

    Examples
    --------
    >>> import numpy as np
    >>> import agnostic_dm as adm
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0]])
    >>> y = np.array([1.0, 3.0, 4.0, 8.0])
    >>> diagnostics = adm.LinearRegression().fit(X, y).diagnostics(X, y)
    >>> diagnostics.residuals.round(2)
    array([ 0.3,  0.1, -1.1,  0.7])
    >>> diagnostics.leverage.round(2)
    array([0.7, 0.3, 0.3, 0.7])
    """

    fitted: Array
    residuals: Array
    leverage: Array
    standardized_residuals: Array
    studentized_residuals: Array
    cooks_distance: Array
    hc3_standard_errors: Array
    _gaps: tuple[str, ...] = ()  # sentences that say why statistics are NaN

    def _columns(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)[:_N_ROW_STATISTICS]}

    def _notes(self) -> list[str]:
        return list(self._gaps)


class RowResiduals(NamedTuple):
    """The residuals and leverages of a block of training rows."""

    fitted: Array  # (rows,)
    residuals: Array  # (rows,), in the caller's units
    weighted: Array  # (rows,): the residuals times the weights' square roots, in the fit's units
    whitened: Array  # (rows, r): the weighted rows, where the Gram matrix is the identity
    leverage: Array  # (rows,)
    one_minus_leverage: Array  # (rows,), NaN where the leverage is 1
    is_used: Array  # (rows,): whether the row has weight and was not omitted


def diagnose(
    model: FittedLinearModel, part: Part, data: Dataset, parameters: LinearParameters, run: Run
) -> Diagnostics:
    """Compute the diagnostics of the training rows in `data`, which has one target."""
    xp = namespace(data.X)
    df_residual, sigma = df_and_sigma(part)
    sigma = sigma or math.nan
    hc3 = SandwichSum(part, 1.0)

    def diagnose_block(block: Array, span: slice) -> tuple[Array, ...]:
        block_rows = row_residuals(model, part, data, block, span)
        fitted, residuals, weighted, _, leverage, one_minus_leverage, is_used = block_rows
        hc3.add(block_rows)
        standardized = weighted / (sigma * xp.sqrt(one_minus_leverage))
        studentized = standardized * xp.sqrt((df_residual - 1) / (df_residual - standardized**2))
        if not df_residual > 1:  # Without the row no error can be estimated.
            studentized = xp.full_like(studentized, math.nan)
        distance = standardized**2 * leverage / (one_minus_leverage * part.n_estimated)
        statistics = (fitted, residuals, leverage, standardized, studentized, distance)
        return tuple(xp.where(is_used, values, math.nan) for values in statistics)

    with np.errstate(all="ignore"):
        cost = evaluation_cost(model, _N_ROW_STATISTICS)
        statistics = map_rows(diagnose_block, data.X, cost, run.verbose, "Diagnosing")
        values: list[Any] = [*statistics, None]  # The standard errors are filled in at the end.
        rows = Diagnostics(*values)
        require_training_rows(part, rows.leverage, float(hc3.squares))
        for row in _dominant_rows(rows, df_residual) if sigma > 0 else []:
            _correct_by_refit(rows, row, model, part, data, parameters)
        errors, _, reasons = term_errors(map_arrays(wide_on_host, part), hc3.covariance())
    notes = missing_error_notes([INTERCEPT] * part.n_intercepts + model.coding.terms, reasons)
    if not sigma > 0:
        notes = [f"No scaled residuals: {EXACT_FIT if df_residual > 0 else NO_SPARE_ROWS}."]
    if not df_residual > 0:
        errors = np.full_like(errors, np.nan)
    errors = place_of(data.X).asarray(errors, rows.leverage.dtype)
    return replace(rows, hc3_standard_errors=errors, _gaps=tuple(notes))


def _dominant_rows(rows: Diagnostics, df_residual: float) -> list[int]:
    """Return the rows for which the usual formulas lose their digits.

    Those have a leverage near 1, or hold nearly all of the residual sum of squares.
    """
    if not df_residual > 1:
        return []
    xp = namespace(rows.leverage)
    is_near_one = rows.leverage > 1 - float(xp.finfo(rows.leverage.dtype).eps) ** 0.5
    near_one = to_numpy(xp.nonzero(is_near_one)[0])
    near_one = near_one[np.argsort(to_numpy(rows.leverage[is_near_one]), stable=True)]
    limit = math.sqrt((1 - _LEAST_REMAINDER) * df_residual)
    is_outlier = xp.abs(rows.standardized_residuals) > limit
    outliers = to_numpy(xp.nonzero(is_outlier & ~is_near_one)[0])
    return [*outliers.tolist(), *near_one[:_MOST_REFITS_FOR_LEVERAGE].tolist()]


def _correct_by_refit(
    rows: Diagnostics,
    row: int,
    model: FittedLinearModel,
    part: Part,
    data: Dataset,
    parameters: LinearParameters,
) -> None:
    """Overwrite a row's scaled residuals and Cook's distance, from a fit without that row."""
    place = place_of(data.X)
    xp = place.xp
    parameters = parameters._replace(fit_intercept=bool(part.n_intercepts))
    (refit,), _ = solve_rows(without_row(data, row), model.coding, parameters, None)
    if refit.n_estimated < part.n_estimated:  # The leverage is exactly 1.
        rows.standardized_residuals[row] = rows.studentized_residuals[row] = math.nan
        rows.cooks_distance[row] = math.nan
        return
    refit = without_noise(refit)
    evaluated = evaluate(model, refit, data.X[row : row + 1, :])
    centred_target = place.asarray(data.y[row], place.widest_float) - target_origin(refit)
    residual = centred_target - evaluated.centred_fitted[0]
    root = 1.0 if data.weights is None else xp.sqrt(data.weights[row])
    error = relative_error(refit, evaluated, float_dtype(data.X))[0]
    error = root / refit.fit.units.roots[0, 0, 0] * error
    # The left-out residual has the row's own variance plus the prediction's, which together are
    # sigma**2 / (1 - leverage).
    inflation = xp.hypot(error, xp.ones_like(error))

    def over_sigma(fitted_part: Part) -> Array:
        root_unit, target_unit = (unit[0, 0, 0] for unit in fitted_part.fit.units)
        _, sigma = df_and_sigma(fitted_part)
        return root / root_unit * (residual / inflation) / target_unit / sigma

    rows.standardized_residuals[row] = over_sigma(part)
    rows.studentized_residuals[row] = over_sigma(refit)
    rows.cooks_distance[row] = (over_sigma(part) * error) ** 2 / part.n_estimated


def row_residuals(
    model: LinearPredictor, part: Part, data: Dataset, block: Array, span: slice
) -> RowResiduals:
    """Compute the residuals and leverages of `block`, which holds the rows `span` of `data`."""
    place = place_of(block)
    xp, wide = place.xp, place.widest_float
    origin = target_origin(part)
    root_unit, target_unit = (unit[0, 0, 0] for unit in part.fit.units)
    _, centred_fitted, whitened = evaluate(model, part, block)
    weights = xp.ones_like(centred_fitted) if data.weights is None else data.weights[span]
    roots = xp.sqrt(weights) / root_unit
    residuals = (place.asarray(data.y[span], wide) - origin) - centred_fitted
    whitened = roots[:, None] * whitened
    leverage = clip(xp.sum(whitened * whitened, axis=1), high=1.0)
    one_minus_leverage = xp.where(leverage < 1 - leverage_error(part), 1 - leverage, math.nan)
    is_used = (weights > 0) & ~xp.isnan(residuals)
    weighted = roots * residuals / target_unit
    fitted = centred_fitted + origin
    return RowResiduals(
        fitted, residuals, weighted, whitened, leverage, one_minus_leverage, is_used
    )


class SandwichSum:
    """Sums the sandwich estimate of the whitened covariance, block by block.

    Each row adds the outer product of its score: its whitened row times its residual. The residual
    is first divided by `(1 - leverage) ** leverage_power`, where the power is 0 for HC0, 0.5 for
    HC2 and 1 for HC3.
    """

    def __init__(self, part: Part, leverage_power: float) -> None:
        self.part, self.leverage_power = part, leverage_power
        self.squares: Array = 0.0  # the weighted residual sum of squares
        self.matrix: Array = 0.0  # (r, r)
        self.lone_rows = [np.zeros((0, part.factor.root.shape[2]))]  # whitened rows of leverage 1

    def add(self, rows: RowResiduals) -> None:
        xp = namespace(rows.weighted)
        is_lone = rows.is_used & xp.isnan(rows.one_minus_leverage)
        residuals = rows.weighted / rows.one_minus_leverage**self.leverage_power
        has_score = rows.is_used & ~is_lone
        scores = xp.where(has_score[:, None], rows.whitened * residuals[:, None], 0.0)
        self.matrix = self.matrix + exact_matmul(scores.mT, scores)
        self.squares = self.squares + xp.sum(xp.where(rows.is_used, rows.weighted**2, 0.0))
        self.lone_rows.append(wide_on_host(rows.whitened[is_lone]))

    def covariance(self) -> WhitenedCovariance:
        matrix, absorbed = wide_on_host(self.matrix), np.concatenate(self.lone_rows)
        size = np.abs(matrix).max()
        return WhitenedCovariance.robust(self.part, matrix, size, absorbed, LONE_ROW)


def require_training_rows(part: Part, leverage: Array, squares: float) -> None:
    """Raise an error unless these leverages and residual squares are those of the training rows.

    The training rows' leverages sum to the rank, and their squared residuals to the fit's sum.
    """
    xp = namespace(leverage)
    is_used = ~xp.isnan(leverage)
    expected = float(part.fit.squares[0, 0])
    rounding = float(xp.finfo(leverage.dtype).eps) ** 0.5 * float(xp.sum(part.factor.targets**2))
    rounding += sum(residual_noise(part))
    if (
        int(xp.count_nonzero(is_used)) != part.n_rows
        or not math.isclose(float(xp.sum(leverage[is_used])), part.n_estimated, rel_tol=_AGREEMENT)
        or abs(squares - expected) > _AGREEMENT * expected + rounding
    ):
        raise ValueError(
            "X, y and sample_weight are not what the model was fitted on. Pass all the training "
            "rows; for new rows, use predict_interval."
        )
