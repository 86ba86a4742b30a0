"""Units and scales never change an answer."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import agnostic_dm as adm
from agnostic_dm._arrays import map_arrays, to_numpy
from agnostic_dm._model.averages import r_squared

from ..optional import da
from .calls import solve, solve_twice

pytestmark = pytest.mark.long

# Of the columns, the targets and the weights.
SCALES = [
    (1e-250, 1.0, 1e-150),
    (1e250, 1.0, 1e150),
    (1.0, 1e170, 1.0),
    (1.0, 1e-170, 1.0),
    (1.0, 1e-280, 1e-100),
    (1e250, 1e250, 1e300),
    (1e-250, 1e-250, 1e-300),
    (1e-100, 1e100, 1e308),
]


def problem(n_rows=20, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n_rows, 3)) + 1
    return A, A @ [1.0, -2.0, 3.0] + 4 + rng.normal(size=n_rows), rng.uniform(0.1, 1, n_rows)


@pytest.mark.parametrize(("columns", "target", "weight"), SCALES)
@pytest.mark.parametrize("route", ["plain", "high", "collinear", "wide"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_lstsq(backend, engine, columns, target, weight, route, fit_intercept):
    A, b, w = problem(2 if route == "wide" else 20)
    if route == "collinear":
        A[:, 2] = 2 * A[:, 1]
    options = {"fit_intercept": fit_intercept, "standard_errors": True}
    options["precision"] = "high" if route == "high" else "standard"
    plain = solve(backend, A, b, w, **options)
    for found in solve_twice(backend, A * columns, b * target, w * weight, **options):
        assert (found.rank, found.n_rows) == (plain.rank, plain.n_rows)
        assert_allclose(found.solution / (target / columns), plain.solution, rtol=1e-11)
        assert_allclose(found.intercept / target, plain.intercept, rtol=1e-11)
        errors = found.standard_errors / (target / columns)
        assert_allclose(errors, plain.standard_errors, rtol=1e-11)
        assert not np.isnan(found.residual_sum_of_squares)


def test_members_of_a_batch_have_their_own_units(backend, engine):
    A, b, w = problem()
    columns, target, weight = np.array([(1.0, 1.0, 1.0), *SCALES]).T[:, :, None]
    found = solve(backend, A * columns[:, None], b * target, w * weight, fit_intercept=True)
    unscaled = np.c_[found.solution / (target / columns), found.intercept / target[:, 0]]
    assert_allclose(unscaled / unscaled[0], 1, rtol=1e-12)


def test_ridge_is_in_the_callers_units(backend, engine):
    A, b, w = problem()
    for precision in "standard", "high":
        plain = solve(backend, A, b, w, ridge=2.0, precision=precision)
        found = solve(backend, A * 1e-200, b, w * 1e300, ridge=2e-100, precision=precision)
        assert_allclose(found.solution * 1e-200, plain.solution, rtol=1e-12)


def test_the_intercept_survives_slopes_that_underflow(backend, engine):
    A, b, _ = problem()
    plain = solve(backend, A, b, fit_intercept=True)
    for found in solve_twice(backend, A * 1e200, b * 1e-200, fit_intercept=True):
        assert_allclose(found.intercept * 1e200, plain.intercept, rtol=1e-12)
    with pytest.raises(ValueError, match=r"underflow.*Rescale X or y"):
        adm.LinearRegression().fit(backend.asarray(A * 1e200), b * 1e-200)


@pytest.mark.parametrize(("columns", "target", "weight"), [(1e-30, 1, 1e-25), (1e30, 1e25, 1e30)])
def test_float32(backend, no_float64, columns, target, weight):
    A, b, w = problem()
    plain = adm.LinearRegression().fit(A, b, w)
    for place in backend, no_float64:
        X, y, weights = (place.asarray(v, "f4") for v in (A * columns, b * target, w * weight))
        found = adm.lstsq(X, y, weights=weights, fit_intercept=True).solution
        assert_allclose(to_numpy(found) / (target / columns), plain.coef_, rtol=1e-4)
        model = adm.LinearRegression().fit(X, y, weights)
        assert_allclose(to_numpy(model.summary().t), plain.summary().t, rtol=1e-4)
        assert model.score(X, y, weights) == pytest.approx(plain.score(A, b, w), rel=1e-4)


@pytest.mark.parametrize(("columns", "target", "weight"), SCALES[:3])
def test_gradients(torch, backend, columns, target, weight):
    A, b, w = problem()

    def solution_and_gradient(A, b, w):
        b = backend.asarray(b).requires_grad_()
        found = adm.lstsq(backend.asarray(A), b, weights=w, fit_intercept=True).solution
        return backend.numpy(found), backend.numpy(torch.autograd.grad(found.sum(), b)[0])

    plain = solution_and_gradient(A, b, w)
    found = solution_and_gradient(A * columns, b * target, w * weight)
    assert_allclose(found[0] * columns / target, plain[0], rtol=1e-11)
    assert_allclose(found[1] * columns, plain[1], rtol=1e-9)


def answers(model, X, y, w, columns=1.0, target=1.0, weight=1.0):
    """All that a model says, in the units of the unscaled problem."""
    summary, influence, new = map_arrays(
        to_numpy,
        (model.summary(), model.diagnostics(X, y, w), model.predict_interval(X, sample_weight=w)),
    )
    per_term = target / np.r_[1.0, np.broadcast_to(columns, 3)][-len(summary.terms) :]
    return {
        "coefficients": summary.coefficients / per_term,
        "t": summary.t,
        "statistics": [summary.r_squared, summary.f, model.score(X, y, w)],
        "likelihood": summary.log_likelihood + summary.n_rows * np.log(target),
        "bounds": np.c_[new.lower, new.upper, new.standard_error] / target,
        "leverage": influence.leverage,
        "studentized": influence.studentized_residuals,
        "distance": influence.cooks_distance,
        "robust": influence.hc3_standard_errors / per_term,
    }


def assert_same_answers(found, expected):
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-9, atol=1e-11, err_msg=name)


@pytest.mark.parametrize(("columns", "target", "weight"), SCALES)
@pytest.mark.parametrize("way", ["small", "large", "stream"])
def test_the_estimator(backend, engine, columns, target, weight, way):
    A, b, w = problem(9000 if way == "large" else 20)
    X, y, weights = A * columns, b * target, w * weight
    model = adm.LinearRegression()
    if way == "stream":
        for rows in np.split(np.arange(20), [1, 2, 9]):
            model.partial_fit(backend.asarray(X[rows]), y[rows], weights[rows])
    else:
        model.fit(backend.asarray(X), y, weights)
    found = answers(model, backend.asarray(X), y, weights, columns, target)
    assert_same_answers(found, answers(adm.LinearRegression().fit(A, b, w), A, b, w))


@pytest.mark.parametrize(("columns", "target", "weight"), SCALES)
def test_dask(columns, target, weight):
    A, b, w = problem()
    X, y, weights = A * columns, b * target, w * weight
    blocks = da.from_array(X, chunks=(7, 3))
    plain = adm.LinearRegression().fit(A, b, w)
    model = adm.LinearRegression().fit(blocks, y, weights)
    assert_same_answers(answers(model, X, y, weights, columns, target), answers(plain, A, b, w))
    found = adm.lstsq(blocks, y, weights=weights, fit_intercept=True)
    assert_allclose(found.solution / (target / columns), plain.coef_, rtol=1e-11)


@given(
    seed=st.integers(0, 2**32),
    powers=st.tuples(*[st.integers(-400, 400)] * 2, st.integers(-1000, 1000)),
    fit_intercept=st.booleans(),
)
def test_powers_of_two_change_nothing(backend, engine, seed, powers, fit_intercept):
    A, b, w = problem(seed=seed)
    column, target, weight = (2.0**power for power in powers)
    columns = np.where(np.arange(3) == seed % 3, column, 1.0)
    scaled = backend.asarray(A * columns), b * target, w * weight
    model = adm.LinearRegression(fit_intercept=fit_intercept)
    expected = answers(model.fit(A, b, w), A, b, w)
    assert_same_answers(answers(model.fit(*scaled), *scaled, columns, target), expected)


def test_sigma_and_singular_values_are_in_the_callers_units(backend):
    A, b, w = problem()
    plain = adm.LinearRegression().fit(A, b, w)
    model = adm.LinearRegression().fit(backend.asarray(A * 1e-100), b * 1e170, w * 1e-100)
    assert model.summary().sigma == pytest.approx(plain.summary().sigma * 1e120)
    assert_allclose(backend.numpy(model.singular_), plain.singular_ * 1e-150)


def test_a_far_row_has_a_finite_interval(backend):
    A, b, _ = problem()
    model = adm.LinearRegression().fit(backend.asarray(A), b)
    found = model.predict_interval(backend.asarray([[1e20, 0, 0], [1e200, 0, 0]]))
    near, far = backend.numpy(found.upper)
    assert far == pytest.approx(near * 1e180)


@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
def test_r_squared(backend, internal, scale):
    y = np.array([[1.0, 1.0], [3, 3], [4, 4], [8, 8]]) * [scale, 1]
    predicted = np.array([[2.0, 2.0], [3, 3], [4, 4], [7, 7]]) * [scale, 1]
    for weights in None, np.full(4, 1e308), np.full(4, 1e-320):
        assert r_squared(y, backend.asarray(predicted), weights) == pytest.approx(1 - 2 / 26)
    assert r_squared(np.zeros(2), backend.asarray([0, scale])) == 0
    assert r_squared([9, 0.1, 0.1, 0.1], backend.asarray([1e300, 0, 0, 0]), [0, 1, 2, 4]) == 0


def test_no_rows_have_no_score(backend):
    model = adm.LinearRegression().fit(backend.asarray([[0.0], [1.0]]), [1.0, 2.0])
    with pytest.raises(ValueError, match="X has no rows"):
        model.score(backend.asarray(np.zeros((0, 1))), np.zeros(0))


def test_the_only_row_off_an_exact_line(backend, engine):
    X, y = backend.asarray(np.arange(5.0)[:, None]), [0.0, 1, 2, 3, 9]
    found = adm.LinearRegression().fit(X, y).diagnostics(X, y)
    assert backend.numpy(found.studentized_residuals)[-1] > 1e12


@pytest.mark.parametrize("code", [99999999.0, -1e18, 1e200])
@pytest.mark.parametrize("coded", ["target", "input"])
def test_a_coded_value_is_studentized_as_by_a_refit(backend, engine, code, coded):
    rng = np.random.default_rng(0)
    x, w = np.arange(11.0), rng.uniform(0.5, 2, 11)
    y = x + rng.normal(size=11)
    (y if coded == "target" else x)[4] = code
    others = np.arange(11) != 4
    design = np.c_[np.ones(11), x] * np.sqrt(w)[:, None]
    targets = y * np.sqrt(w)
    solution, (squares,), *_ = np.linalg.lstsq(design[others], targets[others])
    spread = np.hypot.reduce([1, *design[4] @ np.linalg.pinv(design[others])])
    expected = (targets[4] - design[4] @ solution) / spread / np.sqrt(squares / 8)
    X = backend.asarray(x[:, None])
    found = adm.LinearRegression().fit(X, y, w).diagnostics(X, y, w)
    assert_allclose(backend.numpy(found.studentized_residuals)[4], expected, rtol=1e-10)


def test_a_row_with_a_column_of_its_own_is_not_studentized(backend):
    A, b, _ = problem()
    X = backend.asarray(np.c_[A, np.arange(20) == 3])
    found = adm.LinearRegression().fit(X, b).diagnostics(X, b)
    assert np.flatnonzero(np.isnan(backend.numpy(found.studentized_residuals))).tolist() == [3]
