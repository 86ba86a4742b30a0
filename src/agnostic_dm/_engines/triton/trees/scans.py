"""Find each feature's best split in each node, under the quadratic score.

A *pair* is one node and one feature. A kernel scans the cuts of each pair's histogram twice: *with*
the missing values on the left, and *without* them. Array code orders the categories of a nominal
feature beforehand, and turns their cut into a set afterwards.
"""

from typing import Any, TypeAlias

import triton
import triton.language as tl

from ...._arrays import Array, place_of
from ...._runtime.threads import spans
from ...contract.tree_primitives import Merit, join_splits, node_sizes, take_splits
from ...contract.tree_scores import QUADRATIC
from ...contract.tree_state import Search, Splits
from ...contract.tuning import Resources, instead_of, uses_only
from ...portable import trees as portable
from ...portable.trees.choice import choose_among_features
from ...portable.trees.histograms import Histograms
from ...portable.trees.nominal import finish_nominal, order_categories
from ..launcher import dense, launch
from . import rules
from .histograms import SMALL_NODE, build_histograms, n_sums
from .rules import MISSING_BIN, UNIT, beats, both_reach, is_heavier

_CELLS_PER_PROGRAM = 512

# A program holds a pair's histogram in registers.
_MOST_BINS = 1024
_KNOWN_OPTIONS = (
    *("score", "n_weight_channels", "min_samples_leaf", "use_subsets", "is_bounded"),
    # Array code applies these before the kernel runs.
    *("max_features", "min_varying_features", "shuffle", "divide_by_share"),
)
_Lanes: TypeAlias = tl.tensor  # one value for each pair and cell


def _has_kernel(_engine: Resources, search: Search, *_: Any) -> bool:
    tries_subsets = search.rules.use_subsets and search.table.most_categories
    has_score = search.rules.score == QUADRATIC
    return has_score and uses_only(search.rules, _KNOWN_OPTIONS) and not tries_subsets


def best_splits(engine: Resources, search: Search, nodes: Array, merit: Merit | None) -> Splits:
    return choose_among_features(feature_splits, engine, search, nodes, merit)


@instead_of(portable.feature_splits, when=_has_kernel)
def feature_splits(engine: Resources, search: Search, nodes: Array, features: Array) -> Splits:
    """Return the best split for each entry of the (nodes, columns) `features`, row by row."""
    place = engine.place
    table = search.table
    xp = place.xp
    n_columns = features.shape[1]
    is_large = node_sizes(search, nodes) > SMALL_NODE
    order = xp.argsort(xp.astype(is_large, xp.int8), stable=True)
    n_small = nodes.shape[0] - int(xp.count_nonzero(is_large))
    n_copies = 4 if table.most_categories else 1  # Ordering categories copies the histograms.
    parts = []
    for group, small in ((order[:n_small], True), (order[n_small:], False)):
        width = SMALL_NODE if small else max(SMALL_NODE, triton.next_power_of_2(table.width))
        node_bytes = n_copies * n_columns * width * (8 * n_sums(search) + 8)
        step = engine.memory_limit // node_bytes if width <= _MOST_BINS else group.shape[0]
        for span in spans(group.shape[0], step):
            chosen = nodes[group[span]]
            drawn = xp.take(features, group[span], axis=0)
            if width > _MOST_BINS:
                parts.append(portable.feature_splits(engine, search, chosen, drawn))
            else:
                histograms = build_histograms(search, chosen, drawn, width, small=small)
                parts.append(_best_of(engine, search, histograms))
    slots = xp.argsort(order)[:, None] * n_columns + place.arange(n_columns)
    return take_splits(join_splits(parts), xp.reshape(slots, (-1,)))


def _best_of(engine: Resources, search: Search, histograms: Histograms) -> Splits:
    if not search.table.most_categories:
        return best_cuts(search, histograms)[0]
    histograms = order_categories(search, histograms)
    return finish_nominal(engine, search, histograms, *best_cuts(search, histograms))


