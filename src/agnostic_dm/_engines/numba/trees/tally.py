"""A frontier's weights and targets in fixed point, and their sums by node."""

import numpy as np

from ...._threads import thread_map
from ... import Engine
from ...trees.state import FULL_SCALE, Frontier, Tally, Targets
from ..compiler import inlined, kernel
from .loops import bits_float, float_bits, thread_spans

_SMALLEST_NORMAL = 2.0**-1022
_EXPONENT = 0x7FF << 52


def empty_tally(targets: Targets, n_positions: int, n_nodes: int) -> Tally:
    n_targets = len(targets.numbers)
    return Tally(
        amounts=np.empty((1 + n_targets, n_positions), np.int64),
        classes=np.empty(n_positions if targets.n_classes else 0, np.uint32),
        totals=np.zeros((targets.n_channels, n_nodes), np.int64),
        squares=np.empty((n_targets, n_nodes), np.int64),
        weight_scale=np.empty(n_nodes),
        origin=np.empty((n_targets, n_nodes)),
        spread=np.ones(n_nodes),
    )


def tally(engine: Engine, targets: Targets, frontier: Frontier) -> Tally:
    result = empty_tally(targets, len(frontier.rows), len(frontier.keys))
    thread_map(
        lambda span: _tally(targets, frontier, span.start, span.stop, result),
        thread_spans(engine, np.diff(frontier.bounds)),
        engine.n_threads,
    )
    return result


@inlined
def _power_of_two_floor(value: float) -> float:
    return bits_float(float_bits(max(value, _SMALLEST_NORMAL)) & _EXPONENT)


@kernel
def _tally(targets: Targets, frontier: Frontier, first: int, last: int, out: Tally) -> None:
    for node in range(first, last):
        start, stop = frontier.bounds[node], frontier.bounds[node + 1]
        tally_node(
            targets, frontier.rows[start:stop], frontier.weights[start:stop], node, start, out
        )


@inlined
def tally_node(
    targets: Targets, rows: np.ndarray, weights: np.ndarray, node: int, start: int, out: Tally
) -> None:
    amounts, top = out.amounts[0, start:], 0
    for i in range(len(rows)):  # Positive floats are ordered like their bits, which vectorise.
        top = max(top, float_bits(weights[i]))
    heaviest, size = _power_of_two_floor(bits_float(top)), _power_of_two_floor(float(len(rows)))
    out.weight_scale[node] = heaviest * size
    shrink, stretch = 1 / heaviest, FULL_SCALE / size
    total = 0
    for i in range(len(rows)):
        amounts[i] = max(np.int64(np.rint(weights[i] * shrink * stretch)), 1)
        total += amounts[i]

    if not targets.n_classes:
        out.totals[0, node] = total
        _tally_numbers(targets.numbers, rows, node, start, out)
        return
    classes, second = out.classes[start:], 0
    for i in range(len(rows)):
        label = targets.classes[np.uint64(rows[i])]
        classes[i] = label
        second += label * amounts[i]
    if targets.n_classes == 2:  # No sum in memory, where each addition would wait for the last.
        out.totals[0, node], out.totals[1, node] = total - second, second
    else:
        for i in range(len(rows)):
            out.totals[classes[i], node] += amounts[i]


@inlined
def _tally_numbers(
    numbers: np.ndarray, rows: np.ndarray, node: int, start: int, out: Tally
) -> None:
    widest = 0.0
    for target in range(len(numbers)):
        least, greatest = np.inf, -np.inf
        for row in rows:
            value = numbers[target, np.uint64(row)]
            least, greatest = min(least, value), max(greatest, value)
        out.origin[target, node], widest = least, max(widest, greatest - least)
    out.spread[node] = _power_of_two_floor(widest)

    shrink, weights = 1 / out.spread[node], out.amounts[0, start:]
    for target in range(len(numbers)):
        amounts, origin = out.amounts[1 + target, start:], out.origin[target, node]
        total, squares = np.int64(0), np.int64(0)
        for i in range(len(rows)):
            scaled = (numbers[target, np.uint64(rows[i])] - origin) * shrink
            amounts[i] = np.int64(np.rint(weights[i] * scaled))
            total += amounts[i]
            squares += np.int64(np.rint(weights[i] * scaled * scaled))
        out.totals[1 + target, node], out.squares[target, node] = total, squares
