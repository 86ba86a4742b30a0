"""Candidates from the k-d tree give exactly the lists of a sweep over all rows."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import agnostic_dm as adm
from agnostic_dm._neighbors.model import queries
from agnostic_dm._neighbors.search import blocks, kd_tree


@pytest.fixture
def builds(backend, monkeypatch):
    if backend.name != "numpy":
        pytest.skip("the tree serves host memory alone")
    calls, build = [], kd_tree.KdTree.build
    monkeypatch.setattr(kd_tree.KdTree, "build", lambda *a: calls.append(1) or build(*a))
    return calls


def points(kind):
    X = np.random.default_rng(0).normal(size=(2500, 2))
    copies = np.where(np.arange(2500)[:, None] % 3, X, 0.5)
    return {
        "plain": X,
        "grid": X.round(1),
        "integers": (X * 3).astype(np.int8),
        "copies": copies.astype(np.float32),
        "huge": X * 1e300,
        "tiny": X * 1e-300,
        "outlier": np.r_[X, [[1e200, 0]]],
    }[kind]


@pytest.mark.parametrize(
    ("kind", "p"),
    [(kind, 2) for kind in ("plain", "grid", "integers", "copies", "huge", "tiny", "outlier")]
    + [("grid", 1), ("grid", np.inf), ("grid", 3), ("plain", 1.5)],
)
def test_same_as_a_sweep(builds, monkeypatch, kind, p):
    X = points(kind)
    found = adm.knn(X, k=4, metric="minkowski", p=p)
    assert len(builds) == 1
    monkeypatch.setattr(blocks, "is_worth_building", lambda *_: False)
    np.testing.assert_equal(found, adm.knn(X, k=4, metric="minkowski", p=p))


def test_blocks_of_queries_share_one_tree(builds, monkeypatch):
    monkeypatch.setattr(queries, "_MAX_QUERIES", 1100)
    X = points("plain").astype(np.float32)
    indices = adm.NearestNeighbors().fit(X).kneighbors(X + 1)[1]
    np.testing.assert_array_equal(indices, np.argsort(cdist(X + 1, X))[:, :5])
    assert len(builds) == 1


def test_cpu_tensors_take_the_tree_too(backend, torch, monkeypatch):
    if backend.name != "torch":
        pytest.skip("the tree serves host memory alone")
    X, served, find = points("plain"), [], kd_tree.KdTree.search
    monkeypatch.setattr(kd_tree.KdTree, "search", lambda *a: served.append(1) or find(*a))
    with adm.config_context(engine="numba"):
        indices = adm.knn(backend.asarray(X), k=4)[1]
    assert served
    np.testing.assert_array_equal(backend.numpy(indices), np.argsort(cdist(X, X))[:, 1:5])
