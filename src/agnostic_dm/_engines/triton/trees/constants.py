"""The shared constants, in the form that a kernel may read."""

import triton.language as tl

from ...trees import state

LEAF = tl.constexpr(state.LEAF)
LEVEL_BITS = tl.constexpr(state.LEVEL_BITS)
MISSING_BIN = tl.constexpr(state.MISSING_BIN)
UNIT = tl.constexpr(state.UNIT)  # a power of two, so it survives as a float32 literal
