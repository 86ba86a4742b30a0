"""Find the best split of one feature in one node, by scanning its histogram.

A split is recorded only if it beats the one that is already in its `Slot`. Sums stay in fixed
point, and a *channel* is one of them: a class's weight, the weight, or a target's weighted sum.
"""

from typing import Any

import numpy as np

from ...._arrays import Array
from ...contract.tree_scores import ENTROPY, QUADRATIC, SummedScore
from ...contract.tree_state import MISSING_BIN, MOST_CATEGORIES_FOR_SUBSETS, Binned, NodeSums
from ..compiler import inlined
from .histograms import flag_words
from .rules import (
    IS_QUADRATIC,
    KernelRules,
    beats,
    both_reach,
    category_key,
    compiled,
    drawn_threshold,
    int64,
    is_heavier,
    is_left_of_drawn,
    keeps_order,
    sort_by_mean,
)
from .workspace import DIRECTION, LOWER, NO_ROW, UPPER, Node, Slot, Workspace


@inlined
def scan(
    node: Node, histogram: Array, bins: Array, feature: tuple, work: Workspace, slot: Slot
) -> bool:
    """Record the histogram's best split if it beats the slot's, and return whether it did.

    `bins` are the occupied bins, and `feature` is the table with the feature's index in it. A -1
    ends the slot's list of categories.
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
            cut = _drawn_cut(table, int64(index), node.key, values)
            for code in values[: cut + 1]:
                for channel in node.summed_channels:
                    work.left[channel] += histogram[code, channel]
            score = _score_left(node, work) if cut < len(bins) - 1 - side else -np.inf
        else:  # With missing values on the right, the cut after the last value sets them apart.
            cut, score = _best_cut(node, histogram, values[: len(bins) - 1 - side], work)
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
                categories[n_listed] = category_key(at, int64(bins[i]) - 1)
                n_listed += 1
    else:
        last_left = int64(values[best])
        first_right = int64(values[best + 1]) if best + 1 < len(values) else MISSING_BIN
    if len(categories):
        categories[n_listed] = -1
    out.score[at] = best_score
    out.last_left[at], out.first_right[at] = last_left, first_right
    out.missing_left[at] = missing_left
    out.has_missing[at] = has_missing
    return True


@inlined
def _best_cut(node: Node, histogram: Array, bins: Array, work: Workspace) -> tuple[int, float]:
    """Return the first best cut and its score. Cut i adds `bins[: i + 1]` to `work.left`."""
    if len(node.channels) == 2 and work.rules.score == IS_QUADRATIC and not work.rules.is_bounded:
        return _best_of_two(node, histogram, bins, work)
    best = 0
    best_score = -np.inf
    for i in range(len(bins)):
        for channel in node.summed_channels:
            work.left[channel] += histogram[bins[i], channel]
        score = _score_left(node, work)
        if beats(score, best_score):
            best, best_score = i, score
    return best, best_score


@inlined
def _best_of_two(node: Node, histogram: Array, bins: Array, work: Workspace) -> tuple[int, float]:
    """Do `_best_cut` for two classes or one target.

    Only the second channel counts in the score, so all sums stay in registers.
    """
    first, second = node.channels[0], node.channels[1]
    as_weight = len(node.weight_channels) - 1  # 1 if the second channel is a class
    left = work.left[second]
    total = node.totals[second]
    on_left = work.left[first] + as_weight * left
    n_left = work.left[-1]
    is_limited = work.rules.min_samples_leaf > 1 or node.min_weight > 0
    best = 0
    best_score = -np.inf
    for i in range(len(bins)):
        sums = histogram[bins[i]]
        left += sums[second]
        on_left += sums[first] + as_weight * sums[second]
        w_left, w_right = float(on_left), float(node.amount - on_left)
        term = _quadratic_term(1.0, left, total - left, w_left, w_right, w_left + w_right)
        score = _quadratic_finish(term, w_left, w_right)
        if is_limited:
            n_left += sums[-1]
            if not _is_allowed(work.rules, node, w_left, w_right, n_left):
                continue
        best = i if beats(score, best_score) else best
        best_score = max(best_score, score)
    return best, best_score


@inlined
def _drawn_cut(table: Binned, feature: int, key: int, bins: Array) -> int:
    """Return the cut at a drawn threshold. A category's value is its rank in `bins`."""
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
def _best_subset(node: Node, histogram: Array, bins: Array, work: Workspace) -> tuple[int, float]:
    """Try every subset of the categories, and return the best candidate and its score.

    Candidate s - 1 sends left the bins at the set bits of s. Counting up flips two bits on average,
    so the left sums are updated and not added up again.
    """
    best = 0
    best_score = -np.inf
    for subset in range(1, 1 << (len(bins) - 1)):
        for position in range(len(bins)):
            joins = (subset >> position) & 1
            for channel in node.summed_channels:
                work.left[channel] += (2 * joins - 1) * histogram[bins[position], channel]
            if joins:
                break
        score = _score_left(node, work)
        if beats(score, best_score):
            best = subset - 1
            best_score = score
    return best, best_score


