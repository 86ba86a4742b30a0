"""Solutions against rational arithmetic and NIST's certified values."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import agnostic_dm as adm

from .calls import solve, solve_twice
from .exact import exact_lstsq, rational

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


NIST_DIGITS = {
    "Norris": 12,
    "Pontius": 11.5,
    "NoInt1": 14,
    "NoInt2": 14,
    "Filip": 6.5,
    "Longley": 12,
    "Wampler1": 8.5,
    "Wampler2": 12,
    "Wampler3": 8.5,
    "Wampler4": 7,
    "Wampler5": 5,
}


@pytest.mark.parametrize("name", NIST_DIGITS)
def test_nist(backend, engine, data_dir, name):
    problem = json.loads((data_dir / "nist" / "certified.json").read_text())[name]
    table = np.loadtxt(data_dir / "nist" / problem["file"], delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = np.hstack([rational(X) ** (k + 1) for k in range(problem["degree"])]).astype(float)
    model = adm.LinearRegression(fit_intercept=problem["intercept"])
    model.fit(backend.asarray(X), backend.asarray(y))
    found = np.append(backend.numpy(model.intercept_), backend.numpy(model.coef_))
    certified = np.array(problem["coefficients"], dtype=float)
    assert model.rank_ == X.shape[1]
    assert_allclose(found[-len(certified) :], certified, rtol=10.0 ** -NIST_DIGITS[name])
