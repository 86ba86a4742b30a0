"""The arrays of best-first growth. They are allocated once for a fit, and serve tree after tree.

A histogram lives in a *slot*. A waiting leaf keeps its slot, so that its larger child's histogram
can be found by subtraction. Each thread does one *part* of a step: some features, or some rows.
"""

from typing import NamedTuple

import numpy as np

from ...._arrays.segments import segment_bounds
from ...contract.tree_state import BestFirst, Binned, Splits, count_bits
from ..team import Team
from .rules import kernel_rules
from .workspace import Workspace, make_workspace, no_splits

_MOST_JOINT_BINS = 256  # A bundle's code must fit a byte.
# Bundling makes another copy of the table, so it must save this share of the additions.
_LEAST_SAVING = 0.2

# With fewer values in the table for each thread, a tree is grown before a helper has started.
_VALUES_WORTH_A_HELPER = 2**16
NO_NODE = -1
# The first two slots are temporary: no node keeps them. There is one for each child of a split.
N_TEMPORARY_SLOTS = 2
# The cells in a column's tally. Just over 256, so that columns do not collide in the cache.
BYTE_STRIDE = 260


class Bundles(NamedTuple):
    """The table with adjacent features of few bins packed into one column.

    A row then makes one addition for all the features of a bundle. The bundle's code has a digit
    for each feature, and its joint histogram is afterwards added into the features' own.
    """

    codes: np.ndarray  # (rows, columns)
    first_features: np.ndarray  # (columns + 1,) where each bundle's features begin
    cells_of: np.ndarray  # (features, 256) the feature's own cell for each code of its bundle


class Nodes(NamedTuple):
    """The nodes of one tree, in the order in which they were made."""

    start: np.ndarray  # (nodes,) the node owns `Shared.rows[start:stop]`
    stop: np.ndarray  # (nodes,)
    totals: np.ndarray  # (2, nodes) the hessian, and minus the gradient
    lower: np.ndarray  # (nodes,) the bounds on its value
    upper: np.ndarray  # (nodes,)
    slot: np.ndarray  # (nodes,) of its histogram


class Shared(NamedTuple):
    """The arrays that all the threads working on one tree share."""

    table: Binned
    columns: np.ndarray  # (features, rows) the codes transposed, for partitions
    bundles: Bundles  # the codes bundled, for histograms
    amounts: np.ndarray  # (rows, 2) the hessian and minus the gradient, in fixed point
    count_bits: int  # the low bits of a hessian's word, which count the rows
    min_weight: float
    first_cells: np.ndarray  # (features + 1,) in a histogram
    histograms: np.ndarray  # (slots, cells, 2) hessian << count_bits | count, and the gradient
    rows: np.ndarray  # (rows,) ordered so that each node's rows are adjacent
    spare_rows: np.ndarray  # (rows,) scratch for a partition
    nodes: Nodes
    first_columns: np.ndarray  # (parts + 1,) where each part's bundles begin
    tallies: np.ndarray  # (columns, bins, 2) like the histograms, but by the bundles' codes
    step: np.ndarray  # (4,) the kind of the current step, and its arguments
    allowed: np.ndarray  # (features,) flags of those that the nodes being searched may use
    is_left: np.ndarray  # (bins,) for the split that is being made
    n_left: np.ndarray  # (parts,) how many of each part's rows go left
    found: Splits  # (2 * features,) each feature's best split, in each of two nodes
    first_listed: np.ndarray  # (2 * features + 1,) in `found.categories`


class GrowthState(NamedTuple):
    """The state of one tree's growth, which only the main thread uses."""

    counts: np.ndarray  # (4,) the nodes, waiting leaves, free slots and searches so far
    depth: np.ndarray  # (nodes,)
    key: np.ndarray  # (nodes,) the hash that seeds the node's draws
    left_child: np.ndarray  # (nodes,) 0 at a leaf
    gain: np.ndarray  # (nodes,) of its best split
    splits: Splits  # each node's best, with `most_categories` entries for its categories
    waiting: np.ndarray  # (nodes,) a heap of the leaves that can be split
    free_slots: np.ndarray  # (slots,) a stack
    order: np.ndarray  # (nodes,) breadth first
    used: np.ndarray  # (nodes, features) those on the node's path; no features without groups
    groups: np.ndarray  # (groups, features) the interaction constraints
    most_features: int


