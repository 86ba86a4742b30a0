"""How much each tree's out-of-bag error rises when one input is shuffled among those rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, namespace, place_of, scatter_add
from .._arrays.hashing import random_bits
from .._arrays.scatter import add_at_distinct, scatter_sum
from .._engines.contract.trees.state import Descent
from .._model.report import Report
from .._runtime.threads import spans
from ..tree.fitted.nodes import take_tree
from ..tree.fitted.skeleton import Skeleton
from ..tree.growing.parameters import read_seed
from .model import FittedForest
from .out_of_bag import NONE_LEFT_OUT, Bags, LeftOut
from .sampling import tree_seeds

_BYTES_PER_TEST = 128
_MOST_ROWS_ON_HOST = 2048  # so that their tests stay in cache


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


class _Rises(NamedTuple):
    """One tree's changes in error, where there is one."""

    left_out: Array  # all the rows that the tree did not draw
    rows: Array
    features: Array
    amounts: Array


def donors(key: int, rows: Array, n_features: int) -> tuple[Array, Array]:
    """A random order of the rows, and for each feature how far along it a row takes its value.

    That is a permutation for each feature, in which every other row is an equally likely donor.
    """
    place = place_of(rows)
    seed = place.full(1, key, place.xp.int64)
    shifts = 1 + random_bits(seed, ~place.arange(n_features)) % max(1, rows.shape[0] - 1)
    return place.xp.argsort(random_bits(seed, rows), stable=True), shifts


def permutation_importance(forest: FittedForest, bags: Bags, seed: Any) -> PermutationImportance:
    seed = forest.seed if seed is None else read_seed(seed)
    keys = tree_seeds(~seed, len(bags.seeds))  # not the keys that grew the trees
    place = bags.engine.place
    n_rows, n_features = bags.X.shape
    xp = place.xp
    local = place.zeros(n_rows * n_features, place.widest_float)
    counts = place.zeros(n_rows, place.widest_float)
    of_trees = []
    rises = bags.each(lambda out: _rises(bags, out, keys[out.tree]))
    for left_out, rows, features, amounts in rises:
        if left_out.shape[0]:
            add_at_distinct(local, rows * n_features + features, amounts)
            add_at_distinct(counts, left_out, xp.ones_like(left_out, dtype=counts.dtype))
            of_trees.append(scatter_sum(features, amounts, n_features) / left_out.shape[0])
    if not of_trees:
        raise ValueError(NONE_LEFT_OUT)
    by_tree = xp.stack(of_trees)
    local = xp.reshape(local, (n_rows, n_features))
    local /= xp.where(counts > 0, counts, math.nan)[:, None]
    figures = bags.engine.leave((xp.mean(by_tree, axis=0), xp.std(by_tree, axis=0), local))
    return PermutationImportance(tuple(forest.schema.names), *figures)


def _rises(bags: Bags, out: LeftOut, key: int) -> _Rises:
    """A row is rerouted only for the inputs on its path, from the node that first tests each."""
    engine = bags.engine
    place = engine.place
    xp = place.xp
    n_rows = out.rows.shape[0]
    n_features = bags.X.shape[1]
    tree = take_tree(bags.trees, out.tree)
    root = bags.trees.starts[out.tree : out.tree + 1]  # `tree` counts its nodes from here
    leaves = out.leaves - root
    verdicts = bags.verdicts(tree.values)
    errors = bags.errors(out.rows, xp.take(verdicts, leaves, axis=0))
    order, shifts = donors(key, out.rows, n_features)
    shuffled = out.rows[order]
    rank = scatter_add(order, place.arange(n_rows), n_rows)  # of each row in `shuffled`
    above = place.asarray(_first_tests_above(Skeleton.of(tree)))

    none = place.zeros(0, xp.int64)
    found = [(none, none, place.zeros(0, place.widest_float))]
    most = engine.memory_limit // (_BYTES_PER_TEST * engine.n_threads * (tree.max_depth + 1))
    for span in spans(n_rows, min(most, _MOST_ROWS_ON_HOST) if place.is_host else most):
        at, nodes = _tests_on_paths(above, leaves[span], min(tree.max_depth, n_features))
        at += span.start
        rows = out.rows[at]
        features = xp.astype(tree.feature[nodes], xp.int64)
        donor_rows = shuffled[(rank[at] + shifts[features]) % n_rows]
        swapped = place.asarray(bags.X[donor_rows, features], place.widest_float)
        descent = Descent(rows, nodes + root, features, swapped)
        new_leaves = engine.trees.descend(engine, bags.routes, out.tree, bags.X, descent) - root
        rises = bags.errors(rows, xp.take(verdicts, new_leaves, axis=0)) - errors[at]
        (changed,) = xp.nonzero(rises != 0)
        found.append((rows[changed], features[changed], rises[changed]))
    return _Rises(out.rows, *(xp.concat(field) for field in zip(*found, strict=True)))


def _tests_on_paths(above: Array, leaves: Array, most_tests: int) -> tuple[Array, Array]:
    """Pairs of a position in `leaves` and a node on its path that is the first to test an input."""
    xp = namespace(leaves)
    tests = [above[leaves]]
    for _ in range(most_tests - 1):
        tests.append(above[tests[-1]])
    nodes = xp.reshape(xp.stack(tests, axis=1), (-1,))
    (cells,) = xp.nonzero(nodes >= 0)
    return cells // len(tests), nodes[cells]


def _first_tests_above(tree: Skeleton) -> np.ndarray:
    """For each node, the nearest ancestor whose input no higher node tests; -1 for the root."""
    feature = tree.trees.feature
    is_first = np.ones(len(feature), bool)
    # All the splits climb together. Each stops at the root, or where its input is tested too.
    climbing = ancestors = tree.splits
    while len(climbing):
        goes_on = is_first[climbing] & (ancestors > 0)
        climbing = climbing[goes_on]
        ancestors = tree.parent[ancestors[goes_on]]
        is_first[climbing] = feature[ancestors] != feature[climbing]
    above = np.full(len(feature) + 1, -1)  # With one more entry, -1 leads to -1 again.
    for nodes in tree.splits_by_depth:
        left = tree.left[nodes]
        above[left] = above[left + 1] = np.where(is_first[nodes], nodes, above[nodes])
    return above
