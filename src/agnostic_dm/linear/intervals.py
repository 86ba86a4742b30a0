"""How well the fit is known at given rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, exact_matmul, float_dtype, namespace, place_of
from .._data.arrays import as_weights
from .._model.report import Report
from .._runtime.parameters import check_choice
from .merging import Part
from .plane import FittedPlane, row_blocks
from .summary import check_level, t_quantile
from .uncertainty import residual_freedom, row_lengths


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
        return vars(self)


class Evaluated(NamedTuple):
    block: slice
    design: Array  # (rows, q): the working design, without weights
    rise: Array  # (rows,): the fitted values, less the origin's target
    whitened: Array  # (rows, r): in coordinates where the coefficients have unit covariance


def evaluate(model: FittedPlane, part: Part, rows: Array) -> Iterator[Evaluated]:
    """Block by block. `part` has one target."""
    place = place_of(rows)
    fit = part.fit
    root = part.factor.root[0, ...]
    xp = place.xp
    for block in row_blocks(rows, sum(root.shape)):
        design = place.asarray(model.coding.design(rows[block, :]), root.dtype)
        if fit.origin is not None:
            centred = design - fit.origin.design[0, ...]
            design = xp.concat([xp.ones_like(design[:, :1]), centred], axis=1)
        rise = exact_matmul(design, fit.coefficients[0, ...])[:, 0]
        yield Evaluated(block, design, rise, exact_matmul(design, root))


def base_height(part: Part) -> float:
    """The origin's target, above which `Evaluated.rise` is measured."""
    return 0.0 if part.fit.origin is None else float(part.fit.origin.targets[0, 0, 0])


def freedom_and_sigma(part: Part) -> tuple[float, float]:
    """The residual degrees of freedom, and the residual standard error."""
    n_rows = place_of(part.fit.rank).asarray([part.n_rows])
    freedom = float(residual_freedom(part.fit, n_rows)[0])
    return freedom, math.sqrt(float(part.fit.squares[0, 0]) / freedom)


def predict_interval(
    model: FittedPlane, part: Part, rows: Array, kind: str, sample_weight: Any, level: float
) -> Intervals:
    """For new observations or, with the kind "confidence", for their mean."""
    weights = None
    if check_choice("kind", kind, ("prediction", "confidence")) == "prediction":
        weights = as_weights(1.0 if sample_weight is None else sample_weight, rows)
    elif sample_weight is not None:
        raise ValueError("A confidence interval does not depend on sample_weight. Leave it out.")
    level = check_level(level)
    xp = namespace(rows)
    freedom, sigma = freedom_and_sigma(part)
    is_full_rank = bool(xp.all(part.factor.is_estimable))
    rises = []
    variances = []
    with np.errstate(all="ignore"):
        for _, design, rise, whitened in evaluate(model, part, rows):
            variance = xp.sum(whitened * whitened, axis=1)
            if not is_full_rank:
                is_determined = _in_row_space(part, design, whitened, float_dtype(rows))
                variance = xp.where(is_determined, variance, math.nan)
            rises.append(rise)
            variances.append(variance)
        fitted = xp.concat(rises) + base_height(part)
        variance = xp.concat(variances)
        reach = xp.sqrt(variance if weights is None else variance + 1 / weights)
        reach = reach * (sigma * t_quantile(level, freedom))
    results = (fitted, fitted - reach, fitted + reach, sigma * xp.sqrt(variance))
    dtype = float_dtype(rows, model.coefficients)
    return Intervals(*(xp.astype(values, dtype) for values in results))


def _in_row_space(part: Part, design: Array, whitened: Array, dtype: Any) -> Array:
    """Such a row comes back whole from the whitened coordinates."""
    xp = namespace(design)
    triangle = part.factor.triangle[0, ...]
    root = part.factor.root[0, ...]
    back = exact_matmul(exact_matmul(whitened, exact_matmul(triangle, root).mT), triangle)
    spreads = row_lengths(triangle.mT).mT
    size = row_lengths(xp.where(spreads > 0, design / spreads, 0.0)) * spreads
    return xp.all(xp.abs(design - back) <= float(xp.finfo(dtype).eps) ** 0.5 * size, axis=1)
