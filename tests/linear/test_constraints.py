"""`positive` and `tol`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

import agnostic_dm as adm

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 5)) + 3
Y = X @ RNG.normal(size=(5, 2)) + RNG.normal(size=(80, 2))
WEIGHTS = RNG.random(80)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_positive_slopes_at_once_and_in_chunks(backend, fit_intercept):
    options = {"positive": True, "fit_intercept": fit_intercept}
    expected = linear_model.LinearRegression(**options).fit(X, Y, WEIGHTS)
    assert 0 < np.count_nonzero(expected.coef_) < 10
    rows = backend.asarray(X)
    streamed = adm.LinearRegression(**options).partial_fit(rows[:30, :], Y[:30], WEIGHTS[:30])
    streamed.partial_fit(rows[30:, :], Y[30:], WEIGHTS[30:])
    for model in adm.LinearRegression(**options).fit(rows, Y, WEIGHTS), streamed:
        assert_allclose(backend.numpy(model.coef_), expected.coef_, atol=1e-12)
        assert_allclose(backend.numpy(model.predict(rows)), expected.predict(X))
    with pytest.raises(ValueError, match="positive=True"):
        streamed.summary(target=0)


def test_tol_sets_the_rank(backend):
    rows = backend.asarray(np.c_[X, X[:, 0] + 1e-7 * RNG.normal(size=80)])
    assert int(adm.LinearRegression().fit(rows, Y).rank_) == 6
    assert int(adm.LinearRegression(tol=1e-5).fit(rows, Y).rank_) == 5
