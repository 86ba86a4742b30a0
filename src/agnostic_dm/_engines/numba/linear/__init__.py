"""Least squares on host memory: a kernel for stacks of small problems, BLAS for the rest."""

import numpy as np

from ...contract.linear.problems import Fit, KernelFits, Problems, Settings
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
    _, n_rows, n_columns = problems.design.shape
    n_unknowns = n_columns + settings.fit_intercept
    square = (n_unknowns, n_unknowns)
    # The kernel takes an array of no problems for one that is absent.
    weights = np.empty((0, n_rows)) if problems.weights is None else problems.weights[:, :, 0]
    parts = (*given_rows(problems, slice(None)), weights)
    given = tuple(read_only(np.ascontiguousarray(part, np.float64)) for part in parts)
    scratch = Scratch(
        columns=np.empty((n_unknowns + problems.targets.shape[2], n_rows)),
        gram=np.zeros(square),
        lower=np.zeros(square),
        inverse=np.zeros(square),
        vectors=np.empty((3, n_unknowns)),
    )
    out = KernelFits.allocate(problems, settings, np.empty)
    solve_stack(given, settings.ridge, scratch, out)
    return out.as_fit(settings)
