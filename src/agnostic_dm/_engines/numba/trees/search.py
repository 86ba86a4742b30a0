"""The split search: for each node draw features, count its rows by bin, and scan."""

from typing import Any

import numpy as np

from ...._arrays import Array
from ...._arrays.segments import segment_bounds, segment_ids
from ...._runtime.threads import thread_map
from ...contract.resources import Resources
from ...contract.trees.primitives import Merit
from ...contract.trees.splits import node_sizes, search_tasks
from ...contract.trees.state import UNIT, Binned, NodeSums, Search, Splits
from ...contract.tuning import instead_of
from ...portable import trees as portable
from ...portable.trees.choice import choose_among_features
from ..compiler import inlined, kernel
from .draws import draw_features, mark_varying
from .histograms import add_rows, clear, list_bins
from .loops import VALUES_WORTH_A_THREAD, thread_spans, whole
from .rules import KernelRules, kernel_rules, knows
from .scans import scan
from .workspace import Node, Workspace, make_workspace, no_splits


def _has_kernel(_engine: Resources, search: Search, *_: Any) -> bool:
    return knows(search.rules, "divide_by_share")  # which `channel_weights` has taken in


@instead_of(portable.feature_splits, when=_has_kernel)
def feature_splits(
    engine: Resources, search: Search, nodes: np.ndarray, features: np.ndarray
) -> Splits:
    sizes = node_sizes(search, nodes)
    table = search.table
    share = int(sizes.sum()) * features.shape[1] // (2 * engine.n_threads)
    tasks = search_tasks(sizes, features.shape[1], max(share, VALUES_WORTH_A_THREAD))
    capacity = np.minimum(sizes[:, None], (table.n_bins * table.is_nominal)[features]).ravel()
    return _run(engine, search, nodes, np.array(features, order="C"), tasks, capacity)


@instead_of(portable.best_splits, when=_has_kernel)
def best_splits(engine: Resources, search: Search, nodes: Array, merit: Merit | None) -> Splits:
    sizes = node_sizes(search, nodes)
    max_features = search.rules.max_features
    # A large node would keep the other threads waiting, so its features are shared out.
    large = max(sizes.sum() / (2 * engine.n_threads), 2 * VALUES_WORTH_A_THREAD / max_features)
    if merit or (engine.n_threads > 1 and sizes.max() > large):
        return choose_among_features(feature_splits, engine, search, nodes, merit)
    no_features = np.empty((len(nodes), 0), np.int64)
    tasks = [(span, slice(0, 0)) for span in thread_spans(engine, sizes, max_features)]
    capacity = np.minimum(sizes, search.table.most_categories)
    return _run(engine, search, nodes, no_features, tasks, capacity)


def _run(
    engine: Resources,
    search: Search,
    nodes: np.ndarray,
    features: np.ndarray,
    tasks: list[tuple[slice, slice]],
    capacity: np.ndarray,
) -> Splits:
    """`capacity` is, for each result, more than the number of categories that it can list."""
    rules = kernel_rules(search.rules)
    search = search._replace(rules=rules)
    n_channels = len(search.node_sums.totals)
    category_bounds = segment_bounds(capacity)
    out = no_splits(len(capacity), n_channels, category_bounds[-1])

    def run(task: tuple[slice, slice]) -> None:
        span, columns = task
        most_rows = int(node_sizes(search, nodes[span]).max())
        work = make_workspace(search.table, rules, n_channels, most_rows)
        limits = (span.start, span.stop, columns.start, columns.stop)
        _search(search, nodes, features, limits, work, out, category_bounds)

    thread_map(run, tasks, engine.n_threads)
    if not len(out.categories):
        return out
    # A -1 ends each list; what follows it is left over from a split that was beaten.
    ends_before = segment_bounds(out.categories < 0)
    listed = ends_before[1:] == ends_before[category_bounds[segment_ids(capacity)]]
    return out._replace(categories=np.sort(out.categories[listed]))


@kernel
def _search(
    search: Any,  # a `Search` with `KernelRules`
    nodes: np.ndarray,
    features: np.ndarray,
    limits: tuple[int, int, int, int],
    work: Workspace,
    out: Splits,
    category_bounds: np.ndarray,
) -> None:
    """Given `features`, fill a slot of `out` for each. Otherwise draw, and fill one a node."""
    frontier, node_sums, rules = search.frontier, search.node_sums, search.rules
    first_node, last_node, first_column, last_column = limits
    for index in range(first_node, last_node):
        at = nodes[index]
        for channel in range(len(work.channel_weights)):
            work.channel_weights[channel] = search.channel_weights[channel, at]
        start, totals = frontier.bounds[at], node_sums.totals[:, at]
        rows, key = frontier.rows[start : frontier.bounds[at + 1]], frontier.keys[at]
        sort_channel, min_weight = search.sort_channel[at], search.min_weight[at]
        node = describe_node(rules, at, key, rows, start, totals, sort_channel, min_weight, work)
        given = features[index, first_column:last_column]
        slot = index * max(1, features.shape[1]) + first_column
        categories = out.categories[
            category_bounds[slot] : category_bounds[slot + max(1, len(given))]
        ]
        search_node(search.table, node_sums, rules, node, given, work, out, slot, categories)


@inlined
def describe_node(
    rules: KernelRules,
    visit: int,
    key: int,
    rows: np.ndarray,
    start: int,
    totals: np.ndarray,
    sort_channel: int,
    min_weight: float,
    work: Workspace,
) -> Node:
    channels = work.channels
    n_weights = amount = 0
    for channel in range(rules.n_weight_channels):
        channels[n_weights] = channel
        n_weights += totals[channel] > 0
        amount += totals[channel]
    count = n_weights
    for channel in range(rules.n_weight_channels, len(totals) + 1):
        channels[count] = channel
        count += 1
    in_use = (
        channels[:n_weights],
        channels[: count - 1],
        channels[: count - (rules.min_samples_leaf == 1)],
    )
    return Node(visit, key, rows, start, totals, amount, *in_use, sort_channel, min_weight / UNIT)


@inlined
def search_node(
    table: Binned,
    node_sums: NodeSums,
    rules: KernelRules,
    node: Node,
    given: np.ndarray,
    work: Workspace,
    out: Splits,
    slot: int,
    categories: np.ndarray,
) -> None:
    """The `given` features each fill a slot from `slot` on. Without any, drawn ones compete."""
    turn = seen = varying = whole(0)
    if not len(given):
        mark_varying(table, node, work)
    while True:
        if len(given):
            count = min(len(given) - seen, len(work.features))
            for column in range(count):
                work.features[column] = given[seen + column]
            seen += count
        else:
            turn, seen, count = draw_features(rules, node, turn, seen, varying, work)
        if count == 0:
            work.met_constant[0] = varying < seen
            return
        add_rows(table, node_sums, node, count, work)

        for column in range(count):
            feature, histogram = work.features[column], work.histograms[column]
            n_bins, is_nominal = table.n_bins[feature], table.is_nominal[feature]
            bins = work.bins[: list_bins(n_bins, node, column, work)]
            capacity = (
                categories[: min(len(node.rows), n_bins) * is_nominal] if len(given) else categories
            )
            varies = len(bins) > 1
            improved = varies and scan(
                rules, node, histogram, bins, is_nominal, work, out, slot, capacity
            )
            if improved or len(given):
                out.feature[slot] = feature
                out.n_groups[slot] = len(bins)
            if len(given):
                slot = slot + 1
                categories = categories[len(capacity) :]
            clear(histogram, bins, node.summed_channels)
            varying += varies
