"""Small things that the tree kernels share."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ... import Engine
from ...trees.choice import node_spans
from ..compiler import inlined

# Starting threads costs about as much as a kernel's visit to this many values.
VALUES_WORTH_A_THREAD = 2**17


def thread_spans(engine: Engine, sizes: np.ndarray, values_per_row: int = 1) -> list[slice]:
    """Runs of nodes, a few for each thread so that uneven ones even out."""
    if engine.n_threads == 1:
        return [slice(0, len(sizes))]
    share = int(sizes.sum()) // (4 * engine.n_threads)
    return node_spans(sizes, max(share, VALUES_WORTH_A_THREAD // values_per_row))


@intrinsic
def lowest_bit(_context: Any, _word: Any) -> Any:
    """The position of the lowest set bit of a uint64 that is not 0."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.uint64(types.uint64), generate


@inlined
def float_bits(value: float) -> Any:
    return np.float64(value).view(np.int64)


@inlined
def bits_float(bits: int) -> Any:
    return np.int64(bits).view(np.float64)
