"""Brute force in float64, and a way to hold `knn` against it."""

import numpy as np

import agnostic_dm as adm


def folded_keys(X, Y):
    """Squared distances (n, m), with the features added in the documented order."""
    terms = [
        np.subtract.outer(x, y) ** 2
        for x, y in zip(np.asarray(X, np.float64).T, np.asarray(Y, np.float64).T, strict=True)
    ]
    while len(terms) > 1:
        half = len(terms) // 2
        sums = [low + high for low, high in zip(terms[:half], terms[-half:], strict=True)]
        terms = sums + terms[half:-half]
    return terms[0]


def brute_force(X, Y, k):
    keys = folded_keys(X, X if Y is None else Y)
    if Y is None:
        np.fill_diagonal(keys, np.inf)
    indices = np.argsort(keys, axis=1, kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(keys, indices, axis=1)), indices


def search(backend, X, Y, k):
    found = adm.knn(backend.asarray(X), None if Y is None else backend.asarray(Y), k=k)
    return tuple(backend.numpy(array) for array in found)


def assert_exact(backend, X, Y, k):
    distances, indices = search(backend, X, Y, k)
    expected_distances, expected_indices = brute_force(X, Y, k)
    assert indices.dtype == np.int64
    np.testing.assert_array_equal(indices, expected_indices)
    np.testing.assert_allclose(distances, expected_distances, rtol=np.finfo(distances.dtype).eps)


def one_decimal(seed, *shape):
    return np.random.default_rng(seed).integers(0, 8, shape) / 10
