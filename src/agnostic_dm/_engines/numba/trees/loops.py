"""Small things that the tree kernels share."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...contract.resources import Resources
from ...contract.trees.splits import node_spans
from ..compiler import inlined

# Starting threads costs about as much as a kernel's visit to this many values.
VALUES_WORTH_A_THREAD = 2**17
# A row is asked for this many rows before it is needed, which hides the wait for memory.
LOOK_AHEAD = 12
FAN_OUT = 16

# Passing a bare constant would compile the callee once more, for that constant's own type.
whole: Any = np.int64


def thread_spans(engine: Resources, sizes: np.ndarray, values_per_row: int = 1) -> list[slice]:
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


@intrinsic
def take_flags(_context: Any, flags: Any, start: Any) -> Any:
    """64 bytes from `start` as the bits of a uint64, in a few vector instructions; then zeroed."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(flags)(context, builder, arguments[0]).data
        vector = ir.VectorType(ir.IntType(8), 64)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(address, align=1), vector(None))
        builder.store(vector(None), address, align=1)
        return builder.bitcast(are_set, ir.IntType(64))

    return types.uint64(flags, start), generate


def _load_lanes(context: Any, builder: Any, kind: Any, array: Any, start: Any, count: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(kind.dtype), count)
    return builder.load(builder.bitcast(builder.gep(data, [start]), vector.as_pointer()), align=1)


@intrinsic
def lanes_that_differ(_context: Any, codes: Any, start: Any, other: Any) -> Any:
    """Bit j says whether the codes at the flat positions `start + j` and `other + j` differ."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lanes = (_load_lanes(context, builder, codes, arguments[0], at, 64) for at in arguments[1:])
        return builder.bitcast(builder.icmp_unsigned("!=", *lanes), ir.IntType(64))

    return types.uint64(codes, start, other), generate


@intrinsic
def count_lanes_below(_context: Any, values: Any, start: Any, limit: Any) -> Any:
    """How many of the `FAN_OUT` values from a flat position are below a limit of their dtype."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lanes = _load_lanes(context, builder, values, arguments[0], arguments[1], FAN_OUT)
        first = builder.insert_element(lanes, arguments[2], ir.IntType(32)(0))
        limits = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), FAN_OUT)(None))
        bits = builder.bitcast(builder.fcmp_ordered("<", lanes, limits), ir.IntType(FAN_OUT))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(values, start, limit), generate


@intrinsic
def prefetch(_context: Any, array: Any, position: Any) -> Any:
    """Ask for the cache line at a flat position, without waiting for it."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = ir.IntType(8).as_pointer()
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        builder.call(function, [address, *map(number, (0, 3, 1))])  # read, keep close, data

    return types.void(array, position), generate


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
