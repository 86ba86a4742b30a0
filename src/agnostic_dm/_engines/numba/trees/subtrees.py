"""Grow nodes to their leaves depth first, so that their rows stay in cache.

A node is summed, searched and partitioned by the same functions as in a whole frontier. Its draws
are a hash of its path, so the order of growth cannot change the tree.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array, map_arrays
from ...._runtime.threads import checkpoint, thread_map
from ...contract.tree_state import LEAST_RELATIVE_SPREAD, UNIT, Frontier, Subtrees, Unfinished
from ...contract.tuning import Resources
from ...portable import trees as portable
from ..background import instead_of
from ..compiler import inlined, kernel
from .partition import partition_rows, partition_scratch
from .rules import can_split, child_key, int64, kernel_rules, knows, thread_spans
from .search import describe_node, search_node
from .sums import empty_sums, sum_node
from .workspace import Slot, Workspace, make_workspace, no_splits

# The kernel returns after this many nodes, sums or visits to a row, so that Ctrl-C is seen soon.
_MOST_NODES = 2**15
_MOST_SUMS = 2**19
_MOST_VISITS = 2**23
# One thread is done with a smaller node before others could be started to help.
_ROWS_WORTH_SHARING = 2**12
# These are the entries of `_State.counters`.
_NEXT_ROOT, _N_PENDING, _N_SEARCHED = range(3)


class _State(NamedTuple):
    """The progress of one thread, which lasts from one call of the kernel to the next."""

    counters: np.ndarray  # (3,)
    pending: np.ndarray  # (nodes, 4) a stack of start, stop, depth and key
    # A node lies in half `depth % 2` of these, and its children in the same range of the other.
    rows: np.ndarray  # (2, rows)
    weights: np.ndarray  # (2, rows)
    scratch: tuple  # for `partition_rows`


def _has_kernel(engine: Resources, task: Unfinished) -> bool:
    """Take tasks whose options the kernel knows, unless one node would keep threads waiting."""
    is_binary = task.targets.n_classes == 2  # No option changes the channel weights of two classes.
    sorts_by_variance = len(task.targets.numbers) > 1 and task.table.most_categories
    share = max(len(task.frontier.rows) // (2 * engine.n_threads), _ROWS_WORTH_SHARING)
    return (
        (knows(task.rules, "divide_by_share") if is_binary else knows(task.rules))
        and not (sorts_by_variance or task.rules.is_bounded)
        and (engine.n_threads == 1 or task.frontier.sizes.max() <= share)
    )


@instead_of(portable.finish_subtrees, when=_has_kernel)
def finish_subtrees(engine: Resources, task: Unfinished) -> Iterable[Subtrees] | None:
    """Share the frontier's nodes among the threads, and return their subtrees in batches."""
    task = task._replace(rules=kernel_rules(task.rules))
    shares = thread_spans(engine, task.frontier.sizes, 8 * task.rules.max_features)
    if len(shares) == 1:  # Each piece is then used up before the next is made.
        later = _finish_share(task, shares[0])
        return chain([next(later)], later)  # A missing kernel shows now, while it can be replaced.
    pieces = thread_map(lambda roots: list(_finish_share(task, roots)), shares, engine.n_threads)
    return chain(*pieces)


