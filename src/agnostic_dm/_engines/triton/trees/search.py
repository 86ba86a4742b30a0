"""Each feature's best split in each node: small and large nodes are counted in different ways."""

import triton

from ...._arrays import Array, place_of
from ...._threads import spans
from ... import Engine
from ...portable import trees as portable
from ...portable.trees.scores import as_fraction
from ...trees.choice import join_splits, node_sizes, take_splits
from ...trees.state import LEVEL_BITS, MISSING_BIN, Search, Splits
from .histograms import SMALL_NODE, Cells, count_cells, n_sums
from .scans import best_cuts

# A program holds a pair's cells in registers.
_MOST_BINS = 1024


def feature_splits(engine: Engine, search: Search, nodes: Array, features: Array) -> Splits:
    place, rules, table = engine.place, search.rules, search.table
    if rules.use_entropy or (rules.use_subsets and table.most_levels):
        return portable.feature_splits(engine, search, nodes, features)
    xp, n_columns = place.xp, features.shape[1]
    is_large = node_sizes(search, nodes) > SMALL_NODE
    order = xp.argsort(xp.astype(is_large, xp.int8), stable=True)
    n_small = nodes.shape[0] - int(xp.count_nonzero(is_large))
    parts = []
    for group, small in ((order[:n_small], True), (order[n_small:], False)):
        width = SMALL_NODE if small else max(SMALL_NODE, triton.next_power_of_2(table.width))
        # Ordering levels takes a few copies of the cells.
        node_bytes = n_columns * width * (8 * n_sums(search) + 8) * (4 if table.most_levels else 1)
        step = engine.memory_limit // node_bytes if width <= _MOST_BINS else group.shape[0]
        for span in spans(group.shape[0], step):
            chosen, drawn = nodes[group[span]], xp.take(features, group[span], axis=0)
            if width > _MOST_BINS:
                parts.append(portable.feature_splits(engine, search, chosen, drawn))
            else:
                cells = count_cells(search, chosen, drawn, width, small=small)
                parts.append(_split_cells(search, cells, chosen, drawn))
    slots = xp.argsort(order)[:, None] * n_columns + place.arange(n_columns)
    return take_splits(join_splits(parts), xp.reshape(slots, (-1,)))


def _split_cells(search: Search, cells: Cells, nodes: Array, features: Array) -> Splits:
    place = place_of(nodes)
    xp = place.xp
    node = xp.reshape(xp.broadcast_to(nodes[:, None], features.shape), (-1,))
    feature = xp.reshape(features, (-1,))
    if not search.table.most_levels:
        return best_cuts(search, cells, node, feature)[0]

    # Levels are ordered by their mean, and then cut like any other cells.
    nominal, pair = search.table.is_nominal[feature], place.arange(node.shape[0])
    weights = xp.sum(cells.sums[:, : search.rules.n_weight_channels, :], axis=1)
    means = as_fraction(cells.sums[pair, search.lead[node], :]) / as_fraction(weights)
    keys = xp.where(nominal[:, None], xp.where(weights > 0, means, xp.inf), 0.0)
    order = xp.argsort(keys, axis=1, stable=True)
    bins, is_filled = (xp.take_along_axis(v, order, axis=1) for v in (cells.bins, weights > 0))
    sums = xp.take_along_axis(cells.sums, order[:, None, :], axis=2)
    splits, cut = best_cuts(search, Cells(sums, bins), node, feature)

    goes_left = place.arange(bins.shape[1]) <= cut[:, None]
    is_missing = is_filled & (bins == MISSING_BIN)
    has_missing = xp.any(is_missing, axis=1)
    sent_left = xp.any(is_missing & goes_left, axis=1)
    missing_left = xp.where(nominal & has_missing, sent_left, splits.missing_left)
    listed = (nominal & (splits.score > -xp.inf))[:, None] & is_filled
    listed = listed & (goes_left != missing_left[:, None])
    return splits._replace(
        last_left=xp.where(nominal, 0, splits.last_left),
        first_right=xp.where(nominal, 0, splits.first_right),
        missing_left=missing_left,
        has_missing=has_missing,
        levels=xp.sort((pair[:, None] << LEVEL_BITS | (xp.astype(bins, xp.int64) - 1))[listed]),
    )
