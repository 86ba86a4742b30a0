"""Sending rows down splits: binned rows while growing, raw rows afterwards."""

from typing import Any

import triton
import triton.language as tl

from ...._arrays import Array, as_float
from ...._arrays.segments import Segments, segment_bounds
from ...contract.tree_state import Binned, Frontier, Splits
from ...contract.tuning import Resources
from ...portable.trees.routing import Steps
from ..launcher import dense, launch
from .rules import LEAF, MISSING_BIN, category_key, goes_left

# From values to bins.

_BINNING_BLOCK = 1024


def assign_bins(
    engine: Resources, X: Array, edges: Array, is_nominal: Array, dtype: Any, n_measured: int
) -> tuple[Array, Array, Array]:
    place = engine.place
    n_rows, n_features = X.shape
    n_edges = edges.shape[1]
    codes = place.zeros((n_rows, n_features), dtype)
    low = place.full((n_features, n_measured), place.xp.inf, edges.dtype)
    high = -low
    n_values = n_rows * n_features
    given = dense((as_float(X), edges, is_nominal))
    sizes = (n_values, n_features, n_edges, n_edges.bit_length(), n_measured)
    n_programs = triton.cdiv(n_values, _BINNING_BLOCK)
    launch(_assign, place, n_programs, given, codes, low, high, sizes, BLOCK=_BINNING_BLOCK)
    return codes, low, high


@triton.jit
def count_below(
    keys: tl.tensor, length: tl.tensor, n_steps: tl.tensor, sought: tl.tensor, mask: tl.tensor
) -> tl.tensor:
    """A binary search in step for all lanes. `n_steps` is the bit length of `length`."""
    count = tl.zeros(sought.shape, tl.int64)
    for step in range(n_steps):
        further = count + (1 << (n_steps - 1 - step))
        inside = mask & (further <= length)
        count = tl.where(inside & (tl.load(keys + further - 1, inside, 0) < sought), further, count)
    return count


@triton.jit
def _assign(
    given: tl.tuple,
    codes: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    sizes: tl.tuple,
    BLOCK: tl.constexpr,
) -> None:
    X, edges, is_nominal = given
    n_values, n_features, n_edges, n_steps, n_measured = sizes
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n_values
    feature = at % n_features
    value = tl.load(X + at, inside, 0).to(tl.float64)
    is_present = inside & (value == value)
    nominal = tl.load(is_nominal + feature)
    is_ordered = is_present & (nominal == 0)
    below = count_below(edges + feature * n_edges, n_edges, n_steps, value, is_ordered)
    category = tl.where(is_present & (nominal != 0), value, 0.0).to(tl.int64)
    code = tl.where(is_present, below + category + 1, MISSING_BIN)
    tl.store(codes + at, code.to(codes.dtype.element_ty), inside)  # Each lane has its own value.

    # A range only widens, so a stale read can cause an idle atomic, but never skip a needed one.
    cell = feature * n_measured + code
    is_measured = is_ordered & (code < n_measured)
    is_lower = is_measured & (value < tl.load(low + cell, is_measured, 0))
    tl.atomic_min(low + cell, value, is_lower, sem="relaxed")
    is_higher = is_measured & (value > tl.load(high + cell, is_measured, 0))
    tl.atomic_max(high + cell, value, is_higher, sem="relaxed")


_BLOCK = 512


def _searchable(categories: Array) -> tuple[Array, int, int]:
    """The keys, their number, and the steps of a binary search among them."""
    return dense(categories), categories.shape[0], categories.shape[0].bit_length()


@triton.jit
def _is_listed(categories: tl.tuple, key: tl.tensor, mask: tl.tensor) -> tl.tensor:
    keys, n_keys, n_steps = categories
    at = count_below(keys, n_keys, n_steps, key, mask)
    return mask & (tl.load(keys + at, mask & (at < n_keys), -1) == key)


