"""`glm`: each problem of a batch is what it would be alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

import agnostic_dm as adm

from .tables import policies, reference


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_groups_agree_with_statsmodels(backend, engine, family, fit_intercept):
    _, design, y, weights, offset = policies(family)
    groups = np.random.default_rng(0).choice(["a", "b", "c", "d"], 400, p=[0.24, 0.24, 0.22, 0.3])
    A = backend.asarray(design[:, int(fit_intercept) :])
    options = {"weights": weights, "offset": offset, "fit_intercept": fit_intercept}
    result = adm.glm(A, y, family=family, groups=groups, **options)
    table = result.to_frame()
    assert table["converged"].all()
    for group in "abcd":
        rows = groups == group
        expected = reference(family, design[rows], y[rows], weights[rows], offset[rows])
        found = table.loc[group].to_numpy(float)
        n_columns = 6 - fit_intercept
        assert_allclose(found[:n_columns][-5:], expected.params, rtol=1e-7)
        assert_allclose(found[n_columns : 2 * n_columns][-5:], expected.bse, rtol=1e-7)
        assert table.loc[group, "deviance"] == pytest.approx(expected.deviance, rel=1e-10)
        assert table.loc[group, "n_rows"] == rows.sum()


def test_each_problem_fails_by_itself(backend, engine):
    rng = np.random.default_rng(0)
    A, b, weights = rng.normal(size=(7, 40, 2)), rng.integers(0, 2, (7, 40)) * 1.0, np.ones((7, 40))
    b[1], b[2], A[3, 0, 0], b[4, 0], weights[5] = A[1, :, 0] > 0, 0, np.nan, np.nan, 0
    A[6, 0], b[6, 0], weights[6, 0] = 1e300, 7, 0
    result = adm.glm(backend.asarray(A), b, family="binomial", weights=weights, fit_intercept=True)
    assert backend.numpy(result.converged).tolist() == [True, *[False] * 5, True]
    assert backend.numpy(result.separated).tolist() == [False, True, True, *[False] * 4]
    solution = backend.numpy(result.solution)
    assert np.isnan(solution[1:6]).all()
    assert np.isnan(backend.numpy(result.standard_errors)[1:6]).all()
    for problem, rows in (0, slice(None)), (6, slice(1, None)):
        design = np.c_[np.ones(40), A[problem]][rows]
        assert_allclose(
            solution[problem], reference("binomial", design, b[problem, rows]).params[1:]
        )


def test_penalties_targets_and_broadcasting(backend):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(1, 60, 3)), rng.integers(0, 2, (1, 60, 2))
    ridge = np.array([0, 0.5, 8])
    result = adm.glm(backend.asarray(A), b, family="binomial", ridge=ridge, fit_intercept=True)
    assert result.standard_errors is None
    for problem, target in np.ndindex(3, 2):
        C = 1 / ridge[problem] if problem else 1e300
        expected = linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12)
        expected.fit(A[0], b[0, :, target])
        assert_allclose(backend.numpy(result.solution)[problem, :, target], expected.coef_[0], 1e-6)
        shares = expected.predict_proba(A[0])[np.arange(60), b[0, :, target]]
        assert_allclose(backend.numpy(result.deviance)[problem, target], -2 * np.log(shares).sum())


def test_shares_with_trials_and_small_stacks():
    rng = np.random.default_rng(0)
    A, trials = rng.normal(size=(3, 5, 30, 2)).astype(np.float32), rng.integers(1, 9, 30)
    b = (rng.binomial(trials, 0.3, (3, 5, 30)) / trials).astype(np.float32)
    with adm.config_context(memory_limit=2**16):
        result = adm.glm(A, b, family="binomial", weights=trials)
    expected = reference("binomial", A[2, 3].astype(float), b[2, 3].astype(float), trials)
    assert (result.solution.dtype, result.solution.shape) == (np.float32, (3, 5, 2))
    assert_allclose(result.standard_errors[2, 3], expected.bse, rtol=1e-6)
    assert result.deviance[2, 3] == pytest.approx(expected.deviance, rel=1e-6)
    assert adm.glm(A[:0], b[:0], family="binomial").solution.shape == (0, 5, 2)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("size", [1e-9, 1e12])
def test_a_start_that_is_far_off(family, size):
    _, design, y, _, _ = policies(family)
    expected = reference(family, design, y).params + np.log(size) * np.eye(5)[0]
    assert_allclose(adm.glm(design, y * size, family=family).solution, expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "normal"}, "family must be"),
        ({"family": "binomial"}, "trials as weights"),
        ({"family": "gamma"}, "above 0"),
        ({"family": "poisson", "offset": [0, 1]}, "offset must have shape"),
        ({"family": "poisson", "weights": [1, -1, 1]}, "negative"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        adm.glm([[0], [1], [2]], [0, 1, 2], **options)
