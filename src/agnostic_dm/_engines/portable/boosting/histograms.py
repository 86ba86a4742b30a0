"""Count histograms and scan them for each feature's best cut, in array code.

Features with a like number of bins form a *block*, whose histogram is one array of the shape
(words, features, bins). Histograms are plain values: those of different rows add up, and a child's
can be subtracted from its parent's.
"""

from typing import NamedTuple

import numpy as np

from ...._arrays import Array, place_of, to_numpy
from ...._arrays.elementwise import clip
from ...._arrays.hashing import float_bits
from ...._arrays.segments import Segments, running_sums, scatter_add, scatter_add_by_row
from ...._arrays.selection import gather_columns
from ...._runtime.threads import spans
from ...contract.boosting import LeafRules, Paths, newton_score, newton_value, rows_in
from ...contract.tree_rules import clipped, keeps_order
from ...contract.tree_state import MISSING_BIN, Binned, Stored
from ...contract.tuning import Resources

# A block may have this many cells that belong to no bin. Another block would cost as much in calls.
_CELLS_WORTH_A_BLOCK = 2**14
_BYTES_TO_SCAN_A_CELL = 400  # in both children of a split
_BYTES_TO_COUNT_A_VALUE = 16
_VALUES_IN_CACHE = 2**17

# `best_cuts` gives these figures for each node and feature. The words of the left child's sums
# follow, and then a nominal feature's bins, in order.
SCORE_BITS, CUT, SENT_LEFT, NEXT_BIN, ON_MISSING, N_OCCUPIED = range(6)
N_FIGURES = 6


class Block(NamedTuple):
    """Some features, which are either all nominal or all ordered."""

    features: np.ndarray  # (features,) their positions in the table
    codes: Array  # (features, rows); of no features if the table is sparse
    stored: Stored | None  # the codes of a sparse table
    bins: Array  # (bins,) 0, 1, 2 and so on
    directions: Array  # (features, 1) of the monotonic constraints
    is_nominal: bool
    sets_missing_apart: bool  # whether it is ordered and has missing values
    count_bits: int


class Limits(NamedTuple):
    """What a scan needs to know of a round and of its nodes, in the round's integers."""

    penalty: float
    least_hessian: float
    largest_value: float
    bounds: Array | None = None  # (2, nodes, 1, 1) lower and upper, if a feature is monotone


