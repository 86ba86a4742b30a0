"""The best cut of a feature among many classes, from a sweep over the rows in the order of bins.

A histogram costs every class at every cut. But with l and t the class weights of the left child and
of the node, the quadratic score's sum is

    sum (l w - t w_left)²  =  w² sum l²  -  2 w w_left sum l t  +  w_left² sum t²,

and a row that moves left changes one term of each sum. That form cancels, so it only bounds the
score. The few cuts that it cannot rule out get their true one, and the tree stays the same.
"""

import numpy as np

from ...._arrays import Array
from ...contract.trees.state import MISSING_BIN, Binned, NodeSums
from ..compiler import inlined
from .histograms import flag_words
from .loops import whole
from .rules import IS_QUADRATIC, beats, is_heavier
from .scores import is_allowed, score_left
from .workspace import NO_ROW, Node, Slot, Workspace

_LEAST_CLASSES = 4
_EPSILON = 2.0**-52


@inlined
def sweep_pays(table: Binned, node: Node, work: Workspace) -> bool:
    n_classes = len(node.weight_channels)
    is_short = 2 * len(node.rows) < n_classes * table.width
    return work.rules.score == IS_QUADRATIC and n_classes >= _LEAST_CLASSES and is_short


@inlined
def chain_rows(table: Binned, node: Node, column: int, work: Workspace) -> bool:
    """Link the rows of each bin, and flag the bins. Returns whether all of them are ordered."""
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
    """As `scan`, on chained rows. It unlinks them."""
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
        score = score_left(node, work) if work.upper_bounds[cut] >= least else -np.inf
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
    """Fill `work.upper_bounds`. Returns the last cut that may win, and a floor of the best."""
    factors = work.channel_weights
    w = float(node.amount)
    total_squares = 0.0
    for channel in node.channels:
        total_squares += factors[channel] * float(node.totals[channel]) ** 2
    error = 4 * _EPSILON * (len(node.rows) + len(node.channels) + 8)

    _clear_left(node, work)
    left_squares = products = 0.0
    on_left = n_left = whole(0)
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
        if is_allowed(work.rules, node, w_left, w_right, n_left):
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
