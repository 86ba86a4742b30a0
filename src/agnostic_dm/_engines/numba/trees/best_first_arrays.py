"""The arrays of best-first growth. They are made once for a fit, and serve tree after tree."""

from typing import NamedTuple

import numpy as np

from ...._arrays.segments import segment_bounds
from ...contract.tree_state import BestFirst, Binned, Splits, count_bits
from ..compiler import inlined
from ..intrinsics import add_pair, prefetch
from ..team import Team
from .rules import LOOK_AHEAD, kernel_rules, whole
from .workspace import Workspace, make_workspace, no_splits

# Adjacent features with few bins share a column, so that a row makes one addition for them all.
#
# A bundle's code has a digit for each feature. Its joint histogram is then dealt out to theirs.

_MOST_JOINT_BINS = 256
# A further copy of the table must save this share of the additions.
_LEAST_SAVING = 0.2


class Bundles(NamedTuple):
    codes: np.ndarray  # (rows, columns)
    first_features: np.ndarray  # (columns + 1,)
    cells_of: np.ndarray  # (features, 256) the feature's own cell for each code of its bundle


def bundle(table: Binned, by_feature: np.ndarray, first_cells: np.ndarray) -> Bundles:
    """`first_cells` are the features', and `by_feature` is the table's transpose."""
    n_features = len(by_feature)
    lowest = by_feature.min(axis=1)  # Without missing values, a digit needs no 0.
    radices = table.n_bins - lowest
    starts = _bundle_starts(radices.tolist())
    if table.width > _MOST_JOINT_BINS or len(starts) - 1 > (1 - _LEAST_SAVING) * n_features:
        return Bundles(table.codes, np.arange(n_features + 1), np.zeros((0, 0), np.int64))

    codes = np.empty((len(table.codes), len(starts) - 1), table.codes.dtype)
    cells_of = np.zeros((n_features, _MOST_JOINT_BINS), np.int64)
    for column, features in enumerate(map(range, starts, starts[1:])):
        if len(features) == 1:
            codes[:, column] = by_feature[features[0]]
            continue
        joint, worth = np.zeros(len(codes), codes.dtype), 1
        for feature in features:
            if radices[feature] > 1:
                joint += (by_feature[feature] - lowest[feature]) * codes.dtype.type(worth)
            digits = np.arange(_MOST_JOINT_BINS) // worth % radices[feature]
            cells_of[feature] = first_cells[feature] + lowest[feature] + digits
            worth *= int(radices[feature])
        codes[:, column] = joint
    return Bundles(codes, np.array(starts), cells_of)


def _bundle_starts(radices: list[int]) -> list[int]:
    starts, n_joint_bins = [0], radices[0]
    for feature, radix in enumerate(radices[1:], 1):
        n_joint_bins *= radix
        if n_joint_bins > _MOST_JOINT_BINS:
            starts.append(feature)
            n_joint_bins = radix
    return [*starts, len(radices)]


# Of the table. With fewer, a tree is grown before a helper has started.
_VALUES_WORTH_A_HELPER = 2**16
NO_NODE = -1
# Histograms that no node keeps: one for each child of a split.
N_PASSING_SLOTS = 2
# A little over 256, so that the same bin of many columns does not fall in one set of the cache.
BYTE_STRIDE = 260


class Nodes(NamedTuple):
    """In the order in which they were made."""

    start: np.ndarray  # of its stretch of `Shared.rows`
    stop: np.ndarray
    totals: np.ndarray  # (2, nodes)
    lower: np.ndarray
    upper: np.ndarray
    slot: np.ndarray  # among the histograms


class Shared(NamedTuple):
    """What all the threads on one tree see."""

    table: Binned
    columns: np.ndarray  # (features, rows) the codes again, for partitions
    bundles: Bundles  # and for histograms
    amounts: np.ndarray  # (rows, 2)
    count_bits: int
    min_weight: float
    first_cells: np.ndarray  # (features + 1,) in a histogram
    histograms: np.ndarray  # (slots, cells, 2): the hessian above the count of rows; the gradient
    rows: np.ndarray
    spare_rows: np.ndarray
    nodes: Nodes
    first_columns: np.ndarray  # (parts + 1,) of the bundles
    tallies: np.ndarray  # (columns, bins, 2) like the histograms, but by the bundles' codes
    step: np.ndarray  # what the team is to do now; `team_steps.py` names its words
    allowed: np.ndarray  # (features,) in the nodes that are being searched
    is_left: np.ndarray  # (bins,) for the split that is being made
    n_left: np.ndarray  # (parts,) of each part's rows
    found: Splits  # (2 * features,) each feature's best split, in each of two nodes
    first_listed: np.ndarray  # (2 * features + 1,) in `found.categories`


class Ledger(NamedTuple):
    """What only the leader needs."""

    counts: np.ndarray  # of nodes, waiting leaves, free slots and searches
    depth: np.ndarray  # (nodes,)
    key: np.ndarray
    left_child: np.ndarray  # 0 at a leaf
    gain: np.ndarray
    splits: Splits  # each node's best, with `most_categories` entries for its categories
    waiting: np.ndarray  # a heap of the leaves that can be split
    free_slots: np.ndarray
    order: np.ndarray  # of the nodes, breadth first
    used: np.ndarray  # (nodes, features), or no features without groups
    groups: np.ndarray  # (groups, features)
    most_features: int