def _finish_share(task: Any, roots: slice) -> Iterator[Subtrees]:
    """Call the kernel, with new space for its nodes, until it is done with these roots."""
    sizes = task.frontier.sizes[roots]
    most_rows = int(sizes.max())
    most_categories = task.table.most_categories
    n_channels = task.targets.n_channels
    work = make_workspace(task.table, task.rules, n_channels, most_rows)
    state = _State(
        counters=np.array([roots.start, 0, 0]),
        pending=np.empty((min(most_rows, task.max_depth) + 1, 4), np.int64),
        rows=np.empty((2, most_rows), np.int64),
        weights=np.empty((2, most_rows)),
        scratch=partition_scratch(task.table),
    )
    amounts, classes, *_ = empty_sums(task.targets, most_rows, 0)
    most_nodes = min(2 * int(sizes.sum()), len(sizes) << min(task.max_depth + 1, 30))
    capacity = min(most_nodes, _MOST_NODES, max(64, _MOST_SUMS // (n_channels + 2)))
    n_categories = 2 * (capacity + most_categories) if most_categories else 0
    while state.counters[_NEXT_ROOT] < roots.stop or state.counters[_N_PENDING]:
        checkpoint()
        sums = empty_sums(task.targets, 0, capacity)._replace(amounts=amounts, classes=classes)
        splits = no_splits(capacity, n_channels, n_categories)
        root, depth, n_rows = np.empty((3, capacity), np.int64)
        out = Subtrees(root, depth, n_rows, sums, splits)
        yield _filled_part(out, *_finish(task, roots.stop, state, work, out))


def _filled_part(out: Subtrees, n_nodes: int, n_categories: int) -> Subtrees:
    filled = map_arrays(lambda values: values[..., :n_nodes], out)
    categories = np.sort(out.splits.categories[:n_categories])
    return filled._replace(splits=filled.splits._replace(categories=categories))


@kernel
def _finish(task: Any, last_root: int, state: _State, work: Workspace, out: Subtrees) -> Any:
    """Visit pending nodes until `out` is full. Return how many nodes and categories it holds."""
    n_nodes = n_categories = n_visits = int64(0)
    counters = state.counters
    last_free = len(out.splits.categories) - task.table.most_categories
    while n_nodes < len(out.root) and n_categories <= last_free and n_visits <= _MOST_VISITS:
        if counters[_N_PENDING] == 0:
            if counters[_NEXT_ROOT] == last_root:
                break
            _push_next_root(task.frontier, state)
        counters[_N_PENDING] -= 1
        slot = Slot(out.splits, n_nodes, out.splits.categories[n_categories:])
        n_categories += _visit(task, state, work, out, slot)
        n_visits += out.n_rows[n_nodes]
        n_nodes += 1
    return n_nodes, n_categories


@inlined
def _visit(task: Any, state: _State, work: Workspace, out: Subtrees, slot: Slot) -> int:
    """Sum, search and split the node just taken off the stack. Count the categories it lists."""
    splits, at, listed = slot
    sums = out.node_sums
    entry = state.pending[state.counters[_N_PENDING]]
    start, stop, depth, key = entry[0], entry[1], entry[2], entry[3]
    rows, weights = state.rows[depth & 1, start:stop], state.weights[depth & 1, start:stop]
    root = state.counters[_NEXT_ROOT] - 1
    out.root[at] = root
    out.depth[at] = depth
    out.n_rows[at] = len(rows)

    sum_node(task.targets, rows, weights, at, int64(0), sums)
    totals = sums.totals[:, at]
    sort_by, weight, is_pure = _weigh_channels(task.targets.n_classes, totals, work.channel_weights)
    if depth >= task.max_depth or not can_split(len(rows), is_pure, task.min_samples_split):
        return 0
    if len(sums.spread) > 1:
        _weigh_targets(sums.spread[:, at], work.channel_weights[1:])

    scale = sums.weight_scale[at]
    min_weight = min(task.min_weight[root], weight * UNIT * scale) / scale
    state.counters[_N_SEARCHED] += 1
    visit = state.counters[_N_SEARCHED]
    node = describe_node(visit, key, rows, int64(0), (totals, sort_by, min_weight), work)
    search_node(task.table, sums, node, task.frontier.keys[:0], work, slot)
    if splits.score[at] == -np.inf:
        return 0

    n_listed = 0
    while n_listed < len(listed) and listed[n_listed] >= 0:
        n_listed += 1
    children = state.rows[~depth & 1, start:stop], state.weights[~depth & 1, start:stop]
    found = Slot(splits, at, listed[:n_listed])
    middle = start + partition_rows(task.table, found, (rows, weights), children, state.scratch)
    _push(state, middle, stop, depth + 1, child_key(key, int64(1)))
    _push(state, start, middle, depth + 1, child_key(key, int64(0)))
    return n_listed


@inlined
def _push_next_root(frontier: Frontier, state: _State) -> None:
    root = state.counters[_NEXT_ROOT]
    start, stop = frontier.bounds[root], frontier.bounds[root + 1]
    for i in range(stop - start):
        state.rows[0, i] = frontier.rows[start + i]
        state.weights[0, i] = frontier.weights[start + i]
    _push(state, int64(0), stop - start, int64(0), frontier.keys[root])
    state.counters[_NEXT_ROOT] += 1


@inlined
def _push(state: _State, start: int, stop: int, depth: int, key: int) -> None:
    entry = state.pending[state.counters[_N_PENDING]]
    entry[0], entry[1], entry[2], entry[3] = start, stop, depth, key
    state.counters[_N_PENDING] += 1


@inlined
def _weigh_channels(n_classes: int, totals: Array, factors: Array) -> tuple[int, int, bool]:
    """Put each channel's factor in the quadratic score into `factors`, for one node.

    Returns the channel that orders categories, the node's weight, and whether the node is pure.
    """
    factors[:] = 1.0
    if not n_classes:
        factors[0] = 0.0
        is_pure = True
        for total in totals[1:]:
            is_pure &= total == 0
        return 1, totals[0], is_pure
    heaviest = most = first_present = n_present = weight = 0
    for channel in range(n_classes):  # No branch here depends on the data.
        total = totals[channel]
        weight += total
        n_present += total > 0
        first_present += weight == 0  # It counts the absent classes before the first present one.
        heaviest = max(heaviest, channel * (total > most))
        most = max(most, total)
    if n_present == 2:
        factors[first_present] = 0.0
    return 1 if n_classes == 2 else heaviest, weight, n_present == 1


@inlined
def _weigh_targets(spreads: Array, factors: Array) -> None:
    """Fill in the factors that put each target's squares in the unit of the widest target."""
    widest = 0.0
    for spread in spreads:
        widest = max(widest, spread)
    for target in range(len(spreads)):
        relative = max(spreads[target] / widest, LEAST_RELATIVE_SPREAD)
        factors[target] = relative * relative
