"""Data, and ways to compare fitted trees."""

import numpy as np

from agnostic_dm._arrays import to_numpy
from agnostic_dm._trees.fitted.nodes import PER_NODE


def one_decimal_table(seed, n_rows=200, n_features=5, missing=0.0):
    """Inputs and a numeric target with one decimal, so that ties and near-ties abound."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)).round(1)
    y = (X[:, 0] - X[:, -1] ** 2 + rng.normal(size=n_rows)).round(1)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def classes_of(y, n_classes):
    return np.searchsorted(np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1]), y)


def assert_same_trees(actual, expected):
    """Bit for bit, except for an impurity, whose logarithm may be an ulp off."""
    for name in (*PER_NODE, "category_keys", "starts"):
        ours, theirs = (to_numpy(getattr(m._fitted.trees, name)) for m in (actual, expected))
        if name == "impurity":
            np.testing.assert_allclose(ours, theirs, rtol=1e-13, err_msg=name)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=name)


def mixed_table(seed, n_rows=200, missing=0.1):
    """Two numeric inputs, then nominal ones of 3, 7 and 20 levels, and a target that needs all."""
    rng = np.random.default_rng(seed)
    X, y = one_decimal_table(seed, n_rows, 2)
    for n_levels in (3, 7, 20):
        codes = rng.integers(n_levels, size=n_rows)
        X, y = np.c_[X, codes], y + rng.normal(size=n_levels).round(1)[codes]
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def rows_of_nodes(tree, leaves):
    """(nodes, rows): which rows pass each node, from the NumPy array of their leaves."""
    left = to_numpy(tree.children_left)
    passes = leaves == np.arange(len(left))[:, None]
    for node in np.flatnonzero(left >= 0)[::-1]:
        passes[node] = passes[left[node]] | passes[left[node] + 1]
    return passes
