"""Splits of nominal inputs, against the enumeration of all subsets."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import agnostic_dm as adm

from .helpers import classes_of, mixed_table, rows_of_nodes


def cost(criterion, y, weights, rows):
    """The weight of some rows times their impurity."""
    y, weights = y[rows], weights[rows]
    if criterion == "squared_error":
        y = y.reshape(len(y), -1)
        return weights @ ((y - np.average(y, axis=0, weights=weights)) ** 2).mean(axis=1)
    totals = np.bincount(y, weights)
    shares = totals[totals > 0] / weights.sum()
    return weights.sum() * (shares @ (1 - shares if criterion == "gini" else -np.log2(shares)))


def gain_of(criterion, y, weights, left):
    children = cost(criterion, y, weights, left) + cost(criterion, y, weights, ~left)
    return (cost(criterion, y, weights, left | ~left) - children) / weights.sum()


def best_gain(criterion, column, y, weights, min_leaf=1):
    codes = np.nan_to_num(column, nan=-1)
    others = np.unique(codes)[1:]
    subsets = (chosen for size in range(len(others)) for chosen in combinations(others, size + 1))
    sides = (np.isin(codes, subset) for subset in subsets)
    allowed = (left for left in sides if min(left.sum(), (~left).sum()) >= min_leaf)
    return max((gain_of(criterion, y, weights, left) for left in allowed), default=0)


def estimator_for(criterion, **parameters):
    regression = criterion == "squared_error"
    estimator = adm.DecisionTreeRegressor if regression else adm.DecisionTreeClassifier
    return estimator(criterion=criterion, **parameters)


@pytest.mark.parametrize(
    ("criterion", "width"),
    [("gini", 2), ("entropy", 2), ("gini", 4), ("entropy", 3)]
    + [("squared_error", n_targets) for n_targets in (1, 2)],
)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), n_levels=st.integers(2, 6), missing=st.sampled_from([0, 0.2]))
def test_best_subset(backend, engine, criterion, width, seed, n_levels, missing):
    rng = np.random.default_rng(seed)
    column = np.where(rng.random(40) < missing, np.nan, 10 * rng.integers(n_levels, size=40))
    y = rng.normal(size=(40, width)) if criterion == "squared_error" else rng.integers(0, width, 40)
    weights, X = rng.choice([0.5, 1, 3], 40), backend.asarray(column[:, None])
    best = pytest.approx(best_gain(criterion, column, y, weights), abs=1e-9)

    found = adm.split_search(
        X, y, criterion=criterion, sample_weight=weights, categorical_features=[0]
    )
    left = np.isin(column, found.left_levels[0])
    left |= np.isnan(column) & bool(found.missing_go_to_left[0])
    assert float(found.gain[0]) == best
    assert gain_of(criterion, y, weights, left) == best

    model = estimator_for(criterion, max_depth=1, categorical_features=[0]).fit(X, y, weights)
    np.testing.assert_array_equal(backend.numpy(model.apply(X)) == 1, left)


@pytest.mark.parametrize("min_leaf", [1, 45])
def test_twelve_levels_are_searched_in_full(backend, engine, min_leaf):
    rng = np.random.default_rng(1)
    column, y = rng.choice([*range(11), np.nan], 100), rng.integers(0, 5, 100)
    found = adm.split_search(
        backend.asarray(column[:, None]), y, categorical_features=[0], min_samples_leaf=min_leaf
    )
    best = best_gain("gini", column, y, np.ones(100), min_leaf)
    assert float(found.gain[0]) == pytest.approx(best)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_more_levels_are_cut_in_the_order_of_the_leading_output(backend, engine, criterion):
    rng = np.random.default_rng(2)
    codes, weights = rng.integers(13, size=300), rng.random(300)
    if criterion == "gini":
        y = rng.choice(3, 300, p=[0.25, 0.5, 0.25])
        lead = y == 1
    else:
        y = rng.normal(size=(300, 3)) * [1, 1.5, 1]
        lead = y[:, 1]
    order = np.argsort(np.bincount(codes, weights * lead) / np.bincount(codes, weights))
    gains = [gain_of(criterion, y, weights, np.isin(codes, order[:n])) for n in range(1, 13)]
    X = backend.asarray(codes[:, None])
    found = adm.split_search(
        X, y, criterion=criterion, sample_weight=weights, categorical_features=[0]
    )
    assert float(found.gain[0]) == pytest.approx(max(gains))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_node_takes_its_best_subset(backend, engine, n_classes):
    X, y = mixed_table(3, 80)
    X, y, weights = X[:, 2:4], classes_of(y, n_classes), np.ones(80)
    model = adm.DecisionTreeClassifier(categorical_features=[0, 1]).fit(backend.asarray(X), y)
    passes = rows_of_nodes(model.tree_, backend.numpy(model.apply(backend.asarray(X))))
    np.testing.assert_array_equal(passes.sum(axis=1), backend.numpy(model.tree_.n_node_samples))
    for rows, left in zip(passes, backend.numpy(model.tree_.children_left), strict=True):
        best = max(best_gain("gini", column, y[rows], weights[rows]) for column in X[rows].T)
        ours = gain_of("gini", y[rows], weights[rows], passes[left, rows]) if left >= 0 else 0
        assert ours == pytest.approx(best, abs=1e-12)


def test_missing_against_the_rest_and_unseen_levels(backend, engine):
    X = backend.asarray([[1], [2], [3], [np.nan], [np.nan]])
    model = adm.DecisionTreeClassifier(categorical_features=[0]).fit(X, [0, 0, 0, 1, 1])
    predicted = model.predict(backend.asarray([[3], [np.nan], [2.5], [-7], [99]]))
    assert backend.numpy(predicted).tolist() == [0, 1, 1, 1, 1]
    assert model.get_n_leaves() == 2


def test_a_level_absent_from_a_node_goes_to_its_heavier_child(backend, engine):
    X = backend.asarray([[0, 1], [0, 1], [0, 2], [1, 1], [1, 2], [1, 3]])
    model = adm.DecisionTreeRegressor(categorical_features=[1])
    for weights, expected in (([1] * 6, 0), ([1, 1, 5, 1, 1, 1], 1)):
        model.fit(X, [0, 0, 1, 50, 50, 50], weights)
        assert float(model.predict(backend.asarray([[0, 3]]))[0]) == expected


@pytest.mark.parametrize(
    "levels",
    [
        np.array([-5, 0, 7], np.int8),
        np.array([0.1, 0.2, 0.3], np.float32),
        np.array([2**60, 2**60 + 1, 2**60 + 2]),
        np.array([1, 2**63 + 1, 2**63 + 2], np.uint64),
        np.array([-1e300, 0.5, 1e300]),
        np.array([False, True, False]),
    ],
    ids=str,
)
def test_any_number_can_be_a_level(backend, engine, levels):
    X = backend.asarray(levels[:, None])
    model = adm.DecisionTreeClassifier(categorical_features=[True]).fit(X, [0, 1, 0])
    assert backend.numpy(model.predict(X)).tolist() == [0, 1, 0]
    assert model.get_n_leaves() == 2


def test_thousands_of_levels(backend, engine):
    """Beyond the 255 most frequent levels, those of fewer than 5 rows count as missing."""
    codes = np.r_[np.repeat(np.arange(2000), 5), np.repeat(np.arange(2000, 2100), 4)]
    X, y = backend.asarray(codes[:, None]), codes % 3 == 0

    def is_learnt(max_bins):
        model = adm.DecisionTreeClassifier(max_bins=max_bins, categorical_features=[0]).fit(X, y)
        assert model.get_n_leaves() <= 3
        return backend.numpy(model.predict_proba(X))[:, 1] == y

    np.testing.assert_array_equal(is_learnt("auto"), codes < 2000)
    np.testing.assert_array_equal(is_learnt(300), codes < 300)
    assert is_learnt(None).all()


@pytest.mark.parametrize("marks", [[2], [-1], ["x0"], [0.0], [True], "x0", 0], ids=repr)
def test_bad_categorical_features(backend, marks):
    with pytest.raises(ValueError, match="categorical_features"):
        adm.DecisionTreeClassifier(categorical_features=marks).fit(
            backend.asarray(np.eye(2)), [0, 1]
        )