def partition(
    engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    """A running count of the rows that go left gives each row its place, without a sort."""
    place = engine.place
    xp = place.xp
    segments, position = Segments.chosen(frontier.bounds, nodes)
    owner = segments.owner
    count = owner.shape[0]
    n_programs = triton.cdiv(count, _BLOCK)
    frontier = dense(frontier)
    items = (frontier, owner, position, count)
    binned = (dense(table.codes), dense(table.is_nominal), table.codes.shape[1])
    cuts = dense((splits.feature, splits.last_left, splits.missing_left))
    tests = (*cuts, _searchable(splits.categories))
    is_left = place.zeros(count, xp.int8)
    launch(_choose_sides, place, n_programs, items, binned, tests, is_left, BLOCK=_BLOCK)

    sizes = segments.sizes
    bounds = segments.bounds
    lefts_before = segment_bounds(is_left)
    children = place.zeros(count, xp.int64), place.zeros(count, frontier.weights.dtype)
    launch(_move, place, n_programs, items, bounds, lefts_before, children, BLOCK=_BLOCK)
    n_left = lefts_before[bounds[1:]] - lefts_before[bounds[:-1]]
    return *children, xp.reshape(xp.stack([n_left, sizes - n_left], axis=1), (-1,))


@triton.jit
def _choose_sides(
    items: tl.tuple, binned: tl.tuple, tests: tl.tuple, out: tl.tensor, BLOCK: tl.constexpr
) -> None:
    frontier, owners, positions, count = items
    codes, is_nominal, n_features = binned
    features, last_lefts, missing_lefts, categories = tests
    item = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = item < count
    owner = tl.load(owners + item, inside, 0)
    row = tl.load(frontier.rows + tl.load(positions + item, inside, 0))
    feature = tl.load(features + owner)
    missing_left = tl.load(missing_lefts + owner) != 0
    code = tl.load(codes + row * n_features + feature).to(tl.int64)
    nominal = tl.load(is_nominal + feature) != 0
    is_present = code != MISSING_BIN
    is_listed = _is_listed(categories, category_key(owner, code - 1), is_present & nominal)
    is_below = code <= tl.load(last_lefts + owner)
    is_left = goes_left(is_present & ~nominal, is_below, is_listed, missing_left)
    tl.store(out + item, is_left.to(tl.int8), inside)  # Each lane has its own item.


@triton.jit
def _move(
    items: tl.tuple, bounds: tl.tensor, lefts_before: tl.tensor, out: tl.tuple, BLOCK: tl.constexpr
) -> None:
    frontier, owners, positions, count = items
    out_rows, out_weights = out
    item = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = item < count
    owner, position = tl.load(owners + item, inside, 0), tl.load(positions + item, inside, 0)
    start, stop = tl.load(bounds + owner), tl.load(bounds + owner + 1)
    before = tl.load(lefts_before + item, inside, 0)
    is_left = tl.load(lefts_before + item + 1, inside, 0) > before
    # A left row follows the left rows before it, and a right row moves past those after it. That
    # is a permutation of the node's stretch, so no two lanes write to one place.
    as_left = start + before - tl.load(lefts_before + start)
    as_right = item + tl.load(lefts_before + stop) - before
    target = tl.where(is_left, as_left, as_right)
    tl.store(out_rows + target, tl.load(frontier.rows + position), inside)
    tl.store(out_weights + target, tl.load(frontier.weights + position), inside)


def find_leaves(engine: Resources, steps: Steps, X: Array) -> Array:
    place = engine.place
    routes = steps.routes
    n_trees = routes.starts.shape[0] - 1
    n_programs = n_trees * triton.cdiv(X.shape[0], _BLOCK)
    leaves = place.zeros((n_trees, X.shape[0]), place.xp.int64)
    trees = (*dense(routes[:5]), _searchable(routes.categories))
    launch(_descend, place, n_programs, trees, (dense(as_float(X)), *X.shape), leaves, BLOCK=_BLOCK)
    return leaves


@triton.jit
def _descend(trees: tl.tuple, table: tl.tuple, leaves: tl.tensor, BLOCK: tl.constexpr) -> None:
    starts, features, thresholds, children_left, missing_lefts, categories = trees
    X, n_rows, n_features = table
    program = tl.program_id(0).to(tl.int64)
    n_blocks = tl.cdiv(n_rows, BLOCK)
    tree = program // n_blocks
    row = program % n_blocks * BLOCK + tl.arange(0, BLOCK)
    root = tl.load(starts + tree)
    node = root + tl.zeros((BLOCK,), tl.int64)
    left = tl.load(children_left + node, row < n_rows, LEAF)
    while tl.max(left, axis=0) != LEAF:
        moving = left != LEAF
        value = tl.load(X + row * n_features + tl.load(features + node), moving, 0).to(tl.float64)
        threshold = tl.load(thresholds + node)
        missing_left = tl.load(missing_lefts + node) != 0
        has_category = moving & (threshold != threshold) & (value == value)
        key = category_key(node, tl.where(has_category, value, 0.0).to(tl.int64))
        is_listed = _is_listed(categories, key, has_category)
        is_ordered = (value == value) & ~has_category
        is_left = goes_left(is_ordered, value <= threshold, is_listed, missing_left)
        node = tl.where(moving, root + left + 1 - is_left.to(tl.int64), node)
        left = tl.load(children_left + node, moving, LEAF)
    tl.store(leaves + tree * n_rows + row, node, row < n_rows)  # One lane for each tree and row.
