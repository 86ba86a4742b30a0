"""Permutation importance: how much shuffling an input raises each tree's out-of-bag error.

A row takes the shuffled input's value from another row, its donor. Only the inputs that are tested
on a row's path can change its leaf, so only those are tried.
"""

import math
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, namespace, place_of, require_memory, scatter_add, to_numpy
from ..._arrays.hashing import random_bits
from ..._arrays.segments import add_at_distinct, scatter_sum
from ..._engines.contract.tree_state import Descent
from ..._model.report import Report
from ..._runtime.threads import spans, thread_map
from ..fitted.nodes import Trees, take_tree
from ..fitted.skeleton import Skeleton
from ..growing.parameters import read_seed
from .model import FittedForest
from .out_of_bag import NO_ROWS_LEFT_OUT, Bags, LeftOutRows
from .sampling import tree_seeds

_BYTES_PER_TEST = 128
# Rises are summed so many rows at a time, so that the memory limit cannot change their rounding.
# The key says whether the work is on the host, where a small piece stays in cache.
_ROWS_PER_PIECE = {True: 2**11, False: 2**20}


@dataclass(frozen=True, eq=False, repr=False)
class PermutationImportance(Report):
    """The rise in misclassification or squared error when an input is shuffled.

    Attributes
    ----------
    feature : tuple of str
        The names.
    importances_mean, importances_std : array of shape (inputs,)
        The mean and the standard deviation over the trees.
    local : array of shape (rows, inputs)
        The mean rise in each training row's own error; NaN for a row that is in every bag.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = adm.RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> forest.oob_permutation_importance(X, y).importances_mean.round(2).tolist()
    [0.04, 0.01, 0.33, 0.26]
    """

    feature: tuple[str, ...]
    importances_mean: Array
    importances_std: Array
    local: Array

    def _columns(self) -> dict[str, Any]:
        return {name: values for name, values in vars(self).items() if name != "local"}

    def _shown_columns(self) -> dict[str, Any]:
        order = np.argsort(-to_numpy(self.importances_mean), stable=True)
        return {
            "feature": [self.feature[index] for index in order],
            "importances_mean": to_numpy(self.importances_mean)[order],
            "importances_std": to_numpy(self.importances_std)[order],
        }


def permutation_importance(forest: FittedForest, bags: Bags, seed: Any) -> PermutationImportance:
    """Shuffle each input in each tree, and average the rises in error over the trees."""
    seed = forest.seed if seed is None else read_seed(seed)
    keys = tree_seeds(~seed, len(bags.seeds))  # not the keys that grew the trees
    place = bags.engine.place
    n_rows, n_features = bags.X.shape
    xp = place.xp
    what = f"the importances of {n_features:,} inputs for {n_rows:,} rows"
    require_memory(place, 8 * n_rows * n_features, what, "Fit on fewer rows or columns")
    local = place.zeros(n_rows * n_features, place.widest_float)
    counts = place.zeros(n_rows, place.widest_float)
    of_trees = []
    for all_rows in bags.blocks(row_bytes=0):  # A shuffle needs all of a tree's rows.
        for shuffle in bags.map_trees(
            all_rows, lambda left_out: _Shuffle.of(bags, left_out, keys[left_out.tree])
        ):
            if n_left_out := shuffle.rows.shape[0]:
                add_at_distinct(counts, shuffle.rows, place.full(n_left_out, 1.0, counts.dtype))
                of_trees.append(_add_rises(local, bags, shuffle) / n_left_out)
    if not of_trees:
        raise ValueError(NO_ROWS_LEFT_OUT)
    by_tree = xp.stack(of_trees)
    local = xp.reshape(local, (n_rows, n_features))
    local /= xp.where(counts > 0, counts, math.nan)[:, None]
    figures = bags.engine.leave((xp.mean(by_tree, axis=0), xp.std(by_tree, axis=0), local))
    return PermutationImportance(tuple(forest.schema.names), *figures)


class _Shuffle(NamedTuple):
    """One tree, the rows that it did not draw, and their donors."""

    number: int  # of the tree in the forest
    tree: Trees  # Its nodes, and all nodes in these fields, are counted from its own root.
    predictions: Array  # (nodes,) classes, or (nodes, targets)
    test_above: Array  # (nodes + 1,) from `_first_tests_above`
    rows: Array  # (rows left out,)
    leaves: Array  # (rows left out,) before any shuffle
    shuffled: Array  # (rows left out,) the rows in a random order
    rank: Array  # (rows left out,) each row's position in `shuffled`
    shifts: Array  # (features,) from a row's position to its donor's

    @classmethod
    def of(cls, bags: Bags, left_out: LeftOutRows, key: int) -> "_Shuffle":
        place = bags.engine.place
        tree = take_tree(bags.trees, left_out.tree)
        order, shifts = donors(key, left_out.rows, bags.X.shape[1])
        return cls(
            left_out.tree,
            tree,
            predictions=bags.predictions(tree.values),
            test_above=place.asarray(_first_tests_above(Skeleton.of(tree))),
            rows=left_out.rows,
            leaves=left_out.leaves - bags.trees.starts[left_out.tree : left_out.tree + 1],
            shuffled=left_out.rows[order],
            rank=scatter_add(order, place.arange(order.shape[0]), order.shape[0]),
            shifts=shifts,
        )


