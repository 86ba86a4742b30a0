"""The kernels that make nodes: each program plants one tree, or chooses its next leaf to split.

`state` describes their arrays. A program writes only the records of its own tree.
"""

import triton
import triton.language as tl

from ..trees.rules import category_key, child_bounds, child_key, drawn_feature, rounded_gain
from .state import (
    COUNTED,
    DEPTH,
    DESCENT,
    FEATURE,
    GAIN,
    KEY,
    LARGEST_VALUE,
    LEFT_CHILD,
    LEFT_COUNTED,
    LEFT_DESCENT,
    LOWER,
    N_FIELDS,
    N_FIGURES,
    N_FOUND,
    N_SPLIT_FIELDS,
    START,
    UPPER,
    VALUE,
    VARIES,
    Job,
    field,
    figure,
    is_gain,
    newest,
    root_key,
    rows_in,
    value_of,
)

_NEVER = tl.constexpr(2**62)  # later than any turn, and than any node in breadth-first order


@triton.jit(do_not_specialize=["first_tree"])
def plant(job: Job, totals: tl.tensor, seed: tl.tensor, first_tree: tl.tensor) -> None:
    """Make a tree's root, from the (trees, 2) sums of all the rows."""
    tree = tl.program_id(0).to(tl.int64)
    root = tree * job.n_nodes
    largest = tl.load(job.limits + LARGEST_VALUE)
    sums = tl.load(totals + 2 * tree), tl.load(totals + 2 * tree + 1)
    _add_node(job, root, sums, (-largest, largest))
    tl.store(job.nodes + root * N_FIELDS + KEY, root_key(tl.load(seed), first_tree + tree))


@triton.jit(do_not_specialize=["step"])
def choose_leaf(job: Job, step: tl.tensor) -> None:
    """Give the step's children their best splits, and then split the leaf that gains most."""
    tree = tl.program_id(0).to(tl.int64)
    for is_right in range(tl.where(step == 0, 1, 0), 2):
        node = newest(job, tree, step, is_right)
        if (field(job, node, COUNTED) > 0) & (field(job, node, DEPTH) < job.max_depth):
            _choose_split(job, node, 2 * tree + is_right)
    tl.debug_barrier()  # Every thread reads what some of them have just written.

    number = tl.arange(0, job.NODES)
    nodes = tree * job.n_nodes + tl.minimum(number, job.n_nodes - 1)
    gains = figure(job, nodes, GAIN)
    top = tl.max(gains)
    breadth_first = field(job, nodes, DEPTH) * job.n_rows + field(job, nodes, START)
    turn = tl.where(gains == top, breadth_first, _NEVER)
    parent = tl.min(tl.where(turn == tl.min(turn), nodes, _NEVER))
    tl.debug_barrier()  # Every thread has read what is now overwritten.
    if top > 0:
        _split(job, parent, newest(job, tree, step + 1, 0))
        tl.store(job.nodes + parent * N_FIELDS + LEFT_CHILD, 2 * step + 1)
        tl.store(job.figures + parent * N_FIGURES + GAIN, 0.0)


@triton.jit
def _choose_split(job: Job, node: tl.tensor, pair: tl.tensor) -> None:
    """Keep the best split of the features that the node may use, if it gains."""
    features = tl.arange(0, job.FEATURES)
    at = pair * job.n_features + features
    competes = tl.load(job.found + at * N_FOUND + VARIES, features < job.n_features, 0) != 0
    if job.n_groups > 0:
        competes &= _is_allowed(job, node)
    turns = features.to(tl.int64)
    if job.max_features < job.n_features:
        turns = _turns_of_features(job, field(job, node, KEY))
        first_that_varies = tl.min(tl.where(competes, turns, _NEVER))
        competes &= turns <= tl.maximum(_last_turn(job, turns), first_that_varies)
    scores = tl.load(job.scores + at, competes, -float("inf"))
    score = tl.max(scores)
    turns = tl.where(scores == score, turns, _NEVER)
    feature = tl.min(tl.where(turns == tl.min(turns), features, job.FEATURES))

    gain = score - field(job, node, DESCENT).to(tl.float64) * figure(job, node, VALUE)
    if is_gain(gain, score):
        tl.store(job.figures + node * N_FIGURES + GAIN, rounded_gain(gain))
        found = job.found + (pair * job.n_features + feature) * N_FOUND
        for index in tl.static_range(N_SPLIT_FIELDS):
            tl.store(job.nodes + node * N_FIELDS + index, tl.load(found + index))
        code = tl.arange(0, job.BINS)
        cell = tl.load(job.first_cells + feature) + code
        is_bin = cell < tl.load(job.first_cells + feature + 1)
        is_listed = tl.load(job.is_listed + pair * job.n_cells + cell, is_bin, 0) != 0
        keys = category_key(node, code.to(tl.int64) - 1)
        tl.store(job.categories + node * job.most_categories + code, keys, is_listed)


