"""Grow boosting's trees best first: always split the waiting leaf that gains most.

After a split, only the smaller child's rows are counted. The larger child's histogram is its
parent's minus the smaller's, provided that the parent got a *slot* in which to keep its histogram.
The main thread runs this loop, and shares searches and partitions with its helper threads.
"""

import numpy as np

from ...._runtime.threads import checkpoint, spans, thread_map
from ...contract.tree_primitives import join_splits, take_splits
from ...contract.tree_state import CATEGORY_MASK, MISSING_BIN, UNIT, BestFirst, BestTrees, Bounds
from ...contract.tuning import Resources, instead_of
from ...portable import trees as portable
from ..compiler import inlined, kernel
from . import best_first_team as steps
from .best_first_arrays import (
    N_TEMPORARY_SLOTS,
    NO_NODE,
    GrowthState,
    Shared,
    TreeWorkspace,
    make_tree_workspaces,
    most_nodes,
)
from .rules import (
    beats,
    category_key,
    child_bounds,
    child_key,
    clipped,
    goes_left,
    int64,
    is_gain,
    kernel_rules,
    knows,
    node_value,
    rounded_gain,
)
from .search import describe_node, draw_features
from .workspace import Workspace

# These are the entries of `GrowthState.counts`.
_N_NODES, _N_WAITING, _N_FREE, _N_SEARCHES = range(4)


def _has_kernel(engine: Resources, task: BestFirst) -> bool:
    listed_bytes = 8 * most_nodes(task) * task.table.most_categories
    return knows(task.rules) and listed_bytes <= engine.memory_limit


