"""The best split of one histogram. It is recorded only if it beats the one in its slot."""

import numpy as np

from ...._arrays import Array
from ...contract.trees.state import MISSING_BIN, MOST_CATEGORIES_FOR_SUBSETS, Binned
from ..compiler import inlined
from .loops import whole
from .rules import beats, category_key, drawn_threshold, is_heavier, is_left_of_drawn
from .scores import best_cut, score_left
from .workspace import Node, Slot, Workspace


@inlined
def scan(
    node: Node, histogram: Array, bins: Array, feature: tuple, work: Workspace, slot: Slot
) -> bool:
    """Returns whether the slot was beaten. A -1 ends its list of categories.

    `feature` is the table and a position in it.
    """
    table, index = feature
    is_nominal = table.is_nominal[index]
    out, at, categories = slot
    rules = work.rules
    has_missing = bins[0] == MISSING_BIN
    by_subsets = is_nominal and rules.use_subsets and len(bins) <= MOST_CATEGORIES_FOR_SUBSETS
    if is_nominal and not by_subsets:
        _order_categories(node, histogram, bins, work)
    # Missing values are a category like any other, but have no place among ordered values.
    apart = has_missing and not is_nominal
    values = bins[1:] if apart else bins
    best = -1
    best_score = out.score[at]
    missing_left = False
    for side in range(1 + apart):
        work.left[-1] = 0
        for channel in node.summed_channels:
            work.left[channel] = side * histogram[MISSING_BIN, channel]
        if by_subsets:
            cut, score = _best_subset(node, histogram, bins, work)
        elif rules.is_random:
            cut = _drawn_cut(table, whole(index), node.key, values)
            for code in values[: cut + 1]:
                for channel in node.summed_channels:
                    work.left[channel] += histogram[code, channel]
            score = score_left(node, work) if cut < len(bins) - 1 - side else -np.inf
        else:  # With missing values on the right, the cut after the last value sets them apart.
            cut, score = best_cut(node, histogram, values[: len(bins) - 1 - side], work)
        # The sides are scanned in turn, so the second may find a cut that comes earlier.
        if not beats(best_score, score) if cut < best else beats(score, best_score):
            best, best_score = cut, score
            missing_left = side == 1
    if best < 0:
        return False

    on_left = 0
    for channel in node.channels:
        total = missing_left * histogram[MISSING_BIN, channel]
        for i in range(len(values) if by_subsets else best + 1):
            total += histogram[values[i], channel] * _is_on_left(i, best, by_subsets)
        out.left[channel, at] = total
        on_left += total * (channel < np.uint64(rules.n_weight_channels))
    if not has_missing:
        missing_left = is_heavier(on_left, node.amount)
    last_left = first_right = n_listed = 0
    if is_nominal:
        for i in range(len(bins)):
            if bins[i] == MISSING_BIN:
                missing_left = _is_on_left(i, best, by_subsets)
        for i in range(len(bins)):
            if _is_on_left(i, best, by_subsets) != missing_left:
                categories[n_listed] = category_key(at, whole(bins[i]) - 1)
                n_listed += 1
    else:
        last_left = whole(values[best])
        first_right = whole(values[best + 1]) if best + 1 < len(values) else MISSING_BIN
    if len(categories):
        categories[n_listed] = -1
    out.score[at] = best_score
    out.last_left[at], out.first_right[at] = last_left, first_right
    out.missing_left[at] = missing_left
    out.has_missing[at] = has_missing
    return True


@inlined
def _drawn_cut(table: Binned, feature: int, key: int, bins: Array) -> int:
    """Categories count as their places in the order."""
    lows, is_nominal = table.lows[table.first_bins[feature] :], table.is_nominal[feature]
    least = 0.0 if is_nominal else lows[bins[0]]
    greatest = len(bins) - 1.0 if is_nominal else lows[bins[-1]]
    threshold = drawn_threshold(key, feature, least, greatest)
    n_left = 0
    for i in range(len(bins)):
        value = float(i) if is_nominal else lows[bins[i]]
        n_left += is_left_of_drawn(value, threshold, least, greatest)
    return n_left - 1


@inlined
def _is_on_left(position: int, candidate: int, by_subsets: bool) -> bool:
    return ((candidate + 1) >> position) & 1 == 1 if by_subsets else position <= candidate


@inlined
def _best_subset(node: Node, histogram: Array, bins: Array, work: Workspace) -> tuple[int, float]:
    """Candidate s - 1 sends left the bins at the set bits of s. Counting flips two on average."""
    best = 0
    best_score = -np.inf
    for subset in range(1, 1 << (len(bins) - 1)):
        for position in range(len(bins)):
            joins = (subset >> position) & 1
            for channel in node.summed_channels:
                work.left[channel] += (2 * joins - 1) * histogram[bins[position], channel]
            if joins:
                break
        score = score_left(node, work)
        if beats(score, best_score):
            best = subset - 1
            best_score = score
    return best, best_score


@inlined
def _order_categories(node: Node, histogram: Array, bins: Array, work: Workspace) -> None:
    """Shell's sort by (mean, bin): it needs no memory, and most nodes have few categories."""
    means = work.means
    for i in range(len(bins)):
        amount = 0
        for channel in node.weight_channels:
            amount += histogram[bins[i], channel]
        means[i] = histogram[bins[i], node.sort_channel] / amount
    gap = len(bins)
    while gap > 1:
        gap = 1 if gap < 10 else (gap * 5 // 11) | 1
        for i in range(gap, len(bins)):
            mean, code = means[i], bins[i]
            to = i
            while to >= gap and (means[to - gap], bins[to - gap]) > (mean, code):
                means[to], bins[to] = means[to - gap], bins[to - gap]
                to -= gap
            means[to], bins[to] = mean, code
