"""The scores of many candidate splits at once."""

import numpy as np

from ...._arrays import Array, namespace
from ...._arrays.elementwise import clip
from ...contract.trees.node_sums import as_fraction, weight_of
from ...contract.trees.rules import both_reach, is_heavier
from ...contract.trees.state import UNIT, Search


def score_candidates(search: Search, nodes: Array, left: Array) -> Array:
    """-inf where a child would be too small.

    `left` is (channels, candidates), with a last channel that counts rows if a minimum is set.
    """
    xp = namespace(left)
    rules = search.rules
    totals = xp.take(search.node_sums.totals, nodes, axis=1)
    on_left, weight = (weight_of(sums, rules.n_weight_channels) for sums in (left, totals))
    w_left, w_right = as_fraction(on_left), as_fraction(weight - on_left)
    allowed = both_reach(w_left, w_right, clip(search.min_weight, low=UNIT)[nodes])
    if rules.min_samples_leaf > 1:
        n_left = left[-1, :]
        allowed &= both_reach(n_left, search.frontier.sizes[nodes] - n_left, rules.min_samples_leaf)

    def channel(index: int) -> tuple[Array, Array, Array]:
        sides = left[index, :], totals[index, :] - left[index, :]
        return search.channel_weights[index, :][nodes], *map(as_fraction, sides)

    with np.errstate(all="ignore"):  # An empty child divides by 0.
        channels = map(channel, range(totals.shape[0]))
        scores = rules.score(channels, w_left, w_right, as_fraction(weight))
    return xp.where(allowed, scores, -xp.inf)


def left_is_heavier(search: Search, nodes: Array, left: Array) -> Array:
    totals = namespace(left).take(search.node_sums.totals, nodes, axis=1)
    return is_heavier(*(weight_of(sums, search.rules.n_weight_channels) for sums in (left, totals)))
