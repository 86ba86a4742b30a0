"""The heaps in which each query keeps its nearest rows, with the farthest on top."""

from typing import Any

import numpy as np

from ...contract.neighbor_primitives import Neighbors
from ..compiler import inlined, kernel, read_only


@inlined
def offer(keys: Any, indices: Any, key: float, index: int) -> None:
    """Put a row into the heap if it is nearer than the farthest one there."""
    if _precedes(key, index, keys[0], indices[0]):
        _replace_top(keys, indices, keys.size, key, index)


def in_order(heaps: Neighbors) -> tuple[Neighbors, np.ndarray]:
    """Sort the heaps. Return the neighbours, and flags of the queries in doubt: all False."""
    _sort_heaps(*heaps)
    return heaps, np.zeros(heaps.keys.shape[:2], bool)


def for_kernels(points: np.ndarray) -> np.ndarray:
    """Return the same values as uint8, float32 or float64, for which kernels are compiled."""
    if points.dtype != np.uint8:
        points = points.astype(np.promote_types(points.dtype, np.float32), copy=False)
    return read_only(points)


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
                keys[last] = keys[0]
                indices[last] = indices[0]
                _replace_top(keys, indices, last, key, index)
