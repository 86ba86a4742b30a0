"""The fused selection finds the portable engine's neighbours, to the bit."""

import re
from importlib import import_module

import numpy as np
import pytest

import agnostic_dm as adm

PACKAGE = "agnostic_dm._engines.triton.neighbors"


@pytest.fixture
def kernel_calls(monkeypatch):
    kernels = import_module(PACKAGE)
    calls, least_bounds = [], kernels.least_bounds

    def counted(*arguments):
        calls.append(arguments)
        return least_bounds(*arguments)

    monkeypatch.setattr(kernels, "least_bounds", counted)
    return calls


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def assert_same_neighbors(backend, *points, memory_limit=2**26, **options):
    results = []
    for engine in ("triton", "portable"):
        with adm.config_context(engine=engine, memory_limit=memory_limit):
            results.append(adm.knn(*map(backend.asarray, points), **options))
    for found, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(backend.numpy(found), backend.numpy(expected), strict=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_ragged_sizes(backend, kernel_calls, metric):
    assert_same_neighbors(backend, normal(131, 37), normal(300, 37), k=10, metric=metric)
    assert kernel_calls


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_ties_duplicates_and_zeros_in_a_search_of_itself(backend, metric):
    assert_same_neighbors(backend, np.round(normal(200, 2)), k=5, metric=metric)


def test_clusters_too_tight_for_the_bounds(backend):
    X = 1e-7 * normal(150, 5).astype(float) + np.arange(150)[:, None] % 3
    assert_same_neighbors(backend, X, k=3)


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_lengths_far_beyond_the_range_of_float16(backend, metric):
    X = normal(140, 4)
    X[::9] *= 1e30
    X[1::9] *= 1e-30
    assert_same_neighbors(backend, X, k=3, metric=metric)


def test_batches_and_several_blocks(backend, kernel_calls):
    assert_same_neighbors(backend, normal(3, 20, 4), normal(3, 140, 4), k=2)
    assert len(kernel_calls) == 1
    # Blocks of 136 rows, and then one too short to select from.
    assert_same_neighbors(backend, normal(20, 4), normal(275, 4), k=2, memory_limit=3 * 288 * 136)
    assert len(kernel_calls) == 3


def test_one_query_in_rows_that_programs_share_out(backend):
    assert_same_neighbors(backend, normal(1, 3), np.sort(normal(2100, 3), axis=0), k=4)


def test_masses_of_copies_are_passed_over(backend, kernel_calls, monkeypatch):
    monkeypatch.setattr("agnostic_dm._neighbors.search.blocks._MIN_PAIRS_FOR_DUPLICATES", 0)
    Y = normal(1100, 3)
    Y[::2] = Y[0]
    assert_same_neighbors(backend, Y[:32], Y, k=4)
    assert kernel_calls[0][2].shape == (1, 550 + 4)


def test_longest_list(backend, kernel_calls):
    assert_same_neighbors(backend, normal(20, 3), normal(150, 3), k=107)
    assert kernel_calls


@pytest.mark.parametrize("options", [{"k": 108}, {"k": 3, "metric": "manhattan"}])
def test_other_searches_take_array_code(backend, kernel_calls, options):
    assert_same_neighbors(backend, normal(20, 3), normal(150, 3), **options)
    assert not kernel_calls


@pytest.mark.parametrize("n_features", [1, 37, 128])
def test_bounds_lie_just_below_the_products(backend, n_features):
    """A loose or wrong list would only show as time, if the search in doubt repaired it."""
    kernels = import_module(PACKAGE)
    # Terms of one sign let truncation add up.
    factors, rows = np.abs(normal(2, 20, n_features)), np.abs(normal(2, 260, n_features))
    found = kernels.least_bounds(
        *(kernels.split(backend.asarray(vectors)) for vectors in (factors, rows)),
        backend.asarray(np.zeros((2, 260)), np.float32),
        19,
    )
    bounds, picks = map(backend.numpy, found)
    products = factors.astype(float) @ rows.astype(float).mT
    picked = np.take_along_axis(products, picks, axis=-1)
    lengths = np.linalg.norm(factors, axis=-1, keepdims=True) * np.take_along_axis(
        np.linalg.norm(rows, axis=-1)[:, None, :], picks, axis=-1
    )
    shortfall = (picked - bounds) / lengths / kernels.product_error(n_features)
    assert 0 < shortfall.min() <= shortfall.max() < 2
    np.testing.assert_allclose(np.sort(picked), np.sort(products)[..., :19], rtol=1e-3)


def test_kernel_compiles_to_float16_products_with_float32_sums(backend, compile_launches):
    # The largest and the smallest tile stand for the rest.
    assert_same_neighbors(backend, normal(1, 3), normal(30, 3), k=1)
    assert_same_neighbors(backend, normal(20, 128), normal(130, 128), k=10)
    ptx = compile_launches()
    assert set(ptx) == {"_select"}
    for text in ptx["_select"]:
        products = set(re.findall(r"mma\S*\.m\d+n\d+k\d+\S*", text))
        assert products
        assert all(".f32.f16.f16" in product for product in products)
