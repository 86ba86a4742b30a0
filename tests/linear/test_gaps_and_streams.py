"""Omitted rows, chunks, and frames."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from ..optional import pl
from .calls import solve


@pytest.mark.parametrize("precision", ["standard", "high"])
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
def test_each_problem_and_target_reports_on_its_own_rows(backend, engine, precision, nan_policy):
    rng = np.random.default_rng(0)
    A, b, weights = rng.normal(size=(3, 20, 2)), rng.normal(size=(3, 20, 4)), rng.random((3, 20))
    weights[1, 5] = 0
    if nan_policy == "omit":
        A[0, 0, 1] = A[1, 3, 0] = b[0, 4:7, 1] = b[2, 1, 3] = weights[2, 9] = np.nan
    options = {"fit_intercept": True, "standard_errors": True, "precision": precision}
    found = solve(backend, A, b, weights, nan_policy=nan_policy, **options)
    for i, k in np.ndindex(3, 4):
        rows = np.column_stack([np.ones(20), A[i], b[i, :, k]]) * np.sqrt(weights[i])[:, None]
        rows = rows[np.isfinite(rows).all(axis=1) & (weights[i] > 0)]
        solution, (squares,), *_ = np.linalg.lstsq(rows[:, :3], rows[:, 3])
        errors = (
            np.linalg.norm(np.linalg.pinv(rows[:, :3]), axis=1) * (squares / (len(rows) - 3)) ** 0.5
        )
        at = (i, k) if nan_policy == "omit" else i
        assert (found.n_rows[at], found.rank[at]) == (len(rows), 2)
        assert_allclose([found.intercept[i, k], *found.solution[i, :, k]], solution, rtol=1e-11)
        assert_allclose(found.residual_sum_of_squares[i, k], squares, rtol=1e-12)
        assert_allclose(
            [found.intercept_standard_error[i, k], *found.standard_errors[i, :, k]], errors
        )


@pytest.mark.parametrize("digits", [1, 4, 9])
@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_condition_and_residual_squares(backend, engine, digits, ridge):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(2, 30, 3)), rng.normal(size=(2, 30))
    A[:, :, 2] = A[:, :, 1] + A[:, :, 2] * [[10.0**-digits], [0]]
    found = solve(backend, A * [1e5, 1, 1], b, ridge=ridge)
    assert 0.5 < found.condition[0] / np.linalg.cond(A[0] / np.linalg.norm(A[0], axis=0)) < 6
    assert found.condition[1] == np.inf
    squares = np.sum((b - np.einsum("inp,ip->in", A * [1e5, 1, 1], found.solution)) ** 2, axis=1)
    assert_allclose(found.residual_sum_of_squares, squares, rtol=10.0 ** (digits - 14))


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_problem_without_rows_gives_nan_and_infinity_is_not_omitted(
    backend, engine, fit_intercept
):
    A = np.tile([[1.0], [2.0], [3.0]], (3, 1, 1))
    A[0], A[1, 0] = np.nan, np.inf
    found = solve(backend, A, [[2.0, 4, 6]], nan_policy="omit", fit_intercept=fit_intercept)
    assert_allclose(found.solution[:, 0], [np.nan, np.nan, 2])
    assert found.n_rows.tolist() == [0, 3, 3]
    model = adm.LinearRegression(nan_policy="omit", fit_intercept=fit_intercept)
    model.fit(backend.asarray(A[2]), [[np.nan, 2], [np.nan, 4], [np.nan, 6]])
    assert_allclose(backend.numpy(model.coef_), [[np.nan], [2]])
    with pytest.raises(ValueError, match="Every row was omitted"):
        model.summary(target=0)


@given(
    seed=st.integers(0, 2**32),
    cuts=st.sets(st.integers(1, 39), max_size=4),
    fit_intercept=st.booleans(),
    gaps=st.booleans(),
    collinear=st.booleans(),
)
def test_chunks_give_the_summary_of_one_fit(backend, seed, cuts, fit_intercept, gaps, collinear):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), rng.random(40)
    X[:, 0] = np.arange(40) + 1e9 * fit_intercept
    X[:, 2] = 2 * X[:, 1] if collinear else X[:, 2]
    if gaps:
        X[0, 1] = y[7:12, 0] = y[39, 1] = np.nan
    whole, streamed = (
        adm.LinearRegression(fit_intercept=fit_intercept, nan_policy="omit") for _ in "ab"
    )
    whole.fit(backend.asarray(X), y, weights)
    for rows in np.split(np.arange(40), sorted(cuts)):
        streamed.partial_fit(backend.asarray(X[rows]), y[rows], weights[rows])
    assert_allclose(
        *(backend.numpy(m.predict(backend.asarray(X))) for m in (whole, streamed)), atol=1e-12
    )
    found, expected = (vars(model.summary(target=seed % 2)) for model in (streamed, whole))
    assert all(found.pop(name) == expected[name] for name in ("terms", "not_estimable", "errors"))
    del found["_spread"]
    for name, value in found.items():
        if hasattr(value, "shape"):
            value, expected[name] = to_numpy(value), to_numpy(expected[name])
        assert_allclose(value, expected[name], rtol=1e-9, err_msg=name)


def test_a_stream_keeps_no_rows_and_survives_a_bad_chunk():
    rng = np.random.default_rng(0)
    model = adm.LinearRegression().fit(rng.normal(size=(5000, 2)), rng.normal(size=5000))
    coefficients = model.partial_fit(rng.normal(size=(5000, 2)), rng.normal(size=5000)).coef_
    assert len(pickle.dumps(model)) < 4000
    with pytest.raises(ValueError, match="2 targets"):
        model.partial_fit([[1, 2]], [[1, 2]])
    with pytest.raises(ValueError, match="column 'x1'"):
        model.partial_fit([[1, np.nan]], [1])
    with pytest.raises(ValueError, match="fit_intercept has changed"):
        model.set_params(fit_intercept=False).partial_fit([[1, 2]], [1])
    assert model.coef_.tolist() == coefficients.tolist()
    assert model.summary().n_rows == 10_000


@pytest.fixture
def shop():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "town": rng.choice(["c", "a", "b"], 60),
            "size": pd.Categorical(rng.choice(["S", "L"], 60), ["XS", "S", "L"], ordered=True),
            "open": rng.random(60) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(60), "D"),
        }
    )
    return table, 2.0 * (table["town"] == "b") + 3 * (table["size"] == "L") + np.arange(60) / 2


def test_levels_get_treatment_coding(shop):
    table, y = shop
    in_polars = pl.from_pandas(table).cast({"size": pl.Enum(["XS", "S", "L"])})
    for X in (table, in_polars):
        model = adm.LinearRegression().fit(X, y)
        terms = ("(Intercept)", "townb", "townc", "sizeL", "openTrue", "day (days)")
        assert model.summary().terms == terms
        assert_allclose(model.coef_, [2, 0, 3, 0, 0.5], atol=1e-13)
        assert_allclose(model.predict(table.iloc[:4, ::-1]), y[:4], atol=1e-13)
    without = adm.LinearRegression(fit_intercept=False).fit(table, y)
    assert without.summary().terms[:4] == ("towna", "townb", "townc", "sizeL")


def test_nulls_and_unseen_levels_are_errors_that_name_the_column(shop):
    table, y = shop
    model = adm.LinearRegression().fit(table, y)
    with pytest.raises(ValueError, match="'size' has the level 'XS'"):
        model.predict(table.assign(size="XS"))
    holed = table.assign(town=table["town"].where(table.index > 1))
    for call in (model.predict, model.predict_interval, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="'town' lacks 2 of 60"):
            call(holed)


def test_a_level_that_only_omitted_rows_have_gets_no_term(shop):
    table, y = shop
    y = y.where(table["town"] != "a")
    model = adm.LinearRegression(nan_policy="omit").fit(table, y)
    assert model.summary().terms[1:3] == ("townc", "sizeL")
    assert_allclose(model.predict(table), y, atol=1e-13)
    assert_allclose(model.diagnostics(table, y).fitted, y, atol=1e-13)


def test_a_stream_takes_its_levels_from_the_dtype(shop):
    table, y = shop
    table = table.astype({"town": "category"}).sort_values("town")[["town", "day"]]
    model = adm.LinearRegression().partial_fit(table[:9], y[table.index][:9])
    model.partial_fit(table[9:], y[table.index][9:])
    assert_allclose(model.coef_, adm.LinearRegression().fit(table, y[table.index]).coef_)


def test_too_many_levels_are_refused():
    table = pd.DataFrame({"id": pd.Categorical(np.arange(10_001))})
    with pytest.raises(ValueError, match="most of all 'id'"):
        adm.LinearRegression().fit(table, np.zeros(10_001))