@inlined
def _is_on_left(position: int, candidate: int, by_subsets: bool) -> bool:
    return ((candidate + 1) >> position) & 1 == 1 if by_subsets else position <= candidate


@inlined
def _order_categories(node: Node, histogram: Array, bins: Array, work: Workspace) -> None:
    """Sort `bins` by the categories' means in the node's sort channel."""
    means = work.means
    for i in range(len(bins)):
        amount = 0
        for channel in node.weight_channels:
            amount += histogram[bins[i], channel]
        means[i] = histogram[bins[i], node.sort_channel] / amount
    sort_by_mean(bins, means)


@inlined
def _score_left(node: Node, work: Workspace) -> float:
    """Score the candidate whose left child has the sums `work.left`; -inf if it is not allowed."""
    on_left = 0
    for channel in node.weight_channels:
        on_left += work.left[channel]
    w_left, w_right = float(on_left), float(node.amount - on_left)
    if not _is_allowed(work.rules, node, w_left, w_right, work.left[-1]):
        return -np.inf
    if work.rules.is_bounded:
        v_left = work.left[1] / w_left
        v_right = (node.totals[1] - work.left[1]) / w_right
        limits = work.limits
        if not keeps_order(v_left, v_right, limits[LOWER], limits[UPPER], limits[DIRECTION]):
            return -np.inf
    if work.rules.score == IS_QUADRATIC:
        return _quadratic(node, work, w_left, w_right)
    return _entropy(node, work, w_left, w_right)


@inlined
def _is_allowed(rules: KernelRules, node: Node, w_left: float, w_right: float, n_left: int) -> bool:
    """Return whether both children have enough rows and enough weight."""
    least = rules.min_samples_leaf
    has_rows = least == 1 or both_reach(n_left, len(node.rows) - n_left, least)
    return has_rows and both_reach(w_left, w_right, node.min_weight)


def _for_one_candidate(score: SummedScore) -> Any:
    """Compile a score for the candidate whose left child has the sums `work.left`."""
    start, term, finish = map(compiled, (score.start, score.term, score.finish))

    def of_candidate(node: Node, work: Workspace, w_left: float, w_right: float) -> float:
        w = float(node.amount)
        total = start(w_left, w_right, w)
        for channel in node.channels:
            left = work.left[channel]
            right = node.totals[channel] - left
            total += term(work.channel_weights[channel], left, right, w_left, w_right, w)
        return finish(total, w_left, w_right)

    return inlined(of_candidate)


_quadratic, _entropy = map(_for_one_candidate, (QUADRATIC, ENTROPY))
_quadratic_term, _quadratic_finish = compiled(QUADRATIC.term), compiled(QUADRATIC.finish)

# Among many classes, a sweep over the rows in the order of their bins replaces the histogram.
_LEAST_CLASSES_FOR_SWEEP = 4
_MOST_BINS_WITHOUT_SWEEP = 32  # So short a histogram is scanned faster, however few the rows.
_EPSILON = 2.0**-52


@inlined
def sweep_pays(table: Binned, node: Node, work: Workspace) -> bool:
    """Return whether the node has so many classes and so few rows that a sweep beats histograms."""
    n_classes = len(node.weight_channels)
    is_short = 2 * len(node.rows) < n_classes * (table.width - _MOST_BINS_WITHOUT_SWEEP)
    return work.rules.score == IS_QUADRATIC and n_classes >= _LEAST_CLASSES_FOR_SWEEP and is_short