class TreeWorkspace(NamedTuple):
    """Everything that one team of threads needs to grow a tree."""

    shared: Shared
    state: GrowthState
    by_thread: list[Workspace]
    team: Team


def most_nodes(task: BestFirst) -> int:
    """Return the most nodes that a tree can have under the task's limits."""
    most_leaves = len(task.table.codes) // task.rules.min_samples_leaf
    return 2 * max(1, min(task.max_leaves, most_leaves, 1 << min(task.max_depth, 62))) - 1


def make_tree_workspaces(
    task: BestFirst, count: int, n_threads: int, memory_limit: int
) -> list[TreeWorkspace]:
    """Allocate `count` workspaces, each for a team of at most `n_threads`."""
    columns = np.ascontiguousarray(task.table.codes.T)
    bundles = _bundle(task.table, columns, segment_bounds(task.table.n_bins))
    useful = min(bundles.codes.shape[1], 1 + bundles.codes.size // _VALUES_WORTH_A_HELPER)
    size = min(n_threads, useful)
    memory_each = memory_limit // count
    return [_make_tree_workspace(task, columns, bundles, size, memory_each) for _ in range(count)]


def _make_tree_workspace(
    task: BestFirst, columns: np.ndarray, bundles: Bundles, n_threads: int, memory_limit: int
) -> TreeWorkspace:
    table = task.table
    n_features, n_rows = columns.shape
    n_nodes = most_nodes(task)
    first_cells = segment_bounds(table.n_bins)
    n_cells = first_cells[-1]
    n_slots = N_TEMPORARY_SLOTS + min(n_nodes // 2, memory_limit // (16 * n_cells))
    first_listed = segment_bounds(np.tile(table.n_bins * table.is_nominal, 2))

    def by_node(dtype: type = np.int64) -> np.ndarray:
        return np.zeros(n_nodes, dtype)

    totals = np.zeros((2, n_nodes), np.int64)
    shared = Shared(
        table=table,
        columns=columns,
        bundles=bundles,
        amounts=task.gradients.amounts[0, :0].copy(),  # replaced for each tree
        count_bits=count_bits(n_rows),
        min_weight=task.min_weight,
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
    state = GrowthState(
        counts=np.zeros(4, np.int64),
        depth=by_node(),
        key=by_node(),
        left_child=by_node(),
        gain=by_node(float),
        splits=no_splits(n_nodes, 2, n_nodes * table.most_categories),
        waiting=by_node(),
        free_slots=np.zeros(n_slots, np.int64),
        order=by_node(),
        used=np.zeros((n_nodes, groups.shape[1]), np.bool_),
        groups=np.ascontiguousarray(groups),
        most_features=most_features,
    )
    rules = kernel_rules(task.rules)
    by_thread = [
        make_workspace(table, rules, 2, table.width, task.bounds) for _ in range(n_threads)
    ]
    return TreeWorkspace(shared, state, by_thread, Team(n_threads))


def _bundle(table: Binned, by_feature: np.ndarray, first_cells: np.ndarray) -> Bundles:
    """Pack the features into bundles, or leave each alone if packing would save too little.

    `by_feature` is the table's transpose, and `first_cells` says where each feature's bins begin in
    a node's histogram.
    """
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
    """Cut the features into runs whose counts of bins have a small enough product."""
    starts, n_joint_bins = [0], radices[0]
    for feature, radix in enumerate(radices[1:], 1):
        n_joint_bins *= radix
        if n_joint_bins > _MOST_JOINT_BINS:
            starts.append(feature)
            n_joint_bins = radix
    return [*starts, len(radices)]
