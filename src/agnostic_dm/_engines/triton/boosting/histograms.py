"""The kernels of a step that work on rows and on histograms. `state` describes their arrays.

Histograms are written by atomic additions of integers, whose result does not depend on their order.
"""

import triton
import triton.language as tl

from ..trees.rules import MISSING_BIN, beats, both_reach, goes_left, is_heavier, keeps_order
from .state import (
    COUNTED,
    DESCENT,
    FEATURE,
    FIRST_RIGHT,
    LAST_LEFT,
    LEAST_HESSIAN,
    LEFT_COUNTED,
    LEFT_DESCENT,
    LOWER,
    MISSING_LEFT,
    N_FOUND,
    UPPER,
    VARIES,
    Job,
    field,
    figure,
    newest,
    newton_score,
    rows_in,
    value_of,
)


@triton.jit
def _smaller(job: Job, tree: tl.tensor, step: tl.tensor) -> tl.tensor:
    """Return the step's child that has fewer rows. At step 0 that is the root."""
    left, right = newest(job, tree, step, 0), newest(job, tree, step, 1)
    n_left = rows_in(job, field(job, left, COUNTED))
    return tl.where(n_left < rows_in(job, field(job, right, COUNTED)), left, right)


@triton.jit(do_not_specialize=["step"])
def route_rows(job: Job, step: tl.tensor, ROWS: tl.constexpr) -> None:
    """Move those of a block of rows that were in the split leaf, and list the smaller child's."""
    program = tl.program_id(0).to(tl.int64)
    n_blocks = tl.cdiv(job.n_rows, ROWS)
    tree = program // n_blocks
    left = newest(job, tree, step, 0)
    if field(job, left, COUNTED) > 0:
        parent = tl.load(job.parents + left)
        row = program % n_blocks * ROWS + tl.arange(0, ROWS)
        leaf = job.leaves + tree * job.n_rows + row
        moves = tl.load(leaf, row < job.n_rows, -1) == parent
        feature = field(job, parent, FEATURE)
        code = tl.load(job.codes + row * job.n_features + feature, moves, 0).to(tl.int64)
        nominal = tl.load(job.is_nominal + feature) != 0
        key = tl.load(job.categories + parent * job.most_categories + code, moves & nominal, -1)
        is_ordered = (code != MISSING_BIN) & ~nominal
        is_below = code <= field(job, parent, LAST_LEFT)
        is_left = goes_left(is_ordered, is_below, key >= 0, field(job, parent, MISSING_LEFT) != 0)
        child = tl.where(is_left, left, left + 1)
        tl.store(leaf, child, moves)  # Each lane has its own row.

        # The block reserves a stretch of the list, and gives each of its rows one place in that.
        smaller = _smaller(job, tree, step)
        is_listed = (moves & (child == smaller)).to(tl.int32)
        first = tl.atomic_add(job.n_listed + smaller, tl.sum(is_listed), sem="relaxed")
        place = tree * job.n_rows + first + tl.cumsum(is_listed, 0) - 1
        tl.store(job.smaller_rows + place, row.to(tl.int32), is_listed != 0)


@triton.jit(do_not_specialize=["step"])
def count_smaller_child(
    job: Job, step: tl.tensor, n_counters: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    """Add the smaller child's rows to its histogram. A tree's `n_counters` programs take turns."""
    program = tl.program_id(0).to(tl.int64)
    tree = program // n_counters
    node = _smaller(job, tree, step)
    n_rows = rows_in(job, field(job, node, COUNTED))
    lane = tl.arange(0, 2 * COLUMNS)[None, :]  # A cell's two words are in adjacent lanes.
    word = lane % 2
    for start in range(program % n_counters * ROWS, n_rows, n_counters * ROWS):
        place = start + tl.arange(0, ROWS)[:, None]
        is_row = place < n_rows
        listed = tl.load(job.smaller_rows + tree * job.n_rows + place, is_row & (step > 0), 0)
        row = tl.where(step > 0, listed, place)
        amount = tl.load(job.amounts + (tree * job.n_rows + row) * 2 + word, is_row, 0)
        for first_feature in range(0, job.n_features, COLUMNS):
            feature = first_feature + lane // 2
            first_cell = tl.load(job.first_cells + feature, feature < job.n_features, 0)
            inside = is_row & (feature < job.n_features)
            code = tl.load(job.codes + row * job.n_features + feature, inside, 0).to(tl.int64)
            cell = node * job.n_cells + first_cell + code
            tl.atomic_add(job.histograms + 2 * cell + word, amount, inside, sem="relaxed")


@triton.jit(do_not_specialize=["step"])
def scan_children(job: Job, step: tl.tensor) -> None:
    """Find one feature's best split of one child. Only this program writes its results."""
    program = tl.program_id(0).to(tl.int64)
    feature, pair = program % job.n_features, program // job.n_features
    tree, is_right = pair // 2, pair % 2
    node = newest(job, tree, step, is_right)
    if (field(job, node, COUNTED) > 0) & (step + is_right > 0):
        smaller = _smaller(job, tree, step)
        first_cell = tl.load(job.first_cells + feature)
        n_bins = tl.load(job.first_cells + feature + 1) - first_cell
        code = tl.arange(0, job.BINS)
        cell = first_cell + code
        counted, descent = _sums_of(job, node, smaller, cell, code < n_bins)
        own = job.histograms + 2 * (node * job.n_cells + cell)
        tl.store(own, counted, (code < n_bins) & (node != smaller))
        tl.store(own + 1, descent, (code < n_bins) & (node != smaller))

        nominal = tl.load(job.is_nominal + feature) != 0
        if nominal:
            rank, on_left, descent_on_left = _sum_categories(
                job, (node, smaller, first_cell, n_bins), _mean(job, counted, descent)
            )
        else:
            rank, on_left, descent_on_left = code, tl.cumsum(counted, 0), tl.cumsum(descent, 0)

        # Each cut is tried with an ordered feature's missing values on the left, and without them.
        is_occupied = counted > 0
        is_apart = (code == MISSING_BIN) & ~nominal
        is_cut = is_occupied & ~is_apart
        without = on_left - _sum(counted, is_apart), descent_on_left - _sum(descent, is_apart)
        score_with = _scores(job, node, feature, (on_left, descent_on_left), is_cut)
        score_without = _scores(job, node, feature, without, is_cut)
        is_sent_left = beats(score_with, score_without)
        score = tl.where(is_sent_left, score_with, score_without)
        best = tl.max(score)
        cut = tl.min(tl.where(score == best, rank, job.BINS + 1))
        is_left = (rank <= cut) & (~is_apart | _any(is_sent_left & (rank == cut)))

        left_counted = _sum(counted, is_left)
        hessian = field(job, node, COUNTED) >> job.count_bits
        is_missing = is_occupied & (code == MISSING_BIN)
        heavier = is_heavier(left_counted >> job.count_bits, hessian)
        missing_left = tl.where(_any(is_missing), _any(is_missing & is_left), heavier)
        is_listed = (is_occupied & (is_left != missing_left)).to(tl.int8)
        tl.store(job.is_listed + pair * job.n_cells + cell, is_listed, nominal & (code < n_bins))
        next_bin = tl.min(tl.where(is_occupied & (code > cut), code, job.BINS)) % job.BINS
        found = job.found + program * N_FOUND
        tl.store(job.scores + program, best)
        tl.store(found + FEATURE, feature)
        tl.store(found + LAST_LEFT, tl.where(nominal, 0, cut))
        tl.store(found + FIRST_RIGHT, tl.where(nominal, 0, next_bin))
        tl.store(found + MISSING_LEFT, missing_left.to(tl.int64))
        tl.store(found + LEFT_COUNTED, left_counted)
        tl.store(found + LEFT_DESCENT, _sum(descent, is_left))
        tl.store(found + VARIES, (tl.sum(is_occupied.to(tl.int32)) > 1).to(tl.int64))


@triton.jit
def _sum(values: tl.tensor, flags: tl.tensor) -> tl.tensor:
    return tl.sum(tl.where(flags, values, 0))


@triton.jit
def _any(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32)) > 0


