"""Sending rows down splits: binned rows while growing, raw rows afterwards."""

import triton
import triton.language as tl

from ...._arrays import Array, as_float
from ...._arrays.segments import segment_bounds, segment_items
from ... import Engine
from ...trees.state import Binned, Frontier, Routes, Splits
from ..launcher import dense, launch
from .bins import count_below
from .constants import LEAF, LEVEL_BITS, MISSING_BIN

_BLOCK = 512


def _level_arguments(levels: Array) -> tuple[Array, int, int]:
    return dense(levels), levels.shape[0], levels.shape[0].bit_length()


@triton.jit
def _is_listed(
    levels: tl.tensor, n_levels: tl.tensor, n_steps: tl.tensor, key: tl.tensor, mask: tl.tensor
) -> tl.tensor:
    at = count_below(levels, n_levels, n_steps, key, mask)
    return tl.load(levels + at, mask & (at < n_levels), -1) == key


def partition(
    engine: Engine, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    """A running count of the rows that go left gives each row its place, without a sort."""
    place = engine.place
    xp = place.xp
    owner, position = segment_items(frontier.bounds, nodes)
    count, grid = owner.shape[0], (triton.cdiv(owner.shape[0], _BLOCK),)
    goes_left = place.zeros(count, xp.int8)
    of_splits = (splits.feature, splits.last_left, splits.missing_left)
    arrays = map(dense, (table.codes, table.is_nominal, frontier.rows, *of_splits))
    sizes = (count, table.codes.shape[1], *_level_arguments(splits.levels))
    launch(_choose_sides, grid, *arrays, owner, position, goes_left, *sizes, BLOCK=_BLOCK)

    bounds, before = segment_bounds(frontier.sizes[nodes]), segment_bounds(goes_left)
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
    levels: tl.tensor,
    n_levels: tl.tensor,
    n_steps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    item = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = item < count
    owner, row = (
        tl.load(owners + item, inside, 0),
        tl.load(rows + tl.load(positions + item, inside, 0)),
    )
    feature, missing_left = tl.load(features + owner), tl.load(missing_lefts + owner) != 0
    code = tl.load(codes + row * n_features + feature).to(tl.int64)
    nominal = tl.load(is_nominal + feature) != 0
    key, has_level = (owner << LEVEL_BITS) + code - 1, nominal & (code != MISSING_BIN)
    by_level = _is_listed(levels, n_levels, n_steps, key, has_level) != missing_left
    goes_left = tl.where(nominal, by_level, code <= tl.load(last_lefts + owner))
    goes_left = tl.where(code == MISSING_BIN, missing_left, goes_left)
    tl.store(out + item, goes_left.to(tl.int8), inside)  # Each lane has its own item.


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
    goes_left = tl.load(lefts_before + item + 1, inside, 0) > before
    # A left row follows the left rows before it, and a right row moves past those after it. That
    # is a permutation of the node's stretch, so no two lanes write to one place.
    as_left, as_right = (
        start + before - tl.load(lefts_before + start),
        item + tl.load(lefts_before + stop) - before,
    )
    target = tl.where(goes_left, as_left, as_right)
    tl.store(out_rows + target, tl.load(rows + position), inside)
    tl.store(out_weights + target, tl.load(weights + position), inside)


def find_leaves(engine: Engine, routes: Routes, X: Array) -> Array:
    n_trees, n_blocks = routes.starts.shape[0] - 1, triton.cdiv(X.shape[0], _BLOCK)
    leaves = engine.place.zeros((n_trees, X.shape[0]), engine.place.xp.int64)
    arrays, levels = map(dense, (as_float(X), *routes[:5])), _level_arguments(routes.levels)
    launch(_descend, (n_trees * n_blocks,), *arrays, leaves, *X.shape, *levels, BLOCK=_BLOCK)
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
    levels: tl.tensor,
    n_levels: tl.tensor,
    n_steps: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    program, n_blocks = tl.program_id(0).to(tl.int64), tl.cdiv(n_rows, BLOCK)
    tree, row = program // n_blocks, program % n_blocks * BLOCK + tl.arange(0, BLOCK)
    root = tl.load(starts + tree)
    node = root + tl.zeros((BLOCK,), tl.int64)
    left = tl.load(children_left + node, row < n_rows, LEAF)
    while tl.max(left, axis=0) != LEAF:
        moving = left != LEAF
        value = tl.load(X + row * n_features + tl.load(features + node), moving, 0).to(tl.float64)
        threshold, missing_left = tl.load(thresholds + node), tl.load(missing_lefts + node) != 0
        has_level = moving & (threshold != threshold) & (value == value)
        key = (node << LEVEL_BITS) + tl.where(has_level, value, 0.0).to(tl.int64)
        by_level = _is_listed(levels, n_levels, n_steps, key, has_level) != missing_left
        goes_left = tl.where(has_level, by_level, value <= threshold)
        goes_left = tl.where(value == value, goes_left, missing_left)
        node = tl.where(moving, root + left + 1 - goes_left.to(tl.int64), node)
        left = tl.load(children_left + node, moving, LEAF)
    tl.store(leaves + tree * n_rows + row, node, row < n_rows)  # One lane for each tree and row.
