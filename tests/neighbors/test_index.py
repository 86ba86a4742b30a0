"""`algorithm` decides when a tree is built, and no result."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import neighbors as theirs
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import agnostic_dm as adm
from agnostic_dm._neighbors.search import kd_tree

from ..files.models import SAVED
from ..optional import da
from .oracle import brute_force
from .test_kd_tree import points

pytestmark = pytest.mark.long

ALGORITHMS = ["auto", "brute", "kd_tree", "ball_tree"]
X = points("plain")
Y = X[:, 0] + np.sin(3 * X[:, 1])
QUERIES = np.random.default_rng(1).normal(size=(20, 2))


@pytest.fixture
def trees(monkeypatch):
    """Those that are built."""
    built, build = [], kd_tree.KdTree.build
    monkeypatch.setattr(kd_tree.KdTree, "build", lambda *a: built.append(build(*a)) or built[-1])
    return built


def one_by_one(model, queries=QUERIES):
    return np.concatenate([model.kneighbors(query[None])[1] for query in queries])


@pytest.mark.parametrize(
    ("metric", "n_features"), [("cosine", 2), ("gower", 2), ("precomputed", 20), ("l2", 20)]
)
def test_a_named_tree_is_left_out_where_none_can_serve(trees, metric, n_features):
    rows = np.random.default_rng(0).random((20, n_features))
    queries = rows[:3].copy()
    expected = adm.NearestNeighbors(metric=metric).fit(rows).kneighbors(queries)
    model = adm.NearestNeighbors(metric=metric, algorithm="ball_tree").fit(rows)
    rows[:] = 1
    assert_equal(model.kneighbors(queries), expected)
    assert not trees


@pytest.mark.parametrize(
    ("kind", "p"),
    [(kind, 2) for kind in ("grid", "integers", "copies", "huge", "tiny", "outlier")]
    + [("grid", 1), ("grid", np.inf), ("grid", 3), ("tiny", 8), ("plain", 1.5)],
)
def test_a_kept_tree_finds_what_a_sweep_finds(trees, kind, p):
    rows = points(kind)
    weights = np.arange(len(rows)) % 7
    brute, tree = (
        adm.KNeighborsRegressor(p=p, algorithm=name, leaf_size=3).fit(rows, rows[:, 0], weights)
        for name in ("brute", "kd_tree")
    )
    narrow = QUERIES.astype(np.float32)
    for queries in rows[:1], rows[:40], narrow, QUERIES * 1e12, QUERIES * 1e305, QUERIES * 1e-305:
        assert_equal(tree.kneighbors(queries), brute.kneighbors(queries))
    assert len(trees) == 1
    assert_equal(tree.kneighbors(), brute.kneighbors())
    assert_equal(tree.kneighbors(rows[:2], 2000), brute.kneighbors(rows[:2], 2000))


def test_a_named_tree_is_built_in_fit_and_answers(trees, monkeypatch):
    model = adm.KNeighborsRegressorCV([1, 5], algorithm="kd_tree", leaf_size=7).fit(X, Y)
    assert [built.tree.leafsize for built in trees] == [7]
    monkeypatch.setattr("agnostic_dm._engines.numba.neighbors.nearest", None)
    assert_array_equal(one_by_one(model), brute_force(QUERIES, X, model.n_neighbors_)[1])
    assert len(trees) == 1


@pytest.mark.parametrize("store", [np.asarray, da.from_array])
def test_brute_builds_no_tree(trees, store):
    model = adm.NearestNeighbors(algorithm="brute").fit(store(X))
    assert_array_equal(model.kneighbors(X)[1], model.kneighbors(X)[1])
    assert not trees


def test_auto_builds_one_tree_in_fit_where_it_pays(backend, trees):
    queries = backend.asarray(QUERIES)
    if backend.name not in ("numpy", "torch", "jax"):
        pytest.skip("the tree serves host memory alone")
    adm.NearestNeighbors().fit(backend.asarray(X[:100]))
    assert not trees
    model = adm.NearestNeighbors().fit(backend.asarray(X))
    assert len(trees) == 1
    assert_array_equal(one_by_one(model, queries), brute_force(QUERIES, X, 5)[1])
    assert len(trees) == 1


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
def test_a_tree_is_kept_only_of_the_models_own_rows(trees, tmp_path, algorithm):
    model = adm.NearestNeighbors(algorithm=algorithm, copy_X=False).fit(X)
    one_by_one(model)
    assert not trees
    adm.save(model, tmp_path / "model")
    for other in adm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model.to(X):
        assert_array_equal(one_by_one(other), brute_force(QUERIES, X, 5)[1])
    assert len(trees) == 3


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
def test_threads_share_a_model(algorithm):
    model = pickle.loads(pickle.dumps(adm.NearestNeighbors(algorithm=algorithm).fit(X)))
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(one_by_one, [model] * 4):
            assert_array_equal(found, brute_force(QUERIES, X, 5)[1])


def test_copies_of_a_model_build_their_tree_again(trees, tmp_path):
    model = adm.NearestNeighbors(algorithm="kd_tree", leaf_size=np.int64(9)).fit(X)
    adm.save(model, tmp_path / "model")
    loaded, unpickled = adm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for other in loaded, unpickled, model.to("numpy"), clone(model).fit(X):
        assert other.get_params() == model.get_params()
        assert_array_equal(one_by_one(other, QUERIES[:2]), brute_force(QUERIES[:2], X, 5)[1])
    assert [built.tree.leafsize for built in trees] == [9] * 5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_old_pickle_has_the_defaults():
    model = pickle.loads((SAVED / "version-1" / "past" / "vote-frame.pickle").read_bytes())
    cloned = clone(model)
    assert (cloned.algorithm, cloned.leaf_size, cloned.copy_X) == ("auto", 30, True)


def test_dask_rows_and_dask_queries():
    model, expected = adm.NearestNeighbors(algorithm="kd_tree"), brute_force(QUERIES, X, 5)[1]
    assert_array_equal(model.fit(X).kneighbors(da.from_array(QUERIES, (7, 2)))[1], expected)
    assert_array_equal(model.fit(da.from_array(X, (900, 2))).kneighbors(QUERIES)[1], expected)


def test_a_grid_scores_as_in_scikit_learn():
    grid = {"algorithm": ALGORITHMS, "leaf_size": [1, 10**6]}
    ours, expected = (
        GridSearchCV(module.KNeighborsRegressor(), grid, cv=2, error_score="raise")
        .fit(X[:600], Y[:600])
        .cv_results_["mean_test_score"]
        for module in (adm, theirs)
    )
    assert len(set(ours)) == 1
    assert_allclose(ours, expected)


def test_a_radius_search_is_scikit_learns():
    ours, expected = (
        module.NearestNeighbors(algorithm="kd_tree").fit(X).radius_neighbors_graph(QUERIES, 0.3)
        for module in (adm, theirs)
    )
    assert (ours != expected).nnz == 0


@pytest.mark.parametrize("store", [np.asarray, da.from_array])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("algorithm", "tree"),
        ("algorithm", None),
        ("leaf_size", 0),
        ("leaf_size", 2.5),
        ("copy_X", "no"),
    ],
)
def test_bad_values_are_named(store, name, value):
    with pytest.raises(ValueError, match=name):
        adm.NearestNeighbors(**{name: value}).fit(store(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("unit", [1e-42, 1e-22, 0.1, 1e19, 3e37])
def test_a_few_queries_are_exact_where_float32_sums_are_not(backend, engine, dtype, unit):
    rows = (np.random.default_rng(0).integers(-3, 4, (300, 37)) * unit).astype(np.float32)
    indices = brute_force(rows[:2], rows[2:], 40)[1]
    found = adm.knn(backend.asarray(rows[:2].astype(dtype)), backend.asarray(rows[2:]), k=40)
    assert_array_equal(backend.numpy(found[1]), indices)
