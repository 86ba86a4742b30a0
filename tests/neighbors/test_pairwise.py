import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import agnostic_dm as adm


def distances(backend, *points):
    return backend.numpy(adm.pairwise_distances(*map(backend.asarray, points)))


@given(
    seed=st.integers(0, 2**16),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 30)),
    gap=st.sampled_from([0, 10, 1e5]),
    dtype=st.sampled_from([np.float32, np.float64]),
    limit=st.sampled_from([2**16, None]),
)
def test_matches_scipy_on_two_clusters(backend, seed, shape, gap, dtype, limit):
    n, m, d = shape
    rng = np.random.default_rng(seed)
    points = (rng.normal(size=(n + m, d)) + gap * rng.integers(2, size=(n + m, 1))).astype(dtype)
    with adm.config_context(memory_limit=limit):
        result = distances(backend, points[:n], points[n:])
    assert result.dtype == dtype
    assert_allclose(result, cdist(points[:n], points[n:]), rtol=max(np.finfo(dtype).eps, 1e-13))


def test_large_float32_points(backend, engine):
    assert distances(backend, np.float32([[512695]]), np.float32([[512804]])).tolist() == [[109]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_points_against_themselves(backend, dtype):
    points = np.random.default_rng(0).normal(size=(500, 9)).astype(dtype)
    alone, twice = distances(backend, points), distances(backend, points, points)
    assert_array_equal(alone, alone.T)
    for result in (alone, twice):
        assert_array_equal(np.diag(result), 0)
        assert_allclose(result, cdist(points, points), rtol=1e-6)


def test_whole_numbers_give_exact_squares(backend):
    images = np.random.default_rng(0).integers(0, 256, (40, 64), np.uint8)
    assert_allclose(distances(backend, images), cdist(images, images), rtol=2**-52)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(backend, scale):
    points = np.random.default_rng(0).normal(size=(20, 3))
    assert_allclose(distances(backend, points * scale), cdist(points, points) * scale, rtol=1e-13)


def test_batches_broadcast(backend):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(2, 1, 5, 1)), rng.normal(size=(3, 7, 1))
    assert_allclose(distances(backend, X, Y), abs(X - Y.mT), rtol=1e-13)
    assert_allclose(distances(backend, X, Y[0]), abs(X - Y[0].T), rtol=1e-13)
    assert_allclose(distances(backend, Y), abs(Y - Y.mT), rtol=1e-13)


def test_a_result_too_large_for_any_memory_is_refused():
    points = np.broadcast_to(np.uint8(1), (2**28, 1))
    with pytest.raises(MemoryError, match="use knn"):
        adm.pairwise_distances(points)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_panels_of_tiles_fill_the_whole_result(backend, metric):
    points = np.random.default_rng(0).normal(size=(150, 5))
    X = backend.asarray(points)
    with adm.config_context(memory_limit=2**15, n_threads=1):
        alone, twice = (
            backend.numpy(adm.pairwise_distances(X, Y, metric=metric)) for Y in (None, X)
        )
    assert_array_equal(alone, alone.T)
    for result in (alone, twice):
        assert_allclose(result, cdist(points, points, metric), atol=1e-14)
