"""Send rows down fitted trees, and add up the values of their leaves."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array, as_float, map_arrays
from ...._arrays.sparse import SparseTable
from ...._runtime.forks import cached_property
from ...contract.tree_state import (
    CATEGORY_BITS,
    LEAF,
    Descent,
    Routes,
    SparseShares,
)
from ...contract.tuning import Resources
from ...portable import trees as portable
from ..background import instead_of
from ..compiler import inlined, kernel, read_only
from ..intrinsics import prefetch
from .rules import (
    bits_float,
    category_key,
    float_bits,
    goes_left,
    int64,
    pick,
)

# This many rows descend a tree together, so that their waits for memory overlap.
_ROWS_IN_STEP = 64
# Rows that have reached a leaf are replaced only this often, since that costs more than a step.
_STEPS_BETWEEN_CHECKS = 4
# A row's first cache lines are prefetched this many rows before it starts.
_ROWS_AHEAD = 16
_LINE_BYTES = 64
_MOST_LINES = 8
_NO_SWAP = (read_only(np.zeros(0, np.int64)), read_only(np.zeros(0)))
_ONE, _HALF, _LOW_HALF = np.uint64(1), np.uint64(32), np.uint64(2**32 - 1)


class Packed(NamedTuple):
    """Routes with two words for each node, so that a step reads one cache line."""

    # (2 * nodes,) the threshold's bits, then (the left child's first word) << 32 | the feature. A
    # leaf leads to itself.
    words: Array
    starts: Array  # (trees + 1,) each tree's root
    missing_left: Array  # (nodes,)
    categories: Array  # the sorted keys of the categories that go against missing values
    category_starts: Array  # (trees + 1,)


@dataclass
class Prepared:
    """A model's routes, in the layout of whichever code comes to need them."""

    routes: Routes

    @cached_property
    def packed(self) -> Packed:
        routes = map_arrays(read_only, self.routes)
        words = np.empty(2 * len(routes.feature), np.uint64)
        _pack_words(routes, words)
        category_starts = np.searchsorted(routes.categories, routes.starts << CATEGORY_BITS)
        return Packed(words, routes.starts, routes.missing_left, routes.categories, category_starts)

    @cached_property
    def steps(self) -> Any:
        return portable.prepare_routes(self.routes)


prepare_routes = Prepared


def _pack_words(routes: Routes, words: Array) -> None:
    """Fill `Packed.words`. This is array code, since it runs only once for a model."""
    is_leaf = routes.children_left == LEAF
    within = np.arange(len(is_leaf)) - np.repeat(routes.starts[:-1], np.diff(routes.starts))
    words.view(np.float64)[::2] = np.where(is_leaf, np.inf, routes.threshold)
    left = np.where(is_leaf, within, routes.children_left)
    words.view(np.int64)[1::2] = left << 33 | np.maximum(routes.feature, 0)


@instead_of(lambda engine, routes, X: portable.find_leaves(engine, routes.steps, X))
def find_leaves(_engine: Resources, routes: Prepared, X: Array) -> Array:
    """Return the (trees, rows) leaves that the rows of X reach."""
    leaves = routes.packed.starts[:-1, None].repeat(len(X), axis=1)
    if isinstance(X, SparseTable):
        matrix = X.matrix
        positions = (
            read_only(np.asarray(part, np.int64)) for part in (matrix.indptr, matrix.indices)
        )
        stored = *positions, read_only(np.asarray(matrix.data, np.float64))
        _descend_sparse(routes.packed, stored, np.zeros(X.shape[1]), leaves)
        return leaves
    has_nan = X.dtype.kind == "f" and bool(np.count_nonzero(np.isnan(X)))
    _move_to_leaves(routes.packed, 0, X, np.arange(len(X)), _NO_SWAP, has_nan, leaves)
    return leaves


