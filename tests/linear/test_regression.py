"""`LinearRegression` against scikit-learn's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import agnostic_dm as adm


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("shape", [(40, 5), (4, 7)])
def test_matches_scikit_learn(backend, engine, shape, targets, fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape) + 2, rng.normal(size=(shape[0], *targets))
    weights, new = rng.random(shape[0]), rng.normal(size=shape)
    theirs = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    ours = adm.LinearRegression(fit_intercept=fit_intercept).fit(backend.asarray(X), y, weights)
    assert (ours.rank_, ours.engine_) == (theirs.rank_, engine)
    assert_allclose(backend.numpy(ours.coef_), theirs.coef_, atol=1e-12, strict=True)
    assert_allclose(backend.numpy(ours.intercept_), theirs.intercept_, atol=1e-12)
    assert_allclose(backend.numpy(ours.singular_), theirs.singular_, atol=1e-12, strict=True)
    predicted = backend.numpy(ours.predict(backend.asarray(new)))
    assert_allclose(predicted, theirs.predict(new), atol=1e-12, strict=True)
    assert ours.score(backend.asarray(new), y) == pytest.approx(theirs.score(new, y))


def test_one_row_is_its_own_intercept(backend, engine):
    model = adm.LinearRegression().fit(backend.asarray([[1.0, 2.0]]), [7.0])
    assert (model.rank_, backend.numpy(model.intercept_)) == (0, 7)
    assert_array_equal(backend.numpy(model.coef_), [0, 0])


def test_pickles_and_moves(backend):
    X = np.random.default_rng(1).normal(size=(10, 2)).astype(np.float32)
    rows = backend.asarray(X)
    model = adm.LinearRegression().fit(X, X[:, 0] + 1)
    moved = pickle.loads(pickle.dumps(model)).to(rows)
    assert_allclose(backend.numpy(moved.predict(rows)), model.predict(X), strict=True)
    assert_array_equal(moved.to("numpy").coef_, model.coef_, strict=True)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_refuses_values_that_are_not_finite(backend, engine, bad):
    good, spoilt = backend.asarray([[0.0], [1], [2]]), backend.asarray([[0.0], [bad], [2]])
    with pytest.raises(ValueError, match="X contains"):
        adm.LinearRegression().fit(spoilt, [1.0, 2, 3], [1.0, 0, 1])
    with pytest.raises(ValueError, match="X contains"):
        adm.LinearRegression().fit(good, [1.0, 1, 1]).predict(spoilt)


def test_refuses_coefficients_beyond_the_floats():
    with pytest.raises(ValueError, match="Rescale X or y"):
        adm.LinearRegression().fit([[0], [1e-200]], [0, 1e200])
