"""Find each feature's best split in each node, by scanning the cuts of its histogram.

A *pair* is one node and one feature. The search is cut into pieces whose nodes are of like size, so
that all histograms of a piece have one shape and few of their cells stay empty.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...._arrays import Array, place_of, to_numpy
from ...._arrays.segments import put, running_sums
from ...._arrays.selection import gather
from ...._runtime.threads import spans, thread_map
from ...contract.tree_primitives import Merit, join_splits, node_sizes, take_splits
from ...contract.tree_rules import beats, drawn_threshold, is_left_of_drawn
from ...contract.tree_state import (
    MISSING_BIN,
    Search,
    Splits,
    Subtrees,
    Unfinished,
)
from ...contract.tree_sums import weight_of
from ...contract.tuning import Resources
from .choice import choose_among_features
from .histograms import Histograms, build_histograms
from .nominal import finish_nominal, order_categories
from .scores import left_is_heavier, score_candidates

_BYTES_PER_VALUE = 80  # one row of a node in one column
_BYTES_PER_CELL = 64  # and as many again for each channel
# On the host, larger pieces save no more calls than they lose in the cache.
_MOST_BYTES_ON_HOST = 2**27
# This many empty cells take about as long as the calls for one more piece.
_CELLS_WORTH_A_PIECE = {True: 2**14, False: 2**22}  # on the host, and on a device
# Columns that are searched together share the work of listing a node's rows.
_LEAST_COLUMNS = 8


class _Piece(NamedTuple):
    """Some nodes and some of their features, whose histograms are built together."""

    nodes: slice
    columns: slice
    n_rows: int
    n_cells: int  # of each histogram


def feature_splits(engine: Resources, search: Search, nodes: Array, features: Array) -> Splits:
    """Return the best split for each entry of the (nodes, columns) `features`, row by row."""
    place = engine.place
    xp = place.xp
    n_nodes, n_columns = features.shape
    sizes = node_sizes(search, nodes)
    by_size = xp.argsort(sizes)
    nodes = nodes[by_size]
    features = xp.take(features, by_size, axis=0).T
    entries = by_size * n_columns + place.arange(n_columns)[:, None]  # of the result

    def search_piece(piece: _Piece) -> Splits:
        drawn = features[piece.columns, piece.nodes]
        histograms = build_histograms(
            search, nodes[piece.nodes], drawn, piece.n_rows, piece.n_cells
        )
        if not search.table.most_categories:
            return _best_cuts(search, histograms)[0]
        histograms = order_categories(search, histograms)
        return finish_nominal(engine, search, histograms, *_best_cuts(search, histograms))

    pieces = list(_cut_into_pieces(engine, search, to_numpy(sizes[by_size]), n_columns))
    splits = join_splits(thread_map(search_piece, pieces, engine.n_threads))
    found = xp.concat([xp.reshape(entries[piece.columns, piece.nodes], (-1,)) for piece in pieces])
    return take_splits(splits, put(found, place.arange(n_nodes * n_columns), n_nodes * n_columns))


def best_splits(engine: Resources, search: Search, nodes: Array, merit: Merit | None) -> Splits:
    return choose_among_features(feature_splits, engine, search, nodes, merit)


def finish_subtrees(_engine: Resources, _task: Unfinished, /) -> Iterable[Subtrees] | None:
    """Decline: array code is quickest a depth at a time."""
    return None


def _cut_into_pieces(
    engine: Resources, search: Search, sizes: np.ndarray, n_columns: int
) -> Iterator[_Piece]:
    """Yield pieces that fit in memory. `sizes` are the nodes' row counts, in ascending order."""
    is_host = engine.place.is_host
    width = search.table.width
    n_channels = search.node_sums.totals.shape[0]
    cell_bytes = _BYTES_PER_CELL * (1 + n_channels)
    limit = engine.memory_limit // engine.n_threads
    preferred = min(limit, _MOST_BYTES_ON_HOST) if is_host else limit
    # Finding the occupied bins does not pay where most bins might be.
    cells = np.where(4 * sizes >= 3 * width, width, sizes)

    start = 0
    while start < len(sizes):
        ahead = slice(start, start + 1 + preferred // (n_columns * cells[start] * cell_bytes))
        # What one column takes, if the piece ends with each of the nodes ahead.
        n_rows = np.cumsum(sizes[ahead])
        n_cells = cells[ahead] * np.arange(1, len(n_rows) + 1)
        n_bytes = _BYTES_PER_VALUE * n_rows + cell_bytes * n_cells
        n_spare = n_cells - np.cumsum(cells[ahead])
        fits = n_columns * n_bytes <= preferred
        fits &= n_columns * n_spare * n_channels <= 2 * _CELLS_WORTH_A_PIECE[is_host]
        last = max(0, int(np.count_nonzero(fits)) - 1)
        step = max(preferred // n_bytes[last], min(_LEAST_COLUMNS, limit // n_bytes[last]))
        nodes = slice(start, start + last + 1)
        for columns in spans(n_columns, int(step)):
            yield _Piece(nodes, columns, int(n_rows[last]), int(cells[start + last]))
        start = nodes.stop


def _best_cuts(search: Search, histograms: Histograms) -> tuple[Splits, Array]:
    """Try a cut after every cell. Return each pair's best split, and the cell that it follows.

    A cut after an empty cell ties with the one before it, and so never wins.
    """
    sums, bins, node, feature = histograms
    place = place_of(node)
    xp = place.xp
    left = running_sums(sums)
    on_left = weight_of(left, search.rules.n_weight_channels)
    score = score_candidates(search, node, feature, left, on_left)
    is_occupied = xp.concat([on_left[:, :1] > 0, on_left[:, 1:] > on_left[:, :-1]], axis=1)

    # Missing values come first, so they have been on the left so far. Try them on the right.
    has_missing = is_occupied[:, 0] & (bins[:, 0] == MISSING_BIN)
    has_missing &= ~search.table.is_nominal[feature]
    missing = xp.where(has_missing, sums[:, :, 0], 0)
    sent_left = None
    if xp.any(has_missing):
        on_left_without = on_left - weight_of(missing, search.rules.n_weight_channels)[:, None]
        left_without = left - missing[:, :, None]
        other_score = score_candidates(search, node, feature, left_without, on_left_without)
        # Alone on the left they would only mirror the cut that has them alone on the right.
        sent_left = beats(score, other_score) & (on_left_without > 0)
        score = xp.where(sent_left, score, other_score)

    if search.rules.is_random:
        is_value = is_occupied & ~(has_missing[:, None] & (place.arange(bins.shape[1]) == 0))
        score = xp.where(_is_drawn_cut(search, histograms, is_value), score, -xp.inf)

    pair = place.arange(node.shape[0])
    cut = xp.argmax(score, axis=1)
    missing_left = has_missing if sent_left is None else sent_left[pair, cut]
    n_channels = search.node_sums.totals.shape[0]
    left = left[place.arange(n_channels)[:, None], pair, cut]
    left -= xp.where(missing_left, 0, missing[:n_channels, :])
    is_on_right = is_occupied & (place.arange(bins.shape[1]) > cut[:, None])
    next_cell = xp.argmax(xp.astype(is_on_right, xp.uint8), axis=1)
    splits = Splits(
        score=score[pair, cut],
        feature=feature,
        last_left=xp.astype(bins[pair, cut], xp.int64),
        first_right=xp.where(
            next_cell > 0, xp.astype(bins[pair, next_cell], xp.int64), MISSING_BIN
        ),
        missing_left=xp.where(has_missing, missing_left, left_is_heavier(search, node, left)),
        has_missing=has_missing,
        n_groups=xp.count_nonzero(is_occupied, axis=1),
        left=left,
        categories=place.zeros(0, xp.int64),
    )
    return splits, cut


def _is_drawn_cut(search: Search, histograms: Histograms, is_value: Array) -> Array:
    """Flag the cell that each pair's drawn threshold follows. A category's value is its rank."""
    _, bins, node, feature = histograms
    table = search.table
    place = place_of(node)
    xp = place.xp
    cell = place.arange(bins.shape[1])
    codes = xp.where(is_value, xp.astype(bins, xp.int64), 0)
    lows = gather(table.lows, table.first_bins[feature][:, None] + codes)
    values = xp.where(table.is_nominal[feature][:, None], xp.astype(cell, lows.dtype), lows)
    least = xp.min(xp.where(is_value, values, xp.inf), axis=1, keepdims=True)
    greatest = xp.max(xp.where(is_value, values, -xp.inf), axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):  # All of a pair's values may be missing.
        keys = search.frontier.keys[node][:, None]
        threshold = drawn_threshold(keys, feature[:, None], least, greatest)
    is_left = is_value & is_left_of_drawn(values, threshold, least, greatest)
    return cell == xp.max(xp.where(is_left, cell, -1), axis=1, keepdims=True)
