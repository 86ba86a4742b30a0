"""Find the rank and the minimum-norm solution of a problem from its triangular QR factor.

Rank is judged on columns scaled to about unit length, so that units do not matter. The unknowns
here are therefore `z = scales * x`, while the norm and the ridge penalty apply to the caller's `x`.
Shapes count m problems, p columns, k targets and q unknowns: p, or p + 1 with an intercept.
"""

import math
from typing import NamedTuple

from ..._arrays import Array, exact_matmul, namespace, place_of, to_numpy
from ..._arrays.elementwise import clip, power_of_two_below, sign
from ..._arrays.linalg import (
    diagonal_matrices,
    singular_values,
    solve_upper,
    thin_svd,
    triangularize,
)
from ..._engines.contract.linear_problems import Factor, Fit, KeptFactor, Settings, Units
from .stacks import replace_problems, select_problems

# The row space's rounding errors grow by the squared ratio of the columns' scales. Up to this
# ratio, that costs three digits.
_HARMLESS_RATIO = 32.0
# A squared length is worked out anew once subtraction has brought it below this share of itself.
_LEAST_DOWNDATED = 1e-3


class Tolerances(NamedTuple):
    """Thresholds for singular values, as fractions of the largest one."""

    noise: float  # what rounding alone can cause
    rcond: float  # singular values up to this count as zero


class _ScaledProblems(NamedTuple):
    """The factor of the centred design, as a small problem with scaled columns."""

    design: Array  # (m, rows, p), with columns of length 0 or about 1
    targets: Array  # (m, rows, k)
    scales: Array  # (m, p, 1), which divided the columns
    root_unit: Array  # (m, 1, 1), which divided the weights' square roots


class _ScaledSolution(NamedTuple):
    """The solution of a `_ScaledProblems`."""

    unknowns: Array  # (m, p, k)
    root: Array  # (m, p, rows), of the inverse Gram matrix; columns beyond the rank are zero
    row_space: Array  # (m, rows, p), orthonormal up to the rank; zeros where the rank is full


def solve_factor(factor: Factor, settings: Settings, tolerances: Tolerances) -> Fit:
    """Solve each problem of a stack from its factor. One that is not finite gets NaN."""
    xp = namespace(factor.triangle)
    # Below the row of the intercept lies the factor of the centred columns.
    n_intercepts = int(settings.fit_intercept)
    centred = factor.triangle[:, n_intercepts:, n_intercepts:]
    lengths = power_of_two_below(xp.sqrt(xp.sum(centred * centred, axis=1, keepdims=True)))
    scales = (lengths * factor.design_scales[:, :, n_intercepts:]).mT
    targets = factor.targets[:, n_intercepts:, :]
    scaled = _ScaledProblems(centred / lengths, targets, scales, factor.root_unit)
    rank, condition = _rank_and_condition(scaled.design, tolerances.rcond)
    solved = _solve_scaled(scaled, rank, settings.ridge, tolerances.noise)
    coefficients = solved.unknowns / lengths.mT
    root = solved.root / lengths.mT
    residuals = scaled.targets - exact_matmul(scaled.design, solved.unknowns)
    squares = factor.leftover + xp.sum(residuals * residuals, axis=1)
    intercept = None

    if settings.fit_intercept:
        coefficients = _with_intercept(factor.triangle, factor.targets[:, :1, :], coefficients)
        intercept = _uncentred_intercept(factor, coefficients)
        root = xp.concat([xp.zeros_like(lengths.mT), root], axis=2)
        top = xp.concat([sign(factor.triangle[:, :1, :1]), xp.zeros_like(root[:, :1, 1:])], axis=2)
        root = _with_intercept(factor.triangle, top, root)
    # The ratio of the scales can overflow, and 0 times infinity is not 0.
    ratios = xp.where(coefficients == 0, 1.0, factor.target_scales / factor.design_scales.mT)
    coefficients = xp.where(factor.is_finite[:, None, None], coefficients * ratios, math.nan)
    kept = None
    if settings.keep_factor:
        noise = tolerances.noise * condition
        kept = KeptFactor(
            triangle=factor.triangle * factor.design_scales,
            targets=factor.targets,
            leftover=factor.leftover,
            root=root / factor.design_scales.mT,
            is_estimable=_estimable(factor, scales, solved.row_space, rank, noise),
        )
    squares = xp.where(factor.is_finite[:, None], squares, math.nan)
    units = Units(factor.root_unit, factor.target_scales)
    return Fit(coefficients, factor.origin, rank, squares, condition, kept, units, intercept)


