"""The scores of a histogram's candidate splits. Sums stay in whole units."""

from typing import Any

import numpy as np

from ...._arrays import Array
from ...contract.trees.scores import ENTROPY, QUADRATIC, SummedScore
from ...contract.trees.state import UNIT
from ..compiler import inlined
from .rules import (
    IS_NEWTON,
    IS_QUADRATIC,
    KernelRules,
    beats,
    both_reach,
    clipped,
    compiled,
    keeps_order,
    newton_score,
    node_value,
)
from .workspace import DIRECTION, LOWER, UPPER, Node, Workspace


def _for_one_candidate(score: SummedScore) -> Any:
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


@inlined
def is_allowed(rules: KernelRules, node: Node, w_left: float, w_right: float, n_left: int) -> bool:
    least = rules.min_samples_leaf
    has_rows = least == 1 or both_reach(n_left, len(node.rows) - n_left, least)
    return has_rows and both_reach(w_left, w_right, node.min_weight)


@inlined
def score_left(node: Node, work: Workspace) -> float:
    """Of the candidate whose left child has the sums `work.left`."""
    on_left = 0
    for channel in node.weight_channels:
        on_left += work.left[channel]
    w_left, w_right = float(on_left), float(node.amount - on_left)
    if not is_allowed(work.rules, node, w_left, w_right, work.left[-1]):
        return -np.inf
    if work.rules.is_bounded:
        v_left = node_value(work.left[1], w_left, 0.0)
        v_right = node_value(node.totals[1] - work.left[1], w_right, 0.0)
        limits = work.limits
        if not keeps_order(v_left, v_right, limits[LOWER], limits[UPPER], limits[DIRECTION]):
            return -np.inf
    if work.rules.score == IS_QUADRATIC:
        return _quadratic(node, work, w_left, w_right)
    return _entropy(node, work, w_left, w_right)


@inlined
def best_cut(node: Node, histogram: Array, bins: Array, work: Workspace) -> tuple[int, float]:
    """Cut i adds `bins[: i + 1]` to `work.left`. Returns the first best, and its score."""
    if work.rules.score == IS_NEWTON:
        return _best_newton_cut(node, histogram, bins, work)
    if len(node.channels) == 2 and work.rules.score == IS_QUADRATIC and not work.rules.is_bounded:
        return _best_of_two(node, histogram, bins, work)
    best = 0
    best_score = -np.inf
    for i in range(len(bins)):
        for channel in node.summed_channels:
            work.left[channel] += histogram[bins[i], channel]
        score = score_left(node, work)
        if beats(score, best_score):
            best, best_score = i, score
    return best, best_score


@inlined
def _best_of_two(node: Node, histogram: Array, bins: Array, work: Workspace) -> tuple[int, float]:
    """For two classes or one target. Only the second channel counts, and sums stay in registers."""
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
            if not is_allowed(work.rules, node, w_left, w_right, n_left):
                continue
        best = i if beats(score, best_score) else best
        best_score = max(best_score, score)
    return best, best_score


@inlined
def _best_newton_cut(
    node: Node, histogram: Array, bins: Array, work: Workspace
) -> tuple[int, float]:
    """The running sums come first, so that the divisions can be done in vectors.

    Floats hold all these sums exactly.
    """
    weights, totals = work.running[0], work.running[1]
    on_left, left, n_left = work.left[0], work.left[1], work.left[-1]
    least_rows = work.rules.min_samples_leaf
    for i in range(len(bins)):
        sums = histogram[bins[i]]
        on_left += sums[0]
        left += sums[1]
        n_left += sums[-1]
        has_rows = (least_rows == 1) | both_reach(n_left, len(node.rows) - n_left, least_rows)
        weights[i], totals[i] = on_left * has_rows, left

    lower, upper, direction = work.limits[LOWER], work.limits[UPPER], work.limits[DIRECTION]
    penalty, least_weight = work.rules.penalty / UNIT, max(node.min_weight, 1.0)
    weight, total = float(node.amount), float(node.totals[1])
    scores = work.upper_bounds
    for i in range(len(bins)):
        v_left = clipped(node_value(totals[i], weights[i], penalty), lower, upper)
        v_right = clipped(node_value(total - totals[i], weight - weights[i], penalty), lower, upper)
        allowed = both_reach(weights[i], weight - weights[i], least_weight)
        allowed &= keeps_order(v_left, v_right, lower, upper, direction)
        score = newton_score(totals[i], total - totals[i], v_left, v_right) * UNIT
        scores[i] = score if allowed else -np.inf

    best = 0
    best_score = -np.inf
    for i in range(len(bins)):
        best = i if beats(scores[i], best_score) else best
        best_score = max(best_score, scores[i])
    return best, best_score
