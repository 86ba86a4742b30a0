"""The scores of many candidate splits at once."""

import numpy as np

from ...._arrays import Array, namespace
from ...._arrays.elementwise import clip
from ...contract.trees.node_sums import as_fraction, weight_of
from ...contract.trees.rules import both_reach, is_heavier
from ...contract.trees.scores import QUADRATIC
from ...contract.trees.splits import node_sizes
from ...contract.trees.state import UNIT, Search


def score_candidates(search: Search, nodes: Array, left: Array, on_left: Array) -> Array:
    """(pairs, candidates); -inf where a child would be too small. `nodes` is (pairs,).

    `left` is (channels, pairs, candidates), as in `Histograms`, and `on_left` is its weight.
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
    totals = namespace(left).take(search.node_sums.totals, nodes, axis=1)
    return is_heavier(*(weight_of(sums, search.rules.n_weight_channels) for sums in (left, totals)))
