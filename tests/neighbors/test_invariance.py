"""Units, rows without weight and the order of columns change no answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import agnostic_dm as adm

pytestmark = pytest.mark.usefixtures("engine")
quick = settings(max_examples=8)
seeds = st.integers(0, 2**16)
exponents = st.sampled_from([-1000, -600, -1, 40, 600, 1020])
each_weighting = pytest.mark.parametrize("weights", ["uniform", "distance"])
each_degree = pytest.mark.parametrize("degree", [0, 1])
LARGEST = np.finfo(float).max


def problem(seed=0):
    """Rows, targets, weights and queries, all between -2 and 2."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (36, 2))
    return X[:30], np.sin(X[:30]) / 2 + 1, rng.uniform(0.5, 2, 30), X[30:]


def predicted(backend, model, X, y, sample_weight, queries):
    model.fit(backend.asarray(X), y, sample_weight)
    return backend.numpy(model.predict(backend.asarray(queries)))


@each_weighting
@each_degree
@pytest.mark.parametrize(
    ("of_X", "of_y", "of_weights"),
    [(1e200, 1e-200, 1), (1e-200, 1e200, 1e-300), (8e307, 8e307, 8e307), (1e-300, 1e-300, 1e-310)],
)
def test_extreme_units(backend, weights, degree, of_X, of_y, of_weights):
    X, y, w, queries = problem()
    model = adm.KNeighborsRegressor(20, degree=degree, weights=weights)
    scaled = predicted(backend, model, X * of_X, y * of_y, w * of_weights, queries * of_X)
    assert_allclose(scaled / of_y, predicted(backend, model, X, y, w, queries), rtol=1e-12)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**1022])
@pytest.mark.parametrize(
    "options", [{"metric": "sqeuclidean"}, {"p": 1}, {"p": 3}, {"p": 0.25}, {"metric": "cosine"}]
)
def test_distance_weights_where_the_distances_leave_the_floats(backend, unit, options):
    X, y, w, queries = problem()
    model = adm.KNeighborsRegressor(30, weights="distance", **options)
    scaled = predicted(backend, model, X * unit, y, w, queries * unit)
    assert_allclose(scaled, predicted(backend, model, X, y, w, queries), rtol=1e-12)


@pytest.mark.parametrize("units", [(1e200, 1), (1, 1e-200), (1e200, 1e-200)])
def test_a_plane_through_all_rows_ignores_each_columns_unit(backend, units):
    X, y, w, queries = problem()
    model = adm.KNeighborsRegressor(30, degree=1)
    scaled = predicted(backend, model, X * units, y, w, queries * units)
    assert_allclose(scaled, predicted(backend, model, X, y, w, queries), rtol=1e-12)


def test_weights_far_apart(backend):
    X, y, w = [[0.0], [1.0], [2.0], [9.0]], [1.0, 3.0, 5.0, 7.0], [1e-200, 1e-200, 1e-200, 1e200]
    for weights in "uniform", lambda distances: 1e-200 + 0 * distances:
        model = adm.KNeighborsRegressor(2, weights=weights)
        assert predicted(backend, model, X, y, w, [[0.0]]) == 2


@each_weighting
@each_degree
@quick
@given(seed=seeds, of_y=st.tuples(exponents, exponents), of_weights=exponents)
def test_powers_of_two_on_targets_and_weights(backend, weights, degree, seed, of_y, of_weights):
    X, y, w, queries = problem(seed)
    model = adm.KNeighborsRegressor(8, degree=degree, weights=weights)
    scaled = predicted(backend, model, X, np.ldexp(y, of_y), np.ldexp(w, of_weights), queries)
    assert_array_equal(scaled, np.ldexp(predicted(backend, model, X, y, w, queries), of_y))