@instead_of(portable.grow_best_first, when=_has_kernel)
def grow_best_first(engine: Resources, task: BestFirst) -> BestTrees | None:
    """Grow a round's trees. Each thread takes whole trees, and spare threads help with those."""
    n_trees, n_rows, _ = task.gradients.amounts.shape
    shares = spans(n_trees, -(-n_trees // engine.n_threads))
    kept = task.gradients.kept
    if "workspaces" not in kept:
        team_size = engine.n_threads // len(shares)
        kept["workspaces"] = make_tree_workspaces(task, len(shares), team_size, engine.memory_limit)
    leaves = np.empty((n_trees, n_rows), np.int64)

    def grow_share(index: int) -> list[BestTrees]:
        trees = range(shares[index].start, shares[index].stop)
        return [_grow(task, kept["workspaces"][index], tree, leaves[tree]) for tree in trees]

    grown = thread_map(grow_share, range(len(shares)), len(shares))
    return _joined([tree for share in grown for tree in share], leaves)


def _grow(task: BestFirst, workspace: TreeWorkspace, tree: int, leaves: np.ndarray) -> BestTrees:
    """Run the kernel for one tree, and copy its nodes out of the workspace."""
    checkpoint()
    rules = kernel_rules(task.rules)
    shared = workspace.shared._replace(
        amounts=task.gradients.amounts[tree], min_weight=task.min_weight
    )
    by_thread = [work._replace(rules=rules) for work in workspace.by_thread]
    root = task.keys[tree], task.bounds.lower[tree], task.bounds.upper[tree]
    limits = task.max_leaves, task.max_depth, task.min_samples_split
    main = _grow_tree, shared, workspace.state, by_thread[0], (root, limits, leaves)
    assists = [
        (steps.assist, shared, by_thread[thread], thread) for thread in range(1, len(by_thread))
    ]
    workspace.team.run(main, assists)

    nodes, state = shared.nodes, workspace.state
    order = state.order[: state.counts[_N_NODES]]
    (split_nodes,) = np.nonzero(state.left_child[order])
    listed = state.splits.categories
    splits = state.splits._replace(categories=listed[listed >= 0])
    return BestTrees(
        tree=np.full(len(order), tree),
        depth=state.depth[order],
        n_rows=nodes.stop[order] - nodes.start[order],
        totals=nodes.totals[:, order],
        bounds=Bounds(nodes.lower[order], nodes.upper[order], task.bounds.directions),
        split_nodes=split_nodes,
        splits=take_splits(splits, order[split_nodes]),
        leaves=leaves,
    )


def _joined(trees: list[BestTrees], leaves: np.ndarray) -> BestTrees:
    """Concatenate the trees of a round, and number their nodes through all of them."""
    if len(trees) == 1:
        return trees[0]._replace(leaves=leaves)
    *by_node, bounds, split_nodes, splits, _ = zip(*trees, strict=True)
    starts = np.cumsum([0] + [len(tree.depth) for tree in trees[:-1]])
    leaves += starts[:, None]
    lower, upper, directions = zip(*bounds, strict=True)
    return BestTrees._make(
        [
            *(np.concatenate(field, axis=-1) for field in by_node),
            Bounds(np.concatenate(lower), np.concatenate(upper), directions[0]),
            np.concatenate([nodes + at for nodes, at in zip(split_nodes, starts, strict=True)]),
            join_splits(list(splits)),
            leaves,
        ]
    )


@kernel
def _grow_tree(
    shared: Shared, state: GrowthState, work: Workspace, task: tuple, board: np.ndarray
) -> None:
    """Search the newest nodes and split the best waiting leaf, until the tree is complete."""
    root, (max_leaves, max_depth, min_samples_split), leaves = task
    nodes, counts = shared.nodes, state.counts
    _start_tree(shared, state, root)
    parent, smaller, larger = int64(NO_NODE), int64(NO_NODE), int64(0)
    while True:
        has_room = counts[_N_NODES] < 2 * max_leaves - 1 and state.depth[larger] < max_depth
        searches_larger = has_room and _size(shared, larger) >= min_samples_split
        kept = nodes.slot[parent] if parent != NO_NODE else 0
        if searches_larger:
            searches_smaller = smaller != NO_NODE and _size(shared, smaller) >= min_samples_split
            subtracts = kept >= N_TEMPORARY_SLOTS
            nodes.slot[larger] = kept if subtracts else _take_slot(state, int64(1))
            if searches_smaller or subtracts:
                nodes.slot[smaller] = _take_slot(state, int64(0)) if searches_smaller else 0
            _allow_features(shared, state, larger)
            flags = steps.SUBTRACTS * subtracts + steps.SCANS_SMALLER * searches_smaller
            steps.set_search(shared, smaller if flags else NO_NODE, larger, flags)
            steps.share_step(shared, work, board)
            for side in range(int64(not searches_smaller), 2):
                _choose_split(shared, state, larger if side else smaller, side, work)
        else:
            _free_slot(state, kept)

        if counts[_N_WAITING] == 0 or counts[_N_NODES] == 2 * max_leaves - 1:
            break
        parent = _pop(state, nodes.start, counts[_N_WAITING])
        counts[_N_WAITING] -= 1
        left = _split(shared, state, parent, work, board)
        is_left_smaller = _size(shared, left) < _size(shared, left + 1)
        smaller, larger = (left, left + 1) if is_left_smaller else (left + 1, left)
    _number_breadth_first(shared, state, leaves)


@inlined
def _start_tree(shared: Shared, state: GrowthState, root: tuple) -> None:
    """Reset the arrays for a new tree, whose root holds all the rows."""
    nodes = shared.nodes
    hessian = gradient = 0
    for row in range(len(shared.rows)):
        shared.rows[row] = row
        hessian += shared.amounts[row, 0]
        gradient += shared.amounts[row, 1]
    nodes.totals[0, 0], nodes.totals[1, 0] = hessian, gradient
    nodes.start[0], nodes.stop[0] = 0, len(shared.rows)
    state.key[0], nodes.lower[0], nodes.upper[0] = root
    state.left_child[0] = 0
    state.splits.categories[:] = -1
    state.counts[_N_NODES], state.counts[_N_WAITING], state.counts[_N_FREE] = 1, 0, 0
    for slot in range(len(shared.histograms) - 1, -1, -1):
        _free_slot(state, slot)


@inlined
def _choose_split(shared: Shared, state: GrowthState, at: int, side: int, work: Workspace) -> None:
    """Pick the best split among the node's drawn features. If it gains, queue the node."""
    found, nodes = shared.found, shared.nodes
    state.counts[_N_SEARCHES] += 1
    sums = nodes.totals[:, at], int64(1), 0.0
    node = describe_node(state.counts[_N_SEARCHES], state.key[at], shared.rows, at, sums, work)
    work.varying[:] = ~np.uint64(0)
    first_slot = side * len(shared.allowed)
    best = first_slot
    score = -np.inf
    turn = seen = varying = int64(0)
    while True:
        turn, seen, count = draw_features(node, turn, seen, varying, int64(1), work)
        if count == 0:
            break
        slot = first_slot + int64(work.features[0])
        varying += found.n_groups[slot] > 1
        if beats(found.score[slot], score):
            best, score = slot, found.score[slot]

    gain = score - nodes.totals[1, at] * UNIT * _value(shared, at, work)
    if score == -np.inf or not is_gain(gain, score):
        _free_slot(state, nodes.slot[at])
        return
    _keep_split(shared, best, state, at)
    state.splits.feature[at] = best - first_slot
    state.gain[at] = rounded_gain(gain)
    _push(state, nodes.start, state.counts[_N_WAITING], at)
    state.counts[_N_WAITING] += 1


@inlined
def _keep_split(shared: Shared, slot: int, state: GrowthState, node: int) -> None:
    """Copy a split from `shared.found` into the node's own record."""
    found, kept = shared.found, state.splits
    kept.score[node] = found.score[slot]
    kept.last_left[node], kept.first_right[node] = found.last_left[slot], found.first_right[slot]
    kept.missing_left[node] = found.missing_left[slot]
    kept.left[0, node], kept.left[1, node] = found.left[0, slot], found.left[1, slot]
    listed = found.categories[shared.first_listed[slot] : shared.first_listed[slot + 1]]
    for i in range(len(listed)):
        if listed[i] < 0:
            break
        key = category_key(node, listed[i] & CATEGORY_MASK)
        kept.categories[node * shared.table.most_categories + i] = key


@inlined
def _split(
    shared: Shared, state: GrowthState, parent: int, work: Workspace, board: np.ndarray
) -> int:
    """Partition the parent's rows, make its two children, and return the left one."""
    nodes, splits = shared.nodes, state.splits
    feature = splits.feature[parent]
    _mark_left_bins(shared, state, parent)
    steps.set_sort_rows(shared, parent, feature)
    steps.share_step(shared, work, board)
    steps.set_move_rows(shared)
    steps.share_step(shared, work, board)

    left = state.left_child[parent] = state.counts[_N_NODES]
    state.counts[_N_NODES] += 2
    boundary = nodes.start[parent]
    for n_left in shared.n_left:
        boundary += n_left
    nodes.start[left], nodes.stop[left] = nodes.start[parent], boundary
    nodes.start[left + 1], nodes.stop[left + 1] = boundary, nodes.stop[parent]
    for channel in range(2):
        on_left = splits.left[channel, parent]
        nodes.totals[channel, left] = on_left
        nodes.totals[channel, left + 1] = nodes.totals[channel, parent] - on_left
    lower, upper = nodes.lower[parent], nodes.upper[parent]
    middle = 0.0
    for child in range(left, left + 2):
        nodes.lower[child], nodes.upper[child] = lower, upper
        middle += _value(shared, child, work)
    for is_right in range(2):
        child = left + is_right
        side = work.directions[feature] * (2 * is_right - 1)
        nodes.lower[child], nodes.upper[child] = child_bounds(lower, upper, middle / 2, side)
        state.depth[child] = state.depth[parent] + 1
        state.key[child] = child_key(state.key[parent], is_right)
        state.left_child[child] = 0
        for other in range(state.used.shape[1]):
            state.used[child, other] = state.used[parent, other] | (other == feature)
    return left


@inlined
def _mark_left_bins(shared: Shared, state: GrowthState, node: int) -> None:
    """Set `shared.is_left` for each bin of the feature that the node splits on."""
    splits, table = state.splits, shared.table
    feature, missing_left = splits.feature[node], splits.missing_left[node]
    for code in range(table.n_bins[feature]):
        is_ordered = code != MISSING_BIN and not table.is_nominal[feature]
        is_below = code <= splits.last_left[node]
        shared.is_left[code] = goes_left(is_ordered, is_below, False, missing_left)
    for key in splits.categories[node * table.most_categories :][: table.most_categories]:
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
def _number_breadth_first(shared: Shared, state: GrowthState, leaves: np.ndarray) -> None:
    """List the nodes breadth first, and write each row's leaf number into `leaves`."""
    order = state.order
    order[0] = 0
    n_listed = 1
    for number in range(state.counts[_N_NODES]):
        node = order[number]
        left = state.left_child[node]
        if left:
            order[n_listed], order[n_listed + 1] = left, left + 1
            n_listed += 2
        else:
            for row in shared.rows[shared.nodes.start[node] : shared.nodes.stop[node]]:
                leaves[row] = number


@inlined
def _size(shared: Shared, node: int) -> int:
    return shared.nodes.stop[node] - shared.nodes.start[node]


@inlined
def _value(shared: Shared, node: int, work: Workspace) -> float:
    """Return the node's Newton step, clipped to its bounds."""
    nodes = shared.nodes
    weight, total = nodes.totals[0, node] * UNIT, nodes.totals[1, node] * UNIT
    return clipped(
        node_value(total, weight, work.rules.penalty), nodes.lower[node], nodes.upper[node]
    )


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
def _precedes(state: GrowthState, starts: np.ndarray, node: int, other: int) -> bool:
    """Order the heap of leaves: the highest gain first, and equal gains breadth first."""
    own = -state.gain[node], state.depth[node], starts[node]
    return own < (-state.gain[other], state.depth[other], starts[other])


@inlined
def _push(state: GrowthState, starts: np.ndarray, size: int, node: int) -> None:
    """Add a leaf to the heap, which holds `size` leaves."""
    heap = state.waiting
    at = size
    while at and _precedes(state, starts, node, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = node


@inlined
def _pop(state: GrowthState, starts: np.ndarray, size: int) -> int:
    """Remove the best leaf. The gap sinks to the bottom, and the last entry rises from there."""
    heap = state.waiting
    top = heap[0]
    at = int64(0)
    while 2 * at + 2 < size:
        child = 2 * at + 1
        if child + 2 < size and _precedes(state, starts, heap[child + 1], heap[child]):
            child += 1
        heap[at] = heap[child]
        at = child
    _push(state, starts, at, heap[size - 1])
    return top
