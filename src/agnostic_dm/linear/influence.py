"""What each training row does to a linear fit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, exact_matmul, place_of
from .._arrays.elementwise import clip
from .._data.dataset import Dataset
from .._model.report import Report
from .intervals import base_height, evaluate, freedom_and_sigma
from .merging import Part
from .plane import FittedPlane
from .uncertainty import root_at_zero, row_lengths

# The rows must give the fit's sums again to this share. It leaves room for float32.
_AGREEMENT = 1e-3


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
        Over their standard error. This and the next two are NaN at a leverage of 1.
    studentized_residuals : array of shape (n_samples,)
        Over their standard error in the fit without the row.
    cooks_distance : array of shape (n_samples,)
        How far the fit moves without the row.
    hc3_standard_errors : array of shape (n_terms,)
        Robust to unequal variances, in the order of the summary's terms.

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

    def _columns(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name != "hc3_standard_errors"}


def diagnose(model: FittedPlane, part: Part, data: Dataset) -> Diagnostics:
    observed = data.y if data.y.ndim == 1 else data.y[:, part.targets[0]]
    place = place_of(data.X)
    freedom, sigma = freedom_and_sigma(part)
    xp = place.xp
    wide = place.widest_float
    weights = place.full(data.X.shape[0], 1.0, wide) if data.weights is None else data.weights
    centred = place.asarray(observed, wide) - base_height(part)
    n_estimated = int(part.fit.rank[0]) + (part.fit.origin is not None)
    nearly_one = 1 - 64 * float(xp.finfo(wide).eps)
    rises = []
    leverages = []
    scatter = 0.0  # the middle of HC3's sandwich, in whitened coordinates
    with np.errstate(all="ignore"):
        for block, _, rise, whitened in evaluate(model, part, data.X):
            weighted = weights[block] * (centred[block] - rise)
            is_used = (weights[block] > 0) & ~xp.isnan(weighted)
            leverage = weights[block] * xp.sum(whitened * whitened, axis=1)
            left_out = weighted / xp.where(leverage < nearly_one, 1 - leverage, math.nan)
            pull = xp.where(is_used[:, None], whitened * left_out[:, None], 0.0)
            scatter = scatter + exact_matmul(pull.mT, pull)
            rises.append(xp.where(is_used, rise, math.nan))
            leverages.append(xp.where(is_used, clip(leverage, high=1.0), math.nan))
        rise = xp.concat(rises)
        leverage = xp.concat(leverages)
        residuals = centred - rise
        _require_training_rows(part, n_estimated, leverage, weights * residuals**2)

        slack = xp.where(leverage < nearly_one, 1 - leverage, math.nan)
        standardized = xp.sqrt(weights) * residuals / (sigma * xp.sqrt(slack))
        studentized = standardized * xp.sqrt((freedom - 1) / (freedom - standardized**2))
        root = root_at_zero(part.fit)[0, ...]
        lengths = row_lengths(root)
        variances = xp.sum(exact_matmul(root / lengths, scatter) * (root / lengths), axis=1)
        robust_errors = lengths[:, 0] * xp.sqrt(variances)
        return Diagnostics(
            fitted=rise + base_height(part),
            residuals=residuals,
            leverage=leverage,
            standardized_residuals=standardized,
            studentized_residuals=studentized,
            cooks_distance=standardized**2 * leverage / (slack * n_estimated),
            hc3_standard_errors=xp.where(part.factor.is_estimable[0, :], robust_errors, math.nan),
        )


def _require_training_rows(part: Part, n_estimated: int, leverage: Array, squares: Array) -> None:
    """The leverages of the training rows sum to the rank, and their squares to the fit's."""
    xp = place_of(leverage).xp
    is_used = ~xp.isnan(leverage)
    expected = float(part.fit.squares[0, 0])
    rounding = float(xp.finfo(squares.dtype).eps) ** 0.5 * float(xp.sum(part.factor.targets**2))
    if (
        int(xp.count_nonzero(is_used)) != part.n_rows
        or not math.isclose(float(xp.sum(leverage[is_used])), n_estimated, rel_tol=_AGREEMENT)
        or abs(float(xp.sum(squares[is_used])) - expected) > _AGREEMENT * expected + rounding
    ):
        raise ValueError(
            "X, y and sample_weight are not what the model was fitted on. Pass all the training "
            "rows; for new rows, use predict_interval."
        )
