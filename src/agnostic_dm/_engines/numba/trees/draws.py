"""Drawing a node's features, without counting rows for those that are constant in it."""

import numpy as np

from ...contract.trees.state import Binned
from ..compiler import inlined
from ..intrinsics import lanes_that_differ, prefetch
from .loops import LOOK_AHEAD
from .rules import drawn_feature
from .workspace import FLAGS_PER_WORD, Node, Workspace


@inlined
def mark_varying(table: Binned, node: Node, work: Workspace) -> None:
    """A pass over the rows pays only where constants occur, so the last node decides on it."""
    codes = table.codes
    rows = node.rows
    n_features = table.codes.shape[1]
    model_row = min(rows[0], rows[-1])
    for word in range(len(work.varying)):
        first = word * FLAGS_PER_WORD
        bits = np.uint64(0)
        for i in range(len(rows) * work.met_constant[0]):
            prefetch(codes, rows[min(i + 2 * LOOK_AHEAD, len(rows) - 1)] * n_features + first)
            start, other = rows[i] * n_features + first, model_row * n_features + first
            if max(start, other) + FLAGS_PER_WORD <= codes.size:
                bits |= lanes_that_differ(codes, start, other)
                continue
            for feature in range(first, min(first + FLAGS_PER_WORD, n_features)):
                differs = codes[rows[i], feature] != codes[model_row, feature]
                bits |= np.uint64(differs) << np.uint64(feature - first)
        work.varying[word] = bits if work.met_constant[0] else ~bits


@inlined
def draw_features(
    node: Node, turn: int, seen: int, varying: int, most: int, work: Workspace
) -> tuple[int, int, int]:
    """Fill the workspace with those next features of `feature_order` that may vary.

    Returns the next turn, the features seen so far, and the number put in the workspace.
    """
    rules = work.rules
    n_features = len(work.drawn_by)
    count = 0
    # Every split of two rows parts them alike, and ties go to the first feature drawn.
    capacity = 1 - varying if len(node.rows) == 2 and not rules.is_bounded else most
    while (
        ((seen < rules.max_features) | (varying + count < rules.min_varying_features))
        & (seen < n_features)
        & (count < capacity)
    ):
        drawn = turn
        if rules.shuffle:
            drawn = drawn_feature(node.key, min(turn, n_features), n_features)
            if turn >= n_features:
                drawn = (drawn + turn) % n_features
        feature = np.uint64(drawn)
        word_size = np.uint64(FLAGS_PER_WORD)
        is_new = work.drawn_by[feature] != node.visit
        may_vary = (work.varying[feature // word_size] >> feature % word_size) & np.uint64(1) != 0
        work.features[count] = feature
        work.drawn_by[feature] = node.visit
        turn += 1
        seen += is_new
        count += is_new & may_vary
    return turn, seen, count
