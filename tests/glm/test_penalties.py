"""Penalised fits reach scikit-learn's objective, by each kind of hessian and in each place."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn import datasets, linear_model, metrics
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold

import agnostic_dm as adm
from agnostic_dm._linear.glm import curvature

from .tables import policies


def objective(model, X, y, C, weights=1.0):
    raw = X @ np.asarray(model.coef_, float).T + model.intercept_
    raw = raw if raw.shape[1] > 1 else np.c_[np.zeros(len(y)), raw]
    losses = -special.log_softmax(raw, axis=1)[np.arange(len(y)), y]
    return np.sum(weights * losses) + np.sum(np.square(model.coef_, dtype=float)) / 2 / C


def best_of_scikit_learn(**parameters):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **parameters)


@pytest.fixture(params=["whole", "by output", "shared", "diagonal"])
def kind(request, monkeypatch):
    allowed = {name: 1e9 * (name == request.param) for name in curvature._MOST_PASSES}
    monkeypatch.setattr(curvature, "_MOST_PASSES", allowed)
    monkeypatch.setattr(curvature, "_WORK_OF_CALLS", 2e7 * (request.param == "whole"))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_each_kind_of_hessian(backend, kind, n_classes, fit_intercept):
    X, y = datasets.make_classification(
        300, 30, n_informative=6, n_classes=n_classes, random_state=0
    )
    X, weights = X * np.geomspace(0.1, 100, 30) + 5, np.arange(300) % 4
    expected = best_of_scikit_learn(C=0.5, fit_intercept=fit_intercept).fit(X, y, weights)
    model = adm.LogisticRegression(C=0.5, fit_intercept=fit_intercept)
    model = model.fit(backend.asarray(X), y, weights).to("numpy")
    best = objective(expected, X, y, 0.5, weights)
    assert objective(model, X, y, 0.5, weights) == pytest.approx(best, rel=1e-6)
    assert model.coef_.shape == expected.coef_.shape


@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
@pytest.mark.parametrize(
    "load", [datasets.load_breast_cancer, datasets.load_wine, datasets.load_iris]
)
def test_real_tables_need_no_scaling(load, C):
    X, y = load(return_X_y=True)
    expected = best_of_scikit_learn(C=C, class_weight="balanced").fit(X, y)
    model = adm.LogisticRegression(C=C, class_weight="balanced").fit(X, y)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-5, atol=1e-7)
    for method in "predict_proba", "decision_function":
        assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=1e-4)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X), atol=1e-14)
    assert np.isfinite(model.predict_log_proba(X * 1e6)).all()
    assert model.predict(X).tolist() == expected.predict(X).tolist()


def test_float32_embeddings_in_blocks(backend):
    X, y = datasets.load_digits(return_X_y=True)
    best = objective(best_of_scikit_learn().fit(X, y), X, y, 1)
    with adm.config_context(memory_limit=2**21):
        model = adm.LogisticRegression().fit(backend.asarray(X.astype(np.float32)), y).to("numpy")
    assert model.coef_.dtype == model.predict_proba(X.astype(np.float32)).dtype == np.float32
    assert objective(model, X, y, 1) == pytest.approx(best, rel=1e-6)


def test_wide_sparse_table_stays_sparse():
    rng = np.random.default_rng(0)
    X = sparse.random_array((500, 30_000), density=1e-3, rng=rng, format="csr")
    y = rng.integers(0, 3, 500)
    expected = linear_model.LogisticRegression(C=10, solver="newton-cg", tol=1e-10).fit(X, y)
    model = adm.LogisticRegression(C=10).fit(X, y)
    assert objective(model, X, y, 10) == pytest.approx(objective(expected, X, y, 10), rel=1e-7)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("PoissonRegressor", {}),
        ("GammaRegressor", {"fit_intercept": False}),
        ("TweedieRegressor", {}),
        ("TweedieRegressor", {"power": 1.3}),
        ("TweedieRegressor", {"power": 3}),
        ("TweedieRegressor", {"power": -1, "link": "log"}),
        ("TweedieRegressor", {"power": 1, "link": "identity"}),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn", "ignore:.*lbfgs.*")
def test_regressors(backend, name, parameters):
    _, design, y, weights, _ = policies("gamma")
    X = design[:, 1:] / design[:, 1:].std(axis=0)
    expected = getattr(linear_model, name)(alpha=0.3, tol=1e-12, max_iter=1000, **parameters)
    expected.fit(X, y, weights)
    there = backend.asarray(X)
    model = getattr(adm, name)(alpha=0.3, **parameters).fit(there, y, weights)
    assert_allclose(backend.numpy(model.predict(there)), expected.predict(X), rtol=1e-4)
    assert model.score(there, y, weights) == pytest.approx(expected.score(X, y, weights), rel=1e-4)


def test_offsets_of_several_classes():
    """An offset that is linear in the columns only moves an unpenalised model's coefficients."""
    rng = np.random.default_rng(0)
    X, y, shift = rng.normal(size=(200, 2)), rng.integers(0, 3, 200), rng.normal(size=(2, 3))
    plain = adm.LogisticRegression(penalty=None).fit(X, y)
    model = clone(plain).fit(X, y, offset=X @ shift)
    assert_allclose(model.predict_proba(X, offset=X @ shift), plain.predict_proba(X))
    assert model.score(X, y, offset=X @ shift) == plain.score(X, y)


