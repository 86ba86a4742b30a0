"""The split search in array code: its building blocks, and what it would ask of a GPU."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import agnostic_dm as adm
from agnostic_dm._arrays.segments import (
    Segments,
    ordered_sum,
    put,
    running_sums,
    scatter_add_by_row,
)
from agnostic_dm._engines.portable.trees.choice import feature_order, first_features

from ..traffic import traffic_of

pytestmark = pytest.mark.usefixtures("internal")


@given(sizes=st.lists(st.integers(0, 5), min_size=1, max_size=6), seed=st.integers(0, 99))
def test_segments_agree_with_a_loop(backend, sizes, seed):
    random = np.random.default_rng(seed)
    bounds = np.append(0, np.cumsum(sizes))
    which = random.integers(len(sizes), size=4)
    segments, positions = Segments.chosen(backend.asarray(bounds), backend.asarray(which))
    parts = [np.arange(bounds[i], bounds[i + 1]) for i in which]
    np.testing.assert_array_equal(backend.numpy(positions), np.concatenate(parts))
    np.testing.assert_array_equal(backend.numpy(segments.sum(positions)), list(map(sum, parts)))
    values = random.normal(size=(2, 4))
    spread = backend.numpy(segments.spread(backend.asarray(values)))
    np.testing.assert_array_equal(spread, np.repeat(values, list(map(len, parts)), axis=1))


@pytest.mark.parametrize("length", [3, 2000])
def test_scatters_and_scans_by_row(backend, length):
    random = np.random.default_rng(0)
    index = random.integers(7, size=(3, length))
    values = random.integers(-(2**50), 2**50, length)
    sums = scatter_add_by_row(backend.asarray(index), backend.asarray(values), 8)
    expected = [[values[row == cell].sum() for cell in range(8)] for row in index]
    np.testing.assert_array_equal(backend.numpy(sums), expected)

    flags = put(backend.asarray(index[0]), backend.asarray(index[0] + 1, np.uint8), 8)
    assert backend.numpy(flags).tolist() == [(i + 1) * (i in index[0]) for i in range(8)]

    wrapping = random.integers(2**62, size=(2, 3, length))
    found = backend.numpy(running_sums(backend.asarray(wrapping)))
    np.testing.assert_array_equal(found, wrapping.cumsum(axis=2))


@pytest.mark.parametrize("shape", [(100,), (100, 1), (100, 3), (3000, 2, 5)])
def test_terms_are_added_first_to_last(backend, shape):
    terms = np.random.default_rng(0).normal(size=shape) ** 9
    np.testing.assert_array_equal(backend.numpy(ordered_sum(backend.asarray(terms))), sum(terms))


@pytest.mark.parametrize(("n_features", "count"), [(12, 1), (16, 2), (50, 7), (50, 30), (900, 30)])
def test_the_first_draws_begin_the_whole_order(backend, n_features, count):
    keys = backend.asarray(np.random.default_rng(0).integers(2**62, size=300))
    expected = backend.numpy(feature_order(keys, n_features))[:, :count]
    np.testing.assert_array_equal(backend.numpy(first_features(keys, n_features, count)), expected)


def fit_traffic(backend, model, X, y):
    X, y = backend.asarray(X), backend.asarray(y)
    with adm.config_context(engine="portable", memory_limit=2**32):
        return traffic_of(backend, lambda: model.fit(X, y))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_calls_do_not_grow_with_the_classes(torch, backend, criterion):
    X = np.random.default_rng(0).normal(size=(600, 3))
    tree = adm.DecisionTreeClassifier(criterion=criterion, max_depth=1)
    few, many = (fit_traffic(backend, tree, X, np.arange(600) % n).calls for n in (5, 100))
    assert few == many


def test_bytes_for_each_row_and_drawn_feature(torch, backend):
    """Large nodes, where a row's own work counts, and not its cell's."""
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 16)).astype(np.float32)
    y = X.sum(axis=1) > 0
    shallow, deep = (
        adm.RandomForestClassifier(2, max_depth=depth, random_state=0) for depth in (1, 3)
    )
    moved = fit_traffic(backend, deep, X, y).bytes - fit_traffic(backend, shallow, X, y).bytes
    n_rows = sum(int(tree.tree_.n_node_samples[0]) for tree in deep.estimators_)
    assert moved / (2 * n_rows * deep.max_features_) < 400


def test_no_scan_has_few_long_rows(torch, backend, monkeypatch):
    """CUDA would give each row to one block of threads."""
    lengths = []
    scan = backend.xp.cumulative_sum

    def watched(values, *, axis=None, **options):
        if values.ndim > 1 and axis % values.ndim == values.ndim - 1:
            lengths.append(values.shape[-1])
        return scan(values, axis=axis, **options)

    monkeypatch.setattr(backend.xp, "cumulative_sum", watched)
    X = np.random.default_rng(0).normal(size=(5000, 2))
    fit_traffic(backend, adm.DecisionTreeRegressor(max_depth=4), X, X[:, 0])
    assert 0 < max(lengths) <= 1024
