"""Assign values to bins, and build the histograms of many (node, feature) pairs at once.

All histograms of one call have the same number of cells. A large node has a cell for every bin. A
small one has fewer rows than bins, so only its occupied bins get cells:

    bins of the rows   9 2 9 200        cells   2  9  200  (empty)
"""

from typing import Any, NamedTuple

from ...._arrays import Array, place_of, scatter_max, scatter_min, to_numpy
from ...._arrays.segments import (
    LONGEST_SCANNED_ROW,
    Segments,
    put,
    scatter_add_by_row,
    segment_bounds,
)
from ...._arrays.selection import gather, index_dtype
from ...._runtime.threads import thread_map
from ...contract.tree_state import MISSING_BIN, Binned, Search
from ...contract.tuning import Resources

# Ranking by a table of all the bins beats sorting until it has this many entries for each row.
_BINS_WORTH_A_ROW = 32


class Histograms(NamedTuple):
    """One histogram for each pair. Cells ascend by bin; an empty cell's bin means nothing."""

    sums: Array  # (channels, pairs, cells); a last channel counts rows if there is a minimum
    bins: Array  # (pairs, cells)
    node: Array  # (pairs,)
    feature: Array  # (pairs,)


def assign_bins(
    engine: Resources, X: Array, edges: Array, is_nominal: Array, dtype: Any, n_measured: int
) -> tuple[Array, Array, Array]:
    """Return each value's code, and the range of the values in the first `n_measured` bins."""
    place = engine.place
    xp = place.xp
    nominal = to_numpy(is_nominal)

    def assign_column(feature: int) -> tuple[Array, Array, Array]:
        column = xp.astype(X[:, feature], edges.dtype)
        missing = xp.isnan(column)
        column = xp.where(missing, 0.0, column)
        below = column if nominal[feature] else xp.searchsorted(edges[feature, :], column)
        codes = xp.where(missing, MISSING_BIN, xp.astype(below, xp.int64) + 1)
        measured = slice(0, X.shape[0] if n_measured and not nominal[feature] else 0)
        low = scatter_min(codes[measured], column[measured], n_measured, xp.inf)
        high = scatter_max(codes[measured], column[measured], n_measured, -xp.inf)
        return xp.astype(codes, dtype), low, high

    columns = thread_map(assign_column, range(X.shape[1]), engine.n_threads)
    codes, low, high = zip(*columns, strict=True)
    return xp.stack(codes, axis=1), xp.stack(low), xp.stack(high)


def build_histograms(
    search: Search, nodes: Array, features: Array, n_rows: int, n_cells: int
) -> Histograms:
    """Build a histogram for each entry of the (columns, nodes) `features`, row by row.

    `n_rows` counts the rows of all the nodes. `n_cells` is the table's width, or else at least the
    size of the largest node.
    """
    place = place_of(nodes)
    xp = place.xp
    n_pairs = features.shape[0] * features.shape[1]
    segments, position = Segments.chosen(search.frontier.bounds, nodes, n_rows)
    codes = _gather_codes(search.table, gather(search.frontier.rows, position), segments, features)
    if n_cells == search.table.width:
        cell = codes
        bins = xp.broadcast_to(place.arange(n_cells), (n_pairs, n_cells))
    else:
        cell, bins = _occupied_cells(codes, segments, search.table.width, n_cells)
    return Histograms(
        sums=xp.permute_dims(_add_up(search, segments, position, cell, n_cells), (1, 0, 2)),
        bins=bins,
        node=xp.reshape(xp.broadcast_to(nodes, features.shape), (-1,)),
        feature=xp.reshape(features, (-1,)),
    )


def _gather_codes(table: Binned, rows: Array, segments: Segments, features: Array) -> Array:
    """Return the (columns, positions) codes. With the long axis last, inner loops are long."""
    if table.is_sparse:
        return table.stored.at(rows, segments.spread(features))
    codes = table.codes
    place = place_of(codes)
    xp = place.xp
    dtype = index_dtype(place, codes.shape[0] * codes.shape[1])
    row_starts = xp.astype(rows, dtype)
    row_starts *= codes.shape[1]
    index = segments.spread(xp.astype(features, dtype))
    index += row_starts
    return gather(xp.reshape(codes, (-1,)), index)


def _occupied_cells(
    codes: Array, segments: Segments, width: int, n_cells: int
) -> tuple[Array, Array]:
    """Return each code's rank among its pair's distinct codes, and the (pairs, cells) bins."""
    place = place_of(codes)
    xp = place.xp
    n_pairs = codes.shape[0] * segments.count
    pair = xp.reshape(place.arange(n_pairs), (codes.shape[0], segments.count))
    keys = xp.reshape(segments.spread(pair * width) + codes, (-1,))
    if width <= min(_BINS_WORTH_A_ROW * n_cells, LONGEST_SCANNED_ROW):
        dtype = xp.int16
        occurs = put(keys, xp.broadcast_to(place.full(1, 1, dtype), keys.shape), n_pairs * width)
        up_to = xp.cumulative_sum(xp.reshape(occurs, (n_pairs, width)), axis=1, dtype=dtype)
        rank = xp.reshape(gather(xp.reshape(up_to, (-1,)), keys), codes.shape) - 1
    else:
        order = xp.argsort(keys, stable=False)
        ordered = gather(keys, order)
        # The sort leaves each pair's keys where they were, so its first key has its rank 0.
        before = xp.reshape(segment_bounds(ordered[1:] != ordered[:-1]), codes.shape)
        before -= segments.spread(xp.take(before, segments.bounds[:-1], axis=1))
        rank = xp.reshape(put(order, xp.reshape(before, (-1,)), keys.shape[0]), codes.shape)
    cells = xp.reshape(segments.spread(pair * n_cells) + rank, (-1,))
    bins = put(cells, xp.reshape(codes, (-1,)), n_pairs * n_cells)
    return rank, xp.reshape(bins, (n_pairs, n_cells))


def _add_up(
    search: Search, segments: Segments, position: Array, cell: Array, n_cells: int
) -> Array:
    """Return the (pairs, channels, cells) sums, from each row's cell in each column."""
    place = place_of(cell)
    xp = place.xp
    node_sums = search.node_sums
    n_pairs = cell.shape[0] * segments.count

    def add(amounts: Array, index: Array, n_channels: int) -> Array:
        sums = scatter_add_by_row(index, amounts, segments.count * n_channels * n_cells)
        return xp.reshape(sums, (n_pairs, n_channels, n_cells))

    def first_cells(n_channels: int) -> Array:
        return segments.spread(place.arange(segments.count) * (n_channels * n_cells))

    amounts = [gather(amount, position) for amount in xp.unstack(node_sums.amounts)]
    sums = []
    if node_sums.classes.shape[0]:  # The weight goes to the channel of the row's class.
        n_classes = node_sums.totals.shape[0]
        first = place.asarray(gather(node_sums.classes, position), xp.int64)
        first *= n_cells
        first += first_cells(n_classes)
        sums.append(add(amounts.pop(), first + cell, n_classes))
    if search.rules.min_samples_leaf > 1:
        amounts.append(xp.ones_like(position))
    if amounts:
        index = first_cells(1) + cell
        sums += [add(amount, index, 1) for amount in amounts]
    return xp.concat(sums, axis=1) if len(sums) > 1 else sums[0]
