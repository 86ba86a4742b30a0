"""One feature's histogram in one node, and the list of its occupied bins."""

import numpy as np

from ...trees.state import Search
from ..compiler import inlined
from .loops import lowest_bit
from .workspace import Workspace

# The first feature fetches these rows of the table; the others find them in the nearest cache.
_ROWS_PER_GATHER = 256
_ONE, _SIX, _LOW_SIX = np.uint64(1), np.uint64(6), np.uint64(63)


@inlined
def gather_columns(codes: np.ndarray, rows: np.ndarray, n_features: int, work: Workspace) -> None:
    for start in range(0, len(rows), _ROWS_PER_GATHER):
        block = rows[start : start + _ROWS_PER_GATHER]
        for slot in range(n_features):
            feature, column = np.uint64(work.features[slot]), work.columns[slot, start:]
            for i in range(len(block)):
                column[i] = codes[np.uint64(block[i]), feature]


@inlined
def add_rows(search: Search, start: int, column: np.ndarray, work: Workspace) -> None:
    tally, histogram = search.tally, work.histogram
    if len(tally.classes):
        classes, weights = tally.classes[start:], tally.amounts[0, start:]
        for i in range(len(column)):
            histogram[classes[i], np.uint64(column[i])] += weights[i]
    else:
        for channel in range(len(tally.amounts)):
            sums, amounts = histogram[channel], tally.amounts[channel, start:]
            for i in range(len(column)):
                sums[np.uint64(column[i])] += amounts[i]
    if search.rules.min_rows > 1:
        counts = histogram[-1]
        for i in range(len(column)):
            counts[np.uint64(column[i])] += 1


@inlined
def list_filled_bins(n_bins: int, weight_channels: np.ndarray, work: Workspace) -> np.int64:
    """For a node with more rows than bins: look at every bin."""
    weights = work.left_amount
    for code in range(n_bins):
        weights[code] = 0
    for channel in weight_channels:
        for code in range(n_bins):
            weights[code] |= work.histogram[channel, code]
    count = np.uint64(0)
    for code in range(n_bins):
        work.bins[count] = code
        count += np.uint64(weights[code] != 0)
    return np.int64(count)


@inlined
def list_visited_bins(n_bins: int, column: np.ndarray, work: Workspace) -> np.int64:
    """For a node with fewer rows than bins: mark the rows' bins in a bit mask, and read it back."""
    bin_marks, word_marks = work.bin_marks, work.word_marks
    for i in range(len(column)):
        code = np.uint64(column[i])
        bin_marks[code >> _SIX] |= _ONE << (code & _LOW_SIX)
    if n_bins <= 256:
        word_marks[0] = 0b1111
    else:
        for i in range(len(column)):
            word = np.uint64(column[i]) >> _SIX
            word_marks[word >> _SIX] |= _ONE << (word & _LOW_SIX)

    count = np.uint64(0)
    for group in range(n_bins // 64**2 + 1):
        words, word_marks[group] = word_marks[group], 0
        while words:
            word = np.uint64(group) << _SIX | lowest_bit(words)
            words &= words - _ONE
            bits, bin_marks[word] = bin_marks[word], 0
            while bits:
                work.bins[count] = word << _SIX | lowest_bit(bits)
                bits &= bits - _ONE
                count += _ONE
    return np.int64(count)


@inlined
def accumulate(bins: np.ndarray, channels: np.ndarray, work: Workspace) -> None:
    """Candidate i sends `bins[: i + 1]` left."""
    for channel in channels:
        sums, left, running = work.histogram[channel], work.left[channel], 0
        for i in range(len(bins)):
            running += sums[bins[i]]
            left[i] = running


@inlined
def clear(bins: np.ndarray, channels: np.ndarray, work: Workspace) -> None:
    for channel in channels:
        for code in bins:
            work.histogram[channel, code] = 0