@quick
@given(seed=seeds, exponent=exponents)
def test_the_chosen_k_ignores_the_unit_of_the_targets(backend, seed, exponent):
    X, y, w, _ = problem(seed)
    plain, scaled = (
        adm.KNeighborsRegressorCV([1, 3, 25]).fit(backend.asarray(X), targets, w)
        for targets in (y, np.ldexp(y, exponent))
    )
    assert scaled.n_neighbors_ == plain.n_neighbors_ < 25
    with np.errstate(over="ignore"):
        expected = np.ldexp(backend.numpy(plain.curve_.score), 2 * exponent)
    assert_array_equal(backend.numpy(scaled.curve_.score), expected)


@pytest.mark.parametrize(
    ("query", "rows", "expected"),
    [
        ([1e40], [[0], [1]], [1e40, 1e40]),
        ([1e308, 1e308], [[0, 0], [1, 1]], [1e308, 1e308]),
        ([LARGEST], [[-LARGEST], [0], [LARGEST]], [1, 0.5, 0]),
        ([LARGEST], [[-LARGEST], [-LARGEST / 2]], [4, 3]),
        ([LARGEST, 0], [[-LARGEST, 0], [-LARGEST, 1]], [0, 0.5]),
        ([1e-323], [[0], [5e-324]], [2, 1]),
        ([1e300], [[0], [1e-300]], [np.inf, np.inf]),
    ],
)
def test_gower_at_the_ends_of_the_floats(backend, query, rows, expected):
    X, Y = backend.asarray([query], float), backend.asarray(rows, float)
    assert backend.numpy(adm.pairwise_distances(X, Y, metric="gower")).tolist() == [expected]
    model = adm.NearestNeighbors(n_neighbors=len(rows), metric="gower").fit(Y)
    for distances, indices in adm.knn(X, Y, k=len(rows), metric="gower"), model.kneighbors(X):
        assert backend.numpy(distances).tolist() == [sorted(expected)]
        assert_array_equal(backend.numpy(indices)[0], np.argsort(expected, stable=True))


@quick
@given(seed=seeds, exponent=exponents | st.just(1023))
def test_gower_ignores_a_columns_unit(backend, seed, exponent):
    X, _, _, queries = problem(seed)
    X[::4, 0] = X[::5, 1] = np.nan
    plain, scaled = (
        adm.knn(*(backend.asarray(np.ldexp(v, [e, 0])) for v in (queries, X)), k=9, metric="gower")
        for e in (0, exponent)
    )
    for ours, theirs in zip(scaled, plain, strict=True):
        assert_array_equal(backend.numpy(ours), backend.numpy(theirs))


@pytest.mark.parametrize(
    "options", [{"metric": "gower"}, {"degree": 1}, {"weights": lambda distances: 9 - distances}]
)
@quick
@given(seed=seeds, far=st.sampled_from([1.0, 1e300]))
def test_rows_of_weight_zero_are_as_if_dropped(backend, options, seed, far):
    X, y, w, queries = problem(seed)
    rng = np.random.default_rng(seed)
    places = np.sort(rng.integers(31, size=5))
    extra = rng.uniform(-9, 9, (5, 2)) * far
    padded = [np.insert(v, places, new, axis=0) for v, new in ((X, extra), (y, extra), (w, 0))]
    models = [adm.KNeighborsRegressorCV([2, 5, 9], **options) for _ in range(2)]
    expected = predicted(backend, models[0], X, y, w, queries)
    assert_array_equal(predicted(backend, models[1], *padded, queries), expected)
    assert_allclose(*(backend.numpy(model.curve_.score) for model in models), rtol=1e-14)


@quick
@given(seed=seeds, order=st.permutations(["a", "b", "kind"]))
def test_the_order_of_columns_at_prediction_is_free(seed, order):
    X, y, _, _ = problem(seed)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(kind=list("uvw") * 10)
    model = adm.KNeighborsRegressor(4, metric="gower").fit(frame, y)
    assert_array_equal(model.predict(frame[order]), model.predict(frame))
    searches = (adm.knn(rows, frame, k=4, metric="gower") for rows in (frame[order], frame))
    np.testing.assert_equal(*searches)
