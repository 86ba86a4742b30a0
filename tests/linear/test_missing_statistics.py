"""A statistic that does not exist is NaN, with the reason; two-way clusters."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import agnostic_dm as adm

from ..optional import pl

RNG = np.random.default_rng(0)
FIRM, YEAR = RNG.integers(0, 20, 300), RNG.integers(0, 12, 300)
X = RNG.normal(size=(300, 2)) + RNG.normal(size=(20, 2))[FIRM] + RNG.normal(size=(12, 2))[YEAR]
Y = X[:, 0] + RNG.normal(size=20)[FIRM] + RNG.normal(size=12)[YEAR] + RNG.normal(size=300)
KINDS = {f"HC{n}": {} for n in range(4)} | {"HAC": {"lags": 2}, "cluster": {"groups": FIRM}}


def clustered(rows, y, groups, weights=None, **options):
    model = adm.LinearRegression(**options).fit(rows, y, weights)
    return model.robust_summary(rows, y, weights, kind="cluster", groups=groups)


def theirs(rows, y, groups, weights=1.0):
    model = sm.WLS(y, sm.add_constant(rows), weights)
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)


def has_stars(summary):
    return any(line.endswith("*") for line in str(summary).splitlines())


@pytest.mark.parametrize("has_covariate", [False, True])
def test_an_input_that_is_the_clusters(has_covariate):
    frame = pd.DataFrame({"arm": [*"aaabbb"], "x": [0.3, 1, 2, 0, 1.1, 2.3]})
    rows = frame if has_covariate else frame[["arm"]]
    summary = clustered(rows, [1.0, 2.1, 3.3, 7.1, 8, 9.7], frame["arm"])
    for found in summary, pickle.loads(pickle.dumps(summary)):
        assert np.isnan([*found.standard_errors[:2], *found.p[:2], found.f, found.f_p]).all()
        assert np.isnan(found.confidence_intervals[:2]).all()
        assert np.isnan(found.covariance[:2]).all()
        assert "sum to 0" in str(found)
        assert np.isnan(found.test("arm").p)
        assert "sum to 0" in str(found.test("arm"))


def test_fixed_effects_of_the_clusters_spare_the_other_terms(backend):
    rows = np.c_[X, np.eye(20)[FIRM, 1:]]
    found, expected = clustered(backend.asarray(rows), Y, FIRM), theirs(rows, Y, FIRM)
    errors = backend.numpy(found.standard_errors)
    assert_allclose(errors[1:3], expected.bse[1:3], 1e-9)
    assert np.isnan([errors[0], *errors[3:], found.f]).all()
    assert_allclose(found.test(["x0", "x1"]).f, expected.f_test(np.eye(22)[1:3]).fvalue, 1e-9)


def test_fewer_clusters_than_restrictions(backend):
    found = clustered(backend.asarray(X), Y, FIRM % 2)
    assert_allclose(backend.numpy(found.p), theirs(X, Y, FIRM % 2).pvalues, 1e-8)
    assert np.isnan([found.f, found.test(["x0", "x1"]).f]).all()
    assert "too few clusters" in str(found)


@pytest.mark.parametrize("weights", [None, RNG.random(300) + 0.1])
def test_two_way_clusters(backend, weights):
    groups = np.c_[FIRM, YEAR]
    found = clustered(backend.asarray(X), Y, backend.asarray(groups), weights)
    expected = theirs(X, Y, groups, 1.0 if weights is None else weights)
    assert_allclose(backend.numpy(found.covariance), expected.cov_params(), 1e-9)
    assert_allclose(backend.numpy(found.p), expected.pvalues, 1e-8)
    assert_allclose([found.f, found.f_p], [expected.fvalue, expected.f_pvalue], 1e-8)
    assert "20 by 12 clusters" in str(found)


def test_two_columns_of_any_kind():
    columns = {"firm": FIRM.astype(str), "year": YEAR.astype("datetime64[Y]").astype("M8[us]")}
    expected = theirs(X, Y, np.c_[FIRM, YEAR]).bse
    frame = pd.DataFrame(columns)
    for groups in (
        frame,
        frame.astype("category"),
        frame.to_numpy(),
        pl.DataFrame(columns),
        (FIRM / 7, frame["year"]),
        list(zip(FIRM.tolist(), YEAR.tolist(), strict=True)),
    ):
        assert_allclose(clustered(X, Y, groups).standard_errors, expected, 1e-9)
    assert_allclose(clustered(X, Y, np.c_[FIRM, FIRM // 2]).p, theirs(X, Y, FIRM // 2).pvalues)
    assert_allclose(clustered(X, Y, frame[["firm"]]).standard_errors, theirs(X, Y, FIRM).bse)
    with pytest.raises(ValueError, match="one way or two"):
        clustered(X, Y, frame.assign(third=1))


def test_a_negative_two_way_variance():
    cells = np.c_[np.arange(32) % 4, np.arange(32) // 8]
    rows, y = RNG.normal(size=(32, 1)), (-1.0) ** cells.sum(axis=1)
    assert theirs(rows, y, cells).cov_params()[0, 0] < 0
    found = clustered(rows, y, cells)
    assert np.isnan([found.standard_errors[0], found.covariance[0, 0], found.p[0]]).all()
    assert "negative" in str(found)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_of_leverage_one(backend, kind):
    rows = backend.asarray(np.c_[X, np.arange(300) == 0])
    model = adm.LinearRegression().fit(rows, Y)
    found = model.robust_summary(rows, Y, kind=kind, **KINDS[kind])
    errors = backend.numpy(found.standard_errors)
    assert np.isnan([*errors, found.f]).tolist() == [False, False, False, True, True]
    assert "No standard error for x2" in str(found)
    if kind in ("HC0", "HC2", "HC3"):
        assert_allclose(errors[:3], sm.OLS(Y[1:], sm.add_constant(X[1:])).fit(cov_type=kind).bse)
    if kind == "HC3":
        assert_allclose(backend.numpy(model.diagnostics(rows, Y).hc3_standard_errors), errors)


def test_a_level_without_variation_has_no_robust_error():
    frame, y = pd.DataFrame({"arm": [*"aaabbb"]}), [0.7, 0.7, 0.7, 1.0, 2.0, 4.0]
    found = adm.LinearRegression().fit(frame, y).robust_summary(frame, y, kind="HC0")
    assert_allclose(found.standard_errors, [np.nan, np.std(y[3:]) / 3**0.5])


@pytest.mark.parametrize("n_rows", [4, 300, 20_000])
@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("slope", [0, 0.1])
def test_an_exact_fit(backend, n_rows, offset, slope):
    rng = np.random.default_rng(n_rows)
    values, weights = rng.normal(size=(n_rows, 2)) + offset, rng.random(n_rows) + 0.1
    given = backend.asarray(values), slope * values[:, 0] + (0.3 - slope * offset), weights
    model = adm.LinearRegression().fit(*given)
    small = adm.LinearRegression().fit(given[0][:, :1], *given[1:])
    for summary in model.summary(), model.robust_summary(*given):
        assert np.isnan([*backend.numpy(summary.p), summary.f, summary.aic]).all()
        assert summary.sigma == 0
        assert_allclose(summary.r_squared, 1 if slope else np.nan)
        assert not has_stars(summary)
    influence = model.diagnostics(*given)
    for report in summary, model.test("x1"), model.anova(), model.anova(small), influence:
        assert "exact up to rounding" in str(report)
    assert np.isnan([model.test("x1").p, *model.anova().p, *model.anova(small).p]).all()
    for name in "standardized_residuals", "studentized_residuals", "cooks_distance":
        assert np.isnan(backend.numpy(getattr(influence, name))).all()


@pytest.mark.parametrize(("offset", "noise"), [(0, 1e-13), (1e14, 1.0)])
def test_small_errors_are_not_taken_for_rounding(backend, offset, noise):
    errors = np.random.default_rng(1).normal(size=300)
    given = backend.asarray(X), offset + X[:, 0] + noise * errors
    model, expected = adm.LinearRegression().fit(*given), sm.OLS(errors, sm.add_constant(X))
    for found, kind in (model.summary(), "nonrobust"), (model.robust_summary(*given), "HC3"):
        wanted = noise * expected.fit(cov_type=kind).bse
        assert_allclose(backend.numpy(found.standard_errors), wanted, 0.01)


def test_no_degrees_of_freedom():
    model = adm.LinearRegression().fit(X[:3], Y[:3])
    summary, influence = model.summary(), model.diagnostics(X[:3], Y[:3])
    assert np.isnan([summary.log_likelihood, summary.bic, summary.f, model.test("x0").f]).all()
    assert np.isnan(influence.hc3_standard_errors).all()
    for report in summary, influence, model.anova(), model.test("x0"):
        assert "no degrees of freedom" in str(report)
    panels = adm.plot.diagnostics(influence, ax=Figure().subplots(2, 2))
    assert "No scaled residuals" in panels[0, 0].texts[0].get_text()
    assert not len(panels[0, 1].collections[0].get_offsets())


def test_a_constant_target_has_no_r_squared_in_lstsq(backend, engine):
    for weights in None, np.abs(Y):
        found = adm.lstsq(
            backend.asarray(X), np.full(300, 0.1), weights=weights, fit_intercept=True
        )
        assert np.isnan(backend.numpy(found.r_squared))


@pytest.mark.parametrize("by_weight", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda labels: np.array(labels, float),
        lambda labels: pd.Series([v and v + 2**60 for v in labels], dtype="Int64"),
        lambda labels: pl.Series([v and v + 2**60 for v in labels]),
        lambda labels: pd.Series(labels).astype("string").astype("category"),
        lambda labels: pd.to_datetime(pd.Series(labels), unit="D"),
    ],
)
def test_the_clusters_of_dropped_rows_are_not_read(convert, by_weight):
    groups = convert([None, 99, *FIRM[2:].tolist()])
    is_kept = np.arange(300) > 1
    y, weights = (Y, is_kept * 1.0) if by_weight else (np.where(is_kept, Y, np.nan), None)
    found = clustered(X, y, groups, weights, nan_policy="omit")
    assert_allclose(found.p, theirs(X[2:], Y[2:], FIRM[2:]).pvalues, 1e-8)
    with pytest.raises(ValueError, match="no null"):
        clustered(X, Y, groups)
