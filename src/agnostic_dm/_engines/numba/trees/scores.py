"""The score of candidate splits, operation for operation as in the portable engine."""

from typing import NamedTuple

import numpy as np

from ...trees.state import ENTROPY_STEPS, UNIT, Search
from ..compiler import inlined
from .workspace import Workspace


class Node(NamedTuple):
    id: int
    start: int  # in the frontier's rows
    size: int
    amount: int  # its weight in fixed point
    # A class that the node lacks would add exactly 0 to every score, so it is left out of these.
    weight_channels: np.ndarray
    channels: np.ndarray  # the weight channels and the targets'
    summed_channels: np.ndarray  # those, and the count of rows if a minimum is set


@inlined
def describe_node(search: Search, node: int, work: Workspace) -> Node:
    totals, channels = search.tally.totals, work.channels
    n_weights, amount = 0, 0
    for channel in range(search.rules.n_weight_channels):
        channels[n_weights] = channel
        n_weights += totals[channel, node] > 0
        amount += totals[channel, node]
    count = n_weights
    for channel in range(search.rules.n_weight_channels, len(totals) + 1):
        channels[count] = channel
        count += 1
    start, stop = search.frontier.bounds[node], search.frontier.bounds[node + 1]
    summed = channels[: count - (search.rules.min_rows == 1)]
    return Node(
        node, start, stop - start, amount, channels[:n_weights], channels[: count - 1], summed
    )


@inlined
def _x_log_x(value: float) -> float:
    return value * np.log2(value) if value > 0 else 0.0


@inlined
def best_candidate(search: Search, node: Node, count: int, work: Workspace) -> tuple[int, float]:
    """The first best of the `count` candidates in `work.left`, and its score."""
    left_amount, scores, amount = work.left_amount, work.scores, node.amount
    for i in range(count):
        left_amount[i], scores[i] = 0, 0.0
    for channel in node.weight_channels:
        left = work.left[channel]
        for i in range(count):
            left_amount[i] += left[i]

    if search.rules.use_entropy:
        _score_by_entropy(search, node, count, work)
    else:
        for channel in node.channels:
            emphasis = search.emphasis[channel, node.id]
            if emphasis == 0:
                continue
            left, total = work.left[channel], search.tally.totals[channel, node.id]
            for i in range(count):
                left_weight, right_weight = left_amount[i] * UNIT, (amount - left_amount[i]) * UNIT
                difference = left[i] * UNIT * right_weight - (total - left[i]) * UNIT * left_weight
                scores[i] += emphasis * (difference * difference)
        for i in range(count):
            scores[i] /= (left_amount[i] * UNIT) * ((amount - left_amount[i]) * UNIT)

    min_weight, min_rows = search.min_weight[node.id], search.rules.min_rows
    if min_weight > 0:
        for i in range(count):
            if min(left_amount[i], amount - left_amount[i]) * UNIT < min_weight:
                scores[i] = -np.inf
    if min_rows > 1:
        left_rows = work.left[-1]
        for i in range(count):
            if min(left_rows[i], node.size - left_rows[i]) < min_rows:
                scores[i] = -np.inf
    best, best_score = 0, -np.inf
    for i in range(count):
        if scores[i] > best_score:
            best, best_score = i, scores[i]
    return best, best_score


@inlined
def _score_by_entropy(search: Search, node: Node, count: int, work: Workspace) -> None:
    weight = node.amount * UNIT
    for i in range(count):
        on_left, on_right = work.left_amount[i], node.amount - work.left_amount[i]
        entropy = _x_log_x(on_left * UNIT / weight) + _x_log_x(on_right * UNIT / weight)
        for channel in node.channels:
            on_left = work.left[channel, i]
            on_right = search.tally.totals[channel, node.id] - on_left
            entropy -= _x_log_x(on_left * UNIT / weight) + _x_log_x(on_right * UNIT / weight)
        work.scores[i] = -np.rint(entropy * ENTROPY_STEPS)
