"""Inputs that broke other libraries."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.exceptions import NotFittedError

import agnostic_dm as adm

from .helpers import one_decimal_table

DAY = 86_400 * 10**9


@pytest.mark.parametrize(
    "values",
    [
        [20240101, 20240102],
        [19723 * DAY, 19724 * DAY],
        [2**53 - 1, 2**53],
        [0, 1e-7],
        [1.0, np.nextafter(1, 2)],
        [np.nextafter(1, 0), 1.0],
        [0, 5e-324],
        [1.7e308, 1.79e308],
        np.array([1, np.nextafter(np.float32(1), np.float32(2))], np.float32),
        np.array([254, 255], np.uint8),
        [False, True],
    ],
    ids=str,
)
def test_close_values_split_cleanly(backend, engine, values):
    X = backend.asarray(np.array(values)[:, None])
    model = adm.DecisionTreeClassifier().fit(X, [0, 1])
    assert backend.numpy(model.tree_.n_node_samples).tolist() == [2, 1, 1]
    assert backend.numpy(model.predict(X)).tolist() == [0, 1]
    low, high = np.array(values).tolist()
    assert low <= float(backend.numpy(model.tree_.threshold)[0]) < high


def test_skipping_constant_features_leaves_room_for_those_that_vary(backend, engine):
    X, y = np.zeros((40, 70)), np.arange(40) >= 20
    X[:, 3], X[:, 67] = np.arange(40) % 7, y
    for skips, roots in ((False, {3, 67}), (True, {67})):
        forest = adm.RandomForestClassifier(20, max_features=2, skip_constant_features=skips)
        forest.set_params(random_state=0).fit(backend.asarray(X), y)
        assert {int(tree.tree_.feature[0]) for tree in forest.estimators_} == roots


@pytest.mark.long
def test_twenty_million_targets_in_a_narrow_band(backend):
    if backend.name == "strict":
        pytest.skip("sums by sorting make this size take minutes")
    if backend.name == "cupy-stand-in":
        pytest.skip("the stand-in's devices have 1 GiB free")
    X = (np.arange(20_000_000) < 17_000_001).astype(np.float32)[:, None]
    y = 1000 + np.random.default_rng(0).random(len(X), np.float32) / 100
    tree = adm.DecisionTreeRegressor().fit(backend.asarray(X), backend.asarray(y)).tree_
    assert backend.numpy(tree.n_node_samples).tolist() == [20_000_000, 2_999_999, 17_000_001]
    assert backend.numpy(tree.weighted_n_node_samples)[2] == 17_000_001
    means = [part.mean(dtype=np.float64) for part in (y, y[17_000_001:], y[:17_000_001])]
    np.testing.assert_allclose(backend.numpy(tree.value).ravel(), means, rtol=1e-14)


@pytest.mark.parametrize("outlier", [1e18, -1e18])
def test_a_far_target_blurs_no_other(backend, engine, outlier):
    X = backend.asarray(np.arange(41.0)[:, None])
    y = np.r_[1 + np.random.default_rng(0).random(40) / 1000, outlier]
    with_it = adm.DecisionTreeRegressor(max_depth=4).fit(X, y).predict(X[:40, :])
    without = adm.DecisionTreeRegressor(max_depth=3).fit(X[:40, :], y[:40]).predict(X[:40, :])
    np.testing.assert_array_equal(backend.numpy(with_it), backend.numpy(without))


def test_a_huge_weight_blurs_no_other(backend, engine):
    X, y = backend.asarray(np.arange(4.0)[:, None]), [9.0, 1, 2, 2]
    model = adm.DecisionTreeRegressor().fit(X, y, [1e30, 1e-30, 1e-30, 3e-30])
    assert backend.numpy(model.predict(X)).tolist() == y


@pytest.mark.parametrize("seed", range(3))
def test_the_draw_goes_on_past_constant_features(backend, engine, seed):
    X = np.zeros((10, 100))
    X[5:, 63] = 1
    model = adm.DecisionTreeClassifier(max_features=1, random_state=seed)
    assert backend.numpy(model.fit(backend.asarray(X), X[:, 63]).tree_.feature)[0] == 63


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_exclusive_or(backend, engine, criterion):
    X, y = backend.asarray([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    assert adm.DecisionTreeClassifier(criterion=criterion).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "labels",
    [[-3, 0, 4], [1, 2, 3], ["b", "a", "ccc"], [True, False, True], [5, 5, 5], [2.0, 1.0, 0.0]],
)
def test_labels_come_back(backend, engine, labels):
    X, y = backend.asarray(np.arange(6)[:, None]), np.repeat(labels, 2)
    for model in (
        adm.DecisionTreeClassifier(max_bins=1000),
        adm.RandomForestClassifier(2, bootstrap=False),
    ):
        predicted = model.fit(X, y).predict(X)
        predicted = predicted if y.dtype.kind == "U" else backend.numpy(predicted)
        np.testing.assert_array_equal(predicted, y, strict=True)
        assert model.predict_proba(X).shape == (6, len(set(labels)))


def test_an_unexpected_null_goes_to_the_larger_child(backend, engine):
    X, null = backend.asarray(np.arange(5.0)[:, None]), backend.asarray([[np.nan]])
    for y in ([1, 1, 1, 0, 0], [0, 0, 1, 1, 1]):
        assert backend.numpy(adm.DecisionTreeClassifier().fit(X, y).predict(null)) == [1]


def test_rows_that_cannot_be_told_apart(backend, engine):
    X = backend.asarray([[1, np.nan]] * 4)
    model = adm.DecisionTreeClassifier().fit(X, [0, 1, 1, 0])
    assert (model.get_depth(), model.get_n_leaves()) == (0, 1)
    assert backend.numpy(model.predict(X)).tolist() == [0] * 4
    assert backend.numpy(model.feature_importances_).tolist() == [0, 0]
    np.testing.assert_allclose(backend.numpy(model.predict_log_proba(X)), np.log(0.5))


def test_float32_with_weights_without_float64(no_float64):
    X, y = one_decimal_table(0, 80)
    X, weights = no_float64.asarray(X, np.float32), np.linspace(0.1, 2, 80)
    predicted = adm.DecisionTreeRegressor().fit(X, y, weights).predict(X)
    np.testing.assert_allclose(no_float64.numpy(predicted), y, atol=1e-6)
    forest = adm.RandomForestClassifier(5, random_state=0).fit(X, y > 0, weights)
    assert forest.score(X, y > 0, weights) > 0.9


def test_thresholds_round_down_when_narrowed(no_float64):
    X = np.array([[1 + 2**-23], [1 + 2**-22]], np.float32)  # their middle rounds up
    narrow = no_float64.asarray(X)
    model = adm.DecisionTreeClassifier().fit(X, [0, 1]).to(narrow)
    assert no_float64.numpy(model.predict(narrow)).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_samples_split", 22.0),
        ("min_samples_split", 1),
        ("min_samples_leaf", 0),
        ("max_depth", 0),
        ("max_depth", 2.5),
        ("max_features", "auto"),
        ("max_features", 1.5),
        ("max_bins", 1),
        ("criterion", "squared_error"),
        ("min_impurity_decrease", np.nan),
        ("random_state", -1),
        ("n_estimators", 0),
        ("n_jobs", 0),
        ("bootstrap", "no"),
        ("max_samples", 0),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*; got"):
        adm.RandomForestClassifier(**{name: value}).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        ([[np.inf], [1]], [0, 1], None, "X contains infinity"),
        ([0, 1], [0, 1], None, "X must be 2-D"),
        (np.zeros((0, 2)), [], None, "X has no rows"),
        ([[0], [1]], [0, 1, 2], None, "y must have one entry for each of the 2 rows"),
        ([[0], [1]], [0, np.nan], None, "missing .* in 1 of 2 rows"),
        ([[0], [1]], [0, 1e200], None, "y has values beyond"),
        ([[0], [1]], [0, 1], [1, -1], "sample_weight has negative"),
        ([[0], [1]], [0, 1], [0, 0], "Every sample_weight is zero"),
    ],
)
def test_bad_data_is_named(backend, X, y, weights, message):
    with pytest.raises(ValueError, match=message):
        adm.DecisionTreeRegressor().fit(backend.asarray(X), y, weights)


def test_misuse_is_named():
    model = adm.DecisionTreeClassifier()
    with pytest.raises(NotFittedError, match="Call 'fit'"):
        model.predict([[0]])
    with pytest.raises(TypeError, match="y is sparse"):
        model.fit(np.eye(2), scipy.sparse.eye(2))
    with pytest.raises(ValueError, match="y is continuous"):
        model.fit([[0], [1]], [0.5, 1])
    with pytest.raises(ValueError, match="y mixes int, str"):
        model.fit([[0], [1]], ["a", 1])
    with pytest.raises(ValueError, match=r"X has 2 features, but .* expecting 1"):
        model.fit([[0], [1]], [0, 1]).predict([[0, 1]])
