"""The score of candidate splits, operation for operation as in the portable engine."""

import numpy as np

from ...trees.state import ENTROPY_STEPS, UNIT, Rules
from ..compiler import inlined
from .workspace import Node, Workspace


@inlined
def _x_log_x(value: float) -> float:
    return value * np.log2(value) if value > 0 else 0.0


@inlined
def _contrast(on_left: int, total: int, left_weight: float, right_weight: float) -> float:
    """In whole units. UNIT is a power of two, so it can wait for the end and change no bit."""
    difference = on_left * right_weight - (total - on_left) * left_weight
    return difference * difference


@inlined
def score_left(rules: Rules, node: Node, work: Workspace) -> float:
    """Of the candidate whose left child has the sums `work.left`."""
    left, on_left = work.left, 0
    for channel in node.weight_channels:
        on_left += left[channel]
    on_right = node.amount - on_left
    if min(on_left, on_right) * UNIT < node.min_weight or (
        rules.min_rows > 1 and min(left[-1], len(node.rows) - left[-1]) < rules.min_rows
    ):
        return -np.inf
    if rules.use_entropy:
        weight = float(node.amount)
        entropy = _x_log_x(on_left / weight) + _x_log_x(on_right / weight)
        for channel in node.channels:
            rest = node.totals[channel] - left[channel]
            entropy -= _x_log_x(left[channel] / weight) + _x_log_x(rest / weight)
        return -np.rint(entropy * ENTROPY_STEPS)
    left_weight, right_weight, score = float(on_left), float(on_right), 0.0
    for channel in node.channels:
        contrast = _contrast(left[channel], node.totals[channel], left_weight, right_weight)
        score += work.emphasis[channel] * contrast
    return score / (left_weight * right_weight) * UNIT**2


@inlined
def best_cut(
    rules: Rules, node: Node, histogram: np.ndarray, bins: np.ndarray, work: Workspace
) -> tuple[int, float]:
    """Cut i adds `bins[: i + 1]` to `work.left`. Returns the first best, and its score."""
    if len(node.channels) == 2 and not rules.use_entropy:
        return _best_cut_of_two(rules, node, histogram, bins, work)
    best, best_score = 0, -np.inf
    for i in range(len(bins)):
        for channel in node.summed_channels:
            work.left[channel] += histogram[bins[i], channel]
        score = score_left(rules, node, work)
        if score > best_score:
            best, best_score = i, score
    return best, best_score


@inlined
def _best_cut_of_two(
    rules: Rules, node: Node, histogram: np.ndarray, bins: np.ndarray, work: Workspace
) -> tuple[int, float]:
    """For two classes or one target. Only the second channel counts, and sums stay in registers."""
    first, second = node.channels[0], node.channels[1]
    as_weight = len(node.weight_channels) - 1  # 1 if the second channel is a class
    in_second, total = work.left[second], node.totals[second]
    on_left, n_left = work.left[first] + as_weight * in_second, work.left[-1]
    is_limited = rules.min_rows > 1 or node.min_weight > 0
    best, best_score = 0, -np.inf
    for i in range(len(bins)):
        sums = histogram[bins[i]]
        in_second += sums[second]
        on_left += sums[first] + as_weight * sums[second]
        left_weight, right_weight = float(on_left), float(node.amount - on_left)
        score = _contrast(in_second, total, left_weight, right_weight) / (
            left_weight * right_weight
        )
        if is_limited:
            n_left += sums[-1]
            if min(left_weight, right_weight) * UNIT < node.min_weight or (
                rules.min_rows > 1 and min(n_left, len(node.rows) - n_left) < rules.min_rows
            ):
                continue
        best = i if score > best_score else best
        best_score = max(best_score, score)
    return best, best_score * UNIT**2
