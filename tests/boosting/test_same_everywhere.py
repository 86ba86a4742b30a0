"""One seed, one model: whatever the library, the engine, the threads and the memory."""

import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

import agnostic_dm as adm
from agnostic_dm._arrays import place_of
from agnostic_dm._engines import choose_engine
from agnostic_dm._engines.contract import boosting as contract, elementary

from .. import backends
from ..tree.helpers import assert_same_trees, mixed_table
from .helpers import LOSSES, for_loss, table

NUMPY = backends.load("numpy")
NOMINAL = {"categorical_features": [2, 3, 4], "max_leaf_nodes": 9, "min_samples_leaf": 3}


def assert_reproduced(backend, model, X, y, weights, **config):
    with adm.config_context(engine="portable", n_threads=1):
        expected = clone(model).fit(X, y, weights)
    with adm.config_context(**config):
        found = clone(model).fit(backend.asarray(X), y, weights)
    assert_same_trees(found, expected)
    assert found._fitted.combination == expected._fitted.combination
    assert found._fitted.history == expected._fitted.history


@pytest.mark.parametrize("loss", LOSSES)
def test_library_and_engine(backend, engine, loss):
    X, y = mixed_table(0)
    model, y = for_loss(loss, y, max_features=0.6, early_stopping=True, max_iter=3, **NOMINAL)
    assert_reproduced(backend, model, X, y, np.arange(200) % 4 * 0.7)


@given(
    seed=st.integers(0, 99),
    loss=st.sampled_from(LOSSES),
    options=st.fixed_dictionaries(
        {
            "max_leaf_nodes": st.sampled_from([2, 7, 20, None]),
            "max_depth": st.sampled_from([2, None]),
            "min_samples_leaf": st.sampled_from([1, 5]),
            "max_features": st.sampled_from([0.1, 0.5, 1.0]),
            "l2_regularization": st.sampled_from([0.0, 2.0]),
            "learning_rate": st.sampled_from([0.1, 1.0]),
            "interaction_cst": st.sampled_from([None, "pairwise", [[0, 2], [2, 3]]]),
            "monotonic_cst": st.sampled_from([None, [1, -1, 0, 0, 0]]),
        }
    ),
    memory_limit=st.sampled_from([2**14, 2**26]),
)
def test_kernels_as_array_code(seed, loss, options, memory_limit):
    X, y = mixed_table(seed, 90)
    options["monotonic_cst"] = None if loss == "three" else options["monotonic_cst"]
    model, y = for_loss(loss, y, **NOMINAL | options)
    config = {"engine": "numba", "memory_limit": memory_limit}
    assert_reproduced(NUMPY, model, X, y, None, **config)


@pytest.mark.parametrize("loss", ["two", "three"])
@pytest.mark.parametrize("n_threads", [2, 7])
def test_threads_that_share_a_tree(loss, n_threads):
    """Two threads share the features, and seven the rows of the large nodes too."""
    X, y = table(n_rows=26_000)
    X = np.c_[X, np.random.default_rng(0).integers(9, size=(26_000, 26))]
    model, y = for_loss(loss, y, max_iter=2, max_leaf_nodes=20, categorical_features=[9])
    assert_reproduced(NUMPY, model.set_params(n_jobs=n_threads), X, y, None, engine="numba")


@pytest.mark.parametrize("loss", ["squared_error", "three"])
@pytest.mark.parametrize("options", [NOMINAL, {"interaction_cst": "pairwise", "max_features": 0.6}])
def test_a_count_in_its_own_word(backend, engine, monkeypatch, loss, options):
    """On so few rows the count takes no bits from the hessian, so the model must be the same."""
    X, y = mixed_table(0)
    model, y = for_loss(loss, y, max_iter=3, **options)
    weights = np.arange(200) % 4 * 0.7
    expected = clone(model).fit(X, y, weights)
    monkeypatch.setattr(contract, "_MOST_COUNT_BITS", 6)
    with adm.config_context(n_threads=3):
        assert_same_trees(model.fit(backend.asarray(X), y, weights), expected)


def test_a_count_in_its_own_word_for_a_sparse_table(monkeypatch):
    X, y = table()
    X = np.where(X > 0.5, X, 0)
    model, y = for_loss("two", y, max_iter=2)
    expected = clone(model).fit(X, y)
    monkeypatch.setattr(contract, "_MOST_COUNT_BITS", 6)
    assert_same_trees(model.fit(csr_array(X), y), expected)


@pytest.mark.parametrize("n_rows", [2**26 - 1, 2**26, 2**30])
def test_the_sums_of_a_long_table_fit_their_words(n_rows):
    """All the rows are like one, whose amounts are multiplied as Python's exact integers."""
    hessian, descent = np.array([[0.999]]), np.array([[-1.999]])
    coarse = contract.row_unit(hessian[0], n_rows)
    total = contract.coarse_sums(hessian, coarse) * n_rows
    units = contract.units_of(coarse, total, -descent[0], n_rows)
    sums = [word.item() * n_rows for word in contract.as_amounts(hessian, descent, units, n_rows)]
    bits = contract.count_bits(n_rows)
    assert max(map(abs, sums)) < 2**63
    assert contract.rows_in(np.array(sums), bits) == n_rows
    assert_allclose((sums[0] >> bits) * units.hessian, 0.999 * n_rows, rtol=1e-3 if bits else 1e-6)
    assert_allclose(sums[1] * units.descent, -1.999 * n_rows, rtol=1e-6)


def test_exp_and_log(backend, engine, internal):
    x = np.r_[np.random.default_rng(0).uniform(-700, 700, 500), np.linspace(-2, 2, 500), 0]
    positive = np.r_[np.exp(x), 2.0 ** np.arange(-9, 9), math.sqrt(2), 1 + 1e-15]
    for name, values in ("exp", x), ("log", positive):
        there = backend.asarray(values)
        chosen = choose_engine("trees", place_of(there), small=False)
        found = backend.numpy(chosen.leave(getattr(chosen.boosting, name)(chosen.enter(there))))
        assert_array_equal(found, getattr(elementary, name)(values))
        assert_allclose(found, list(map(getattr(math, name), values)), rtol=1e-15)


def test_without_float64(no_float64):
    X, y = table()
    model, labels = for_loss("three", y, max_iter=2)
    there = no_float64.asarray(X, np.float32)
    found = no_float64.numpy(clone(model).fit(there, labels).predict_proba(there))
    assert_allclose(found, model.fit(X, labels).predict_proba(X), atol=1e-4)
