"""Split a nominal feature into two groups of categories, with missing as one more category."""

import numpy as np

from ...._arrays import Array, place_of, scatter_add, scatter_max, to_numpy
from ...._arrays.elementwise import clip
from ...._runtime.threads import spans
from ...contract.tree_rules import category_key
from ...contract.tree_state import MISSING_BIN, MOST_CATEGORIES_FOR_SUBSETS, Search, Splits
from ...contract.tree_sums import as_fraction, weight_of
from ...contract.tuning import Resources
from .histograms import Histograms
from .scores import left_is_heavier, score_candidates


def order_categories(search: Search, histograms: Histograms) -> Histograms:
    """Sort categories by their mean in one channel, so that they can be cut like ordered bins.

    The empty cells of a nominal feature go last.
    """
    sums, bins, node, feature = _with_categories(search, histograms)
    place = place_of(node)
    xp = place.xp
    weights = weight_of(sums, search.rules.n_weight_channels)
    is_occupied = weights > 0
    channel = xp.broadcast_to(search.sort_channel[node][None, :, None], (1, *bins.shape))
    in_channel = xp.take_along_axis(sums, channel, axis=0)[0, :, :]
    means = as_fraction(in_channel) / as_fraction(xp.where(is_occupied, weights, 1))
    keeps_order = _tries_subsets(search, feature, xp.count_nonzero(is_occupied, axis=1))
    keys = xp.where(is_occupied, xp.where(keeps_order[:, None], 0.0, means), xp.inf)
    keys = xp.where(search.table.is_nominal[feature][:, None], keys, 0.0)
    order = xp.argsort(keys, axis=1, stable=True)

    def in_order(cells: Array) -> Array:
        head = cells[..., : order.shape[1]]
        head = xp.take_along_axis(head, xp.broadcast_to(order, head.shape), axis=-1)
        return xp.concat([head, cells[..., order.shape[1] :]], axis=-1)

    return histograms._replace(sums=in_order(histograms.sums), bins=in_order(histograms.bins))


def finish_nominal(
    engine: Resources, search: Search, histograms: Histograms, splits: Splits, cut: Array
) -> Splits:
    """Turn nominal features' cuts into sets of categories, trying all subsets if asked to."""
    place = engine.place
    xp = place.xp
    sums, bins, node, feature = histograms = _with_categories(search, histograms)
    cell = place.arange(bins.shape[1])
    goes_left = cell <= cut[:, None]
    if search.rules.use_subsets:
        tries = _tries_subsets(search, feature, splits.n_groups)
        n_categories = xp.where(tries, splits.n_groups, 0)
        subset, score = _best_subsets(engine, search, histograms, n_categories)
        in_subset = (subset[:, None] >> clip(cell, high=MOST_CATEGORIES_FOR_SUBSETS)) & 1 == 1
        goes_left = xp.where(tries[:, None], in_subset, goes_left)
        left = xp.sum(xp.where(goes_left, sums[: splits.left.shape[0], :, :], 0), axis=2)
        splits = splits._replace(
            score=xp.where(tries, score, splits.score), left=xp.where(tries, left, splits.left)
        )

    nominal = search.table.is_nominal[feature]
    is_category = nominal[:, None] & (cell < splits.n_groups[:, None])
    is_missing = is_category & (bins == MISSING_BIN)
    has_missing = xp.any(is_missing, axis=1)
    is_heavier = left_is_heavier(search, node, splits.left)
    missing_left = xp.where(has_missing, xp.any(is_missing & goes_left, axis=1), is_heavier)
    is_listed = is_category & (goes_left != missing_left[:, None])
    pair, listed = xp.nonzero(is_listed & (splits.score > -xp.inf)[:, None])
    return splits._replace(
        last_left=xp.where(nominal, 0, splits.last_left),
        first_right=xp.where(nominal, 0, splits.first_right),
        missing_left=xp.where(nominal, missing_left, splits.missing_left),
        has_missing=splits.has_missing | has_missing,
        categories=xp.sort(category_key(pair, xp.astype(bins[pair, listed], xp.int64) - 1)),
    )


def _with_categories(search: Search, histograms: Histograms) -> Histograms:
    """Keep only the leading cells, since no others can hold a category."""
    head = slice(0, min(search.table.most_categories, histograms.bins.shape[1]))
    return histograms._replace(sums=histograms.sums[:, :, head], bins=histograms.bins[:, head])


def _tries_subsets(search: Search, feature: Array, n_groups: Array) -> Array:
    are_few = n_groups <= MOST_CATEGORIES_FOR_SUBSETS
    return search.table.is_nominal[feature] & are_few & search.rules.use_subsets


def _best_subsets(
    engine: Resources, search: Search, histograms: Histograms, n_categories: Array
) -> tuple[Array, Array]:
    """Return each pair's best subset, whose bit i sends category i left, and its score."""
    place = engine.place
    xp = place.xp
    n_channels, n_pairs, _ = histograms.sums.shape
    subset = place.zeros(n_pairs, xp.int64)
    score = place.full(n_pairs, -xp.inf, place.widest_float)
    host_categories = to_numpy(n_categories)
    for count in np.unique(host_categories[host_categories > 1]).tolist():
        alike = np.flatnonzero(host_categories == count)
        bytes_per_pair = 2 ** (count - 1) * 64 * (1 + n_channels) * engine.n_threads
        for span in spans(len(alike), engine.memory_limit // bytes_per_pair):
            pairs = place.asarray(alike[span])
            # The last category stays right: mirror images are equal.
            sums = xp.take(histograms.sums[:, :, : count - 1], pairs, axis=1)
            left = xp.zeros_like(sums[:, :, :1])
            for category in range(count - 1):
                left = xp.concat([left, left + sums[:, :, category : category + 1]], axis=2)
            on_left = weight_of(left, search.rules.n_weight_channels)
            node, feature = histograms.node[pairs], histograms.feature[pairs]
            scores = score_candidates(search, node, feature, left, on_left)
            subset = subset + scatter_add(pairs, xp.argmax(scores, axis=1), n_pairs)
            score = xp.maximum(score, scatter_max(pairs, xp.max(scores, axis=1), n_pairs, -xp.inf))
    return subset, score
