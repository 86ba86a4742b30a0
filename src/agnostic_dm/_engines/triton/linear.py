"""Least squares on a GPU: a kernel for stacks of small problems, and array code for the rest.

A program keeps the Gram matrices of a few problems in registers. Its matrices are (problems, width,
width) and its vectors (problems, width), with zeros beyond the unknowns.

It reads one row of each problem at a time, through two tuples. `columns` holds the (problems,
width) pointers into row 0, the stride of rows, and a mask of the real columns. `weighing` holds the
pointers and the stride of the weights, and those of the flags of kept rows.
"""

import sys
from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..._arrays import Array, namespace
from ..contract.linear_problems import Fit, KernelFits, Problems, Settings, least_safe_norm
from ..contract.linear_rows import widened
from ..contract.tuning import instead_of
from ..portable import linear as portable
from .launcher import dense, launch

_LEAST_NORM = tl.constexpr(least_safe_norm(sys.float_info.min))
_INFINITY = tl.constexpr(float("inf"))

# A Gram matrix stays in registers, and a problem's rows and targets are taken one after another.
_MOST_UNKNOWNS = 32
_MOST_ROWS = 1024
_MOST_TARGETS = 8
# One program holds this many entries of Gram matrices.
_PROGRAM_ENTRIES = 1024

triangular_factor = portable.triangular_factor


class _Flags(NamedTuple):
    """The options for which the kernel is compiled separately."""

    INTERCEPT: tl.constexpr  # 0 or 1
    HAS_WEIGHTS: tl.constexpr
    SKIPS_ROWS: tl.constexpr
    HAS_RIDGE: tl.constexpr
    KEEP_FACTOR: tl.constexpr


