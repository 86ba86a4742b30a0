"""Batches, dtypes, memory and bad input."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import agnostic_dm as adm
from agnostic_dm._engines.contract.linear_problems import Problems, Settings
from agnostic_dm._engines.portable import linear as portable

from .calls import solve


@pytest.mark.parametrize("memory_limit", [1, 2**17, None])
def test_batch_axes_broadcast(backend, engine, memory_limit):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(2, 1, 70, 3)), rng.normal(size=(1, 3, 70, 5))
    A[1, :, :, 2] = A[1, :, :, 0]
    weights = rng.random((3, 70))
    with adm.config_context(memory_limit=memory_limit, n_threads=2):
        result = solve(backend, A, b, weights)
    assert_array_equal(result.rank, [[3, 3, 3], [2, 2, 2]])
    assert_array_equal(result.intercept, np.zeros((2, 3, 5)))
    roots = np.sqrt(weights)[..., None]
    assert_allclose(result.solution, np.linalg.pinv(A * roots, 1e-10) @ (b * roots), atol=1e-13)


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_blocks_of_rows_and_threads_change_only_rounding(backend, engine, n_threads, collinear):
    rng = np.random.default_rng(1)
    A, b = rng.normal(size=(1501, 30)) + 5, rng.normal(size=1501)
    if collinear:
        A[:, 7] = A[:, 3]
    with adm.config_context(memory_limit=2**19, n_threads=n_threads):
        result = solve(backend, A, b, fit_intercept=True)
    expected = np.linalg.lstsq(A - A.mean(axis=0), b - b.mean())[0]
    assert result.rank == 30 - collinear
    assert_allclose(result.solution, expected, atol=1e-14)
    assert_allclose(result.intercept, b.mean() - A.mean(axis=0) @ expected, atol=1e-13)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("ridge", [0.0, 3.0])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_kernel_agrees_with_the_portable_primitive(fit_intercept, ridge, weighted):
    from agnostic_dm._engines.numba import linear as tuned

    data = np.random.default_rng(2).random((5, 37, 7))
    problems = Problems(data[..., :4], data[..., 4:6], data[..., 6:] if weighted else None)
    settings = Settings(fit_intercept, 1, 2**20, ridge=ridge, keep_factor=True)
    expected, found = (e.solve_normal_equations(problems, settings) for e in (portable, tuned))
    for name in ("condition", "squares", "coefficients"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-12, atol=1e-13)
    for ours, theirs in zip(found.factor, expected.factor, strict=True):
        assert_allclose(ours, theirs, atol=1e-13)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("job", ["rolling", "tall"])
@pytest.mark.long
def test_scratch_space_stays_within_the_limit(engine, job, collinear):
    series = np.random.default_rng(3).normal(size=(60_000, 9)).astype(np.float32)
    if collinear:
        series[:, 1] = series[:, 2]
    data = series if job == "tall" else sliding_window_view(series[:700], 200, axis=0).mT
    adm.lstsq(np.ones((2, 1, 1)), np.ones((2, 1)))  # loads the kernel
    with adm.config_context(memory_limit=2**21):
        assert (
            peak_bytes(lambda: adm.lstsq(data[..., 1:], data[..., 0], fit_intercept=True)) < 2**21
        )


@pytest.mark.parametrize("ridge", [0.0, 2.0])
def test_wide_problems_need_no_square_of_the_columns(backend, engine, ridge):
    rng = np.random.default_rng(4)
    A, b = rng.normal(size=(4, 100_000)), rng.normal(size=4)
    result = solve(backend, A, b, ridge=ridge)
    assert result.rank == 4
    expected = A.T @ np.linalg.solve(A @ A.T + ridge * np.eye(4), b)
    assert_allclose(result.solution, expected, atol=1e-16)


def test_an_empty_batch(backend, engine):
    result = solve(backend, np.zeros((2, 0, 5, 3)), np.zeros((2, 0, 5)), fit_intercept=True)
    assert result.solution.shape == (2, 0, 3)
    assert result.intercept.shape == result.rank.shape == (2, 0)


def test_weights_that_are_all_zero_give_zeros(backend, engine):
    A, b = np.arange(6.0).reshape(2, 3, 1), np.arange(6.0).reshape(2, 3)
    result = solve(backend, A, b, [[0.0, 0, 0], [1, 1, 1]], fit_intercept=True)
    assert_array_equal(result.rank, [0, 1])
    assert_allclose(result.solution, [[0], [1]])
    assert_allclose(result.intercept, [0, 0], atol=1e-15)


@pytest.mark.parametrize(
    ("design", "target", "expected"),
    [("f4", "f4", "f4"), ("f4", "f8", "f8"), ("u1", "f4", "f8"), ("?", "i8", "f8")],
)
def test_result_dtype(backend, engine, design, target, expected):
    A, b = np.array([[1, 0], [1, 1], [0, 0]], design), np.array([2, 5, 0], target)
    result = solve(backend, A, b, np.array([True, True, True]), fit_intercept=True)
    assert (result.solution.dtype, result.intercept.dtype) == (expected, expected)
    assert_allclose(result.solution, [2, 3])


def test_half_precision_gives_float32(engine):
    result = adm.lstsq(np.float16([[300], [600]]), np.float16([600, 1200]))
    assert_array_equal(result.solution, np.float32([2]), strict=True)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["A", "b", "weights"])
def test_nan_policy(backend, engine, name, bad):
    rng = np.random.default_rng(5)
    data = {"A": rng.random((2, 8, 2)), "b": rng.random((2, 8)), "weights": rng.random((2, 8))}
    clean = solve(backend, **data, fit_intercept=True, nan_policy="raise")
    data[name][0, 3] = bad
    result = solve(backend, **data, fit_intercept=True)
    assert np.isnan([*result.solution[0], result.intercept[0]]).all()
    assert_array_equal(result.rank, [0, 2])
    assert_array_equal(result.solution[1], clean.solution[1])
    with pytest.raises(ValueError, match=f"{name} contains (NaN|infinity)"):
        solve(backend, **data, nan_policy="raise")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.ones(4)}, r"A must have shape .* A\[:, None\]"),
        ({"A": np.ones((0, 2))}, "A has no rows"),
        ({"A": np.ones((4, 0))}, "A has no columns"),
        ({"A": np.ones((4, 2), complex)}, "A must hold real numbers"),
        ({"A": sparse.eye(4)}, "A is sparse"),
        ({"b": np.ones(5)}, r"its 4 rows.*b has \(5,\)"),
        ({"A": np.ones((3, 4, 2))}, "batch axes of length 1"),
        ({"A": np.ones((3, 4, 2)), "b": np.ones((2, 4))}, r"A has \(3,\), b has \(2,\)"),
        ({"weights": np.ones(3)}, r"weights must have shape \(\.\.\., 4\)"),
        ({"weights": [1, 1, -1, 1]}, "weights has negative values"),
        ({"ridge": -1}, "ridge must be"),
        ({"rcond": -1}, "rcond must be"),
        ({"fit_intercept": "yes"}, "fit_intercept must be"),
        ({"nan_policy": "ignore"}, "nan_policy must be"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        adm.lstsq(**{"A": np.ones((4, 2)), "b": np.ones(4), **change})