def _rank_and_condition(design: Array, rcond: float) -> tuple[Array, Array]:
    """Return the (m,) ranks, and the Frobenius condition numbers of the singular values kept."""
    xp = namespace(design)
    singular = singular_values(design) if design.shape[1] else xp.sum(design, axis=2)
    is_kept = singular > rcond * singular[:, : min(1, singular.shape[1])]
    inverses = xp.where(is_kept, 1 / singular, 0.0)
    condition = xp.sqrt(xp.sum(singular**2, axis=1) * xp.sum(inverses**2, axis=1))
    return xp.sum(xp.astype(is_kept, xp.int64), axis=1), clip(condition, low=1.0)


def _solve_scaled(
    problems: _ScaledProblems, ranks: Array, ridge: float, noise: float
) -> _ScaledSolution:
    """Solve the problems of each rank together. Those of rank 0 get zeros."""
    place = place_of(problems.design)
    xp = place.xp
    count, n_rows, n_columns = problems.design.shape
    shapes = (n_columns, problems.targets.shape[2]), (n_columns, n_rows), (n_rows, n_columns)
    dtype = problems.design.dtype
    solved = _ScaledSolution._make(place.zeros((count, *shape), dtype) for shape in shapes)
    for rank in set(to_numpy(xp.unique_values(ranks)).tolist()) - {0}:
        has_rank = ranks == rank
        group = select_problems(problems, has_rank)
        if rank == n_columns:
            solution = _solve_full_rank(group, ridge)
        else:
            solution = _solve_deficient(group, rank, ridge, noise)
        solved = replace_problems(solved, has_rank, solution)
    return solved


def _solve_full_rank(problems: _ScaledProblems, ridge: float) -> _ScaledSolution:
    """Solve by back substitution, after adding any ridge penalty to the triangle."""
    triangle, targets = problems.design, problems.targets
    if ridge > 0:
        penalty = diagonal_matrices(_penalty_roots(problems, ridge)[:, :, 0])
        triangle, targets = _penalized(triangle, targets, penalty)
    unknowns, root = _solve_and_invert(triangle, targets)
    return _ScaledSolution(unknowns, root, namespace(triangle).zeros_like(triangle))


def _solve_deficient(
    problems: _ScaledProblems, rank: int, ridge: float, noise: float
) -> _ScaledSolution:
    """Drop the small singular values, and solve in the subspace of minimum-norm solutions."""
    xp = namespace(problems.design)
    left, singular, right = thin_svd(problems.design)
    # Zeros stand for the dropped directions, so that every rank has the same shapes.
    dropped = xp.zeros_like(right[:, rank:, :]) if rank < right.shape[1] else right[:, :0, :]
    left, singular, right = left[:, :, :rank], singular[:, :rank, None], right[:, :rank, :]
    is_used = xp.any(problems.design != 0, axis=1)[:, :, None]
    basis = _minimum_norm_basis(
        xp.where(is_used, right.mT, 0.0),
        xp.where(is_used, problems.scales, 0.0),
        noise * singular[:, :1, :] / singular[:, -1:, :],
    )
    overlap = exact_matmul(right, basis)
    targets = exact_matmul(left.mT, problems.targets)
    if ridge == 0:
        inverse = solve_upper(*triangularize(overlap, diagonal_matrices(1 / singular[:, :, 0]))[:2])
        unknowns = solve_upper(*triangularize(overlap, targets / singular)[:2])
    else:
        penalty = _penalty_roots(problems, ridge) * basis
        unknowns, inverse = _solve_and_invert(*_penalized(singular * overlap, targets, penalty))
    root = xp.concat([exact_matmul(basis, inverse), dropped.mT], axis=2)
    return _ScaledSolution(exact_matmul(basis, unknowns), root, xp.concat([right, dropped], axis=1))


