"""How a program reads its problems: a row of each at a time, wherever the strides put it.

`columns` is the pointers (problems, width) into row 0, the stride of rows, and a mask of the real
columns. `weighing` is the pointers (problems, 1) to the first weight and their stride, and then the
same for the flags of kept rows.
"""

import triton
import triton.language as tl


@triton.jit
def _weight(weighing: tl.tuple, row: tl.tensor) -> tl.tensor:
    return tl.load(weighing[0] + row * weighing[1]).to(tl.float64)


@triton.jit
def _given_row(
    columns: tl.tuple, weighing: tl.tuple, row: tl.tensor, HAS_GAPS: tl.constexpr
) -> tl.tensor:
    first, stride, is_real = columns
    values = tl.load(first + row * stride, is_real, 0).to(tl.float64)
    if HAS_GAPS:
        values = tl.where(tl.load(weighing[2] + row * weighing[3]), values, 0.0)
    return values


@triton.jit
def working_row(
    columns: tl.tuple,
    origin: tl.tensor,
    weighing: tl.tuple,
    row: tl.tensor,
    HAS_WEIGHTS: tl.constexpr,
    HAS_GAPS: tl.constexpr,
) -> tl.tensor:
    """A column that is not real reads as 0, so an origin of -1 makes it the column of ones."""
    values = _given_row(columns, weighing, row, HAS_GAPS) - origin
    if HAS_WEIGHTS:
        values *= tl.sqrt(_weight(weighing, row))
    return values


@triton.jit
def find_origin(
    columns: tl.tuple,
    weighing: tl.tuple,
    n_rows: tl.tensor,
    HAS_WEIGHTS: tl.constexpr,
    HAS_GAPS: tl.constexpr,
) -> tl.tensor:
    """The weighted mean, from differences to the heaviest row: a constant column stays exact."""
    heaviest = tl.zeros(weighing[0].shape, tl.int32)
    total = tl.zeros(weighing[0].shape, tl.float64)
    if HAS_WEIGHTS:
        most = total
        for row in range(n_rows):
            weight = _weight(weighing, row)
            heaviest = tl.where(weight > most, row, heaviest)
            most = tl.maximum(most, weight)
            total += weight
    else:
        total += n_rows
    anchor = _given_row(columns, weighing, heaviest, HAS_GAPS)
    offsets = tl.zeros_like(anchor)
    for row in range(n_rows):
        offset = _given_row(columns, weighing, row, HAS_GAPS) - anchor
        if HAS_WEIGHTS:
            offset *= _weight(weighing, row)
        offsets += offset
    return anchor + offsets / tl.where(total > 0, total, 1.0)