def best_cuts(search: Search, histograms: Histograms) -> tuple[Splits, Array]:
    """Try a cut after every cell. Return each pair's best split, and the cell that it follows."""
    sums, bins, node, feature = histograms
    place = place_of(node)
    xp = place.xp
    totals = search.node_sums.totals
    _, n_pairs, width = sums.shape
    score = place.zeros(n_pairs, xp.float64)
    found = place.zeros((6, n_pairs), xp.int64)
    left = place.zeros((totals.shape[0], n_pairs), xp.int64)
    per_program = max(1, _CELLS_PER_PROGRAM // width)
    by_pair = (xp.moveaxis(sums, 0, 1), bins, node, search.table.is_nominal[feature])
    by_node = (totals, search.channel_weights, search.min_weight)
    options = (search.rules.n_weight_channels, search.rules.min_samples_leaf)
    limits = (*(search.bounds or (score,) * 3), feature)  # Absent bounds are never read.
    sizes = (n_pairs, sums.shape[0], *totals.shape)
    inputs = (*dense((by_pair, by_node, limits)), sizes, options)
    n_programs = triton.cdiv(n_pairs, per_program)
    constants = {"PAIRS": per_program, "WIDTH": width, "BOUNDED": search.bounds is not None}
    out = score, found, left
    launch(_scan, place, n_programs, inputs, out, **constants)
    cut, last_left, first_right, missing_left, has_missing, n_groups = xp.unstack(found)
    sides = (last_left, first_right, missing_left > 0, has_missing > 0)
    return Splits(score, feature, *sides, n_groups, left, place.zeros(0, xp.int64)), cut


@triton.jit
def _scan(
    inputs: tl.tuple,
    out: tl.tuple,
    PAIRS: tl.constexpr,
    WIDTH: tl.constexpr,
    BOUNDED: tl.constexpr,
) -> None:
    """Find the best cuts of `PAIRS` pairs. Only this program writes their results."""
    by_pair, by_node, bounds, sizes, options = inputs
    all_sums, all_bins, nodes, is_nominal = by_pair
    totals, channel_weights, min_weights = by_node
    n_pairs, n_sums, n_channels, n_nodes = sizes
    n_weight_channels, min_samples_leaf = options
    out_score, out_found, out_left = out
    index = tl.program_id(0).to(tl.int64) * PAIRS + tl.arange(0, PAIRS)
    is_pair = index < n_pairs
    pair = tl.where(is_pair, index, 0)[:, None]
    cell = tl.arange(0, WIDTH)[None, :]
    sums = all_sums + pair * n_sums * WIDTH + cell
    bins = tl.load(all_bins + pair * WIDTH + cell)
    node = tl.load(nodes + pair)

    weights = tl.zeros((PAIRS, WIDTH), tl.int64)
    for channel in range(n_weight_channels):
        weights += tl.load(sums + channel * WIDTH)
    is_filled = weights > 0
    amount = tl.sum(weights, axis=1)[:, None]
    is_apart = is_filled & (bins == MISSING_BIN) & (tl.load(is_nominal + pair) == 0)
    amount_with, amount_without = _running(weights, is_apart)

    squares_with = tl.zeros((PAIRS, WIDTH), tl.float64)
    squares_without = tl.zeros((PAIRS, WIDTH), tl.float64)
    entry = node
    for channel in range(n_channels):
        total = tl.load(totals + entry)
        factor = tl.load(channel_weights + entry)
        with_missing, without = _running(tl.load(sums + channel * WIDTH), is_apart)
        squares_with += _term(factor, with_missing, total, amount_with, amount)
        squares_without += _term(factor, without, total, amount_without, amount)
        entry += n_nodes

    allowed_with = is_filled & (bins != MISSING_BIN)
    allowed_without = is_filled
    if min_samples_leaf > 1:
        counts = tl.load(sums + n_channels * WIDTH)
        n_rows = tl.sum(counts, axis=1)[:, None]
        n_with, n_without = _running(counts, is_apart)
        allowed_with &= both_reach(n_with, n_rows - n_with, min_samples_leaf)
        allowed_without &= both_reach(n_without, n_rows - n_without, min_samples_leaf)
    min_weight = tl.load(min_weights + node)
    score_with = _score(squares_with, amount_with, amount, min_weight, allowed_with)
    score_without = _score(squares_without, amount_without, amount, min_weight, allowed_without)
    if BOUNDED:
        lowers, uppers, directions, features = bounds
        direction = tl.load(directions + tl.load(features + pair))
        limits = (tl.load(lowers + node), tl.load(uppers + node), direction)
        second = tl.load(totals + n_nodes + node)
        second_with, second_without = _running(tl.load(sums + WIDTH), is_apart)
        sums_with = (amount_with, amount, second_with, second)
        sums_without = (amount_without, amount, second_without, second)
        score_with = _within_bounds(score_with, sums_with, limits)
        score_without = _within_bounds(score_without, sums_without, limits)
    is_sent_left = beats(score_with, score_without)
    score = tl.where(is_sent_left, score_with, score_without)

    best = tl.max(score, axis=1)
    cut = tl.min(tl.where(score == best[:, None], cell, WIDTH), axis=1)
    at_cut, is_beyond = cell == cut[:, None], cell > cut[:, None]
    sent_left = tl.max((at_cut & is_sent_left).to(tl.int32), axis=1)
    is_left = (cell <= cut[:, None]) & ((sent_left[:, None] > 0) | (is_apart == 0))
    after = tl.min(tl.where(is_beyond & is_filled, cell, WIDTH), axis=1)
    has_missing = tl.max(is_apart.to(tl.int32), axis=1)
    is_larger = is_heavier(tl.sum(tl.where(is_left, weights, 0), axis=1), tl.sum(weights, axis=1))

    tl.store(out_score + index, best, is_pair)
    found = (
        cut,
        tl.sum(tl.where(at_cut, bins, 0), axis=1),
        tl.sum(tl.where(cell == after[:, None], bins, 0), axis=1),
        tl.where(has_missing > 0, sent_left, is_larger.to(tl.int32)),
        has_missing,
        tl.sum(is_filled.to(tl.int32), axis=1),
    )
    for field in tl.static_range(6):
        tl.store(out_found + index + field * n_pairs, found[field].to(tl.int64), is_pair)
    target = out_left + index
    for channel in range(n_channels):
        on_left = tl.sum(tl.where(is_left, tl.load(sums + channel * WIDTH), 0), axis=1)
        tl.store(target, on_left, is_pair)
        target += n_pairs


@triton.jit
def _fraction(amount: tl.tensor) -> tl.tensor:
    return amount.to(tl.float64) * UNIT


@triton.jit
def _running(sums: tl.tensor, is_apart: tl.tensor) -> tl.tuple:
    """Return the sums left of each cut, with the missing values and without them."""
    with_missing = tl.cumsum(sums, axis=1)
    return with_missing, with_missing - tl.sum(tl.where(is_apart, sums, 0), axis=1)[:, None]


@triton.jit
def _term(factor: _Lanes, left: _Lanes, total: _Lanes, on_left: _Lanes, weight: _Lanes) -> _Lanes:
    """Return one channel's term of the quadratic score."""
    w_left, w_right = _fraction(on_left), _fraction(weight - on_left)
    right = total - left
    return rules.quadratic_term(factor, _fraction(left), _fraction(right), w_left, w_right, 0)


@triton.jit
def _score(
    total: _Lanes, on_left: _Lanes, weight: _Lanes, min_weight: _Lanes, allowed: _Lanes
) -> _Lanes:
    """Finish the quadratic score, with -inf where a child would be too light."""
    w_left, w_right = _fraction(on_left), _fraction(weight - on_left)
    allowed = allowed & both_reach(w_left, w_right, tl.maximum(min_weight, UNIT))
    w_left, w_right = tl.where(allowed, w_left, 1.0), tl.where(allowed, w_right, 1.0)
    return tl.where(allowed, rules.quadratic_finish(total, w_left, w_right), -float("inf"))


@triton.jit
def _within_bounds(score: _Lanes, sums: tl.tuple, limits: tl.tuple) -> _Lanes:
    """Rule out cuts whose values break the bounds."""
    on_left, weight, left_sum, total = sums
    lower, upper, direction = limits
    allowed = score > -float("inf")
    left, right = _fraction(left_sum), _fraction(total - left_sum)
    v_left = left / tl.where(allowed, _fraction(on_left), 1.0)
    v_right = right / tl.where(allowed, _fraction(weight - on_left), 1.0)
    allowed &= rules.keeps_order(v_left, v_right, lower, upper, direction)
    return tl.where(allowed, score, -float("inf"))
