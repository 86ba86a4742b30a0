"""The ridge estimators, against scikit-learn's and against leaving each row out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import linear_model

import agnostic_dm as adm

from ..optional import da

RNG = np.random.default_rng(0)
ALPHAS = [0.01, 0.3, 5, 80]


def table(n_columns):
    X = RNG.normal(size=(30, n_columns)) + 2
    return X, X[:, :2] + RNG.normal(size=(30, 2)) * [0.1, 3], RNG.random(30) * 4 + 0.1


@pytest.mark.parametrize("n_columns", [4, 45])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "n_classes"),
    [
        ("Ridge", {"alpha": np.array([0.5, 7])}, 0),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True, "alpha_per_target": True}, 0),
        ("RidgeClassifier", {"class_weight": "balanced"}, 2),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "store_cv_results": True}, 2),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "class_weight": {0: 3}}, 3),
    ],
)
def test_against_scikit_learn(backend, name, options, n_classes, fit_intercept, n_columns):
    X, y, weights = table(n_columns)
    y = (y[:, 0] // 1 % n_classes).astype(int) if n_classes else y
    ours = getattr(adm, name)(fit_intercept=fit_intercept, **options)
    ours = ours.fit(backend.asarray(X), y, weights).to("numpy")
    theirs = getattr(linear_model, name)(fit_intercept=fit_intercept, **options).fit(X, y, weights)
    for attribute in "coef_", "intercept_", "alpha_", "best_score_", "cv_results_":
        if hasattr(theirs, attribute):
            assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), 1e-7, 1e-9)
    method = "decision_function" if n_classes else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-7, 1e-9)


@pytest.mark.parametrize("n_columns", [4, 45])
def test_leave_one_out_is_exact_for_a_tiny_penalty_and_rows_without_weight(backend, n_columns):
    X, y, weights = table(n_columns)
    weights[3] = 0
    model = adm.RidgeCV([1e-11], store_cv_results=True).fit(backend.asarray(X), y[:, 1], weights)
    others = weights * (1 - np.eye(30))
    fits = adm.lstsq(X[None], y[None, :, 1], weights=others, ridge=1e-11, fit_intercept=True)
    misses = y[:, 1] - (fits.solution * X).sum(axis=1) - fits.intercept
    assert_allclose(backend.numpy(model.cv_results_)[:, 0], weights * misses**2, 1e-7)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3}),
        ("RidgeCV", {"alphas": ALPHAS, "scoring": "neg_mean_absolute_error"}),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "scoring": "accuracy"}),
        ("Ridge", {"positive": True, "alpha": 3}),
    ],
)
def test_folds_scorers_and_signs(name, options):
    X, y, _ = table(4)
    y = np.arange(30) % 3 if "Classifier" in name else y[:, 1]
    ours, theirs = (getattr(module, name)(**options).fit(X, y) for module in (adm, linear_model))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3 if name == "Ridge" else 1e-9)
    assert getattr(ours, "best_score_", 0) == pytest.approx(getattr(theirs, "best_score_", 0))


@pytest.mark.parametrize("convert", [csr_array, lambda X: da.from_array(X, chunks=(7, -1))])
@pytest.mark.parametrize("kind", [adm.RidgeCV, adm.RidgeClassifierCV])
def test_dask_arrays_and_sparse_tables(kind, convert):
    X, y, weights = table(4)
    y = (y[:, 0] > 2) * 1
    found, expected = (kind(ALPHAS).fit(rows, y, weights) for rows in (convert(X), X))
    assert_allclose(found.coef_, expected.coef_)
    assert_allclose(found.best_score_, expected.best_score_)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_choice_does_not_depend_on_the_unit_of_y(backend, unit):
    X, y, _ = table(4)
    found = [
        adm.RidgeCV(ALPHAS[::-1]).fit(backend.asarray(X), y[:, 0] * u).alpha_ for u in (1, unit)
    ]
    assert found[0] == found[1] != ALPHAS[-1]


def test_a_rare_level_in_folds_and_a_scorer_of_probabilities():
    X, y, _ = table(4)
    frame = pd.DataFrame({"x": X[:, 0], "level": ["rare"] + ["a", "b", "c"] * 9 + ["a", "b"]})
    assert adm.RidgeCV(cv=3).fit(frame, y[:, 0]).best_score_ > 0.9
    assert (
        -0.69 < adm.RidgeClassifierCV(scoring="neg_brier_score").fit(X, y[:, 0] > 2).best_score_ < 0
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifiers_module_gives_its_decision_function(torch, n_classes):
    rows = np.random.default_rng(0).normal(size=(30, 3))
    labels = np.arange(30) % n_classes
    scores = adm.RidgeClassifier().fit(rows, labels).to_torch()(torch.asarray(rows)).numpy()
    expected = linear_model.RidgeClassifier().fit(rows, labels).decision_function(rows)
    np.testing.assert_allclose(scores, expected)
