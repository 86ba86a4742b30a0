"""The split search: for each node draw features, count its rows by bin, and scan."""

import numpy as np

from ...._arrays.hashing import random_bits
from ...._arrays.segments import segment_bounds, segment_ids
from ...._threads import thread_map
from ... import Engine
from ...trees.choice import choose_among_features, node_sizes, search_tasks
from ...trees.state import Search, Splits
from ..compiler import inlined, kernel
from .histograms import add_rows, clear, gather_columns, list_filled_bins, list_visited_bins
from .loops import VALUES_WORTH_A_THREAD, thread_spans
from .scans import scan_nominal, scan_ordered
from .scores import describe_node
from .workspace import FEATURES_PER_GATHER, Workspace, make_workspace

_random_bits = inlined(random_bits)
_DRAW_FEATURES = np.empty((0, 0), np.int64)


def best_splits(engine: Engine, search: Search, nodes: np.ndarray) -> Splits:
    sizes, n_drawn = node_sizes(search, nodes), search.rules.n_drawn
    if engine.n_threads > 1 and sizes.max() > max(
        sizes.sum() / (2 * engine.n_threads), 2 * VALUES_WORTH_A_THREAD / n_drawn
    ):
        # One node would keep the other threads waiting: share out its features.
        return choose_among_features(engine, search, nodes)
    tasks = [(span, slice(0, 0)) for span in thread_spans(engine, sizes, n_drawn)]
    room = np.minimum(sizes, search.table.most_levels)
    return _run(engine, search, nodes, _DRAW_FEATURES, tasks, room)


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
    n_splits, level_bounds = len(room), segment_bounds(room)
    out = Splits(
        score=np.full(n_splits, -np.inf),
        feature=features.flatten() if features.size else np.zeros(n_splits, np.int64),
        last_left=np.zeros(n_splits, np.int64),
        first_right=np.zeros(n_splits, np.int64),
        missing_left=np.zeros(n_splits, np.bool_),
        has_missing=np.zeros(n_splits, np.bool_),
        n_groups=np.zeros(n_splits, np.int64),
        left=np.zeros((len(search.tally.totals), n_splits), np.int64),
        levels=np.full(level_bounds[-1], -1),
    )

    def run(task: tuple[slice, slice]) -> None:
        span, columns = task
        work = make_workspace(search, int(node_sizes(search, nodes[span]).max()))
        limits = (span.start, span.stop, columns.start, columns.stop)
        _search(search, nodes, features, limits, work, out, level_bounds)

    thread_map(run, tasks, engine.n_threads)
    if not len(out.levels):
        return out
    # A -1 ends each list; what follows it is left over from a split that was beaten.
    ends_before = segment_bounds(out.levels < 0)
    listed = ends_before[1:] == ends_before[level_bounds[segment_ids(room)]]
    return out._replace(levels=np.sort(out.levels[listed]))


@inlined
def _draw_features(search: Search, node: int, turn: int, count: int, work: Workspace) -> int:
    """Fill the workspace with the next features of `feature_order`. Returns the next turn."""
    n_features, key = len(work.drawn_by), search.frontier.keys[node]
    found = 0
    while found < count:
        feature = turn
        if search.rules.shuffle:
            feature = ((_random_bits(key, min(turn, n_features)) >> 32) * n_features) >> 31
            if turn >= n_features:
                feature = (feature + turn) % n_features
        work.features[found] = feature
        found += work.drawn_by[feature] != node
        work.drawn_by[feature] = node
        turn += 1
    return turn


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
    table, rules = search.table, search.rules
    first_node, last_node, first_column, last_column = limits
    given = features.size > 0
    for index in range(first_node, last_node):
        node = describe_node(search, nodes[index], work)
        rows = search.frontier.rows[node.start : node.start + node.size]
        turn = seen = varying = 0
        while True:
            if given:
                count = min(last_column - first_column - seen, FEATURES_PER_GATHER)
                for column in range(count):
                    work.features[column] = features[index, first_column + seen + column]
            else:
                wanted = max(rules.n_drawn - seen, rules.n_varying - varying, 0)
                count = min(wanted, len(table.n_bins) - seen, FEATURES_PER_GATHER)
                turn = _draw_features(search, node.id, turn, count, work)
            if count == 0:
                break
            gather_columns(table.codes, rows, count, work)

            for column in range(count):
                feature, codes = work.features[column], work.columns[column, : node.size]
                slot = index * features.shape[1] + first_column + seen if given else index
                add_rows(search, node.start, codes, work)
                if node.size >= table.n_bins[feature]:
                    n_groups = list_filled_bins(table.n_bins[feature], node.weight_channels, work)
                else:
                    n_groups = list_visited_bins(table.n_bins[feature], codes, work)
                bins, improved = work.bins[:n_groups], False
                if n_groups > 1:
                    varying += 1
                    levels = out.levels[level_bounds[slot] : level_bounds[slot + 1]]
                    if table.is_nominal[feature]:
                        improved = scan_nominal(search, node, bins, work, out, slot, levels)
                    else:
                        improved = scan_ordered(search, node, bins, work, out, slot)
                        if improved and len(levels):
                            levels[0] = -1
                if improved or given:
                    out.feature[slot], out.n_groups[slot] = feature, n_groups
                clear(bins, node.summed_channels, work)
                seen += 1