class Crew(NamedTuple):
    shared: Shared
    ledger: Ledger
    works: list[Workspace]  # one for each thread
    team: Team


def most_nodes(task: BestFirst) -> int:
    most_leaves = len(task.table.codes) // task.rules.min_samples_leaf
    return 2 * max(1, min(task.max_leaves, most_leaves, 1 << min(task.max_depth, 62))) - 1


def make_crews(task: BestFirst, count: int, n_threads: int, memory_limit: int) -> list[Crew]:
    """Each has at most `n_threads`."""
    columns = np.ascontiguousarray(task.table.codes.T)
    bundles = bundle(task.table, columns, segment_bounds(task.table.n_bins))
    useful = min(bundles.codes.shape[1], 1 + bundles.codes.size // _VALUES_WORTH_A_HELPER)
    size = min(n_threads, useful)
    return [_make_crew(task, columns, bundles, size, memory_limit // count) for _ in range(count)]


def _make_crew(
    task: BestFirst, columns: np.ndarray, bundles: Bundles, n_threads: int, memory_limit: int
) -> Crew:
    table = task.table
    n_features, n_rows = columns.shape
    n_nodes = most_nodes(task)
    first_cells = segment_bounds(table.n_bins)
    n_cells = first_cells[-1]
    n_slots = N_PASSING_SLOTS + min(n_nodes // 2, memory_limit // (16 * n_cells))
    first_listed = segment_bounds(np.tile(table.n_bins * table.is_nominal, 2))

    def by_node(dtype: type = np.int64) -> np.ndarray:
        return np.zeros(n_nodes, dtype)

    totals = np.zeros((2, n_nodes), np.int64)
    shared = Shared(
        *(
            table,
            columns,
            bundles,
            task.gradients.amounts[0, :0].copy(),
            count_bits(n_rows),
            task.min_weight,
        ),
        first_cells=first_cells,
        histograms=np.empty((n_slots, n_cells, 2), np.int64),
        rows=np.empty(n_rows, np.uint32),
        spare_rows=np.empty(n_rows, np.uint32),
        nodes=Nodes(by_node(), by_node(), totals, by_node(float), by_node(float), by_node()),
        first_columns=np.arange(n_threads + 1) * bundles.codes.shape[1] // n_threads,
        tallies=np.zeros((bundles.codes.shape[1], max(table.width, BYTE_STRIDE), 2), np.int64),
        step=np.zeros(4, np.int64),
        allowed=np.ones(n_features, np.bool_),
        is_left=np.zeros(table.width, np.uint8),
        n_left=np.zeros(n_threads, np.int64),
        found=no_splits(2 * n_features, 2, first_listed[-1]),
        first_listed=first_listed,
    )
    groups, most_features = task.interactions or (np.zeros((0, 0), np.bool_), n_features)
    ledger = Ledger(
        *(np.zeros(4, np.int64), by_node(), by_node(), by_node(), by_node(float)),
        splits=no_splits(n_nodes, 2, n_nodes * table.most_categories),
        waiting=by_node(),
        free_slots=np.zeros(n_slots, np.int64),
        order=by_node(),
        used=np.zeros((n_nodes, groups.shape[1]), np.bool_),
        groups=np.ascontiguousarray(groups),
        most_features=most_features,
    )
    rules = kernel_rules(task.rules)
    works = [make_workspace(table, rules, 2, table.width, task.bounds) for _ in range(n_threads)]
    return Crew(shared, ledger, works, Team(n_threads))


# A node's histograms, from its rows.


@inlined
def count_rows(shared: Shared, rows: np.ndarray, part: int, histogram: np.ndarray) -> None:
    """For the features of one part. Its tallies are empty before and after."""
    first, last = shared.first_columns[part], shared.first_columns[part + 1]
    tallies = shared.tallies[first:last]
    if tallies.shape[1] == BYTE_STRIDE:  # A constant stride saves a quarter of the time.
        _add_rows(shared, rows, first, whole(BYTE_STRIDE), tallies)
    else:
        _add_rows(shared, rows, first, tallies.shape[1], tallies)
    for column in range(first, last):
        _deal_out(shared, column, histogram)


@inlined
def _add_rows(shared: Shared, rows: np.ndarray, first: int, stride: int, out: np.ndarray) -> None:
    codes, amounts = shared.bundles.codes, shared.amounts
    for i in range(len(rows)):
        ahead = whole(rows[min(i + LOOK_AHEAD, len(rows) - 1)])
        prefetch(codes, ahead * codes.shape[1] + first)
        prefetch(codes, ahead * codes.shape[1] + first + len(out) - 1)
        prefetch(amounts, 2 * ahead)
        counted_hessian = amounts[rows[i], 0] << shared.count_bits | 1
        gradient = amounts[rows[i], 1]
        row = codes[rows[i]]
        for j in range(len(out)):
            add_pair(out, 2 * (j * stride + row[np.uint64(first + j)]), counted_hessian, gradient)


@inlined
def _deal_out(shared: Shared, column: int, histogram: np.ndarray) -> None:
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
