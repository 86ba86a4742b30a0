"""Sending rows down splits: binned rows while growing, raw rows afterwards."""

import triton
import triton.language as tl

from ...._arrays import Array, as_float
from ...._arrays.segments import segment_bounds, segment_items
from ...contract.resources import Resources
from ...contract.trees.state import Binned, Frontier, Routes, Splits
from ..launcher import dense, launch
from .bins import count_below
from .rules import CATEGORY_BITS, LEAF, MISSING_BIN, goes_left

_BLOCK = 512


def _category_arguments(categories: Array) -> tuple[Array, int, int]:
    return dense(categories), categories.shape[0], categories.shape[0].bit_length()


@triton.jit
def _is_listed(
    categories: tl.tensor,
    n_categories: tl.tensor,
    n_steps: tl.tensor,
    key: tl.tensor,
    mask: tl.tensor,
) -> tl.tensor:
    at = count_below(categories, n_categories, n_steps, key, mask)
    return mask & (tl.load(categories + at, mask & (at < n_categories), -1) == key)


def partition(
    engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    """A running count of the rows that go left gives each row its place, without a sort."""
    place = engine.place
    xp = place.xp
    owner, position = segment_items(frontier.bounds, nodes)
    count = owner.shape[0]
    grid = (triton.cdiv(owner.shape[0], _BLOCK),)
    is_left = place.zeros(count, xp.int8)
    of_splits = (splits.feature, splits.last_left, splits.missing_left)
    arrays = map(dense, (table.codes, table.is_nominal, frontier.rows, *of_splits))
    sizes = (count, table.codes.shape[1], *_category_arguments(splits.categories))
    launch(_choose_sides, grid, *arrays, owner, position, is_left, *sizes, BLOCK=_BLOCK)

    bounds, before = segment_bounds(frontier.sizes[nodes]), segment_bounds(is_left)
    rows, weights = place.zeros(count, xp.int64), place.zeros(count, frontier.weights.dtype)
    arrays = map(dense, (frontier.rows, frontier.weights))
    launch(
        _move, grid, *arrays, owner, position, bounds, before, rows, weights, count, BLOCK=_BLOCK
    )
    n_left = before[bounds[1:]] - before[bounds[:-1]]
    return (
        rows,
        weights,
        xp.reshape(xp.stack([n_left, frontier.sizes[nodes] - n_left], axis=1), (-1,)),
    )


@triton.jit
def _choose_sides(
    codes: tl.tensor,
    is_nominal: tl.tensor,
    rows: tl.tensor,
    features: tl.tensor,
    last_lefts: tl.tensor,
    missing_lefts: tl.tensor,
    owners: tl.tensor,
    positions: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    n_features: tl.tensor,
    categories: tl.tensor,
    n_categories: tl.tensor,
    n_steps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    item = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = item < count
    owner = tl.load(owners + item, inside, 0)
    row = tl.load(rows + tl.load(positions + item, inside, 0))
    feature = tl.load(features + owner)
    missing_left = tl.load(missing_lefts + owner) != 0
    code = tl.load(codes + row * n_features + feature).to(tl.int64)
    nominal = tl.load(is_nominal + feature) != 0
    is_present = code != MISSING_BIN
    key = (owner << CATEGORY_BITS) + code - 1
    is_listed = _is_listed(categories, n_categories, n_steps, key, is_present & nominal)
    is_below = code <= tl.load(last_lefts + owner)
    is_left = goes_left(is_present & ~nominal, is_below, is_listed, missing_left)
    tl.store(out + item, is_left.to(tl.int8), inside)  # Each lane has its own item.


@triton.jit
def _move(
    rows: tl.tensor,
    weights: tl.tensor,
    owners: tl.tensor,
    positions: tl.tensor,
    bounds: tl.tensor,
    lefts_before: tl.tensor,
    out_rows: tl.tensor,
    out_weights: tl.tensor,
    count: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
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
    tl.store(out_rows + target, tl.load(rows + position), inside)
    tl.store(out_weights + target, tl.load(weights + position), inside)


def find_leaves(engine: Resources, routes: Routes, X: Array) -> Array:
    n_trees = routes.starts.shape[0] - 1
    n_blocks = triton.cdiv(X.shape[0], _BLOCK)
    leaves = engine.place.zeros((n_trees, X.shape[0]), engine.place.xp.int64)
    arrays = map(dense, (as_float(X), *routes[:5]))
    categories = _category_arguments(routes.categories)
    launch(_descend, (n_trees * n_blocks,), *arrays, leaves, *X.shape, *categories, BLOCK=_BLOCK)
    return leaves


@triton.jit
def _descend(
    X: tl.tensor,
    starts: tl.tensor,
    features: tl.tensor,
    thresholds: tl.tensor,
    children_left: tl.tensor,
    missing_lefts: tl.tensor,
    leaves: tl.tensor,
    n_rows: tl.tensor,
    n_features: tl.tensor,
    categories: tl.tensor,
    n_categories: tl.tensor,
    n_steps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    n_blocks = tl.cdiv(n_rows, BLOCK)
    tree, row = program // n_blocks, program % n_blocks * BLOCK + tl.arange(0, BLOCK)
    root = tl.load(starts + tree)
    node = root + tl.zeros((BLOCK,), tl.int64)
    left = tl.load(children_left + node, row < n_rows, LEAF)
    while tl.max(left, axis=0) != LEAF:
        moving = left != LEAF
        value = tl.load(X + row * n_features + tl.load(features + node), moving, 0).to(tl.float64)
        threshold = tl.load(thresholds + node)
        missing_left = tl.load(missing_lefts + node) != 0
        has_category = moving & (threshold != threshold) & (value == value)
        key = (node << CATEGORY_BITS) + tl.where(has_category, value, 0.0).to(tl.int64)
        is_listed = _is_listed(categories, n_categories, n_steps, key, has_category)
        is_ordered = (value == value) & ~has_category
        is_left = goes_left(is_ordered, value <= threshold, is_listed, missing_left)
        node = tl.where(moving, root + left + 1 - is_left.to(tl.int64), node)
        left = tl.load(children_left + node, moving, LEAF)
    tl.store(leaves + tree * n_rows + row, node, row < n_rows)  # One lane for each tree and row.
