"""Many whole numbers are counted where others are sorted. The classes are the same."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import agnostic_dm as adm


@pytest.mark.parametrize(
    "values",
    [
        np.int8([127, -128, 0]),  # Their range overflows their type.
        np.int16([5]),
        np.int32([900, -7, 3, 4]),
        np.int64([2**63 - 1, 2**63 - 9]),
        np.int64([-(2**63), 2 - 2**63]),
        np.int64([2**63 - 1, -(2**63), 0]),
    ],
    ids=str,
)
def test_whole_numbers_keep_their_values_and_type(backend, values):
    if backend.name == "jax" and values.dtype == np.int64:
        pytest.skip("JAX has 32 bits")
    labels = np.random.default_rng(0).choice(values, 2000)
    X = backend.asarray(np.searchsorted(np.sort(values), labels)[:, None] * 1.0)
    tree = adm.DecisionTreeClassifier().fit(X, backend.asarray(labels))
    assert_array_equal(backend.numpy(tree.classes_), np.sort(values), strict=True)
    assert_array_equal(backend.numpy(tree.predict(X)), labels)
