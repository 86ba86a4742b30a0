"""The least-squares primitives in array code: Cholesky for speed, and QR for accuracy."""

import math

from ..._arrays import Array, exact_matmul
from ..._arrays.elementwise import clip, power_of_two_below
from ..._arrays.linalg import cholesky_and_inverse, diagonal_matrices, triangularize
from ..contract.linear_problems import (
    Factor,
    Fit,
    Problems,
    Settings,
    full_rank_fit,
    least_safe_norm,
)
from ..contract.linear_rows import (
    find_origin,
    find_root_unit,
    fold_rows,
    sum_over_rows,
    working_rows,
)

_Reduced = tuple[Array, Array, Array]  # the triangle, Q.mT @ targets, and the leftover squares


def solve_normal_equations(problems: Problems, settings: Settings) -> Fit:
    """Solve by Cholesky's factor of the Gram matrix, and refine the solution once."""
    place = problems.place
    xp = place.xp
    origin = find_origin(problems, settings)

    def products(rows: slice) -> tuple[Array, ...]:
        design, targets = working_rows(problems, origin, rows)
        # NumPy sees that the two factors of the first product share memory, and calls syrk.
        return (
            exact_matmul(design.mT, design),
            exact_matmul(design.mT, targets),
            xp.sum(xp.abs(targets), axis=1),
        )

    gram, moments, target_norms = sum_over_rows(problems, settings, products)
    factor, inverse = cholesky_and_inverse(gram)
    squared_norms = xp.linalg.diagonal(gram)
    # At unit length the trace of the Gram matrix is q, and that of its inverse is this sum.
    inflation = xp.sum(squared_norms * xp.sum(inverse * inverse, axis=2), axis=1)
    condition = xp.sqrt(gram.shape[1] * inflation)

    penalties = place.full(gram.shape[1], settings.ridge, gram.dtype)
    penalties[: int(settings.fit_intercept)] = 0.0
    if settings.ridge > 0:
        _, inverse = cholesky_and_inverse(gram + diagonal_matrices(penalties))
    rough = exact_matmul(inverse, exact_matmul(inverse.mT, moments))

    def residual_products(rows: slice) -> tuple[Array, ...]:
        design, targets = working_rows(problems, origin, rows)
        residuals = targets - exact_matmul(design, rough)
        return exact_matmul(design.mT, residuals), xp.sum(residuals * residuals, axis=1)

    gradient, squares = sum_over_rows(problems, settings, residual_products)
    step = exact_matmul(inverse.mT, gradient - penalties[:, None] * rough)
    change = exact_matmul(inverse, step)
    coefficients = rough + change
    # The step lowers the squares and the penalty together by its own squared length.
    added_penalty = xp.sum(penalties[:, None] * change * (rough + coefficients), axis=1)
    squares = clip(squares - xp.sum(step * step, axis=1) - added_penalty, low=0.0)

    least = least_safe_norm(xp.finfo(gram.dtype).smallest_normal)
    in_range = (
        xp.all(squared_norms >= least**2, axis=1)
        & xp.all((target_norms >= least) | (target_norms == 0), axis=1)
        & xp.all(xp.isfinite(coefficients), axis=(1, 2))
    )
    condition = xp.where(in_range, condition, math.inf)
    kept = (factor, inverse) if settings.keep_factor else None
    return full_rank_fit(coefficients, origin, squares, condition, kept)


def triangular_factor(problems: Problems, settings: Settings) -> Factor:
    """Factor each block of rows by QR, and merge the triangles by further QRs."""
    xp = problems.place.xp
    origin = find_origin(problems, settings)
    root_unit = find_root_unit(problems)

    def peaks(rows: slice) -> Array:
        parts = working_rows(problems, origin, rows, root_unit)
        return xp.concat([xp.max(xp.abs(part), axis=1, keepdims=True) for part in parts], axis=2)

    magnitudes = fold_rows(problems, settings, peaks, xp.maximum)
    is_finite = xp.all(xp.isfinite(magnitudes), axis=2, keepdims=True)
    all_finite = bool(xp.all(is_finite))
    scales = power_of_two_below(xp.where(is_finite, magnitudes, 0.0))
    n_unknowns = problems.design.shape[2] + settings.fit_intercept
    design_scales, target_scales = scales[:, :, :n_unknowns], scales[:, :, n_unknowns:]

    def factor_block(rows: slice) -> _Reduced:
        design, targets = working_rows(problems, origin, rows, root_unit)
        if not all_finite:
            design, targets = xp.where(is_finite, design, 0.0), xp.where(is_finite, targets, 0.0)
        return triangularize(design / design_scales, targets / target_scales)

    def merge(upper: _Reduced, lower: _Reduced) -> _Reduced:
        stacked = (xp.concat(pair, axis=1) for pair in zip(upper[:2], lower[:2], strict=True))
        triangle, targets, leftover = triangularize(*stacked)
        return triangle, targets, leftover + upper[2] + lower[2]

    reduced = fold_rows(problems, settings, factor_block, merge)
    return Factor(*reduced, design_scales, target_scales, root_unit, origin, is_finite[:, 0, 0])
