"""The ridge CV estimators against exact refits, and against fits without the dropped rows."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.model_selection import KFold, PredefinedSplit

import agnostic_dm as adm
from agnostic_dm._linear.model import leave_one_out

from ..optional import da
from .exact import exact_lstsq

ALPHAS = [1e-8, 1.0]


def refitted(X, y, weights, fit_intercept=True):
    """(rows, alphas): weighted squared errors, from fits in rational arithmetic."""

    def miss(row, alpha):
        others = weights * (np.arange(len(y)) != row)
        slopes, height, _ = exact_lstsq(
            X, y, weights=others, ridge=alpha, fit_intercept=fit_intercept
        )
        return y[row] - X[row] @ slopes - height

    return np.array([[w * miss(row, a) ** 2 for a in ALPHAS] for row, w in enumerate(weights)])


def design(name):
    X = np.random.default_rng(0).integers(-9, 10, size=(7, 8)) * 1.0
    if name == "wide, with a repeated row":
        return 1e4 * X[[0, 0, 1, 2, 3, 4, 5]]
    X = X[:, :3]
    if name == "a level with one row":
        return 1e4 * np.c_[X, np.eye(7)[0]]
    if name == "an outlier":
        X[0, 0] = 1e10
        return X
    return X * [1e-6, 1, 1e12]


@pytest.mark.parametrize("convert", [np.asarray, csr_array, lambda X: da.from_array(X, (3, -1))])
def test_rows_of_leverage_one(convert):
    X, y = 1e4 * np.array([[0, 0, 0], [0, 0, 0], [1, 2, 0], [3, 0, 1]]), np.array([0.0, 1, 2, 5])
    score = adm.RidgeCV([1e-8]).fit(convert(X), y).best_score_
    assert_allclose(-score, refitted(X, y, np.ones(4))[:, 0].mean(), 1e-9)
    assert round(-score, 3) == 3.746


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    "name", ["wide, with a repeated row", "a level with one row", "an outlier", "mixed units"]
)
def test_each_error_is_that_of_a_refit(backend, name, fit_intercept):
    X, weights = design(name), np.array([1, 2, 0.5, 1, 0, 3, 1])
    y = np.array([[3, 1, -4, 1, 5, 9, 2], [1, -1, 1, 1, -1, -1, 1]], float).T
    expected = np.stack([refitted(X, one, weights, fit_intercept) for one in y.T], axis=1)
    options = {"fit_intercept": fit_intercept, "store_cv_results": True}
    model = adm.RidgeCV(ALPHAS, **options).fit(backend.asarray(X), y, weights)
    assert_allclose(backend.numpy(model.cv_results_), expected, 1e-7)
    labels = np.where(weights > 0, y[:, 1], -5)
    model = adm.RidgeClassifierCV(ALPHAS, **options).fit(backend.asarray(X), labels, weights)
    assert_allclose(backend.numpy(model.cv_results_)[:, 0], expected[:, 1], 1e-7)


def test_an_outlier_in_a_dask_block():
    X, y = design("an outlier")[::-1], np.arange(7.0) ** 2
    score = adm.RidgeCV(ALPHAS).fit(da.from_array(X, (3, -1)), y).best_score_
    assert_allclose(-score, refitted(X, y, np.ones(7)).mean(axis=0).min(), 1e-7)


def test_more_rows_of_leverage_one_than_are_refitted(backend):
    rng = np.random.default_rng(0)
    n_rows = leave_one_out._MOST_REFITS + 16
    X, y = 1e4 * rng.normal(size=(n_rows, 100)), rng.normal(size=n_rows)
    X[1] = X[0]
    model = adm.RidgeCV([1e-8], store_cv_results=True).fit(backend.asarray(X), y)
    others = 1 - np.eye(n_rows)
    fits = adm.lstsq(X[None], y[None], weights=others, ridge=1e-8, fit_intercept=True)
    misses = y - (fits.solution * X).sum(axis=1) - fits.intercept
    assert_allclose(backend.numpy(model.cv_results_)[:, 0], misses**2, 1e-7)


RNG = np.random.default_rng(1)
FRAME = pd.DataFrame({"x": [1e200, 0, *RNG.normal(size=40)], "town": [*"az", *"bcde" * 10]})
CODES = np.r_[0, 0, (FRAME["x"][2:] + RNG.normal(size=40) > 0.3)].astype(int)
WEIGHTS = np.r_[0, 0, RNG.random(40) + 0.5]
DAYS = [dt.date(2020, 1, day) for day in (1, 2, 3)]


@pytest.mark.parametrize("options", [{}, {"scoring": "roc_auc"}, {"cv": 3}, {"cv": KFold(4)}])
@pytest.mark.parametrize("is_balanced", [False, True])
@pytest.mark.parametrize(
    ("labels", "dtype"),
    [([*"pqa"], "category"), ([1, 2, 0], "Int64"), (DAYS, object), (DAYS, "datetime64[ns]")],
)
@pytest.mark.long
def test_a_classifier_drops_rows_and_matches_labels(labels, dtype, is_balanced, options):
    y = pd.Series([None, labels[2], *(labels[code] for code in CODES[2:])], dtype=dtype)
    by_label, by_code = ["balanced"] * 2 if is_balanced else [{labels[1]: 3}, {1: 3}]
    found = adm.RidgeClassifierCV(class_weight=by_label, **options).fit(FRAME, y, WEIGHTS)
    expected = adm.RidgeClassifierCV(class_weight=by_code, **options)
    expected.fit(FRAME[2:], CODES[2:], WEIGHTS[2:])
    assert_allclose(found.best_score_, expected.best_score_)
    assert_allclose(found.coef_, expected.coef_)
    with pytest.raises(ValueError, match="y is missing"):
        found.fit(FRAME, y, WEIGHTS + 1)


@pytest.mark.parametrize("options", [{}, {"scoring": "r2"}, {"cv": 3}])
def test_a_regressor_drops_rows(options):
    y = np.r_[1e200, np.nan, CODES[2:]]
    found = adm.RidgeCV(**options).fit(FRAME, y, WEIGHTS)
    expected = adm.RidgeCV(**options).fit(FRAME[2:], y[2:], WEIGHTS[2:])
    assert_allclose(found.best_score_, expected.best_score_)


def test_given_folds_keep_their_positions():
    folds = np.arange(42) // 5 % 3
    expected = adm.RidgeCV(cv=PredefinedSplit(folds[2:])).fit(FRAME[2:], CODES[2:], WEIGHTS[2:])
    for cv in PredefinedSplit(folds), list(PredefinedSplit(folds).split()):
        assert_allclose(
            adm.RidgeCV(cv=cv).fit(FRAME, CODES, WEIGHTS).best_score_, expected.best_score_
        )


def test_a_class_of_weight_zero_gives_no_level():
    found = adm.RidgeClassifier(class_weight={7: 0}).fit(FRAME, np.r_[7, 7, CODES[2:]])
    assert_array_equal(found.classes_, [0, 1])
    assert_allclose(found.coef_, adm.RidgeClassifier().fit(FRAME[2:], CODES[2:]).coef_)


@pytest.mark.parametrize("seed", range(30))
def test_small_designs_with_zeros_in_mixed_units(seed):
    rng = np.random.default_rng(seed)
    shape, fit_intercept = (4, 3 + seed % 2), seed % 3 > 0
    X = (
        rng.integers(-3, 4, shape)
        * (rng.random(shape) < 0.7)
        * 2.0 ** rng.integers(-20, 25, shape[1])
    )
    y = rng.normal(size=4)
    model = adm.RidgeCV(ALPHAS, fit_intercept=fit_intercept, store_cv_results=True).fit(X, y)
    assert_allclose(model.cv_results_, refitted(X, y, np.ones(4), fit_intercept), 1e-6)
