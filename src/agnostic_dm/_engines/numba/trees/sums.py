"""Put weights, targets and gradients in fixed point; and compile boosting's `exp` and `log`.

A value in fixed point is an int64 *amount*, so that sums are exact in any order. All scales are
powers of two.
"""

from typing import Any

import numpy as np

from ...._arrays import Array
from ...._runtime.threads import thread_map
from ...contract import elementary
from ...contract.tree_state import FULL_SCALE, Frontier, NodeSums, Targets
from ...contract.tree_sums import gradient_unit, hessian_unit
from ...contract.tuning import Resources, rebound
from ..compiler import inlined, kernel, read_only
from .rules import bits_float, clipped, float_bits, int64, thread_spans

_SMALLEST_NORMAL = 2.0**-1022
_EXPONENT_MASK = 0x7FF << 52

_BIAS, _MANTISSA_BITS = 1023, 52
# Adding this to a small integer-valued float puts the integer in the low bits, and vectorises.
_SHIFTER = 1.5 * 2.0**52


def sum_nodes(engine: Resources, targets: Targets, frontier: Frontier) -> NodeSums:
    """Put each node's weights and targets in fixed point, and add them up."""
    result = empty_sums(targets, len(frontier.rows), len(frontier.keys))

    def run(span: slice) -> None:
        _sum_nodes(targets, frontier, span.start, span.stop, result)

    thread_map(run, thread_spans(engine, frontier.sizes), engine.n_threads)
    return result


def empty_sums(targets: Targets, n_positions: int, n_nodes: int) -> NodeSums:
    n_targets = len(targets.numbers)
    return NodeSums(
        amounts=np.empty((1 + n_targets, n_positions), np.int64),
        classes=np.empty(n_positions if targets.n_classes else 0, np.uint32),
        totals=np.zeros((targets.n_channels, n_nodes), np.int64),
        squares=np.empty((n_targets, n_nodes), np.int64),
        weight_scale=np.empty(n_nodes),
        origin=np.empty((n_targets, n_nodes)),
        spread=np.empty((n_targets, n_nodes)),
    )


@kernel
def _sum_nodes(targets: Targets, frontier: Frontier, first: int, last: int, out: NodeSums) -> None:
    for node in range(first, last):
        start, stop = frontier.bounds[node], frontier.bounds[node + 1]
        sum_node(targets, frontier.rows[start:stop], frontier.weights[start:stop], node, start, out)


@inlined
def sum_node(
    targets: Targets, rows: Array, weights: Array, node: int, start: int, out: NodeSums
) -> None:
    """Fill column `node` of `out`, and its rows' amounts from position `start` on."""
    amounts = out.amounts[0, start:]
    top = 0
    for i in range(len(rows)):  # Positive floats are ordered like their bits, which vectorise.
        top = max(top, float_bits(weights[i]))
    heaviest = _power_of_two_floor(bits_float(top))
    size = _power_of_two_floor(float(len(rows)))
    out.weight_scale[node] = heaviest * size
    shrink = 1 / heaviest
    enlarge = FULL_SCALE / size
    total = 0
    for i in range(len(rows)):
        amounts[i] = max(np.int64(np.rint(weights[i] * shrink * enlarge)), 1)
        total += amounts[i]

    if not targets.n_classes:
        out.totals[0, node] = total
        _sum_numbers(targets.numbers, rows, node, start, out)
        return
    classes = out.classes[start:]
    second = 0
    for i in range(len(rows)):
        label = targets.classes[np.uint64(rows[i])]
        classes[i] = label
        second += label * amounts[i]
    if targets.n_classes == 2:  # No sum in memory, where each addition would wait for the last.
        out.totals[0, node] = total - second
        out.totals[1, node] = second
    else:
        for i in range(len(rows)):
            out.totals[classes[i], node] += amounts[i]


