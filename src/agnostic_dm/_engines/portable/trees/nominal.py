"""Splits of a nominal feature: two groups of categories, with missing as one more category."""

import numpy as np

from ...._arrays import Array, place_of, scatter_add, scatter_max, to_numpy
from ...._runtime.threads import spans
from ...contract.resources import Resources
from ...contract.trees.node_sums import as_fraction, weight_of
from ...contract.trees.rules import is_heavier
from ...contract.trees.state import (
    CATEGORY_BITS,
    MISSING_BIN,
    MOST_CATEGORIES_FOR_SUBSETS,
    Search,
    Splits,
)
from .histograms import Histograms
from .scores import score_candidates


def order_categories(search: Search, cells: Histograms) -> Histograms:
    """Sort categories by their mean in one channel, so that they can be cut like ordered bins."""
    place = place_of(cells.pair)
    xp = place.xp
    sums = cells.sums[
        search.sort_channel[cells.node][cells.pair], place.arange(cells.pair.shape[0])
    ]
    means = as_fraction(sums) / as_fraction(weight_of(cells.sums, search.rules.n_weight_channels))
    is_sorted = search.table.is_nominal[cells.feature] & ~_tries_subsets(search, cells)
    order = xp.argsort(xp.where(is_sorted[cells.pair], means, 0.0), stable=True)
    order = order[xp.argsort(cells.pair[order], stable=True)]
    return cells._replace(bin=cells.bin[order], sums=xp.take(cells.sums, order, axis=1))


def finish_nominal(
    engine: Resources, search: Search, cells: Histograms, splits: Splits, cut: Array
) -> Splits:
    """Turn nominal features' cuts into sets of categories, trying all subsets where that is due."""
    place = engine.place
    xp = place.xp
    n_pairs = cells.node.shape[0]
    n_channels = splits.left.shape[0]
    cell = place.arange(cells.pair.shape[0])
    goes_left = cell <= cut[cells.pair]

    if search.rules.use_subsets:
        tries = _tries_subsets(search, cells)
        subset, score = _best_subsets(engine, search, cells, xp.where(tries, splits.n_groups, 0))
        rank = xp.where(tries[cells.pair], cell - cells.bounds[cells.pair], 0)
        goes_left = xp.where(tries[cells.pair], (subset[cells.pair] >> rank) & 1 == 1, goes_left)
        on_left = xp.unstack(xp.where(goes_left, cells.sums[:n_channels, :], 0))
        left = xp.stack([scatter_add(cells.pair, sums, n_pairs) for sums in on_left])
        splits = splits._replace(
            score=xp.where(tries, score, splits.score), left=xp.where(tries, left, splits.left)
        )

    nominal = search.table.is_nominal[cells.feature]
    is_missing = cells.bin == MISSING_BIN
    side = xp.astype(goes_left, xp.int64)
    missing_side = scatter_max(cells.pair, xp.where(is_missing, side, -1), n_pairs, -1)
    weight = weight_of(
        xp.take(search.node_sums.totals, cells.node, axis=1), search.rules.n_weight_channels
    )
    left_is_heavier = is_heavier(weight_of(splits.left, search.rules.n_weight_channels), weight)
    missing_left = xp.where(missing_side < 0, left_is_heavier, missing_side == 1)
    listed = (nominal & (splits.score > -xp.inf))[cells.pair] & (
        goes_left != missing_left[cells.pair]
    )
    return splits._replace(
        last_left=xp.where(nominal, 0, splits.last_left),
        first_right=xp.where(nominal, 0, splits.first_right),
        missing_left=xp.where(nominal, missing_left, splits.missing_left),
        has_missing=missing_side >= 0,
        categories=xp.sort((cells.pair << CATEGORY_BITS | (cells.bin - 1))[listed]),
    )


def _tries_subsets(search: Search, cells: Histograms) -> Array:
    few = cells.bounds[1:] - cells.bounds[:-1] <= MOST_CATEGORIES_FOR_SUBSETS
    return search.table.is_nominal[cells.feature] & few & search.rules.use_subsets


def _best_subsets(
    engine: Resources, search: Search, cells: Histograms, n_categories: Array
) -> tuple[Array, Array]:
    """Each pair's best subset, whose bit i sends its category i left, and that subset's score."""
    place = engine.place
    xp = place.xp
    n_pairs = n_categories.shape[0]
    n_channels = cells.sums.shape[0]
    subset = place.zeros(n_pairs, xp.int64)
    score = place.full(n_pairs, -xp.inf, place.widest_float)
    host_categories = to_numpy(n_categories)
    for count in np.unique(host_categories[host_categories > 1]).tolist():
        alike = np.flatnonzero(host_categories == count)
        bytes_per_pair = 2 ** (count - 1) * (100 + 32 * n_channels) * engine.n_threads
        for span in spans(len(alike), engine.memory_limit // bytes_per_pair):
            pairs = place.asarray(alike[span])
            left = place.zeros((n_channels, pairs.shape[0], 1), xp.int64)
            for category in range(
                count - 1
            ):  # The last category stays right: mirror images are equal.
                sums = xp.take(cells.sums, cells.bounds[pairs] + category, axis=1)
                left = xp.concat([left, left + sums[:, :, None]], axis=2)
            nodes = xp.reshape(xp.broadcast_to(cells.node[pairs][:, None], left.shape[1:]), (-1,))
            scores = score_candidates(search, nodes, xp.reshape(left, (n_channels, -1)))
            scores = xp.reshape(scores, left.shape[1:])
            subset = subset + scatter_add(pairs, xp.argmax(scores, axis=1), n_pairs)
            score = xp.maximum(score, scatter_max(pairs, xp.max(scores, axis=1), n_pairs, -xp.inf))
    return subset, score
