"""Ruling rows out by products of bytes, which some CPUs take four times as fast as floats.

A lifted point is its *step* times whole numbers from -127 to 127, plus a remainder whose length is
its *error*. By the Cauchy-Schwarz inequality,

    q·r  >=  step(q) step(r) (their whole numbers' product) - error(q) |r| - |q| error(r),

where each length includes the error. So the right side, plus the row's constant, bounds the row's
bound. It is rounded fewer times than `rounding_share` allows for the bound itself.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from ...contract.neighbor_products import UNDERFLOW_SLACK, rounding_share
from ..compiler import inlined, kernel
from ..intrinsics import LANES, count_ones, load_vector, splat

# A screen of a few queries against 64 rows, kept in registers from the bytes to the verdicts.

# AVX-512 VNNI. Elsewhere the code below is right, but slower than float32 products.
ARE_NATIVE = "+avx512vnni" in cpu_target.target_context.codegen().magic_tuple()[2]
QUERIES_AT_ONCE = 4
BYTES_A_WORD = 4
# A query or a row has these figures. `LAST` is a row's constant, and a query's reach.
STEP, ERROR, LENGTH, LAST = range(4)
N_FIGURES = 4

_WIDTH = 16  # rows in a register
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_SUMS = ir.VectorType(_INT32, _WIDTH)


def _add_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """To each sum, the dot product of four unsigned and four signed bytes."""
    if ARE_NATIVE:
        kind = ir.FunctionType(_SUMS, [_SUMS] * 3)
        function = cgutils.get_or_insert_function(
            builder.module, kind, "llvm.x86.avx512.vpdpbusd.512"
        )
        return builder.call(function, [sums, unsigned, signed])
    for shift in range(0, 32, 8):
        a = builder.lshr(builder.shl(unsigned, _SUMS(shift)), _SUMS(24))
        b = builder.ashr(builder.shl(signed, _SUMS(shift)), _SUMS(24))
        sums = builder.add(sums, builder.mul(a, b))
    return sums


@intrinsic
def screen_panel(
    _context: Any, queries: Any, of_queries: Any, panel: Any, of_rows: Any, passed: Any
) -> Any:
    """Bit j of `passed[i]` says whether query i may reach row j.

    `queries` is (queries, words), and `of_queries` is (queries, figures). `panel`
    is (1 + words, 64): each row's first sum, then its words. `of_rows` is (figures, 64).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        queries, of_queries, panel, of_rows, passed = (array.data for array in arrays)
        n_words = builder.extract_value(arrays[0].shape, 1)
        starts = range(0, LANES, _WIDTH)

        def lanes(data: Any, position: int) -> Any:
            return load_vector(builder, builder.gep(data, [_INT64(position)]), _WIDTH)

        def same(data: Any, position: Any) -> Any:
            return splat(builder, builder.load(builder.gep(data, [position])), _WIDTH)

        sums = {
            (i, start): cgutils.alloca_once_value(builder, lanes(panel, start))
            for i in range(QUERIES_AT_ONCE)
            for start in starts
        }
        with cgutils.for_range(builder, n_words) as loop:
            words = builder.gep(panel, [builder.mul(loop.index, _INT64(LANES))])
            for (i, start), total in sums.items():
                query = same(queries, builder.add(builder.mul(n_words, _INT64(i)), loop.index))
                row_words = lanes(words, LANES + start)
                builder.store(_add_products(builder, builder.load(total), query, row_words), total)

        verdicts = builder.bitcast(passed, ir.IntType(_WIDTH).as_pointer())
        for position, ((i, start), total) in enumerate(sums.items()):
            query = [same(of_queries, _INT64(i * N_FIGURES + at)) for at in range(N_FIGURES)]
            rows = [lanes(of_rows, at * LANES + start) for at in range(N_FIGURES)]
            may_reach = _may_reach(builder, builder.load(total), query, rows)
            address = builder.gep(verdicts, [_INT64(position)])
            builder.store(builder.bitcast(may_reach, ir.IntType(_WIDTH)), address)

    return types.void(queries, of_queries, panel, of_rows, passed), generate


def _may_reach(builder: Any, products: Any, query: list[Any], rows: list[Any]) -> Any:
    """The inequality of `screening.py`."""
    fused = {"flags": ["contract"]}
    estimate = builder.fmul(builder.sitofp(products, rows[STEP].type), rows[STEP])
    bound = builder.fadd(rows[LAST], builder.fmul(estimate, query[STEP], **fused), **fused)
    for error, length in (query[ERROR], rows[LENGTH]), (rows[ERROR], query[LENGTH]):
        bound = builder.fsub(bound, builder.fmul(error, length, **fused), **fused)
    return builder.fcmp_ordered("<=", bound, query[LAST])


# With fewer, rounding the rows to bytes costs more than it saves.
_LEAST_FEATURES = 16
_LEAST_QUERIES = 32
_TOP = 127
_OFFSET = 128  # The instruction wants one side unsigned, so a query's bytes have this added.
_LEAST_TOP = 2.0**-60  # so that a step has a reciprocal


