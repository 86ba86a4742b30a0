"""`solve_normal_equations` for problems whose Gram matrices fit in registers.

Matrices are (problems, width, width) and vectors (problems, width), with zeros beyond the unknowns.
"""

import sys

import triton
import triton.language as tl

from ...contract.linear.problems import KernelFits, least_safe_norm
from .rows import Flags, find_origin, first_row, working_row

_LEAST_NORM = tl.constexpr(least_safe_norm(sys.float_info.min))
_INFINITY = tl.constexpr(float("inf"))


@triton.jit
def _times(matrix: tl.tensor, vector: tl.tensor) -> tl.tensor:
    return tl.sum(matrix * vector[:, None, :], 2)


@triton.jit
def _transpose_times(matrix: tl.tensor, vector: tl.tensor) -> tl.tensor:
    return tl.sum(matrix * vector[:, :, None], 1)


@triton.jit
def _anywhere(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32), 1, keep_dims=True) > 0


@triton.jit
def _factor(matrix: tl.tensor, size: tl.tensor, WIDTH: tl.constexpr) -> tl.tuple:
    """Cholesky's upper factor R, and the inverse of R.mT. A bad pivot leaves NaN or infinity."""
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
def _solve_target(
    design: tl.tuple,
    origin: tl.tensor,
    target: tl.tuple,
    target_origin: tl.tensor,
    weighing: tl.tuple,
    inverse: tl.tensor,
    penalties: tl.tensor,
    n_rows: tl.tensor,
    flags: Flags,
) -> tl.tuple:
    """The coefficients after one step of refinement, their squares, and the target's 1-norm."""
    moments = tl.zeros_like(origin)
    norm = tl.zeros_like(target_origin)
    for row in range(n_rows):
        value = working_row(target, target_origin, weighing, row, flags)
        moments += value * working_row(design, origin, weighing, row, flags)
        norm += tl.abs(value)
    rough = _transpose_times(inverse, _times(inverse, moments))

    gradient = tl.zeros_like(origin)
    squares = tl.zeros_like(target_origin)
    for row in range(n_rows):
        values = working_row(design, origin, weighing, row, flags)
        value = working_row(target, target_origin, weighing, row, flags)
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
def solve_stack(
    problems: tl.tuple,  # the arrays of `Problems`, each with its three strides
    ridge: tl.tensor,  # (1,)
    out: KernelFits,
    sizes: tl.tuple,
    flags: Flags,  # Triton cannot launch a kernel with a parameter named `options`.
    PROBLEMS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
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
    first, stride = first_row(design, problem, column)
    columns = (first, stride, is_column)
    weighing = (first_row(weights, problem, 0), first_row(kept, problem, 0))

    origin = tl.zeros((PROBLEMS, WIDTH), tl.float64)
    origins = out.origins + problem * (n_columns + n_targets)
    if flags.INTERCEPT:
        origin = find_origin(columns, weighing, n_rows, flags)
        tl.store(origins + column, origin, is_own & is_column)  # A lane has its own column.
        origin = tl.where(column < 0, -1.0, origin)

    gram = tl.zeros((PROBLEMS, WIDTH, WIDTH), tl.float64)
    for row in range(n_rows):
        values = working_row(columns, origin, weighing, row, flags)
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
        first_value, target_stride = first_row(targets, problem, index)
        target = (first_value, target_stride, is_own)
        target_origin = tl.zeros((PROBLEMS, 1), tl.float64)
        if flags.INTERCEPT:
            target_origin = find_origin(target, weighing, n_rows, flags)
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
