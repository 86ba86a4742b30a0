"""Awkward arrays, devices, torch's switches, threads and installations."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import agnostic_dm as adm

from .oracle import assert_exact, brute_force, folded_keys, one_decimal

POINTS = one_decimal(0, 200, 6)
EXPECTED = brute_force(POINTS, None, 4)[1]


def memory_mapped(points, folder):
    np.save(folder / "points.npy", points)
    return np.load(folder / "points.npy", mmap_mode="r")


LAYOUTS = {
    "read-only": lambda points, _: np.broadcast_to(points, points.shape),
    "memory-mapped": memory_mapped,
    "strided": lambda points, _: np.repeat(points, 2, axis=1)[:, ::2],
    "reversed": lambda points, _: points[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": lambda points, _: np.asfortranarray(points),
    "big-endian": lambda points, _: points.astype(">f8"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_as_a_plain_copy(engine, layout, tmp_path):
    points = LAYOUTS[layout](POINTS.copy(), tmp_path)
    assert_array_equal(adm.knn(points, k=4)[1], EXPECTED)
    assert_array_equal(adm.NearestNeighbors().fit(points).kneighbors(None, 4, False), EXPECTED)
    assert_allclose(adm.pairwise_distances(points) ** 2, folded_keys(POINTS, POINTS), rtol=1e-13)
    assert_array_equal(points, POINTS)


def test_a_tensor_that_requires_grad(torch, backend, engine):
    points = backend.asarray(POINTS).requires_grad_()
    model = adm.KNeighborsRegressor(4).fit(points, points[:, 0])
    assert_allclose(backend.numpy(model.predict(None)), POINTS[EXPECTED, 0].mean(axis=1))
    assert not model.predict(points).requires_grad


def test_bfloat16_does_not_overflow(torch, backend, engine):
    points = (backend.asarray(POINTS) * 1e30).to(torch.bfloat16)
    distances, indices = adm.knn(points, k=4)
    assert distances.dtype == adm.pairwise_distances(points).dtype == torch.float32
    expected = brute_force(backend.numpy(points.float()), None, 4)[1]
    assert_array_equal(backend.numpy(indices), expected)


def test_shortened_products_change_nothing(torch, backend, engine):
    points = np.random.default_rng(0).normal(size=(400, 64)).astype(np.float32)
    tensor = backend.asarray(points)
    plain = adm.pairwise_distances(tensor)
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(tensor.device.type, dtype=torch.bfloat16):
            assert_exact(backend, points, None, 5)
            assert torch.equal(adm.pairwise_distances(tensor), plain)
            assert torch.is_autocast_enabled(tensor.device.type)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision(before)


def test_a_device_without_float64(no_float64):
    points = np.random.default_rng(0).normal(100, 1, (90, 5)).astype(np.float32)
    labels = np.arange(90) % 3
    there = no_float64.asarray(points)
    assert_array_equal(no_float64.numpy(adm.knn(there, k=3)[1]), brute_force(points, None, 3)[1])
    squares = no_float64.numpy(adm.pairwise_distances(there)) ** 2
    assert_allclose(squares, folded_keys(points, points), rtol=1e-4)
    for kind in (adm.KNeighborsClassifier, adm.KNeighborsRegressor):
        result = kind(weights="distance").fit(there, labels).predict(None)
        expected = kind(weights="distance").fit(points, labels).predict(None)
        assert_allclose(no_float64.numpy(result), expected, rtol=1e-5)


def test_arrays_in_two_places_are_refused(no_float64):
    there = no_float64.asarray(POINTS, np.float32)
    with pytest.raises(ValueError, match=r"no_float64.*numpy.*model\.to\(X\)"):
        adm.NearestNeighbors().fit(POINTS).kneighbors(there)
    with pytest.raises(ValueError, match=r"X is on numpy.*Y is on .*no_float64"):
        adm.knn(POINTS, there, k=1)


def test_several_threads_at_once(backend, engine):
    def fit_and_search(seed):
        with adm.config_context(engine=engine, n_threads=2):
            model = adm.NearestNeighbors().fit(backend.asarray(one_decimal(seed, 600, 6)))
            return backend.numpy(model.kneighbors(return_distance=False))

    with backend.threads(4) as pool:
        for seed, indices in enumerate(pool.map(fit_and_search, range(4))):
            assert_array_equal(indices, brute_force(one_decimal(seed, 600, 6), None, 5)[1])


@pytest.mark.long
def test_works_where_no_kernel_cache_can_be_written(backend):
    if backend.name != "numpy":
        pytest.skip("the same on every back end")
    # This locator serves only zipped modules, so Numba finds no folder, as in a read-only install.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    program = """if True:
        import agnostic_dm as adm
        from agnostic_dm._engines.numba.neighbors.products import _admit
        with adm.config_context(engine="numba"):
            print(adm.knn([[0.0], [1.0], [3.0]], k=1)[1].ravel(), _admit.stats.cache_path)
    """
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == "[1 0 1] None"
