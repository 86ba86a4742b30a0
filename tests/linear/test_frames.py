"""The terms that a frame's columns give, and what a summary says without an intercept."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import cross_val_score

import agnostic_dm as adm

from ..optional import pl

each_library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_boolean_is_one_term(engine, convert):
    X = convert(pd.get_dummies(pd.Series([*"abc"])))
    model = adm.LinearRegression(fit_intercept=False).fit(X, [1, 2, 5])
    assert_allclose(model.coef_, [1, 2, 5])


def test_levels_stand_in_for_the_intercept_and_booleans_do_not():
    X = pd.DataFrame({"open": [True, False, True, False], "town": [*"aabb"]})
    model = adm.LinearRegression(fit_intercept=False).fit(X, [2, 1, 4, 3])
    assert model.summary().terms == ("openTrue", "towna", "townb")
    assert_allclose(model.coef_, [1, 1, 3])


@each_library
@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("seen", [False, True])
def test_a_boolean_that_did_not_vary(engine, frame, nan_policy, method, seen):
    model = adm.LinearRegression(nan_policy=nan_policy)
    getattr(model, method)(frame({"flag": [seen] * 3, "x": [0.0, 1, 2]}), [1, 3, 5])
    assert_allclose(model.coef_, [0, 2])
    later = frame({"flag": [not seen], "x": [3.0]})
    assert_allclose(model.predict(later), [7])
    assert_allclose(model.partial_fit(later, [8]).coef_, [-1 if seen else 1, 2])


@each_library
def test_every_column_has_a_term(frame, tmp_path):
    x = np.arange(6.0)
    X = frame({"flag": [False] * 6, "town": ["a"] * 6, "x": x, "noise": x % 2})
    model = adm.LinearRegression().fit(X, 3 * x + 1)
    assert model.summary().terms == ("(Intercept)", "flagTrue", "town", "x", "noise")
    assert model.summary().not_estimable == ("flagTrue", "town")
    selector = SelectFromModel(adm.LinearRegression()).fit(X, 3 * x + 1)
    assert selector.get_support().tolist() == [False, False, True, False]
    adm.save(model, tmp_path / "model")
    assert_allclose(adm.load(tmp_path / "model").predict(X), 3 * x + 1)


def test_the_torch_module_has_the_same_terms(torch):
    X = pd.DataFrame({"flag": False, "town": "a", "x": [0.0, 1, 2]})
    module = adm.LinearRegression().fit(X, [1, 3, 5]).to_torch()
    assert_allclose(module(module.encode(X.assign(flag=True))).numpy(), [1, 3, 5])


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_column_of_nulls_has_a_term(fit_intercept):
    X = pd.DataFrame({"empty": [None] * 3, "x": [0.0, 1, 2]})
    model = adm.LinearRegression(fit_intercept=fit_intercept, nan_policy="omit")
    assert_array_equal(model.fit(X, [1, 3, 5]).coef_, [np.nan, np.nan])
    with pytest.raises(ValueError, match="'empty' lacks 3 of 3"):
        model.set_params(nan_policy="raise").fit(X, [1, 3, 5])
    with pytest.raises(ValueError, match="Every row was omitted"):
        adm.LeastSquaresClassifier(nan_policy="omit").fit(X, [0, 1, 1])


def test_cross_validation_on_the_dummies_of_adult(data_dir):
    table = pd.read_parquet(data_dir / "large" / "adult.parquet")[:3000]
    X = pd.get_dummies(table.drop(columns="age"))
    assert (cross_val_score(adm.LinearRegression(), X, table["age"], error_score="raise") > 0).all()


@given(order=st.permutations(range(3)))
def test_columns_may_come_in_any_order(order):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(30), "town": [*"abc"] * 10, "open": rng.random(30) < 0.5})
    y = rng.integers(3, size=30)
    for model in adm.LinearRegression().fit(X, y), adm.LeastSquaresClassifier().fit(X, y):
        assert_array_equal(model.predict(X.iloc[:, order]), model.predict(X))


def test_the_summary_says_when_it_is_uncentred(backend, engine):
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.normal(size=600), np.ones(600), np.zeros(600)], rng.normal(size=600) + 7
    model = adm.LinearRegression(fit_intercept=False).fit(backend.asarray(X), y)
    for text in repr(model.summary()), model.summary()._repr_html_():
        assert "uncentred" in text
        assert "constant column is present, x1," in text
    assert "constant column" in repr(model.partial_fit(backend.asarray(X), y).summary())
    assert "constant column" not in repr(model.partial_fit(backend.asarray(2 * X), y).summary())
    X[1, 1] = 0
    text = repr(model.fit(backend.asarray(X), y).summary())
    assert "uncentred" in text
    assert "constant column" not in text
    assert "constant column" in repr(model.fit(backend.asarray(X), y, X[:, 1]).summary())
    assert "uncentred" not in repr(adm.LinearRegression().fit(backend.asarray(X), y).summary())


def test_the_classifier_omits_incomplete_rows(backend, engine):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), np.r_[7, rng.integers(3, size=29)]
    X[:2, 0] = np.nan
    whole, complete = backend.asarray(X), backend.asarray(X[2:])
    model = adm.LeastSquaresClassifier(nan_policy="omit").fit(whole, y)
    expected = adm.LeastSquaresClassifier().fit(X[2:], y[2:])
    assert_array_equal(backend.numpy(model.predict(complete)), expected.predict(X[2:]))
    shares = backend.numpy(model.predict_proba(whole))
    assert np.isnan(shares[:2]).all()
    assert_allclose(shares[2:], expected.predict_proba(X[2:]))
    with pytest.raises(ValueError, match="incomplete in 2 of 30 rows"):
        model.predict(whole)


def test_a_classifier_pickled_without_a_nan_policy():
    model = adm.LeastSquaresClassifier().fit([[0], [1]], [0, 1])
    del model.nan_policy
    model = pickle.loads(pickle.dumps(model))
    assert model.get_params()["nan_policy"] == "raise"
    assert model.predict([[1]]).tolist() == [1]
