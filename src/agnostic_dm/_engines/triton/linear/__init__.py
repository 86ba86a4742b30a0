"""Least squares on a GPU: a kernel for stacks of small problems, array code for the rest."""

from typing import Any

import triton

from ...._arrays import Array, namespace
from ...contract.linear.problems import Fit, Origin, Problems, Settings, full_rank_fit
from ...contract.linear.rows import widened
from ...contract.tuning import instead_of
from ...portable import linear as portable
from ...portable.linear import triangular_factor
from ..launcher import dense, launch
from .small_problems import solve_stack

# A Gram matrix stays in registers, and a problem's rows and targets are taken one after another.
_MOST_UNKNOWNS = 32
_MOST_ROWS = 1024
_MOST_TARGETS = 8
# Of the Gram matrices that one program holds.
_PROGRAM_ENTRIES = 1024


def _has_kernel(problems: Problems, settings: Settings) -> bool:
    """A lone problem would leave all of the device idle but for a few threads."""
    count, n_rows, n_columns = problems.design.shape
    return bool(
        count > 1
        and 0 < n_rows <= _MOST_ROWS
        and 0 < n_columns <= _MOST_UNKNOWNS - settings.fit_intercept
        and 0 < problems.targets.shape[2] <= _MOST_TARGETS
    )


@instead_of(portable.solve_normal_equations, when=_has_kernel)
def solve_normal_equations(problems: Problems, settings: Settings) -> Fit:
    place = problems.place
    count, n_rows, n_columns = problems.design.shape
    n_unknowns = n_columns + settings.fit_intercept
    n_targets = problems.targets.shape[2]
    width = max(4, triton.next_power_of_2(n_unknowns))
    per_program = _PROGRAM_ENTRIES // width**2

    def output(*shape: int, wanted: bool = True) -> Array:
        return place.zeros((count if wanted else 1, *shape), place.xp.float64)

    origins = output(1, n_columns + n_targets, wanted=settings.fit_intercept)
    triangles = output(n_unknowns, n_unknowns, wanted=settings.keep_factor)
    roots = place.xp.zeros_like(triangles)
    coefficients, squares, conditions = output(n_unknowns, n_targets), output(n_targets), output()
    design, design_strides = _in_place(problems.design)
    targets, target_strides = _in_place(problems.targets)
    # An array that is absent is never read, so any other can stand in for it.
    weights, weight_strides = _in_place(targets if problems.weights is None else problems.weights)
    kept, kept_strides = _in_place(targets if problems.kept is None else problems.kept)
    launch(
        solve_stack,
        (triton.cdiv(count, per_program),),
        *(design, *design_strides),
        *(targets, *target_strides),
        *(weights, *weight_strides[:2]),
        *(kept, *kept_strides[:2]),
        place.full(1, settings.ridge, place.xp.float64),  # A bare number would arrive as float32.
        *(origins, triangles, roots, coefficients, squares, conditions),
        *(count, n_rows, n_columns, n_targets),
        INTERCEPT=int(settings.fit_intercept),
        HAS_WEIGHTS=problems.weights is not None,
        HAS_GAPS=problems.kept is not None,
        HAS_RIDGE=bool(settings.ridge > 0),
        KEEP_FACTOR=bool(settings.keep_factor),
        PROBLEMS=per_program,
        WIDTH=width,
        enable_fp_fusion=True,  # Least squares agrees across engines only to rounding.
    )
    origin = Origin(origins[:, :, :n_columns], origins[:, :, n_columns:])
    return full_rank_fit(
        coefficients,
        origin if settings.fit_intercept else None,
        squares,
        conditions,
        (triangles, roots) if settings.keep_factor else None,
    )


def _in_place(array: Any) -> tuple[Array, tuple[int, ...]]:
    """An array that the kernel can read, if possible this one, and its strides in elements."""
    xp = namespace(array)
    if array.dtype not in (xp.float32, xp.float64, xp.bool):
        array = widened(array)
    if hasattr(array, "stride"):
        return array, tuple(array.stride())
    # CuPy counts strides in bytes, and allows some that the launcher's view as a tensor does not.
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = dense(array)
    return array, tuple(stride // array.itemsize for stride in array.strides)
