"""Arrays of a library that is not known here either work, or are told what they lack."""

from types import ModuleType

import numpy as np
import pytest

import agnostic_dm as adm

strict = pytest.importorskip("array_api_strict")

X, Y = np.arange(8.0).reshape(4, 2), np.arange(4.0)


def array_of_library(without=(), **replaced):
    library = ModuleType("unknown")
    vars(library).update({n: getattr(strict, n) for n in strict.__all__ if n not in without})
    vars(library).update(replaced)

    class Unknown:
        ndim, shape = 1, (4,)

        def __array_namespace__(self, api_version=None):
            return library

    return Unknown()


class Frozen:
    dtype = strict.int32

    def __init__(self, *args, **kwargs):
        pass


@pytest.mark.parametrize(
    "call",
    [
        lambda array: adm.knn(array, k=1),
        lambda array: adm.lstsq(X, array),
        lambda array: adm.DecisionTreeClassifier().fit(array, Y),
        lambda array: adm.DecisionTreeClassifier().fit(X, array),
        lambda array: adm.LinearRegression().fit(X, Y).to(array),
        lambda array: adm.metrics.accuracy(Y, array),
    ],
)
def test_missing_functions_are_named(call):
    array = array_of_library(without=("searchsorted", "unique_inverse"))
    with pytest.raises(TypeError, match=r"of unknown .* lacks searchsorted, unique_inverse\. Conv"):
        call(array)


def test_missing_abilities_are_named():
    lacks = "array.device, array.__dlpack__, 64-bit integers, assignment to items"
    with pytest.raises(TypeError, match=lacks):
        adm.knn(array_of_library(zeros=Frozen), k=1)


def test_what_only_converts_to_numpy_is_answered_in_numpy():
    class Convertible:
        def __array__(self, dtype=None, copy=None):
            return X

    predicted = adm.DecisionTreeRegressor().fit(Convertible(), Y).predict(Convertible())
    np.testing.assert_array_equal(predicted, Y, strict=True)
