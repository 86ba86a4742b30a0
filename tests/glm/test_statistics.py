"""Summaries, robust errors and the analysis of deviance, beside statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import agnostic_dm as adm

from .tables import FAMILIES, policies, reference

pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")


@pytest.mark.parametrize("is_plain", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_summary_with_levels_weights_and_offsets(family, is_plain):
    frame, design, y, weights, offset = policies(family)
    weights, offset = (None, None) if is_plain else (weights, offset)
    model = clone(FAMILIES[family][0]).fit(frame, y, weights, offset=offset)
    ours, theirs = model.summary(), reference(family, design, y, weights, offset)
    assert ours.terms == ("(Intercept)", "age", "value", "zonenorth", "zonewest")
    assert_allclose(ours.coefficients, theirs.params, rtol=1e-7)
    assert_allclose(ours.standard_errors, theirs.bse, rtol=1e-7)
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-6)
    assert_allclose(
        [ours.deviance, ours.dispersion, ours.pearson_chi_squared, ours.df_residual],
        [theirs.deviance, theirs.scale, theirs.pearson_chi2, theirs.df_resid],
        rtol=1e-7,
    )
    null = reference(family, design[:, :1], y, weights, offset)
    assert ours.null_deviance == pytest.approx(null.deviance, rel=1e-9)
    law = stats.norm() if family in ("binomial", "poisson") else stats.t(395)
    assert_allclose(ours.p, 2 * law.sf(abs(theirs.tvalues)), rtol=1e-5)
    assert_allclose(
        ours.confidence_intervals[:, 1], theirs.params + law.isf(0.025) * theirs.bse, 1e-6
    )
    assert ("z" in ours.to_frame()) == (family in ("binomial", "poisson"))
    assert repr(pickle.loads(pickle.dumps(ours))) == repr(ours)
    predict = model.predict_proba if family == "binomial" else model.predict
    assert_allclose(predict(frame, offset=offset).reshape(400, -1)[:, -1], theirs.mu, rtol=1e-7)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "normal", "tweedie"])
def test_likelihood_is_that_of_the_densities(family):
    frame, design, y, weights, offset = policies(family)
    summary = clone(FAMILIES[family][0]).fit(frame, y, weights, offset=offset).summary()
    if family == "tweedie":
        assert np.isnan(summary.aic)
        assert "No likelihood" in repr(summary)
        return
    means = reference(family, design, y, weights, offset).mu
    shape = weights.sum() / summary.deviance
    logs = {
        "binomial": lambda: weights * stats.bernoulli.logpmf(y, means),
        "poisson": lambda: weights * stats.poisson.logpmf(y, means),
        "gamma": lambda: weights * stats.gamma.logpdf(y, shape, scale=means / shape),
        "normal": lambda: stats.norm.logpdf(y, means, np.sqrt(summary.deviance / 400 / weights)),
    }[family]()
    assert summary.log_likelihood == pytest.approx(logs.sum(), rel=1e-10)
    assert summary.aic == pytest.approx(2 * (5 + (family in ("gamma", "normal"))) - 2 * logs.sum())


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_every_library_and_engine(backend, engine, family):
    _, design, y, weights, offset = policies(family)
    X = backend.asarray(design[:, 1:])
    model = clone(FAMILIES[family][0]).fit(X, y, weights, offset=offset)
    theirs = reference(family, design, y, weights, offset)
    assert model.engine_ == engine
    assert_allclose(backend.numpy(model.summary().standard_errors), theirs.bse, rtol=1e-6)
    assert model.anova(X, y, weights, offset=offset).df.tolist() == [1] * 4
    robust = model.robust_summary(X, y, weights, offset=offset, kind="HC0")
    # The sandwich, with Fisher's information as its bread.
    means = theirs.mu
    information = weights * {"binomial": means * (1 - means), "poisson": means, "gamma": 1}[family]
    scores = design * (weights * (y - means) / (means if family == "gamma" else 1))[:, None]
    bread = np.linalg.inv(design.T * information @ design)
    assert_allclose(backend.numpy(robust.covariance), bread @ scores.T @ scores @ bread, rtol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_clustered_errors_and_wald_tests(family):
    frame, design, y, _, offset = policies(family)
    groups = np.arange(400) % 37
    model = clone(FAMILIES[family][0]).fit(frame, y, offset=offset)
    ours = model.robust_summary(frame, y, offset=offset, kind="cluster", groups=groups)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    assert_allclose(
        ours.standard_errors, reference(family, design, y, None, offset, **options).bse, 1e-7
    )
    assert ours.test("zone").df_residual == 36
    theirs = reference(family, design, y, None, offset).wald_test(np.eye(5)[3:], scalar=True)
    test = model.test("zone")
    assert_allclose([test.chi_squared, test.p], [theirs.statistic, theirs.pvalue], rtol=1e-6)
    assert "chi_squared" in repr(test)
    with pytest.raises(ValueError, match="offset are not what the model was fitted on"):
        model.robust_summary(frame, y)


@pytest.mark.parametrize("family", ["binomial", "gamma"])
def test_analysis_of_deviance(family):
    frame, design, y, weights, offset = policies(family)
    design = np.c_[design, design[:, 1:2] * design[:, 3:]]
    model = clone(FAMILIES[family][0]).set_params(interactions=[("age", "zone")])
    table = model.fit(frame, y, weights, offset=offset).anova(frame, y, weights, offset=offset)

    def deviance(*columns):
        return reference(family, design[:, columns], y, weights, offset).deviance

    full, additive = deviance(*range(7)), deviance(*range(5))
    expected = [
        deviance(0, 2, 3, 4) - additive,
        deviance(0, 1, 3, 4, 5, 6) - full,
        deviance(0, 1, 2) - additive,
        additive - full,
    ]
    assert (table.term, table.df.tolist()) == (("age", "value", "zone", "age:zone"), [1, 1, 2, 2])
    assert_allclose(table.deviance, expected, rtol=1e-7)
    if family == "binomial":
        assert_allclose(table.p, stats.chi2.sf(expected, table.df), rtol=1e-6)
    else:
        scale = reference(family, design, y, weights, offset).scale
        assert_allclose(table.p, stats.f.sf(expected / table.df / scale, table.df, 393), rtol=1e-5)
    smaller = clone(FAMILIES[family][0]).fit(frame, y, weights, offset=offset)
    for pair in model.anova(smaller), smaller.anova(model):
        assert (pair.term, pair.p[0]) == (("age:zone",), pytest.approx(table.p[3]))


def test_models_that_are_not_nested_are_refused():
    _, design, y, _, offset = policies("poisson")

    def fit(columns, target=y, **options):
        return adm.PoissonRegressor(alpha=0).fit(design[:, columns], target, **options)

    large = fit([1, 2, 3])
    assert large.anova(fit([3, 1])).term == ("x1",)
    for other, message in (
        (fit([4]), "not nested"),
        (fit([1], y + 1), "other families, rows"),
        (fit([1], offset=offset), "offsets"),
        (fit([3, 2, 1]), "nothing to test"),
    ):
        with pytest.raises(ValueError, match=message):
            large.anova(other)
    with pytest.raises(TypeError, match=r"anova\(X, y\)"):
        large.anova()


def test_fits_without_statistics_say_why():
    frame, _, y, _, _ = policies("binomial")
    plain = adm.LogisticRegression(penalty=None)
    balanced = clone(plain).set_params(class_weight="balanced").fit(frame, y)
    with pytest.warns(ConvergenceWarning, match="did not converge within max_iter=2"):
        short = clone(plain).set_params(max_iter=2).fit(frame, y)
    for model, message in (
        (adm.LogisticRegression().fit(frame, y), "C=numpy.inf"),
        (adm.PoissonRegressor().fit(frame, y), "alpha=0"),
        (clone(plain).fit(frame, np.arange(400) % 3), "3 classes"),
        (balanced, "robust_summary"),
        (short, "did not converge"),
    ):
        with pytest.raises(ValueError, match=message):
            model.summary()
    weights = 200 / np.bincount(y)[y]
    expected = plain.fit(frame, y, weights).robust_summary(frame, y, weights)
    assert_allclose(balanced.robust_summary(frame, y).standard_errors, expected.standard_errors)


@pytest.mark.parametrize("level", ["east", "west"])  # the reference, and another
@pytest.mark.parametrize("family", ["binomial", "poisson", "tweedie"])
def test_a_level_without_events_gets_no_test_and_spares_the_others(family, level):
    frame, design, y, _, _ = policies(family)
    is_apart = (frame["zone"] == level).to_numpy()
    y = np.where(is_apart, 0, y)
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = clone(FAMILIES[family][0]).fit(frame, y)
    summary = model.summary()
    lost = ("zonewest",) if level == "west" else ("(Intercept)", "zonenorth", "zonewest")
    assert (summary.not_estimable, summary.n_separated) == (lost, is_apart.sum())
    assert np.isnan(summary.p).tolist() == [term in lost for term in summary.terms]
    assert "The data are separated" in repr(summary)
    rest = reference(family, design[~is_apart, :4], y[~is_apart])
    assert_allclose(summary.coefficients[1:3], rest.params[1:3], rtol=1e-6)
    assert_allclose(summary.standard_errors[1:3], rest.bse[1:3], rtol=1e-6)
    with pytest.raises(ValueError, match="separated"):
        model.robust_summary(frame, y)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(6, 1), (300, 4), (20, 50), (30_000, 40)])
def test_complete_separation(n_rows, n_columns):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    y = X.sum(axis=1) > X.sum(axis=1).mean()
    with pytest.warns(ConvergenceWarning, match="separated"):
        model = adm.LogisticRegression(C=np.inf).fit(X, y)
    assert model.score(X, y) == 1
    with pytest.raises(ValueError, match="completely separated"):
        model.summary()


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.long
def test_separation_is_reported_just_where_a_linear_program_finds_it(seed, recwarn):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (14, 3)) * 10.0 ** rng.integers(-3, 4, 3)
    y = np.r_[0, 1, rng.random(12) < 0.2 + 0.3 * X[2:, 0] / (X[:, 0].max() / 2)]
    signed = np.c_[np.ones(14), X / X.max(axis=0)] * (2 * y - 1)[:, None]
    best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(14), bounds=(-1, 1))
    adm.LogisticRegression(C=np.inf).fit(X, y)
    assert ["separated" in str(w.message) for w in recwarn] == [True] * (best.fun < -1e-6)
    result = adm.glm(X, y, family="binomial", fit_intercept=True)
    assert (result.separated, result.converged) == (best.fun < -1e-6, best.fun >= -1e-6)


def test_a_far_outlier_is_no_separation():
    _, design, y, _, _ = policies("binomial")
    expected = reference("binomial", design, y)
    design = np.vstack([design, [1, -1e8, 0, 0, 0]])
    summary = adm.LogisticRegression(C=np.inf).fit(design[:, 1:], np.append(y, 1)).summary()
    assert_allclose(summary.standard_errors, expected.bse, rtol=1e-7)


def test_collinear_and_constant_columns_and_timestamps():
    _, design, y, _, _ = policies("poisson")
    design[:, 1] = design[:, 1].round()
    expected = reference("poisson", design, y)
    X = np.c_[design[:, 1] + 1.7e9, design[:, 2:], design[:, 4], np.full(400, 0.1)]
    model = adm.PoissonRegressor(alpha=0).fit(X, y)
    summary = model.summary()
    assert summary.not_estimable == ("(Intercept)", "x3", "x4", "x5")
    assert_allclose(model.coef_[3:], [expected.params[4] / 2] * 2 + [0], rtol=1e-7, atol=1e-12)
    assert_allclose(summary.standard_errors[1:4], expected.bse[1:4], rtol=1e-7)
    assert_allclose(model.predict(X), expected.mu, rtol=1e-9)
    assert summary.df_residual == 395


def test_rows_without_weight_count_as_dropped():
    frame, _, y, weights, offset = policies("gamma")
    groups = np.arange(400) % 30
    expected = adm.GammaRegressor(alpha=0).fit(frame[3:], y[3:], weights[3:], offset=offset[3:])
    weights[:3], y[:3] = 0, [-1, np.nan, 1e300]
    frame.loc[0] = [1e300, 0, "nowhere"]
    model = clone(expected).fit(frame, y, weights, offset=offset)
    assert repr(model.summary()) == repr(expected.summary())
    found = [
        fit.robust_summary(
            frame[i:], y[i:], weights[i:], offset=offset[i:], kind="cluster", groups=groups[i:]
        ).standard_errors
        for fit, i in ((model, 0), (expected, 3))
    ]
    assert_allclose(*found)
    assert model.score(frame, y, weights) == pytest.approx(
        model.score(frame[3:], y[3:], weights[3:])
    )


def test_sparse_rows_and_no_intercept():
    _, design, y, weights, _ = policies("poisson")
    X = sparse.csr_array(design)
    model = adm.PoissonRegressor(alpha=0, fit_intercept=False).fit(X, y, weights)
    expected = reference("poisson", design, y, weights)
    assert_allclose(model.summary().standard_errors, expected.bse, rtol=1e-7)
    assert model.summary().null_deviance == pytest.approx(
        expected.family.deviance(y, np.ones(400), weights)
    )
    dense = clone(model).fit(design, y, weights)
    assert repr(model.anova(X, y, weights)) == repr(dense.anova(design, y, weights))
    assert repr(model.robust_summary(X, y, weights)) == repr(
        dense.robust_summary(design, y, weights)
    )


@pytest.mark.parametrize(
    "model",
    [
        adm.LinearRegression(),
        adm.LinearRegression(nan_policy="omit"),
        adm.RidgeCV(cv=3),
        adm.RidgeClassifierCV(),
        adm.LeastSquaresClassifier(),
        adm.PoissonRegressor(),
        adm.LogisticRegression(),
    ],
    ids=repr,
)
def test_an_integer_column_can_be_levels(backend, model):
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.integers(1, 13, 200), rng.random(200)], rng.integers(0, 3, 200)
    frame = pd.DataFrame({"month": X[:, 0].astype(int), "x": X[:, 1]})
    expected = clone(model).fit(frame.astype({"month": "category"}), y).coef_
    assert expected.shape[-1] == 12
    assert_allclose(
        clone(model).set_params(categorical_features=["month"]).fit(frame, y).coef_, expected
    )
    marked = clone(model).set_params(categorical_features=[0]).fit(backend.asarray(X), y)
    assert_allclose(backend.numpy(marked.coef_), expected, atol=1e-6)
    if model.get_params().get("nan_policy") != "omit":
        with pytest.raises(ValueError, match="level that the fit has not met"):
            marked.predict(backend.asarray(np.r_[X, [[13, 0]]]))
