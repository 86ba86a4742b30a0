"""The neighbour primitives on host memory: the portable module defines keys and bounds.

Each query keeps its nearest rows in a heap with the farthest on top. A tile of bounds is tested
against that row's key while the tile is in cache, and every row that passes gets its key at once.
So there is no shortlist, and no query is ever left in doubt.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ..portable.neighbors import (
    COORDINATE_LIMIT,
    OUT_OF_REACH,
    UNDERFLOW_SLACK,
    Frame,
    Goal,
    Neighbors,
    no_neighbors,
    norm_discount,
    scattered_spans,
)
from .compiler import inlined, kernel, read_only

# A tile of float32 bounds fills half of a 1 MiB L2 cache, which leaves room for its factors.
TILE_QUERIES = 256
TILE_ROWS = 512
_LANES = 64  # bounds tested at once: one bit each in a machine word


def block_rows(n_features: int, goal: Goal) -> int:
    """Rows to admit at a time: whole tiles, and enough of them to outweigh the Python call."""
    block_bytes = 2**20
    tile_bytes = TILE_ROWS * n_features * np.dtype(goal.bound_dtype).itemsize
    return TILE_ROWS * min(max(1, block_bytes // tile_bytes), 16)


def bytes_per_row(n_features: int) -> int:
    return 16 * (n_features + 1)


def bytes_per_query(n_rows: int, n_features: int, goal: Goal) -> int:
    return 8 * min(n_rows, TILE_ROWS) + bytes_per_row(n_features) + 64 * goal.k


class Nearest:
    """The nearest rows so far of some queries (members, n, d), as blocks of rows are admitted."""

    def __init__(self, queries: np.ndarray, frame: Frame, goal: Goal) -> None:
        self.frame = Frame(*map(read_only, frame))
        self.dtype = goal.bound_dtype
        self.queries = _for_kernels(queries)
        self.heaps = no_neighbors(queries, frame, goal.k)
        self.terms = np.empty(queries.shape[-1])
        self.buffers: dict[str, np.ndarray] = {}
        # (-2q, 1) · (r, |r|²) folds the rows' norms into the product.
        self.factors = self._lift(self.queries, "queries")
        self.norms = self.factors[..., -1].copy()
        self.factors *= -2
        self.factors[..., -1] = 1

    def admit(self, rows: np.ndarray, first_index: int, surplus: np.ndarray | None) -> None:
        """Take in rows (members, m, d). Those flagged in `surplus` (m,) may be passed over."""
        rows = _for_kernels(rows)
        row_factors = self._lift(rows, "rows")
        if surplus is not None:
            row_factors[:, surplus, -1] = OUT_OF_REACH
        tile_size = min(self.queries.shape[1], TILE_QUERIES) * min(rows.shape[1], TILE_ROWS)
        _admit(
            (self.queries, self.factors, self.norms),
            (rows, row_factors, first_index, _tile_starts(rows.shape[1])),
            self.frame,
            self.heaps,
            (self._buffer("tile", tile_size + _LANES), self.terms),
        )

    def finish(self) -> tuple[Neighbors, np.ndarray]:
        """The neighbours, and which queries (members, n) are in doubt: none."""
        _sort_heaps(*self.heaps)
        return self.heaps, np.zeros(self.norms.shape, bool)

    def _lift(self, points: np.ndarray, name: str) -> np.ndarray:
        """Each point's coordinates for the product, and then its discounted squared norm."""
        n_members, n_points, n_features = points.shape
        lifted = self._buffer(name, n_members * n_points * (n_features + 1))
        lifted = lifted.reshape(n_members, n_points, n_features + 1)
        discount = norm_discount(n_features, float(np.finfo(self.dtype).eps))
        _lift(points, self.frame, discount, lifted)
        return lifted

    def _buffer(self, name: str, size: int) -> np.ndarray:
        """Scratch space that outlives a block, since fresh pages cost more than filling them."""
        if name not in self.buffers or self.buffers[name].size < size:
            self.buffers[name] = np.empty(size, self.dtype)
        return self.buffers[name][:size]


def _for_kernels(points: np.ndarray) -> np.ndarray:
    """The same values in one of the three dtypes for which kernels are compiled."""
    if points.dtype != np.uint8:
        points = points.astype(np.promote_types(points.dtype, np.float32), copy=False)
    return read_only(points)


@lru_cache(maxsize=64)
def _tile_starts(n_rows: int) -> np.ndarray:
    return read_only(np.array([span.start for span in scattered_spans(n_rows, TILE_ROWS)]))


@kernel
def _lift(points: Any, frame: Any, discount: float, lifted: Any) -> None:
    n_members, n_points, n_features = points.shape
    for member in range(n_members):
        scale, zoom = frame.scale[member, 0, 0], frame.zoom[member, 0, 0]
        centre = frame.centre[member, 0]
        for i in range(n_points):
            point, out = points[member, i], lifted[member, i]
            for feature in range(n_features):
                coordinate = (point[feature] * scale - centre[feature]) * zoom
                out[feature] = min(max(coordinate, -COORDINATE_LIMIT), COORDINATE_LIMIT)
            norm = _squared_norm(out[:n_features])
            out[n_features] = norm * discount - n_features * UNDERFLOW_SLACK