def _minimum_norm_basis(row_space: Array, scales: Array, noise: Array) -> Array:
    """Return a well-conditioned (m, p, rank) basis in which the minimum-norm solution lies.

    With V a basis of the scaled design's row space, `x` has least norm when it lies in the span of
    `scales * V`. The scaled unknowns `z` then lie in the span of `scales**2 * V`.

    `row_space` (m, p, rank) is V. It has orthonormal columns, with errors of up to `noise` (m, 1,
    1). `scales` (m, p, 1) is zero for a column of zeros.
    """
    xp = namespace(row_space)
    relative = scales / xp.max(scales, axis=1, keepdims=True)
    is_uneven = xp.any((scales > 0) & (relative < 1 / _HARMLESS_RATIO), axis=1, keepdims=True)
    plain = relative**2 * row_space
    if not xp.any(is_uneven):
        return plain
    return xp.where(is_uneven, _pivoted_basis(row_space, scales, noise), plain)


def _pivoted_basis(row_space: Array, scales: Array, noise: Array) -> Array:
    """Build that basis by pivoted Gram-Schmidt on the rows, for columns of very unequal scale.

    The row that is largest in the caller's units goes first. A row of which only noise remains
    depends on the earlier ones, and is set to exactly zero. Otherwise the noise in two copies of a
    huge column would outweigh the whole of a tiny column.

    As in LAPACK's pivoted QR, the rows' lengths are downdated, and their components are subtracted
    only when some length has lost too many digits that way.
    """
    place = place_of(row_space)
    xp, dtype = place.xp, row_space.dtype
    count, n_columns, rank = row_space.shape
    # Until the last step some row is longer than 1 / sqrt(p), and must not be taken for noise.
    noise = clip(noise, high=0.01 / math.sqrt(n_columns))
    components = place.zeros((count, rank, n_columns), dtype)
    directions = place.zeros((count, rank, rank), dtype)
    remainder, n_subtracted, basis = row_space, 0, []
    squares = fresh_squares = xp.vecdot(remainder, remainder)[:, :, None]
    for step in range(rank):
        # `remainder` still holds the components `owed`, which lie `along` the latest directions.
        owed, along = components[:, n_subtracted:step, :].mT, directions[:, n_subtracted:step, :]
        if xp.any((scales > 0) & (squares < _LEAST_DOWNDATED * fresh_squares)):
            remainder, n_subtracted = remainder - exact_matmul(owed, along), step
            owed, along = owed[:, :, :0], along[:, :0, :]
            squares = fresh_squares = xp.vecdot(remainder, remainder)[:, :, None]
        lengths = xp.sqrt(clip(squares, low=0.0))
        scales = xp.where(lengths > noise, scales, 0.0)
        pivot = xp.argmax(lengths * scales, axis=1, keepdims=True)
        row, own, scale = (xp.take_along_axis(v, pivot, axis=1) for v in (remainder, owed, scales))
        row = row - exact_matmul(own, along)
        direction = (row / xp.sqrt(xp.vecdot(row, row))[:, :, None]).mT
        found = exact_matmul(remainder, direction)
        found -= exact_matmul(owed, exact_matmul(along, direction))
        components[:, step, :], directions[:, step, :] = found[:, :, 0], direction[:, :, 0]
        basis.append((scales / scale) ** 2 * found)
        squares = squares - found * found
        scales = xp.where(place.arange(n_columns)[:, None] == pivot, 0.0, scales)
    return xp.concat(basis, axis=2)


def _solve_and_invert(triangle: Array, targets: Array) -> tuple[Array, Array]:
    """Return the solution of a triangular system, and the inverse of the triangle."""
    xp = namespace(triangle)
    n_targets = targets.shape[2]
    identity = diagonal_matrices(xp.ones_like(triangle[:, :, 0]))
    both = solve_upper(triangle, xp.concat([targets, identity], axis=2))
    return both[:, :, :n_targets], both[:, :, n_targets:]