class Bytes(NamedTuple):
    """Queries or rows as `screen_panel` takes them, with a first axis of members."""

    words: np.ndarray  # (members, queries, words), or (members, panels, 1 + words, 64)
    figures: np.ndarray  # (members, queries, figures), or (members, panels, figures, 64)


NO_QUERIES = Bytes(np.zeros((0, 0, 0), np.int32), np.zeros((0, 0, 0), np.float32))
NO_ROWS = Bytes(np.zeros((0, 0, 0, 0), np.int32), np.zeros((0, 0, 0, 0), np.float32))


def pays(factors: np.ndarray) -> bool:
    _, n_queries, n_factors = factors.shape
    is_large = n_queries >= _LEAST_QUERIES and n_factors > _LEAST_FEATURES
    return ARE_NATIVE and is_large and factors.dtype == np.float32


def query_bytes(factors: np.ndarray) -> Bytes:
    """Of (members, n, d + 1) factors. More queries than there are may be read."""
    words, figures = (np.moveaxis(array, 2, 3) for array in row_bytes(factors))
    unsigned = np.ascontiguousarray(words[..., 1:]).view(np.uint8) + np.uint8(_OFFSET)
    arrays = unsigned.view(np.int32), np.ascontiguousarray(figures)
    return Bytes(*(array.reshape(len(array), -1, array.shape[-1]) for array in arrays))


def row_bytes(lifted: np.ndarray) -> Bytes:
    """Of (members, m, d + 1) coordinates and constants, in panels of 64 rows."""
    n_members, n_rows, n_factors = lifted.shape
    n_words = -(-(n_factors - 1) // BYTES_A_WORD)
    shape = n_members, -(-n_rows // LANES)
    out = Bytes(
        _aligned_zeros((*shape, 1 + n_words, LANES), np.int32),
        _aligned_zeros((*shape, N_FIGURES, LANES), np.float32),
    )
    # Lanes past the last row must not pass, or they would make the screen look useless.
    out.figures[:, -1, LAST] = np.nan
    whole_numbers = np.zeros(n_words * BYTES_A_WORD, np.int8)
    growth = 1 + rounding_share(n_factors, float(np.finfo(np.float32).eps))
    _pack(lifted, growth, (whole_numbers, whole_numbers.view(np.int32)), tuple(out))
    return out


def _aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A vector that straddles two cache lines takes two loads."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES, dtype)
    start = -spare.ctypes.data % LANES // spare.itemsize
    return spare[start : start + size].reshape(shape)


@kernel
def _pack(lifted: Any, growth: float, scratch: Any, out: Any) -> None:
    """`growth` makes up for the rounding of errors and lengths."""
    whole_numbers, as_words = scratch
    n_features = lifted.shape[2] - 1
    slack = n_features * UNDERFLOW_SLACK
    for member in range(lifted.shape[0]):
        for row in range(lifted.shape[1]):
            point = lifted[member, row][:n_features]
            words, figures = out[0][member, row // LANES], out[1][member, row // LANES]
            lane = row % LANES
            step = np.float32(max(_largest_size(point), _LEAST_TOP) / _TOP)
            total, squared_error, squared_length = _round_to_bytes(point, step, whole_numbers)
            words[0, lane] = -_OFFSET * total
            for word in range(len(as_words)):
                words[1 + word, lane] = as_words[word]
            error = math.sqrt(squared_error + slack) * growth
            figures[STEP, lane] = step
            figures[ERROR, lane] = error
            figures[LENGTH, lane] = math.sqrt(squared_length + slack) * growth + error
            figures[LAST, lane] = lifted[member, row, n_features]


@inlined
def _largest_size(point: Any) -> Any:
    """Positive floats are ordered like their bits, which vectorise."""
    top = np.int32(0)
    for i in range(point.size):
        top = max(top, np.float32(abs(point[i])).view(np.int32))
    return np.int32(top).view(np.float32)


@partial(inlined, fastmath={"reassoc"})
def _round_to_bytes(point: Any, step: Any, whole_numbers: Any) -> Any:
    """Returns the sum of the bytes, and the squares of the error and of the length."""
    per_step = np.float32(1) / step
    total = squared_error = squared_length = np.float32(0)
    for i in range(point.size):
        whole, remainder = _nearest_step(point[i], step, per_step)
        whole_numbers[i] = np.int32(whole)
        total += whole  # exact: it stays below 2**24
        squared_error += remainder * remainder
        squared_length += point[i] * point[i]
    return np.int32(total), squared_error, squared_length


@partial(inlined, fastmath=False)
def _nearest_step(value: Any, step: Any, per_step: Any) -> Any:
    """Apart from the sums above, whose freedom to reorder must not reach into it."""
    whole = np.rint(value * per_step)
    return whole, value - whole * step


@inlined
def screen_tile(queries: Any, of_queries: Any, panels: Any, of_rows: Any, passed: Any) -> int:
    """Fill (panels, queries) `passed` with a bit for each row, and count the bits that are set."""
    count = 0
    for panel in range(len(panels)):
        verdicts = passed[panel]
        for i in range(0, len(queries), QUERIES_AT_ONCE):
            screen_panel(queries[i:], of_queries[i:], panels[panel], of_rows[panel], verdicts[i:])
        for i in range(len(queries)):
            count += count_ones(verdicts[i])
    return count
