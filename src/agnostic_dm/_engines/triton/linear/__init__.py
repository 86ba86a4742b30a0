"""Least squares on a GPU: a kernel for stacks of small problems, array code for the rest."""

from typing import Any

import triton
import triton.language as tl

from ...._arrays import Array, namespace
from ...contract.linear.problems import Fit, KernelFits, Problems, Settings
from ...contract.linear.rows import widened
from ...contract.tuning import instead_of
from ...portable import linear as portable
from ...portable.linear import triangular_factor
from ..launcher import dense, launch
from .rows import Flags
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
    count, _, n_columns = problems.design.shape
    width = max(4, triton.next_power_of_2(n_columns + settings.fit_intercept))
    per_program = _PROGRAM_ENTRIES // width**2
    out = KernelFits.allocate(problems, settings, lambda size: place.zeros(size, place.xp.float64))
    design, targets, weights, kept = (None if a is None else _in_place(a) for a in problems)
    flags = Flags(
        INTERCEPT=tl.constexpr(int(settings.fit_intercept)),
        HAS_WEIGHTS=tl.constexpr(weights is not None),
        HAS_GAPS=tl.constexpr(kept is not None),
        HAS_RIDGE=tl.constexpr(bool(settings.ridge > 0)),
        KEEP_FACTOR=tl.constexpr(bool(settings.keep_factor)),
    )
    launch(
        solve_stack,
        place,
        triton.cdiv(count, per_program),
        # An array that is absent is never read, so any other can stand in for it.
        (design, targets, weights or targets, kept or targets),
        place.full(1, settings.ridge, place.xp.float64),  # A bare number would arrive as float32.
        out,
        (*problems.design.shape, problems.targets.shape[2]),
        flags,
        PROBLEMS=per_program,
        WIDTH=width,
        enable_fp_fusion=True,  # Least squares agrees across engines only to rounding.
    )
    return out.as_fit(settings)


def _in_place(array: Any) -> tuple[Array, ...]:
    """An array that the kernel can read, if possible this one, and its strides in elements."""
    xp = namespace(array)
    if array.dtype not in (xp.float32, xp.float64, xp.bool):
        array = widened(array)
    if hasattr(array, "stride"):
        return array, *array.stride()
    # CuPy counts strides in bytes, and allows some that the launcher's view as a tensor does not.
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = dense(array)
    return array, *(stride // array.itemsize for stride in array.strides)
