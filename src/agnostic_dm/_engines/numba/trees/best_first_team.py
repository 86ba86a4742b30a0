"""The steps that a tree's threads share: a search by features, and a partition by rows."""

import numpy as np

from .. import team
from ..compiler import inlined, kernel, subroutine
from ..intrinsics import add_pair
from .best_first_arrays import NO_NODE, Shared, count_rows
from .rules import whole
from .scans import scan
from .search import describe_node
from .workspace import DIRECTION, LOWER, UPPER, Slot, Workspace

# The words of `Shared.step`. The last three hold the arguments of `search` or `partition`.
_KIND, _FIRST, _SECOND, _THIRD = range(4)
_SEARCH, _SORT_ROWS, _MOVE_ROWS = range(3)
# Flags of a search.
SUBTRACTS, SCANS_SMALLER = 1, 2


@inlined
def search(shared: Shared, smaller: int, larger: int, flags: int) -> None:
    """Fill `found` for two siblings, or for a root as the larger of none.

    With `SUBTRACTS`, the slot of the larger holds their parent's histogram.
    """
    step = shared.step
    step[_KIND], step[_FIRST], step[_SECOND], step[_THIRD] = _SEARCH, smaller, larger, flags


@inlined
def sort_rows(shared: Shared, node: int, feature: int) -> None:
    """Each part of the node's rows goes by `is_left` to the two ends of its spare stretch."""
    shared.step[_KIND], shared.step[_FIRST], shared.step[_SECOND] = _SORT_ROWS, node, feature


@inlined
def move_rows(shared: Shared) -> None:
    """Bring them back: all that go left and then the others, each in their former order."""
    shared.step[_KIND] = _MOVE_ROWS


@inlined
def share_step(shared: Shared, work: Workspace, board: np.ndarray) -> None:
    """The leader's call, which returns when the step is done."""
    team.post(board)
    while not team.is_done(board):
        _take_part(shared, work, whole(0), board)


@kernel
def assist(shared: Shared, work: Workspace, member: int, board: np.ndarray) -> None:
    n_idle = 0
    while n_idle < team.MOST_IDLE_TURNS and not team.is_over(board):
        n_idle += 1
        if not team.is_done(board) and _take_part(shared, work, member, board):
            n_idle = 0


@subroutine
def _take_part(shared: Shared, work: Workspace, member: int, board: np.ndarray) -> bool:
    part = team.claim(board, member)
    if part < 0:
        return False
    if shared.step[_KIND] == _SEARCH:
        _search_features(shared, part, work)
    elif shared.step[_KIND] == _SORT_ROWS:
        _sort_rows(shared, part)
    else:
        _move_rows(shared, part)
    team.finish_part(board)
    return True


@inlined
def _search_features(shared: Shared, part: int, work: Workspace) -> None:
    columns = shared.first_columns[part], shared.first_columns[part + 1]
    first, last = (
        shared.bundles.first_features[columns[0]],
        shared.bundles.first_features[columns[1]],
    )
    smaller, larger, flags = shared.step[_FIRST], shared.step[_SECOND], shared.step[_THIRD]
    cells = slice(shared.first_cells[first], shared.first_cells[last])
    for side in range(whole(smaller == NO_NODE), 2):
        node = larger if side else smaller
        histogram = shared.histograms[shared.nodes.slot[node]]
        if side and flags & SUBTRACTS:
            of_smaller = shared.histograms[shared.nodes.slot[smaller]]
            _subtract(histogram[cells], of_smaller[cells])
        else:
            rows = shared.rows[shared.nodes.start[node] : shared.nodes.stop[node]]
            count_rows(shared, rows, part, histogram)
        if side or flags & SCANS_SMALLER:
            _scan_features(shared, node, (side, first, last), histogram, work)


@inlined
def _subtract(parent: np.ndarray, child: np.ndarray) -> None:
    for cell in range(len(parent)):
        add_pair(parent, 2 * cell, -child[cell, 0], -child[cell, 1])


@inlined
def _scan_features(
    shared: Shared, at: int, piece: tuple, histogram: np.ndarray, work: Workspace
) -> None:
    side, first, last = piece
    nodes, found = shared.nodes, shared.found
    rows = shared.rows[nodes.start[at] : nodes.stop[at]]
    node = describe_node(at, at, rows, at, (nodes.totals[:, at], whole(1), shared.min_weight), work)
    work.limits[LOWER], work.limits[UPPER] = nodes.lower[at], nodes.upper[at]
    best = -np.inf
    for feature in range(first, last):
        slot = side * len(shared.allowed) + feature
        cells = histogram[shared.first_cells[feature] : shared.first_cells[feature + 1]]
        n_occupied = _unpack(cells, shared.count_bits, work) if shared.allowed[feature] else 0
        found.n_groups[slot] = n_occupied
        # Where features come by index, one that is no better than an earlier one cannot win.
        found.score[slot] = -np.inf if work.rules.shuffle else best
        work.limits[DIRECTION] = work.directions[feature]
        listed = found.categories[shared.first_listed[slot] : shared.first_listed[slot + 1]]
        bins, of_table = work.bins[:n_occupied], (shared.table, feature)
        own = Slot(found, slot, listed)
        if n_occupied > 1 and scan(node, work.histograms[0], bins, of_table, work, own):
            best = found.score[slot]
        else:
            found.score[slot] = -np.inf


@inlined
def _unpack(cells: np.ndarray, count_bits: int, work: Workspace) -> int:
    """Into the form that `scan` takes. Returns the number of occupied bins."""
    sums = work.histograms[0]
    n_occupied = np.uint64(0)
    for code in range(len(cells)):
        sums[code, sums.shape[1] - 1] = cells[code, 0] & ((1 << count_bits) - 1)
        sums[code, 0] = cells[code, 0] >> count_bits
        sums[code, 1] = cells[code, 1]  # If no rows are counted, this takes the count's place.
        work.bins[n_occupied] = code
        n_occupied += np.uint64(cells[code, 0] != 0)
    return whole(n_occupied)


@inlined
def _stretch(shared: Shared, part: int) -> tuple[int, int]:
    node = shared.step[_FIRST]
    start, size = shared.nodes.start[node], shared.nodes.stop[node] - shared.nodes.start[node]
    n_parts = len(shared.n_left)
    return start + part * size // n_parts, start + (part + 1) * size // n_parts


@inlined
def _sort_rows(shared: Shared, part: int) -> None:
    start, stop = _stretch(shared, part)
    rows, spare = shared.rows[start:stop], shared.spare_rows[start:stop]
    codes = shared.columns[shared.step[_SECOND]]
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for i in range(len(rows)):  # As in `partition_rows`, there is no branch to mispredict.
        is_left = np.uint64(shared.is_left[np.uint64(codes[rows[i]])])
        spare[front] = spare[back] = rows[i]
        front += is_left
        back += is_left - np.uint64(1)
    shared.n_left[part] = front


@inlined
def _move_rows(shared: Shared, part: int) -> None:
    start, stop = _stretch(shared, part)
    left_before = left_after = 0
    for other in range(len(shared.n_left)):
        left_before += shared.n_left[other] * (other < part)
        left_after += shared.n_left[other] * (other >= part)
    spare = shared.spare_rows[start:stop]
    left = shared.rows[shared.nodes.start[shared.step[_FIRST]] + left_before :]
    right = shared.rows[start + left_after :]
    for i in range(shared.n_left[part]):
        left[i] = spare[i]
    for i in range(len(spare) - shared.n_left[part]):
        right[i] = spare[np.uint64(len(spare) - 1 - i)]