def donors(key: int, rows: Array, n_features: int) -> tuple[Array, Array]:
    """Return a random order of the rows, and a random shift for each feature.

    A row's donor lies that many places further along the order. That gives a permutation for each
    feature, in which every other row is an equally likely donor.
    """
    place = place_of(rows)
    seed = place.full(1, key, place.xp.int64)
    shifts = 1 + random_bits(seed, ~place.arange(n_features)) % max(1, rows.shape[0] - 1)
    return place.xp.argsort(random_bits(seed, rows), stable=True), shifts


def _add_rises(local: Array, bags: Bags, shuffle: _Shuffle) -> Array:
    """Add one tree's rises to the flat (rows, inputs) `local`, and return each input's sum."""
    engine = bags.engine
    xp = engine.place.xp
    n_features = bags.X.shape[1]
    test_bytes = _BYTES_PER_TEST + 32 * bags.targets.numbers.shape[0]
    row_bytes = test_bytes * (min(shuffle.tree.max_depth, n_features) + 1)
    most_rows = engine.memory_limit // (engine.n_threads * row_bytes)
    adding = threading.Lock()

    def of_piece(piece: slice) -> Array:
        found = []
        for span in spans(piece.stop - piece.start, most_rows):
            part = slice(piece.start + span.start, piece.start + span.stop)
            rows, features, rises = _rises(bags, shuffle, part)
            with adding:
                add_at_distinct(local, rows * n_features + features, rises)
            found.append((features, rises))
        features, rises = (xp.concat(field) for field in zip(*found, strict=True))
        return scatter_sum(features, rises, n_features)

    pieces = spans(shuffle.rows.shape[0], _ROWS_PER_PIECE[engine.place.is_host])
    return sum(thread_map(of_piece, pieces, engine.n_threads))


def _rises(bags: Bags, shuffle: _Shuffle, span: slice) -> tuple[Array, Array, Array]:
    """Return the rows and inputs for which a shuffle changes the error, and the changes.

    For each input on its path, a row is routed again from the first node that tests that input.
    """
    engine = bags.engine
    xp = engine.place.xp
    tree = shuffle.tree
    root = bags.trees.starts[shuffle.number : shuffle.number + 1]

    def errors(rows: Array, leaves: Array) -> Array:
        return bags.errors(rows, xp.take(shuffle.predictions, leaves, axis=0))

    leaves = shuffle.leaves[span]
    before = errors(shuffle.rows[span], leaves)
    at, nodes = _tests_on_paths(shuffle.test_above, leaves, min(tree.max_depth, bags.X.shape[1]))
    rows = shuffle.rows[span][at]
    features = xp.astype(tree.feature[nodes], xp.int64)
    donor_ranks = (shuffle.rank[span][at] + shuffle.shifts[features]) % shuffle.rows.shape[0]
    swapped = bags.X[shuffle.shuffled[donor_ranks], features]
    descent = Descent(rows, nodes + root, features, xp.astype(swapped, engine.place.widest_float))
    new_leaves = bags.descend(shuffle.number, descent) - root
    rises = errors(rows, new_leaves) - before[at]
    (changed,) = xp.nonzero(rises != 0)
    return rows[changed], features[changed], rises[changed]


def _tests_on_paths(test_above: Array, leaves: Array, most_tests: int) -> tuple[Array, Array]:
    """List the nodes on each leaf's path that are the first to test their input.

    Returns two arrays of equal length: positions in `leaves`, and those nodes.
    """
    xp = namespace(leaves)
    tests = [test_above[leaves]]
    for _ in range(most_tests - 1):
        tests.append(test_above[tests[-1]])
    nodes = xp.reshape(xp.stack(tests, axis=1), (-1,))
    (cells,) = xp.nonzero(nodes >= 0)
    return cells // len(tests), nodes[cells]


def _first_tests_above(tree: Skeleton) -> np.ndarray:
    """Return each node's nearest ancestor that is the first on its path to test its input.

    The root has no such ancestor, and gets -1.
    """
    feature = tree.trees.feature
    is_first = np.ones(len(feature), bool)
    # All the splits climb together. Each stops at the root, or where its input is tested too.
    climbing = ancestors = tree.splits
    while len(climbing):
        goes_on = is_first[climbing] & (ancestors > 0)
        climbing = climbing[goes_on]
        ancestors = tree.parent[ancestors[goes_on]]
        is_first[climbing] = feature[ancestors] != feature[climbing]
    test_above = np.full(len(feature) + 1, -1)  # With one more entry, -1 leads to -1 again.
    for nodes in tree.splits_by_depth:
        left = tree.left[nodes]
        test_above[left] = test_above[left + 1] = np.where(
            is_first[nodes], nodes, test_above[nodes]
        )
    return test_above
