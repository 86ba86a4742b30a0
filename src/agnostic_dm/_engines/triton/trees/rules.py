"""The contract's constants, score and rules, in the form that a Triton kernel can use."""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from ...._arrays import hashing
from ...contract import tree_rules, tree_state
from ...contract.tree_scores import QUADRATIC
from ...contract.tuning import rebound

LEAF = tl.constexpr(tree_state.LEAF)
MISSING_BIN = tl.constexpr(tree_state.MISSING_BIN)
UNIT = tl.constexpr(tree_state.UNIT)  # a power of two, so it survives as a float32 literal

# These replace the array functions of the same names.
_CALLEES: dict[str, Any] = {"where": tl.where}


def compiled(function: Callable[..., Any], **callees: Any) -> Any:
    """Compile a function of the contract.

    Triton accepts only its own types in annotations, and only constants of its own as globals.
    """
    constants = {
        name: tl.constexpr(value)
        for name, value in function.__globals__.items()
        if isinstance(value, int | float | tuple)
    }
    return triton.jit(rebound(function, Array=tl.tensor, **constants, **_CALLEES, **callees))


_CALLEES["random_bits"] = compiled(hashing.random_bits)

beats = compiled(tree_rules.beats)
both_reach = compiled(tree_rules.both_reach)
category_key = compiled(tree_rules.category_key)
child_bounds = compiled(tree_rules.child_bounds)
child_key = compiled(tree_rules.child_key)
drawn_feature = compiled(tree_rules.drawn_feature)
goes_left = compiled(tree_rules.goes_left)
is_heavier = compiled(tree_rules.is_heavier)
keeps_order = compiled(tree_rules.keeps_order)
rounded_gain = compiled(tree_rules.rounded_gain)
quadratic_term = compiled(QUADRATIC.term)
quadratic_finish = compiled(QUADRATIC.finish)
