"""The arrays that grow one tree after another. They are allocated once for a fit.

A histogram lives in a *slot*. A waiting leaf keeps its slot, so that its larger child's histogram
can be found by subtraction. Each thread does one *part* of a step: some rows, or some features.
"""

from typing import NamedTuple

import numpy as np

from ...._arrays.segments import segment_bounds
from ...contract.boosting import N_FIELDS, N_SPLIT_FIELDS, LeafRules, count_bits
from ...contract.tree_state import Binned, Stored
from .team import new_board

_MOST_JOINT_BINS = 256  # A bundle's code must fit a byte.
# Bundling makes another copy of the table, so it must save this share of the additions.
_LEAST_SAVING = 0.2
# The cells in a column's tally. Just over 256, so that columns do not collide in the cache.
BYTE_STRIDE = 260
# A thread's tally must be added to the others', so it needs this many rows for each bin.
_ROWS_FOR_A_BIN = 32
# Each thread that takes some columns passes over all of a node's rows.
_COLUMNS_WORTH_A_HELPER = 8
# Over a tree, a cell of a sparse table's histogram takes as long as this many stored codes.
_ENTRIES_WORTH_A_CELL = 4
# A scan takes this many cuts at a time.
CUTS_IN_A_VECTOR = 8

NO_NODE = -1
# The first two slots are temporary: no node keeps them. There is one for each child of a split.
N_TEMPORARY_SLOTS = 2
VALUE, LOWER, UPPER, GAIN = range(4)  # the fields of `Shared.figures`
PENALTY, LEAST_HESSIAN, LARGEST_VALUE = range(3)  # the entries of `Shared.limits`


class Bundles(NamedTuple):
    """The table with adjacent features of few bins packed into one column.

    A row then makes one addition for all the features of a bundle. The bundle's code has a digit
    for each feature, and its joint histogram is afterwards added into the features' own.
    """

    codes: np.ndarray  # (rows, columns)
    first_features: np.ndarray  # (columns + 1,) where each bundle's features begin
    cells_of: np.ndarray  # (features, 256) the feature's own cell for each code of its bundle


class Found(NamedTuple):
    """Each feature's best split, in the smaller and in the larger of two siblings."""

    scores: np.ndarray  # (2, features) -inf where there is none that could win
    splits: np.ndarray  # (2, features, N_SPLIT_FIELDS)
    varies: np.ndarray  # (2, features) whether the feature is allowed, and not constant
    is_listed: np.ndarray  # (2, cells) flags of the categories that go against missing values


class Shared(NamedTuple):
    """The arrays that all the threads working on one tree share."""

    # (features, rows) the codes transposed, for partitions. A sparse table has room for one column.
    columns: np.ndarray
    bundles: Bundles  # the codes bundled, for histograms
    stored: Stored
    n_stored: np.ndarray  # (slots, features) how many of a node's codes a sparse table stores
    least_stored: int  # with fewer, a feature needs no scan; 0 if the table is dense
    is_nominal: np.ndarray  # (features,)
    directions: np.ndarray  # (features,) of the monotonic constraints
    first_cells: np.ndarray  # (features + 1,) in a histogram
    count_bits: int
    min_samples_leaf: int
    draws_features: bool
    rows_worth_a_thread: int
    limits: np.ndarray  # (3,) of the round
    amounts: np.ndarray  # (rows, 2)
    rows: np.ndarray  # (rows,) a node's rows are adjacent, from its `START` on
    spare_rows: np.ndarray  # (rows,) scratch for a partition
    nodes: np.ndarray  # (nodes, N_FIELDS)
    figures: np.ndarray  # (nodes, 4)
    slots: np.ndarray  # (nodes,) of their histograms
    histograms: np.ndarray  # (slots, cells, 2)
    tallies: np.ndarray  # (parts, columns, bins, 2) by the bundles' codes; 0 between steps
    first_columns: np.ndarray  # (parts + 1,) where the bundles of each part of a search begin
    allowed: np.ndarray  # (features,) flags of those that the nodes being searched may use
    is_wanted: np.ndarray  # (2, features) flags of those that each sibling has drawn so far
    found: Found
    is_left: np.ndarray  # (bins,) for the split that is being made
    n_left: np.ndarray  # (threads,) how many of each part's rows go left
    step: np.ndarray  # (6,) the kind of the current step, and its arguments
    board: np.ndarray


class Scratch(NamedTuple):
    """What one thread needs to scan a feature."""

    bins: np.ndarray  # (bins,) the occupied ones, in the order of the cuts
    means: np.ndarray  # (bins,) of the categories of a nominal feature
    running: np.ndarray  # (2, cuts) the sums up to each cut, without the missing values
    scores: np.ndarray  # (2, cuts) with the missing values on the right, and on the left


class GrowthState(NamedTuple):
    """The state of one tree's growth, which only the main thread uses."""

    counts: np.ndarray  # (3,) the nodes, waiting leaves and free slots
    waiting: np.ndarray  # (nodes,) a heap of the leaves that can be split
    free_slots: np.ndarray  # (slots,) a stack
    categories: np.ndarray  # (nodes, most categories) each split's keys, and then -1
    is_drawn: np.ndarray  # (features,) scratch for a node's draws
    used: np.ndarray  # (nodes, features) those on the node's path; no features without groups
    groups: np.ndarray  # (groups, features) the interaction constraints
    most_features: int
    max_features: int
    max_depth: int


