"""The arrays that pass between the grower and an engine's primitives.

All sums are int64, so the order of addition cannot change a tree. An *amount* is one row's term of
such a sum, in fixed point. A node's sums form *channels*: the weight of each class, or the weight
followed by the weighted sum of each numeric target.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from ..._arrays import Array, place_of
from ..._arrays.segments import Segments, add_at_distinct
from ..._arrays.selection import gather
from .tree_scores import Score

MISSING_BIN = 0  # the code of a missing value
LEAF = -1  # in `children_left`
NO_FEATURE = -2  # in `feature` and `threshold` at a leaf, as in scikit-learn

# A node's fixed-point weights add up to under 4 * FULL_SCALE and its scaled targets lie in
# [0, 2), so even the sum of squares fits int64.
FULL_SCALE = 2.0**58
# Sums become floats near 1, whose fourth powers fit float32.
UNIT = 1 / FULL_SCALE
# A target counts as no narrower than this beside a node's widest. Its term of a score would
# otherwise underflow, and not at the same point on every engine.
LEAST_RELATIVE_SPREAD = 2.0**-200
# Up to this many categories, every subset is tried where no order of them is known to be best.
MOST_CATEGORIES_FOR_SUBSETS = 12
# A `category_key` has its owner above these bits, so one sorted array holds all splits' sets.
CATEGORY_BITS = 32
CATEGORY_MASK = 2**CATEGORY_BITS - 1


class Stored(NamedTuple):
    """The codes of a sparse table that lie outside their feature's usual bin, on the host.

    They are listed twice: feature by feature, and row by row. For a dense table all are empty.
    """

    usual_bin: Array  # (features,) the bin of the zeros
    starts: Array  # (features + 1,) int32: where each feature's list begins
    rows: Array  # (stored values,) int32, ascending in each list
    codes: Array  # (stored values,)
    row_starts: Array  # (rows + 1,) int32: where each row's list begins
    features: Array  # (stored values,) int32, ascending in each list
    row_codes: Array  # (stored values,)

    @classmethod
    def of(cls, by_feature: csc_array, usual_bin: np.ndarray) -> "Stored":
        """Take the lists from a (rows, features) matrix of the codes, in which 0 may be stored."""
        lists = [
            (part.indptr.astype(np.int32), part.indices.astype(np.int32, copy=False), part.data)
            for part in (by_feature, by_feature.tocsr())
        ]
        return cls(usual_bin, *lists[0], *lists[1])

    def of_features(self, features: np.ndarray) -> "Stored":
        shape = len(self.row_starts) - 1, len(self.usual_bin)
        by_feature = csc_array((self.codes, self.rows, self.starts), shape)
        return self.of(by_feature[:, features], self.usual_bin[features])

    def column(self, feature: int) -> np.ndarray:
        """Return one feature's codes in all the rows."""
        own = slice(*self.starts[feature : feature + 2])
        codes = np.full(len(self.row_starts) - 1, self.usual_bin[feature], self.codes.dtype)
        codes[self.rows[own]] = self.codes[own]
        return codes

    def at(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the code in each pair of a row and a feature."""
        shape = len(self.row_starts) - 1, len(self.usual_bin)
        above_zero = csr_array(
            (self.row_codes + np.int32(1), self.features, self.row_starts), shape
        )
        found = above_zero[np.broadcast_to(rows, features.shape).ravel(), features.ravel()]
        found = found.reshape(features.shape)
        return np.where(found, found - 1, self.usual_bin[features]).astype(self.codes.dtype)


class Binned(NamedTuple):
    """The training table, with each value replaced by the code of its bin."""

    # (rows, features) uint8, int16 or int32; a category's bin is its number + 1. A sparse table's
    # codes are in `stored`, and this has no columns.
    codes: Array
    n_bins: Array  # (features,) counting the missing bin
    is_nominal: Array  # (features,)
    width: int  # the largest of n_bins
    most_categories: int  # the largest n_bins of a nominal feature; 0 if there is none
    first_bins: Array  # (features + 1,) in `lows`; both are empty unless thresholds are drawn
    lows: Array  # (bins of all features,) the least value in each bin
    stored: Stored

    @property
    def n_features(self) -> int:
        return self.n_bins.shape[0]

    @property
    def is_sparse(self) -> bool:
        return not self.codes.shape[1]


class Targets(NamedTuple):
    """The training targets: either classes or numbers. The other array is empty."""

    classes: Array  # (rows,) int64
    numbers: Array  # (targets, rows) float
    n_classes: int  # 0 for numbers

    @property
    def n_channels(self) -> int:
        return self.n_classes or 1 + self.numbers.shape[0]


class Frontier(NamedTuple):
    """The nodes at one depth of a group of trees. Node i owns `rows[bounds[i]:bounds[i + 1]]`."""

    rows: Array  # (positions,) int64
    weights: Array  # (positions,) float, above 0
    bounds: Array  # (nodes + 1,)
    keys: Array  # (nodes,) a hash of the seed and the path from the root

    @property
    def sizes(self) -> Array:
        return self.bounds[1:] - self.bounds[:-1]


class NodeSums(NamedTuple):
    """A frontier in fixed point. Each node and target has its own scale, so none blurs another."""

    amounts: Array  # (1 + targets, positions): the weight, and its product with each target
    classes: Array  # (positions,) the channel that takes the weight; empty for numbers
    totals: Array  # (channels, nodes)
    squares: Array  # (targets, nodes) weighted sums of the squared scaled targets
    weight_scale: Array  # (nodes,) a power of two: weight = amount * UNIT * weight_scale
    origin: Array  # (targets, nodes) the least target
    spread: Array  # (targets, nodes) a power of two: target = origin + scaled target * spread


class Rules(NamedTuple):
    """What counts as a candidate split, and how it is scored. The same for every node.

    A kernel names the fields that it knows, so a new one needs a default that turns it off.
    """

    score: Score
    n_weight_channels: int  # the leading channels that add up to the weight
    max_features: int  # features are drawn until this many have been seen,
    min_varying_features: int = 1  # and this many of them were not constant in the node
    min_samples_leaf: int = 1
    shuffle: bool = False  # whether features come in a random order, or by index
    use_subsets: bool = False  # whether to try all subsets of a few categories
    divide_by_share: bool = False  # whether a class counts inversely to its share of the node
    is_bounded: bool = False  # whether the search has `Bounds`
    is_random: bool = False  # whether each feature offers only the cut at a drawn threshold


class Bounds(NamedTuple):
    """The limits that monotonic constraints put on the values of nodes and their children."""

    lower: Array  # (nodes,)
    upper: Array  # (nodes,)
    directions: Array  # (features,) 1.0 where values must rise with the feature, -1.0 where fall


class Search(NamedTuple):
    """The inputs of `best_splits` and `feature_splits`: a frontier and how to score it."""

    table: Binned
    frontier: Frontier
    node_sums: NodeSums
    rules: Rules
    channel_weights: Array  # (channels, nodes) each channel's factor in the quadratic score
    sort_channel: Array  # (nodes,) the channel by whose mean categories are ordered
    min_weight: Array  # (nodes,) in each child, as amount * UNIT
    bounds: Bounds | None = None  # in each node's own scale


class Splits(NamedTuple):
    """The best split of each node, or of each pair of a node and a feature.

    Where the score is -inf there is no split, and only `feature` and `n_groups` have meaning.
    """

    score: Array  # (splits,) comparable within a node; higher is better
    feature: Array  # (splits,)
    last_left: Array  # (splits,) the highest occupied bin on the left
    first_right: Array  # (splits,) the lowest on the right; MISSING_BIN if only missing go there
    missing_left: Array  # (splits,)
    has_missing: Array  # (splits,)
    n_groups: Array  # (splits,) occupied bins, the missing one included
    left: Array  # (channels, splits) the left child's sums
    categories: Array  # sorted `category_key`s of the categories that go against missing values


class Unfinished(NamedTuple):
    """The input of `finish_subtrees`: a frontier, and all the stopping rules besides purity."""

    table: Binned
    targets: Targets
    frontier: Frontier
    rules: Rules
    max_depth: int  # below the frontier
    min_samples_split: int
    min_weight: Array  # (nodes of the frontier,) the least weight of a leaf below each


class Subtrees(NamedTuple):
    """A batch of nodes from `finish_subtrees`. A leaf's split has the score -inf."""

    root: Array  # (nodes,) the node of the frontier above each
    depth: Array  # (nodes,) counted from that node
    n_rows: Array  # (nodes,)
    node_sums: NodeSums  # its `amounts` and `classes` have no meaning
    splits: Splits


class SparseShares(NamedTuple):
    """The entries above 0 in a (nodes, classes) table of shares. Most nodes hold few classes."""

    starts: Array  # (nodes + 1,) where each node's entries begin
    classes: Array  # (entries,) int32
    values: Array  # (entries,)
    n_classes: int

    def at(self, nodes: Array) -> Array:
        """Return the table's rows for an array of nodes, of any shape."""
        xp = place_of(nodes).xp
        segments, entries = Segments.chosen(self.starts, xp.reshape(nodes, (-1,)))
        cells = segments.owner * self.n_classes + xp.astype(gather(self.classes, entries), xp.int64)
        table = place_of(nodes).zeros(segments.count * self.n_classes, self.values.dtype)
        add_at_distinct(table, cells, gather(self.values, entries))
        return xp.reshape(table, (*nodes.shape, self.n_classes))


class Descent(NamedTuple):
    """Rows to route from chosen nodes. Each may have the value of one feature replaced."""

    rows: Array  # (items,)
    nodes: Array  # (items,) where each starts
    swapped_feature: Array | None = None  # (items,)
    swapped_value: Array | None = None  # (items,) in the widest float


class Routes(NamedTuple):
    """What it takes to route rows through fitted trees, whose nodes lie one tree after another."""

    starts: Array  # (trees + 1,) each tree's root
    feature: Array  # (nodes,)
    threshold: Array  # (nodes,) x <= threshold goes left; NaN at a nominal split
    children_left: Array  # (nodes,) counted from the tree's root; the right child is the next node
    missing_left: Array  # (nodes,)
    categories: Array  # sorted category keys, as in `Splits`
    depth: int  # of the deepest tree
