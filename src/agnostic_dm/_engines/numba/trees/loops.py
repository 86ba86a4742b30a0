"""Small things that the tree kernels share."""

from typing import Any

import numpy as np

from ...contract.resources import Resources
from ...contract.trees.splits import node_spans
from ..compiler import inlined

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
