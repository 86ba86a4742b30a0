"""The arrays of best-first growth. They are made once for a fit, and serve tree after tree."""

from typing import NamedTuple

import numpy as np

from ...._arrays.segments import segment_bounds
from ...contract.trees.state import BestFirst, Binned, Splits, count_bits
from ..team import Team
from .bundles import Bundles, bundle
from .rules import kernel_rules
from .workspace import Workspace, make_workspace, no_splits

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