@inlined
def _sum_numbers(numbers: Array, rows: Array, node: int, start: int, out: NodeSums) -> None:
    """Scale each target to [0, 2) within the node, and add up its amounts and their squares."""
    weights = out.amounts[0, start:]
    for target in range(len(numbers)):
        least, greatest = np.inf, -np.inf
        for row in rows:
            value = numbers[target, np.uint64(row)]
            least = min(least, value)
            greatest = max(greatest, value)
        spread = _power_of_two_floor(greatest - least)
        out.origin[target, node] = least
        out.spread[target, node] = spread

        shrink = 1 / spread
        amounts = out.amounts[1 + target, start:]
        total = squares = np.int64(0)
        for i in range(len(rows)):
            scaled = (numbers[target, np.uint64(rows[i])] - least) * shrink
            amounts[i] = np.int64(np.rint(weights[i] * scaled))
            total += amounts[i]
            squares += np.int64(np.rint(weights[i] * scaled * scaled))
        out.totals[1 + target, node] = total
        out.squares[target, node] = squares


@inlined
def _power_of_two_floor(value: float) -> float:
    return bits_float(float_bits(max(value, _SMALLEST_NORMAL)) & _EXPONENT_MASK)


def fixed_point(hessians: Array, gradients: Array) -> tuple[Array, float, float]:
    """Return (trees, rows, 2) int64 hessians and gradients, and the unit of each."""
    hessians, gradients = read_only(hessians), read_only(gradients)
    n_rows = hessians.shape[1]
    coarse = gradient_unit(_largest_magnitude(hessians.reshape(-1)), n_rows)
    h_unit = hessian_unit(coarse, _largest_sum(hessians, 1 / coarse), n_rows)
    g_unit = gradient_unit(_largest_magnitude(gradients.reshape(-1)), n_rows)
    amounts = np.empty((*hessians.shape, 2), np.int64)
    _fill((hessians, 1 / h_unit), (gradients, 1 / g_unit), amounts)
    return amounts, h_unit, g_unit


@kernel
def _largest_magnitude(values: np.ndarray) -> float:
    top = 0
    for i in range(len(values)):  # Positive floats are ordered like their bits, which vectorise.
        top = max(top, float_bits(abs(values[i])))
    return bits_float(top)


@kernel
def _largest_sum(values: np.ndarray, factor: float) -> int:
    """Return the largest of the trees' sums of `values * factor`, each term rounded."""
    top = 0
    for tree in range(len(values)):
        total = 0
        for row in range(values.shape[1]):
            total += int64(np.rint(values[tree, row] * factor))
        top = max(top, total)
    return top


@kernel
def _fill(hessians: tuple, gradients: tuple, amounts: np.ndarray) -> None:
    for tree in range(len(amounts)):
        for row in range(amounts.shape[1]):
            amounts[tree, row, 0] = max(np.int64(np.rint(hessians[0][tree, row] * hessians[1])), 1)
            amounts[tree, row, 1] = np.int64(np.rint(gradients[0][tree, row] * gradients[1]))


def exp(values: Array) -> Array:
    return _apply(_exp_of_all, values)


def log(values: Array) -> Array:
    return _apply(_log_of_all, values)


def _apply(function: Any, values: np.ndarray) -> np.ndarray:
    results = np.empty(values.shape)
    function(read_only(values).reshape(-1), results.reshape(-1))
    return results


@kernel
def _exp_of_all(values: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(values)):
        results[i] = _exp(values[i])


@kernel
def _log_of_all(values: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(values)):
        results[i] = _log(values[i])


@inlined
def _power_of_two(exponent: float) -> float:
    return bits_float(float_bits(exponent + _BIAS + _SHIFTER) << _MANTISSA_BITS)


@inlined
def _exponent_of(value: float) -> float:
    return np.int32(float_bits(value) >> _MANTISSA_BITS) - float(_BIAS)


_exp = inlined(rebound(elementary.exp, clip=clipped, rounded=np.rint, power_of_two=_power_of_two))
_log = inlined(rebound(elementary.log, power_of_two=_power_of_two, exponent_of=_exponent_of))
