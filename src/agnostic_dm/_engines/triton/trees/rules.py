"""The shared constants, score and rules, in the form that a kernel may use."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from ...contract import (
    tree_rules as rules,
    tree_rules as values,
    tree_scores as scores,
    tree_state as state,
)
from ...contract.tuning import rebound

LEAF = tl.constexpr(state.LEAF)
_CATEGORY_BITS = tl.constexpr(state.CATEGORY_BITS)
MISSING_BIN = tl.constexpr(state.MISSING_BIN)
UNIT = tl.constexpr(state.UNIT)  # a power of two, so it survives as a float32 literal


def _compiled(function: Callable[..., Any]) -> Any:
    """The compiler takes only its own types in annotations."""
    return triton.jit(rebound(function, Array=tl.tensor, CATEGORY_BITS=_CATEGORY_BITS))


beats = _compiled(rules.beats)
both_reach = _compiled(rules.both_reach)
category_key = _compiled(rules.category_key)
goes_left = _compiled(rules.goes_left)
is_heavier = _compiled(rules.is_heavier)
keeps_order = _compiled(values.keeps_order)
newton_score = _compiled(values.newton_score)
node_value = _compiled(values.node_value)
quadratic_term = _compiled(scores.QUADRATIC.term)
quadratic_finish = _compiled(scores.QUADRATIC.finish)
