"""A sparse feature's histogram from its stored rows. The others all lie in its usual bin."""

import numpy as np

from ...contract.trees.state import NOT_STORED, Binned, NodeSums
from ..compiler import inlined
from .histograms import flag_bin
from .workspace import Node, Workspace


@inlined
def note_positions(node: Node, work: Workspace) -> None:
    for i in range(len(node.rows)):
        work.positions[np.uint64(node.rows[i])] = i


@inlined
def stored_rows_pay(table: Binned, node: Node, feature: int) -> bool:
    starts = table.stored.starts[feature:]
    return table.stored.usual_bin[feature] != NOT_STORED and starts[1] - starts[0] < len(node.rows)


@inlined
def add_stored_rows(table: Binned, node_sums: NodeSums, node: Node, work: Workspace) -> None:
    """For the workspace's first feature. Each stored row of the node leaves the usual bin."""
    feature, histogram = work.features[0], work.histograms[0]
    usual, starts = table.stored.usual_bin[feature], table.stored.starts[feature:]
    n_usual = len(node.rows)
    for channel in node.channels:
        histogram[usual, channel] = node.totals[channel]
    for row in table.stored.rows[starts[0] : starts[1]]:
        i = work.positions[np.uint64(row)]  # It may be left from another node.
        if i >= len(node.rows) or node.rows[i] != row or table.codes[row, feature] == usual:
            continue
        code = table.codes[row, feature]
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