def _penalty_roots(problems: _ScaledProblems, ridge: float) -> Array:
    """Return the (m, p, 1) square roots of the ridge penalty on each scaled unknown.

    They are capped so that their squares are finite. At the cap, the unknown is zero to rounding.
    """
    scales = problems.scales
    xp = namespace(scales)
    cap = math.sqrt(xp.finfo(scales.dtype).max * xp.finfo(scales.dtype).eps)
    return clip(math.sqrt(ridge) / problems.root_unit / scales, high=cap)


def _penalized(design: Array, targets: Array, penalty: Array) -> tuple[Array, Array]:
    """Triangularize the problem of minimising `|design @ z - targets|**2 + |penalty @ z|**2`."""
    place = place_of(design)
    xp = place.xp
    zeros = place.zeros((*penalty.shape[:2], targets.shape[2]), targets.dtype)
    # With the penalty on top, a heavily shrunken unknown keeps its relative accuracy.
    stacked = xp.concat([penalty, design], axis=1), xp.concat([zeros, targets], axis=1)
    return triangularize(*stacked)[:2]


def _with_intercept(triangle: Array, top_targets: Array, slopes: Array) -> Array:
    """Put the intercept before the slopes, by the last step of back substitution."""
    unexplained = top_targets - exact_matmul(triangle[:, :1, 1:], slopes)
    intercept = solve_upper(triangle[:, :1, :1], unexplained)
    return namespace(slopes).concat([intercept, slopes], axis=1)


def _uncentred_intercept(factor: Factor, coefficients: Array) -> Array:
    """Return the (m, k) intercepts for the uncentred columns.

    They are computed from the scaled coefficients, since a slope may underflow in the caller's
    units.
    """
    assert factor.origin is not None
    xp = namespace(coefficients)
    mean_row = factor.origin.design / factor.design_scales[:, :, 1:]
    rise = exact_matmul(mean_row, coefficients[:, 1:, :]) * factor.target_scales
    offset = coefficients[:, :1, :] / factor.design_scales[:, :, :1] * factor.target_scales
    intercept = (factor.origin.targets - rise) + offset
    return xp.where(factor.is_finite[:, None], intercept[:, 0, :], math.nan)


def _estimable(factor: Factor, scales: Array, row_space: Array, rank: Array, noise: Array) -> Array:
    """Return (m, q) flags for the estimable coefficients, with the intercept first.

    A coefficient is estimable if its direction lies in the row space. `row_space` (m, rows, p)
    belongs to the centred design divided by `scales` (m, p, 1), and has errors of up to `noise`
    (m,).
    """
    xp = namespace(row_space)
    n_columns = row_space.shape[2]
    rounding = 64 * float(xp.finfo(row_space.dtype).eps)
    # In a rank-deficient design, at least 1 / p of some unit vector lies outside the row space. The
    # tolerance must stay below that.
    allowed = clip(rounding + (4 * noise[:, None]) ** 2, high=0.25 / n_columns)
    outside_row_space = 1 - xp.sum(row_space * row_space, axis=1)
    slope_is_estimable = (rank == n_columns)[:, None] | (outside_row_space <= allowed)
    if factor.origin is None:
        return slope_is_estimable

    # The intercept is the mean target less the slopes times the mean row. Estimable slopes are
    # left out, so that a column far from zero cannot hide the others.
    top = factor.triangle[:, :1, :] * factor.design_scales
    mean = factor.origin.design * top[:, :, :1] + top[:, :, 1:]  # times sqrt(total weight)
    mean = xp.where(slope_is_estimable[:, None, :], 0.0, mean)
    is_constant = xp.all(factor.triangle[:, 1:, 1:] == 0, axis=1, keepdims=True)
    scaled = xp.where(is_constant, sign(mean), mean / scales.mT)
    outside = scaled - exact_matmul(exact_matmul(scaled, row_space.mT), row_space)
    is_inside = xp.sum(outside**2, axis=2) <= allowed * (1 + xp.sum(scaled**2, axis=2))
    return xp.concat([is_inside & (top[:, :, 0] != 0), slope_is_estimable], axis=1)