@triton.jit
def _is_allowed(job: Job, node: tl.tensor) -> tl.tensor:
    """Flag the features that the interaction constraints let this node split on."""
    features = tl.arange(0, job.FEATURES)
    inside = features < job.n_features
    is_used = tl.load(job.used + node * job.n_features + features, inside, 0) != 0
    has_room = tl.sum(is_used.to(tl.int32)) < job.most_features
    is_allowed = is_used
    for group in range(job.n_groups):
        is_member = tl.load(job.groups + group * job.n_features + features, inside, 0) != 0
        holds_path = tl.sum((is_used & ~is_member).to(tl.int32)) == 0
        is_allowed |= is_member & holds_path & has_room
    return is_allowed


@triton.jit
def _turns_of_features(job: Job, key: tl.tensor) -> tl.tensor:
    """Return the turn at which the node meets each feature. See `feature_order`."""
    features = tl.arange(0, job.FEATURES).to(tl.int64)
    n_features = tl.cast(job.n_features, tl.int64)
    sweep_start = drawn_feature(key, n_features, n_features)
    turns = n_features + (features + n_features - sweep_start) % n_features
    for turn in range(n_features):
        is_drawn = features == drawn_feature(key, turn, n_features)
        turns = tl.where(is_drawn, tl.minimum(turns, turn), turns)
    return tl.where(features < n_features, turns, _NEVER)


@triton.jit
def _last_turn(job: Job, turns: tl.tensor) -> tl.tensor:
    """Return the turn by which `max_features` features have been met, by bisection."""
    low, high = tl.cast(0, tl.int64), tl.cast(2 * job.n_features, tl.int64)
    while low < high:
        middle = (low + high) // 2
        are_enough = tl.sum((turns <= middle).to(tl.int32)) >= job.max_features
        low, high = tl.where(are_enough, low, middle + 1), tl.where(are_enough, middle, high)
    return low


@triton.jit
def _split(job: Job, parent: tl.tensor, left: tl.tensor) -> None:
    """Make the parent's two children."""
    feature = field(job, parent, FEATURE)
    on_left = field(job, parent, LEFT_COUNTED), field(job, parent, LEFT_DESCENT)
    on_right = field(job, parent, COUNTED) - on_left[0], field(job, parent, DESCENT) - on_left[1]
    lower, upper = figure(job, parent, LOWER), figure(job, parent, UPPER)
    middle = (value_of(job, on_left, (lower, upper)) + value_of(job, on_right, (lower, upper))) / 2
    features = tl.arange(0, job.FEATURES)
    is_tracked = (features < job.n_features) & (job.n_groups > 0)
    used = tl.load(job.used + parent * job.n_features + features, is_tracked, 0)
    used = tl.where(features == feature, 1, used)
    for is_right in tl.static_range(2):
        child = left + is_right
        side = tl.load(job.directions + feature) * (2 * is_right - 1)
        bounds = child_bounds(lower, upper, middle, side)
        _add_node(job, child, (on_left, on_right)[is_right], bounds)
        record = job.nodes + child * N_FIELDS
        tl.store(record + DEPTH, field(job, parent, DEPTH) + 1)
        tl.store(record + START, field(job, parent, START) + is_right * rows_in(job, on_left[0]))
        tl.store(record + KEY, child_key(field(job, parent, KEY), child - left))
        tl.store(job.parents + child, parent)
        tl.store(job.used + child * job.n_features + features, used, is_tracked)


@triton.jit
def _add_node(job: Job, node: tl.tensor, sums: tl.tuple, bounds: tl.tuple) -> None:
    tl.store(job.nodes + node * N_FIELDS + COUNTED, sums[0])
    tl.store(job.nodes + node * N_FIELDS + DESCENT, sums[1])
    tl.store(job.figures + node * N_FIGURES + LOWER, bounds[0])
    tl.store(job.figures + node * N_FIGURES + UPPER, bounds[1])
    tl.store(job.figures + node * N_FIGURES + VALUE, value_of(job, sums, bounds))
