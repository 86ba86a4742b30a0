"""Tables on which a fit can stall short of its optimum, or doubt one that it has reached."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit

import agnostic_dm as adm


def classes_of_first_column(n_rows=2000, n_columns=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (rng.random(n_rows) < expit(X[:, 0])).astype(int)


@pytest.mark.parametrize("sentinel", [999_999_999, 1e12, 1e20])
@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("n_columns", [3, 200])
def test_a_sentinel_on_the_side_of_its_class_costs_only_its_row(sentinel, C, n_columns):
    X, y = classes_of_first_column(n_columns=n_columns)
    X[0, 0], y[0] = sentinel, 1
    model, expected = (adm.LogisticRegression(C=C).fit(X[k:], y[k:]) for k in (0, 1))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-3)


def test_a_sentinel_stalls_no_sparse_fit_and_no_fit_of_counts():
    X, y = classes_of_first_column()
    counts = np.random.default_rng(1).poisson(np.exp(-X[:, 0] / 2))
    X[0, 0], y[0], counts[0] = 999_999_999, 1, 0
    words = sparse.random(len(y), 5000, 0.002, random_state=0)
    wide = sparse.hstack([X, words]).tocsr()
    for model, table, targets in (
        (adm.LogisticRegression(), wide, y),
        (adm.PoissonRegressor(alpha=1e-3), X, counts),
    ):
        found, expected = (model.fit(table[k:], targets[k:]).coef_ for k in (0, 1))
        np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("sentinel", [999_999_999, 1e12])
@pytest.mark.parametrize("ridge", [0.0, 1.0])
def test_a_sentinel_is_no_separation(sentinel, ridge):
    X, y = classes_of_first_column()
    X[0, 0], y[0] = sentinel, 1
    found, expected = (
        adm.glm(X[k:], y[k:], family="binomial", fit_intercept=True, ridge=ridge) for k in (0, 1)
    )
    np.testing.assert_allclose(found.solution, expected.solution, rtol=1e-6)


@pytest.mark.long
def test_two_timestamps_among_many_sparse_columns_give_their_difference():
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000)
    y = rng.random(3000) < expit(2 * z)
    start = 1.7e9 + rng.uniform(0, 3e7, 3000)
    words = sparse.random(3000, 5000, 0.002, random_state=0)
    found, expected = (
        adm.LogisticRegression().fit(sparse.hstack([np.c_[start, second], words]).tocsr(), y).coef_
        for second in (start + 600 * z, 600 * z)
    )
    np.testing.assert_allclose(found[0, 1], expected[0, 1], rtol=1e-3)


def test_rounding_in_nearly_collinear_terms_is_no_failure_to_converge():
    Z, y = classes_of_first_column(3000, 150)
    X = np.c_[Z[:, 1] * 1e6, Z[:, 1] * 1e6 + Z[:, 0], Z[:, 2:]]
    found, expected = (adm.LogisticRegression(C=np.inf).fit(T, y).summary() for T in (X, Z))
    assert found.coefficients[2] == pytest.approx(expected.coefficients[1], rel=1e-4)


@pytest.mark.parametrize("seed", [0, 1])
def test_scoring_steps_that_overshoot_still_converge(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 3))
    y = rng.gamma(2, 3 + X[:, 0].clip(-2.5, 3))
    summary = adm.TweedieRegressor(power=2, link="identity", alpha=0).fit(X, y).summary()

    def deviance(coefficients):
        ratios = y / (coefficients[0] + X @ coefficients[1:])
        return 2 * np.sum(ratios - 1 - np.log(ratios)) if ratios.min() > 0 else np.inf

    best = optimize.minimize(deviance, summary.coefficients, method="Nelder-Mead")
    assert summary.deviance == pytest.approx(best.fun, rel=1e-8)


@pytest.mark.parametrize("width", [3, 100, 365])
def test_the_null_model_and_the_score_have_the_offset(width):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(2000, 1)), rng.uniform(0, width, 2000)
    counts = rng.poisson(np.exp(2 * offset / width))
    model = adm.PoissonRegressor(alpha=0).fit(X, counts, offset=offset)
    logs = offset + np.log(counts.sum() / np.exp(offset).sum())
    null = 2 * np.sum(counts * (np.log(np.maximum(counts, 1)) - logs))
    summary = model.summary()
    assert summary.null_deviance == pytest.approx(null, rel=1e-9)
    assert model.score(X, counts, offset=offset) == pytest.approx(1 - summary.deviance / null)
