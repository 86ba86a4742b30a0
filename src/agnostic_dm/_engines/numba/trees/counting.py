"""A node's histograms, from its rows."""

import numpy as np

from ..compiler import inlined
from ..intrinsics import add_pair, prefetch
from .crew import BYTE_STRIDE, Shared
from .loops import LOOK_AHEAD, whole


@inlined
def count_rows(shared: Shared, rows: np.ndarray, part: int, histogram: np.ndarray) -> None:
    """For the features of one part. Its tallies are empty before and after."""
    first, last = shared.first_columns[part], shared.first_columns[part + 1]
    tallies = shared.tallies[first:last]
    if tallies.shape[1] == BYTE_STRIDE:  # A constant stride saves a quarter of the time.
        _add_rows(shared, rows, first, whole(BYTE_STRIDE), tallies)
    else:
        _add_rows(shared, rows, first, tallies.shape[1], tallies)
    for column in range(first, last):
        _deal_out(shared, column, histogram)


@inlined
def _add_rows(shared: Shared, rows: np.ndarray, first: int, stride: int, out: np.ndarray) -> None:
    codes, amounts = shared.bundles.codes, shared.amounts
    for i in range(len(rows)):
        ahead = whole(rows[min(i + LOOK_AHEAD, len(rows) - 1)])
        prefetch(codes, ahead * codes.shape[1] + first)
        prefetch(codes, ahead * codes.shape[1] + first + len(out) - 1)
        prefetch(amounts, 2 * ahead)
        counted_hessian = amounts[rows[i], 0] << shared.count_bits | 1
        gradient = amounts[rows[i], 1]
        row = codes[rows[i]]
        for j in range(len(out)):
            add_pair(out, 2 * (j * stride + row[np.uint64(first + j)]), counted_hessian, gradient)


@inlined
def _deal_out(shared: Shared, column: int, histogram: np.ndarray) -> None:
    bundles, tally = shared.bundles, shared.tallies[column]
    first, last = bundles.first_features[column], bundles.first_features[column + 1]
    own = histogram[shared.first_cells[first] : shared.first_cells[last]]
    if last - first == 1:
        for code in range(len(own)):
            own[code, 0], own[code, 1] = tally[code, 0], tally[code, 1]
            tally[code, 0] = tally[code, 1] = 0
        return
    own[:] = 0
    for code in range(bundles.cells_of.shape[1]):
        for feature in range(first, last if tally[code, 0] else first):
            add_pair(histogram, 2 * bundles.cells_of[feature, code], tally[code, 0], tally[code, 1])
        tally[code, 0] = tally[code, 1] = 0
