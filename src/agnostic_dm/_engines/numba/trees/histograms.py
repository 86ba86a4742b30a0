"""Build some features' histograms in one node, and list their occupied bins.

Most nodes have fewer rows than bins. So each occupied bin gets a flag, and only flagged bins are
scanned and cleared. Among very many bins, each *word* of 64 bins gets a flag as well.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...contract.tree_state import Binned, NodeSums
from ..compiler import inlined
from ..intrinsics import prefetch, take_flags
from .rules import LOOK_AHEAD, int64
from .workspace import FLAGS_PER_WORD, Node, Workspace

_TWO_CACHE_LINES = 128
_ONE, _WORD = np.uint64(1), np.uint64(FLAGS_PER_WORD)


@inlined
def add_rows(table: Binned, node_sums: NodeSums, node: Node, count: int, work: Workspace) -> None:
    """Add the node's rows to the histograms of the workspace's first `count` features.

    Each row goes into all of them in turn, so that no addition waits for the one before.
    """
    codes = table.codes
    rows = node.rows
    histograms = work.histograms
    weights = node_sums.amounts[0, node.start :]
    classes = node_sums.classes[node.start :]
    n_channels = len(node.totals)
    for i in range(len(rows)):
        ahead = rows[min(i + LOOK_AHEAD, len(rows) - 1)] * codes.shape[1]
        if codes.shape[1] * codes.itemsize <= _TWO_CACHE_LINES:
            prefetch(codes, ahead)
            prefetch(codes, ahead + codes.shape[1] - 1)
        else:
            for column in range(count):
                prefetch(codes, ahead + int64(work.features[column]))
        row = codes[np.uint64(rows[i])]
        weight = weights[i]
        if len(node_sums.classes):
            channel = classes[i]
            for column in range(count):
                code = np.uint64(row[work.features[column]])
                histograms[column, code, channel] += weight
                work.bin_flags[column, code] = 1
        else:
            first_target = node_sums.amounts[1, np.uint64(node.start + i)]
            for column in range(count):
                code = np.uint64(row[work.features[column]])
                histograms[column, code, 0] += weight
                histograms[column, code, 1] += first_target
                work.bin_flags[column, code] = 1

    for column in range(count):  # Only some fits have further targets, or count rows.
        own_codes = codes[:, work.features[column]]
        histogram = histograms[column]
        for channel in range(2, len(node_sums.amounts)):
            amounts = node_sums.amounts[channel, node.start :]
            for i in range(len(rows)):
                histogram[np.uint64(own_codes[np.uint64(rows[i])]), channel] += amounts[i]
        if histogram.shape[1] > n_channels:
            for row in rows:
                histogram[np.uint64(own_codes[np.uint64(row)]), n_channels] += 1
        flag_words(table, node, column, work)


@inlined
def list_bins(n_bins: int, node: Node, column: int, work: Workspace) -> int:
    """Put the occupied bins in `work.bins`, clear their flags, and return their number."""
    count = np.uint64(0)
    flags = work.bin_flags[column]
    n_words = (n_bins + FLAGS_PER_WORD - 1) // FLAGS_PER_WORD
    for first in range(0, n_words, FLAGS_PER_WORD):
        words = ~np.uint64(0) >> np.uint64(max(0, first + FLAGS_PER_WORD - n_words))
        if _uses_word_flags(n_bins, node):
            words = take_flags(work.word_flags[column], np.uint64(first))
        while words:
            start = (np.uint64(first) + trailing_zeros(words)) * _WORD
            words &= words - _ONE
            bits = take_flags(flags, start)
            while bits:
                work.bins[count] = start + trailing_zeros(bits)
                bits &= bits - _ONE
                count += _ONE
    return int64(count)


@inlined
def clear(histogram: np.ndarray, bins: np.ndarray, channels: np.ndarray) -> None:
    for channel in channels:
        for code in bins:
            histogram[code, channel] = 0


@inlined
def flag_words(table: Binned, node: Node, column: int, work: Workspace) -> None:
    """Flag the words that hold the node's rows, if `list_bins` is going to read those flags."""
    feature = work.features[column]
    if _uses_word_flags(table.n_bins[feature], node):
        for row in node.rows:
            work.word_flags[column, np.uint64(table.codes[np.uint64(row), feature]) // _WORD] = 1


@inlined
def flag_bin(table: Binned, node: Node, code: np.uint64, work: Workspace) -> None:
    """Flag one bin of the workspace's first feature as occupied."""
    work.bin_flags[0, code] = 1
    if _uses_word_flags(table.n_bins[work.features[0]], node):
        work.word_flags[0, code // _WORD] = 1


@inlined
def _uses_word_flags(n_bins: int, node: Node) -> bool:
    """Return whether finding the occupied words from the rows beats reading every word."""
    return n_bins > 256 + FLAGS_PER_WORD // 2 * len(node.rows)
