"""Data, and ways to compare fitted trees."""

import numpy as np

from agnostic_dm._arrays import to_numpy
from agnostic_dm.tree.nodes import PER_NODE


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
    for name in (*PER_NODE, "_levels", "_starts"):
        ours, theirs = (to_numpy(getattr(model._trees, name)) for model in (actual, expected))
        if name == "impurity":
            np.testing.assert_allclose(ours, theirs, rtol=1e-13, err_msg=name)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=name)
