"""Read a sparse table's codes in the rows of one node.

A feature with few stored codes is read from its own list. One with many more than the node has rows
is looked up in the list of each of those rows.
"""

import numpy as np

from ...contract.tree_state import Binned, NodeSums, Stored
from ..compiler import inlined
from .histograms import flag_bin
from .rules import int64
from .workspace import FLAGS_PER_WORD, Node, Workspace

_ENTRIES_WORTH_A_LOOKUP = 16  # A search in a row's list takes as long as reading so many entries.
_ENTRIES_WORTH_A_FEATURE = 48  # So does searching a feature that turns out to be constant.


@inlined
def prepare_node(table: Binned, node: Node, work: Workspace) -> None:
    """Record each row's position in the node, and flag the features that may vary in it."""
    stored, rows = table.stored, node.rows
    for i in range(len(rows)):
        work.positions[np.uint64(rows[i])] = i
    n_entries = len(rows) * len(stored.features) / len(work.positions)
    is_small = n_entries < _ENTRIES_WORTH_A_FEATURE * work.rules.max_features
    work.varying[:] = np.uint64(0) if is_small else ~np.uint64(0)
    for row in rows[: len(rows) * is_small]:
        for feature in stored.features[stored.row_starts[row] : stored.row_starts[row + 1]]:
            bit = np.uint64(1) << np.uint64(feature % FLAGS_PER_WORD)
            work.varying[np.uint64(feature) // np.uint64(FLAGS_PER_WORD)] |= bit


@inlined
def add_stored_rows(table: Binned, node_sums: NodeSums, node: Node, work: Workspace) -> None:
    """Build the histogram of the workspace's first feature.

    All the node's rows start in the feature's usual bin, and each stored row moves to its own.
    """
    stored, feature, histogram = table.stored, work.features[0], work.histograms[0]
    usual = stored.usual_bin[feature]
    first, stop = stored.starts[feature:][0], stored.starts[feature:][1]
    n_usual = len(node.rows)
    for channel in node.channels:
        histogram[usual, channel] = node.totals[channel]
    looks_up = stop - first > _ENTRIES_WORTH_A_LOOKUP * n_usual
    for turn in range(n_usual if looks_up else stop - first):
        if looks_up:
            i, code = turn, _look_up(stored, node.rows[turn], feature)
            if code == usual:
                continue
        else:
            row = stored.rows[np.uint64(first + turn)]
            i = int64(work.positions[np.uint64(row)])  # This may be stale, from another node.
            if i >= len(node.rows) or node.rows[np.uint64(i)] != row:
                continue
            code = int64(stored.codes[np.uint64(first + turn)])
        for summed in range(len(node_sums.amounts)):
            into = np.int64(node_sums.classes[node.start + i]) if len(node_sums.classes) else summed
            histogram[code, into] += node_sums.amounts[summed, node.start + i]
            histogram[usual, into] -= node_sums.amounts[summed, node.start + i]
        if histogram.shape[1] > len(node.totals):
            histogram[code, len(node.totals)] += 1
        flag_bin(table, node, np.uint64(code), work)
        n_usual -= 1
    if n_usual:
        flag_bin(table, node, np.uint64(usual), work)
        if histogram.shape[1] > len(node.totals):
            histogram[usual, len(node.totals)] = n_usual


@inlined
def fill_column(stored: Stored, feature: int, rows: np.ndarray, column: np.ndarray) -> None:
    """Write a feature's codes into the (rows of the table,) `column`, at least at `rows`."""
    first, stop = stored.starts[feature:][0], stored.starts[feature:][1]
    if stop - first > _ENTRIES_WORTH_A_LOOKUP * len(rows):
        for row in rows:
            column[np.uint64(row)] = _look_up(stored, row, feature)
        return
    if len(rows) * _ENTRIES_WORTH_A_LOOKUP > len(column):
        column[:] = stored.usual_bin[feature]
    else:
        for row in rows:
            column[np.uint64(row)] = stored.usual_bin[feature]
    for entry in range(first, stop):
        column[np.uint64(stored.rows[entry])] = stored.codes[entry]


@inlined
def _look_up(stored: Stored, row: int, feature: int) -> int:
    """Return one code, by a binary search of the row's list."""
    low, stop = np.int64(stored.row_starts[row]), np.int64(stored.row_starts[row + 1])
    count = stop - low
    while count > 1:
        half = count >> 1
        low += half * (stored.features[np.uint64(low + half)] <= np.int64(feature))
        count -= half
    is_stored = count and stored.features[low] == np.int64(feature)
    return int64(stored.row_codes[low]) if is_stored else stored.usual_bin[feature]
