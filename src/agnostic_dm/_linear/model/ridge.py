"""Ridge regression from the kept factor, which serves every penalty."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, exact_matmul, namespace, place_of
from ..._arrays.elementwise import power_of_two_below
from ..._arrays.linalg import thin_svd
from ..._engines.contract.linear_problems import Problems, Settings
from ..solver.merging import Part
from ..solver.solving import engine_for, solve, tolerances
from .rounding import leverage_error


def with_ridge(part: Part, alphas: tuple[float, ...], dtype: Any, n_jobs: int | None) -> Part:
    """`alphas` has a penalty for each target of the model. Only the coefficients change."""
    fit, factor = part.fit, part.factor
    place = place_of(factor.triangle)
    xp = place.xp
    first = int(fit.origin is not None)
    own = np.array(alphas)[list(part.targets)]
    if not part.n_rows or factor.triangle.shape[1] == first:
        return part
    roots = fit.units.roots
    design = factor.triangle[:, first:, first:] * roots
    targets = factor.targets[:, first:, :] * roots * fit.units.targets
    engine = engine_for(place, tuple(design.shape[1:]), n_jobs)
    rcond = tolerances(place, dtype, part.n_rows, design.shape[2], None).rcond
    slopes = fit.coefficients[:, first:, :]
    for alpha in np.unique(own[own > 0]).tolist():
        settings = Settings(False, engine.n_threads, engine.memory_limit, ridge=alpha, rcond=rcond)
        found = engine.leave(solve(engine.enter(Problems(design, targets, None)), settings, engine))
        slopes = xp.where(place.asarray(own == alpha), found.coefficients, slopes)
    if first:
        rest = factor.targets[:, :1, :] * fit.units.targets - exact_matmul(
            factor.triangle[:, :1, 1:], slopes
        )
        slopes = xp.concat([rest / factor.triangle[:, :1, :1], slopes], axis=1)
    return part._replace(fit=fit._replace(coefficients=slopes, intercept=None))


class Spectrum(NamedTuple):
    """The centred design is U diag(s) V'. A penalty gives up a share of the fit along each u."""

    mean: Array  # (terms,), 0 without an intercept
    mean_targets: Array  # (targets,)
    whitening: Array  # (terms, rank): V / s, which turns a centred row into its row of U
    projections: Array  # (rank, targets): U' y
    shares: Array  # (alphas, rank): alpha / (s**2 + alpha)
    of_intercept: float  # a row's leverage from the intercept, for each unit of its weight
    is_saturated: bool  # whether the fit without a penalty meets every row
    unit: float  # of the targets here, in which their squares stay in range
    leverage_error: float

    @classmethod
    def of(cls, part: Part, alphas: np.ndarray) -> "Spectrum":
        fit, factor = part.fit, part.factor
        place = place_of(factor.triangle)
        xp = place.xp
        first = int(fit.origin is not None)
        triangle = (factor.triangle * fit.units.roots)[0, ...]
        targets = (factor.targets * fit.units.roots * fit.units.targets)[0, ...]
        mean, mean_targets, of_intercept = (
            xp.zeros_like(triangle[0, :]),
            xp.zeros_like(targets[0, :]),
            0.0,
        )
        if fit.origin is not None:
            corner = float(triangle[0, 0])
            mean = fit.origin.design[0, 0, :] + triangle[0, 1:] / corner
            mean_targets, of_intercept = (
                fit.origin.targets[0, 0, :] + targets[0, :] / corner,
                corner**-2,
            )
        # With the longest columns first, the SVD keeps the digits of columns in small units.
        order = xp.argsort(-xp.max(xp.abs(triangle[:, first:]), axis=0), stable=True)
        left, values, right = (
            v[0, ...] for v in thin_svd(xp.take(triangle[None, first:, first:], order, axis=2))
        )
        right = xp.take(right, xp.argsort(order), axis=1)
        rank = min(int(fit.rank[0]), int(xp.count_nonzero(values > 0)))
        spread = xp.max(xp.abs(xp.concat([targets[first:, :], mean_targets[None, :]])))
        unit = float(power_of_two_below(spread[None])[0])
        penalties = place.asarray(alphas[:, None], values.dtype)
        return cls(
            mean,
            mean_targets / unit,
            right[:rank, :].mT / values[:rank],
            exact_matmul(left[:, :rank].mT, targets[first:, :]) / unit,
            penalties / (values[:rank] ** 2 + penalties),
            of_intercept,
            rank + first == part.n_rows,
            unit,
            leverage_error(part),
        )

    def misses(self, design: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
        """(rows, alphas, targets): each row's residual in the fit of all the others.

        That is its residual over its slack, 1 - leverage. Both are what least squares leaves, plus
        the shares that are given up, so neither cancels where the penalty is small.

        The second result is (rows, alphas): the slack over the least that can be trusted.
        """
        xp = namespace(design)
        whitened = exact_matmul(design - self.mean, self.whitening)
        given_up = self.shares.mT[:, :, None] * self.projections[:, None, :]
        shape = design.shape[0], *given_up.shape[1:]
        residuals = xp.reshape(
            exact_matmul(whitened, xp.reshape(given_up, (whitened.shape[1], shape[1] * shape[2]))),
            shape,
        )
        squares = whitened * whitened * weights[:, None]
        slack = exact_matmul(squares, self.shares.mT)
        # The slack errs by the rounding of its largest part. Below this share of that part, it has
        # lost too many digits.
        least = float(xp.finfo(slack.dtype).eps) ** 0.4
        largest = self.shares[:, -1:].mT if self.is_saturated and whitened.shape[1] else 1.0
        if not self.is_saturated:
            left = targets - self.mean_targets - exact_matmul(whitened, self.projections)
            left_slack = xp.abs(1 - weights * self.of_intercept - xp.sum(squares, axis=1))[:, None]
            # At leverage 1 least squares leaves only rounding, which must not swamp the shares.
            is_left = (slack + left_slack >= least) | (left_slack >= self.leverage_error)
            residuals += xp.where(is_left[:, :, None], left[:, None, :], 0.0)
            slack += xp.where(is_left, left_slack, 0.0)
        trust = xp.where(weights[:, None] > 0, slack / largest / least, 1.0)
        residuals /= xp.where(weights[:, None] > 0, slack, 1.0)[:, :, None]
        return residuals, trust
