"""The steps that the threads on one tree share: counting rows, searching, and partitioning.

The main thread calls `search` and `partition`, and helper threads wait in `assist`. The search is
shared out by features. Where a node's rows can feed more threads than its features can, they are
shared out first, and each thread counts into a *tally* of its own that the search then adds up.
"""

import numpy as np

from ...contract.boosting import COUNTED, START
from ..compiler import inlined, subroutine
from ..intrinsics import add_pair, prefetch
from ..trees.rules import LOOK_AHEAD, int64
from ..trees.stored import fill_column
from . import team
from .arrays import BYTE_STRIDE, NO_NODE, Scratch, Shared
from .scans import scan_features
from .sparse import count_stored

# These are the entries of `Shared.step`. `_OTHER` is a search's sibling, or a partition's feature.
_KIND, _N_PARTS, _NODE, _OTHER, _N_TALLIES, _SIDE = range(6)
_COUNT, _SEARCH, _SORT_ROWS, _MOVE_ROWS = range(4)


@inlined
def size_of(shared: Shared, node: int) -> int:
    return shared.nodes[node, COUNTED] & ((1 << shared.count_bits) - 1)


@inlined
def search(shared: Shared, node: int, side: int, sibling: int, scratch: Scratch) -> None:
    """Count the node's histogram, and scan it into `shared.found[side]`.

    Unless `sibling` is `NO_NODE`, its slot holds their parent's histogram. The node's is subtracted
    from that, and the sibling is scanned too.
    """
    step = shared.step
    n_searchers = len(shared.first_columns) - 1
    n_tallies = _n_row_parts(shared, node, len(shared.tallies))
    if n_tallies <= n_searchers:  # The features feed as many threads, with no tallies to add up.
        n_tallies = 1
    step[_NODE], step[_OTHER], step[_N_TALLIES], step[_SIDE] = node, sibling, n_tallies, side
    if n_tallies > 1:
        _share_step(shared, int64(_COUNT), n_tallies, scratch)
    _share_step(shared, int64(_SEARCH), n_searchers, scratch)


@inlined
def partition(shared: Shared, node: int, feature: int, scratch: Scratch) -> None:
    """Put those rows of the node first that `shared.is_left` flags. Each side keeps its order."""
    shared.step[_NODE], shared.step[_OTHER] = node, feature
    if shared.least_stored:
        rows = shared.rows[shared.nodes[node, START] :][: size_of(shared, node)]
        fill_column(shared.stored, feature, rows, shared.columns[0])
        shared.step[_OTHER] = 0
    n_parts = _n_row_parts(shared, node, len(shared.n_left))
    _share_step(shared, int64(_SORT_ROWS), n_parts, scratch)
    _share_step(shared, int64(_MOVE_ROWS), n_parts, scratch)


