"""The steps that the threads on one boosted tree share: a split search, and a partition of rows.

The main thread describes a step with `set_search`, `set_sort_rows` or `set_move_rows`, and runs it
with `share_step`. Helper threads wait for steps in `assist`. Each step has one *part* for each
thread: a range of features in a search, and a range of the node's rows in a partition.
"""

import numpy as np

from .. import team
from ..compiler import inlined, kernel, subroutine
from ..intrinsics import add_pair, prefetch
from .best_first_arrays import BYTE_STRIDE, NO_NODE, Shared
from .rules import LOOK_AHEAD, int64
from .scans import scan
from .search import describe_node
from .workspace import DIRECTION, LOWER, UPPER, Slot, Workspace

# These are the entries of `Shared.step`: the step's kind, and up to three arguments.
_KIND, _FIRST, _SECOND, _THIRD = range(4)
_SEARCH, _SORT_ROWS, _MOVE_ROWS = range(3)
# These are the flags of a search.
SUBTRACTS, SCANS_SMALLER = 1, 2


@inlined
def set_search(shared: Shared, smaller: int, larger: int, flags: int) -> None:
    """Make the next step a search of two siblings, or of a root, with `smaller` as `NO_NODE`.

    The step fills `shared.found`. With `SUBTRACTS`, the larger node's slot holds the histogram of
    their parent.
    """
    step = shared.step
    step[_KIND], step[_FIRST], step[_SECOND], step[_THIRD] = _SEARCH, smaller, larger, flags


@inlined
def set_sort_rows(shared: Shared, node: int, feature: int) -> None:
    """Make the next step send each part's rows to the two ends of its range of `spare_rows`."""
    shared.step[_KIND], shared.step[_FIRST], shared.step[_SECOND] = _SORT_ROWS, node, feature


@inlined
def set_move_rows(shared: Shared) -> None:
    """Make the next step copy the rows back: left rows first, each side in its former order."""
    shared.step[_KIND] = _MOVE_ROWS


@inlined
def share_step(shared: Shared, work: Workspace, board: np.ndarray) -> None:
    """Run a step from the main thread, and return when all its parts are done."""
    team.post(board)
    while not team.is_done(board):
        _take_part(shared, work, int64(0), board)


@kernel
def assist(shared: Shared, work: Workspace, thread: int, board: np.ndarray) -> None:
    """Do parts of steps on a helper thread, until the tree is done or no work comes for a while."""
    n_idle = 0
    while n_idle < team.MOST_IDLE_TURNS and not team.is_over(board):
        n_idle += 1
        if not team.is_done(board) and _take_part(shared, work, thread, board):
            n_idle = 0


@subroutine
def _take_part(shared: Shared, work: Workspace, thread: int, board: np.ndarray) -> bool:
    """Claim one part of the current step and do it. Return False if none was left."""
    part = team.claim(board, thread)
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
    """Build both siblings' histograms for one part's features, and scan them."""
    first = shared.bundles.first_features[shared.first_columns[part]]
    last = shared.bundles.first_features[shared.first_columns[part + 1]]
    smaller, larger, flags = shared.step[_FIRST], shared.step[_SECOND], shared.step[_THIRD]
    cells = slice(shared.first_cells[first], shared.first_cells[last])
    for side in range(int64(smaller == NO_NODE), 2):
        node = larger if side else smaller
        histogram = shared.histograms[shared.nodes.slot[node]]
        if side and flags & SUBTRACTS:
            sibling = shared.histograms[shared.nodes.slot[smaller]]
            _subtract(histogram[cells], sibling[cells])
        else:
            rows = shared.rows[shared.nodes.start[node] : shared.nodes.stop[node]]
            _count_rows(shared, rows, part, histogram)
        if side or flags & SCANS_SMALLER:
            _scan_features(shared, node, (side, first, last), histogram, work)


@inlined
def _count_rows(shared: Shared, rows: np.ndarray, part: int, histogram: np.ndarray) -> None:
    """Fill the histogram of one part's features. Its tallies are zero before and after."""
    first, last = shared.first_columns[part], shared.first_columns[part + 1]
    tallies = shared.tallies[first:last]
    if tallies.shape[1] == BYTE_STRIDE:  # A constant stride saves a quarter of the time.
        _add_rows(shared, rows, first, int64(BYTE_STRIDE), tallies)
    else:
        _add_rows(shared, rows, first, tallies.shape[1], tallies)
    for column in range(first, last):
        _unbundle(shared, column, histogram)


