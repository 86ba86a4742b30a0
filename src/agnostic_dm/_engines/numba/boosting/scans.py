"""Find a feature's best split of one node, by scanning its histogram."""

import numpy as np

from ...contract import boosting as contract
from ...contract.boosting import (
    COUNTED,
    DESCENT,
    FEATURE,
    FIRST_RIGHT,
    LAST_LEFT,
    LEFT_COUNTED,
    LEFT_DESCENT,
    MISSING_LEFT,
)
from ...contract.tree_state import MISSING_BIN
from ..compiler import inlined, subroutine
from ..trees.rules import (
    beats,
    both_reach,
    clipped,
    compiled,
    int64,
    is_heavier,
    keeps_order,
    sort_by_mean,
)
from .arrays import CUTS_IN_A_VECTOR, LEAST_HESSIAN, LOWER, PENALTY, UPPER, Scratch, Shared

newton_value, _newton_score = compiled(contract.newton_value), compiled(contract.newton_score)


@subroutine
def scan_features(shared: Shared, node: int, side: int, features: range, scratch: Scratch) -> None:
    """Fill `shared.found` for some features of one sibling. `side` is 1 for the larger."""
    found = shared.found
    histogram, n_stored = shared.histograms[shared.slots[node]], shared.n_stored[shared.slots[node]]
    to_beat = -np.inf
    for feature in features:
        found.scores[side, feature] = -np.inf
        found.varies[side, feature] = False
        if not (shared.allowed[feature] and shared.is_wanted[side, feature]):
            continue
        if shared.least_stored and n_stored[feature] < shared.least_stored:
            continue
        cells = histogram[shared.first_cells[feature] : shared.first_cells[feature + 1]]
        if shared.is_nominal[feature]:
            n_cuts, missing = _sum_categories(cells, shared.count_bits, scratch), (0, 0)
        else:
            n_cuts, missing = _sum_values(cells, scratch), (cells[0, 0], cells[0, 1])
        n_sides = 1 + (missing[0] > 0)
        if n_cuts + n_sides < 3:  # One bin holds all the rows.
            continue
        found.varies[side, feature] = True
        if _score_cuts(shared, (node, feature), (n_cuts, n_sides, missing), to_beat, scratch):
            _record_best(shared, (node, side, feature), (n_cuts, n_sides, missing), cells, scratch)
            # Where features come by index, one that is no better than an earlier one cannot win.
            to_beat = to_beat if shared.draws_features else found.scores[side, feature]


@inlined
def _sum_values(cells: np.ndarray, scratch: Scratch) -> int:
    """List an ordered feature's occupied bins with their running sums, and return their number."""
    bins, on_left, descent_on_left = scratch.bins, scratch.running[0], scratch.running[1]
    counted = descent = 0
    n_cuts = np.uint64(0)
    for code in range(np.uint64(MISSING_BIN + 1), np.uint64(len(cells))):
        counted += cells[code, 0]
        descent += cells[code, 1]
        bins[n_cuts], on_left[n_cuts], descent_on_left[n_cuts] = code, counted, descent
        n_cuts += np.uint64(cells[code, 0] != 0)
    return int64(n_cuts)


@inlined
def _sum_categories(cells: np.ndarray, count_bits: int, scratch: Scratch) -> int:
    """Do the same for a nominal feature, in the order of the categories' Newton steps."""
    n_cuts = 0
    for code in range(len(cells)):
        if cells[code, 0]:
            scratch.bins[n_cuts] = code
            scratch.means[n_cuts] = cells[code, 1] / (cells[code, 0] >> count_bits)
            n_cuts += 1
    sort_by_mean(scratch.bins[:n_cuts], scratch.means)
    counted = descent = 0
    for cut in range(n_cuts):
        counted += cells[scratch.bins[cut], 0]
        descent += cells[scratch.bins[cut], 1]
        scratch.running[0, cut], scratch.running[1, cut] = counted, descent
    return n_cuts


