"""Grow a round's trees leaf by leaf, with one kernel call for each tree.

After a split, only the smaller child's rows are counted. The larger child's histogram is its
parent's minus the smaller's, provided that the parent got a *slot* in which to keep its histogram.
The main thread runs this loop, and shares searches and partitions with its helper threads.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np

from ...._runtime.threads import checkpoint, spans
from ...contract import boosting as contract
from ...contract.boosting import (
    COUNTED,
    DEPTH,
    DESCENT,
    FEATURE,
    KEY,
    LAST_LEFT,
    LEFT_CHILD,
    LEFT_COUNTED,
    LEFT_DESCENT,
    MISSING_LEFT,
    N_SPLIT_FIELDS,
    START,
    HostTree,
    LeafGrower,
    LeafRules,
    Round,
    Units,
)
from ...contract.tree_state import CATEGORY_MASK, MISSING_BIN, Binned
from ...contract.tuning import Resources, instead_of
from ...portable import boosting as portable
from ..background import until_ready
from ..compiler import inlined, kernel, read_only
from ..trees.rules import (
    beats,
    category_key,
    child_bounds,
    child_key,
    clipped,
    compiled,
    drawn_feature,
    goes_left,
    int64,
    rounded_gain,
)
from . import arrays
from .arrays import (
    GAIN,
    LARGEST_VALUE,
    LOWER,
    N_TEMPORARY_SLOTS,
    NO_NODE,
    PENALTY,
    UPPER,
    VALUE,
    GrowthState,
    Scratch,
    Shared,
)
from .derivatives import fill_amounts, find_units
from .long_tables import LongGrower
from .scans import newton_value, scan_features
from .steps import assist, partition, search, size_of
from .team import Helpers

_N_NODES, _N_WAITING, _N_FREE = range(3)  # the entries of `GrowthState.counts`
# A task is a tree's derivatives with their units, the seed, its number, and room for its leaves.
_NO_TASK = (read_only(np.zeros(0)), read_only(np.zeros(0)), 1.0, 1.0), 0, 0, np.zeros(0, np.int64)
_is_gain, _root_key = compiled(contract.is_gain), compiled(contract.root_key)


def _has_kernel(engine: Resources, table: Binned, rules: LeafRules, _n_trees: int) -> bool:
    """The kernel reserves room for every node to list every category."""
    if contract.n_words(table.codes.shape[0]) > 2:
        return not table.is_sparse
    return 8 * rules.max_nodes * table.most_categories <= engine.memory_limit


@instead_of(portable.leaf_grower, when=_has_kernel)
def leaf_grower(engine: Resources, table: Binned, rules: LeafRules, n_trees: int) -> LeafGrower:
    kind = _Grower if contract.n_words(table.codes.shape[0]) == 2 else LongGrower
    return kind(engine, table, rules, n_trees)


class _Grower:
    """Each team takes whole trees of a round, and spare threads join the teams.

    Until the kernel is ready, the portable grower takes the rounds.
    """

    rounds_ahead = 1

    def __init__(self, engine: Resources, table: Binned, rules: LeafRules, n_trees: int) -> None:
        self.rules = rules
        self.in_array_code = cache(partial(portable.leaf_grower, engine, table, rules, n_trees))
        self.shares = spans(n_trees, -(-n_trees // engine.n_threads))
        columns = np.ascontiguousarray(table.codes.T)
        copies = columns, arrays.bundle(table, columns)
        n_teams = len(self.shares)
        resources = engine.n_threads // n_teams, engine.memory_limit // n_teams
        self.teams = [
            _Team(table, rules, arrays.make_shared(table, copies, rules, *resources))
            for _ in self.shares
        ]
        self.pool = ThreadPoolExecutor(n_teams)
        self.kernel: Callable[..., int] | None = None

    @until_ready(lambda self, *arguments: self.in_array_code().grow(*arguments))
    def grow(self, hessians: Any, descents: Any, first_tree: int) -> tuple[Round, np.ndarray]:
        hessians, descents = read_only(hessians), read_only(descents)
        units = Units(*(np.float64(np.squeeze(unit)) for unit in find_units(hessians, descents)))
        if self.kernel is None:
            self.kernel = _work_on_trees.variant_for(*self.teams[0].arguments(0))
            self.in_array_code.cache_clear()
        limits = units.limits(self.rules)
        leaves = np.empty(hessians.shape, np.int64)

        def grow_share(team: _Team, share: slice) -> list[HostTree]:
            team.shared.limits[:] = limits
            return [
                team.grow(
                    self.kernel,
                    (hessians[tree], descents[tree], *units),
                    first_tree + tree,
                    leaves[tree],
                )
                for tree in range(share.start, share.stop)
            ]

        others = self.pool.map(grow_share, self.teams[1:], self.shares[1:])
        trees = grow_share(self.teams[0], self.shares[0])
        trees += (tree for share in others for tree in share)
        grown = contract.round_of_trees(trees, units, self.rules)
        leaves[1:] += np.arange(1, len(trees))[:, None] * (len(grown.nodes) // len(trees))
        return grown, leaves


class _Team:
    """A main thread and its helpers, with the arrays in which they grow one tree after another."""

    def __init__(self, table: Binned, rules: LeafRules, shared: Shared) -> None:
        self.shared, self.seed = shared, rules.seed
        self.state = arrays.make_state(table, rules, len(shared.histograms))
        self.scratch = [arrays.make_scratch(table) for _ in shared.n_left]
        self.helpers = Helpers(shared.board, list(map(self.arguments, range(1, len(self.scratch)))))

    def arguments(self, thread: int, task: tuple = _NO_TASK) -> tuple:
        return thread, self.shared, self.state, self.scratch[thread], task

    def grow(self, kernel: Any, derivatives: tuple, number: int, leaves: np.ndarray) -> HostTree:
        """Grow the fit's tree `number`, and write each row's leaf into `leaves`."""
        checkpoint()
        shared = self.shared
        with self.helpers.running(kernel):
            n_nodes = kernel(*self.arguments(0, (derivatives, self.seed, number, leaves)))
        keys = self.state.categories[:n_nodes]
        nodes, values = shared.nodes[:n_nodes].copy(), shared.figures[:n_nodes, VALUE].copy()
        return HostTree(nodes, values, keys[keys >= 0])


@kernel
def _work_on_trees(
    thread: int, shared: Shared, state: GrowthState, scratch: Scratch, task: tuple
) -> int:
    """Grow a tree, or help with one. Two kernels would each compile all the shared steps."""
    if thread == 0:
        return _grow_tree(shared, state, scratch, task)
    assist(shared, thread, scratch)
    return 0


@inlined
def _grow_tree(shared: Shared, state: GrowthState, scratch: Scratch, task: tuple) -> int:
    """Search the newest nodes and split the best waiting leaf, until the tree is complete."""
    nodes, counts = shared.nodes, state.counts
    leaves = task[-1]
    _plant(shared, state, task)
    smaller, larger, inherited_slot = int64(NO_NODE), int64(0), int64(0)
    while counts[_N_NODES] < len(nodes):
        if nodes[larger, DEPTH] < state.max_depth and _has_rows(shared, larger):
            _search_siblings(shared, state, (smaller, larger), inherited_slot, scratch)
        else:
            _free_slot(state, inherited_slot)
        if not counts[_N_WAITING]:
            break
        parent = _pop(shared, state)
        left = _split(shared, state, parent, scratch)
        is_left_smaller = size_of(shared, left) < size_of(shared, left + 1)
        smaller, larger = (left, left + 1) if is_left_smaller else (left + 1, left)
        inherited_slot = shared.slots[parent]

    for node in range(counts[_N_NODES]):
        if not nodes[node, LEFT_CHILD]:
            for row in shared.rows[nodes[node, START] :][: size_of(shared, node)]:
                leaves[row] = node
    return counts[_N_NODES]


@inlined
def _plant(shared: Shared, state: GrowthState, task: tuple) -> None:
    """Reset the arrays for a new tree, whose root holds all the rows."""
    derivatives, seed, number, _ = task
    for row in range(len(shared.rows)):
        shared.rows[row] = row
    state.counts[:] = 0
    for slot in range(len(shared.histograms) - 1, -1, -1):
        _free_slot(state, slot)
    sums = fill_amounts(derivatives, shared.count_bits, shared.amounts)
    largest = shared.limits[LARGEST_VALUE]
    root = _add_node(shared, state, sums, (-largest, largest))
    shared.nodes[root, KEY] = _root_key(seed, number)


@inlined
def _add_node(shared: Shared, state: GrowthState, sums: tuple, bounds: tuple) -> int:
    """Append a leaf with these sums and bounds, and return its number."""
    node = state.counts[_N_NODES]
    state.counts[_N_NODES] += 1
    shared.nodes[node] = 0
    state.categories[node] = -1
    shared.nodes[node, COUNTED], shared.nodes[node, DESCENT] = sums
    shared.figures[node, LOWER], shared.figures[node, UPPER] = bounds
    shared.figures[node, VALUE] = _value(shared, sums, bounds)
    return node


@inlined
def _value(shared: Shared, sums: tuple, bounds: tuple) -> float:
    value = newton_value(sums[1], sums[0] >> shared.count_bits, shared.limits[PENALTY])
    return clipped(value, bounds[0], bounds[1])


@inlined
def _has_rows(shared: Shared, node: int) -> bool:
    return node != NO_NODE and size_of(shared, node) >= 2 * shared.min_samples_leaf


@inlined
def _search_siblings(
    shared: Shared, state: GrowthState, siblings: tuple, inherited_slot: int, scratch: Scratch
) -> None:
    """Find the best splits of the smaller and the larger sibling, and queue those that gain."""
    smaller, larger = siblings
    subtracts = inherited_slot >= N_TEMPORARY_SLOTS
    shared.slots[larger] = inherited_slot if subtracts else _take_slot(state, int64(1))
    if smaller != NO_NODE:
        shared.slots[smaller] = _take_slot(state, int64(0)) if _has_rows(shared, smaller) else 0
    _allow_features(shared, state, larger)
    for side in range(2 * shared.draws_features):
        if _has_rows(shared, siblings[side]):
            _want_first_draws(shared, state, shared.nodes[siblings[side], KEY], side)
    for side in range(1 if subtracts else 2):
        if subtracts or _has_rows(shared, siblings[side]):
            search(shared, siblings[side], side, larger if subtracts else NO_NODE, scratch)
    for side in range(2):
        if _has_rows(shared, siblings[side]):
            _choose_split(shared, state, siblings[side], side, scratch)


@inlined
def _choose_split(
    shared: Shared, state: GrowthState, node: int, side: int, scratch: Scratch
) -> None:
    """Keep the best split among the node's drawn features. If it gains, queue the node."""
    found = shared.found
    feature, score = _best_feature(shared, state, node, side, scratch)
    gain = score - shared.nodes[node, DESCENT] * shared.figures[node, VALUE]
    if not _is_gain(gain, score):
        _free_slot(state, shared.slots[node])
        return
    for field in range(N_SPLIT_FIELDS):
        shared.nodes[node, field] = found.splits[side, feature, field]
    if shared.is_nominal[feature]:
        first_cell = shared.first_cells[feature]
        for code in range(shared.first_cells[feature + 1] - first_cell):
            if found.is_listed[side, first_cell + code]:
                state.categories[node, code] = category_key(node, code - 1)
    shared.figures[node, GAIN] = rounded_gain(gain)
    _rise(shared, state, state.counts[_N_WAITING], node)
    state.counts[_N_WAITING] += 1