@inlined
def _n_row_parts(shared: Shared, node: int, most: int) -> int:
    """Return how many threads the node's rows can feed."""
    return max(1, min(most, size_of(shared, node) // shared.rows_worth_a_thread))


@subroutine
def _share_step(shared: Shared, kind: int, n_parts: int, scratch: Scratch) -> None:
    """Run a step from the main thread, and return when all its parts are done."""
    shared.step[_KIND], shared.step[_N_PARTS] = kind, n_parts
    team.offer(shared.board, n_parts)
    for part in range(n_parts):
        if part == 0 or team.claim(shared.board, part):
            _do_part(shared, part, scratch)
            if part:
                team.finish_part(shared.board)
    team.wait_for_all_parts(shared.board)


@inlined
def assist(shared: Shared, thread: int, scratch: Scratch) -> None:
    """Do parts of steps on a helper thread, until none comes for a while."""
    while team.wait_for_own_part(shared.board, thread):
        _do_part(shared, thread, scratch)
        team.finish_part(shared.board)


@subroutine
def _do_part(shared: Shared, part: int, scratch: Scratch) -> None:
    kind = shared.step[_KIND]
    if kind == _COUNT:
        start, stop = _row_range(shared, part)
        _count_rows(shared, shared.rows[start:stop], int64(0), shared.tallies[part])
    elif kind == _SEARCH:
        _search_features(shared, part, scratch)
    elif kind == _SORT_ROWS:
        _sort_rows(shared, part)
    else:
        _move_rows(shared, part)


@inlined
def _row_range(shared: Shared, part: int) -> tuple[int, int]:
    """Return the range of `shared.rows` that one part of a step on rows handles."""
    node, n_parts = shared.step[_NODE], shared.step[_N_PARTS]
    start, size = shared.nodes[node, START], size_of(shared, node)
    return start + part * size // n_parts, start + (part + 1) * size // n_parts


@inlined
def _search_features(shared: Shared, part: int, scratch: Scratch) -> None:
    """Finish the siblings' histograms for one part's features, and scan them."""
    node, sibling = shared.step[_NODE], shared.step[_OTHER]
    first, last = shared.first_columns[part], shared.first_columns[part + 1]
    features = range(shared.bundles.first_features[first], shared.bundles.first_features[last])
    rows = shared.rows[shared.nodes[node, START] :][: size_of(shared, node)]
    if shared.least_stored:
        count_stored(shared, node, sibling, rows, features)
    else:
        _count_columns(shared, node, sibling, rows, (first, last))
    for turn in range(1 + (sibling != NO_NODE)):
        scanned = sibling if turn else node
        if size_of(shared, scanned) >= 2 * shared.min_samples_leaf:
            scan_features(shared, scanned, shared.step[_SIDE] + turn, features, scratch)


@inlined
def _count_columns(shared: Shared, node: int, sibling: int, rows: np.ndarray, part: tuple) -> None:
    """Finish the node's histogram for some bundles, and subtract it from any sibling's."""
    (first, last), n_tallies = part, shared.step[_N_TALLIES]
    if n_tallies == 1:
        _count_rows(shared, rows, first, shared.tallies[0][first:last])
    histogram = shared.histograms[shared.slots[node]]
    for column in range(first, last):
        for other in range(1, n_tallies):
            _move_sums(shared.tallies[other, column], shared.tallies[0, column])
        _unbundle(shared, column, histogram)
    first, last = shared.bundles.first_features[first], shared.bundles.first_features[last]
    if sibling != NO_NODE:
        cells = slice(shared.first_cells[first], shared.first_cells[last])
        _subtract(shared.histograms[shared.slots[sibling]][cells], histogram[cells])


@subroutine
def _count_rows(shared: Shared, rows: np.ndarray, first: int, tallies: np.ndarray) -> None:
    """Add the rows to the tallies of the columns from `first` on."""
    if tallies.shape[1] == BYTE_STRIDE:  # A constant stride saves a quarter of the time.
        _add_rows(shared, rows, first, int64(BYTE_STRIDE), tallies)
    else:
        _add_rows(shared, rows, first, tallies.shape[1], tallies)


@inlined
def _add_rows(shared: Shared, rows: np.ndarray, first: int, stride: int, out: np.ndarray) -> None:
    codes, amounts = shared.bundles.codes, shared.amounts
    for i in range(len(rows)):
        ahead = int64(rows[min(i + LOOK_AHEAD, len(rows) - 1)])
        prefetch(codes, ahead * codes.shape[1] + first)
        prefetch(codes, ahead * codes.shape[1] + first + len(out) - 1)
        prefetch(amounts, 2 * ahead)
        counted, descent = amounts[rows[i], 0], amounts[rows[i], 1]
        row = codes[rows[i]]
        for j in range(len(out)):
            add_pair(out, 2 * (j * stride + row[np.uint64(first + j)]), counted, descent)


@inlined
def _move_sums(source: np.ndarray, target: np.ndarray) -> None:
    """Add one tally to another, and zero it."""
    for cell in range(len(source)):
        add_pair(target, 2 * cell, source[cell, 0], source[cell, 1])
        source[cell, 0] = source[cell, 1] = 0


@inlined
def _unbundle(shared: Shared, column: int, histogram: np.ndarray) -> None:
    """Turn a bundle's joint tally into its features' histograms, and zero the tally."""
    bundles, tally = shared.bundles, shared.tallies[0, column]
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
def _sort_rows(shared: Shared, part: int) -> None:
    """Send one part's rows to the two ends of its range of `spare_rows`."""
    start, stop = _row_range(shared, part)
    rows, spare = shared.rows[start:stop], shared.spare_rows[start:stop]
    codes = shared.columns[shared.step[_OTHER]]
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for i in range(len(rows)):  # Writing to both ends leaves no branch to mispredict.
        is_left = np.uint64(shared.is_left[np.uint64(codes[rows[i]])])
        spare[front] = spare[back] = rows[i]
        front += is_left
        back += is_left - np.uint64(1)
    shared.n_left[part] = front


@inlined
def _move_rows(shared: Shared, part: int) -> None:
    """Copy one part's sorted rows back, to their places in the two children."""
    start, stop = _row_range(shared, part)
    left_before = left_after = 0
    for other in range(shared.step[_N_PARTS]):
        left_before += shared.n_left[other] * (other < part)
        left_after += shared.n_left[other] * (other >= part)
    spare = shared.spare_rows[start:stop]
    left = shared.rows[shared.nodes[shared.step[_NODE], START] + left_before :]
    right = shared.rows[start + left_after :]
    for i in range(shared.n_left[part]):
        left[i] = spare[i]
    for i in range(len(spare) - shared.n_left[part]):
        right[i] = spare[np.uint64(len(spare) - 1 - i)]
