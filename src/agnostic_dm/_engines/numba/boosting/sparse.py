"""Count a node's histogram from the stored codes of a sparse table.

A feature's usual bin holds the node's total less its other bins. A feature that stores too few of
the node's rows to be split on is passed over, and its cells are left undefined.
"""

import numpy as np

from ...contract.boosting import COUNTED, DESCENT
from ..compiler import inlined, subroutine
from ..intrinsics import add_pair, prefetch
from ..trees.rules import LOOK_AHEAD, int64
from .arrays import NO_NODE, Shared


@subroutine
def count_stored(shared: Shared, node: int, sibling: int, rows: np.ndarray, part: range) -> None:
    """Count the features `part` of the node's rows, and subtract them from any sibling's."""
    histogram, n_stored = shared.histograms[shared.slots[node]], shared.n_stored[shared.slots[node]]
    n_stored[part.start : part.stop] = 0
    _add_rows(shared, rows, part, histogram, n_stored)
    counted, descent = shared.nodes[node, COUNTED], shared.nodes[node, DESCENT]
    other_slot = shared.slots[node if sibling == NO_NODE else sibling]
    of_sibling, n_in_sibling = shared.histograms[other_slot], shared.n_stored[other_slot]
    for feature in part:
        subtracts = sibling != NO_NODE
        if subtracts:
            n_in_sibling[feature] -= n_stored[feature]
            subtracts = n_in_sibling[feature] >= shared.least_stored
        if not (subtracts or n_stored[feature] >= shared.least_stored):
            continue
        first, stop = shared.first_cells[feature], shared.first_cells[feature + 1]
        usual = first + shared.stored.usual_bin[feature]
        usual_counted, usual_descent = counted, descent
        for cell in range(np.uint64(first), np.uint64(stop if n_stored[feature] else first)):
            usual_counted -= histogram[cell, 0]
            usual_descent -= histogram[cell, 1]
            if subtracts:
                add_pair(of_sibling, 2 * int64(cell), -histogram[cell, 0], -histogram[cell, 1])
        histogram[usual, 0], histogram[usual, 1] = usual_counted, usual_descent
        if subtracts:
            add_pair(of_sibling, 2 * usual, -usual_counted, -usual_descent)


@inlined
def _add_rows(
    shared: Shared, rows: np.ndarray, part: range, histogram: np.ndarray, n_stored: np.ndarray
) -> None:
    """Add the rows' stored codes. A feature's cells are zeroed when the first of them is met."""
    stored, first_cells = shared.stored, shared.first_cells
    for i in range(len(rows)):
        ahead = int64(stored.row_starts[rows[min(i + LOOK_AHEAD, len(rows) - 1)]])
        prefetch(stored.features, ahead)
        prefetch(stored.row_codes, ahead)
        row = rows[i]
        counted, descent = shared.amounts[row, 0], shared.amounts[row, 1]
        for entry in range(
            np.uint64(stored.row_starts[row]), np.uint64(stored.row_starts[row + 1])
        ):
            if stored.features[entry] < part.start:
                continue
            if stored.features[entry] >= part.stop:
                break
            feature = np.uint64(stored.features[entry])
            first = first_cells[feature]
            if not n_stored[feature]:
                for cell in range(np.uint64(first), np.uint64(first_cells[feature + np.uint64(1)])):
                    histogram[cell, 0] = histogram[cell, 1] = 0
            n_stored[feature] += 1
            add_pair(histogram, 2 * (first + stored.row_codes[entry]), counted, descent)
