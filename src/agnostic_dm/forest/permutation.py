"""How much each tree's out-of-bag error rises when one input is shuffled among those rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, namespace, place_of
from .._arrays.hashing import random_bits
from .._arrays.scatter import add_at_distinct, scatter_sum
from .._engines.trees.state import Swap
from .._report import Report
from ..tree.nodes import take_tree
from ..tree.skeleton import Skeleton
from .out_of_bag import Bags, LeftOut


@dataclass(frozen=True, eq=False, repr=False)
class PermutationImportance(Report):
    """The rise in misclassification or squared error when an input is shuffled.

    Attributes
    ----------
    feature : tuple of str
    importances_mean, importances_std : (inputs,)
        Over the trees.
    local : (rows, inputs)
        The mean rise in each training row's own error; NaN for a row that is in every bag.
    """

    feature: tuple[str, ...]
    importances_mean: Array
    importances_std: Array
    local: Array

    def _columns(self) -> dict[str, Any]:
        return {name: values for name, values in vars(self).items() if name != "local"}


class _Rises(NamedTuple):
    """One tree's changes in error, where there is one."""

    left_out: Array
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


def permutation_importance(bags: Bags, names: list[str], keys: list[int]) -> PermutationImportance:
    place, (n_rows, n_features) = bags.engine.place, bags.X.shape
    xp, wide = place.xp, place.widest_float
    local, counts, of_trees = place.zeros(n_rows * n_features, wide), place.zeros(n_rows, wide), []
    for left_out, rows, features, amounts in bags.each(
        lambda out: _rises(bags, out, keys[out.tree])
    ):
        if left_out.shape[0]:
            add_at_distinct(local, rows * n_features + features, amounts)
            add_at_distinct(counts, left_out, xp.ones_like(left_out, dtype=wide))
            of_trees.append(scatter_sum(features, amounts, n_features) / left_out.shape[0])
    if not of_trees:
        raise ValueError("Every tree drew every row. Grow more trees, or lower max_samples.")
    by_tree = xp.stack(of_trees)
    local = xp.reshape(local, (n_rows, n_features))
    local /= xp.where(counts > 0, counts, math.nan)[:, None]
    return PermutationImportance(
        tuple(names), xp.mean(by_tree, axis=0), xp.std(by_tree, axis=0), local
    )


def _rises(bags: Bags, out: LeftOut, key: int) -> _Rises:
    """A row is rerouted only for the inputs on its path, from the node that first tests each."""
    engine, n_rows = bags.engine, out.rows.shape[0]
    place, xp = engine.place, engine.place.xp
    order, shifts = donors(key, out.rows, bags.X.shape[1])
    rank, root = xp.argsort(order), bags.trees._starts[out.tree : out.tree + 1]
    above = place.asarray(_first_tests_above(Skeleton.of(take_tree(bags.trees, out.tree))))
    none = place.zeros(0, xp.int64)
    found = [(none, none, place.zeros(0, place.widest_float))]
    at, nodes = place.arange(n_rows), above[out.leaves - root]
    while (live := xp.nonzero(nodes >= 0)[0]).shape[0]:
        at, nodes = at[live], nodes[live]
        rows, features = out.rows[at], xp.astype(bags.trees.feature[nodes + root], xp.int64)
        swap = Swap(features, out.rows[order[(rank[at] + shifts[features]) % n_rows]])
        leaves = engine.primitives.descend(
            engine, bags.routes, out.tree, bags.X, rows, nodes + root, swap
        )
        (moved,) = xp.nonzero(leaves != out.leaves[at])
        rows = rows[moved]
        after, before = (
            _leaf_errors(bags, rows, v) for v in (leaves[moved], out.leaves[at[moved]])
        )
        (changed,) = xp.nonzero(after != before)
        found.append((rows[changed], features[moved[changed]], (after - before)[changed]))
        nodes = above[nodes]
    return _Rises(out.rows, *(xp.concat(field) for field in zip(*found, strict=True)))


def _leaf_errors(bags: Bags, rows: Array, leaves: Array) -> Array:
    return bags.errors(rows, namespace(rows).take(bags.values, leaves, axis=0))


def _first_tests_above(tree: Skeleton) -> np.ndarray:
    """For each node, the nearest ancestor whose input no higher node tests; -1 for the root."""
    feature, parent = tree.trees.feature, tree.parent
    is_first = np.ones(len(parent), bool)
    nodes = ancestors = tree.splits
    while len(nodes := nodes[(goes_on := is_first[nodes] & (ancestors > 0))]):
        ancestors = parent[ancestors[goes_on]]
        is_first[nodes] = feature[ancestors] != feature[nodes]
    above = np.full(len(parent), -1)
    for nodes in tree.splits_by_depth:
        left = tree.left[nodes]
        above[left] = above[left + 1] = np.where(is_first[nodes], nodes, above[nodes])
    return above
