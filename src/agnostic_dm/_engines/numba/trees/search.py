"""Search nodes for their best splits: draw features, build their histograms, and scan those."""

from typing import Any

import numpy as np

from ...._arrays import Array
from ...._arrays.segments import segment_bounds, segment_ids
from ...._runtime.threads import spans, thread_map
from ...contract.tree_primitives import Merit, node_sizes, node_spans
from ...contract.tree_state import UNIT, Binned, Bounds, NodeSums, Search, Splits
from ...contract.tuning import Resources
from ...portable import trees as portable
from ...portable.trees.choice import choose_among_features
from ..background import instead_of
from ..compiler import inlined, kernel
from ..intrinsics import lanes_that_differ, prefetch
from .histograms import add_rows, clear, list_bins
from .rules import (
    LOOK_AHEAD,
    VALUES_WORTH_A_THREAD,
    drawn_feature,
    int64,
    kernel_rules,
    knows,
    thread_spans,
)
from .scans import chain_rows, scan, sweep, sweep_pays
from .stored import add_stored_rows, prepare_node
from .workspace import (
    DIRECTION,
    FLAGS_PER_WORD,
    LOWER,
    UPPER,
    Node,
    Slot,
    Workspace,
    make_workspace,
    no_splits,
)

_NO_BOUNDS = Bounds(np.zeros(0), np.zeros(0), np.zeros(0))
_Tasks = list[tuple[slice, slice]]  # each has a range of nodes and a range of columns


def _has_kernel(_engine: Resources, search: Search, *_: Any) -> bool:
    return knows(search.rules, "divide_by_share")  # `channel_weights` already reflects it.


@instead_of(portable.best_splits, when=_has_kernel)
def best_splits(engine: Resources, search: Search, nodes: Array, merit: Merit | None) -> Splits:
    """Return each node's best split among the features that it draws."""
    sizes = node_sizes(search, nodes)
    max_features = search.rules.max_features
    # A large node would keep the other threads waiting, so its features are shared out.
    large = max(sizes.sum() / (2 * engine.n_threads), 2 * VALUES_WORTH_A_THREAD / max_features)
    if merit or (engine.n_threads > 1 and sizes.max() > large):
        return choose_among_features(feature_splits, engine, search, nodes, merit)
    no_features = np.empty((len(nodes), 0), np.int64)
    tasks = [(span, slice(0, 0)) for span in thread_spans(engine, sizes, max_features)]
    capacity = np.minimum(sizes, search.table.most_categories)
    return _run_tasks(engine, search, nodes, no_features, tasks, capacity)


@instead_of(portable.feature_splits, when=_has_kernel)
def feature_splits(engine: Resources, search: Search, nodes: Array, features: Array) -> Splits:
    """Return the best split for each entry of the (nodes, columns) `features`, row by row."""
    sizes = node_sizes(search, nodes)
    table = search.table
    share = int(sizes.sum()) * features.shape[1] // (2 * engine.n_threads)
    tasks = _search_tasks(sizes, features.shape[1], max(share, VALUES_WORTH_A_THREAD))
    capacity = np.minimum(sizes[:, None], (table.n_bins * table.is_nominal)[features]).ravel()
    return _run_tasks(engine, search, nodes, np.array(features, order="C"), tasks, capacity)


