"""How much each tree's out-of-bag error rises when one input is shuffled among those rows."""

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
from .out_of_bag import NONE_LEFT_OUT, Bags, LeftOut
from .sampling import tree_seeds

_BYTES_PER_TEST = 128
# Rises are added up so many rows at a time, whatever the memory limit. On the host, their tests
# then stay in cache.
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
        spreads = {
            name: to_numpy(getattr(self, name))[order]
            for name in ("importances_mean", "importances_std")
        }
        return {"feature": [self.feature[index] for index in order]} | spreads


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
    what = f"the importances of {n_features:,} inputs for {n_rows:,} rows"
    require_memory(place, 8 * n_rows * n_features, what, "Fit on fewer rows or columns")
    local = place.zeros(n_rows * n_features, place.widest_float)
    counts = place.zeros(n_rows, place.widest_float)
    of_trees = []
    for whole in bags.blocks(row_bytes=0):  # A shuffle needs all of a tree's rows.
        for shuffle in bags.each(whole, lambda out: _Shuffle.of(bags, out, keys[out.tree])):
            if n_left_out := shuffle.rows.shape[0]:
                add_at_distinct(counts, shuffle.rows, place.full(n_left_out, 1.0, counts.dtype))
                of_trees.append(_add_rises(local, bags, shuffle) / n_left_out)
    if not of_trees:
        raise ValueError(NONE_LEFT_OUT)
    by_tree = xp.stack(of_trees)
    local = xp.reshape(local, (n_rows, n_features))
    local /= xp.where(counts > 0, counts, math.nan)[:, None]
    figures = bags.engine.leave((xp.mean(by_tree, axis=0), xp.std(by_tree, axis=0), local))
    return PermutationImportance(tuple(forest.schema.names), *figures)


class _Shuffle(NamedTuple):
    """One tree, and the rows that it did not draw."""

    number: int
    tree: Trees  # whose nodes count from its own root, as they do below
    verdicts: Array  # by node
    above: Array  # by node, as `_first_tests_above` gives it
    rows: Array
    leaves: Array
    shuffled: Array  # the rows, in a random order
    rank: Array  # of each row in `shuffled`
    shifts: Array  # by feature, as `donors` gives them

    @classmethod
    def of(cls, bags: Bags, out: LeftOut, key: int) -> "_Shuffle":
        place = bags.engine.place
        tree = take_tree(bags.trees, out.tree)
        order, shifts = donors(key, out.rows, bags.X.shape[1])
        return cls(
            out.tree,
            tree,
            verdicts=bags.verdicts(tree.values),
            above=place.asarray(_first_tests_above(Skeleton.of(tree))),
            rows=out.rows,
            leaves=out.leaves - bags.trees.starts[out.tree : out.tree + 1],
            shuffled=out.rows[order],
            rank=scatter_add(order, place.arange(order.shape[0]), order.shape[0]),
            shifts=shifts,
        )


def _add_rises(local: Array, bags: Bags, shuffle: _Shuffle) -> Array:
    """Adds one tree's rises to `local`, and returns their sum for each input."""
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
    """The rows and inputs for which the error changes, and by how much.

    A row is rerouted only for the inputs on its path, from the node that first tests each.
    """
    engine = bags.engine
    xp = engine.place.xp
    tree = shuffle.tree
    root = bags.trees.starts[shuffle.number : shuffle.number + 1]

    def errors(rows: Array, leaves: Array) -> Array:
        return bags.errors(rows, xp.take(shuffle.verdicts, leaves, axis=0))

    leaves = shuffle.leaves[span]
    before = errors(shuffle.rows[span], leaves)
    at, nodes = _tests_on_paths(shuffle.above, leaves, min(tree.max_depth, bags.X.shape[1]))
    rows = shuffle.rows[span][at]
    features = xp.astype(tree.feature[nodes], xp.int64)
    donor_ranks = (shuffle.rank[span][at] + shuffle.shifts[features]) % shuffle.rows.shape[0]
    swapped = bags.X[shuffle.shuffled[donor_ranks], features]
    descent = Descent(rows, nodes + root, features, xp.astype(swapped, engine.place.widest_float))
    new_leaves = bags.descend(shuffle.number, descent) - root
    rises = errors(rows, new_leaves) - before[at]
    (changed,) = xp.nonzero(rises != 0)
    return rows[changed], features[changed], rises[changed]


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
