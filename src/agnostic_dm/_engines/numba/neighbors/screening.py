"""Rule rows out by products of bytes, which most CPUs compute two to four times as fast as floats.

A row can be among a query's nearest only if `q·r + the row's constant` is at most the query's
*reach*. Each vector is its *step* times small integers, plus a remainder whose length is its
*error*. By the Cauchy-Schwarz inequality,

    q·r  >=  step(q) step(r) (the integers' product) - error(q) |r| - |q| error(r),

where each length includes the error. So the right side can stand in for q·r in that test. It is
rounded fewer times than `rounding_share` allows for q·r itself.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...._runtime.threads import spans
from ...contract.neighbor_products import UNDERFLOW_SLACK, rounding_share
from ..compiler import inlined, kernel
from ..intrinsics import LANES, count_ones, load_vector, splat
from .byte_tiles import PLAIN, Tile, tiles_of_this_cpu

TILE = tiles_of_this_cpu()[0]

_QUERIES_AT_ONCE = 4
_BYTES_PER_WORD = 4
# These numbers describe a query or a row. `LAST` is a row's constant, or a query's reach.
_STEP, _ERROR, _LENGTH, LAST = range(4)
_N_STATS = 4

_INT64 = ir.IntType(64)

# With fewer features or queries, rounding the rows to bytes costs more than it saves.
_LEAST_FEATURES = 16
_LEAST_QUERIES = 32
_LEAST_MAGNITUDE = 2.0**-60  # so that a step has a reciprocal


class Bytes(NamedTuple):
    """Queries or rows rounded to bytes, four to a word. A member is one search of a batch."""

    words: np.ndarray  # (members, queries, words), or (members, panels, 1 + words, 64)
    stats: np.ndarray  # (members, queries, stats), or (members, panels, stats, 64)


NO_QUERIES = Bytes(np.zeros((0, 0, 0), np.int32), np.zeros((0, 0, 0), np.float32))
NO_ROWS = Bytes(np.zeros((0, 0, 0, 0), np.int32), np.zeros((0, 0, 0, 0), np.float32))


def pays(factors: np.ndarray) -> bool:
    """Return whether screening is quicker for queries with these (members, n, d + 1) factors."""
    _, n_queries, n_factors = factors.shape
    is_large = n_queries >= _LEAST_QUERIES and n_factors > _LEAST_FEATURES
    return TILE is not PLAIN and is_large and factors.dtype == np.float32


def query_bytes(factors: np.ndarray, tile: Tile = TILE) -> Bytes:
    """Round (members, n, d + 1) factors to bytes, padded so that reading past them is safe."""
    words, stats = (np.moveaxis(array, 2, 3) for array in row_bytes(factors, tile))
    shifted = np.ascontiguousarray(words[..., 1:]).view(np.uint8) + np.uint8(tile.offset)
    arrays = shifted.view(np.int32), np.ascontiguousarray(stats)
    return Bytes(*(array.reshape(len(array), -1, array.shape[-1]) for array in arrays))


def row_bytes(lifted: np.ndarray, tile: Tile = TILE) -> Bytes:
    """Round (members, m, d + 1) coordinates and constants to bytes, in panels of 64 rows."""
    n_members, n_rows, n_factors = lifted.shape
    n_words = -(-(n_factors - 1) // (_BYTES_PER_WORD * tile.n_words)) * tile.n_words
    shape = n_members, -(-n_rows // LANES)
    out = Bytes(
        _aligned_zeros((*shape, 1 + n_words, LANES), np.int32),
        _aligned_zeros((*shape, _N_STATS, LANES), np.float32),
    )
    # Lanes past the last row must not pass, or they would make the screen look useless.
    out.stats[:, -1, LAST] = np.nan
    integers = np.zeros(n_words * _BYTES_PER_WORD, np.int8)
    growth = 1 + rounding_share(n_factors, float(np.finfo(np.float32).eps))
    _pack(
        lifted,
        (growth, tile.largest_integer, tile.offset),
        (integers, integers.view(np.int32)),
        tuple(out),
    )
    return out


def screen_with(tile: Tile) -> Any:
    """Return the screen for one instruction set. Only kernels can call it."""

    @intrinsic
    def screen_panel(
        _context: Any, queries: Any, query_stats: Any, panel: Any, row_stats: Any, passed: Any
    ) -> Any:
        signature = types.void(queries, query_stats, panel, row_stats, passed)
        return signature, partial(_emit_panel, tile)

    def screen(queries: Any, query_stats: Any, panels: Any, row_stats: Any, passed: Any) -> int:
        """Fill (panels, queries) `passed` with a bit for each row, and count those that are set."""
        count = 0
        for panel in range(len(panels)):
            verdicts = passed[panel]
            for i in range(0, len(queries), _QUERIES_AT_ONCE):
                screen_panel(
                    queries[i:], query_stats[i:], panels[panel], row_stats[panel], verdicts[i:]
                )
            for i in range(len(queries)):
                count += count_ones(verdicts[i])
        return count

    return inlined(screen)


screen_tile = screen_with(TILE)


def _emit_panel(tile: Tile, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Screen four queries against 64 rows. Bit j of `passed[i]` keeps row j for query i.

    `queries` is (queries, words), and `query_stats` is (queries, stats). `panel` is (1 + words,
    64): each row's starting sum, then its words. `row_stats` is (stats, 64).
    """
    arrays = [
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]
    queries, query_stats, panel, row_stats, passed = (array.data for array in arrays)
    n_words = builder.extract_value(arrays[0].shape, 1)

    def lanes(data: Any, position: int) -> Any:
        return load_vector(builder, builder.gep(data, [_INT64(position)]), tile.width)

    def same(data: Any, position: int) -> Any:
        return splat(builder, builder.load(builder.gep(data, [_INT64(position)])), tile.width)

    verdicts = [_INT64(0)] * _QUERIES_AT_ONCE
    for strip in spans(LANES, tile.width * tile.n_registers):
        sums = {
            (i, start): cgutils.alloca_once_value(builder, lanes(panel, start))
            for i in range(_QUERIES_AT_ONCE)
            for start in range(strip.start, strip.stop, tile.width)
        }
        steps = range(tile.n_words)
        with cgutils.for_range(builder, builder.udiv(n_words, _INT64(tile.n_words))) as loop:
            word = builder.mul(loop.index, _INT64(tile.n_words))
            of_rows = builder.gep(panel, [builder.mul(word, _INT64(LANES))])
            for (i, start), total in sums.items():
                own = builder.gep(queries, [builder.add(builder.mul(n_words, _INT64(i)), word)])
                query = [same(own, step) for step in steps]
                rows = [lanes(of_rows, (1 + step) * LANES + start) for step in steps]
                builder.store(tile.add_products(builder, builder.load(total), query, rows), total)
        for (i, start), total in sums.items():
            query = [same(query_stats, i * _N_STATS + at) for at in range(_N_STATS)]
            rows = [lanes(row_stats, at * LANES + start) for at in range(_N_STATS)]
            may_reach = _may_reach(builder, builder.load(total), query, rows)
            bits = builder.zext(builder.bitcast(may_reach, ir.IntType(tile.width)), _INT64)
            verdicts[i] = builder.or_(verdicts[i], builder.shl(bits, _INT64(start)))
    for i, bits in enumerate(verdicts):
        builder.store(bits, builder.gep(passed, [_INT64(i)]))


