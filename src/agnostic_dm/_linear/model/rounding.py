"""How large rounding errors are in a fit, so that no statistic divides by them."""

import math
from typing import NamedTuple

import numpy as np

from ..._arrays import namespace, to_numpy
from ..solver.merging import Part
from ..solver.solving import MOST_INFLATION

# A column further from zero than this many spreads is taken as exact, as timestamps are.
_FURTHEST_ROUNDED = 256


class Noise(NamedTuple):
    """Sums of squares that rounding alone can leave in the residuals, in the fit's units."""

    of_data: float  # from storing the targets, and independent from row to row
    of_arithmetic: float


def precision(part: Part) -> float:
    return float(namespace(part.fit.squares).finfo(part.fit.squares.dtype).eps)


def residual_noise(part: Part) -> Noise:
    """`part` has one target. Each of the terms that add up to it is rounded in turn."""
    fit, eps = part.fit, precision(part)
    first = int(fit.origin is not None)
    triangle = to_numpy(part.factor.triangle)[0].astype(np.float64)
    unit = float(fit.units.targets[0, 0, 0])
    slopes = np.abs(to_numpy(fit.coefficients)[0, first:, 0].astype(np.float64)) / unit
    spreads = np.hypot.reduce(triangle[:, first:], axis=0)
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
    """`part` has one target. If only rounding is left of it, its residual squares become 0."""
    fit = part.fit
    has_spare_rows = part.n_rows > int(fit.rank[0]) + (fit.origin is not None)
    if has_spare_rows and float(fit.squares[0, 0]) > sum(residual_noise(part)):
        return part
    return part._replace(fit=fit._replace(squares=namespace(fit.squares).zeros_like(fit.squares)))


def leverage_error(part: Part) -> float:
    """A leverage within this of 1 cannot be told from 1.

    QR's factor errs by the condition number, and Cholesky's, where it is used, by its square.
    """
    eps, condition = precision(part), float(part.fit.condition[0])
    of_cholesky = min(condition * condition, MOST_INFLATION * part.factor.root.shape[1])
    return min(eps * (64 * condition + of_cholesky + math.sqrt(part.n_rows)), eps**0.5)
