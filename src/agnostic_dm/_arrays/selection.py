"""Picking entries: the least of each row, and rows of a batch by position."""

import math
from typing import Any

import numpy as np

from .place import Array, Place, place_of
from .sparse import SparseTable


def least_positions(values: Array, count: int) -> Array:
    """Return the positions of the `count` least values along the last axis.

    They come in any order, and ties are broken in any way.
    """
    place = place_of(values)
    if place.library not in ("numpy", "torch", "cupy"):
        return place.xp.argsort(values, axis=-1)[..., :count]
    is_long = values.shape[-1] >= 4 * count
    if place.library == "torch":  # Its selection is quick, and a device pays for every call.
        is_long = place.is_host and values.shape[-1] >= 128 * count
    return (_least_in_two_stages if is_long else _least_by_partition)(values, count)


def _least_by_partition(values: Array, count: int) -> Array:
    place = place_of(values)
    if place.library == "torch":
        return values.topk(count, dim=-1, largest=False, sorted=False).indices
    return place.xp.argpartition(values, count - 1, axis=-1)[..., :count]


def _least_in_two_stages(values: Array, count: int) -> Array:
    """The `count` least values lie in the `count` groups with the least minima.

    `argpartition` is far slower than `min`, and CuPy's takes about 50 bytes a value. So each stage
    gives it only about sqrt(length * count) values of a row.
    """
    place = place_of(values)
    xp = place.xp
    *leading, length = values.shape
    group_size = math.isqrt(length // count)
    n_groups = length // group_size
    n_grouped = group_size * n_groups
    # A group's members are `n_groups` apart, so that adjacent threads read adjacent values.
    groups = xp.reshape(values[..., :n_grouped], (*leading, group_size, n_groups))
    best_groups = _least_by_partition(xp.min(groups, axis=-2), count)
    members = best_groups[..., None] + place.arange(group_size) * n_groups
    members = xp.reshape(members, (*leading, count * group_size))
    ungrouped = xp.broadcast_to(place.arange(n_grouped, length), (*leading, length - n_grouped))
    candidates = xp.concat([members, ungrouped], axis=-1)
    best = _least_by_partition(take_along_rows(values, candidates), count)
    return take_along_rows(candidates, best)


def sorting_order(values: Array) -> Array:
    """Return an `argsort` along the last axis that may break ties in any way."""
    xp = place_of(values).xp
    if xp is np and values.dtype == np.float32 and values.shape[-1] < 2**32:
        # Sorting int64 keys is three times as quick as `argsort`. A key's upper half has the
        # value's bits, flipped if it is negative so that they ascend, and its lower the position.
        bits = values.view(np.int32)
        keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32
        keys |= np.arange(values.shape[-1])
        keys.sort()
        return keys & 0xFFFFFFFF
    # NumPy's merge sort gains from runs of equal values, on which its quicksort stalls.
    n_repeats = np.count_nonzero(values[..., 1:] == values[..., :-1]) if xp is np else 0
    return xp.argsort(values, axis=-1, stable=bool(n_repeats > 0.6 * math.prod(values.shape)))


def gather(values: Array, indices: Array) -> Array:
    """Return `values[indices]` for indices >= 0. With 1-D indices, a sparse table stays sparse."""
    if isinstance(values, SparseTable):
        rows = values.take(indices.ravel())
        return rows if indices.ndim == 1 else rows[:, :].reshape(*indices.shape, -1)
    place = place_of(values)
    xp = place.xp
    if xp is np:  # Its `take` is quicker, but would first copy the whole of a strided table.
        return values.take(indices, axis=0) if values.flags.c_contiguous else values[indices]
    flat = xp.reshape(indices, (-1,))
    # The standard's wrapper of torch spends three passes on negative indices.
    taken = (
        values.index_select(0, flat) if place.library == "torch" else xp.take(values, flat, axis=0)
    )
    return xp.reshape(taken, (*indices.shape, *values.shape[1:]))


def gather_columns(values: Array, indices: Array) -> Array:
    """Return `values[:, indices]` for 1-D indices >= 0."""
    place = place_of(values)
    if place.library == "torch":
        return values.index_select(1, indices)
    return place.xp.take(values, indices, axis=1)


def take_along_rows(values: Array, positions: Array) -> Array:
    """Return `take_along_axis` on the last axis, for positions >= 0."""
    place = place_of(values)
    if place.library == "torch":  # Its own call spends a pass on negative positions.
        return values.gather(-1, positions)
    return place.xp.take_along_axis(values, positions, axis=-1)


def index_dtype(place: Place, size: int) -> Any:
    """Return the narrowest index dtype for `size` items. NumPy would widen int32 again."""
    return place.xp.int32 if size < 2**31 and place.xp is not np else place.xp.int64


def take_rows(rows: Array, positions: Array) -> Array:
    """`result[b, ...]` is `rows[b, positions[b, ...], :]`, for `rows` of shape (batch, m, d)."""
    place = place_of(rows)
    xp = place.xp
    n_members, n_rows, n_features = rows.shape
    if n_members == 1:  # Flattening would copy all of a table that is stored by columns.
        return gather(rows[0, ...], positions)
    flat = xp.reshape(positions, (n_members, -1)) + place.arange(n_members)[:, None] * n_rows
    taken = gather(xp.reshape(rows, (-1, n_features)), flat)
    return xp.reshape(taken, (*positions.shape, n_features))
