"""`solve_normal_equations` for problems whose Gram matrices fit in registers.

Matrices are (problems, width, width) and vectors (problems, width), with zeros beyond the unknowns.
"""

import sys

import triton
import triton.language as tl

from ...contract.linear.problems import least_safe_norm
from .rows import find_origin, working_row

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
        multiples = factor_row[:, :, None]
        matrix = tl.where(
            down == row, factor_row[:, None, :], matrix - multiples * factor_row[:, None, :]
        )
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
    HAS_WEIGHTS: tl.constexpr,
    HAS_GAPS: tl.constexpr,
) -> tl.tuple:
    """The coefficients after one step of refinement, their squares, and the target's 1-norm."""
    moments, norm = tl.zeros_like(origin), tl.zeros_like(target_origin)
    for row in range(n_rows):
        value = working_row(target, target_origin, weighing, row, HAS_WEIGHTS, HAS_GAPS)
        moments += value * working_row(design, origin, weighing, row, HAS_WEIGHTS, HAS_GAPS)
        norm += tl.abs(value)
    rough = _transpose_times(inverse, _times(inverse, moments))

    gradient, squares = tl.zeros_like(origin), tl.zeros_like(target_origin)
    for row in range(n_rows):
        values = working_row(design, origin, weighing, row, HAS_WEIGHTS, HAS_GAPS)
        value = working_row(target, target_origin, weighing, row, HAS_WEIGHTS, HAS_GAPS)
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
    design: tl.tensor,
    design_problem_stride: tl.tensor,
    design_row_stride: tl.tensor,
    design_column_stride: tl.tensor,
    targets: tl.tensor,
    target_problem_stride: tl.tensor,
    target_row_stride: tl.tensor,
    target_column_stride: tl.tensor,
    weights: tl.tensor,
    weight_problem_stride: tl.tensor,
    weight_row_stride: tl.tensor,
    kept: tl.tensor,
    kept_problem_stride: tl.tensor,
    kept_row_stride: tl.tensor,
    ridge: tl.tensor,  # (1,)
    origins: tl.tensor,  # out: (m, 1, p + k)
    triangles: tl.tensor,  # out: (m, q, q)
    roots: tl.tensor,  # out: (m, q, q)
    coefficients: tl.tensor,  # out: (m, q, k)
    squares: tl.tensor,  # out: (m, k)
    conditions: tl.tensor,  # out: (m,)
    count: tl.tensor,
    n_rows: tl.tensor,
    n_columns: tl.tensor,
    n_targets: tl.tensor,
    INTERCEPT: tl.constexpr,  # 0 or 1
    HAS_WEIGHTS: tl.constexpr,
    HAS_GAPS: tl.constexpr,
    HAS_RIDGE: tl.constexpr,
    KEEP_FACTOR: tl.constexpr,
    PROBLEMS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    # No write can race: a problem belongs to one program, and no output is ever read.
    # Lanes past the end repeat the last problem, and are masked out of every write.
    problem = tl.program_id(0).to(tl.int64) * PROBLEMS + tl.arange(0, PROBLEMS)[:, None]
    is_own = problem < count
    problem = tl.minimum(problem, count - 1)
    size = n_columns + INTERCEPT
    unknown = tl.arange(0, WIDTH)[None, :]
    column = (unknown - INTERCEPT).to(tl.int64)
    is_unknown = unknown < size
    is_column = (column >= 0) & is_unknown
    first_row = design + problem * design_problem_stride + column * design_column_stride
    columns = (first_row, tl.cast(design_row_stride, tl.int64), is_column)
    weighing = (
        weights + problem * weight_problem_stride,
        tl.cast(weight_row_stride, tl.int64),
        kept + problem * kept_problem_stride,
        tl.cast(kept_row_stride, tl.int64),
    )

    origin = tl.zeros((PROBLEMS, WIDTH), tl.float64)
    origins += problem * (n_columns + n_targets)
    if INTERCEPT:
        origin = find_origin(columns, weighing, n_rows, HAS_WEIGHTS, HAS_GAPS)
        tl.store(origins + column, origin, is_own & is_column)  # A lane has its own column.
        origin = tl.where(column < 0, -1.0, origin)

    gram = tl.zeros((PROBLEMS, WIDTH, WIDTH), tl.float64)
    for row in range(n_rows):
        values = working_row(columns, origin, weighing, row, HAS_WEIGHTS, HAS_GAPS)
        gram += values[:, :, None] * values[:, None, :]
    down, across = unknown[:, :, None], unknown[:, None, :]
    squared_norms = tl.sum(tl.where(down == across, gram, 0.0), 1)
    triangle, inverse = _factor(gram, size, WIDTH)
    inflation = tl.sum(squared_norms * tl.sum(inverse * inverse, 1), 1, keep_dims=True)
    least = tl.full((1, 1), _LEAST_NORM, tl.float64)
    is_out_of_range = _anywhere(is_unknown & ~(squared_norms >= least * least))

    penalties = tl.where(is_column, tl.load(ridge), 0.0)
    if HAS_RIDGE:
        penalized = gram + tl.where(down == across, penalties[:, None, :], 0.0)
        inverse = _factor(penalized, size, WIDTH)[1]
    if KEEP_FACTOR:
        # Both masked maps from lanes to entries are one to one; the second transposes.
        corner = problem[:, :, None] * size * size
        is_entry = is_own[:, :, None] & (down < size) & (across < size)
        tl.store(triangles + corner + down * size + across, triangle, is_entry)
        tl.store(roots + corner + across * size + down, inverse, is_entry)

    for index in range(n_targets):
        first_value = targets + problem * target_problem_stride
        first_value += index * tl.cast(target_column_stride, tl.int64)
        target = (first_value, tl.cast(target_row_stride, tl.int64), is_own)
        target_origin = tl.zeros((PROBLEMS, 1), tl.float64)
        if INTERCEPT:
            target_origin = find_origin(target, weighing, n_rows, HAS_WEIGHTS, HAS_GAPS)
            tl.store(origins + n_columns + index, target_origin, is_own)  # past the design's part
        solution, residual_squares, norm = _solve_target(
            columns,
            origin,
            target,
            target_origin,
            weighing,
            inverse,
            penalties,
            n_rows,
            HAS_WEIGHTS,
            HAS_GAPS,
        )
        # Each turn of the loop writes its own target's entries, and each lane one of them.
        entry = (problem * size + unknown) * n_targets + index
        tl.store(coefficients + entry, solution, is_own & is_unknown)
        tl.store(squares + problem * n_targets + index, residual_squares, is_own)
        is_out_of_range |= ~((norm >= least) | (norm == 0))
        is_out_of_range |= _anywhere(~(tl.abs(solution) < _INFINITY))

    condition = tl.where(is_out_of_range, _INFINITY, tl.sqrt(size * inflation))
    tl.store(conditions + problem, condition, is_own)  # one lane a problem
