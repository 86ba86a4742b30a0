"""Summaries, intervals and diagnostics against R, the textbook, and refits without a row."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import agnostic_dm as adm
from agnostic_dm._arrays import map_arrays, to_numpy


def close(found, expected):
    assert_allclose(to_numpy(found) if hasattr(found, "shape") else found, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "name", ["airquality", "airquality_no_intercept", "carseats_factors", "iris_rank_deficient"]
)
def test_r(backend, data_dir, name):
    r = json.loads((data_dir / "r" / "lm" / f"{name}.json").read_text())
    table = pd.read_csv(data_dir / "r" / r["data"])
    if r["aliased"]:
        table["Petal.Sum"] = table["Petal.Length"] + table["Petal.Width"]
    target, inputs = r["formula"].split(" ~ ")
    X, y = table[inputs.removeprefix("0 + ").split(" + ")], table[target]
    if backend.name != "numpy" and not r["factor_levels"]:
        X = backend.asarray(X)
    model = adm.LinearRegression(fit_intercept=not inputs.startswith("0"), nan_policy="omit")
    summary, influence = model.fit(X, y).summary(), model.diagnostics(X, y)

    for field in ("sigma", "r_squared", "log_likelihood", "aic", "bic", "df_residual"):
        close(getattr(summary, field), r[field])
    close(summary.adjusted_r_squared, r["adj_r_squared"])
    close([summary.f, summary.df_model, summary.df_residual, summary.f_p], list(r["f"].values()))
    for field in ("fitted", "leverage", "cooks_distance", "studentized_residuals"):
        close(to_numpy(getattr(influence, field))[r["rows"]], r[field])
    close(to_numpy(model.predict(X))[r["rows"]], r["fitted"])
    for kind in ("confidence", "prediction"):
        found = model.predict_interval(X, kind=kind).to_frame().iloc[r["intervals"]["rows"]]
        # Older SciPy has t quantiles to about 10 digits, and a bound near 0 keeps fewer.
        bounds, expected = found[["lower", "upper"]].to_numpy(), np.array(r["intervals"][kind])
        slack = (
            1e-10 * np.diff(expected).min() * (np.lib.NumpyVersion(scipy.__version__) < "1.17.0")
        )
        assert_allclose(bounds, expected, rtol=1e-9, atol=slack)
        close(found["standard_error"].to_numpy(), r["intervals"]["se_fit"])

    known = [0, 4] if r["aliased"] else slice(None)
    for field in ("coefficients", "standard_errors", "t", "p"):
        close(to_numpy(getattr(summary, field))[known], np.array(r[field], float)[known])
    close(to_numpy(summary.confidence_intervals)[known], np.array(r["conf_int_95"], float)[known])
    if isinstance(X, pd.DataFrame):
        assert list(summary.terms) == r["terms"]
    assert summary.not_estimable == (summary.terms[1:4] if r["aliased"] else ())


def test_prostate(backend, data_dir):
    book = json.loads((data_dir / "esl" / "expected.json").read_text())["prostate"]
    table = pd.read_csv(data_dir / "esl" / "prostate.csv")
    X = table[book["terms"][1:]]
    X, y, train = ((X - X.mean()) / X.std()).to_numpy(), table["lpsa"], table["train"] == 1
    model = adm.LinearRegression().fit(backend.asarray(X[train]), y[train])
    summary = model.summary()
    close(summary.coefficients, book["table_3_2_coefficients"]["computed"])
    close(summary.standard_errors, book["table_3_2_standard_errors"]["computed"])
    close(summary.t, book["table_3_2_z_scores"]["computed"])
    close(summary.sigma**2 * summary.df_residual, book["rss_full"]["computed"])
    errors = backend.numpy(model.predict(backend.asarray(X[~train]))) - y[~train]
    close(float(np.mean(errors**2)), book["test_error"]["computed"])


@pytest.fixture
def weighted():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(25, 2)) + 3, rng.random(25) + 0.1
    return X, X @ [1.0, -2.0] + rng.normal(size=25) / np.sqrt(weights), weights


def test_weights_are_precisions_and_a_row_of_weight_zero_is_absent(backend, weighted):
    X, y, weights = weighted
    design = np.column_stack([np.ones(25), X])
    inverse = np.linalg.inv(design.T * weights @ design)
    residuals = y - design @ inverse @ (design.T * weights @ y)
    squares = weights @ residuals**2
    model = adm.LinearRegression()
    model.fit(backend.asarray([*X, [9, 9]]), [*y, 50], [*weights, 0])
    summary = model.summary(level=0.9)
    close(summary.standard_errors, np.sqrt(np.diag(inverse) * squares / 22))
    close(summary.r_squared, 1 - squares / (weights @ (y - np.average(y, weights=weights)) ** 2))
    close(
        summary.log_likelihood,
        stats.norm.logpdf(residuals, 0, (squares / 25 / weights) ** 0.5).sum(),
    )
    found = model.predict_interval(backend.asarray(X), level=0.9, sample_weight=weights)
    variance = (np.sum(design @ inverse * design, axis=1) + 1 / weights) * squares / 22
    close(found.upper - found.fitted, stats.t.ppf(0.95, 22) * np.sqrt(variance))


def test_diagnostics_are_what_leaving_a_row_out_does(backend, weighted):
    X, y, weights = weighted
    design = np.column_stack([np.ones(25), X]) * np.sqrt(weights)[:, None]
    targets = y * np.sqrt(weights)
    solution, (squares,), *_ = np.linalg.lstsq(design, targets)
    refits = [np.linalg.lstsq(np.delete(design, i, 0), np.delete(targets, i)) for i in range(25)]
    changes = np.array([solution - refit[0] for refit in refits])
    leverage = np.diag(design @ np.linalg.pinv(design))
    spread = np.sqrt(np.array([refit[1][0] for refit in refits]) / 21 * (1 - leverage))
    rows = backend.asarray(X)
    with adm.config_context(memory_limit=2000):
        found = adm.LinearRegression().fit(rows, y, weights).diagnostics(rows, y, weights)
    close(backend.numpy(found.leverage), leverage)
    close(found.studentized_residuals, (targets - design @ solution) / spread)
    close(found.cooks_distance, np.sum((changes @ design.T) ** 2, axis=1) / (3 * squares / 22))
    close(found.hc3_standard_errors, np.sqrt(np.sum(changes**2, axis=0)))
    panels = adm.plot.diagnostics(found, ax=Figure().subplots(2, 2))
    close(panels[1, 1].collections[0].get_offsets()[:, 0].data, leverage)


def test_diagnostics_refuse_other_rows(backend, weighted):
    X, y, weights = weighted
    model = adm.LinearRegression().fit(backend.asarray(X), y, weights)
    for other in ((X, y), (X[1:], y[1:], weights[1:]), (X, y[::-1], weights), (X * 2, y, weights)):
        with pytest.raises(ValueError, match="not what the model was fitted on"):
            model.diagnostics(*map(backend.asarray, other))


@pytest.mark.parametrize(
    ("extra", "names"),
    [
        (lambda X: [X[:, 0] > 3, X[:, 0] <= 3], ("(Intercept)", "x2", "x3")),
        (lambda X: [X[:, 0] * 0 + 1e-9], ("(Intercept)", "x2")),
        (lambda X: [X[:, 0] * 0], ("x2",)),
        (lambda X: [X[:, 1] * 1e9], ("x1", "x2")),
        (lambda X: [X[:, 1] + 1, 1e14 + np.arange(25)], ("(Intercept)", "x1", "x2")),
    ],
)
def test_terms_that_cannot_be_estimated_are_named(backend, weighted, extra, names):
    X, y, _ = weighted
    X = np.column_stack([X, *extra(X)])
    model = adm.LinearRegression().fit(backend.asarray(X), y)
    summary = model.summary()
    assert summary.not_estimable == names
    assert ", ".join(names) in repr(summary)
    is_named = np.isin(summary.terms, names)
    assert np.isnan(backend.numpy(summary.standard_errors)).tolist() == is_named.tolist()
    X[0, 2] += 1 + abs(X[0, 2])
    lower = backend.numpy(model.predict_interval(backend.asarray(X[:2])).lower)
    assert np.isnan(lower).tolist() == [True, False]


def test_no_rows_to_spare_give_no_standard_errors(backend):
    X, y = backend.asarray([[0.0], [1.0]]), [1.0, 3.0]
    model = adm.LinearRegression().fit(X, y)
    summary = map_arrays(to_numpy, model.summary())
    assert backend.numpy(model.summary().coefficients).tolist() == [1, 2]
    assert summary.df_residual == 0
    assert np.isnan([*summary.standard_errors, *summary.p, summary.sigma]).all()
    assert_allclose(backend.numpy(model.diagnostics(X, y).leverage), 1)


def test_the_summary_is_a_table_and_names_stay_text(weighted):
    X, y, _ = weighted
    summary = adm.LinearRegression().fit(pd.DataFrame(X, columns=["<b>", "z"]), y).summary()
    assert "&lt;b&gt;" in summary._repr_html_()
    assert repr(summary).splitlines()[3].endswith("***")
    close(summary.to_frame()["p"].to_numpy(), summary.p)


def test_a_large_well_conditioned_fit_has_the_same_summary(backend, engine):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9000, 4)) + 50, rng.normal(size=9000)
    design = np.column_stack([np.ones(9000), X])
    (squares,) = np.linalg.lstsq(design, y)[1]
    summary = adm.LinearRegression().fit(backend.asarray(X), y).summary()
    close(
        summary.standard_errors,
        np.linalg.norm(np.linalg.pinv(design), axis=1) * (squares / 8995) ** 0.5,
    )
    close(summary.r_squared, 1 - squares / (9000 * y.var()))
