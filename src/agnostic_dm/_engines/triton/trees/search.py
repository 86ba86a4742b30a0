"""Each feature's best split in each node: small and large nodes are counted in different ways."""

from typing import Any

import triton

from ...._arrays import Array
from ...._runtime.threads import spans
from ...contract.tree_primitives import Merit, join_splits, node_sizes, take_splits
from ...contract.tree_scores import NEWTON, QUADRATIC
from ...contract.tree_state import Search, Splits
from ...contract.tuning import Resources, instead_of, uses_only
from ...portable import trees as portable
from ...portable.trees import histograms as cells
from ...portable.trees.choice import choose_among_features
from ...portable.trees.nominal import finish_nominal, order_categories
from .histograms import SMALL_NODE, Histograms, build_histograms, n_sums
from .scans import best_cuts

# A program holds a pair's histogram in registers.
_MOST_BINS = 1024
_KNOWN = (
    *("score", "n_weight_channels", "min_samples_leaf", "use_subsets", "is_bounded", "penalty"),
    *("max_features", "min_varying_features", "shuffle", "divide_by_share"),  # taken in before
)


def best_splits(engine: Resources, search: Search, nodes: Array, merit: Merit | None) -> Splits:
    return choose_among_features(feature_splits, engine, search, nodes, merit)


def _has_kernel(_engine: Resources, search: Search, *_: Any) -> bool:
    tries_subsets = search.rules.use_subsets and search.table.most_categories
    has_score = search.rules.score in (QUADRATIC, NEWTON)
    return has_score and uses_only(search.rules, _KNOWN) and not tries_subsets


@instead_of(portable.feature_splits, when=_has_kernel)
def feature_splits(engine: Resources, search: Search, nodes: Array, features: Array) -> Splits:
    place = engine.place
    table = search.table
    xp = place.xp
    n_columns = features.shape[1]
    is_large = node_sizes(search, nodes) > SMALL_NODE
    order = xp.argsort(xp.astype(is_large, xp.int8), stable=True)
    n_small = nodes.shape[0] - int(xp.count_nonzero(is_large))
    n_copies = 4 if table.most_categories else 1  # of the histograms, to order categories
    parts = []
    for group, small in ((order[:n_small], True), (order[n_small:], False)):
        width = SMALL_NODE if small else max(SMALL_NODE, triton.next_power_of_2(table.width))
        node_bytes = n_copies * n_columns * width * (8 * n_sums(search) + 8)
        step = engine.memory_limit // node_bytes if width <= _MOST_BINS else group.shape[0]
        for span in spans(group.shape[0], step):
            chosen = nodes[group[span]]
            drawn = xp.take(features, group[span], axis=0)
            if width > _MOST_BINS:
                parts.append(portable.feature_splits(engine, search, chosen, drawn))
            else:
                histograms = build_histograms(search, chosen, drawn, width, small=small)
                parts.append(_best_of(engine, search, histograms, chosen, drawn))
    slots = xp.argsort(order)[:, None] * n_columns + place.arange(n_columns)
    return take_splits(join_splits(parts), xp.reshape(slots, (-1,)))


def _best_of(
    engine: Resources, search: Search, histograms: Histograms, nodes: Array, features: Array
) -> Splits:
    xp = engine.place.xp
    node = xp.reshape(xp.broadcast_to(nodes[:, None], features.shape), (-1,))
    feature = xp.reshape(features, (-1,))
    if not search.table.most_categories:
        return best_cuts(search, histograms, node, feature)[0]

    # The kernels keep the channels inside each pair.
    by_channel = cells.Histograms(
        xp.moveaxis(histograms.sums, 1, 0), histograms.bins, node, feature
    )
    ordered = order_categories(search, by_channel)
    histograms = Histograms(xp.moveaxis(ordered.sums, 0, 1), ordered.bins)
    return finish_nominal(engine, search, ordered, *best_cuts(search, histograms, node, feature))
