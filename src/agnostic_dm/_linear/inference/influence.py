"""What each training row does to a linear fit."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, exact_matmul, float_dtype, map_arrays, namespace, place_of, to_numpy
from ..._arrays.elementwise import clip
from ..._data.dataset import Dataset
from ..._model.report import Report
from ..._model.rows import Run, map_rows
from ..model.fitted import FittedLinearModel
from ..model.fitting import LinearParameters, solve_rows, without_row
from ..model.rounding import leverage_error, residual_noise, without_noise
from ..solver.merging import Part
from .intervals import base_height, evaluate, evaluation_cost, freedom_and_sigma, relative_error
from .spread import EXACT_FIT, LONE_ROW, NO_SPARE_ROWS, Scatter, wide_on_host
from .summary import INTERCEPT, gap_notes, term_errors

# The rows must give the fit's sums again to this share. It leaves room for float32.
_AGREEMENT = 1e-3
# A difference that leaves less than this share of a sum has lost too many digits.
_LEAST_REMAINDER = 1e-3
# Each rare level gives a row of leverage 1, for which a refit finds nothing.
_MOST_REFITS_FOR_LEVERAGE = 4


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Report):
    """One entry for each row, as in R. It is NaN for a row that was omitted or has no weight.

    Attributes
    ----------
    fitted : array of shape (n_samples,)
    residuals : array of shape (n_samples,)
        The targets less the fitted values, without weights.
    leverage : array of shape (n_samples,)
        The diagonal of the hat matrix.
    standardized_residuals : array of shape (n_samples,)
        Over their standard error. This and the next two are NaN at a leverage of 1, and if the
        fit is exact.
    studentized_residuals : array of shape (n_samples,)
        Over their standard error in the fit without the row. Infinite if that is exact.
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
        return {name: getattr(self, name) for name in _Rows._fields}

    def _notes(self) -> list[str]:
        return list(self._gaps)


class _Rows(NamedTuple):
    """The first fields of `Diagnostics`."""

    fitted: Array
    residuals: Array
    leverage: Array
    standardized_residuals: Array
    studentized_residuals: Array
    cooks_distance: Array


class Weighed(NamedTuple):
    fitted: Array
    residuals: Array
    weighted: Array  # the residuals, in the fit's units
    whitened: Array  # the weighted rows
    leverage: Array
    slack: Array  # 1 - leverage, or NaN for 0
    is_used: Array


class RowScatter:
    """Adds up, block by block, the squares of the rows' pulls on the whitened coefficients."""

    def __init__(self, part: Part, power_of_slack: float) -> None:
        self.part, self.power_of_slack = part, power_of_slack
        self.squares: Array = 0.0  # of the residuals
        self.matrix: Array = 0.0
        self.lone_rows = [np.zeros((0, part.factor.root.shape[2]))]  # those of leverage 1, whitened

    def add(self, rows: Weighed) -> None:
        xp = namespace(rows.weighted)
        is_lone = rows.is_used & xp.isnan(rows.slack)
        residuals = rows.weighted / rows.slack**self.power_of_slack
        pulls = xp.where(
            (rows.is_used & ~is_lone)[:, None], rows.whitened * residuals[:, None], 0.0
        )
        self.matrix = self.matrix + exact_matmul(pulls.mT, pulls)
        self.squares = self.squares + xp.sum(xp.where(rows.is_used, rows.weighted**2, 0.0))
        self.lone_rows.append(wide_on_host(rows.whitened[is_lone]))

    def scatter(self) -> Scatter:
        matrix, blind = wide_on_host(self.matrix), np.concatenate(self.lone_rows)
        return Scatter.robust(self.part, matrix, np.abs(matrix).max(), blind, LONE_ROW)


def weigh_rows(
    model: FittedLinearModel, part: Part, data: Dataset, block: Array, span: slice
) -> Weighed:
    place = place_of(block)
    xp, wide = place.xp, place.widest_float
    base = base_height(part)
    root_unit, target_unit = (unit[0, 0, 0] for unit in part.fit.units)
    _, rise, whitened = evaluate(model, part, block)
    weights = xp.ones_like(rise) if data.weights is None else data.weights[span]
    roots = xp.sqrt(weights) / root_unit
    residuals = (place.asarray(data.y[span], wide) - base) - rise
    whitened = roots[:, None] * whitened
    leverage = clip(xp.sum(whitened * whitened, axis=1), high=1.0)
    slack = xp.where(leverage < 1 - leverage_error(part), 1 - leverage, math.nan)
    is_used = (weights > 0) & ~xp.isnan(residuals)
    weighted = roots * residuals / target_unit
    return Weighed(rise + base, residuals, weighted, whitened, leverage, slack, is_used)