def _may_reach(builder: Any, products: Any, query: list[Any], rows: list[Any]) -> Any:
    """Emit the test of the module's docstring, for one query and a register of rows."""
    fused = {"flags": ["contract"]}
    estimate = builder.fmul(builder.sitofp(products, rows[_STEP].type), rows[_STEP])
    bound = builder.fadd(rows[LAST], builder.fmul(estimate, query[_STEP], **fused), **fused)
    for error, length in (query[_ERROR], rows[_LENGTH]), (rows[_ERROR], query[_LENGTH]):
        bound = builder.fsub(bound, builder.fmul(error, length, **fused), **fused)
    return builder.fcmp_ordered("<=", bound, query[LAST])


@kernel
def _pack(lifted: Any, rounding: tuple, scratch: Any, out: Any) -> None:
    """Fill the words and stats of each point. `growth` covers the rounding of the lengths."""
    growth, largest_integer, offset = rounding
    integers, as_words = scratch
    n_features = lifted.shape[2] - 1
    slack = n_features * UNDERFLOW_SLACK
    for member in range(lifted.shape[0]):
        for row in range(lifted.shape[1]):
            point = lifted[member, row][:n_features]
            words, stats = out[0][member, row // LANES], out[1][member, row // LANES]
            lane = row % LANES
            step = np.float32(max(_largest_magnitude(point), _LEAST_MAGNITUDE) / largest_integer)
            total, squared_error, squared_length = _round_to_bytes(point, step, integers)
            words[0, lane] = -offset * total
            for word in range(len(as_words)):
                words[1 + word, lane] = as_words[word]
            error = math.sqrt(squared_error + slack) * growth
            stats[_STEP, lane] = step
            stats[_ERROR, lane] = error
            stats[_LENGTH, lane] = math.sqrt(squared_length + slack) * growth + error
            stats[LAST, lane] = lifted[member, row, n_features]


@partial(inlined, fastmath={"reassoc"})
def _round_to_bytes(point: Any, step: Any, integers: Any) -> Any:
    """Fill `integers`. Return their sum, the squared error and the squared length."""
    per_step = np.float32(1) / step
    total = squared_error = squared_length = np.float32(0)
    for i in range(point.size):
        integer, remainder = _nearest_step(point[i], step, per_step)
        integers[i] = np.int32(integer)
        total += integer  # exact: it stays below 2**24
        squared_error += remainder * remainder
        squared_length += point[i] * point[i]
    return np.int32(total), squared_error, squared_length


@partial(inlined, fastmath=False)
def _nearest_step(value: Any, step: Any, per_step: Any) -> Any:
    """Round one value, in a function of its own so that fast-math cannot rearrange it."""
    integer = np.rint(value * per_step)
    return integer, value - integer * step


def _aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return zeros that start at a cache line: a vector across two lines takes two loads."""
    size = math.prod(shape)
    spare = np.zeros(size + LANES, dtype)
    start = -spare.ctypes.data % LANES // spare.itemsize
    return spare[start : start + size].reshape(shape)


@inlined
def _largest_magnitude(point: Any) -> Any:
    """Return the largest absolute value. Comparing the floats' bits as integers vectorises."""
    top = np.int32(0)
    for i in range(point.size):
        top = max(top, np.float32(abs(point[i])).view(np.int32))
    return np.int32(top).view(np.float32)
