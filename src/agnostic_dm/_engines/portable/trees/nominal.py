"""Splits of a nominal feature: two groups of categories, with missing as one more category."""

import numpy as np

from ...._arrays import Array, place_of, scatter_add, scatter_max, to_numpy
from ...._runtime.threads import spans
from ...contract.resources import Resources
from ...contract.trees.node_sums import as_fraction, weight_of
from ...contract.trees.rules import category_key
from ...contract.trees.state import MISSING_BIN, MOST_CATEGORIES_FOR_SUBSETS, Search, Splits
from .histograms import OccupiedBins
from .scores import left_is_heavier, score_candidates


def order_categories(search: Search, occupied: OccupiedBins) -> OccupiedBins:
    """Sort categories by their mean in one channel, so that they can be cut like ordered bins."""
    place = place_of(occupied.pair)
    xp = place.xp
    channel = search.sort_channel[occupied.node][occupied.pair]
    weights = weight_of(occupied.sums, search.rules.n_weight_channels)
    sums = occupied.sums[channel, place.arange(channel.shape[0])]
    means = as_fraction(sums) / as_fraction(weights)
    is_sorted = search.table.is_nominal[occupied.feature] & ~_tries_subsets(search, occupied)
    order = xp.argsort(xp.where(is_sorted[occupied.pair], means, 0.0), stable=True)
    order = order[xp.argsort(occupied.pair[order], stable=True)]
    return occupied._replace(bin=occupied.bin[order], sums=xp.take(occupied.sums, order, axis=1))


def finish_nominal(
    engine: Resources, search: Search, occupied: OccupiedBins, splits: Splits, cut: Array
) -> Splits:
    """Turn nominal features' cuts into sets of categories, trying all subsets where that is due."""
    place = engine.place
    xp = place.xp
    n_pairs = occupied.node.shape[0]
    n_channels = splits.left.shape[0]
    pair = occupied.pair
    cell = place.arange(pair.shape[0])
    goes_left = cell <= cut[pair]

    if search.rules.use_subsets:
        tries = _tries_subsets(search, occupied)
        subset, score = _best_subsets(engine, search, occupied, xp.where(tries, splits.n_groups, 0))
        rank = xp.where(tries[pair], cell - occupied.bounds[pair], 0)
        goes_left = xp.where(tries[pair], (subset[pair] >> rank) & 1 == 1, goes_left)
        on_left = xp.unstack(xp.where(goes_left, occupied.sums[:n_channels, :], 0))
        left = xp.stack([scatter_add(pair, sums, n_pairs) for sums in on_left])
        splits = splits._replace(
            score=xp.where(tries, score, splits.score), left=xp.where(tries, left, splits.left)
        )

    nominal = search.table.is_nominal[occupied.feature]
    is_missing = occupied.bin == MISSING_BIN
    side = xp.astype(goes_left, xp.int64)
    missing_side = scatter_max(pair, xp.where(is_missing, side, -1), n_pairs, -1)
    is_heavier = left_is_heavier(search, occupied.node, splits.left)
    missing_left = xp.where(missing_side < 0, is_heavier, missing_side == 1)
    listed = (nominal & (splits.score > -xp.inf))[pair] & (goes_left != missing_left[pair])
    return splits._replace(
        last_left=xp.where(nominal, 0, splits.last_left),
        first_right=xp.where(nominal, 0, splits.first_right),
        missing_left=xp.where(nominal, missing_left, splits.missing_left),
        has_missing=missing_side >= 0,
        categories=xp.sort(category_key(pair, occupied.bin - 1)[listed]),
    )


def _tries_subsets(search: Search, occupied: OccupiedBins) -> Array:
    few = occupied.bounds[1:] - occupied.bounds[:-1] <= MOST_CATEGORIES_FOR_SUBSETS
    return search.table.is_nominal[occupied.feature] & few & search.rules.use_subsets


def _best_subsets(
    engine: Resources, search: Search, occupied: OccupiedBins, n_categories: Array
) -> tuple[Array, Array]:
    """Each pair's best subset, whose bit i sends its category i left, and that subset's score."""
    place = engine.place
    xp = place.xp
    n_pairs = n_categories.shape[0]
    n_channels = occupied.sums.shape[0]
    subset = place.zeros(n_pairs, xp.int64)
    score = place.full(n_pairs, -xp.inf, place.widest_float)
    host_categories = to_numpy(n_categories)
    for count in np.unique(host_categories[host_categories > 1]).tolist():
        alike = np.flatnonzero(host_categories == count)
        bytes_per_pair = 2 ** (count - 1) * (100 + 32 * n_channels) * engine.n_threads
        for span in spans(len(alike), engine.memory_limit // bytes_per_pair):
            pairs = place.asarray(alike[span])
            left = place.zeros((n_channels, pairs.shape[0], 1), xp.int64)
            # The last category stays right: mirror images are equal.
            for category in range(count - 1):
                sums = xp.take(occupied.sums, occupied.bounds[pairs] + category, axis=1)
                left = xp.concat([left, left + sums[:, :, None]], axis=2)
            node = occupied.node[pairs]
            nodes = xp.reshape(xp.broadcast_to(node[:, None], left.shape[1:]), (-1,))
            scores = score_candidates(search, nodes, xp.reshape(left, (n_channels, -1)))
            scores = xp.reshape(scores, left.shape[1:])
            subset = subset + scatter_add(pairs, xp.argmax(scores, axis=1), n_pairs)
            score = xp.maximum(score, scatter_max(pairs, xp.max(scores, axis=1), n_pairs, -xp.inf))
    return subset, score
