"""Vector, cache and atomic instructions that LLVM would not find in a plain loop.

A position in an array is a flat one, counted in elements from the array's start.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 64  # values tested at once: one bit each in a machine word
FAN_OUT = 16  # values compared in one step of a search
_INT32, _WORD = ir.IntType(32), ir.IntType(LANES)


@intrinsic
def lanes_at_most(_context: Any, values: Any, start: Any, limit: Any) -> Any:
    """Bit j says whether `values[start + j] <= limit`. Rounding can set more bits, never fewer."""
    return types.int64(values, start, limit), lambda *call: _compare("<=", LANES, *call)


@intrinsic
def count_lanes_below(_context: Any, values: Any, start: Any, limit: Any) -> Any:
    """Count the values below `limit` among the `FAN_OUT` from `start`."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.ctpop(builder.zext(_compare("<", FAN_OUT, context, builder, *call), _WORD))

    return types.int64(values, start, limit), generate


@intrinsic
def lanes_that_differ(_context: Any, codes: Any, start: Any, other: Any) -> Any:
    """Bit j says whether the codes at `start + j` and `other + j` differ."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        addresses = (_address(context, builder, *call, at=at) for at in (1, 2))
        lanes = (load_vector(builder, address, LANES) for address in addresses)
        return builder.bitcast(builder.icmp_unsigned("!=", *lanes), _WORD)

    return types.uint64(codes, start, other), generate


@intrinsic
def take_flags(_context: Any, flags: Any, start: Any) -> Any:
    """Return the `LANES` bytes from `start` as the bits of a word, and zero them."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        zeros = ir.VectorType(ir.IntType(8), LANES)(None)
        address = builder.bitcast(_address(context, builder, *call), zeros.type.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(address, align=1), zeros)
        builder.store(zeros, address, align=1)
        return builder.bitcast(are_set, _WORD)

    return types.uint64(flags, start), generate


@intrinsic
def count_ones(_context: Any, _word: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _, words: builder.ctpop(words[0])


@intrinsic
def prefetch(_context: Any, array: Any, position: Any) -> Any:
    """Ask for the cache line at a position, without waiting for it."""

    def generate(context: Any, builder: Any, *call: Any) -> None:
        address = builder.bitcast(_address(context, builder, *call), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *map(_INT32, (0, 3, 1))])  # read, keep close, data

    return types.void(array, position), generate


@intrinsic
def add_pair(_context: Any, array: Any, position: Any, _first: Any, _second: Any) -> Any:
    """Add two numbers to two adjacent int64, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(_WORD, 2)(None)
        for lane in range(2):
            pair = builder.insert_element(pair, arguments[2 + lane], _INT32(lane))
        address = _address(context, builder, signature, arguments)
        total = builder.add(load_vector(builder, address, 2), pair)
        builder.store(total, builder.bitcast(address, pair.type.as_pointer()), align=8)

    return types.void(array, position, types.int64, types.int64), generate


@intrinsic
def atomic_load(_context: Any, words: Any) -> Any:
    """Read `words[0]`. All that its last writer wrote before it is then visible too."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(_first_word(context, builder, *call), "seq_cst", 8, typ=_WORD)

    return types.int64(words), generate


@intrinsic
def atomic_add(_context: Any, words: Any, _amount: Any) -> Any:
    """Add to `words[0]` atomically."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _first_word(context, builder, signature, arguments)
        builder.atomic_rmw("add", address, arguments[1], "seq_cst")

    return types.void(words, types.int64), generate


@intrinsic
def atomic_swap_if(_context: Any, words: Any, _expected: Any, _new: Any) -> Any:
    """Replace `words[0]` atomically if it is as expected, and return whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _first_word(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(address, *arguments[1:], "seq_cst"), 1)

    return types.boolean(words, types.int64, types.int64), generate


def load_vector(builder: Any, address: Any, count: int) -> Any:
    vector = ir.VectorType(address.type.pointee, count)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def splat(builder: Any, value: Any, count: int) -> Any:
    """Return a vector of `count` copies of `value`."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, *, at: int = 1) -> Any:
    """Return the address in the first argument, an array, at the position in argument `at`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[at]])


def _compare(operator: str, count: int, *call: Any) -> Any:
    """Compare `count` floats with the last argument, rounded to their dtype. Return a bit each."""
    context, builder, signature, arguments = call
    lanes = load_vector(builder, _address(*call), count)
    limit = context.cast(builder, arguments[2], signature.args[2], signature.args[0].dtype)
    limits = splat(builder, limit, count)
    return builder.bitcast(builder.fcmp_ordered(operator, lanes, limits), ir.IntType(count))


def _first_word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data
