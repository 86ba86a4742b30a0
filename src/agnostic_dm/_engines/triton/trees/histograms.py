"""The cells of (node, feature) pairs: one for each bin of a large node, or row of a small one.

All writes of sums are atomic additions of integers, whose result does not depend on their order.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ...._arrays import Array, place_of
from ...._arrays.segments import segment_bounds, segment_ids
from ...contract.trees.splits import node_sizes
from ...contract.trees.state import Search
from ..launcher import dense, launch

SMALL_NODE = 32
_SMALL_NODES_PER_PROGRAM = 4
_ROWS_PER_PROGRAM = 512


class Histograms(NamedTuple):
    """Occupied cells are in the order of their bins. Empty ones may lie between them."""

    sums: Array  # (pairs, channels, width); a last channel counts rows if a minimum is set
    bins: Array  # (pairs, width) int32


def n_sums(search: Search) -> int:
    return int(search.node_sums.totals.shape[0] + (search.rules.min_samples_leaf > 1))


def build_histograms(
    search: Search, nodes: Array, features: Array, width: int, *, small: bool
) -> Histograms:
    place = place_of(nodes)
    node_sums, frontier = search.node_sums, search.frontier
    xp = place.xp
    n_nodes, n_columns = features.shape
    sums = place.zeros((n_nodes * n_columns, n_sums(search), width), xp.int64)
    bins = place.zeros((n_nodes * n_columns, width), xp.int32)
    given = (
        search.table.codes,
        frontier.rows,
        frontier.bounds,
        node_sums.amounts,
        node_sums.classes,
    )
    arguments = [*map(dense, (*given, nodes, features)), sums, search.table.codes.shape[1]]
    arguments += [n_columns, node_sums.amounts.shape[1], node_sums.amounts.shape[0], sums.shape[1]]
    constants = {
        "WIDTH": width,
        "HAS_CLASSES": node_sums.classes.shape[0] > 0,
        "COUNTS_ROWS": search.rules.min_samples_leaf > 1,
    }
    if small:
        grid = (triton.cdiv(n_nodes, _SMALL_NODES_PER_PROGRAM),)
        count = _SMALL_NODES_PER_PROGRAM
        launch(_count_small, grid, *arguments, bins, n_nodes, NODES=count, **constants)
        return Histograms(sums, bins)
    n_pieces = (node_sizes(search, nodes) + _ROWS_PER_PROGRAM - 1) // _ROWS_PER_PROGRAM
    owner = segment_ids(n_pieces)
    firsts = segment_bounds(n_pieces)
    launch(
        _count_large, owner.shape, *arguments, owner, firsts, ROWS=_ROWS_PER_PROGRAM, **constants
    )
    return Histograms(sums, bins + xp.astype(place.arange(width), xp.int32))


@triton.jit
def _add_rows(
    cell: tl.tensor,
    position: tl.tensor,
    inside: tl.tensor,
    amounts: tl.tensor,
    classes: tl.tensor,
    n_positions: tl.tensor,
    n_amounts: tl.tensor,
    n_sums: tl.tensor,
    WIDTH: tl.constexpr,
    HAS_CLASSES: tl.constexpr,
    COUNTS_ROWS: tl.constexpr,
) -> None:
    """`cell` points at each row's cell in the first channel."""
    if HAS_CLASSES:
        channel = tl.load(classes + position, inside, 0)
        weight = tl.load(amounts + position, inside, 0)
        tl.atomic_add(cell + channel * WIDTH, weight, inside, sem="relaxed")
    else:
        source = amounts + position
        for index in range(n_amounts):
            tl.atomic_add(cell + index * WIDTH, tl.load(source, inside, 0), inside, sem="relaxed")
            source += n_positions
    if COUNTS_ROWS:
        tl.atomic_add(cell + (n_sums - 1) * WIDTH, inside.to(tl.int64), inside, sem="relaxed")


@triton.jit
def _count_large(
    codes: tl.tensor,
    rows: tl.tensor,
    bounds: tl.tensor,
    amounts: tl.tensor,
    classes: tl.tensor,
    nodes: tl.tensor,
    features: tl.tensor,
    sums: tl.tensor,
    n_features: tl.tensor,
    n_columns: tl.tensor,
    n_positions: tl.tensor,
    n_amounts: tl.tensor,
    n_sums: tl.tensor,
    owners: tl.tensor,
    firsts: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    HAS_CLASSES: tl.constexpr,
    COUNTS_ROWS: tl.constexpr,
) -> None:
    """Many programs share a node, each with one piece of its rows."""
    piece = tl.program_id(0)
    owner = tl.load(owners + piece)
    node = tl.load(nodes + owner)
    position = (
        tl.load(bounds + node) + (piece - tl.load(firsts + owner)) * ROWS + tl.arange(0, ROWS)
    )
    inside = position < tl.load(bounds + node + 1)
    row_start = codes + tl.load(rows + position, inside, 0) * n_features
    for column in range(n_columns):
        pair = owner * n_columns + column
        code = tl.load(row_start + tl.load(features + pair), inside, 0).to(tl.int64)
        cell = sums + pair * n_sums * WIDTH + code
        _add_rows(
            cell,
            position,
            inside,
            amounts,
            classes,
            n_positions,
            n_amounts,
            n_sums,
            WIDTH,
            HAS_CLASSES,
            COUNTS_ROWS,
        )


@triton.jit
def _count_small(
    codes: tl.tensor,
    rows: tl.tensor,
    bounds: tl.tensor,
    amounts: tl.tensor,
    classes: tl.tensor,
    nodes: tl.tensor,
    features: tl.tensor,
    sums: tl.tensor,
    n_features: tl.tensor,
    n_columns: tl.tensor,
    n_positions: tl.tensor,
    n_amounts: tl.tensor,
    n_sums: tl.tensor,
    bins: tl.tensor,
    n_nodes: tl.tensor,
    NODES: tl.constexpr,
    WIDTH: tl.constexpr,
    HAS_CLASSES: tl.constexpr,
    COUNTS_ROWS: tl.constexpr,
) -> None:
    """A row's cell is the number of rows of its node with a lower code."""
    owner = (tl.program_id(0).to(tl.int64) * NODES + tl.arange(0, NODES))[:, None]
    is_node = owner < n_nodes
    node = tl.load(nodes + owner, is_node, 0)
    position = tl.load(bounds + node) + tl.arange(0, WIDTH)[None, :]
    inside = is_node & (position < tl.load(bounds + node + 1))
    row_start = codes + tl.load(rows + position, inside, 0) * n_features
    for column in range(n_columns):
        pair = owner * n_columns + column
        code = tl.load(row_start + tl.load(features + pair, is_node, 0), inside, 0).to(tl.int32)
        is_lower = inside[:, None, :] & (code[:, None, :] < code[:, :, None])
        rank = tl.sum(is_lower.to(tl.int32), axis=2)
        tl.store(bins + pair * WIDTH + rank, code, inside)  # Rows that share a cell write one code.
        cell = sums + pair * n_sums * WIDTH + rank
        _add_rows(
            cell,
            position,
            inside,
            amounts,
            classes,
            n_positions,
            n_amounts,
            n_sums,
            WIDTH,
            HAS_CLASSES,
            COUNTS_ROWS,
        )