def _search_tasks(sizes: Array, n_columns: int, values_per_task: int) -> _Tasks:
    """Cut nodes x features into tasks whose results follow one another."""
    tasks = []
    for span in node_spans(sizes, values_per_task // n_columns):
        alone = span.stop - span.start == 1
        step = values_per_task // int(sizes[span.start]) if alone else n_columns
        tasks += [(span, columns) for columns in spans(n_columns, step)]
    return tasks


def _run_tasks(
    engine: Resources, search: Search, nodes: Array, features: Array, tasks: _Tasks, capacity: Array
) -> Splits:
    """Run the kernel on each task, and gather the categories that the splits list.

    `capacity` is, for each result, more than the number of categories that it can list.
    """
    rules = kernel_rules(search.rules)
    bounds = search.bounds
    # Sums from array code have wider classes, for which the kernel would be compiled again.
    sums = search.node_sums._replace(classes=np.asarray(search.node_sums.classes, np.uint32))
    search = search._replace(node_sums=sums, rules=rules, bounds=bounds or _NO_BOUNDS)
    n_channels = len(search.node_sums.totals)
    category_bounds = segment_bounds(capacity)
    out = no_splits(len(capacity), n_channels, category_bounds[-1])

    def run(task: tuple[slice, slice]) -> None:
        span, columns = task
        most_rows = int(node_sizes(search, nodes[span]).max())
        work = make_workspace(search.table, rules, n_channels, most_rows, bounds)
        piece = (nodes, features, span.start, span.stop, columns.start, columns.stop)
        _search(search, piece, work, out, category_bounds)

    thread_map(run, tasks, engine.n_threads)
    if not len(out.categories):
        return out
    # A -1 ends each list; what follows it is left over from a split that was beaten.
    ends_before = segment_bounds(out.categories < 0)
    listed = ends_before[1:] == ends_before[category_bounds[segment_ids(capacity)]]
    return out._replace(categories=np.sort(out.categories[listed]))


@kernel
def _search(
    search: Any, piece: tuple, work: Workspace, out: Splits, category_bounds: Array
) -> None:
    """Fill a slot of `out` for each of `features` or, if there are none, one for each node."""
    nodes, features, first_node, last_node, first_column, last_column = piece
    frontier = search.frontier
    for index in range(first_node, last_node):
        at = nodes[index]
        for channel in range(len(work.channel_weights)):
            work.channel_weights[channel] = search.channel_weights[channel, at]
        if work.rules.is_bounded:
            work.limits[LOWER] = search.bounds.lower[at]
            work.limits[UPPER] = search.bounds.upper[at]
        start = frontier.bounds[at]
        rows = frontier.rows[start : frontier.bounds[at + 1]]
        sums = search.node_sums.totals[:, at], search.sort_channel[at], search.min_weight[at]
        node = describe_node(at, frontier.keys[at], rows, start, sums, work)
        fixed = features[index, first_column:last_column]
        first = index * max(1, features.shape[1]) + first_column
        stop = first + max(1, len(fixed))
        slot = Slot(out, first, out.categories[category_bounds[first] : category_bounds[stop]])
        search_node(search.table, search.node_sums, node, fixed, work, slot)


@inlined
def describe_node(
    visit: int, key: int, rows: Array, start: int, sums: tuple, work: Workspace
) -> Node:
    """Make a `Node` from its (totals, sort channel, least weight), and list its channels."""
    totals, sort_channel, min_weight = sums
    rules = work.rules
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
    n_summed = count - (rules.min_samples_leaf == 1)
    in_use = channels[:n_weights], channels[: count - 1], channels[:n_summed]
    return Node(visit, key, rows, start, totals, amount, *in_use, sort_channel, min_weight / UNIT)


@inlined
def search_node(
    table: Binned, node_sums: NodeSums, node: Node, fixed: Array, work: Workspace, slot: Slot
) -> None:
    """Search one node, and record its splits from `slot` on.

    Each of the `fixed` features fills a slot of its own. If there are none, the node draws
    features, and they compete for one slot.
    """
    out, at, categories = slot
    turn = seen = varying = int64(0)
    is_sparse = len(work.positions) > 0
    if is_sparse:
        prepare_node(table, node, work)
    elif not len(fixed):
        _mark_varying(table, node, work)
    tries_sweep = not (is_sparse or work.rules.is_random) and sweep_pays(table, node, work)
    n_together = 1 if tries_sweep or is_sparse else len(work.features)
    while True:
        if len(fixed):
            count = min(len(fixed) - seen, n_together)
            for column in range(count):
                work.features[column] = fixed[seen + column]
            seen += count
        else:
            turn, seen, count = draw_features(node, turn, seen, varying, n_together, work)
        if count == 0:
            work.met_constant[0] = varying < seen
            return
        is_chained = tries_sweep and chain_rows(table, node, int64(0), work)
        if is_sparse:
            add_stored_rows(table, node_sums, node, work)
        elif not is_chained:
            add_rows(table, node_sums, node, count, work)

        for column in range(count):
            feature = work.features[column]
            histogram = work.histograms[column]
            n_bins, is_nominal = table.n_bins[feature], table.is_nominal[feature]
            bins = work.bins[: list_bins(n_bins, node, column, work)]
            capacity = min(len(node.rows), n_bins) * is_nominal if len(fixed) else len(categories)
            own_slot = Slot(out, at, categories[:capacity])
            varies = len(bins) > 1
            if work.rules.is_bounded:
                work.limits[DIRECTION] = work.directions[feature]
            if is_chained:
                improved = sweep(node_sums, node, bins, work, own_slot)
            else:
                improved = varies and scan(node, histogram, bins, (table, feature), work, own_slot)
                clear(histogram, bins, node.summed_channels)
            if improved or len(fixed):
                out.feature[at] = feature
                out.n_groups[at] = len(bins)
            if len(fixed):
                at += 1
                categories = categories[capacity:]
            varying += varies


@inlined
def draw_features(
    node: Node, turn: int, seen: int, varying: int, most: int, work: Workspace
) -> tuple[int, int, int]:
    """Put the node's next drawn features that may vary into `work.features`.

    Returns the next turn, the features seen so far, and the number put in the workspace.
    """
    rules = work.rules
    n_features = len(work.drawn_by)
    count = 0
    # Every split of two rows parts them alike, and ties go to the first feature drawn.
    capacity = 1 - varying if len(node.rows) == 2 and not rules.is_bounded else most
    while (
        ((seen < rules.max_features) | (varying + count < rules.min_varying_features))
        & (seen < n_features)
        & (count < capacity)
    ):
        drawn = turn
        if rules.shuffle:
            drawn = drawn_feature(node.key, min(turn, n_features), n_features)
            if turn >= n_features:
                drawn = (drawn + turn) % n_features
        feature = np.uint64(drawn)
        word_size = np.uint64(FLAGS_PER_WORD)
        is_new = work.drawn_by[feature] != node.visit
        may_vary = (work.varying[feature // word_size] >> feature % word_size) & np.uint64(1) != 0
        work.features[count] = feature
        work.drawn_by[feature] = node.visit
        turn += 1
        seen += is_new
        count += is_new & may_vary
    return turn, seen, count


@inlined
def _mark_varying(table: Binned, node: Node, work: Workspace) -> None:
    """Set a bit in `work.varying` for each feature that may vary in the node.

    Constant features then need no histogram. The pass over the rows pays only where such features
    occur, so it is made only if the previous node met one. Otherwise every bit is set.
    """
    codes = table.codes
    rows = node.rows
    n_features = table.codes.shape[1]
    reference_row = min(rows[0], rows[-1])
    for word in range(len(work.varying)):
        first = word * FLAGS_PER_WORD
        bits = np.uint64(0)
        for i in range(len(rows) * work.met_constant[0]):
            prefetch(codes, rows[min(i + 2 * LOOK_AHEAD, len(rows) - 1)] * n_features + first)
            start, other = rows[i] * n_features + first, reference_row * n_features + first
            if max(start, other) + FLAGS_PER_WORD <= codes.size:
                bits |= lanes_that_differ(codes, start, other)
                continue
            for feature in range(first, min(first + FLAGS_PER_WORD, n_features)):
                differs = codes[rows[i], feature] != codes[reference_row, feature]
                bits |= np.uint64(differs) << np.uint64(feature - first)
        work.varying[word] = bits if work.met_constant[0] else ~bits
