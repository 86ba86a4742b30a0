import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as reference
from sklearn.exceptions import NotFittedError

import agnostic_dm as adm

from .oracle import brute_force

NAMES = ["NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor"]
RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(120, 4)), RNG.normal(size=(30, 4))
LABELS, TARGETS = RNG.choice([-3, 0, 4], 120), RNG.normal(size=(120, 2))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("queries", [QUERIES, None], ids=["new", "left-out"])
@pytest.mark.parametrize(
    ("name", "y", "method"),
    [
        ("KNeighborsClassifier", LABELS, "predict"),
        ("KNeighborsClassifier", LABELS, "predict_proba"),
        ("KNeighborsRegressor", TARGETS[:, 0], "predict"),
        ("KNeighborsRegressor", TARGETS, "predict"),
    ],
)
def test_predictions_match_scikit_learn(backend, engine, name, y, method, queries, weights):
    ours = getattr(adm, name)(weights=weights).fit(backend.asarray(X), y)
    theirs = getattr(reference, name)(weights=weights).fit(X, y)
    result = getattr(ours, method)(None if queries is None else backend.asarray(queries))
    assert_allclose(backend.numpy(result), getattr(theirs, method)(queries), atol=1e-13)
    assert ours.engine_ == engine


def test_kneighbors(backend, engine):
    model = adm.NearestNeighbors(n_jobs=2).fit(backend.asarray(X, np.float32))
    distances, indices = map(backend.numpy, model.kneighbors())
    assert distances.dtype == np.float32
    assert_allclose(distances, brute_force(X, None, 5)[0], rtol=1e-5)
    assert_array_equal(indices, brute_force(X, None, 5)[1])
    indices = model.kneighbors(backend.asarray(QUERIES), 9, return_distance=False)
    assert_array_equal(backend.numpy(indices), brute_force(QUERIES, X, 9)[1])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_tied_vote_goes_to_the_first_class(backend, engine, weights):
    model = adm.KNeighborsClassifier(2, weights=weights)
    model.fit(backend.asarray([[-1.0], [1], [9]]), ["b", "a", "b"])
    query = backend.asarray([[0.0]])
    assert backend.numpy(model.predict_proba(query)).tolist() == [[0.5, 0.5]]
    assert model.predict(query).tolist() == ["a"]


@pytest.mark.parametrize(("points", "expected"), [([1.0, 2, 3], 1), ([1.0, 1, 3], 1.5)])
def test_exact_matches_take_all_the_weight(backend, engine, points, expected):
    model = adm.KNeighborsRegressor(3, weights="distance")
    model.fit(backend.asarray(np.c_[points]), [1, 2, 3])
    assert backend.numpy(model.predict(backend.asarray([[1.0]]))).tolist() == [expected]


def test_distance_weights_survive_tiny_distances(backend):
    model = adm.KNeighborsRegressor(2, weights="distance")
    model.fit(backend.asarray(np.ldexp([[1.0], [3]], -1060)), [0, 4])
    assert_allclose(backend.numpy(model.predict(backend.asarray([[0.0]]))), [1])


@pytest.mark.parametrize("name", NAMES)
def test_models_pickle_and_move(backend, name):
    model = getattr(adm, name)().fit(X, LABELS)
    queries = backend.asarray(QUERIES)
    moved = pickle.loads(pickle.dumps(model)).to(queries)
    assert_array_equal(backend.numpy(moved.kneighbors(queries)[1]), model.kneighbors(QUERIES)[1])
    if name != "NearestNeighbors":
        assert moved.score(queries, LABELS[:30]) == pytest.approx(model.score(QUERIES, LABELS[:30]))


@pytest.mark.parametrize(
    "parameter", [{"n_neighbors": 0}, {"n_neighbors": 2.0}, {"weights": "near"}, {"n_jobs": 0}]
)
def test_a_bad_parameter_is_named(parameter):
    with pytest.raises(ValueError, match=f"{next(iter(parameter))} must be"):
        adm.KNeighborsClassifier(**parameter).fit(X, LABELS)


def test_too_many_neighbours_and_no_fit():
    with pytest.raises(ValueError, match=r"n_neighbors = 121 .* 120"):
        adm.KNeighborsRegressor(121).fit(X, LABELS).predict(QUERIES)
    with pytest.raises(NotFittedError):
        adm.NearestNeighbors().kneighbors()
