"""The best split of one histogram. It is recorded only if it beats the one in its slot."""

import numpy as np

from ...trees.state import (
    LEVEL_BITS,
    MISSING_BIN,
    MOST_LEVELS_FOR_SUBSETS,
    UNIT,
    Search,
    Splits,
)
from ..compiler import inlined
from .histograms import accumulate
from .loops import lowest_bit
from .scores import Node, best_candidate
from .workspace import Workspace


@inlined
def _record_left(node: Node, candidate: int, work: Workspace, out: Splits, slot: int) -> bool:
    """Returns whether the left child is the larger one."""
    for channel in node.channels:
        out.left[channel, slot] = work.left[channel, candidate]
    return 2 * work.left_amount[candidate] > node.amount


@inlined
def scan_ordered(
    search: Search, node: Node, bins: np.ndarray, work: Workspace, out: Splits, slot: int
) -> bool:
    has_missing = bins[0] == MISSING_BIN
    values = bins[1:] if has_missing else bins
    accumulate(values, node.summed_channels, work)
    best_cut, improved = -1, False
    for missing_left in range(1 + has_missing):
        if missing_left:
            for channel in node.summed_channels:
                for i in range(len(values)):
                    work.left[channel, i] += work.histogram[channel, MISSING_BIN]
        # With missing values on the right, the cut after the last value sets them apart.
        cut, score = best_candidate(search, node, len(bins) - 1 - missing_left, work)
        if score > out.score[slot] or (score == out.score[slot] and cut < best_cut):
            best_cut, improved = cut, True
            left_is_larger = _record_left(node, cut, work, out, slot)
            out.score[slot], out.has_missing[slot] = score, has_missing
            out.missing_left[slot] = missing_left == 1 if has_missing else left_is_larger
            out.last_left[slot] = values[cut]
            out.first_right[slot] = (
                np.int64(values[cut + 1]) if cut + 1 < len(values) else MISSING_BIN
            )
    return improved


@inlined
def scan_nominal(
    search: Search,
    node: Node,
    bins: np.ndarray,
    work: Workspace,
    out: Splits,
    slot: int,
    levels: np.ndarray,
) -> bool:
    has_missing = bins[0] == MISSING_BIN
    by_subsets = search.rules.use_subsets and len(bins) <= MOST_LEVELS_FOR_SUBSETS
    if by_subsets:
        count = (1 << (len(bins) - 1)) - 1
        _sum_subsets(bins, count, node.summed_channels, work)
    else:
        count = len(bins) - 1
        _order_levels(search, node, bins, work)
        accumulate(bins, node.summed_channels, work)
    best, score = best_candidate(search, node, count, work)
    if score <= out.score[slot]:
        return False

    missing_left = _record_left(node, best, work, out, slot)
    for i in range(len(bins)):
        if bins[i] == MISSING_BIN:
            missing_left = _goes_left(i, best, by_subsets)
    n_listed = 0
    for i in range(len(bins)):
        if _goes_left(i, best, by_subsets) != missing_left:
            levels[n_listed] = slot << LEVEL_BITS | (np.int64(bins[i]) - 1)
            n_listed += 1
    levels[n_listed] = -1
    out.score[slot], out.last_left[slot], out.first_right[slot] = score, 0, 0
    out.missing_left[slot], out.has_missing[slot] = missing_left, has_missing
    return True


@inlined
def _goes_left(position: int, candidate: int, by_subsets: bool) -> bool:
    return ((candidate + 1) >> position) & 1 == 1 if by_subsets else position <= candidate


@inlined
def _sum_subsets(bins: np.ndarray, count: int, channels: np.ndarray, work: Workspace) -> None:
    """Candidate s - 1 sends left the bins at the set bits of s."""
    for channel in channels:
        sums, left = work.histogram[channel], work.left[channel]
        for subset in range(1, count + 1):
            others = subset & (subset - 1)
            lowest = sums[bins[lowest_bit(np.uint64(subset))]]
            left[subset - 1] = lowest + (left[others - 1] if others else 0)


@inlined
def _order_levels(search: Search, node: Node, bins: np.ndarray, work: Workspace) -> None:
    """Shell's sort by (mean, bin): it needs no memory, and most nodes have few levels."""
    means = work.means
    for i in range(len(bins)):
        amount = 0
        for channel in node.weight_channels:
            amount += work.histogram[channel, bins[i]]
        means[i] = work.histogram[search.lead[node.id], bins[i]] * UNIT / (amount * UNIT)
    gap = len(bins)
    while gap > 1:
        gap = 1 if gap < 10 else (gap * 5 // 11) | 1
        for i in range(gap, len(bins)):
            mean, code, to = means[i], bins[i], i
            while to >= gap and (means[to - gap], bins[to - gap]) > (mean, code):
                means[to], bins[to] = means[to - gap], bins[to - gap]
                to -= gap
            means[to], bins[to] = mean, code
