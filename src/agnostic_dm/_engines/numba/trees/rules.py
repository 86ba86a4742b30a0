"""The shared scores and rules, compiled; and which of the search's options the kernels know."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import hashing
from ...contract import tree_rules as shared, tree_rules as values
from ...contract.tree_primitives import node_spans
from ...contract.tree_scores import ENTROPY, NEWTON, QUADRATIC
from ...contract.tree_state import Rules
from ...contract.tuning import Resources, rebound, uses_only
from ..compiler import inlined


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
    penalty: float
    is_random: bool


SCORES = (QUADRATIC, ENTROPY, NEWTON)
IS_QUADRATIC, IS_NEWTON = SCORES.index(QUADRATIC), SCORES.index(NEWTON)


def knows(rules: Rules, *handled_elsewhere: str) -> bool:
    return rules.score in SCORES and uses_only(rules, KernelRules._fields + handled_elsewhere)


def kernel_rules(rules: Rules) -> Any:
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


_CALLEES = {"random_bits": inlined(hashing.random_bits), "x_log_x": _x_log_x, "rounded": np.rint}
_CALLEES["where"] = _where
_CALLEES["scaled_floats"] = inlined(lambda integers, factor: integers * factor)
_CALLEES["random_share"] = inlined(rebound(hashing.random_share, **_CALLEES))


def compiled(function: Callable[..., Any]) -> Any:
    return inlined(rebound(function, **_CALLEES))


beats = compiled(shared.beats)
both_reach = compiled(shared.both_reach)
can_split = compiled(shared.can_split)
category_key = compiled(shared.category_key)
child_key = compiled(shared.child_key)
drawn_feature = compiled(shared.drawn_feature)
drawn_threshold = compiled(shared.drawn_threshold)
is_left_of_drawn = compiled(shared.is_left_of_drawn)
goes_left = compiled(shared.goes_left)
is_heavier = compiled(shared.is_heavier)

child_bounds = compiled(values.child_bounds)
is_gain = compiled(values.is_gain)
keeps_order = compiled(values.keeps_order)
newton_score = compiled(values.newton_score)
node_value = compiled(values.node_value)
rounded_gain = compiled(values.rounded_gain)


# Small things that the tree kernels share.

# Starting threads costs about as much as a kernel's visit to this many values.
VALUES_WORTH_A_THREAD = 2**17
# A row is asked for this many rows before it is needed, which hides the wait for memory.
LOOK_AHEAD = 12

# Passing a bare constant would compile the callee once more, for that constant's own type.
whole: Any = np.int64


def thread_spans(engine: Resources, sizes: np.ndarray, values_per_row: int = 1) -> list[slice]:
    """Runs of nodes, a few for each thread so that uneven ones even out."""
    if engine.n_threads == 1:
        return [slice(0, len(sizes))]
    share = int(sizes.sum()) // (4 * engine.n_threads)
    return node_spans(sizes, max(share, VALUES_WORTH_A_THREAD // values_per_row))


@inlined
def pick(condition: bool, chosen: int, other: int) -> int:
    """By arithmetic: the compiler would turn a conditional into a branch, often mispredicted."""
    return other + ((chosen - other) & -whole(condition))


@inlined
def float_bits(value: float) -> Any:
    return np.float64(value).view(np.int64)


@inlined
def bits_float(bits: int) -> Any:
    return np.int64(bits).view(np.float64)