def test_separated_classes_without_a_penalty_warn():
    for load in datasets.load_iris, datasets.load_digits:
        with pytest.warns(ConvergenceWarning, match="separated"):
            adm.LogisticRegression(penalty=None).fit(*load(return_X_y=True))


@pytest.mark.parametrize("scoring", [None, "accuracy", "roc_auc_ovr"])
def test_the_path_scores_as_a_grid_search_does(backend, scoring):
    X, y = datasets.load_wine(return_X_y=True)
    Cs, folds = [1e-3, 1e-1, 10.0], StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(
        best_of_scikit_learn(), {"C": Cs}, scoring=scoring or "neg_log_loss", cv=folds
    ).fit(X, y)
    model = adm.LogisticRegressionCV(Cs=Cs[::-1], cv=3, scoring=scoring).fit(backend.asarray(X), y)
    assert (model.C_, model.Cs_.tolist()) == (search.best_params_["C"], Cs)
    assert_allclose(model.scores_.mean(axis=0), search.cv_results_["mean_test_score"], rtol=1e-6)
    assert_allclose(backend.numpy(model.coef_), search.best_estimator_.coef_, atol=1e-6)


def test_folds_keep_groups_and_offsets_and_survive_a_rare_class():
    frame, _, y, weights, offset = policies("binomial")
    groups = np.arange(400) // 9
    model = adm.LogisticRegressionCV(Cs=[0.5], cv=2).fit(
        frame, y, weights, offset=offset, groups=groups
    )
    for score, (fit, test) in zip(
        model.scores_[:, 0], GroupKFold(2).split(y, y, groups), strict=True
    ):
        one = adm.LogisticRegression(C=0.5).fit(
            frame.iloc[fit], y[fit], weights[fit], offset=offset[fit]
        )
        found = one.predict_proba(frame.iloc[test], offset=offset[test])
        assert -score == pytest.approx(
            metrics.log_loss(y[test], found, sample_weight=weights[test])
        )
    with pytest.warns(UserWarning, match="least populated"):
        assert len(adm.LogisticRegressionCV().fit(frame, np.r_[2, y[1:]]).classes_) == 3


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (adm.LogisticRegression(), [1, 1, 1], "one class"),
        (adm.LogisticRegression(C=0), [0, 1, 1], "C must be"),
        (adm.LogisticRegression("l1"), [0, 1, 1], '"l2" or None'),
        (adm.LogisticRegression(None, C=2), [0, 1, 1], "no use for C"),
        (adm.LogisticRegression(tol=0), [0, 1, 1], "tol must be"),
        (adm.PoissonRegressor(), [0, -1, 2], "at least 0 in a Poisson"),
        (adm.PoissonRegressor(), [0, 0, 0], "mean of y"),
        (adm.PoissonRegressor(), [[1, 2]] * 3, "2 targets"),
        (adm.GammaRegressor(), [0, 1, 2], "Tweedie model with a power between"),
        (adm.TweedieRegressor(power=0.5), [1, 1, 2], "power must be"),
    ],
)
def test_bad_input(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1], [2]], y)


def test_alpha_is_the_reciprocal_of_c():
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = X[:, 0] + X[::-1, 1] > 0
    for alpha, C in (4, 0.25), (0, np.inf):
        expected = adm.LogisticRegression(C=C).fit(X, y).coef_
        assert_allclose(adm.LogisticRegression(alpha=alpha).fit(X, y).coef_, expected)
    search = adm.LogisticRegressionCV(alphas=[0.5, 64]).fit(X, y)
    assert_allclose(search.scores_, adm.LogisticRegressionCV(Cs=[2, 1 / 64]).fit(X, y).scores_)
    assert (search.alpha_, search.alphas_.tolist()) == (0.5, [64, 0.5])
    for model in (
        adm.LogisticRegression(C=2, alpha=2),
        adm.LogisticRegression(None, alpha=2),
        adm.LogisticRegressionCV(Cs=3, alphas=[1.0]),
    ):
        with pytest.raises(ValueError, match="Pass only one"):
            model.fit(X, y)
