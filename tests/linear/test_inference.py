"""Robust errors, tests, analysis of variance and interactions, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import agnostic_dm as adm

RNG = np.random.default_rng(0)
N = 120
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=N),
        "z": RNG.normal(size=N) + 3,
        "cut": RNG.choice(["a", "b", "c"], N),
        "tone": RNG.choice(["p", "q", "r"], N),
    }
)
Y = DATA["x"] * (1 + (DATA["cut"] == "b")) + RNG.normal(size=N) * (1 + DATA["x"].abs())
WEIGHTS, GROUPS = RNG.random(N) + 0.2, RNG.integers(0, 25, N)
X = RNG.normal(size=(N, 3))
PAIRS = [("x", "cut"), ("tone", "cut"), ("z", "z")]
FORMULA = "y ~ x + z + cut + tone + x:cut + cut:tone + I(z**2)"
KINDS = [(kind, {}, {}) for kind in ("HC0", "HC1", "HC2", "HC3")]
KINDS += [("cluster", {"groups": GROUPS}, {"groups": GROUPS}), ("HAC", {"lags": 4}, {"maxlags": 4})]


def in_r(name):
    return (
        name.replace("[T.", "")
        .replace("]", "")
        .replace(" ** ", "^")
        .replace("Intercept", "(Intercept)")
    )


def theirs(formula=FORMULA):
    return smf.wls(formula, DATA.assign(y=Y), weights=WEIGHTS)


def ours(columns=DATA.columns, pairs=PAIRS):
    return adm.LinearRegression(interactions=pairs).fit(DATA[columns], Y, WEIGHTS)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("kind", "options", "keywords"), KINDS, ids=[kind[0] for kind in KINDS])
def test_robust_errors(backend, intercept, kind, options, keywords):
    design = sm.add_constant(X) if intercept else X
    expected = sm.WLS(Y.to_numpy(), design, WEIGHTS).fit(
        cov_type=kind, cov_kwds=keywords, use_t=True
    )
    given = backend.asarray(X), Y.to_numpy(), WEIGHTS
    found = (
        adm.LinearRegression(fit_intercept=intercept)
        .fit(*given)
        .robust_summary(*given, kind=kind, **options)
    )
    assert_allclose(backend.numpy(found.covariance), expected.cov_params(), 1e-9, 1e-12)
    assert_allclose(backend.numpy(found.p), expected.pvalues, 1e-8)
    assert_allclose(backend.numpy(found.confidence_intervals), expected.conf_int(), 1e-8)
    assert_allclose([found.f, found.f_p], [expected.fvalue, expected.f_pvalue], 1e-8)
    matrix = RNG.normal(size=(2, design.shape[1]))
    test, peer = found.test(matrix, value=[1, 0]), expected.f_test((matrix, [1, 0]))
    assert_allclose([test.f, test.p], [peer.fvalue, peer.pvalue], 1e-8)
    assert kind in str(found)


def test_interactions_are_coded_and_named_as_in_r():
    expected = theirs().fit(cov_type="HC3", use_t=True)
    found = ours().robust_summary(DATA, Y, WEIGHTS)
    assert found.terms[7:12] == ("x:cutb", "x:cutc", "cutb:toneq", "cutc:toneq", "cutb:toner")
    order = list(map(found.terms.index, map(in_r, expected.params.index)))
    assert_allclose(found.coefficients[order], expected.params, 1e-9)
    assert_allclose(found.standard_errors[order], expected.bse, 1e-9)
    assert_allclose(ours().predict(DATA), expected.fittedvalues, 1e-9)
    by_name = found.test(["x:cut", {"x": 1, "z": -2}])
    assert_allclose(by_name.p, expected.f_test("x:cut[T.b], x:cut[T.c], x - 2 * z").pvalue, 1e-8)


@pytest.mark.parametrize("is_collinear", [False, True])
def test_type_two_table(is_collinear):
    expected = sm.stats.anova_lm(theirs().fit(), typ=2).rename(in_r)
    model = adm.LinearRegression(interactions=PAIRS)
    found = model.fit(DATA.assign(one=1.0) if is_collinear else DATA, Y, WEIGHTS).anova()
    table = found.to_frame().set_index("term")
    assert_allclose(
        table.loc[expected.index[:-1]], expected[["df", "sum_sq", "F", "PR(>F)"]][:-1], 1e-8
    )
    assert_allclose(found.residual_sum_of_squares, expected["sum_sq"].iloc[-1])
    assert not is_collinear or table.loc["one", "df"] == 0


def test_collinear_columns(backend):
    rows = backend.asarray(np.c_[X, X[:, 0] * 2 + 1])
    model, plain = adm.LinearRegression().fit(rows, Y), adm.LinearRegression().fit(X, Y)
    assert model.anova().df.tolist() == [0, 1, 1, 0]
    assert_allclose(model.anova().f[1:3], plain.anova().f[1:])
    found, expected = model.robust_summary(rows, Y), plain.robust_summary(X, Y)
    assert_allclose(backend.numpy(found.p)[2:4], expected.p[2:])
    assert_allclose([found.f, found.test({"x0": 1, "x3": 2}).f], [expected.f, expected.t[1] ** 2])
    with pytest.raises(ValueError, match="collinear"):
        model.test("x0")


def test_nested_models(backend):
    f, p, df = theirs().fit().compare_f_test(theirs("y ~ z + cut").fit())
    small = ours(["cut", "z"], None)
    for table in ours().anova(small), small.anova(ours()):
        assert_allclose([table.f[0], table.p[0], table.df[0]], [f, p, df], 1e-8)
    large = adm.LinearRegression().fit(backend.asarray(X), Y)
    table = large.anova(adm.LinearRegression().fit(backend.asarray(X[:, [2, 0]]), Y))
    assert table.term == ("x1",)
    assert_allclose(table.f, large.anova().f[1])
    through_zero = adm.LinearRegression(fit_intercept=False).fit(backend.asarray(X), Y)
    assert_allclose(large.anova(through_zero).p, large.test("(Intercept)").p)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda m: m.robust_summary(DATA, Y, WEIGHTS, kind="cluster", groups=0 * GROUPS),
            "one clu",
        ),
        (
            lambda m: m.robust_summary(DATA, Y, WEIGHTS, kind="cluster", groups=[1, 2]),
            "groups must",
        ),
        (lambda m: m.robust_summary(DATA, Y, WEIGHTS, groups=GROUPS), "no other kind"),
        (lambda m: m.robust_summary(DATA, Y, WEIGHTS, kind="HAC", lags=N), "lags must"),
        (lambda m: m.robust_summary(DATA, Y), "not what the model was fitted on"),
        (lambda _: ours(["x"], None).anova(ours(["z", "cut"], None)), "not nested"),
        (lambda m: m.anova(adm.LinearRegression().fit(DATA[["x"]], Y)), "other rows"),
        (lambda m: m.test("cutt"), "did you mean"),
        (lambda m: m.test(["x", "x"], value=[0, 1]), "contradict"),
        (lambda _: ours(pairs=[("cut", "cut")]), "no square"),
        (lambda _: ours(pairs=("x", "z")), "list of pairs"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call(ours())


def test_no_p_value_is_printed_as_zero():
    model = adm.LinearRegression().fit(X, X[:, 0] + 1e-9 * Y)
    assert model.summary().f_p == 0
    for report in model.summary(), model.anova(), model.test("x0"):
        assert "<1e-307" in str(report)
