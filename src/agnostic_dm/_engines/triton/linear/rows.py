"""How a program reads its problems: a row of each at a time, wherever the strides put it.

`columns` is the pointers (problems, width) into row 0, the stride of rows, and a mask of the real
columns. `weighing` is the `first_row` of the weights, and that of the flags of kept rows.
"""

from typing import NamedTuple

import triton
import triton.language as tl


class Flags(NamedTuple):
    """The kernel is compiled anew for each choice of these."""

    INTERCEPT: tl.constexpr  # 0 or 1
    HAS_WEIGHTS: tl.constexpr
    HAS_GAPS: tl.constexpr
    HAS_RIDGE: tl.constexpr
    KEEP_FACTOR: tl.constexpr


@triton.jit
def first_row(stack: tl.tuple, problem: tl.tensor, column: tl.tensor) -> tl.tuple:
    """The pointers into row 0, and the stride of rows."""
    array, problem_stride, row_stride, column_stride = stack
    first = array + problem * problem_stride + column * tl.cast(column_stride, tl.int64)
    return first, tl.cast(row_stride, tl.int64)


@triton.jit
def _weight(weighing: tl.tuple, row: tl.tensor) -> tl.tensor:
    first, stride = weighing[0]
    return tl.load(first + row * stride).to(tl.float64)


@triton.jit
def _given_row(columns: tl.tuple, weighing: tl.tuple, row: tl.tensor, flags: Flags) -> tl.tensor:
    first, stride, is_real = columns
    values = tl.load(first + row * stride, is_real, 0).to(tl.float64)
    if flags.HAS_GAPS:
        first_flag, flag_stride = weighing[1]
        values = tl.where(tl.load(first_flag + row * flag_stride), values, 0.0)
    return values


@triton.jit
def working_row(
    columns: tl.tuple, origin: tl.tensor, weighing: tl.tuple, row: tl.tensor, flags: Flags
) -> tl.tensor:
    """A column that is not real reads as 0, so an origin of -1 makes it the column of ones."""
    values = _given_row(columns, weighing, row, flags) - origin
    if flags.HAS_WEIGHTS:
        values *= tl.sqrt(_weight(weighing, row))
    return values


@triton.jit
def find_origin(
    columns: tl.tuple, weighing: tl.tuple, n_rows: tl.tensor, flags: Flags
) -> tl.tensor:
    """The weighted mean, from differences to the heaviest row: a constant column stays exact."""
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
    anchor = _given_row(columns, weighing, heaviest, flags)
    offsets = tl.zeros_like(anchor)
    for row in range(n_rows):
        offset = _given_row(columns, weighing, row, flags) - anchor
        if flags.HAS_WEIGHTS:
            offset *= _weight(weighing, row)
        offsets += offset
    return anchor + offsets / tl.where(total > 0, total, 1.0)
