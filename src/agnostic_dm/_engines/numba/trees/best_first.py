"""`grow_best_first`: boosting's trees, a leaf at a time, with histograms found by subtraction."""

import numpy as np

from ...._runtime.threads import checkpoint, spans, thread_map
from ...contract.tree_primitives import join_splits, take_splits
from ...contract.tree_state import CATEGORY_MASK, MISSING_BIN, UNIT, BestFirst, BestTrees, Bounds
from ...contract.tuning import Resources, instead_of
from ...portable import trees as portable
from ..compiler import inlined, kernel
from . import best_first_team as steps
from .best_first_arrays import (
    N_PASSING_SLOTS,
    NO_NODE,
    Crew,
    Ledger,
    Shared,
    make_crews,
    most_nodes,
)
from .best_first_team import assist
from .rules import (
    beats,
    category_key,
    child_bounds,
    child_key,
    clipped,
    goes_left,
    is_gain,
    kernel_rules,
    knows,
    node_value,
    rounded_gain,
    whole,
)
from .search import describe_node, draw_features
from .workspace import Workspace

# The heap of leaves that can be split. Equal gains go in breadth-first order.


@inlined
def _precedes(ledger: Ledger, starts: np.ndarray, node: int, other: int) -> bool:
    own = -ledger.gain[node], ledger.depth[node], starts[node]
    return own < (-ledger.gain[other], ledger.depth[other], starts[other])