@inlined
def _want_first_draws(shared: Shared, state: GrowthState, key: int, side: int) -> None:
    """Flag the first `max_features` that a node draws. As a rule, no other needs a scan."""
    is_wanted = shared.is_wanted[side]
    is_wanted[:] = False
    turn = n_seen = int64(0)
    while n_seen < state.max_features:
        feature = _drawn(key, turn, len(is_wanted))
        n_seen += not is_wanted[feature]
        is_wanted[feature] = True
        turn += 1


@inlined
def _drawn(key: int, turn: int, n_features: int) -> int:
    feature = drawn_feature(key, min(turn, n_features), n_features)
    return (feature + turn) % n_features if turn >= n_features else feature


@inlined
def _best_feature(
    shared: Shared, state: GrowthState, node: int, side: int, scratch: Scratch
) -> tuple[int, float]:
    """Meet the features in the order of `feature_order`, and return the best with its score."""
    n_features = len(state.is_drawn)
    state.is_drawn[:] = False
    best, best_score = 0, -np.inf
    turn = n_seen = int64(0)
    any_varies = False
    while n_seen < n_features and (n_seen < state.max_features or not any_varies):
        feature = (
            _drawn(shared.nodes[node, KEY], turn, n_features) if shared.draws_features else turn
        )
        if not shared.is_wanted[side, feature]:  # All the first draws were constant.
            shared.is_wanted[side, feature] = True
            scan_features(shared, node, side, range(feature, feature + 1), scratch)
        turn += 1
        n_seen += not state.is_drawn[feature]
        state.is_drawn[feature] = True
        any_varies |= shared.found.varies[side, feature]
        if beats(shared.found.scores[side, feature], best_score):
            best, best_score = feature, shared.found.scores[side, feature]
    return best, best_score