@inlined
def _add_rows(shared: Shared, rows: np.ndarray, first: int, stride: int, out: np.ndarray) -> None:
    """Add each row's hessian, count and gradient to its cell in each bundle's tally."""
    codes, amounts = shared.bundles.codes, shared.amounts
    for i in range(len(rows)):
        ahead = int64(rows[min(i + LOOK_AHEAD, len(rows) - 1)])
        prefetch(codes, ahead * codes.shape[1] + first)
        prefetch(codes, ahead * codes.shape[1] + first + len(out) - 1)
        prefetch(amounts, 2 * ahead)
        counted_hessian = amounts[rows[i], 0] << shared.count_bits | 1
        gradient = amounts[rows[i], 1]
        row = codes[rows[i]]
        for j in range(len(out)):
            add_pair(out, 2 * (j * stride + row[np.uint64(first + j)]), counted_hessian, gradient)


@inlined
def _unbundle(shared: Shared, column: int, histogram: np.ndarray) -> None:
    """Turn a bundle's joint tally into its features' histograms, and zero the tally."""
    bundles, tally = shared.bundles, shared.tallies[column]
    first, last = bundles.first_features[column], bundles.first_features[column + 1]
    own = histogram[shared.first_cells[first] : shared.first_cells[last]]
    if last - first == 1:
        for code in range(len(own)):
            own[code, 0], own[code, 1] = tally[code, 0], tally[code, 1]
            tally[code, 0] = tally[code, 1] = 0
        return
    own[:] = 0
    for code in range(bundles.cells_of.shape[1]):
        for feature in range(first, last if tally[code, 0] else first):
            add_pair(histogram, 2 * bundles.cells_of[feature, code], tally[code, 0], tally[code, 1])
        tally[code, 0] = tally[code, 1] = 0


@inlined
def _subtract(parent: np.ndarray, child: np.ndarray) -> None:
    for cell in range(len(parent)):
        add_pair(parent, 2 * cell, -child[cell, 0], -child[cell, 1])


@inlined
def _scan_features(
    shared: Shared, at: int, piece: tuple, histogram: np.ndarray, work: Workspace
) -> None:
    """Record in `shared.found` the best split of each of a range of features in node `at`."""
    side, first, last = piece
    nodes, found = shared.nodes, shared.found
    rows = shared.rows[nodes.start[at] : nodes.stop[at]]
    node = describe_node(at, at, rows, at, (nodes.totals[:, at], int64(1), shared.min_weight), work)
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
        bins, own = work.bins[:n_occupied], Slot(found, slot, listed)
        if n_occupied > 1 and scan(
            node, work.histograms[0], bins, (shared.table, feature), work, own
        ):
            best = found.score[slot]
        else:
            found.score[slot] = -np.inf


@inlined
def _unpack(cells: np.ndarray, count_bits: int, work: Workspace) -> int:
    """Copy cells into the histogram that `scan` takes, and return the number of occupied bins."""
    sums = work.histograms[0]
    n_occupied = np.uint64(0)
    for code in range(len(cells)):
        sums[code, sums.shape[1] - 1] = cells[code, 0] & ((1 << count_bits) - 1)
        sums[code, 0] = cells[code, 0] >> count_bits
        sums[code, 1] = cells[code, 1]  # If no rows are counted, this takes the count's place.
        work.bins[n_occupied] = code
        n_occupied += np.uint64(cells[code, 0] != 0)
    return int64(n_occupied)


@inlined
def _part_range(shared: Shared, part: int) -> tuple[int, int]:
    """Return the range of `shared.rows` that one part of a partition handles."""
    node = shared.step[_FIRST]
    start, size = shared.nodes.start[node], shared.nodes.stop[node] - shared.nodes.start[node]
    n_parts = len(shared.n_left)
    return start + part * size // n_parts, start + (part + 1) * size // n_parts


@inlined
def _sort_rows(shared: Shared, part: int) -> None:
    start, stop = _part_range(shared, part)
    rows, spare = shared.rows[start:stop], shared.spare_rows[start:stop]
    codes = shared.columns[shared.step[_SECOND]]
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for i in range(len(rows)):  # Writing to both ends leaves no branch to mispredict.
        is_left = np.uint64(shared.is_left[np.uint64(codes[rows[i]])])
        spare[front] = spare[back] = rows[i]
        front += is_left
        back += is_left - np.uint64(1)
    shared.n_left[part] = front


@inlined
def _move_rows(shared: Shared, part: int) -> None:
    start, stop = _part_range(shared, part)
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
