"""Attach gradients to a least-squares solution that was found without autograd.

The optimality conditions are linear, so one exact Newton step from the solution gives the solution
as a function of the data. The step's value is zero, but autograd records it, and its derivatives of
every order are those of the solution.

Shapes count m problems, n rows, k targets, q unknowns and r rows of the triangular factor.
"""

import math

from ..._arrays import Array, detach, exact_matmul, namespace, needs_gradient
from ..._arrays.linalg import cholesky_and_inverse, diagonal_matrices
from ..._arrays.torch_quirks import refusing_gradient, zero_in_value
from ..._engines.contract.linear_problems import Fit, Problems, Settings
from ..._engines.contract.linear_rows import given_rows, widened

_NO_GRADIENT = (
    "lstsq has no gradient with respect to A for a rank-deficient problem, whose solution jumps "
    "when A changes. Pass ridge > 0, drop the dependent columns, or detach A."
)


def with_gradients(problems: Problems, settings: Settings, fit: Fit, n_rows: Array) -> Fit:
    """Return `fit` with the same values, attached to the autograd graph of `problems`.

    `fit` must have kept its factor. `n_rows` is the (m,) number of rows with weight.
    """
    assert fit.factor is not None
    xp = problems.place.xp
    n_intercepts = int(settings.fit_intercept)
    is_solved = xp.all(xp.isfinite(fit.coefficients), axis=(1, 2), keepdims=True)
    design, targets, weights = _centred(problems, fit, is_solved)
    start = xp.where(is_solved, fit.coefficients / fit.units.targets, 0.0)
    ridge_root = math.sqrt(settings.ridge) / fit.units.roots

    is_wide = design.shape[1] < design.shape[2]
    full_rank = n_rows if is_wide else design.shape[2]
    has_full_rank = (fit.rank + n_intercepts == full_rank)[:, None, None]
    design_needs_gradient = needs_gradient(problems.design)
    if design_needs_gradient and settings.ridge == 0:
        design = refusing_gradient(design, ~has_full_rank, _NO_GRADIENT)
    residuals = targets - exact_matmul(design, start)
    root = basis = xp.where(is_solved, fit.factor.root, 0.0)
    if design_needs_gradient and is_wide:
        step = _solve_dual(design, targets, weights, settings, ridge_root, has_full_rank) - start
    else:
        if design_needs_gradient and settings.ridge > 0:  # The solution can leave the row space.
            basis = xp.where(has_full_rank, basis, diagonal_matrices(xp.ones_like(basis[:, :, 0])))
        step, root = _step_in_basis(
            design, residuals, weights, n_intercepts, ridge_root, start, basis
        )
    step = zero_in_value(step)
    residuals = residuals - exact_matmul(design, step)
    # Multiply by the weights first: the square of a huge value in a weightless row would overflow.
    squares = xp.sum((weights * residuals) * residuals, axis=1)
    step = step * fit.units.targets
    intercept = fit.intercept
    if fit.origin is not None and intercept is not None:
        origin = xp.where(is_solved, fit.origin.design, 0.0)
        intercept = intercept + (step[:, :1, :] - exact_matmul(origin, step[:, 1:, :]))[:, 0, :]
    return fit._replace(
        coefficients=fit.coefficients + step,
        squares=fit.squares + zero_in_value(squares),
        factor=fit.factor._replace(root=fit.factor.root + zero_in_value(root)),
        intercept=intercept,
    )


def _centred(problems: Problems, fit: Fit, is_solved: Array) -> tuple[Array, Array, Array]:
    """Return the centred design (m, n, q), targets (m, n, k) and weights (m, n, 1).

    They are in the fit's units, and zero for a problem that was not solved. The weights are not
    folded into the rows, because their square root has no derivative at 0.
    """
    xp = problems.place.xp
    design, targets = given_rows(problems, slice(None))
    ones = xp.ones_like(targets[:, :, :1])
    if fit.origin is not None:
        design = xp.concat([ones, design - fit.origin.design], axis=2)
        targets = targets - fit.origin.targets
    weights = ones if problems.weights is None else widened(problems.weights)
    weights = weights / fit.units.roots / fit.units.roots
    targets = targets / fit.units.targets
    design, targets, weights = (xp.where(is_solved, v, 0.0) for v in (design, targets, weights))
    return design, targets, weights


def _step_in_basis(
    design: Array,
    residuals: Array,
    weights: Array,
    n_intercepts: int,
    ridge_root: Array,
    start: Array,
    basis: Array,
) -> tuple[Array, Array]:
    """Return the (m, q, k) Newton step, and an (m, q, r) root of the inverse Gram matrix.

    `basis` is the root that the fit kept. In that basis the Gram matrix is nearly the identity, so
    Cholesky's factor is safe.
    """
    xp = namespace(design)
    whitened = exact_matmul(design, basis)
    penalized = ridge_root * basis[:, n_intercepts:, :]
    gram = exact_matmul(whitened.mT, weights * whitened)
    gram = gram + exact_matmul(penalized.mT, penalized)
    gram = gram + diagonal_matrices(xp.astype(xp.linalg.diagonal(gram) == 0, gram.dtype))
    gradient = exact_matmul(whitened.mT, weights * residuals)
    gradient = gradient - exact_matmul(penalized.mT, ridge_root * start[:, n_intercepts:, :])
    inverse = cholesky_and_inverse(gram)[1]
    root = exact_matmul(basis, inverse)
    return exact_matmul(root, exact_matmul(inverse.mT, gradient)), root


def _solve_dual(
    design: Array,
    targets: Array,
    weights: Array,
    settings: Settings,
    ridge_root: Array,
    has_full_rank: Array,
) -> Array:
    """Return the (m, q, k) coefficients of wide problems, from the dual system.

    A wide problem's slopes are a combination of its rows, so that system is only n by n.
    """
    xp = namespace(design)
    n_intercepts = int(settings.fit_intercept)
    rows = design[:, :, n_intercepts:]
    system = weights * exact_matmul(rows, rows.mT)
    diagonal = ridge_root**2 * xp.ones_like(weights)
    if settings.ridge == 0:
        # Rows without weight drop out. A rank-deficient problem has no gradient, so any invertible
        # system will do for it.
        size = 1 + xp.max(xp.abs(detach(system)), axis=(1, 2), keepdims=True)
        diagonal = xp.where((weights == 0) | ~has_full_rank, size, 0.0)
    system = system + diagonal_matrices(diagonal[:, :, 0])
    right_side = weights * targets
    if n_intercepts:  # The intercept is one more unknown, and the combination sums to zero.
        is_empty = xp.astype(xp.all(weights == 0, axis=1, keepdims=True), rows.dtype)
        border = xp.concat([is_empty, xp.ones_like(weights.mT)], axis=2)
        system = xp.concat([border, xp.concat([weights, system], axis=2)], axis=1)
        right_side = xp.concat([xp.zeros_like(right_side[:, :1, :]), right_side], axis=1)
    solved = xp.linalg.solve(system, right_side)
    slopes = exact_matmul(rows.mT, solved[:, n_intercepts:, :])
    return xp.concat([solved[:, :n_intercepts, :], slopes], axis=1)