@inlined
def _split(shared: Shared, state: GrowthState, parent: int, scratch: Scratch) -> int:
    """Partition the parent's rows, make its two children, and return the left one."""
    record = shared.nodes[parent]
    feature = record[FEATURE]
    _mark_left_bins(shared, state, parent)
    partition(shared, parent, feature, scratch)

    left = record[LEFT_CHILD] = state.counts[_N_NODES]
    on_left = record[LEFT_COUNTED], record[LEFT_DESCENT]
    on_right = record[COUNTED] - on_left[0], record[DESCENT] - on_left[1]
    lower, upper = bounds = shared.figures[parent, LOWER], shared.figures[parent, UPPER]
    middle = (_value(shared, on_left, bounds) + _value(shared, on_right, bounds)) / 2
    for is_right in range(2):
        side = shared.directions[feature] * (2 * is_right - 1)
        sums = on_right if is_right else on_left
        child = _add_node(shared, state, sums, child_bounds(lower, upper, middle, side))
        shared.nodes[child, DEPTH] = record[DEPTH] + 1
        shared.nodes[child, START] = record[START] + is_right * size_of(shared, left)
        shared.nodes[child, KEY] = child_key(record[KEY], is_right)
        for other in range(state.used.shape[1]):
            state.used[child, other] = state.used[parent, other] | (other == feature)
    return left


