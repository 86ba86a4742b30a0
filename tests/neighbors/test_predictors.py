"""Radii, graphs, weights, local planes and the choice of k."""

import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster, neighbors

import agnostic_dm as adm


@pytest.mark.parametrize("radius", [0, 1, 2.5, np.inf])
@pytest.mark.parametrize("against_self", [False, True])
def test_radius(backend, engine, radius, against_self):
    points = np.random.default_rng(0).integers(0, 7, (330, 2))
    X, Y = points[:9], points[9:]
    model = adm.NearestNeighbors(radius=radius).fit(backend.asarray(Y))
    matrix, queries = (cdist(Y, Y), None) if against_self else (cdist(X, Y), backend.asarray(X))
    inside = (
        (matrix <= radius) & ~np.eye(*matrix.shape, dtype=bool)
        if against_self
        else matrix <= radius
    )
    distances, indices = model.radius_neighbors(queries, sort_results=True)
    by_index = model.radius_neighbors(queries, return_distance=False)
    for row in range(9):
        (expected,) = np.nonzero(inside[row])
        assert_array_equal(backend.numpy(by_index[row]), expected)
        expected = expected[np.argsort(matrix[row, expected], kind="stable")]
        assert_array_equal(backend.numpy(indices[row]), expected)
        assert_allclose(backend.numpy(distances[row]), matrix[row, expected])
    assert_array_equal(model.radius_neighbors_graph(queries).toarray(), inside)


def test_scikit_learn_takes_the_graphs(backend):
    X = np.random.default_rng(0).normal(size=(80, 2))
    ours, theirs = (
        adm.NearestNeighbors().fit(backend.asarray(X)),
        neighbors.NearestNeighbors().fit(X),
    )
    for mode in ("connectivity", "distance"):
        assert_allclose(*(model.kneighbors_graph(mode=mode).toarray() for model in (ours, theirs)))
    graph = ours.radius_neighbors_graph(backend.asarray(X), 0.4, "distance", sort_results=True)
    labels = cluster.DBSCAN(0.4, metric="precomputed").fit_predict(graph)
    assert_array_equal(labels, cluster.DBSCAN(0.4).fit_predict(X))


def test_sample_weights_and_a_weight_function(backend, engine):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(40, 2)), rng.normal(size=(40, 2)), rng.integers(0, 3, 40)
    matrix = np.where((weights > 0) & ~np.eye(40, dtype=bool), cdist(X, X), np.inf)
    nearest = np.argsort(matrix)[:, :4]
    votes = weights[nearest] / (1 + np.sort(matrix)[:, :4])
    votes /= votes.sum(axis=1, keepdims=True)
    options, rows = {"weights": lambda distances: 1 / (1 + distances)}, backend.asarray(X)
    model = adm.KNeighborsRegressor(4, **options).fit(rows, y, weights)
    assert_allclose(backend.numpy(model.predict(None)), np.einsum("nk,nkt->nt", votes, y[nearest]))
    assert_array_equal(backend.numpy(model.kneighbors()[1]), nearest)
    shares = (
        adm.KNeighborsClassifier(4, **options).fit(rows, y[:, 0] > 0, weights).predict_proba(None)
    )
    assert_allclose(backend.numpy(shares)[:, 1], np.sum(votes * (y[nearest, 0] > 0), axis=1))


@pytest.mark.parametrize("function", [lambda d: -d, lambda d: 0 * d, lambda d: d[:, 0]])
def test_a_bad_weight_function(function):
    with pytest.raises(ValueError, match="weights"):
        adm.KNeighborsRegressor(2, weights=function).fit(np.eye(3), [1, 2, 3]).predict(None)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_plane_recovers_a_linear_target_at_the_corners(backend, engine, weights):
    X, slopes = np.random.default_rng(0).random((200, 3)), np.array([[1, 0], [-2, 5], [3, 1.0]])
    corners = np.array(list(itertools.product([0.0, 1.0], repeat=3)))
    model = adm.KNeighborsRegressor(10, degree=1, weights=weights).fit(
        backend.asarray(X), X @ slopes + 7
    )
    assert_allclose(
        backend.numpy(model.predict(backend.asarray(corners))), corners @ slopes + 7, rtol=1e-12
    )


