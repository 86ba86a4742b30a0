"""Least squares on host memory: a kernel for stacks of small problems, BLAS for the rest."""

import numpy as np

from ...portable import linear as portable
from ...portable.linear import Fit, Problems, Settings, triangular_factor
from ...portable.linear.normal_equations import least_safe_norm
from ...portable.linear.problems import Origin, full_rank_fit, given_rows
from ..compiler import read_only
from .small_problems import Scratch, solve_stack

__all__ = ["solve_normal_equations", "triangular_factor"]

# Beyond these a problem leaves the cache, or BLAS's blocked products beat plain dot products.
_MOST_VALUES = 2**15
_MOST_COLUMNS = 40


def solve_normal_equations(problems: Problems, settings: Settings) -> Fit:
    count, n_rows, n_columns = problems.design.shape
    n_targets = problems.targets.shape[2]
    width = n_columns + n_targets
    # A lone problem is not worth loading a kernel for.
    if count == 1 or width > _MOST_COLUMNS or n_rows * width > _MOST_VALUES:
        return portable.solve_normal_equations(problems, settings)

    n_unknowns = n_columns + settings.fit_intercept
    square = (n_unknowns, n_unknowns)
    # The kernel takes an array of no problems for one that is absent.
    weights = np.empty((0, n_rows)) if problems.weights is None else problems.weights[:, :, 0]
    origins = np.empty((count if settings.fit_intercept else 0, width))
    factors = np.empty((count if settings.keep_factor else 0, 2, *square))
    coefficients = np.empty((count, n_unknowns, n_targets))
    squares, conditions = np.empty((count, n_targets)), np.empty(count)
    design, targets, weights = (
        read_only(np.ascontiguousarray(part, np.float64))
        for part in (*given_rows(problems, slice(None)), weights)
    )
    solve_stack(
        design,
        targets,
        weights,
        settings.ridge,
        least_safe_norm(float(np.finfo(np.float64).smallest_normal)),
        Scratch(
            columns=np.empty((n_unknowns + n_targets, n_rows)),
            gram=np.zeros(square),
            lower=np.zeros(square),
            inverse=np.zeros(square),
            vectors=np.empty((3, n_unknowns)),
        ),
        origins,
        factors,
        coefficients,
        squares,
        conditions,
    )
    origin = Origin(origins[:, None, :n_columns], origins[:, None, n_columns:])
    kept = (factors[:, 0], factors[:, 1]) if settings.keep_factor else None
    return full_rank_fit(
        coefficients, origin if settings.fit_intercept else None, squares, conditions, kept
    )
