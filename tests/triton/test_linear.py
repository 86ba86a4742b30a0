"""The kernel for small problems fits, and judges its fits, as the portable engine does."""

from importlib import import_module

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._engines.contract.linear_problems import Problems, Settings
from agnostic_dm._engines.portable import linear as portable

FIELDS = ("solution", "intercept", "residual_sum_of_squares", "rank", "n_rows", "condition")


@pytest.fixture
def kernels():
    return import_module("agnostic_dm._engines.triton.linear")


def random_stack(count, n_rows, n_columns, n_targets):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(count, n_rows, n_columns)) + 3
    b = rng.normal(size=(count, n_rows, n_targets)) - 2
    return A, b, rng.choice([0, 0.3, 1, 1, 4], (count, n_rows))


def assert_same_lstsq(backend, A, b, **options):
    results = []
    for engine in ("triton", "portable"):
        with adm.config_context(engine=engine):
            results.append(adm.lstsq(A, b, **options))
    for name in FIELDS + ("standard_errors",) * options.get("standard_errors", False):
        found, expected = (backend.numpy(getattr(result, name)) for result in results)
        tolerance = 1e-6 if found.dtype == np.float32 else 1e-9
        np.testing.assert_allclose(found, expected, rtol=tolerance, err_msg=name)


def arrays_in(value):
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_in(part)]
    return [] if value is None else [value]


@pytest.mark.parametrize(
    ("shape", "is_weighted", "options"),
    [
        ((19, 13, 8, 1), False, {"fit_intercept": False}),
        ((3, 17, 3, 2), True, {"fit_intercept": True, "ridge": 0.1, "keep_factor": True}),
        ((2, 1, 1, 1), False, {"fit_intercept": False, "ridge": 0.1}),
        ((2, 36, 31, 1), False, {"fit_intercept": True}),
    ],
)
def test_the_primitive_itself(backend, kernels, shape, is_weighted, options):
    """Through `lstsq`, QR would repair whatever the kernel wrongly gave up on."""
    A, b, weights = map(backend.asarray, random_stack(*shape))
    problems = Problems(A, b, weights[:, :, None] if is_weighted else None)
    settings = Settings(n_threads=1, memory_limit=2**24, **options)
    assert kernels._has_kernel(problems, settings)
    fits = (engine.solve_normal_equations(problems, settings) for engine in (kernels, portable))
    for found, expected in zip(*map(arrays_in, fits), strict=True):
        found, expected = backend.numpy(found), backend.numpy(expected)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11, strict=True)


def test_problems_that_need_the_careful_route_leave_the_others_alone(backend):
    A, b, weights = random_stack(11, 17, 3, 2)
    A[1, :, 2] = A[1, :, 0]
    A[2, :, 1] = 0.1
    A[3, 5, 1] = np.nan
    b[4, 2, 1] = np.inf
    A[5] *= 1e-160
    A[6] *= 1e160
    b[7] *= 1e-320
    A[8, :, 2] = A[8, :, 0] + 1e-7 * A[8, :, 2]
    weights[9] = 0
    A, b, weights = map(backend.asarray, (A, b, weights))
    assert_same_lstsq(backend, A, b, weights=weights, fit_intercept=True, standard_errors=True)


def test_rows_with_gaps_are_left_out(backend):
    A, b, _ = random_stack(3, 12, 3, 1)
    A[0, 0, 1] = A[1, 7, 2] = b[1, 3] = np.nan
    A, b = backend.asarray(A, np.float32), backend.asarray(b, np.float32)
    assert_same_lstsq(backend, A, b, nan_policy="omit", fit_intercept=True)


def test_strided_and_broadcast_stacks_are_read_in_place(backend, kernels):
    A, b, _ = map(backend.asarray, random_stack(6, 8, 26, 1))
    A = A.mT[::2, ::2, :]
    b = backend.xp.broadcast_to(backend.asarray(np.sin(np.arange(13)))[:, None], (3, 13, 1))
    assert all(kernels._in_place(array)[0] is array for array in (A, b))
    assert_same_lstsq(backend, A, b)


def test_integers(backend):
    A, b, _ = random_stack(3, 13, 8, 1)
    assert_same_lstsq(backend, backend.asarray(9 * A, np.int16), backend.asarray(b))


@pytest.mark.parametrize("shape", [(1, 9, 2, 1), (2, 1025, 2, 1), (2, 40, 33, 1), (2, 9, 2, 9)])
def test_other_shapes_take_array_code(backend, launches, shape):
    A, b, _ = map(backend.asarray, random_stack(*shape))
    assert_same_lstsq(backend, A, b)
    assert not launches


def test_kernel_compiles_and_works_in_float64(backend, kernels, compile_launches):
    # One launch with no option and one with all of them reach every line.
    A, b, _ = map(backend.asarray, random_stack(3, 13, 8, 1))
    assert_same_lstsq(backend, A, b)
    A, b, weights = (backend.asarray(part, np.float32) for part in random_stack(3, 12, 3, 2))
    problems = Problems(A, b, weights[:, :, None], weights[:, :, None] > 0)
    kernels.solve_normal_equations(problems, Settings(True, 1, 2**24, ridge=0.1, keep_factor=True))
    ptx = compile_launches()
    assert set(ptx) == {"solve_stack"}
    for text in ptx["solve_stack"]:
        assert "sqrt.rn.f64" in text
        assert ".approx" not in text