@instead_of(lambda engine, routes, *others: portable.descend(engine, routes.steps, *others))
def descend(_engine: Resources, routes: Prepared, tree: int, X: Array, descent: Descent) -> Array:
    """Return the leaves that some rows reach from their starting nodes in one tree."""
    leaves = descent.nodes[None, :].copy()
    swap = tuple(read_only(array) for array in descent[2:] if array is not None) or _NO_SWAP
    _move_to_leaves(routes.packed, tree, X, descent.rows, swap, True, leaves)
    return leaves[0]


def _move_to_leaves(
    routes: Packed, tree: int, X: Array, rows: Array, swap: Any, has_nan: bool, at: Array
) -> None:
    """Move the (trees, rows) nodes `at` down to their leaves, in the trees from `tree` on."""
    values = read_only(as_float(X)).reshape(-1)
    moving = np.empty((3, _ROWS_IN_STEP), np.uint64)
    n_ahead = min(X.shape[1], _MOST_LINES * _LINE_BYTES // values.itemsize)
    _descend(routes, tree, (values, rows * X.shape[1], n_ahead, swap, has_nan), moving, at)


@kernel
def _descend(routes: Packed, first_tree: int, rows: tuple, moving: Array, nodes: Array) -> None:
    """Replace each of the (trees, rows) `nodes` by the leaf that its row reaches from there.

    `moving` holds, for each row under way, its index, its node's first word and its offset in X.
    """
    values, row_starts, n_ahead, swap, has_nan = rows
    items, at, starts = moving[0], moving[1], moving[2]
    swapped_feature, swapped_value = swap
    per_line = _LINE_BYTES // values.itemsize
    for tree in range(len(nodes)):
        root = routes.starts[first_tree + tree]
        words = routes.words[2 * root :]
        bounds = routes.category_starts[first_tree + tree :]
        categories = routes.categories[bounds[0] : bounds[1]]
        n_moving = n_started = int64(0)
        while n_moving or n_started < len(row_starts):
            while n_moving < _ROWS_IN_STEP and n_started < len(row_starts):
                items[n_moving] = n_started
                starts[n_moving] = row_starts[n_started]
                at[n_moving] = 2 * (nodes[tree, n_started] - root)
                ahead = row_starts[min(n_started + _ROWS_AHEAD, len(row_starts) - 1)]
                for offset in range(0, n_ahead, per_line):
                    prefetch(values, ahead + offset)
                n_moving += 1
                n_started += 1
            for _ in range(_STEPS_BETWEEN_CHECKS):
                if len(swapped_value):
                    for i in range(n_moving):
                        feature = words[at[i] + _ONE] & _LOW_HALF
                        own = float_bits(values[starts[i] + feature])
                        is_swapped = int64(feature) == swapped_feature[items[i]]
                        other = float_bits(swapped_value[items[i]])
                        value = bits_float(pick(is_swapped, other, own))
                        at[i] = _step(routes, root, words, categories, at[i], value)
                elif has_nan or len(categories):
                    for i in range(n_moving):
                        value = values[starts[i] + (words[at[i] + _ONE] & _LOW_HALF)]
                        at[i] = _step(routes, root, words, categories, at[i], np.float64(value))
                else:
                    for i in range(n_moving):
                        threshold = bits_float(words[at[i]])
                        link = words[at[i] + _ONE]
                        goes_right = values[starts[i] + (link & _LOW_HALF)] > threshold
                        at[i] = (link >> _HALF) + (np.uint64(goes_right) << _ONE)
                        prefetch(words, at[i])
            kept = np.uint64(0)
            for i in range(n_moving):
                item, word, start = items[i], at[i], starts[i]
                nodes[tree, item] = root + int64(word >> _ONE)
                items[kept], at[kept], starts[kept] = item, word, start
                kept += np.uint64(words[word + _ONE] >> _HALF != word)
            n_moving = int64(kept)


@kernel
def _descend_sparse(routes: Packed, stored: tuple, values: Array, leaves: Array) -> None:
    """Move the (trees, rows) roots in `leaves` down. `values` is zeros, and holds a row in turn."""
    row_starts, features, data = stored
    for row in range(leaves.shape[1]):
        for entry in range(row_starts[row], row_starts[row + 1]):
            values[features[entry]] = data[entry]
        for tree in range(len(leaves)):
            root = routes.starts[tree]
            words = routes.words[2 * root :]
            bounds = routes.category_starts[tree:]
            categories = routes.categories[bounds[0] : bounds[1]]
            at = np.uint64(0)
            while words[at + _ONE] >> _HALF != at:
                value, left = values[words[at + _ONE] & _LOW_HALF], words[at + _ONE] >> _HALF
                # Nearly every step goes the way of the zeros, so a branch is quicker here.
                if value <= bits_float(words[at]):
                    at = left
                else:
                    at = _step(routes, root, words, categories, at, value)
            leaves[tree, row] = root + int64(at >> _ONE)
        for entry in range(row_starts[row], row_starts[row + 1]):
            values[features[entry]] = 0.0


@inlined
def _step(
    routes: Packed, root: int, words: Array, categories: Array, at: np.uint64, value: float
) -> np.uint64:
    """Return the child's first word. Only a missing value or a nominal split takes a branch."""
    threshold = bits_float(words[at])
    left = words[at + _ONE] >> _HALF
    goes_right = value > threshold
    if not (goes_right | (value <= threshold)):
        node = root + int64(at >> _ONE)
        listed = not np.isnan(value) and is_listed(categories, node, int(value))
        goes_right = (not goes_left(False, False, listed, routes.missing_left[node])) & (left != at)
    child = left + (np.uint64(goes_right) << _ONE)
    prefetch(words, child)
    return child


@inlined
def is_listed(categories: Array, node: int, category: int) -> bool:
    """Return whether the node's split lists this category."""
    key = category_key(node, category)
    position = count_below(categories, key)
    return position < len(categories) and categories[position] == key


@inlined
def count_below(keys: Array, key: int) -> int:
    """Return how many of the sorted `keys` are below `key`."""
    low = 0
    high = len(keys)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low


def sum_leaves(engine: Resources, routes: Prepared, values: Array, cycle: int, X: Array) -> Array:
    """Return the (rows, cycle x outputs) sums of the leaves, added from first tree to last."""
    return _add_up(engine, values, cycle, find_leaves(engine, routes, X))


@instead_of(portable.add_up_leaves)
def _add_up(_engine: Resources, values: Array, cycle: int, leaves: Array) -> Array:
    if isinstance(values, SparseShares):
        shares = np.zeros((leaves.shape[1], values.n_classes), values.values.dtype)
        _sum_shares(tuple(map(read_only, values[:3])), leaves, shares)
        return shares
    total = np.zeros((leaves.shape[1], cycle, values.shape[1]), values.dtype)
    _sum_leaves(read_only(values), leaves, total)
    return total.reshape(len(total), -1)


@kernel
def _sum_leaves(values: Array, leaves: Array, total: Array) -> None:
    for tree in range(leaves.shape[0]):
        in_round = tree % total.shape[1]
        for row in range(leaves.shape[1]):
            ahead = leaves[tree, min(row + _ROWS_AHEAD, leaves.shape[1] - 1)]
            prefetch(values, ahead * values.shape[1])
            leaf = np.uint64(leaves[tree, row])
            for output in range(values.shape[1]):
                total[row, in_round, output] += values[leaf, output]


@kernel
def _sum_shares(shares: tuple, leaves: Array, total: Array) -> None:
    starts, classes, values = shares
    last = leaves.shape[1] - 1
    for tree in range(leaves.shape[0]):
        for row in range(leaves.shape[1]):
            prefetch(starts, leaves[tree, min(row + 2 * _ROWS_AHEAD, last)])
            ahead = starts[leaves[tree, min(row + _ROWS_AHEAD, last)]]
            prefetch(classes, ahead)
            prefetch(values, ahead)
            leaf = leaves[tree, row]
            for entry in range(starts[leaf], starts[leaf + 1]):
                total[row, classes[entry]] += values[entry]
