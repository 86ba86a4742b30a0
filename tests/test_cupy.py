"""What is written for CuPy's sake: QR over a stack, selection in two stages; and the stand-in."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import agnostic_dm as adm
from agnostic_dm._arrays import Place
from agnostic_dm._arrays.linalg import reflect_columns, triangularize
from agnostic_dm._arrays.selection import least_positions

RNG = np.random.default_rng(0)


@pytest.fixture
def cupy(backend):
    if not backend.name.startswith("cupy"):
        pytest.skip("needs --backend cupy or cupy-stand-in")
    import cupy

    return cupy


@pytest.fixture
def stand_in(backend, cupy):
    if backend.name != "cupy-stand-in":
        pytest.skip("needs --backend cupy-stand-in")
    return cupy


def sizes_passed_to(monkeypatch, owner, name):
    """A list that gains the shape of the first operand of each call."""
    shapes, function = [], getattr(owner, name)

    def noted(array, *arguments, **options):
        shapes.append(tuple(array.shape))
        return function(array, *arguments, **options)

    monkeypatch.setattr(owner, name, noted)
    return shapes


@pytest.mark.parametrize("shape", [(9, 4), (4, 4), (3, 5), (1, 1)])
@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 2.0**80), (np.float64, 2.0**600)])
def test_reflections_give_lapacks_triangle(backend, internal, shape, dtype, huge):
    matrices = RNG.normal(size=(6, *shape)).astype(dtype)
    matrices[1, :, 0] = 0
    matrices[2] = np.triu(matrices[2])
    matrices[3] = 0
    # The squares of these overflow and vanish.
    scales = np.array([1, 1, 1, 1, huge, 1 / huge], dtype)[:, None, None]
    reflected = backend.asarray(matrices * scales)
    reflect_columns(reflected, min(shape))
    found = backend.numpy(reflected) / scales
    expected = np.linalg.qr(matrices.astype(np.float64), mode="r")
    assert_allclose(found[:, : min(shape)], expected, atol=32 * np.finfo(dtype).eps)
    assert not found[:, min(shape) :].any()


@pytest.mark.parametrize("n_targets", [1, 5])
def test_a_stack_of_singular_problems_never_reaches_cupys_qr(backend, cupy, monkeypatch, n_targets):
    A, b = RNG.normal(size=(50, 8, 3)), RNG.normal(size=(50, 8, n_targets))
    A[:, :, 1] = A[:, :, 0]
    factored = sizes_passed_to(monkeypatch, cupy.linalg, "qr")
    with adm.config_context(engine="portable"):
        found = adm.lstsq(backend.asarray(A), backend.asarray(b))
    assert factored == []
    expected = np.linalg.pinv(A) @ b
    assert_allclose(backend.numpy(found.solution), expected, atol=1e-13)
    squares = ((A @ expected - b) ** 2).sum(axis=1)
    assert_allclose(backend.numpy(found.residual_sum_of_squares), squares)


@pytest.mark.parametrize(
    ("count", "n_rows", "n_targets", "n_calls"),
    [(9, 256, 1, 1), (9, 257, 1, 0), (9, 8, 4, 0), (1, 257, 1, 1)],
)
def test_cuda_tensors_keep_torchs_qr_where_it_is_one_call(
    backend, torch, monkeypatch, count, n_rows, n_targets, n_calls
):
    design, targets = (RNG.normal(size=(count, n_rows, width)) for width in (3, n_targets))
    factored = sizes_passed_to(monkeypatch, backend.xp.linalg, "qr")
    monkeypatch.setattr(Place, "is_host", property(lambda place: place.library == "numpy"))
    found = triangularize(backend.asarray(design), backend.asarray(targets))
    assert len(factored) == n_calls
    for ours, expected in zip(found, triangularize(design, targets), strict=True):
        assert_allclose(backend.numpy(ours), expected, atol=1e-13)


@pytest.mark.parametrize("length", [7, 28, 29, 100, 1009])
@pytest.mark.parametrize("count", [1, 7])
def test_the_least_values_are_found(backend, length, count):
    rows = [
        RNG.normal(size=length),
        RNG.integers(3, size=length),
        np.arange(length),
        -np.arange(length),  # The least lie in no group.
        np.where(np.arange(length) % 17, np.inf, 0),
        np.zeros(length),
    ]
    values = np.reshape(rows, (2, 3, length))
    positions = backend.numpy(least_positions(backend.asarray(values), count))
    assert_array_equal(
        np.sort(np.take_along_axis(values, positions, -1)), np.sort(values)[..., :count]
    )
    assert (np.diff(np.sort(positions)) > 0).all()


def test_cupys_argpartition_sees_a_small_part_of_a_tile(backend, cupy, monkeypatch):
    """Of the 20 bytes budgeted for a pair, its bound takes 8; `argpartition` takes 52 a value."""
    queries, rows = RNG.normal(size=(10, 20)), RNG.normal(size=(4000, 20))
    partitioned = sizes_passed_to(monkeypatch, backend.xp, "argpartition")
    with adm.config_context(engine="portable"):
        found = adm.knn(backend.asarray(queries), backend.asarray(rows), k=5)[1]
    assert 52 * max(map(np.prod, partitioned)) <= (20 - 8) * 10 * 4000
    assert_array_equal(backend.numpy(found), adm.knn(queries, rows, k=5)[1])


def test_the_stand_in_refuses_what_cupy_does(stand_in):
    ones = stand_in.ones(2)
    with pytest.raises(TypeError, match="Unsupported type"):
        ones + np.ones(2)
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(ones)
    with stand_in.cuda.Device(1):
        assert (ones[1:].device.id, stand_in.asarray(ones).device.id) == (0, 1)
        with pytest.raises(ValueError, match="device 1 is current"):
            ones + 1


def test_arithmetic_flushes_float32_subnormals(backend, cupy):
    tiny = backend.asarray([1e-40], np.float32)
    assert tiny.get()[0] > 0
    assert (tiny * 2).get()[0] == 0