@inlined
def _score_cuts(shared: Shared, at: tuple, cuts: tuple, to_beat: float, scratch: Scratch) -> bool:
    """Fill `scratch.scores`, and return whether any beats `to_beat`. The loop runs in vectors."""
    node, feature = at
    n_cuts, n_sides, missing = cuts
    on_left, descent_on_left = scratch.running[0], scratch.running[1]
    for spare in range(CUTS_IN_A_VECTOR):  # The last cut is repeated to fill its vector.
        on_left[n_cuts + spare] = on_left[n_cuts - 1]
        descent_on_left[n_cuts + spare] = descent_on_left[n_cuts - 1]
    bits, least_rows = shared.count_bits, shared.min_samples_leaf
    row_mask = (1 << bits) - 1
    counted, descent = shared.nodes[node, COUNTED], float(shared.nodes[node, DESCENT])
    n_rows, hessian = counted & row_mask, float(counted >> bits)
    penalty, least_hessian = shared.limits[PENALTY], shared.limits[LEAST_HESSIAN]
    lower, upper = shared.figures[node, LOWER], shared.figures[node, UPPER]
    direction = shared.directions[feature]
    n_better = 0
    for missing_left in range(n_sides):
        scores = scratch.scores[missing_left]
        for cut in range(n_cuts + -n_cuts % CUTS_IN_A_VECTOR):
            left = on_left[cut] + missing_left * missing[0]
            n_left, h_left = left & row_mask, float(left >> bits)
            d_left = float(descent_on_left[cut] + missing_left * missing[1])
            h_right, d_right = hessian - h_left, descent - d_left
            v_left = clipped(newton_value(d_left, h_left, penalty), lower, upper)
            v_right = clipped(newton_value(d_right, h_right, penalty), lower, upper)
            is_allowed = both_reach(n_left, n_rows - n_left, least_rows)
            is_allowed &= both_reach(h_left, h_right, least_hessian)
            is_allowed &= keeps_order(v_left, v_right, lower, upper, direction)
            score = _newton_score(d_left, d_right, v_left, v_right) if is_allowed else -np.inf
            scores[cut] = score
            n_better += beats(score, to_beat)
    return n_better > 0


@inlined
def _record_best(
    shared: Shared, at: tuple, cuts: tuple, cells: np.ndarray, scratch: Scratch
) -> None:
    """Write the first best of the scored cuts into `shared.found`."""
    node, side, feature = at
    n_cuts, n_sides, missing = cuts
    best, best_score = 0, -np.inf
    for cut in range(n_cuts):
        score = max(scratch.scores[0, cut], scratch.scores[n_sides - 1, cut])
        best = cut if beats(score, best_score) else best
        best_score = max(best_score, score)
    missing_left = beats(best_score, scratch.scores[0, best])
    shared.found.scores[side, feature] = best_score

    split, bins, bits = shared.found.splits[side, feature], scratch.bins, shared.count_bits
    split[FEATURE] = feature
    split[LEFT_COUNTED] = scratch.running[0, best] + missing_left * missing[0]
    split[LEFT_DESCENT] = scratch.running[1, best] + missing_left * missing[1]
    if not cells[MISSING_BIN, 0]:
        missing_left = is_heavier(split[LEFT_COUNTED] >> bits, shared.nodes[node, COUNTED] >> bits)
    if shared.is_nominal[feature]:
        split[LAST_LEFT] = split[FIRST_RIGHT] = 0
        for cut in range(best + 1):
            missing_left |= bins[cut] == MISSING_BIN
        is_listed = shared.found.is_listed[side, shared.first_cells[feature] :][: len(cells)]
        is_listed[:] = False
        for cut in range(n_cuts):
            is_listed[bins[cut]] = (cut <= best) != missing_left
    else:
        split[LAST_LEFT] = bins[best]
        split[FIRST_RIGHT] = int64(bins[best + 1]) if best + 1 < n_cuts else MISSING_BIN
    split[MISSING_LEFT] = missing_left