def make_blocks(
    engine: Resources, table: Binned, rules: LeafRules, n_trees: int, count_bits: int
) -> list[Block]:
    """Group the features so that few cells are wasted, and a block's scan fits in memory."""
    place = engine.place
    n_bins, is_nominal = to_numpy(table.n_bins), to_numpy(table.is_nominal)
    most_cells = engine.memory_limit // (_BYTES_TO_SCAN_A_CELL * n_trees)
    remaining = np.lexsort((-n_bins, is_nominal))
    blocks = []
    while len(remaining):
        width, nominal = int(n_bins[remaining[0]]), bool(is_nominal[remaining[0]])
        ahead = remaining[: max(1, most_cells // width)]
        fits = np.cumsum(width - n_bins[ahead]) <= _CELLS_WORTH_A_BLOCK
        features = ahead[fits & (is_nominal[ahead] == nominal)]
        remaining = remaining[len(features) :]
        if table.is_sparse:
            codes, stored = table.codes.T, table.stored.of_features(features)
            present = np.append(stored.codes, stored.usual_bin)
        else:
            present = codes = place.xp.take(table.codes.T, place.asarray(features), axis=0)
            stored = None
        directions = place.asarray(rules.directions[features, None], place.widest_float)
        apart = not nominal and int(place.xp.min(present)) == MISSING_BIN
        blocks.append(
            Block(
                features, codes, stored, place.arange(width), directions, nominal, apart, count_bits
            )
        )
    return blocks


def count_rows(engine: Resources, block: Block, amounts: Array, rows: Array) -> Array:
    """Return the block's histogram of some rows. `amounts` is (words, rows of the table)."""
    xp = engine.place.xp
    most_values = engine.memory_limit // _BYTES_TO_COUNT_A_VALUE
    if engine.place.is_host:
        most_values = min(most_values, max(_VALUES_IN_CACHE, 4096 * len(block.features)))

    values_in_a_row = len(block.features)
    if block.stored:
        values_in_a_row = 1 + 4 * len(block.stored.codes) // block.codes.shape[1]

    def of_piece(piece: Array) -> Array:
        if block.stored:
            return _count_stored(block.stored, block.bins.shape[0], amounts[:, piece], piece)
        codes = xp.astype(gather_columns(block.codes, piece), xp.int64)
        words = xp.unstack(gather_columns(amounts, piece))
        return xp.stack([scatter_add_by_row(codes, word, block.bins.shape[0]) for word in words])

    first, *others = spans(rows.shape[0], most_values // values_in_a_row)
    return sum((of_piece(rows[span]) for span in others), of_piece(rows[first]))


def follow_paths(
    engine: Resources, codes: Array, paths: Paths, nodes: Array, amounts: Array, out: Array
) -> None:
    """Move the rows' nodes down to their leaves, and add the rows to those leaves' histograms."""
    place = engine.place
    xp, (_, n_features, width, n_words) = place.xp, out.shape
    (rows,) = xp.nonzero(paths.left_child[nodes])
    while rows.shape[0]:
        at = nodes[rows]
        code = xp.astype(codes[rows, paths.feature[at]], xp.int64)
        at = paths.left_child[at] + paths.goes_right[at, code]
        nodes[rows] = xp.astype(at, nodes.dtype)
        rows = rows[paths.left_child[at] > 0]
    (counted,) = xp.nonzero(paths.slot[nodes] >= 0)
    first_cells = place.arange(n_features) * width
    for span in spans(counted.shape[0], engine.memory_limit // (32 * n_features)):
        rows = counted[span]
        cells = paths.slot[nodes[rows], None] * (n_features * width) + first_cells + codes[rows]
        for word in range(n_words):
            values = xp.reshape(xp.broadcast_to(amounts[rows, word, None], cells.shape), (-1,))
            sums = scatter_add(xp.reshape(cells, (-1,)), values, out.shape[0] * n_features * width)
            out[..., word] += xp.reshape(sums, out.shape[:3])


def _count_stored(stored: Stored, width: int, amounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Count the stored codes of some rows. A feature's usual bin gets the rest of their amounts."""
    n_features = len(stored.usual_bin)
    of_rows, entries = Segments.chosen(stored.row_starts, rows)
    cells = stored.features[entries].astype(np.int64) * width + stored.row_codes[entries]
    sums = [scatter_add(cells, word[of_rows.owner], n_features * width) for word in amounts]
    histogram = np.reshape(sums, (-1, n_features, width))
    rest = amounts.sum(axis=1, keepdims=True) - histogram.sum(axis=2)
    histogram[:, np.arange(n_features), stored.usual_bin] = rest
    return histogram


def best_cuts(block: Block, histograms: Array, rules: LeafRules, limits: Limits) -> Array:
    """Return the (nodes, features, figures) best cuts in (words, nodes, features, bins) sums.

    A cut follows a cell. One that follows an empty cell ties with an earlier one, and never wins.
    """
    xp, n_words = place_of(histograms).xp, histograms.shape[0]
    is_occupied = histograms[0, ...] > 0
    on_missing = histograms[0, :, :, MISSING_BIN]
    if block.is_nominal:
        order = _order_of_categories(block, histograms, is_occupied)
        histograms = xp.take_along_axis(histograms, xp.stack([order] * n_words), axis=3)
    left = running_sums(histograms)
    totals = left[..., -1:]
    if block.sets_missing_apart:
        # Each cut is tried with the missing values on the right, and then on the left. Alone on the
        # left they would only mirror the last cut, which has them alone on the right.
        without = left - histograms[..., :1]
        left = xp.stack([without, xp.where(without[:1, ...] > 0, left, 0)], axis=4)
        left = xp.reshape(left, (*without.shape[:3], -1))

    scores = _scores(block, xp.stack([left, totals - left], axis=1), rules, limits)
    best = xp.argmax(scores, axis=2)
    cut, sent_left = (best >> 1, best & 1) if block.sets_missing_apart else (best, best)
    is_beyond = is_occupied & (block.bins > cut[..., None])
    next_bin = xp.argmax(xp.astype(is_beyond, xp.uint8), axis=2)
    at_best = xp.broadcast_to(best[None, ..., None], (n_words, *best.shape, 1))
    sums = xp.unstack(xp.take_along_axis(left, at_best, axis=3)[..., 0])
    n_occupied = xp.count_nonzero(is_occupied, axis=2)
    score_bits = float_bits(xp.max(scores, axis=2))
    found = xp.stack([score_bits, cut, sent_left, next_bin, on_missing, n_occupied, *sums], axis=2)
    return xp.concat([found, order], axis=2) if block.is_nominal else found


def _order_of_categories(block: Block, histograms: Array, is_occupied: Array) -> Array:
    """Order the categories by their Newton steps, since the best set is then a prefix."""
    place = place_of(histograms)
    xp = place.xp
    hessians = clip(histograms[0, ...] >> block.count_bits, low=1)
    wide = place.widest_float
    steps = xp.astype(histograms[1, ...], wide) / xp.astype(hessians, wide)
    return xp.argsort(xp.where(is_occupied, steps, xp.inf), axis=2, stable=True)


def _scores(block: Block, children: Array, rules: LeafRules, limits: Limits) -> Array:
    """Score cuts from their children's (words, 2 children, ...) sums; -inf if not allowed."""
    place = place_of(children)
    xp = place.xp
    bits = block.count_bits
    counted, descents = children[0, ...], xp.astype(children[1, ...], place.widest_float)
    hessians = xp.astype(counted >> bits, place.widest_float)
    is_large = rows_in(children, bits) >= rules.min_samples_leaf
    is_large &= hessians >= limits.least_hessian
    is_allowed = is_large[0, ...] & is_large[1, ...]
    with np.errstate(all="ignore"):  # An empty child divides by 0.
        values = newton_value(descents, hessians, limits.penalty)
        if limits.bounds is not None:
            lower, upper = xp.unstack(limits.bounds)
            values = clipped(values, lower, upper)
            v_left, v_right = xp.unstack(values)
            is_allowed &= keeps_order(v_left, v_right, lower, upper, block.directions)
        elif limits.largest_value < np.inf:
            values = clip(values, -limits.largest_value, limits.largest_value)
        scores = newton_score(*xp.unstack(descents), *xp.unstack(values))
    return xp.where(is_allowed, scores, -xp.inf)
