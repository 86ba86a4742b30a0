"""Metrics with parameters, on the sphere, of ratios and of sets; softmax; several label columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn import metrics, neighbors

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from ..optional import da

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(7, 5)), RNG.normal(size=(60, 5))
W, V = RNG.random(5), np.cov(Y.T)
SETS = ["jaccard", "dice", "sokalsneath", "rogerstanimoto", "russellrao", "yule"]


def check(backend, A, B, expected, **options):
    given = backend.asarray(A), backend.asarray(B)
    assert_allclose(backend.numpy(adm.pairwise_distances(*given, **options)), expected, 1e-11)
    search = adm.NearestNeighbors(n_neighbors=4, **options).fit(given[1])
    for found in adm.knn(*given, k=4, **options), search.kneighbors(given[0]):
        distances, indices = map(backend.numpy, found)
        assert_allclose(distances, np.sort(expected)[:, :4], 1e-11)
        assert_allclose(distances, np.take_along_axis(expected, indices, 1), 1e-11)


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("euclidean", {"w": W}),
        ("cityblock", {"w": W}),
        ("minkowski", {"w": W, "p": 3}),
        ("seuclidean", {"V": W}),
        ("mahalanobis", {"VI": np.linalg.inv(V)}),
        ("correlation", {}),
        ("canberra", {}),
        ("braycurtis", {}),
    ],
)
def test_against_scipy(backend, engine, metric, parameters):
    expected = cdist(X, Y, metric, **parameters)
    check(backend, X, Y, expected, metric=metric, metric_params=parameters)


@pytest.mark.parametrize("metric", SETS)
def test_sets(backend, metric):
    check(backend, X * (X > 0), Y > 0, cdist(X > 0, Y > 0, metric), metric=metric)


@pytest.mark.parametrize("unit", [1, 1e300, 1e-300])
def test_nan_euclidean_and_ratios_in_any_unit(backend, unit):
    A, B = np.where(X > 1, np.nan, X), np.where(Y < -1.5, np.nan, Y)
    expected = np.nan_to_num(metrics.nan_euclidean_distances(A, B), nan=np.inf)
    check(backend, A * unit, B * unit, expected * unit, metric="nan_euclidean")
    check(backend, X * unit, Y * unit, cdist(X, Y, "braycurtis"), metric="braycurtis")


def test_haversine(backend, engine):
    A, B = X[:, :2] / 2, Y[:, :2] / 2
    check(backend, A, B, metrics.pairwise.haversine_distances(A, B), metric="haversine")


def test_mahalanobis_far_from_zero_and_in_mixed_units(backend):
    units, whole = 10.0 ** np.arange(-8, 12, 4), np.round(Y * 8)
    options = {"metric": "mahalanobis", "metric_params": {"V": V}}
    expected = cdist(whole[:3] + 1, whole, "mahalanobis", VI=np.linalg.inv(V))
    check(backend, whole[:3] + 1 + 2.0**45, whole + 2.0**45, expected, **options)
    options["metric_params"] = {"V": V * np.outer(units, units)}
    check(backend, (whole[:3] + 1) * units, whole * units, expected, **options)


@pytest.mark.parametrize(
    ("metric", "parameters", "message"),
    [
        ("cosine", {"w": W}, "takes nothing"),
        ("seuclidean", None, "takes 'V'"),
        ("seuclidean", {"V": 0 * W}, "above 0"),
        ("euclidean", {"w": W[:2]}, "must have shape"),
        ("mahalanobis", {"V": np.ones((5, 5))}, "not positive definite"),
        ("haversine", None, "2 dimensions"),
    ],
)
def test_bad_parameters(backend, metric, parameters, message):
    with pytest.raises(ValueError, match=message):
        adm.NearestNeighbors(metric=metric, metric_params=parameters).fit(backend.asarray(Y))


@pytest.mark.parametrize("metric", ["correlation", "haversine", "canberra", "nan_euclidean"])
def test_gradients(backend, metric):
    if backend.name != "torch":
        pytest.skip("needs --backend torch")
    import torch

    n = 2 if metric == "haversine" else 4
    given = [torch.tensor(points[:3, :n] / 2, requires_grad=True) for points in (X, Y)]
    assert torch.autograd.gradcheck(lambda a, b: adm.knn(a, b, k=2, metric=metric)[0], given)


@pytest.mark.parametrize(("metric", "sign"), [("cosine", -1), ("inner_product", 1)])
@pytest.mark.parametrize("temperature", [0.07, 1e-9])
def test_softmax(backend, metric, sign, temperature):
    model = adm.KNeighborsRegressor(metric=metric, weights="softmax", temperature=temperature)
    predicted = model.fit(backend.asarray(Y), Y[:, 0]).predict(backend.asarray(X))
    distances, indices = adm.knn(X, Y, k=5, metric=metric)
    expected = (softmax(sign * distances / temperature, axis=1) * Y[indices, 0]).sum(axis=1)
    assert_allclose(backend.numpy(predicted), expected)


@pytest.mark.parametrize("names", [np.array([7, -2, 3]), np.array(["b", "a", "c"])])
def test_several_columns_of_labels(backend, names):
    labels = names[np.c_[np.arange(60) % 3, Y[:, 0] > 0]]
    ours = adm.KNeighborsClassifier(weights="distance").fit(backend.asarray(Y), labels)
    theirs = neighbors.KNeighborsClassifier(weights="distance").fit(Y, labels)
    queries, expected = backend.asarray(X), theirs.predict(X)
    assert_array_equal(to_numpy(ours.predict(queries)), expected)
    for column, shares in enumerate(ours.predict_proba(queries)):
        assert_allclose(backend.numpy(shares), theirs.predict_proba(X)[column])
        assert_array_equal(to_numpy(ours.classes_[column]), theirs.classes_[column])
    assert ours.score(queries, labels[:7]) == pytest.approx((expected == labels[:7]).all(1).mean())


def test_a_radius_for_each_query(backend):
    radii = np.linspace(0, 4, 7)
    search = adm.NearestNeighbors().fit(backend.asarray(Y))
    graph = search.radius_neighbors_graph(backend.asarray(X), radii)
    assert_array_equal(graph.toarray(), cdist(X, Y) <= radii[:, None])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("last", [0, 1e-300, 5e-324])
def test_rows_of_zeros(backend, engine, metric, last):
    rows = np.zeros((400, 20))
    rows[-2, 0] = last
    distances, indices = adm.knn(
        backend.asarray(rows[:40]), backend.asarray(rows), k=3, metric=metric
    )
    assert_array_equal(backend.numpy(indices), [[0, 1, 2]] * 40)
    assert_array_equal(backend.numpy(distances), metric == "cosine")


def test_several_columns_of_labels_for_dask_queries():
    model = adm.KNeighborsClassifier().fit(Y, Y[:, :2] > 0)
    lazy = model.predict_proba(da.from_array(X, chunks=(3, -1)))
    assert_array_equal(da.compute(*lazy), model.predict_proba(X))


@pytest.mark.parametrize("p", [2, 3, None])
def test_the_power_may_be_among_the_parameters(p):
    model = adm.NearestNeighbors(n_neighbors=1, p=p, metric_params={"p": 3}).fit(Y)
    assert model.effective_metric_params_ == {"p": 3}
    assert_allclose(model.kneighbors(X)[0][:, 0], cdist(X, Y, "minkowski", p=3).min(axis=1))


def test_a_fitted_search_or_a_tree_stands_for_its_rows():
    searches = [adm.NearestNeighbors(p=1).fit(rows) for rows in (Y, csr_array(Y))]
    for holder in *searches, neighbors.KDTree(Y), neighbors.BallTree(Y):
        found = adm.NearestNeighbors(n_neighbors=1).fit(holder).kneighbors(X)[1]
        assert_array_equal(found[:, 0], cdist(X, Y).argmin(axis=1))
    with pytest.raises(ValueError, match="Pass the frame"):
        adm.NearestNeighbors().fit(adm.NearestNeighbors().fit(pd.DataFrame({"a": Y[:, 0]})))
