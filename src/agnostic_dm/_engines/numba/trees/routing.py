"""Sending raw rows down fitted trees."""

import numpy as np

from ...._arrays import as_float
from ... import Engine
from ...trees.state import LEAF, LEVEL_BITS, Routes, Swap
from ..compiler import inlined, kernel, read_only
from .partition import count_below

# Rows that descend a tree together, so that the wait for one node overlaps with the others.
_ROWS_IN_STEP = 64
_NO_SWAP = Swap(np.zeros(0, np.int64), np.zeros(0, np.int64))


def find_leaves(_engine: Engine, routes: Routes, X: np.ndarray) -> np.ndarray:
    leaves = np.repeat(routes.starts[:-1, None], len(X), axis=1)
    _run(routes, 0, X, np.arange(len(X)), _NO_SWAP, leaves)
    return leaves


def descend(
    _engine: Engine,
    routes: Routes,
    tree: int,
    X: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    swap: Swap | None = None,
) -> np.ndarray:
    leaves = nodes[None, :].copy()
    _run(routes, tree, X, rows, swap or _NO_SWAP, leaves)
    return leaves[0]


def _run(
    routes: Routes, tree: int, X: np.ndarray, rows: np.ndarray, swap: Swap, at: np.ndarray
) -> None:
    routes = Routes._make([*map(read_only, routes[:-1]), routes.depth])
    rows, swap, moving = (
        read_only(rows),
        Swap(*map(read_only, swap)),
        np.empty(_ROWS_IN_STEP, np.uint64),
    )
    _descend(routes, tree, read_only(as_float(X)), rows, swap, moving, at)


@kernel
def _descend(
    routes: Routes,
    first_tree: int,
    X: np.ndarray,
    rows: np.ndarray,
    swap: Swap,
    moving: np.ndarray,
    nodes: np.ndarray,
) -> None:
    for tree in range(len(nodes)):
        root, stop = routes.starts[first_tree + tree], routes.starts[first_tree + tree + 1]
        levels = routes.levels[count_below(routes.levels, root << LEVEL_BITS) :]
        levels = levels[: count_below(levels, stop << LEVEL_BITS)]
        at = nodes[tree]
        for start in range(0, len(rows) if stop - root > 1 else 0, _ROWS_IN_STEP):
            n_moving = np.int64(min(_ROWS_IN_STEP, len(rows) - start))
            for i in range(n_moving):
                moving[i] = start + i
            while n_moving:
                kept = np.uint64(0)
                for i in range(n_moving):
                    item = moving[i]
                    node, row = np.uint64(at[item]), rows[item]
                    feature, threshold = routes.feature[node], routes.threshold[node]
                    if len(swap.donor):
                        row = swap.donor[item] if feature == swap.feature[item] else row
                    value = X[np.uint64(row), np.uint64(feature)]
                    goes_right = value > threshold
                    if np.isnan(value) or np.isnan(threshold):
                        listed = not np.isnan(value) and _is_listed(levels, at[item], int(value))
                        goes_right = listed == routes.missing_left[node]
                    child = root + routes.children_left[node] + goes_right
                    at[item], moving[kept] = child, item
                    kept += np.uint64(routes.children_left[np.uint64(child)] != LEAF)
                n_moving = np.int64(kept)


@inlined
def _is_listed(levels: np.ndarray, node: int, level: int) -> bool:
    key = node << LEVEL_BITS | level
    position = count_below(levels, key)
    return position < len(levels) and levels[position] == key


def sum_leaves(_engine: Engine, values: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    total = np.zeros((leaves.shape[1], values.shape[1]), values.dtype)
    _sum_leaves(read_only(values), read_only(leaves), total)
    return total


@kernel
def _sum_leaves(values: np.ndarray, leaves: np.ndarray, total: np.ndarray) -> None:
    for tree in range(leaves.shape[0]):
        for row in range(leaves.shape[1]):
            leaf = np.uint64(leaves[tree, row])
            for output in range(values.shape[1]):
                total[row, output] += values[leaf, output]