@triton.jit
def _sums_of(
    job: Job, node: tl.tensor, smaller: tl.tensor, cell: tl.tensor, inside: tl.tensor
) -> tl.tuple:
    """Return a child's sums in some cells. The larger child is its parent less its sibling."""
    of_smaller = job.histograms + 2 * (smaller * job.n_cells + cell)
    of_parent = job.histograms + 2 * (tl.load(job.parents + node) * job.n_cells + cell)
    subtracts = inside & (node != smaller)
    sign = tl.where(node != smaller, -1, 1)
    counted = tl.load(of_parent, subtracts, 0) + sign * tl.load(of_smaller, inside, 0)
    return counted, tl.load(of_parent + 1, subtracts, 0) + sign * tl.load(of_smaller + 1, inside, 0)


@triton.jit
def _mean(job: Job, counted: tl.tensor, descent: tl.tensor) -> tl.tensor:
    """Return the Newton step by which a category is ordered. An empty one goes last."""
    hessian = tl.maximum(counted >> job.count_bits, 1).to(tl.float64)
    return tl.where(counted > 0, descent.to(tl.float64) / hessian, float("inf"))


@triton.jit
def _sum_categories(job: Job, histogram: tl.tuple, means: tl.tensor) -> tl.tuple:
    """Return each category's rank by its mean, and the sums of the categories up to it."""
    node, smaller, first_cell, n_bins = histogram
    code = tl.arange(0, job.BINS)
    rank = tl.zeros((job.BINS,), tl.int32)
    on_left, descent_on_left = tl.zeros((job.BINS,), tl.int64), tl.zeros((job.BINS,), tl.int64)
    for other in range(n_bins):
        counted, descent = _sums_of(job, node, smaller, first_cell + other, other < n_bins)
        mean = _mean(job, counted, descent)
        is_up_to = (mean < means) | ((mean == means) & (other <= code))
        rank += is_up_to.to(tl.int32)
        on_left += tl.where(is_up_to, counted, 0)
        descent_on_left += tl.where(is_up_to, descent, 0)
    return rank, on_left, descent_on_left


@triton.jit
def _scores(
    job: Job, node: tl.tensor, feature: tl.tensor, left: tl.tuple, is_cut: tl.tensor
) -> tl.tensor:
    """Score cuts by the sums of their left children; -inf where one is not allowed."""
    right = field(job, node, COUNTED) - left[0], field(job, node, DESCENT) - left[1]
    lower, upper = figure(job, node, LOWER), figure(job, node, UPPER)
    v_left, v_right = value_of(job, left, (lower, upper)), value_of(job, right, (lower, upper))
    h_left = (left[0] >> job.count_bits).to(tl.float64)
    h_right = (right[0] >> job.count_bits).to(tl.float64)
    is_cut &= both_reach(rows_in(job, left[0]), rows_in(job, right[0]), job.min_samples_leaf)
    is_cut &= both_reach(h_left, h_right, tl.load(job.limits + LEAST_HESSIAN))
    is_cut &= keeps_order(v_left, v_right, lower, upper, tl.load(job.directions + feature))
    score = newton_score(left[1].to(tl.float64), right[1].to(tl.float64), v_left, v_right)
    return tl.where(is_cut, score, -float("inf"))
