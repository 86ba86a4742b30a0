"""From a triangular factor to the rank, and to the solution of least norm.

Rank is judged on columns scaled to about unit length, so that units do not matter. The unknowns
here are therefore `z = scales * x`; the norm and the ridge penalty belong to the caller's `x`.
"""

import math
from typing import NamedTuple

from .._arrays import Array, exact_matmul, namespace, place_of, to_numpy
from .._arrays.linalg import diagonal_matrices, power_of_two_below, solve_upper, triangularize
from .._engines.portable.linear import Factor, Fit, Settings
from .minimum_norm import minimum_norm_basis
from .stacks import replace, select


class Tolerances(NamedTuple):
    """Both are relative to the largest singular value."""

    noise: float  # what rounding alone can cause
    rcond: float  # singular values up to this count as zero


class _Scaled(NamedTuple):
    design: Array  # (m, rows, p), with columns of length 0 or about 1
    targets: Array  # (m, rows, k)
    scales: Array  # (m, p, 1)


def solve_factor(factor: Factor, settings: Settings, tolerances: Tolerances) -> Fit:
    xp = namespace(factor.triangle)
    # Below the row of the intercept lies the factor of the centred columns.
    first = int(settings.fit_intercept)
    centred = factor.triangle[:, first:, first:]
    lengths = power_of_two_below(xp.sqrt(xp.sum(centred * centred, axis=1, keepdims=True)))
    scales = (lengths * factor.design_scales[:, :, first:]).mT
    scaled = _Scaled(centred / lengths, factor.targets[:, first:, :], scales)
    unknowns, rank = _solve_scaled(scaled, settings.ridge, tolerances)
    coefficients = unknowns / lengths.mT

    if settings.fit_intercept:
        top = factor.triangle[:, :1, :]
        unexplained = factor.targets[:, :1, :] - exact_matmul(top[:, :, 1:], coefficients)
        coefficients = xp.concat([solve_upper(top[:, :, :1], unexplained), coefficients], axis=1)
    # The ratio of the scales can overflow, and 0 times infinity is not 0.
    units = xp.where(coefficients == 0, 1.0, factor.target_scales / factor.design_scales.mT)
    coefficients = xp.where(factor.is_finite[:, None, None], coefficients * units, math.nan)
    kept = factor.triangle * factor.design_scales if settings.keep_factor else None
    return Fit(coefficients, factor.origin, rank, kept)


def _solve_scaled(problems: _Scaled, ridge: float, tolerances: Tolerances) -> tuple[Array, Array]:
    place = place_of(problems.design)
    xp = place.xp
    count, n_rows, n_columns = problems.design.shape
    unknowns = place.zeros((count, n_columns, problems.targets.shape[2]), problems.design.dtype)
    if n_rows == 0:
        return unknowns, place.zeros(count, xp.int64)
    singular = xp.linalg.svdvals(problems.design)
    ranks = xp.sum(xp.astype(singular > tolerances.rcond * singular[:, :1], xp.int64), axis=1)
    for rank in set(to_numpy(xp.unique_values(ranks)).tolist()) - {0}:
        members = ranks == rank
        group = select(problems, members)
        if rank == n_columns:
            solved = _solve_full_rank(group, ridge)
        else:
            solved = _solve_deficient(group, rank, ridge, tolerances.noise)
        unknowns = replace(unknowns, members, solved)
    return unknowns, ranks


def _solve_full_rank(problems: _Scaled, ridge: float) -> Array:
    if ridge == 0:
        return solve_upper(problems.design, problems.targets)
    penalty = diagonal_matrices(_penalty_roots(problems.scales, ridge)[:, :, 0])
    return _solve_penalized(problems.design, problems.targets, penalty)


def _solve_deficient(problems: _Scaled, rank: int, ridge: float, noise: float) -> Array:
    """Drop the small singular values, and solve among the vectors that can have least norm."""
    xp = namespace(problems.design)
    left, singular, right = xp.linalg.svd(problems.design, full_matrices=False)
    left, singular, right = left[:, :, :rank], singular[:, :rank, None], right[:, :rank, :]
    is_used = xp.any(problems.design != 0, axis=1)[:, :, None]
    basis = minimum_norm_basis(
        xp.where(is_used, right.mT, 0.0),
        xp.where(is_used, problems.scales, 0.0),
        noise * singular[:, :1, :] / singular[:, -1:, :],
    )
    overlap, targets = exact_matmul(right, basis), exact_matmul(left.mT, problems.targets)
    if ridge == 0:
        return exact_matmul(basis, solve_upper(*triangularize(overlap, targets / singular)))
    penalty = _penalty_roots(problems.scales, ridge) * basis
    return exact_matmul(basis, _solve_penalized(singular * overlap, targets, penalty))


def _penalty_roots(scales: Array, ridge: float) -> Array:
    """Capped so that their squares are finite; the unknown is then zero to rounding anyway."""
    xp = namespace(scales)
    cap = math.sqrt(xp.finfo(scales.dtype).max * xp.finfo(scales.dtype).eps)
    return xp.clip(math.sqrt(ridge) / scales, max=cap)


def _solve_penalized(design: Array, targets: Array, penalty: Array) -> Array:
    """Minimise `|design @ z - targets|**2 + |penalty @ z|**2`."""
    place = place_of(design)
    xp = place.xp
    zeros = place.zeros((*penalty.shape[:2], targets.shape[2]), targets.dtype)
    # With the penalty on top, a heavily shrunken unknown keeps its relative accuracy.
    stacked = xp.concat([penalty, design], axis=1), xp.concat([zeros, targets], axis=1)
    return solve_upper(*triangularize(*stacked))
