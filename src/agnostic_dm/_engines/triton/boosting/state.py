"""The arrays that boosting's kernels work on, and the rules that those kernels share.

A node's number counts through all the trees of the round, unless a comment says otherwise.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ...._arrays import Array
from ...contract import boosting as contract
from ..trees.rules import compiled

# The fields of a node's record, as the contract describes them.
FEATURE = tl.constexpr(contract.FEATURE)
LAST_LEFT = tl.constexpr(contract.LAST_LEFT)
FIRST_RIGHT = tl.constexpr(contract.FIRST_RIGHT)
MISSING_LEFT = tl.constexpr(contract.MISSING_LEFT)
LEFT_COUNTED = tl.constexpr(contract.LEFT_COUNTED)
LEFT_DESCENT = tl.constexpr(contract.LEFT_DESCENT)
N_SPLIT_FIELDS = tl.constexpr(contract.N_SPLIT_FIELDS)
LEFT_CHILD = tl.constexpr(contract.LEFT_CHILD)
COUNTED = tl.constexpr(contract.COUNTED)
DESCENT = tl.constexpr(contract.DESCENT)
DEPTH = tl.constexpr(contract.DEPTH)
START = tl.constexpr(contract.START)
KEY = tl.constexpr(contract.KEY)
N_FIELDS = tl.constexpr(contract.N_FIELDS)

# A record of `Job.found` is a split's fields, and then whether the feature varies in the node.
VARIES, N_FOUND = tl.constexpr(contract.N_SPLIT_FIELDS), tl.constexpr(contract.N_SPLIT_FIELDS + 1)
# The fields of `Job.figures`. The gain is above 0 only at a leaf that waits to be split.
VALUE, LOWER, UPPER, GAIN, N_FIGURES = map(tl.constexpr, range(5))
PENALTY, LEAST_HESSIAN, LARGEST_VALUE = map(tl.constexpr, range(3))  # the entries of `Job.limits`

is_gain = compiled(contract.is_gain, abs=tl.abs)
newton_score = compiled(contract.newton_score)
newton_value = compiled(contract.newton_value)
root_key = compiled(contract.root_key)


class Job(NamedTuple):
    """The arguments of every kernel."""

    codes: Array  # (rows, features)
    first_cells: Array  # (features + 1,) in a histogram
    is_nominal: Array  # (features,)
    directions: Array  # (features,) of the monotonic constraints
    groups: Array  # (groups, features) flags of the interaction constraints
    amounts: Array  # (trees, rows, 2)
    limits: Array  # (3,) in the round's integers
    nodes: Array  # (nodes, N_FIELDS) all 0 for one that was not made
    parents: Array  # (nodes,)
    figures: Array  # (nodes, N_FIGURES)
    categories: Array  # (nodes, most categories) by bin: the key of one that is listed, or -1
    used: Array  # (nodes, features) flags of those on the node's path; no features without groups
    histograms: Array  # (nodes, cells, 2)
    leaves: Array  # (trees, rows) the node that holds each row
    smaller_rows: Array  # (trees, rows) those of the newest smaller child, in any order
    n_listed: Array  # (nodes,) how many of a smaller child's rows are listed so far
    # Each feature's best split, in the left and in the right one of the newest siblings.
    scores: Array  # (trees, 2, features)
    found: Array  # (trees, 2, features, N_FOUND)
    is_listed: Array  # (trees, 2, cells) flags of the categories that go against missing values
    n_rows: int
    n_features: int
    n_cells: int
    n_nodes: int  # of one tree
    n_groups: int
    most_categories: int
    count_bits: int
    min_samples_leaf: int
    max_depth: int
    max_features: int
    most_features: int
    # The lengths of vectors over a feature's bins, the features, and a tree's nodes.
    BINS: tl.constexpr
    FEATURES: tl.constexpr
    NODES: tl.constexpr


@triton.jit
def field(job: Job, node: tl.tensor, FIELD: tl.constexpr) -> tl.tensor:
    return tl.load(job.nodes + node * N_FIELDS + FIELD)


@triton.jit
def figure(job: Job, node: tl.tensor, FIGURE: tl.constexpr) -> tl.tensor:
    return tl.load(job.figures + node * N_FIGURES + FIGURE)


@triton.jit
def rows_in(job: Job, counted: tl.tensor) -> tl.tensor:
    """Return the number of rows in a counted hessian."""
    return counted - (counted >> job.count_bits << job.count_bits)


@triton.jit
def newest(job: Job, tree: tl.tensor, step: tl.tensor, is_right: tl.tensor) -> tl.tensor:
    """Return one of the siblings that a step has made. At step 0 both are the root."""
    return tree * job.n_nodes + tl.maximum(2 * step - 1 + is_right, 0)


@triton.jit
def value_of(job: Job, sums: tl.tuple, bounds: tl.tuple) -> tl.tensor:
    """Return the Newton step of a counted hessian and a descent, clipped to the bounds."""
    counted, descent = sums
    lower, upper = bounds
    hessian = (counted >> job.count_bits).to(tl.float64)
    value = newton_value(descent.to(tl.float64), hessian, tl.load(job.limits + PENALTY))
    return tl.minimum(tl.maximum(value, lower), upper)
