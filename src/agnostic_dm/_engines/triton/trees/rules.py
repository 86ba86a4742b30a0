"""The contract's constants, score and rules, in the form that a Triton kernel can use."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from ...contract import tree_rules, tree_state
from ...contract.tree_scores import QUADRATIC
from ...contract.tuning import rebound

LEAF = tl.constexpr(tree_state.LEAF)
_CATEGORY_BITS = tl.constexpr(tree_state.CATEGORY_BITS)
MISSING_BIN = tl.constexpr(tree_state.MISSING_BIN)
UNIT = tl.constexpr(tree_state.UNIT)  # a power of two, so it survives as a float32 literal


def _compiled(function: Callable[..., Any]) -> Any:
    """Compile a function of the contract. Triton accepts only its own types in annotations."""
    return triton.jit(rebound(function, Array=tl.tensor, CATEGORY_BITS=_CATEGORY_BITS))


beats = _compiled(tree_rules.beats)
both_reach = _compiled(tree_rules.both_reach)
category_key = _compiled(tree_rules.category_key)
goes_left = _compiled(tree_rules.goes_left)
is_heavier = _compiled(tree_rules.is_heavier)
keeps_order = _compiled(tree_rules.keeps_order)
newton_score = _compiled(tree_rules.newton_score)
node_value = _compiled(tree_rules.node_value)
quadratic_term = _compiled(QUADRATIC.term)
quadratic_finish = _compiled(QUADRATIC.finish)
