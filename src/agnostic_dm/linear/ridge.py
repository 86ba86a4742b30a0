"""Ridge regression from the kept factor, which serves every penalty."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, exact_matmul, namespace, place_of
from .._arrays.linalg import power_of_two_below, thin_svd
from .._engines.contract.linear.problems import Problems, Settings
from .merging import Part
from .solver import engine_for, solve, tolerances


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
        left, values, right = (v[0, ...] for v in thin_svd(triangle[None, first:, first:]))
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
        )

    def misses(self, design: Array, targets: Array, weights: Array) -> Array:
        """(rows, alphas, targets): each row's residual in the fit of all the others.

        That is its residual over 1 - leverage. Both are what least squares leaves, plus the shares
        that are given up, so neither cancels where the penalty is small.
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
        if not self.is_saturated:
            residuals += (targets - self.mean_targets - exact_matmul(whitened, self.projections))[
                :, None, :
            ]
            slack += xp.abs(1 - weights * self.of_intercept - xp.sum(squares, axis=1))[:, None]
        residuals /= xp.where(weights[:, None] > 0, slack, 1.0)[:, :, None]
        return residuals