def make_shared(
    table: Binned, copies: tuple[np.ndarray, Bundles], rules: LeafRules, n_threads: int, memory: int
) -> Shared:
    """Allocate for a team of at most `n_threads`. `copies` is the table transposed, and bundled."""
    columns, bundles = copies
    n_features, n_rows = table.n_features, columns.shape[1]
    n_columns, n_bins = len(bundles.first_features) - 1, max(table.width, BYTE_STRIDE)
    first_cells = segment_bounds(table.n_bins)
    n_cells = first_cells[-1]
    n_slots = N_TEMPORARY_SLOTS + min(rules.max_leaves - 1, memory // (16 * n_cells))
    rows_worth_a_thread = _ROWS_FOR_A_BIN * n_bins
    n_searchers = min(n_threads, 1 + n_columns // _COLUMNS_WORTH_A_HELPER)
    n_threads = max(n_searchers, min(n_threads, n_rows // rows_worth_a_thread))
    n_tallies = min(n_threads, memory // (16 * n_columns * n_bins))
    by_feature = 2, n_features
    draws_features = rules.max_features < n_features
    first_columns = np.arange(n_searchers + 1) * n_columns // n_searchers
    if table.is_sparse:
        columns, n_tallies, n_columns = np.empty((1, n_rows), columns.dtype), 1, 0
        work = table.stored.starts + _ENTRIES_WORTH_A_CELL * first_cells
        first_columns = np.searchsorted(work, np.arange(n_searchers + 1) * work[-1] // n_searchers)
    return Shared(
        columns=columns,
        bundles=bundles,
        stored=table.stored,
        n_stored=np.zeros((n_slots, n_features * table.is_sparse), np.int32),
        # A node draws features until one varies, even if that one cannot be split on.
        least_stored=table.is_sparse * (1 if draws_features else rules.min_samples_leaf),
        is_nominal=table.is_nominal,
        directions=rules.directions,
        first_cells=first_cells,
        count_bits=count_bits(n_rows),
        min_samples_leaf=rules.min_samples_leaf,
        draws_features=draws_features,
        rows_worth_a_thread=rows_worth_a_thread,
        limits=np.zeros(3),
        amounts=np.empty((n_rows, 2), np.int64),
        rows=np.empty(n_rows, np.uint32),
        spare_rows=np.empty(n_rows, np.uint32),
        nodes=np.zeros((rules.max_nodes, N_FIELDS), np.int64),
        figures=np.zeros((rules.max_nodes, 4)),
        slots=np.zeros(rules.max_nodes, np.int64),
        histograms=np.empty((n_slots, n_cells, 2), np.int64),
        tallies=np.zeros(
            (n_tallies if n_tallies > n_searchers else 1, n_columns, n_bins, 2), np.int64
        ),
        first_columns=first_columns,
        allowed=np.ones(n_features, np.bool_),
        is_wanted=np.ones(by_feature, np.bool_),
        found=Found(
            scores=np.zeros(by_feature),
            splits=np.zeros((*by_feature, N_SPLIT_FIELDS), np.int64),
            varies=np.zeros(by_feature, np.bool_),
            is_listed=np.zeros((2, n_cells), np.bool_),
        ),
        is_left=np.zeros(table.width, np.uint8),
        n_left=np.zeros(n_threads, np.int64),
        step=np.zeros(6, np.int64),
        board=new_board(n_threads),
    )


def make_scratch(table: Binned) -> Scratch:
    n_cuts = table.width + CUTS_IN_A_VECTOR
    by_bin = np.empty(table.width, np.uint64), np.empty(table.width)
    return Scratch(*by_bin, np.empty((2, n_cuts), np.int64), np.empty((2, n_cuts)))


def make_state(table: Binned, rules: LeafRules, n_slots: int) -> GrowthState:
    n_features = table.n_features
    return GrowthState(
        counts=np.zeros(3, np.int64),
        waiting=np.zeros(rules.max_nodes, np.int64),
        free_slots=np.zeros(n_slots, np.int64),
        categories=np.full((rules.max_nodes, table.most_categories), -1),
        is_drawn=np.zeros(n_features, np.bool_),
        used=np.zeros((rules.max_nodes, n_features if len(rules.groups) else 0), np.bool_),
        groups=np.ascontiguousarray(rules.groups),
        most_features=rules.most_features,
        max_features=rules.max_features,
        max_depth=rules.max_depth,
    )


def bundle(table: Binned, by_feature: np.ndarray) -> Bundles:
    """Pack the features into bundles, or leave each alone if packing would save too little.

    `by_feature` is the table's transpose.
    """
    first_cells = segment_bounds(table.n_bins)
    n_features = table.n_features
    alone = Bundles(table.codes, np.arange(n_features + 1), np.zeros((0, 0), np.int64))
    if table.is_sparse:
        return alone
    lowest = by_feature.min(axis=1)  # Without missing values, a digit needs no 0.
    radices = table.n_bins - lowest
    starts = _bundle_starts(radices.tolist())
    if table.width > _MOST_JOINT_BINS or len(starts) - 1 > (1 - _LEAST_SAVING) * n_features:
        return alone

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
    """Cut the features into runs whose counts of bins have a small enough product."""
    starts, n_joint_bins = [0], radices[0]
    for feature, radix in enumerate(radices[1:], 1):
        n_joint_bins *= radix
        if n_joint_bins > _MOST_JOINT_BINS:
            starts.append(feature)
            n_joint_bins = radix
    return [*starts, len(radices)]