def diagnose(
    model: FittedLinearModel, part: Part, data: Dataset, given: LinearParameters, run: Run
) -> Diagnostics:
    """`part` and `data` have one target."""
    xp = namespace(data.X)
    freedom, sigma = freedom_and_sigma(part)
    sigma = sigma or math.nan
    hc3 = RowScatter(part, 1.0)

    def answer(block: Array, span: slice) -> _Rows:
        weighed = weigh_rows(model, part, data, block, span)
        fitted, residuals, weighted, _, leverage, slack, is_used = weighed
        hc3.add(weighed)
        standardized = weighted / (sigma * xp.sqrt(slack))
        studentized = standardized * xp.sqrt((freedom - 1) / (freedom - standardized**2))
        if not freedom > 1:  # Without the row no error can be estimated.
            studentized = xp.full_like(studentized, math.nan)
        distance = standardized**2 * leverage / (slack * n_estimated(part))
        found = (fitted, residuals, leverage, standardized, studentized, distance)
        return _Rows._make(xp.where(is_used, values, math.nan) for values in found)

    with np.errstate(all="ignore"):
        cost = evaluation_cost(model, len(_Rows._fields))
        rows = map_rows(answer, data.X, cost, run.verbose, "Diagnosing")
        require_training_rows(part, rows.leverage, float(hc3.squares))
        for row in _dominant_rows(rows, freedom) if sigma > 0 else []:
            _correct_by_refit(rows, row, model, part, data, given)
        errors, _, obstacles = term_errors(map_arrays(wide_on_host, part), hc3.scatter())
    gaps = gap_notes([INTERCEPT] * (part.fit.origin is not None) + model.coding.terms, obstacles)
    if not sigma > 0:
        gaps = [f"No scaled residuals: {EXACT_FIT if freedom > 0 else NO_SPARE_ROWS}."]
    if not freedom > 0:
        errors = np.full_like(errors, np.nan)
    errors = place_of(data.X).asarray(errors, rows.leverage.dtype)
    return Diagnostics(**rows._asdict(), hc3_standard_errors=errors, _gaps=tuple(gaps))


def n_estimated(part: Part) -> int:
    return int(part.fit.rank[0]) + (part.fit.origin is not None)


def _dominant_rows(rows: _Rows, freedom: float) -> list[int]:
    """Those whose share of the squares, or whose leverage, is too near 1 to subtract from 1."""
    if not freedom > 1:
        return []
    xp = namespace(rows.leverage)
    is_far = rows.leverage > 1 - float(xp.finfo(rows.leverage.dtype).eps) ** 0.5
    is_outlier = xp.abs(rows.standardized_residuals) > math.sqrt((1 - _LEAST_REMAINDER) * freedom)
    far = to_numpy(xp.nonzero(is_far)[0])
    far = far[np.argsort(to_numpy(rows.leverage[is_far]), stable=True)]
    outliers = to_numpy(xp.nonzero(is_outlier & ~is_far)[0])
    return [*outliers.tolist(), *far[:_MOST_REFITS_FOR_LEVERAGE].tolist()]


def _correct_by_refit(
    rows: _Rows,
    row: int,
    model: FittedLinearModel,
    part: Part,
    data: Dataset,
    given: LinearParameters,
) -> None:
    """Overwrite a row's statistics with what the fit of all the other rows says of it."""
    place = place_of(data.X)
    xp = place.xp
    wide = place.widest_float
    given = given._replace(fit_intercept=part.fit.origin is not None)
    (refit,), _ = solve_rows(without_row(data, row), model.coding, given, None)
    if n_estimated(refit) < n_estimated(part):  # The leverage is 1 indeed.
        for values in (
            rows.standardized_residuals,
            rows.studentized_residuals,
            rows.cooks_distance,
        ):
            values[row] = math.nan
        return
    refit = without_noise(refit)
    found = evaluate(model, refit, data.X[row : row + 1, :])
    miss = (place.asarray(data.y[row], wide) - base_height(refit)) - found.rise[0]
    root = 1.0 if data.weights is None else xp.sqrt(data.weights[row])
    error = (
        root / refit.fit.units.roots[0, 0, 0] * relative_error(refit, found, float_dtype(data.X))[0]
    )
    # The miss has the row's own variance and that of the prediction: 1 / (1 - leverage) in all.
    inflation = xp.hypot(error, xp.ones_like(error))

    def over_sigma(of: Part) -> Array:
        root_unit, target_unit = (unit[0, 0, 0] for unit in of.fit.units)
        return root / root_unit * (miss / inflation) / target_unit / freedom_and_sigma(of)[1]

    rows.standardized_residuals[row] = over_sigma(part)
    rows.studentized_residuals[row] = over_sigma(refit)
    rows.cooks_distance[row] = (over_sigma(part) * error) ** 2 / n_estimated(part)


def require_training_rows(part: Part, leverage: Array, squares: float) -> None:
    """The leverages of the training rows sum to the rank, and their squares to the fit's."""
    xp = namespace(leverage)
    is_used = ~xp.isnan(leverage)
    expected = float(part.fit.squares[0, 0])
    rounding = float(xp.finfo(leverage.dtype).eps) ** 0.5 * float(xp.sum(part.factor.targets**2))
    rounding += sum(residual_noise(part))
    if (
        int(xp.count_nonzero(is_used)) != part.n_rows
        or not math.isclose(float(xp.sum(leverage[is_used])), n_estimated(part), rel_tol=_AGREEMENT)
        or abs(squares - expected) > _AGREEMENT * expected + rounding
    ):
        raise ValueError(
            "X, y and sample_weight are not what the model was fitted on. Pass all the training "
            "rows; for new rows, use predict_interval."
        )