@inlined
def push(ledger: Ledger, starts: np.ndarray, size: int, node: int) -> None:
    heap = ledger.waiting
    at = size
    while at and _precedes(ledger, starts, node, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = node


@inlined
def pop(ledger: Ledger, starts: np.ndarray, size: int) -> int:
    """The gap sinks to the bottom, and the last entry rises from there."""
    heap = ledger.waiting
    top = heap[0]
    at = whole(0)
    while 2 * at + 2 < size:
        child = 2 * at + 1
        if child + 2 < size and _precedes(ledger, starts, heap[child + 1], heap[child]):
            child += 1
        heap[at] = heap[child]
        at = child
    push(ledger, starts, at, heap[size - 1])
    return top


# One tree: split the waiting leaf that gains most, and search its children.

_N_NODES, _N_WAITING, _N_FREE, _N_SEARCHES = range(4)


@kernel
def grow_tree(
    shared: Shared, ledger: Ledger, work: Workspace, task: tuple, board: np.ndarray
) -> None:
    root, (max_leaves, max_depth, min_samples_split), leaves = task
    nodes, counts = shared.nodes, ledger.counts
    _plant(shared, ledger, root)
    parent, smaller, larger = whole(NO_NODE), whole(NO_NODE), whole(0)
    while True:
        has_room = counts[_N_NODES] < 2 * max_leaves - 1 and ledger.depth[larger] < max_depth
        searches_larger = has_room and _size(shared, larger) >= min_samples_split
        kept = nodes.slot[parent] if parent != NO_NODE else 0
        if searches_larger:
            searches_smaller = smaller != NO_NODE and _size(shared, smaller) >= min_samples_split
            subtracts = kept >= N_PASSING_SLOTS
            nodes.slot[larger] = kept if subtracts else _take_slot(ledger, whole(1))
            if searches_smaller or subtracts:
                nodes.slot[smaller] = _take_slot(ledger, whole(0)) if searches_smaller else 0
            _allow_features(shared, ledger, larger)
            flags = steps.SUBTRACTS * subtracts + steps.SCANS_SMALLER * searches_smaller
            steps.search(shared, smaller if flags else NO_NODE, larger, flags)
            steps.share_step(shared, work, board)
            for side in range(whole(not searches_smaller), 2):
                _choose_split(shared, ledger, larger if side else smaller, side, work)
        else:
            _free_slot(ledger, kept)

        if counts[_N_WAITING] == 0 or counts[_N_NODES] == 2 * max_leaves - 1:
            break
        parent = pop(ledger, nodes.start, counts[_N_WAITING])
        counts[_N_WAITING] -= 1
        left = _split(shared, ledger, parent, work, board)
        is_left_smaller = _size(shared, left) < _size(shared, left + 1)
        smaller, larger = (left, left + 1) if is_left_smaller else (left + 1, left)
    _number_breadth_first(shared, ledger, leaves)


@inlined
def _size(shared: Shared, node: int) -> int:
    return shared.nodes.stop[node] - shared.nodes.start[node]


@inlined
def _plant(shared: Shared, ledger: Ledger, root: tuple) -> None:
    nodes = shared.nodes
    hessian = gradient = 0
    for row in range(len(shared.rows)):
        shared.rows[row] = row
        hessian += shared.amounts[row, 0]
        gradient += shared.amounts[row, 1]
    nodes.totals[0, 0], nodes.totals[1, 0] = hessian, gradient
    nodes.start[0], nodes.stop[0] = 0, len(shared.rows)
    ledger.key[0], nodes.lower[0], nodes.upper[0] = root
    ledger.left_child[0] = 0
    ledger.splits.categories[:] = -1
    ledger.counts[_N_NODES], ledger.counts[_N_WAITING], ledger.counts[_N_FREE] = 1, 0, 0
    for slot in range(len(shared.histograms) - 1, -1, -1):
        _free_slot(ledger, slot)


@inlined
def _take_slot(ledger: Ledger, passing_slot: int) -> int:
    """A node that gets only a passing slot has both its children's rows counted."""
    if not ledger.counts[_N_FREE]:
        return passing_slot
    ledger.counts[_N_FREE] -= 1
    return ledger.free_slots[ledger.counts[_N_FREE]]


@inlined
def _free_slot(ledger: Ledger, slot: int) -> None:
    if slot >= N_PASSING_SLOTS:
        ledger.free_slots[ledger.counts[_N_FREE]] = slot
        ledger.counts[_N_FREE] += 1


@inlined
def _allow_features(shared: Shared, ledger: Ledger, node: int) -> None:
    """One node's `Constraints.allowed_features`."""
    used = ledger.used[node]
    n_used = 0
    for feature in range(len(used)):
        shared.allowed[feature] = used[feature]
        n_used += used[feature]
    for group in range(len(ledger.groups) if n_used < ledger.most_features else 0):
        n_held = 0
        for feature in range(len(used)):
            n_held += used[feature] & ledger.groups[group, feature]
        for feature in range(len(used) if n_held == n_used else 0):
            shared.allowed[feature] |= ledger.groups[group, feature]


@inlined
def _choose_split(shared: Shared, ledger: Ledger, at: int, side: int, work: Workspace) -> None:
    """Among the features that the node draws. If that gains, the node waits for its turn."""
    found, nodes = shared.found, shared.nodes
    ledger.counts[_N_SEARCHES] += 1
    figures = nodes.totals[:, at], whole(1), 0.0
    node = describe_node(ledger.counts[_N_SEARCHES], ledger.key[at], shared.rows, at, figures, work)
    work.varying[:] = ~np.uint64(0)
    first_slot = side * len(shared.allowed)
    best = first_slot
    score = -np.inf
    turn = seen = varying = whole(0)
    while True:
        turn, seen, count = draw_features(node, turn, seen, varying, whole(1), work)
        if count == 0:
            break
        slot = first_slot + whole(work.features[0])
        varying += found.n_groups[slot] > 1
        if beats(found.score[slot], score):
            best, score = slot, found.score[slot]

    gain = score - nodes.totals[1, at] * UNIT * _value(shared, at, work)
    if score == -np.inf or not is_gain(gain, score):
        _free_slot(ledger, nodes.slot[at])
        return
    _keep_split(shared, best, ledger, at)
    ledger.splits.feature[at] = best - first_slot
    ledger.gain[at] = rounded_gain(gain)
    push(ledger, nodes.start, ledger.counts[_N_WAITING], at)
    ledger.counts[_N_WAITING] += 1


@inlined
def _value(shared: Shared, node: int, work: Workspace) -> float:
    nodes = shared.nodes
    weight, total = nodes.totals[0, node] * UNIT, nodes.totals[1, node] * UNIT
    return clipped(
        node_value(total, weight, work.rules.penalty), nodes.lower[node], nodes.upper[node]
    )


@inlined
def _keep_split(shared: Shared, slot: int, ledger: Ledger, node: int) -> None:
    found, kept = shared.found, ledger.splits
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
def _split(shared: Shared, ledger: Ledger, parent: int, work: Workspace, board: np.ndarray) -> int:
    """Make the children, and return the left one."""
    nodes, splits = shared.nodes, ledger.splits
    feature = splits.feature[parent]
    _mark_left_bins(shared, ledger, parent)
    steps.sort_rows(shared, parent, feature)
    steps.share_step(shared, work, board)
    steps.move_rows(shared)
    steps.share_step(shared, work, board)

    left = ledger.left_child[parent] = ledger.counts[_N_NODES]
    ledger.counts[_N_NODES] += 2
    boundary = nodes.start[parent]
    for n_left in shared.n_left:
        boundary += n_left
    nodes.start[left], nodes.stop[left] = nodes.start[parent], boundary
    nodes.start[left + 1], nodes.stop[left + 1] = boundary, nodes.stop[parent]
    for channel in range(2):
        nodes.totals[channel, left] = splits.left[channel, parent]
        nodes.totals[channel, left + 1] = (
            nodes.totals[channel, parent] - splits.left[channel, parent]
        )
    lower, upper = nodes.lower[parent], nodes.upper[parent]
    middle = 0.0
    for child in range(left, left + 2):
        nodes.lower[child], nodes.upper[child] = lower, upper
        middle += _value(shared, child, work)
    for is_right in range(2):
        child = left + is_right
        side = work.directions[feature] * (2 * is_right - 1)
        nodes.lower[child], nodes.upper[child] = child_bounds(lower, upper, middle / 2, side)
        ledger.depth[child] = ledger.depth[parent] + 1
        ledger.key[child] = child_key(ledger.key[parent], is_right)
        ledger.left_child[child] = 0
        for other in range(ledger.used.shape[1]):
            ledger.used[child, other] = ledger.used[parent, other] | (other == feature)
    return left


@inlined
def _mark_left_bins(shared: Shared, ledger: Ledger, node: int) -> None:
    splits, table = ledger.splits, shared.table
    feature, missing_left = splits.feature[node], splits.missing_left[node]
    for code in range(table.n_bins[feature]):
        is_ordered = code != MISSING_BIN and not table.is_nominal[feature]
        is_below = code <= splits.last_left[node]
        shared.is_left[code] = goes_left(is_ordered, is_below, False, missing_left)
    for key in splits.categories[node * table.most_categories :][: table.most_categories]:
        if key >= 0:
            shared.is_left[(key & CATEGORY_MASK) + 1] = goes_left(False, False, True, missing_left)


@inlined
def _number_breadth_first(shared: Shared, ledger: Ledger, leaves: np.ndarray) -> None:
    order = ledger.order
    order[0] = 0
    n_listed = 1
    for number in range(ledger.counts[_N_NODES]):
        node = order[number]
        left = ledger.left_child[node]
        if left:
            order[n_listed], order[n_listed + 1] = left, left + 1
            n_listed += 2
        else:
            for row in shared.rows[shared.nodes.start[node] : shared.nodes.stop[node]]:
                leaves[row] = number


def _has_kernel(engine: Resources, task: BestFirst) -> bool:
    listed_bytes = 8 * most_nodes(task) * task.table.most_categories
    return knows(task.rules) and listed_bytes <= engine.memory_limit


@instead_of(portable.grow_best_first, when=_has_kernel)
def grow_best_first(engine: Resources, task: BestFirst) -> BestTrees | None:
    """Threads take whole trees, and any that are left over help with those."""
    n_trees, n_rows, _ = task.gradients.amounts.shape
    shares = spans(n_trees, -(-n_trees // engine.n_threads))
    kept = task.gradients.kept
    if "crews" not in kept:
        team_size = engine.n_threads // len(shares)
        kept["crews"] = make_crews(task, len(shares), team_size, engine.memory_limit)
    leaves = np.empty((n_trees, n_rows), np.int64)

    def grow_share(index: int) -> list[BestTrees]:
        trees = range(shares[index].start, shares[index].stop)
        return [_grow(task, kept["crews"][index], tree, leaves[tree]) for tree in trees]

    grown = thread_map(grow_share, range(len(shares)), len(shares))
    return _joined([tree for share in grown for tree in share], leaves)


def _grow(task: BestFirst, crew: Crew, tree: int, leaves: np.ndarray) -> BestTrees:
    checkpoint()
    rules = kernel_rules(task.rules)
    shared = crew.shared._replace(amounts=task.gradients.amounts[tree], min_weight=task.min_weight)
    works = [work._replace(rules=rules) for work in crew.works]
    root = task.keys[tree], task.bounds.lower[tree], task.bounds.upper[tree]
    limits = task.max_leaves, task.max_depth, task.min_samples_split
    lead = grow_tree, shared, crew.ledger, works[0], (root, limits, leaves)
    crew.team.run(lead, [(assist, shared, work, member) for member, work in enumerate(works)][1:])

    nodes, ledger = shared.nodes, crew.ledger
    order = ledger.order[: ledger.counts[0]]
    (split_nodes,) = np.nonzero(ledger.left_child[order])
    listed = ledger.splits.categories
    splits = ledger.splits._replace(categories=listed[listed >= 0])
    return BestTrees(
        tree=np.full(len(order), tree),
        depth=ledger.depth[order],
        n_rows=nodes.stop[order] - nodes.start[order],
        totals=nodes.totals[:, order],
        bounds=Bounds(nodes.lower[order], nodes.upper[order], task.bounds.directions),
        split_nodes=split_nodes,
        splits=take_splits(splits, order[split_nodes]),
        leaves=leaves,
    )


def _joined(trees: list[BestTrees], leaves: np.ndarray) -> BestTrees:
    if len(trees) == 1:
        return trees[0]._replace(leaves=leaves)
    *figures, bounds, split_nodes, splits, _ = zip(*trees, strict=True)
    starts = np.cumsum([0] + [len(tree.depth) for tree in trees[:-1]])
    leaves += starts[:, None]
    lower, upper, directions = zip(*bounds, strict=True)
    return BestTrees._make(
        [
            *(np.concatenate(figure, axis=-1) for figure in figures),
            Bounds(np.concatenate(lower), np.concatenate(upper), directions[0]),
            np.concatenate([nodes + at for nodes, at in zip(split_nodes, starts, strict=True)]),
            join_splits(list(splits)),
            leaves,
        ]
    )
