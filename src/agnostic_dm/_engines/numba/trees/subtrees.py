"""Nodes grown to their leaves depth first, so that their rows stay in cache.

A node is tallied, searched and partitioned by the same functions as in a level. Its draws are a
hash of its path, so the order of growth cannot change the tree.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from ...._threads import checkpoint, thread_map
from ... import Engine
from ...trees.state import UNIT, Binned, Finished, Frontier, Limits, Rules, Splits, Tally, Targets
from ..compiler import inlined, kernel
from .loops import random_bits, thread_spans, whole
from .partition import partition_rows
from .search import describe_node, search_node
from .tally import empty_tally, tally_node
from .workspace import Workspace, make_workspace, no_splits

# The kernel returns after so many sums of nodes, or visits to a row: soon enough for Ctrl-C.
_MOST_SUMS, _MOST_VISITS = 2**17, 2**23
_NEXT_ROOT, _N_PENDING, _N_VISITED = range(3)


class _State(NamedTuple):
    """What lasts from one call of the kernel to the next."""

    counters: np.ndarray  # (3,)
    pending: np.ndarray  # (nodes, 4) a stack of start, stop, depth and key
    rows: np.ndarray  # (2, rows): a node at an even depth lies in the first, and its children
    weights: np.ndarray  # (2, rows)  in the same stretch of the second
    listed: np.ndarray  # scratch for `partition_rows`


def finish_subtrees(
    engine: Engine,
    table: Binned,
    targets: Targets,
    frontier: Frontier,
    rules: Rules,
    limits: Limits,
) -> list[Finished]:
    """The frontier's nodes and all their descendants: each before its children, left before right.

    For Gini, entropy and the squared error, with the stopping rules in `limits` and purity.
    """
    sizes, n_channels = np.diff(frontier.bounds), targets.n_channels

    def finish(roots: slice) -> list[Finished]:
        most_rows = int(sizes[roots].max())
        work = make_workspace(table, rules, n_channels, most_rows)
        state = _State(
            counters=np.array([roots.start, 0, 0]),
            pending=np.empty((min(most_rows, limits.depth) + 1, 4), np.int64),
            rows=np.empty((2, most_rows), np.int64),
            weights=np.empty((2, most_rows)),
            listed=np.zeros(table.most_levels, np.bool_),
        )
        by_row = empty_tally(targets, most_rows, 0)
        room = min(2 * int(sizes[roots].sum()), len(sizes[roots]) << min(limits.depth + 1, 30))
        room = min(room, max(64, _MOST_SUMS // (n_channels + 2)))
        pieces = []
        while state.counters[_NEXT_ROOT] < roots.stop or state.counters[_N_PENDING]:
            checkpoint()
            tally = empty_tally(targets, 0, room)._replace(amounts=by_row[0], classes=by_row[1])
            n_levels = table.most_levels and 2 * (room + table.most_levels)
            splits = no_splits(room, n_channels, n_levels)
            root, depth, n_rows = np.empty((3, room), np.int64)
            out = Finished(root, depth, n_rows, tally, splits)
            used = _finish(table, targets, frontier, rules, limits, roots.stop, state, work, out)
            pieces.append(_filled_part(out, *used))
        return pieces

    spans = thread_spans(engine, sizes, 8 * rules.n_drawn)
    return list(chain.from_iterable(thread_map(finish, spans, engine.n_threads)))


def _filled_part(out: Finished, n_nodes: int, n_levels: int) -> Finished:
    tally = Tally._make(values[..., :n_nodes] for values in out.tally)
    splits = Splits._make(values[..., :n_nodes] for values in out.splits)
    splits = splits._replace(levels=np.sort(out.splits.levels[:n_levels]))
    return Finished(out.root[:n_nodes], out.depth[:n_nodes], out.n_rows[:n_nodes], tally, splits)


@kernel
def _finish(
    table: Binned,
    targets: Targets,
    frontier: Frontier,
    rules: Rules,
    limits: Limits,
    last_root: int,
    state: _State,
    work: Workspace,
    out: Finished,
) -> tuple[int, int]:
    """Returns how many nodes and levels it wrote."""
    next_root, n_pending = state.counters[_NEXT_ROOT], state.counters[_N_PENDING]
    tally, splits = out.tally, out.splits
    at = n_levels = n_visits = whole(0)
    while at < len(out.root) and n_levels + table.most_levels <= len(splits.levels):
        if n_visits > _MOST_VISITS or (n_pending == 0 and next_root == last_root):
            break
        if n_pending == 0:
            start, stop = frontier.bounds[next_root], frontier.bounds[next_root + 1]
            for i in range(stop - start):
                state.rows[0, i] = frontier.rows[start + i]
                state.weights[0, i] = frontier.weights[start + i]
            _push(state.pending[0], 0, stop - start, 0, frontier.keys[next_root])
            next_root, n_pending = next_root + 1, 1
        n_pending -= 1
        entry = state.pending[n_pending]
        start, stop, depth, key = entry[0], entry[1], entry[2], entry[3]
        rows, weights = state.rows[depth & 1, start:stop], state.weights[depth & 1, start:stop]
        out.root[at], out.depth[at], out.n_rows[at] = next_root - 1, depth, len(rows)
        tally_node(targets, rows, weights, at, whole(0), tally)
        slot, at, n_visits = at, at + 1, n_visits + len(rows)
        if depth >= limits.depth or len(rows) < limits.min_rows_to_split:
            continue

        totals = tally.totals[:, slot]
        lead, amount, is_pure = _weigh_channels(targets.n_classes, totals, work.emphasis)
        if is_pure:
            continue
        scale = tally.weight_scale[slot]
        min_weight = min(limits.min_weight[next_root - 1], amount * UNIT * scale) / scale
        visit = state.counters[_N_VISITED] + slot
        node = describe_node(rules, visit, key, rows, whole(0), totals, lead, min_weight, work)
        levels = splits.levels[n_levels:]
        search_node(table, tally, rules, node, frontier.keys[:0], work, splits, slot, levels)
        if splits.score[slot] == -np.inf:
            continue

        n_listed = 0
        while n_listed < len(levels) and levels[n_listed] >= 0:
            n_listed += 1
        n_levels += n_listed
        children = state.rows[~depth & 1, start:stop], state.weights[~depth & 1, start:stop]
        middle = start + partition_rows(
            table, rows, weights, splits, slot, levels[:n_listed], state.listed, *children
        )
        _push(state.pending[n_pending], middle, stop, depth + 1, random_bits(key, -2))
        _push(state.pending[n_pending + 1], start, middle, depth + 1, random_bits(key, -1))
        n_pending += 2
    state.counters[_NEXT_ROOT], state.counters[_N_PENDING] = next_root, n_pending
    state.counters[_N_VISITED] += at
    return at, n_levels


@inlined
def _push(entry: np.ndarray, start: int, stop: int, depth: int, key: int) -> None:
    entry[0], entry[1], entry[2], entry[3] = start, stop, depth, key


@inlined
def _weigh_channels(
    n_classes: int, totals: np.ndarray, emphasis: np.ndarray
) -> tuple[int, int, bool]:
    """The criterion's emphasis. Returns its lead, the node's amount, and whether it is pure."""
    if not n_classes:
        is_pure = True
        for channel in range(len(totals)):
            emphasis[channel] = channel > 0
            is_pure &= channel == 0 or totals[channel] == 0
        return 1, totals[0], is_pure
    heaviest = first = amount = n_present = 0
    for channel in range(n_classes):
        emphasis[channel] = 1.0
        heaviest = channel if totals[channel] > totals[heaviest] else heaviest
        first += n_present == 0 and totals[channel] == 0
        n_present += totals[channel] > 0
        amount += totals[channel]
    emphasis[first] = n_present != 2
    return 1 if n_classes == 2 else heaviest, amount, n_present == 1