@pytest.mark.parametrize("blur", [0, 1e-12, 1e-5])
@pytest.mark.parametrize("direction", [[1, 0, 0, 0], [1, 2, -1, 1]])
@pytest.mark.parametrize("k", [1, 3, 12])
def test_a_plane_is_stable_on_collinear_neighbours(backend, blur, direction, k):
    rng = np.random.default_rng(0)
    along = np.linspace(0, 1, 40)
    X, y = (
        np.outer(along, direction) + blur * rng.normal(size=(40, 4)),
        along + rng.normal(0, 0.01, 40),
    )
    model = adm.KNeighborsRegressor(k, degree=1).fit(backend.asarray(X), y)
    off_the_line = backend.asarray(X + 0.1 * np.array([0, 0, 1, 1]))
    assert_allclose(backend.numpy(model.predict(off_the_line)), along, atol=0.05)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("KNeighborsClassifier", {}),
        ("KNeighborsClassifier", {"weights": "distance", "p": 1}),
        ("KNeighborsRegressor", {"weights": lambda d: 1 + d[:, -1:] - d}),
        ("KNeighborsRegressor", {"degree": 1}),
    ],
)
def test_the_chosen_k_is_that_of_a_naive_loop(backend, engine, name, options):
    rng = np.random.default_rng(0)
    X, weights, candidates = rng.integers(0, 9, (24, 2)), rng.integers(0, 4, 24), [7, 1, 4]
    y = X[:, 0] + rng.integers(0, 4, 24)
    y, scores = y // 5 if "Class" in name else y, {}
    for k in sorted(candidates):
        model, kept = getattr(adm, name)(k, **options), ~np.eye(24, dtype=bool)
        left_out = [model.fit(X[m], y[m], weights[m]).predict(X[~m])[0] for m in kept]
        merits = left_out == y if "Class" in name else -((left_out - y) ** 2)
        scores[k] = np.average(merits, weights=weights)
    model = getattr(adm, name + "CV")(candidates, **options).fit(backend.asarray(X), y, weights)
    assert_allclose(backend.numpy(model.curve_.score), np.abs(list(scores.values())))
    assert model.n_neighbors_ == max(scores, key=lambda k: (scores[k], k))
    expected = getattr(adm, name)(model.n_neighbors_, **options).fit(X, y, weights).predict(X)
    assert_allclose(backend.numpy(model.predict(backend.asarray(X))), expected, atol=1e-12)


def test_ties_go_to_the_larger_k_and_a_failed_fit_changes_nothing():
    X = np.arange(12.0)[:, None]
    model = adm.KNeighborsRegressorCV().fit(X, np.full(12, 3.0))
    assert model.n_neighbors_ == 11
    line = adm.plot.neighbors_curve(model, ax=Figure().subplots()).lines[0]
    assert line.get_xydata().tolist() == [[k, 0] for k in range(1, 12)]
    with pytest.raises(ValueError, match="n_neighbors = 9 is too many"):
        model.set_params(n_neighbors=[9]).fit(X[:5], np.zeros(5))
    assert model.predict(X[:1]) == 3
    with pytest.raises(ValueError, match="a list of integers"):
        adm.KNeighborsClassifierCV(5).fit(X, X[:, 0])


def test_scratch_does_not_grow_with_the_queries(engine):
    rng = np.random.default_rng(0)
    model = adm.KNeighborsRegressor(8).fit(rng.random((20, 2)), rng.random(20))
    model.predict(None)
    scratch = []
    for queries in (rng.random((4_000, 2)), rng.random((40_000, 2))):
        with adm.config_context(memory_limit=2**21, n_threads=1):
            tracemalloc.start()
            predicted = model.predict(queries)
            scratch.append(tracemalloc.get_traced_memory()[1] - predicted.nbytes)
            tracemalloc.stop()
    assert scratch[1] < 1.2 * scratch[0] < 2**22


def test_the_textbook(backend, data_dir):
    book = json.loads((data_dir / "esl" / "expected.json").read_text())

    def read(name, target):
        table = pd.read_csv(data_dir / "esl" / name)
        return table.drop(columns=target).to_numpy(float), table[target].to_numpy()

    def predict(k, train, X):
        model = adm.KNeighborsClassifier(k).fit(backend.asarray(train[0]), train[1])
        return backend.numpy(model.predict(backend.asarray(X)))

    mixture, grid = read("mixture.csv", "y"), pd.read_csv(data_dir / "esl" / "mixture_grid.csv")
    for k, expected in book["mixture"]["computed_only"]["knn"].items():
        ones = predict(int(k), mixture, grid.iloc[:, :2].to_numpy())
        test_error = grid["marginal"] @ np.where(ones, 1 - grid["prob"], grid["prob"])
        train_error = np.mean(predict(int(k), mixture, mixture[0]) != mixture[1])
        assert [train_error, test_error, ones.sum()] == pytest.approx(list(expected.values()))

    train, test = read("vowel_train.csv", "y"), read("vowel_test.csv", "y")
    correct = book["vowel"]["nearest_neighbour_test_correct_of_462"]["book"]
    assert np.sum(predict(1, train, test[0]) == test[1]) == correct

    train, test = read("zip_train.csv.gz", "digit"), read("zip_test.csv.gz", "digit")
    expected = book["zip"]["computed_only"]
    assert np.sum(predict(1, train, test[0]) != test[1]) == expected["knn1_test_errors_of_2007"]
    pair = [(X[np.isin(y, [2, 3])], y[np.isin(y, [2, 3])]) for X, y in (train, test)]
    for k in (1, 3, 5, 7, 15):
        errors = [np.sum(predict(k, pair[0], X) != y) for X, y in pair]
        assert errors == expected["exercise_2_8_train_and_test_error_counts"][f"knn{k}"]
