"""Estimate the rounding errors of a fit, so that no statistic takes them for real residuals."""

import math
from typing import NamedTuple

import numpy as np

from ..._arrays import namespace, to_numpy
from ..solver.parts import Part
from ..solver.solving import MOST_INFLATION

# A column whose mean is more than this many spreads from zero is taken as exact, like a timestamp.
_FURTHEST_ROUNDED = 256


class Noise(NamedTuple):
    """The residual sums of squares that rounding alone can cause, in the fit's units."""

    of_data: float  # from storing the targets, and independent from row to row
    of_arithmetic: float  # from the solve


def precision(part: Part) -> float:
    """Return the machine epsilon of the fit's arithmetic."""
    return float(namespace(part.fit.squares).finfo(part.fit.squares.dtype).eps)


def residual_noise(part: Part) -> Noise:
    """Estimate the noise of a part with one target.

    A fitted value is a sum of slopes times terms, and each of those products is rounded.
    """
    fit, eps = part.fit, precision(part)
    n_intercepts = part.n_intercepts
    triangle = to_numpy(part.factor.triangle)[0].astype(np.float64)
    unit = float(fit.units.targets[0, 0, 0])
    slopes = np.abs(to_numpy(fit.coefficients)[0, n_intercepts:, 0].astype(np.float64)) / unit
    spreads = np.hypot.reduce(triangle[:, n_intercepts:], axis=0)
    with np.errstate(all="ignore"):
        stored = centred = spreads @ slopes
        if fit.origin is not None:
            root_of_weight = abs(triangle[0, 0])
            offsets = np.abs(to_numpy(fit.origin.design)[0, 0]) * root_of_weight
            stored += np.minimum(offsets, _FURTHEST_ROUNDED * spreads) @ slopes
            stored += abs(float(fit.origin.targets[0, 0, 0])) / unit * root_of_weight
        growth = 2 + math.log2(part.n_rows) / 2
        return Noise(float((eps * stored) ** 2), float((eps * growth * centred) ** 2))


def without_noise(part: Part) -> Part:
    """Set a one-target part's residual sum of squares to 0 if rounding alone explains it."""
    fit = part.fit
    if part.df_residual > 0 and float(fit.squares[0, 0]) > sum(residual_noise(part)):
        return part
    return part._replace(fit=fit._replace(squares=namespace(fit.squares).zeros_like(fit.squares)))


def leverage_error(part: Part) -> float:
    """Return the distance from 1 within which a leverage cannot be told from 1.

    The error of QR's factor grows with the condition number, and that of Cholesky's factor, where
    it is used, with its square.
    """
    eps, condition = precision(part), float(part.fit.condition[0])
    of_cholesky = min(condition * condition, MOST_INFLATION * part.factor.root.shape[1])
    return min(eps * (64 * condition + of_cholesky + math.sqrt(part.n_rows)), eps**0.5)