def _has_kernel(problems: Problems, settings: Settings) -> bool:
    """Take stacks of small problems. A lone problem would leave the device almost idle."""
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
    flags = _Flags(
        INTERCEPT=tl.constexpr(int(settings.fit_intercept)),
        HAS_WEIGHTS=tl.constexpr(weights is not None),
        SKIPS_ROWS=tl.constexpr(kept is not None),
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
    """Return an array that the kernel can read, this one if possible, and its element strides."""
    xp = namespace(array)
    if array.dtype not in (xp.float32, xp.float64, xp.bool):
        array = widened(array)
    if hasattr(array, "stride"):
        return array, *array.stride()
    # CuPy counts strides in bytes, and allows some that the launcher's view as a tensor does not.
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = dense(array)
    return array, *(stride // array.itemsize for stride in array.strides)


@triton.jit
def solve_stack(
    problems: tl.tuple,  # the arrays of `Problems`, each with its three strides
    ridge: tl.tensor,  # (1,)
    out: KernelFits,
    sizes: tl.tuple,
    flags: _Flags,  # Triton cannot launch a kernel with a parameter named `options`.
    PROBLEMS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Solve `PROBLEMS` problems by Cholesky's factor and one refinement, and fill `out`."""
    design, targets, weights, kept = problems
    count, n_rows, n_columns, n_targets = sizes
    # No write can race: a problem belongs to one program, and no output is ever read.
    # Lanes past the end repeat the last problem, and are masked out of every write.
    problem = tl.program_id(0).to(tl.int64) * PROBLEMS + tl.arange(0, PROBLEMS)[:, None]
    is_own = problem < count
    problem = tl.minimum(problem, count - 1)
    size = n_columns + flags.INTERCEPT
    unknown = tl.arange(0, WIDTH)[None, :]
    column = (unknown - flags.INTERCEPT).to(tl.int64)
    is_unknown = unknown < size
    is_column = (column >= 0) & is_unknown
    first, stride = _first_row(design, problem, column)
    columns = (first, stride, is_column)
    weighing = (_first_row(weights, problem, 0), _first_row(kept, problem, 0))

    origin = tl.zeros((PROBLEMS, WIDTH), tl.float64)
    origins = out.origins + problem * (n_columns + n_targets)
    if flags.INTERCEPT:
        origin = _find_origin(columns, weighing, n_rows, flags)
        tl.store(origins + column, origin, is_own & is_column)  # A lane has its own column.
        origin = tl.where(column < 0, -1.0, origin)

    gram = tl.zeros((PROBLEMS, WIDTH, WIDTH), tl.float64)
    for row in range(n_rows):
        values = _working_row(columns, origin, weighing, row, flags)
        gram += values[:, :, None] * values[:, None, :]
    down, across = unknown[:, :, None], unknown[:, None, :]
    squared_norms = tl.sum(tl.where(down == across, gram, 0.0), 1)
    triangle, inverse = _factor(gram, size, WIDTH)
    inflation = tl.sum(squared_norms * tl.sum(inverse * inverse, 1), 1, keep_dims=True)
    least = tl.full((1, 1), _LEAST_NORM, tl.float64)
    is_out_of_range = _anywhere(is_unknown & ~(squared_norms >= least * least))

    penalties = tl.where(is_column, tl.load(ridge), 0.0)
    if flags.HAS_RIDGE:
        penalized = gram + tl.where(down == across, penalties[:, None, :], 0.0)
        inverse = _factor(penalized, size, WIDTH)[1]
    if flags.KEEP_FACTOR:
        # Both masked maps from lanes to entries are one to one; the second transposes.
        corner = problem[:, :, None] * size * size
        is_entry = is_own[:, :, None] & (down < size) & (across < size)
        tl.store(out.triangles + corner + down * size + across, triangle, is_entry)
        tl.store(out.roots + corner + across * size + down, inverse, is_entry)

    for index in range(n_targets):
        first_value, target_stride = _first_row(targets, problem, index)
        target = (first_value, target_stride, is_own)
        target_origin = tl.zeros((PROBLEMS, 1), tl.float64)
        if flags.INTERCEPT:
            target_origin = _find_origin(target, weighing, n_rows, flags)
            tl.store(origins + n_columns + index, target_origin, is_own)  # past the design's part
        solution, residual_squares, norm = _solve_target(
            columns, origin, target, target_origin, weighing, inverse, penalties, n_rows, flags
        )
        # Each turn of the loop writes its own target's entries, and each lane one of them.
        entry = (problem * size + unknown) * n_targets + index
        tl.store(out.coefficients + entry, solution, is_own & is_unknown)
        tl.store(out.squares + problem * n_targets + index, residual_squares, is_own)
        is_out_of_range |= ~((norm >= least) | (norm == 0))
        is_out_of_range |= _anywhere(~(tl.abs(solution) < _INFINITY))

    condition = tl.where(is_out_of_range, _INFINITY, tl.sqrt(size * inflation))
    tl.store(out.conditions + problem, condition, is_own)  # one lane a problem


@triton.jit
def _solve_target(
    design: tl.tuple,
    origin: tl.tensor,
    target: tl.tuple,
    target_origin: tl.tensor,
    weighing: tl.tuple,
    inverse: tl.tensor,
    penalties: tl.tensor,
    n_rows: tl.tensor,
    flags: _Flags,
) -> tl.tuple:
    """Return the once-refined coefficients, the residuals' squares, and the target's 1-norm."""
    moments = tl.zeros_like(origin)
    norm = tl.zeros_like(target_origin)
    for row in range(n_rows):
        value = _working_row(target, target_origin, weighing, row, flags)
        moments += value * _working_row(design, origin, weighing, row, flags)
        norm += tl.abs(value)
    rough = _transpose_times(inverse, _times(inverse, moments))

    gradient = tl.zeros_like(origin)
    squares = tl.zeros_like(target_origin)
    for row in range(n_rows):
        values = _working_row(design, origin, weighing, row, flags)
        value = _working_row(target, target_origin, weighing, row, flags)
        residual = value - tl.sum(values * rough, 1, keep_dims=True)
        gradient += residual * values
        squares += residual * residual
    step = _times(inverse, gradient - penalties * rough)
    change = _transpose_times(inverse, step)
    solution = rough + change
    # The step lowers the squares and the penalty together by its own squared length.
    squares -= tl.sum(step * step + penalties * change * (rough + solution), 1, keep_dims=True)
    return solution, tl.where(squares < 0, 0.0, squares), norm


@triton.jit
def _factor(matrix: tl.tensor, size: tl.tensor, WIDTH: tl.constexpr) -> tl.tuple:
    """Return Cholesky's upper factor R and the inverse of R.mT. A bad pivot leaves NaN or inf."""
    across = tl.arange(0, WIDTH)[None, :]
    down = tl.arange(0, WIDTH)[None, :, None]
    # The row operations that turn the matrix into R turn the identity into that inverse.
    inverse = tl.where((down == across[:, None, :]) & (down < size), 1.0, tl.zeros_like(matrix))
    for row in range(size):
        remainder = tl.sum(tl.where(down == row, matrix, 0.0), 1)
        scale = 1.0 / tl.sqrt(tl.sum(tl.where(across == row, remainder, 0.0), 1, keep_dims=True))
        factor_row = tl.where(across >= row, remainder * scale, 0.0)
        inverse_row = (tl.sum(tl.where(down == row, inverse, 0.0), 1) * scale)[:, None, :]
        matrix_row = factor_row[:, None, :]
        multiples = factor_row[:, :, None]
        matrix = tl.where(down == row, matrix_row, matrix - multiples * matrix_row)
        inverse = tl.where(down == row, inverse_row, inverse - multiples * inverse_row)
    return matrix, inverse


@triton.jit
def _find_origin(
    columns: tl.tuple, weighing: tl.tuple, n_rows: tl.tensor, flags: _Flags
) -> tl.tensor:
    """Return the weighted mean, from differences to the heaviest row to keep constants exact."""
    heaviest = tl.zeros(weighing[0][0].shape, tl.int32)
    total = tl.zeros(heaviest.shape, tl.float64)
    if flags.HAS_WEIGHTS:
        most = total
        for row in range(n_rows):
            weight = _weight(weighing, row)
            heaviest = tl.where(weight > most, row, heaviest)
            most = tl.maximum(most, weight)
            total += weight
    else:
        total += n_rows
    anchor = _load_row(columns, weighing, heaviest, flags)
    offsets = tl.zeros_like(anchor)
    for row in range(n_rows):
        offset = _load_row(columns, weighing, row, flags) - anchor
        if flags.HAS_WEIGHTS:
            offset *= _weight(weighing, row)
        offsets += offset
    return anchor + offsets / tl.where(total > 0, total, 1.0)


@triton.jit
def _working_row(
    columns: tl.tuple, origin: tl.tensor, weighing: tl.tuple, row: tl.tensor, flags: _Flags
) -> tl.tensor:
    """Load one row, subtract the origin, and multiply by the square root of its weight.

    A column that is not real reads as 0, so an origin of -1 makes it the column of ones.
    """
    values = _load_row(columns, weighing, row, flags) - origin
    if flags.HAS_WEIGHTS:
        values *= tl.sqrt(_weight(weighing, row))
    return values


@triton.jit
def _load_row(columns: tl.tuple, weighing: tl.tuple, row: tl.tensor, flags: _Flags) -> tl.tensor:
    """Load one row as float64, with zeros if it is left out."""
    first, stride, is_real = columns
    values = tl.load(first + row * stride, is_real, 0).to(tl.float64)
    if flags.SKIPS_ROWS:
        first_flag, flag_stride = weighing[1]
        values = tl.where(tl.load(first_flag + row * flag_stride), values, 0.0)
    return values


@triton.jit
def _weight(weighing: tl.tuple, row: tl.tensor) -> tl.tensor:
    first, stride = weighing[0]
    return tl.load(first + row * stride).to(tl.float64)


@triton.jit
def _first_row(stack: tl.tuple, problem: tl.tensor, column: tl.tensor) -> tl.tuple:
    """Return the pointers into row 0, and the stride of rows."""
    array, problem_stride, row_stride, column_stride = stack
    first = array + problem * problem_stride + column * tl.cast(column_stride, tl.int64)
    return first, tl.cast(row_stride, tl.int64)


@triton.jit
def _times(matrix: tl.tensor, vector: tl.tensor) -> tl.tensor:
    return tl.sum(matrix * vector[:, None, :], 2)


@triton.jit
def _transpose_times(matrix: tl.tensor, vector: tl.tensor) -> tl.tensor:
    return tl.sum(matrix * vector[:, :, None], 1)


@triton.jit
def _anywhere(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32), 1, keep_dims=True) > 0
