"""The contract's rules compiled for the tree kernels, and small helpers that those share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import hashing
from ...contract import tree_rules
from ...contract.tree_primitives import node_spans
from ...contract.tree_scores import ENTROPY, QUADRATIC
from ...contract.tree_state import Rules
from ...contract.tuning import Resources, rebound, uses_only
from ..compiler import inlined

SCORES = (QUADRATIC, ENTROPY)
IS_QUADRATIC = SCORES.index(QUADRATIC)
# Starting threads costs about as much as a kernel's visit to this many values.
VALUES_WORTH_A_THREAD = 2**17
# A row is prefetched this many rows before it is needed, which hides the wait for memory.
LOOK_AHEAD = 12
_SMALLEST_NORMAL = 2.0**-1022
_EXPONENT_MASK = 0x7FF << 52

# Kernels pass `int64(0)` for 0: a bare constant would compile the callee again, for its own type.
int64: Any = np.int64


class KernelRules(NamedTuple):
    """The part of `Rules` that kernels can see."""

    score: int  # a position in SCORES
    n_weight_channels: int
    max_features: int
    min_varying_features: int
    min_samples_leaf: int
    shuffle: bool
    use_subsets: bool
    is_bounded: bool
    is_random: bool


def knows(rules: Rules, *handled_elsewhere: str) -> bool:
    """Return whether the kernels implement the score and every option that is turned on."""
    return rules.score in SCORES and uses_only(rules, KernelRules._fields + handled_elsewhere)


def kernel_rules(rules: Rules) -> Any:
    """Convert `Rules`, which holds a Python object, to `KernelRules`."""
    others = (getattr(rules, name) for name in KernelRules._fields[1:])
    return KernelRules(SCORES.index(rules.score), *others)


@inlined
def _x_log_x(value: float) -> float:
    return value * np.log2(value) if value > 0 else 0.0


@inlined
def _where(condition: bool, chosen: float, other: float) -> float:
    return chosen if condition else other


@inlined
def clipped(value: float, lower: float, upper: float) -> float:
    return min(max(value, lower), upper)


@inlined
def float_bits(value: float) -> Any:
    """Reinterpret a float64 as an int64."""
    return np.float64(value).view(np.int64)


@inlined
def bits_float(bits: int) -> Any:
    """Reinterpret an int64 as a float64."""
    return np.int64(bits).view(np.float64)


@inlined
def power_of_two_floor(value: float) -> float:
    return bits_float(float_bits(max(value, _SMALLEST_NORMAL)) & _EXPONENT_MASK)


# These replace the array functions of the same names.
_CALLEES = {"x_log_x": _x_log_x, "rounded": np.rint, "where": _where}
_CALLEES["power_of_two_floor"] = power_of_two_floor
_CALLEES["random_bits"] = inlined(hashing.random_bits)
_CALLEES["scaled_floats"] = inlined(lambda integers, factor: integers * factor)
_CALLEES["random_share"] = inlined(rebound(hashing.random_share, **_CALLEES))


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function of the contract, with scalar versions of the functions that it calls."""
    return inlined(rebound(function, **_CALLEES))


beats = compiled(tree_rules.beats)
both_reach = compiled(tree_rules.both_reach)
can_split = compiled(tree_rules.can_split)
category_key = compiled(tree_rules.category_key)
child_key = compiled(tree_rules.child_key)
drawn_feature = compiled(tree_rules.drawn_feature)
drawn_threshold = compiled(tree_rules.drawn_threshold)
is_left_of_drawn = compiled(tree_rules.is_left_of_drawn)
goes_left = compiled(tree_rules.goes_left)
is_heavier = compiled(tree_rules.is_heavier)
child_bounds = compiled(tree_rules.child_bounds)
keeps_order = compiled(tree_rules.keeps_order)
rounded_gain = compiled(tree_rules.rounded_gain)


def thread_spans(engine: Resources, sizes: np.ndarray, values_per_row: int = 1) -> list[slice]:
    """Cut nodes into runs, a few for each thread so that uneven runs even out."""
    if engine.n_threads == 1:
        return [slice(0, len(sizes))]
    share = int(sizes.sum()) // (4 * engine.n_threads)
    return node_spans(sizes, max(share, VALUES_WORTH_A_THREAD // values_per_row))


@inlined
def pick(condition: bool, chosen: int, other: int) -> int:
    """Choose by arithmetic: a conditional would become a branch that is often mispredicted."""
    return other + ((chosen - other) & -int64(condition))


@inlined
def sort_by_mean(bins: np.ndarray, means: np.ndarray) -> None:
    """Sort both by (mean, bin). Shell's sort needs no memory, and most nodes have few bins."""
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