@inlined
def chain_rows(table: Binned, node: Node, column: int, work: Workspace) -> bool:
    """Link the rows of each bin and flag the bins. Decline nominal or missing values with False."""
    feature = work.features[column]
    if table.is_nominal[feature]:
        return False
    codes = table.codes[:, feature]
    flags = work.bin_flags[column]
    for i in range(len(node.rows)):
        code = np.uint64(codes[np.uint64(node.rows[i])])
        work.next_row[i] = work.first_row[code]
        work.first_row[code] = i
        flags[code] = 1
    if not flags[MISSING_BIN]:
        flag_words(table, node, column, work)
        return True
    for row in node.rows:
        work.first_row[codes[row]] = NO_ROW
    return False


@inlined
def sweep(node_sums: NodeSums, node: Node, bins: Array, work: Workspace, slot: Slot) -> bool:
    """Do what `scan` does, from the rows that `chain_rows` linked, and unlink them.

    A histogram costs every class at every cut. But with l and t the class weights of the left child
    and of the node, the quadratic score's sum is

        sum (l w - t w_left)²  =  w² sum l²  -  2 w w_left sum l t  +  w_left² sum t²,

    and a row that moves left changes one term of each sum. That form cancels, so it only bounds the
    score. The few cuts that it cannot rule out get their true score, and the tree stays the same.
    """
    out, at, categories = slot
    last, least = _bound_cuts(node_sums, node, bins, work, out.score[at])
    best = -1
    _clear_left(node, work)
    for cut in range(last + 1):
        i = work.first_row[bins[cut]]
        while i != NO_ROW:
            position = np.uint64(node.start + i)
            work.left[node_sums.classes[position]] += node_sums.amounts[0, position]
            work.left[-1] += 1
            i = work.next_row[np.uint64(i)]
        score = _score_left(node, work) if work.upper_bounds[cut] >= least else -np.inf
        if beats(score, out.score[at]):
            best = cut
            out.score[at] = score
            for channel in node.channels:
                out.left[channel, at] = work.left[channel]
    for code in bins:
        work.first_row[code] = NO_ROW
    if best < 0:
        return False

    on_left = 0
    for channel in node.channels:
        on_left += out.left[channel, at]
    out.last_left[at] = bins[best]
    out.first_right[at] = bins[best + 1]
    out.missing_left[at] = is_heavier(on_left, node.amount)
    out.has_missing[at] = False
    if len(categories):
        categories[0] = -1
    return True


@inlined
def _bound_cuts(
    node_sums: NodeSums, node: Node, bins: Array, work: Workspace, least: float
) -> tuple[int, float]:
    """Fill `work.upper_bounds`. Return the last cut that may win, and a floor on the best score."""
    factors = work.channel_weights
    w = float(node.amount)
    total_squares = 0.0
    for channel in node.channels:
        total_squares += factors[channel] * float(node.totals[channel]) ** 2
    error = 4 * _EPSILON * (len(node.rows) + len(node.channels) + 8)

    _clear_left(node, work)
    left_squares = products = 0.0
    on_left = n_left = int64(0)
    for cut in range(len(bins) - 1):
        i = work.first_row[bins[cut]]
        while i != NO_ROW:
            position = np.uint64(node.start + i)
            channel, amount = node_sums.classes[position], node_sums.amounts[0, position]
            weighted = factors[channel] * amount
            left_squares += weighted * (2 * work.left[channel] + amount)
            products += weighted * node.totals[channel]
            work.left[channel] += amount
            on_left += amount
            n_left += 1
            i = work.next_row[np.uint64(i)]
        w_left, w_right = float(on_left), float(node.amount - on_left)
        work.upper_bounds[cut] = np.nan
        if _is_allowed(work.rules, node, w_left, w_right, n_left):
            squares = w * w * left_squares + w_left * w_left * total_squares
            estimate = squares - 2 * w * w_left * products
            scale = 1 / (w_left * w_right)
            work.upper_bounds[cut] = (estimate + 2 * error * squares) * scale
            least = max(least, (estimate - 2 * error * squares) * scale)

    last = len(bins) - 2
    while last >= 0 and not work.upper_bounds[last] >= least:
        last -= 1
    return last, least


@inlined
def _clear_left(node: Node, work: Workspace) -> None:
    work.left[-1] = 0
    for channel in node.channels:
        work.left[channel] = 0
