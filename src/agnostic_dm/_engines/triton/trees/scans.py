"""The best cut of each pair's histogram, under the quadratic score or boosting's."""

from typing import TypeAlias

import triton
import triton.language as tl

from ...._arrays import Array, place_of
from ...contract.tree_scores import NEWTON
from ...contract.tree_state import Search, Splits
from ..launcher import dense, launch
from . import rules
from .histograms import Histograms
from .rules import MISSING_BIN, UNIT, beats, both_reach, is_heavier

_CELLS_PER_PROGRAM = 512
Lanes: TypeAlias = tl.tensor


def best_cuts(
    search: Search, histograms: Histograms, node: Array, feature: Array
) -> tuple[Splits, Array]:
    """For each pair the split, and the cell that it follows. Cells are cut in the order given."""
    place = place_of(node)
    totals = search.node_sums.totals
    xp = place.xp
    n_pairs, n_sums, width = histograms.sums.shape
    score = place.zeros(n_pairs, xp.float64)
    found = place.zeros((6, n_pairs), xp.int64)
    left = place.zeros((totals.shape[0], n_pairs), xp.int64)
    per_program = max(1, _CELLS_PER_PROGRAM // width)
    of_pairs = (*histograms, node, search.table.is_nominal[feature])
    of_nodes = (totals, search.channel_weights, search.min_weight)
    options = (search.rules.n_weight_channels, search.rules.min_samples_leaf)
    # A scalar argument would be rounded to float32.
    limits = (
        *(search.bounds or (score,) * 3),
        feature,
        place.full(1, search.rules.penalty, xp.float64),
    )
    given = (*dense((of_pairs, of_nodes, limits)), (n_pairs, n_sums, *totals.shape), options)
    n_programs = triton.cdiv(n_pairs, per_program)
    kinds = {"BOUNDED": search.bounds is not None, "NEWTON": search.rules.score is NEWTON}
    out = score, found, left
    launch(_scan, place, n_programs, given, out, PAIRS=per_program, WIDTH=width, **kinds)
    cut, last_left, first_right, missing_left, has_missing, n_groups = xp.unstack(found)
    sides = (last_left, first_right, missing_left > 0, has_missing > 0)
    return Splits(score, feature, *sides, n_groups, left, place.zeros(0, xp.int64)), cut


@triton.jit
def _fraction(amount: tl.tensor) -> tl.tensor:
    return amount.to(tl.float64) * UNIT


@triton.jit
def _running(sums: tl.tensor, is_apart: tl.tensor) -> tl.tuple:
    """What lies left of each cut: with the missing values, and without them."""
    with_missing = tl.cumsum(sums, axis=1)
    return with_missing, with_missing - tl.sum(tl.where(is_apart, sums, 0), axis=1)[:, None]


@triton.jit
def _term(factor: Lanes, left: Lanes, total: Lanes, on_left: Lanes, weight: Lanes) -> Lanes:
    w_left, w_right = _fraction(on_left), _fraction(weight - on_left)
    right = total - left
    return rules.quadratic_term(factor, _fraction(left), _fraction(right), w_left, w_right, 0)


@triton.jit
def _score(total: Lanes, on_left: Lanes, weight: Lanes, min_weight: Lanes, allowed: Lanes) -> Lanes:
    w_left, w_right = _fraction(on_left), _fraction(weight - on_left)
    allowed = allowed & both_reach(w_left, w_right, tl.maximum(min_weight, UNIT))
    w_left, w_right = tl.where(allowed, w_left, 1.0), tl.where(allowed, w_right, 1.0)
    return tl.where(allowed, rules.quadratic_finish(total, w_left, w_right), -float("inf"))


@triton.jit
def _within_bounds(score: Lanes, sums: tl.tuple, limits: tl.tuple, NEWTON: tl.constexpr) -> Lanes:
    """`score` where the children's values keep the bounds; or there, boosting's own."""
    on_left, weight, left_sum, total = sums
    lower, upper, direction, penalty = limits
    allowed = score > -float("inf")
    left, right = _fraction(left_sum), _fraction(total - left_sum)
    v_left = rules.node_value(left, tl.where(allowed, _fraction(on_left), 1.0), penalty)
    v_right = rules.node_value(right, tl.where(allowed, _fraction(weight - on_left), 1.0), penalty)
    if NEWTON:
        v_left = tl.minimum(tl.maximum(v_left, lower), upper)
        v_right = tl.minimum(tl.maximum(v_right, lower), upper)
        score = rules.newton_score(left, right, v_left, v_right)
    allowed &= rules.keeps_order(v_left, v_right, lower, upper, direction)
    return tl.where(allowed, score, -float("inf"))


@triton.jit
def _scan(
    given: tl.tuple,
    out: tl.tuple,
    PAIRS: tl.constexpr,
    WIDTH: tl.constexpr,
    BOUNDED: tl.constexpr,
    NEWTON: tl.constexpr,
) -> None:
    """A pair belongs to one program, which alone writes its results."""
    of_pairs, of_nodes, bounds, sizes, options = given
    all_sums, all_bins, nodes, is_nominal = of_pairs
    totals, channel_weights, min_weights = of_nodes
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
    of_node = node
    for channel in range(n_channels):
        total = tl.load(totals + of_node)
        factor = tl.load(channel_weights + of_node)
        with_missing, without = _running(tl.load(sums + channel * WIDTH), is_apart)
        squares_with += _term(factor, with_missing, total, amount_with, amount)
        squares_without += _term(factor, without, total, amount_without, amount)
        of_node += n_nodes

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
        lowers, uppers, directions, features, penalty = bounds
        direction = tl.load(directions + tl.load(features + pair))
        limits = (tl.load(lowers + node), tl.load(uppers + node), direction, tl.load(penalty))
        second = tl.load(totals + n_nodes + node)
        second_with, second_without = _running(tl.load(sums + WIDTH), is_apart)
        sums_with = (amount_with, amount, second_with, second)
        sums_without = (amount_without, amount, second_without, second)
        score_with = _within_bounds(score_with, sums_with, limits, NEWTON)
        score_without = _within_bounds(score_without, sums_without, limits, NEWTON)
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
