"""Ridge and non-negative least squares, solved from the triangular factor that a fit kept.

The factor has the same Gram matrix as the rows, so it serves every penalty without them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..._arrays import Array, exact_matmul, namespace, place_of, to_numpy
from ..._arrays.elementwise import unit_of
from ..._arrays.linalg import thin_svd
from ..._engines.contract.linear_problems import Problems, Settings
from ..solver.parts import Part
from ..solver.solving import engine_for, solve, tolerances
from .rounding import leverage_error


def with_ridge(part: Part, alphas: tuple[float, ...], dtype: Any, n_jobs: int | None) -> Part:
    """Return the part with its ridge coefficients. The factor and all else stay as they are.

    `alphas` has a penalty for each target of the whole model, and `dtype` is that of the rows.
    """
    fit, factor = part.fit, part.factor
    place = place_of(factor.triangle)
    xp = place.xp
    n_intercepts = part.n_intercepts
    part_alphas = np.array(alphas)[list(part.targets)]
    if not part.n_rows or factor.triangle.shape[1] == n_intercepts:
        return part
    roots = fit.units.roots
    design = factor.triangle[:, n_intercepts:, n_intercepts:] * roots
    targets = factor.targets[:, n_intercepts:, :] * roots * fit.units.targets
    engine = engine_for(place, tuple(design.shape[1:]), n_jobs)
    rcond = tolerances(place, dtype, part.n_rows, design.shape[2], None).rcond
    slopes = fit.coefficients[:, n_intercepts:, :]
    for alpha in np.unique(part_alphas[part_alphas > 0]).tolist():
        settings = Settings(False, engine.n_threads, engine.memory_limit, ridge=alpha, rcond=rcond)
        problem = engine.enter(Problems(design, targets, None))
        solved = engine.leave(solve(problem, settings, engine))
        slopes = xp.where(place.asarray(part_alphas == alpha), solved.coefficients, slopes)
    if n_intercepts:
        explained = exact_matmul(factor.triangle[:, :1, 1:], slopes)
        rest = factor.targets[:, :1, :] * fit.units.targets - explained
        slopes = xp.concat([rest / factor.triangle[:, :1, :1], slopes], axis=1)
    return part._replace(fit=fit._replace(coefficients=slopes, intercept=None))


def with_positive_slopes(part: Part, alphas: tuple[float, ...]) -> Part:
    """Return the part with the best coefficients that have no slope below 0.

    `alphas` has a ridge penalty for each target of the whole model. SciPy solves it, on the host.
    """
    fit = part.fit
    if not part.n_rows:
        return part
    triangle, targets, units = (
        to_numpy(values)[0].astype(np.float64)
        for values in (part.factor.triangle, part.factor.targets, fit.units.targets)
    )
    n_intercepts = part.n_intercepts
    centred = triangle[n_intercepts:, n_intercepts:]
    scales = np.abs(centred).max(axis=0, initial=0)
    scales[scales == 0] = 1
    coefficients = np.zeros((triangle.shape[1], targets.shape[1]))
    for target in range(targets.shape[1] if len(centred) else 0):
        ridge_root = np.sqrt(alphas[part.targets[target]]) / float(fit.units.roots[0, 0, 0])
        design = np.vstack([centred / scales, np.diag(ridge_root / scales)])
        right_side = np.append(targets[n_intercepts:, target], np.zeros(len(scales)))
        coefficients[n_intercepts:, target] = nnls(design, right_side)[0] / scales
    if n_intercepts:
        coefficients[0] = (targets[0] - triangle[0, 1:] @ coefficients[1:]) / triangle[0, 0]
    place = place_of(fit.coefficients)
    solved = place.asarray((coefficients * units)[None], fit.coefficients.dtype)
    return part._replace(fit=fit._replace(coefficients=solved, intercept=None))


class Spectrum(NamedTuple):
    """The SVD U diag(s) V' of the centred design, which gives leave-one-out errors.

    Along each column of U, a penalty removes a share of the ordinary least-squares fit.
    """

    mean: Array  # (terms,), 0 without an intercept
    mean_targets: Array  # (targets,)
    whitening: Array  # (terms, rank): V / s, which turns a centred row into its row of U
    projections: Array  # (rank, targets): U' y
    shares: Array  # (alphas, rank): alpha / (s**2 + alpha)
    intercept_leverage: float  # the leverage that the intercept gives a row of weight 1
    is_saturated: bool  # whether the unpenalised fit passes through every row
    unit: float  # a power of two that divides the targets, so that their squares stay in range
    leverage_error: float  # A leverage within this of 1 cannot be told from 1.

    @classmethod
    def of(cls, part: Part, alphas: np.ndarray) -> "Spectrum":
        """Decompose the part's factor, for these candidate penalties."""
        fit, factor = part.fit, part.factor
        place = place_of(factor.triangle)
        xp = place.xp
        n_intercepts = part.n_intercepts
        triangle = (factor.triangle * fit.units.roots)[0, ...]
        targets = (factor.targets * fit.units.roots * fit.units.targets)[0, ...]
        mean, mean_targets = xp.zeros_like(triangle[0, :]), xp.zeros_like(targets[0, :])
        intercept_leverage = 0.0
        if fit.origin is not None:
            corner = float(triangle[0, 0])  # the square root of the sum of the weights
            mean = fit.origin.design[0, 0, :] + triangle[0, 1:] / corner
            mean_targets = fit.origin.targets[0, 0, :] + targets[0, :] / corner
            intercept_leverage = corner**-2
        # With the longest columns first, the SVD keeps the digits of columns in small units.
        order = xp.argsort(-xp.max(xp.abs(triangle[:, n_intercepts:]), axis=0), stable=True)
        centred = xp.take(triangle[None, n_intercepts:, n_intercepts:], order, axis=2)
        left, values, right = (array[0, ...] for array in thin_svd(centred))
        right = xp.take(right, xp.argsort(order), axis=1)
        rank = min(part.rank, int(xp.count_nonzero(values > 0)))
        unit = float(unit_of(xp.concat([targets[n_intercepts:, :], mean_targets[None, :]]))[0, 0])
        penalties = place.asarray(alphas[:, None], values.dtype)
        return cls(
            mean,
            mean_targets / unit,
            right[:rank, :].mT / values[:rank],
            exact_matmul(left[:, :rank].mT, targets[n_intercepts:, :]) / unit,
            penalties / (values[:rank] ** 2 + penalties),
            intercept_leverage,
            rank + n_intercepts == part.n_rows,
            unit,
            leverage_error(part),
        )

    def leave_one_out_residuals(
        self, design: Array, targets: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Return each row's residual in the fit of all other rows, as (rows, alphas, targets).

        That is its residual divided by 1 - leverage. Both are computed as the value for ordinary
        least squares plus what the penalty adds, so neither cancels under a small penalty.

        The second result is (rows, alphas): 1 - leverage over the least value that is accurate
        enough. Where this reliability is below 1, the residual is doubtful.
        """
        xp = namespace(design)
        whitened = exact_matmul(design - self.mean, self.whitening)
        # (rank, alphas, targets): the part of each projection that each penalty removes
        removed = self.shares.mT[:, :, None] * self.projections[:, None, :]
        rank, n_alphas, n_targets = removed.shape
        residuals = exact_matmul(whitened, xp.reshape(removed, (rank, n_alphas * n_targets)))
        residuals = xp.reshape(residuals, (design.shape[0], n_alphas, n_targets))
        squares = whitened * whitened * weights[:, None]
        divisors = exact_matmul(squares, self.shares.mT)  # (rows, alphas): 1 - leverage
        # A divisor carries the rounding error of its largest term. Below this fraction of that
        # term, it has lost too many digits.
        least = float(xp.finfo(divisors.dtype).eps) ** 0.4
        largest = self.shares[:, -1:].mT if self.is_saturated and rank else 1.0
        if not self.is_saturated:
            ols_residuals = targets - self.mean_targets - exact_matmul(whitened, self.projections)
            ols_divisors = xp.abs(1 - weights * self.intercept_leverage - xp.sum(squares, axis=1))
            ols_divisors = ols_divisors[:, None]
            # At leverage 1 both are mere rounding, which must not swamp the penalty's part.
            is_real = (divisors + ols_divisors >= least) | (ols_divisors >= self.leverage_error)
            residuals += xp.where(is_real[:, :, None], ols_residuals[:, None, :], 0.0)
            divisors += xp.where(is_real, ols_divisors, 0.0)
        reliability = xp.where(weights[:, None] > 0, divisors / largest / least, 1.0)
        residuals /= xp.where(weights[:, None] > 0, divisors, 1.0)[:, :, None]
        return residuals, reliability
