"""The split search: for each node draw features, count its rows by bin, and scan."""

import numpy as np

from ...._arrays.segments import segment_bounds, segment_ids
from ...._threads import thread_map
from ... import Engine
from ...trees.choice import choose_among_features, node_sizes, search_tasks
from ...trees.state import Binned, Rules, Search, Splits, Tally
from ..compiler import inlined, kernel
from .draws import draw_features, mark_varying
from .histograms import add_rows, clear, list_bins
from .loops import VALUES_WORTH_A_THREAD, thread_spans, whole
from .scans import scan
from .workspace import Node, Workspace, make_workspace, no_splits


def best_splits(engine: Engine, search: Search, nodes: np.ndarray) -> Splits:
    sizes, n_drawn = node_sizes(search, nodes), search.rules.n_drawn
    if engine.n_threads > 1 and sizes.max() > max(
        sizes.sum() / (2 * engine.n_threads), 2 * VALUES_WORTH_A_THREAD / n_drawn
    ):
        # One node would keep the other threads waiting: share out its features.
        return choose_among_features(engine, search, nodes)
    no_features = np.empty((len(nodes), 0), np.int64)
    tasks = [(span, slice(0, 0)) for span in thread_spans(engine, sizes, n_drawn)]
    room = np.minimum(sizes, search.table.most_levels)
    return _run(engine, search, nodes, no_features, tasks, room)


def feature_splits(
    engine: Engine, search: Search, nodes: np.ndarray, features: np.ndarray
) -> Splits:
    sizes, table = node_sizes(search, nodes), search.table
    share = int(sizes.sum()) * features.shape[1] // (2 * engine.n_threads)
    tasks = search_tasks(sizes, features.shape[1], max(share, VALUES_WORTH_A_THREAD))
    room = np.minimum(sizes[:, None], (table.n_bins * table.is_nominal)[features]).ravel()
    return _run(engine, search, nodes, np.array(features, order="C"), tasks, room)


def _run(
    engine: Engine,
    search: Search,
    nodes: np.ndarray,
    features: np.ndarray,
    tasks: list[tuple[slice, slice]],
    room: np.ndarray,
) -> Splits:
    """`room` is, for each result, more than the number of levels that it can list."""
    n_channels, level_bounds = len(search.tally.totals), segment_bounds(room)
    out = no_splits(len(room), n_channels, level_bounds[-1])

    def run(task: tuple[slice, slice]) -> None:
        span, columns = task
        most_rows = int(node_sizes(search, nodes[span]).max())
        work = make_workspace(search.table, search.rules, n_channels, most_rows)
        limits = (span.start, span.stop, columns.start, columns.stop)
        _search(search, nodes, features, limits, work, out, level_bounds)

    thread_map(run, tasks, engine.n_threads)
    if not len(out.levels):
        return out
    # A -1 ends each list; what follows it is left over from a split that was beaten.
    ends_before = segment_bounds(out.levels < 0)
    listed = ends_before[1:] == ends_before[level_bounds[segment_ids(room)]]
    return out._replace(levels=np.sort(out.levels[listed]))


@kernel
def _search(
    search: Search,
    nodes: np.ndarray,
    features: np.ndarray,
    limits: tuple[int, int, int, int],
    work: Workspace,
    out: Splits,
    level_bounds: np.ndarray,
) -> None:
    """Given `features`, fill a slot of `out` for each. Otherwise draw, and fill one a node."""
    frontier, tally, rules = search.frontier, search.tally, search.rules
    first_node, last_node, first_column, last_column = limits
    for index in range(first_node, last_node):
        at = nodes[index]
        for channel in range(len(work.emphasis)):
            work.emphasis[channel] = search.emphasis[channel, at]
        start, totals = frontier.bounds[at], tally.totals[:, at]
        rows, key = frontier.rows[start : frontier.bounds[at + 1]], frontier.keys[at]
        lead, min_weight = search.lead[at], search.min_weight[at]
        node = describe_node(rules, at, key, rows, start, totals, lead, min_weight, work)
        given = features[index, first_column:last_column]
        slot = index * max(1, features.shape[1]) + first_column
        levels = out.levels[level_bounds[slot] : level_bounds[slot + max(1, len(given))]]
        search_node(search.table, tally, rules, node, given, work, out, slot, levels)


@inlined
def describe_node(
    rules: Rules,
    visit: int,
    key: int,
    rows: np.ndarray,
    start: int,
    totals: np.ndarray,
    lead: int,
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
    in_use = channels[:n_weights], channels[: count - 1], channels[: count - (rules.min_rows == 1)]
    return Node(visit, key, rows, start, totals, amount, *in_use, lead, min_weight)


@inlined
def search_node(
    table: Binned,
    tally: Tally,
    rules: Rules,
    node: Node,
    given: np.ndarray,
    work: Workspace,
    out: Splits,
    slot: int,
    levels: np.ndarray,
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
        add_rows(table, tally, node, count, work)

        for column in range(count):
            feature, histogram = work.features[column], work.histograms[column]
            n_bins, is_nominal = table.n_bins[feature], table.is_nominal[feature]
            bins = work.bins[: list_bins(n_bins, node, column, work)]
            room = levels[: min(len(node.rows), n_bins) * is_nominal] if len(given) else levels
            varies = len(bins) > 1
            improved = varies and scan(
                rules, node, histogram, bins, is_nominal, work, out, slot, room
            )
            if improved or len(given):
                out.feature[slot], out.n_groups[slot] = feature, len(bins)
            if len(given):
                slot, levels = slot + 1, levels[len(room) :]
            clear(histogram, bins, node.summed_channels)
            varying += varies