def _sum_of_squares(values: Any) -> Any:
    total = np.float32(0)
    for i in range(values.size):
        total += values[i] * values[i]
    return total


# A bound holds for any order of addition, so this sum alone may be vectorised freely.
_squared_norm = inlined(_sum_of_squares, fastmath={"reassoc"})


@kernel
def _admit(query_side: Any, row_side: Any, frame: Any, heaps: Any, scratch: Any) -> None:
    queries, query_factors, query_norms = query_side
    rows, row_factors, first_index, tile_starts = row_side
    tile, terms = scratch
    for member in range(queries.shape[0]):
        scale, zoom = frame.scale[member, 0, 0], frame.zoom[member, 0, 0]
        for top in range(0, queries.shape[1], TILE_QUERIES):
            left = query_factors[member][top : top + TILE_QUERIES]
            for start in tile_starts:
                right = row_factors[member][start : start + TILE_ROWS]
                height, width = len(left), len(right)
                _multiply(left, right, tile)
                for i in range(top, top + height):
                    _scan(
                        tile[(i - top) * width :],
                        (queries[member, i], query_norms[member, i]),
                        (rows[member][start : start + width], first_index + start),
                        (scale, zoom),
                        (heaps.keys[member, i], heaps.indices[member, i]),
                        terms,
                    )


@njit(_nrt=True, no_cpython_wrapper=True)  # Numba's call to BLAS compiles only with its runtime.
def _multiply(left: Any, right: Any, tile: Any) -> None:
    np.dot(left, right.T, tile[: len(left) * len(right)].reshape(len(left), len(right)))


@inlined
def _scan(bounds: Any, query_side: Any, row_side: Any, units: Any, heap: Any, terms: Any) -> None:
    """Offer one query every row whose bound does not rule it out."""
    query, norm = query_side
    rows, first_index = row_side
    scale, zoom = units
    keys, indices = heap
    reach = keys[0] * zoom * zoom - norm
    for start in range(0, len(rows), _LANES):
        passed = _lanes_at_most(bounds, start, reach)
        while passed:
            row = start + trailing_zeros(passed)
            passed &= passed - 1
            # The last lanes run past the rows, and the reach shrinks along the way.
            if row < len(rows) and bounds[row] <= reach:
                key = _key(query, rows[row], scale, terms)
                if _precedes(key, first_index + row, keys[0], indices[0]):
                    _replace_top(keys, indices, keys.size, key, first_index + row)
                    reach = keys[0] * zoom * zoom - norm


@intrinsic
def _lanes_at_most(_typing: Any, values: Any, start: Any, limit: Any) -> Any:
    """Bit j says whether `values[start + j] <= limit`; LLVM would not find this form in a loop.

    The limit is rounded to the values' dtype, which can set more bits but never fewer.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(values)(context, builder, arguments[0])
        vector = ir.VectorType(context.get_value_type(values.dtype), _LANES)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
        narrowed = context.cast(builder, arguments[2], signature.args[2], values.dtype)
        first_lane = builder.insert_element(vector(None), narrowed, ir.IntType(32)(0))
        spread = ir.VectorType(ir.IntType(32), _LANES)(None)
        limits = builder.shuffle_vector(first_lane, first_lane, spread)
        passed = builder.fcmp_ordered("<=", builder.load(address, align=1), limits)
        return builder.bitcast(passed, ir.IntType(_LANES))

    return types.int64(values, start, limit), generate


@inlined
def _key(query: Any, row: Any, scale: float, terms: Any) -> float:
    """`keys_between` for one pair, addition for addition."""
    width = terms.size
    for feature in range(width):
        difference = query[feature] * scale - row[feature] * scale
        terms[feature] = difference * difference
    while width > 1:
        half = width // 2
        upper = terms[width - half : width]
        for i in range(half):
            terms[i] += upper[i]
        width -= half
    return terms[0]


@inlined
def _precedes(key: float, index: int, other_key: float, other_index: int) -> bool:
    return (key < other_key) | ((key == other_key) & (index < other_index))


@inlined
def _replace_top(keys: Any, indices: Any, size: int, key: float, index: int) -> None:
    """Drop the farthest entry of the heap `[:size]`, and let the new one sink to its place."""
    node = 0
    while 2 * node + 1 < size:
        child = 2 * node + 1
        if child + 1 < size:
            child += _precedes(keys[child], indices[child], keys[child + 1], indices[child + 1])
        if not _precedes(key, index, keys[child], indices[child]):
            break
        keys[node], indices[node] = keys[child], indices[child]
        node = child
    keys[node], indices[node] = key, index


@kernel
def _sort_heaps(all_keys: Any, all_indices: Any) -> None:
    for member in range(all_keys.shape[0]):
        for query in range(all_keys.shape[1]):
            keys, indices = all_keys[member, query], all_indices[member, query]
            for last in range(keys.size - 1, 0, -1):
                key, index = keys[last], indices[last]
                keys[last], indices[last] = keys[0], indices[0]
                _replace_top(keys, indices, last, key, index)
