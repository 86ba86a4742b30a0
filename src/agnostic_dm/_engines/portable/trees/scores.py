"""Score many candidate splits at once, from the sums of their left children."""

import numpy as np

from ...._arrays import Array, namespace
from ...._arrays.elementwise import clip
from ...contract.tree_primitives import node_sizes
from ...contract.tree_rules import (
    both_reach,
    is_heavier,
    keeps_order,
)
from ...contract.tree_scores import QUADRATIC
from ...contract.tree_state import UNIT, Search
from ...contract.tree_sums import as_fraction, weight_of


def score_candidates(
    search: Search, nodes: Array, features: Array, left: Array, on_left: Array
) -> Array:
    """Return (pairs, candidates) scores, or -inf where a child is too small or out of bounds.

    `nodes` and `features` are (pairs,). `left` is (channels, pairs, candidates), as in
    `Histograms`, and `on_left` is its weight.
    """
    xp = namespace(left)
    rules = search.rules
    totals = xp.take(search.node_sums.totals, nodes, axis=1)[:, :, None]
    weight = weight_of(totals, rules.n_weight_channels)
    w_left = as_fraction(on_left)
    w_right = as_fraction(weight - on_left)
    allowed = both_reach(w_left, w_right, clip(search.min_weight[nodes], low=UNIT)[:, None])
    if rules.min_samples_leaf > 1:
        n_left = left[-1, :, :]
        n_rows = node_sizes(search, nodes)[:, None]
        allowed &= both_reach(n_left, n_rows - n_left, rules.min_samples_leaf)

    if search.bounds is not None:
        lower, upper = (end[nodes][:, None] for end in search.bounds[:2])
        direction = search.bounds.directions[features][:, None]
        with np.errstate(all="ignore"):
            v_left = as_fraction(left[1, :, :]) / w_left
            v_right = as_fraction(totals[1, :, :] - left[1, :, :]) / w_right
            allowed &= keeps_order(v_left, v_right, lower, upper, direction)

    # Of two channels the first has the factor 0: it is the weight, or mirrors the second class.
    n_channels = totals.shape[0]
    scored = slice(int(rules.score == QUADRATIC and n_channels == 2), n_channels)
    left = left[scored, :, :]
    right = totals[scored, :, :] - left
    factors = xp.take(search.channel_weights[scored, :], nodes, axis=1)[:, :, None]
    with np.errstate(all="ignore"):  # An empty child divides by 0.
        sides = as_fraction(left), as_fraction(right)
        scores = rules.score(factors, *sides, w_left, w_right, as_fraction(weight))
    return xp.where(allowed, scores, -xp.inf)


def left_is_heavier(search: Search, nodes: Array, left: Array) -> Array:
    """Return whether each left child, with (channels, pairs) sums `left`, is the heavier one."""
    totals = namespace(left).take(search.node_sums.totals, nodes, axis=1)
    return is_heavier(*(weight_of(sums, search.rules.n_weight_channels) for sums in (left, totals)))
