"""The state of one thread's split search: its scratch arrays, its node, and its result.

A *channel* is one of a node's int64 sums: a class's weight, the weight, or a target's weighted sum.
A *column* is one of the features whose histograms are built together.
"""

from typing import NamedTuple

import numpy as np

from ...contract.tree_state import Binned, Bounds, Splits
from .rules import KernelRules

# One pass over a node's rows fills histograms for at most this many features, and this many bytes.
_MOST_FEATURES = 32
_HISTOGRAM_BYTES = 2**18
FLAGS_PER_WORD = 64
NO_ROW = -1
LOWER, UPPER, DIRECTION = range(3)  # the entries of `Workspace.limits`


class Workspace(NamedTuple):
    """The scratch arrays that one thread reuses for node after node."""

    rules: KernelRules
    features: np.ndarray  # (columns,) those being searched
    drawn_by: np.ndarray  # (features,) the `Node.visit` that last drew each feature
    varying: np.ndarray  # (words,) a bit for each feature that may vary in the node
    met_constant: np.ndarray  # (1,) whether the last node drew a feature that was constant in it
    channels: np.ndarray  # (channels + 1,) those in use in the node; the last one counts rows
    channel_weights: np.ndarray  # (channels,) their factors in the node's quadratic score
    directions: np.ndarray  # (features,) of the monotonic constraints; empty without any
    limits: np.ndarray  # (3,) the node's bounds, and the direction of the feature being scanned
    # The next three are all zero between visits.
    histograms: np.ndarray  # (columns, bins, channels, and the count of rows if a minimum is set)
    bin_flags: np.ndarray  # (columns, bins) a byte for each occupied bin
    word_flags: np.ndarray  # (columns, words) a byte for each 64 bins of which one is occupied
    bins: np.ndarray  # (bins,) the occupied ones
    means: np.ndarray  # (bins,) of the categories of a nominal feature
    left: np.ndarray  # (channels + 1,) the sums of a candidate's left child
    positions: np.ndarray  # (rows of the table,) in the node; only for a sparse table
    # For a sweep, which chains the rows of each bin by their positions in the node.
    first_row: np.ndarray  # (bins,) all NO_ROW between visits
    next_row: np.ndarray  # (rows,)
    upper_bounds: np.ndarray  # (bins,) of the cuts' scores


class Node(NamedTuple):
    """The node that is being searched."""

    visit: int  # differs from that of every other node that the workspace has served
    key: int  # the hash that seeds its draws
    rows: np.ndarray  # (rows of the node,)
    start: int  # where its rows begin in the amounts and classes of `NodeSums`
    totals: np.ndarray  # (channels,)
    amount: int  # its weight in fixed point
    # A class that the node lacks would add exactly 0 to every score, so it is left out of these.
    weight_channels: np.ndarray  # those that add up to the weight
    channels: np.ndarray  # the weight channels and the targets'
    summed_channels: np.ndarray  # those, and the count of rows if a minimum is set
    sort_channel: int  # the channel by whose mean categories are ordered
    min_weight: float  # of a child, in fixed point


class Slot(NamedTuple):
    """The place where one split is recorded: entry `at` of `splits`."""

    splits: Splits
    at: int
    categories: np.ndarray  # its own range of `splits.categories`


def make_workspace(
    table: Binned, rules: KernelRules, n_channels: int, most_rows: int, bounds: Bounds | None = None
) -> Workspace:
    """Allocate a workspace for nodes of at most `most_rows` rows."""
    n_sums = n_channels + (rules.min_samples_leaf > 1)
    n_bins = min(table.width, most_rows) + 1
    n_columns = max(1, min(_MOST_FEATURES, _HISTOGRAM_BYTES // (8 * n_sums * table.width)))
    n_words = -(-table.width // FLAGS_PER_WORD)
    return Workspace(
        rules=rules,
        features=np.empty(n_columns, np.uint64),
        drawn_by=np.full(table.n_features, -1),
        varying=np.empty(-(-table.n_features // FLAGS_PER_WORD), np.uint64),
        met_constant=np.zeros(1, np.bool_),
        channels=np.empty(n_channels + 1, np.uint64),
        channel_weights=np.empty(n_channels),
        directions=np.zeros(0) if bounds is None else np.array(bounds.directions),
        limits=np.zeros(3),
        histograms=np.zeros((n_columns, table.width, n_sums), np.int64),
        bin_flags=np.zeros((n_columns, n_words * FLAGS_PER_WORD), np.uint8),
        word_flags=np.zeros((n_columns, n_words + -n_words % FLAGS_PER_WORD), np.uint8),
        bins=np.empty(n_bins, np.uint64),
        means=np.empty(n_bins),
        left=np.empty(n_channels + 1, np.int64),
        positions=np.zeros(len(table.codes) * table.is_sparse, np.uint32),
        first_row=np.full(table.width, NO_ROW, np.int32),
        next_row=np.empty(most_rows, np.int32),
        upper_bounds=np.empty(n_bins),
    )


def no_splits(count: int, n_channels: int, n_categories: int) -> Splits:
    """Return `count` empty splits, which any real split beats."""
    return Splits(
        score=np.full(count, -np.inf),
        feature=np.zeros(count, np.int64),
        last_left=np.zeros(count, np.int64),
        first_right=np.zeros(count, np.int64),
        missing_left=np.zeros(count, np.bool_),
        has_missing=np.zeros(count, np.bool_),
        n_groups=np.zeros(count, np.int64),
        left=np.zeros((n_channels, count), np.int64),
        categories=np.full(n_categories, -1),
    )