@inlined
def _mark_left_bins(shared: Shared, state: GrowthState, node: int) -> None:
    """Set `shared.is_left` for each bin of the feature that the node splits on."""
    record = shared.nodes[node]
    feature, missing_left = record[FEATURE], record[MISSING_LEFT] == 1
    for code in range(shared.first_cells[feature + 1] - shared.first_cells[feature]):
        is_ordered = code != MISSING_BIN and not shared.is_nominal[feature]
        shared.is_left[code] = goes_left(is_ordered, code <= record[LAST_LEFT], False, missing_left)
    for key in state.categories[node]:
        if key >= 0:
            shared.is_left[(key & CATEGORY_MASK) + 1] = goes_left(False, False, True, missing_left)


@inlined
def _allow_features(shared: Shared, state: GrowthState, node: int) -> None:
    """Flag the features that the interaction constraints let this node split on."""
    used = state.used[node]
    n_used = 0
    for feature in range(len(used)):
        shared.allowed[feature] = used[feature]
        n_used += used[feature]
    for group in range(len(state.groups) if n_used < state.most_features else 0):
        n_held = 0
        for feature in range(len(used)):
            n_held += used[feature] & state.groups[group, feature]
        for feature in range(len(used) if n_held == n_used else 0):
            shared.allowed[feature] |= state.groups[group, feature]


@inlined
def _take_slot(state: GrowthState, temporary_slot: int) -> int:
    """Return a free slot for a histogram, or else the temporary one.

    A node with a temporary slot loses its histogram, so both its children's rows are counted.
    """
    if not state.counts[_N_FREE]:
        return temporary_slot
    state.counts[_N_FREE] -= 1
    return state.free_slots[state.counts[_N_FREE]]


@inlined
def _free_slot(state: GrowthState, slot: int) -> None:
    if slot >= N_TEMPORARY_SLOTS:
        state.free_slots[state.counts[_N_FREE]] = slot
        state.counts[_N_FREE] += 1


@inlined
def _precedes(shared: Shared, node: int, other: int) -> bool:
    """Order the heap of leaves: the highest gain first, and equal gains breadth first."""
    nodes, figures = shared.nodes, shared.figures
    own = -figures[node, GAIN], nodes[node, DEPTH], nodes[node, START]
    return own < (-figures[other, GAIN], nodes[other, DEPTH], nodes[other, START])


@inlined
def _rise(shared: Shared, state: GrowthState, gap: int, node: int) -> None:
    """Put a leaf into the heap at `gap`, or as far above it as it belongs."""
    heap = state.waiting
    while gap and _precedes(shared, node, heap[(gap - 1) // 2]):
        heap[gap] = heap[(gap - 1) // 2]
        gap = (gap - 1) // 2
    heap[gap] = node


@inlined
def _pop(shared: Shared, state: GrowthState) -> int:
    """Remove the best leaf. The gap sinks to the bottom, and the last entry rises from there."""
    heap, size = state.waiting, state.counts[_N_WAITING]
    top = heap[0]
    gap = int64(0)
    while 2 * gap + 2 < size:
        child = 2 * gap + 1
        if child + 2 < size and _precedes(shared, heap[child + 1], heap[child]):
            child += 1
        heap[gap] = heap[child]
        gap = child
    _rise(shared, state, gap, heap[size - 1])
    state.counts[_N_WAITING] -= 1
    return top
