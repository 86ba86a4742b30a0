"""Least squares on host memory: a kernel for stacks of small problems, BLAS for the rest."""

import numpy as np

from ...contract.linear.problems import (
    Fit,
    Origin,
    Problems,
    Settings,
    full_rank_fit,
    least_safe_norm,
)
from ...contract.linear.rows import given_rows
from ...contract.tuning import instead_of
from ...portable import linear as portable
from ...portable.linear import triangular_factor
from ..compiler import read_only
from .small_problems import Scratch, solve_stack

# Beyond these a problem leaves the cache, or BLAS's blocked products beat plain dot products.
_MOST_VALUES = 2**15
_MOST_COLUMNS = 40


def _has_kernel(problems: Problems, _settings: Settings) -> bool:
    """A lone problem is not worth loading a kernel for."""
    count, n_rows, n_columns = problems.design.shape
    width = n_columns + problems.targets.shape[2]
    return count > 1 and width <= _MOST_COLUMNS and n_rows * width <= _MOST_VALUES


@instead_of(portable.solve_normal_equations, when=_has_kernel)
def solve_normal_equations(problems: Problems, settings: Settings) -> Fit:
    count, n_rows, n_columns = problems.design.shape
    n_targets = problems.targets.shape[2]
    n_unknowns = n_columns + settings.fit_intercept
    square = (n_unknowns, n_unknowns)
    # The kernel takes an array of no problems for one that is absent.
    weights = np.empty((0, n_rows)) if problems.weights is None else problems.weights[:, :, 0]
    origins = np.empty((count if settings.fit_intercept else 0, n_columns + n_targets))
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
