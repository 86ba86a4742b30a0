"""A row of weight 0 is as if dropped, and labelled parameters are matched by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.spatial.distance import cdist

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from ..optional import da

RNG = np.random.default_rng(0)
X, QUERIES = RNG.random((30, 3)), RNG.random((5, 3))
CODES = np.arange(30) % 3
WEIGHTS = np.where(CODES == 0, 0, RNG.random(30))
KEPT = WEIGHTS > 0


@pytest.mark.parametrize("kind", [adm.KNeighborsClassifier, adm.KNeighborsClassifierCV])
@pytest.mark.parametrize("y", [CODES, np.array(["b", "a", "c"])[CODES], CODES == 0])
def test_they_add_no_class(backend, kind, y):
    queries = backend.asarray(QUERIES)
    model = kind().fit(backend.asarray(X), y, WEIGHTS)
    without = kind().fit(X[KEPT], y[KEPT], WEIGHTS[KEPT])
    assert_array_equal(to_numpy(model.classes_), np.unique(y[KEPT]))
    assert_array_equal(to_numpy(model.predict(queries)), without.predict(QUERIES))
    assert_allclose(backend.numpy(model.predict_proba(queries)), without.predict_proba(QUERIES))


def test_nor_to_any_of_several_columns():
    y = np.c_[CODES, (CODES + 1) % 3]
    model = adm.KNeighborsClassifier().fit(X, y, WEIGHTS)
    without = adm.KNeighborsClassifier().fit(X[KEPT], y[KEPT], WEIGHTS[KEPT])
    assert [classes.tolist() for classes in model.classes_] == [[1, 2], [0, 2]]
    assert_equal(model.predict_proba(QUERIES), without.predict_proba(QUERIES))


@pytest.mark.parametrize("y", [CODES, np.array(["b", "a", "c"])[CODES]])
def test_nor_in_dask_blocks(y):
    model = adm.KNeighborsClassifier().fit(da.from_array(X, ((1, 14, 15), 3)), y, WEIGHTS)
    without = adm.KNeighborsClassifier().fit(X[KEPT], y[KEPT], WEIGHTS[KEPT])
    assert_array_equal(model.classes_, np.unique(y[KEPT]))
    assert_array_equal(model.predict_proba(QUERIES), without.predict_proba(QUERIES))


def test_a_far_one_costs_the_others_no_digits(backend):
    rows = np.where(KEPT[:, None], X, 1e20)
    model = adm.KNeighborsRegressor(metric="seuclidean", metric_params={"V": [1, 2, 3]})
    model.fit(backend.asarray(rows), CODES, WEIGHTS)
    expected = np.sort(cdist(QUERIES, X[KEPT], "seuclidean", V=[1, 2, 3]))[:, :5]
    assert_allclose(backend.numpy(model.kneighbors(backend.asarray(QUERIES))[0]), expected)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_labelled_metric_parameters_are_matched_by_name(metric):
    frame = pd.DataFrame(X * [1, 10, 100], columns=["a", "b", "c"])
    reordered = frame[["c", "a", "b"]]
    parameters = {"V": reordered.var() if metric == "seuclidean" else reordered.cov()}
    own = {"V": frame.var()} if metric == "seuclidean" else {"VI": np.linalg.inv(frame.cov())}
    expected = cdist(frame, frame, metric, **own)
    found = adm.pairwise_distances(frame, metric=metric, metric_params=parameters)
    assert_allclose(found, expected, atol=1e-12)
    model = adm.NearestNeighbors(metric=metric, metric_params=parameters).fit(frame)
    assert_allclose(model.kneighbors(frame)[0], np.sort(expected)[:, :5], atol=1e-12)
