"""Solutions against rational arithmetic and NIST's certified values."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import agnostic_dm as adm

from .calls import solve, solve_twice
from .exact import exact_lstsq, rational

pytestmark = pytest.mark.long

EPS = np.finfo(np.float64).eps


def assert_exact(backend, A, b, tolerance, **options):
    """Errors are measured by their effect on the fit, so that each column counts alike."""
    solution, intercept, rank = exact_lstsq(A, b, **options)
    sizes = np.abs(A).max(axis=0)
    allowed = tolerance * (np.abs(solution * sizes).max() + np.abs(b).max())
    for result in solve_twice(backend, A, b, **options):
        assert result.rank == rank
        assert_allclose(result.solution * sizes, solution * sizes, rtol=0, atol=allowed)
        assert_allclose(result.intercept, intercept, rtol=0, atol=allowed)


@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(1, 9), st.integers(1, 6), st.integers(1, 6)),
    spread=st.sampled_from([0, 3, 30]),
    weighted=st.booleans(),
    ridge=st.sampled_from([0.0, 0.0, 2.0**-10, 8.0]),
    fit_intercept=st.booleans(),
)
def test_any_shape_and_rank(backend, engine, seed, shape, spread, weighted, ridge, fit_intercept):
    rng = np.random.default_rng(seed)
    n_rows, inner, n_columns = shape
    A = rng.integers(-4, 5, (n_rows, inner)) @ rng.integers(-2, 3, (inner, n_columns))
    A = A * 2.0 ** rng.integers(-spread, spread + 1, n_columns)
    weights = np.append(rng.integers(0, 4, n_rows - 1), 2.0) if weighted else None
    b = rng.normal(size=n_rows)
    assert_exact(backend, A, b, 1e-10, weights=weights, ridge=ridge, fit_intercept=fit_intercept)


@pytest.mark.parametrize("digits", [0, 2, 3, 4, 5, 7, 10, 12])
def test_errors_grow_as_the_condition_number_not_its_square(backend, engine, digits):
    rng = np.random.default_rng(digits)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 4)))[0] for rows in (30, 4))
    A = (left * np.logspace(0, -digits, 4)) @ right
    assert_exact(backend, A, A @ rng.normal(size=4), 10 * EPS * 10**digits)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("columns", "target"),
    [
        ([1e200, 1.0, 1e-200], 1.0),
        ([1e-200, 1e-200, 1e-200], 1e-200),
        ([1e200, 1e200, 1e200], 1e300),
        ([1e-160, 1.0, 1.0], 1.0),
        ([1e-70, 1e-70, 1e-70], 1e-250),
    ],
)
def test_extreme_scales(backend, engine, columns, target, fit_intercept):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(12, 3)) * columns, rng.normal(size=12) * target
    assert_exact(backend, A, b, 1e-14, fit_intercept=fit_intercept)


@pytest.mark.parametrize("ridge", [0.0, 0.5])
@pytest.mark.parametrize("scale", [1e4, 1e9, 1e200])
def test_repeated_columns_of_very_different_scales(backend, engine, scale, ridge):
    large, middle, small, b = np.random.default_rng(1).normal(size=(4, 10))
    A = np.column_stack([small / scale, large * scale, middle, 2 * large * scale, middle])
    assert_exact(backend, A, b, 1e-13, ridge=ridge)


@pytest.mark.parametrize("seed", range(3))
def test_dummies_beside_columns_of_many_units(backend, seed):
    rng = np.random.default_rng(seed)
    dummies = [np.eye(6)[rng.permutation(48) % 6] for _ in range(2)]
    numbers = rng.integers(-9, 10, (48, 6))
    A = np.column_stack([*dummies, numbers, numbers[:, 0] + numbers[:, 1]])
    assert_exact(backend, A * 2.0 ** rng.integers(-30, 31, 19), rng.normal(size=48), 1e-12)


@pytest.mark.parametrize("n_rows", [3, 12])
@pytest.mark.parametrize("ridge", [1e-30, 1e30])
def test_extreme_ridge_keeps_relative_accuracy(backend, engine, ridge, n_rows):
    rng = np.random.default_rng(2)
    A, b = rng.normal(size=(n_rows, 5)), rng.normal(size=n_rows)
    for result in solve_twice(backend, A, b, ridge=ridge):
        assert_allclose(result.solution, exact_lstsq(A, b, ridge=ridge)[0], rtol=1e-11)


def test_a_column_constant_where_the_weight_is_positive_gets_zero(backend, engine):
    rng = np.random.default_rng(3)
    A = np.column_stack([np.r_[7.0, np.full(10, 0.1)], rng.normal(size=11)])
    weights = np.r_[0.0, rng.random(10)]
    for result in solve_twice(backend, A, 3 * A[:, 1] + 1, weights, fit_intercept=True):
        assert (result.rank, result.solution[0]) == (1, 0)
        assert_allclose([result.solution[1], result.intercept], [3, 1], rtol=1e-14)


def test_rcond_drops_weak_directions_whatever_the_units(backend, engine):
    common, noise = np.random.default_rng(4).normal(size=(2, 50))
    A = np.column_stack([common, common + 1e-3 * noise])
    assert solve(backend, A, common).rank == 2
    for result in solve_twice(backend, A, common, rcond=1e-2):
        assert result.rank == 1
        assert_allclose(result.solution, [0.5, 0.5], atol=1e-3)
    assert solve(backend, np.column_stack([common, 1e-9 * noise]), common, rcond=1e-2).rank == 2


@given(
    seed=st.integers(0, 2**32),
    digits=st.sampled_from([0, 4, 8, 11]),
    weighted=st.booleans(),
    ridge=st.sampled_from([0.0, 0.0, 2.0**-30]),
    fit_intercept=st.booleans(),
)
def test_high_precision_is_exact(backend, engine, seed, digits, weighted, ridge, fit_intercept):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 3)))[0] for rows in (12, 3))
    A = ((left * np.logspace(0, -digits, 3)) @ right + fit_intercept) * [1e-6, 1.0, 1e9]
    b, weights = rng.normal(size=12), rng.random(12) if weighted else None
    options = {"weights": weights, "ridge": ridge, "fit_intercept": fit_intercept}
    solution, intercept, _ = exact_lstsq(A, b, **options)
    for result in solve_twice(backend, A, b, precision="high", **options):
        assert_allclose(result.solution, solution, rtol=4 * EPS)
        assert_allclose(result.intercept, intercept, rtol=4 * EPS)


@pytest.mark.parametrize("n_rows", [21, 9000])
def test_high_precision_without_float64(no_float64, n_rows):
    x = np.arange(n_rows) % 21
    A = np.float32(x[:, None] ** np.arange(1, 5))
    b = np.float32(A.sum(axis=1) + 1000 * np.cos(np.arange(n_rows) % 7))
    _, first, counts = np.unique(x, return_index=True, return_counts=True)
    solution, intercept, _ = exact_lstsq(A[first], b[first], weights=counts, fit_intercept=True)
    result = solve(no_float64, A, b, fit_intercept=True, precision="high")
    assert_allclose([*result.solution, result.intercept], [*solution, intercept], rtol=2e-7)


@pytest.mark.parametrize("scale", [1e-200, 1e-150, 1e150, 1e200])
def test_high_precision_at_the_ends_of_the_range(backend, scale):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(9, 2)) * scale, rng.normal(size=9) * scale**0.6
    solution, intercept, _ = exact_lstsq(A, b, fit_intercept=True)
    result = solve(backend, A, b, fit_intercept=True, precision="high")
    assert_allclose([*result.solution, result.intercept], [*solution, intercept], rtol=4 * EPS)


def test_a_large_fit_is_refined_when_its_conditioning_calls_for_it(backend, engine):
    x = np.arange(21.0)
    A = x[:, None] ** np.arange(1, 8)
    b = A.sum(axis=1) + 1e6 * np.cos(x)
    solution, intercept, _ = exact_lstsq(A, b, fit_intercept=True)
    model = adm.LinearRegression().fit(backend.asarray(np.tile(A, (400, 1))), np.tile(b, 400))
    assert_allclose(backend.numpy(model.coef_), solution, rtol=4 * EPS)
    assert_allclose(backend.numpy(model.intercept_), intercept, rtol=4 * EPS)


def test_units_and_origin_change_no_fitted_value(backend, engine):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-99, 99, (40, 3)), rng.normal(size=40)
    plain, moved = map(backend.asarray, (X * 1.0, X * [1e6, 2.0**-40, 1] + [0, 7, 1e15]))
    fitted = [backend.numpy(adm.LinearRegression().fit(v, y).predict(v)) for v in (plain, moved)]
    assert_allclose(*fitted, atol=1e-15)


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]


def correct_digits(found, certified):
    certified = np.array(certified, dtype=float)
    errors = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(errors.max(), 1e-15))


@pytest.mark.parametrize("name", NIST)
def test_nist(backend, engine, name):
    folder = Path(__file__).with_name("nist")
    problem = json.loads((folder / "certified.json").read_text())[name]
    digits = json.loads((folder / "lre.json").read_text())["problems"][name]
    table = np.loadtxt(folder / problem["file"], delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = np.hstack([rational(X) ** (k + 1) for k in range(problem["degree"])]).astype(float)
    model = adm.LinearRegression(fit_intercept=problem["intercept"])
    summary = model.fit(backend.asarray(X), backend.asarray(y)).summary()
    found = np.append(backend.numpy(model.intercept_), backend.numpy(model.coef_))
    ours = correct_digits(found[-len(summary.terms) :], problem["coefficients"])
    of_errors = correct_digits(backend.numpy(summary.standard_errors), problem["standard_errors"])
    print(f"{name}: {ours:.1f} digits, and {of_errors:.1f} in the standard errors")
    assert model.rank_ == X.shape[1]
    assert ours > digits["min_coefficient_lre"]["exact_on_float64_design"] - 0.2
    assert of_errors > (6 if name == "Filip" else 12)
