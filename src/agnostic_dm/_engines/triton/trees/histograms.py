"""Build the histograms of many (node, feature) pairs on a GPU.

A *code* is the number of a value's bin. A large node has a cell for each bin, and a small node a
cell for each distinct code of its rows. A cell has a sum for each *channel*: the weight of each
class, or the weight and each weighted target. An *amount* is a row's term of a sum, in fixed point.
A *position* is an index into `frontier.rows`, which lists the rows of one depth, node after node.

All sums are written by atomic additions of integers, whose result does not depend on their order.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ...._arrays import Array, place_of
from ...._arrays.segments import segment_bounds, segment_ids
from ...contract.tree_primitives import node_sizes
from ...contract.tree_state import Frontier, Search
from ...portable.trees.histograms import Histograms
from ..launcher import dense, launch

SMALL_NODE = 32  # the most rows in a small node
_SMALL_NODES_PER_PROGRAM = 4
_ROWS_PER_PROGRAM = 512


class _Counting(NamedTuple):
    """The arguments of both kernels. A pair is one entry of `features`."""

    codes: Array  # (rows, n_features)
    frontier: Frontier
    amounts: Array  # (n_amounts, n_positions)
    classes: Array  # (n_positions,) empty for numeric targets
    nodes: Array  # (nodes,)
    features: Array  # (nodes, n_columns) the features to try in each node
    sums: Array  # out: (pairs, n_sums, WIDTH)
    n_features: int
    n_columns: int
    n_amounts: int
    n_positions: int
    n_sums: int
    WIDTH: tl.constexpr
    HAS_CLASSES: tl.constexpr
    COUNTS_ROWS: tl.constexpr


def build_histograms(
    search: Search, nodes: Array, features: Array, width: int, *, small: bool
) -> Histograms:
    """Build a histogram of `width` cells for each entry of the (nodes, columns) `features`."""
    place = place_of(nodes)
    xp = place.xp
    n_nodes, n_columns = features.shape
    sums = place.zeros((n_nodes * n_columns, n_sums(search), width), xp.int64)
    bins = place.zeros((n_nodes * n_columns, width), xp.int32)
    codes = search.table.codes
    amounts, classes, *_ = search.node_sums
    arrays = dense((codes, search.frontier, amounts, classes, nodes, features, sums))
    sizes = (codes.shape[1], n_columns, *amounts.shape, sums.shape[1])
    constants = map(tl.constexpr, (width, classes.shape[0] > 0, search.rules.min_samples_leaf > 1))
    job = _Counting(*arrays, *sizes, *constants)
    if small:
        n_programs = triton.cdiv(n_nodes, _SMALL_NODES_PER_PROGRAM)
        launch(_count_small, place, n_programs, job, bins, n_nodes, NODES=_SMALL_NODES_PER_PROGRAM)
    else:
        n_pieces = (node_sizes(search, nodes) + _ROWS_PER_PROGRAM - 1) // _ROWS_PER_PROGRAM
        owners, firsts = segment_ids(n_pieces), segment_bounds(n_pieces)
        launch(_count_large, place, owners.shape[0], job, owners, firsts, ROWS=_ROWS_PER_PROGRAM)
        bins = bins + xp.astype(place.arange(width), xp.int32)
    node = xp.reshape(xp.broadcast_to(nodes[:, None], features.shape), (-1,))
    # `Histograms` has the channels first. This view leaves each pair's sums together in memory.
    return Histograms(xp.moveaxis(sums, 1, 0), bins, node, xp.reshape(features, (-1,)))


def n_sums(search: Search) -> int:
    """Return the number of sums in a cell: the channels, and a row count for `min_samples_leaf`."""
    return int(search.node_sums.totals.shape[0] + (search.rules.min_samples_leaf > 1))


@triton.jit
def _count_large(job: _Counting, owners: tl.tensor, firsts: tl.tensor, ROWS: tl.constexpr) -> None:
    """Add one piece of a large node's rows to its histograms. Many programs share a node.

    `owners` holds each piece's index into `job.nodes`, and `firsts` each node's first piece.
    """
    piece = tl.program_id(0)
    owner = tl.load(owners + piece)
    bounds = job.frontier.bounds + tl.load(job.nodes + owner)
    position = tl.load(bounds) + (piece - tl.load(firsts + owner)) * ROWS + tl.arange(0, ROWS)
    inside = position < tl.load(bounds + 1)
    row_start = job.codes + tl.load(job.frontier.rows + position, inside, 0) * job.n_features
    for column in range(job.n_columns):
        pair = owner * job.n_columns + column
        code = tl.load(row_start + tl.load(job.features + pair), inside, 0).to(tl.int64)
        _add_rows(job, job.sums + pair * job.n_sums * job.WIDTH + code, position, inside)


@triton.jit
def _count_small(job: _Counting, bins: tl.tensor, n_nodes: tl.tensor, NODES: tl.constexpr) -> None:
    """Build the histograms of a few small nodes.

    A row's cell is the number of distinct lower codes in its node. So categories fill the leading
    cells, which alone are ordered afterwards.
    """
    row = tl.arange(0, job.WIDTH)
    is_earlier = row[None, None, :] < row[None, :, None]
    owner = (tl.program_id(0).to(tl.int64) * NODES + tl.arange(0, NODES))[:, None]
    is_node = owner < n_nodes
    bounds = job.frontier.bounds + tl.load(job.nodes + owner, is_node, 0)
    position = tl.load(bounds) + row[None, :]
    inside = is_node & (position < tl.load(bounds + 1))
    row_start = job.codes + tl.load(job.frontier.rows + position, inside, 0) * job.n_features
    for column in range(job.n_columns):
        pair = owner * job.n_columns + column
        code = tl.load(row_start + tl.load(job.features + pair, is_node, 0), inside, 0).to(tl.int32)
        is_repeat = is_earlier & (code[:, None, :] == code[:, :, None])
        is_first = inside & (tl.sum(is_repeat.to(tl.int32), axis=2) == 0)
        is_lower = is_first[:, None, :] & (code[:, None, :] < code[:, :, None])
        rank = tl.sum(is_lower.to(tl.int32), axis=2)
        tl.store(bins + pair * job.WIDTH + rank, code, inside)  # Rows that share a cell agree.
        _add_rows(job, job.sums + pair * job.n_sums * job.WIDTH + rank, position, inside)


@triton.jit
def _add_rows(job: _Counting, cell: tl.tensor, position: tl.tensor, inside: tl.tensor) -> None:
    """Add each row's amounts to its cell. `cell` points at that cell in the first channel."""
    if job.HAS_CLASSES:
        channel = tl.load(job.classes + position, inside, 0)
        weight = tl.load(job.amounts + position, inside, 0)
        tl.atomic_add(cell + channel * job.WIDTH, weight, inside, sem="relaxed")
    else:
        source = job.amounts + position
        for index in range(job.n_amounts):
            amount = tl.load(source, inside, 0)
            tl.atomic_add(cell + index * job.WIDTH, amount, inside, sem="relaxed")
            source += job.n_positions
    if job.COUNTS_ROWS:
        count = cell + (job.n_sums - 1) * job.WIDTH
        tl.atomic_add(count, inside.to(tl.int64), inside, sem="relaxed")
