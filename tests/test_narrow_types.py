"""Types that a library can hold but not compute with give NumPy's answers all the same."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import agnostic_dm as adm

from .tree.helpers import assert_same_trees

RNG = np.random.default_rng(0)
COUNTS = RNG.integers(0, 50, (40, 3))
LABELS = (COUNTS[:, 0] > 20) + (COUNTS[:, 1] > 30) * 1


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_unsigned_integers(backend, engine, dtype):
    top = min(np.iinfo(dtype).max, 2**40)  # beyond the signed type of the same width
    hosts = [values.astype(dtype) for values in (top - COUNTS, top - LABELS, 1 + COUNTS[:, 2])]
    X, y, weights = map(backend.asarray, hosts)
    trees = [
        adm.DecisionTreeClassifier(max_depth=3, categorical_features=[2]).fit(*arrays)
        for arrays in ((X, y, weights), hosts)
    ]
    assert_same_trees(*trees)
    assert_array_equal(backend.numpy(trees[0].predict(X)), trees[1].predict(hosts[0]))
    assert trees[0].score(X, y, weights) == pytest.approx(trees[1].score(*hosts))
    assert adm.metrics.accuracy(y, y) == 1
    assert_array_equal(backend.numpy(adm.knn(X, k=3)[1]), adm.knn(hosts[0], k=3)[1])
    found = adm.lstsq(X, y, weights=weights, fit_intercept=True).solution
    expected = adm.lstsq(*hosts[:2], weights=hosts[2], fit_intercept=True).solution
    assert_allclose(backend.numpy(found), expected)


def test_values_beyond_int64_keep_their_sign(backend, engine):
    X = backend.asarray([[1], [2**63], [2**64 - 1]], np.uint64)
    assert backend.numpy(adm.knn(X[:1, :], X, k=3)[1]).tolist() == [[0, 1, 2]]


def test_float32_subnormals_stay_apart(backend, engine):
    host = ((COUNTS - 25) * 2.0**-149).astype(np.float32)
    host[:, 2] = COUNTS[:, 2] * 2.0**-125  # normal numbers among them
    X = backend.asarray(host)
    trees = [adm.DecisionTreeClassifier().fit(rows, LABELS) for rows in (X, host)]
    assert_same_trees(*trees)
    assert_array_equal(backend.numpy(trees[0].predict(X)), LABELS)
    assert_array_equal(backend.numpy(adm.knn(X, k=3)[1]), adm.knn(host, k=3)[1])
