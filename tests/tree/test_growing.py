"""Criteria, stopping rules, and the parameters shared with scikit-learn."""

import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from sklearn import ensemble as sklearn_ensemble, tree as sklearn_tree

import agnostic_dm as adm

from .helpers import classes_of, mixed_table

ENTROPY = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))


@pytest.mark.parametrize(
    ("criterion", "impurity", "gain"),
    [
        ("gini", 0.375, 0.375),
        ("logworth", 0.375, 0.375),
        ("entropy", ENTROPY / math.log(2), ENTROPY / math.log(2)),
        ("log_loss", ENTROPY / math.log(2), ENTROPY / math.log(2)),
        ("deviance", 2 * ENTROPY, 2 * 4 * ENTROPY),
    ],
)
def test_units_of_impurity_and_gain(backend, engine, criterion, impurity, gain):
    X, y = backend.asarray([[0], [1], [2], [3]]), [0, 1, 1, 1]
    tree = adm.DecisionTreeClassifier(criterion=criterion).fit(X, y).tree_
    np.testing.assert_allclose(backend.numpy(tree.impurity), [impurity, 0, 0])
    assert float(adm.split_search(X, y, criterion=criterion).gain[0]) == pytest.approx(gain)


def surviving_nodes(tree, limits):
    """The nodes of a full NumPy tree that the stopping rules leave, in order."""
    cost = tree.impurity * tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
    logworth, nodes = tree.logworth, [(0, 0)]
    for node, depth in nodes:
        left = tree.children_left[node]
        if left >= 0 and (
            10 ** -logworth[node] <= limits.get("max_p_value", 1)
            and tree.impurity[node] > limits.get("min_impurity", 0)
            and cost[node] - cost[left] - cost[left + 1] >= limits.get("min_impurity_decrease", -1)
            and tree.n_node_samples[node] >= limits.get("min_samples_split", 2)
            and depth < limits.get("max_depth", math.inf)
        ):
            nodes += [(left, depth + 1), (left + 1, depth + 1)]
    return [node for node, _ in nodes]


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    task=st.sampled_from(
        [("gini", 2), ("deviance", 3), ("logworth", 3), ("logworth", 0), ("squared_error", 0)]
    ),
    bonferroni=st.booleans(),
    limits=st.fixed_dictionaries(
        {"max_p_value": st.sampled_from([1, 0.3, 0.01])},
        optional={
            "min_impurity": st.sampled_from([0.21, 0.43]),
            "min_impurity_decrease": st.sampled_from([0.011, 0.031]),
            "min_samples_split": st.integers(5, 30),
            "max_depth": st.integers(2, 4),
        },
    ),
)
def test_the_first_rule_that_applies_stops_a_node(backend, engine, seed, task, bonferroni, limits):
    (X, y), (criterion, n_classes) = mixed_table(seed, 100), task
    y, weights = classes_of(y, n_classes) if n_classes else y, 1 + np.arange(100) % 3
    estimator = adm.DecisionTreeClassifier if n_classes else adm.DecisionTreeRegressor
    model = estimator(criterion=criterion, bonferroni=bonferroni, categorical_features=[2, 3])
    full = model.set_params(max_depth=5).fit(X, y, weights).tree_
    stopped = model.set_params(**limits).fit(backend.asarray(X), y, weights).tree_
    nodes = surviving_nodes(full, limits)
    np.testing.assert_array_equal(backend.numpy(stopped.value), full.value[nodes])


@pytest.mark.parametrize(
    ("name", "limit", "splits_below"),
    [
        ("max_p_value", math.erfc(math.sqrt(2)), False),  # chi-square is 4
        ("min_impurity", 0.375, True),
        ("min_impurity_decrease", 0.375, True),
    ],
)
def test_a_figure_at_its_limit(backend, engine, name, limit, splits_below):
    def splits(factor):
        model = adm.DecisionTreeClassifier(**{name: limit * factor})
        return model.fit(backend.asarray([[0], [1], [2], [3]]), [0, 1, 1, 1]).get_n_leaves() == 2

    assert (splits(0.999), splits(1.001)) == (splits_below, not splits_below)
    assert splits(1) == (name != "min_impurity")


def untied_table(n_targets):
    """Without targets, three classes of unequal size."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 4)).astype(np.float32), rng.random(400)
    y = (X[:, :3] ** 2 + rng.normal(size=(400, 3))) * [1, 3, 0.1] + [0, 100, 0]
    y = y[:, :n_targets].squeeze() if n_targets else np.digitize(y[:, 0], [0.5, 3]) * 2 - 1
    return X, y, weights


@pytest.mark.parametrize(
    ("n_targets", "parameters"),
    [
        (0, {"max_leaf_nodes": 2}),
        (0, {"max_leaf_nodes": 12, "criterion": "entropy"}),
        (1, {"max_leaf_nodes": 25}),
        (3, {"max_leaf_nodes": 9, "max_depth": 4, "min_impurity_decrease": 0.02}),
        (1, {"max_leaf_nodes": 1000, "max_depth": 3}),
        (0, {"min_weight_fraction_leaf": 0.08}),
        (2, {"min_weight_fraction_leaf": 0.05}),
        (0, {"class_weight": "balanced", "max_depth": 3}),
        (0, {"class_weight": {-1: 2, 3: 7.5}, "min_weight_fraction_leaf": 0.1}),
        (3, {"max_depth": 4}),
    ],
    ids=str,
)
def test_agrees_with_scikit_learn(backend, engine, n_targets, parameters):
    X, y, weights = untied_table(n_targets)
    name = "DecisionTreeRegressor" if n_targets else "DecisionTreeClassifier"
    theirs = getattr(sklearn_tree, name)(min_samples_leaf=8, **parameters).fit(X, y, weights)
    ours = getattr(adm, name)(min_samples_leaf=8, **parameters).fit(backend.asarray(X), y, weights)
    method = "predict" if n_targets else "predict_proba"
    predicted = getattr(ours, method)(backend.asarray(X, float))
    np.testing.assert_allclose(backend.numpy(predicted), getattr(theirs, method)(X))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    for field in ("impurity", "weighted_n_node_samples"):
        np.testing.assert_allclose(
            np.sort(backend.numpy(getattr(ours.tree_, field))),
            np.sort(getattr(theirs.tree_, field)),
            atol=1e-10,
        )


@pytest.mark.parametrize(
    "parameters",
    [{"class_weight": "balanced", "max_leaf_nodes": 6}, {"min_weight_fraction_leaf": 0.1}],
    ids=str,
)
def test_a_forest_without_chance_agrees_with_scikit_learn(backend, engine, parameters):
    X, y, weights = untied_table(0)
    parameters = parameters | {"bootstrap": False, "max_features": None}
    theirs = sklearn_ensemble.RandomForestClassifier(2, **parameters).fit(X, y, weights)
    ours = adm.RandomForestClassifier(2, **parameters).fit(backend.asarray(X), y, weights)
    shares = ours.predict_proba(backend.asarray(X, float))
    np.testing.assert_allclose(backend.numpy(shares), theirs.predict_proba(X))


def test_each_tree_of_a_forest_gets_the_leaves_and_the_test(backend, engine):
    X, y = mixed_table(4)
    X, common = backend.asarray(X), {"categorical_features": [2, 3, 4], "random_state": 0}
    forest = adm.RandomForestRegressor(3, max_leaf_nodes=7, **common).fit(X, y)
    assert [member.get_n_leaves() for member in forest.estimators_] == [7] * 3
    mean = np.mean([backend.numpy(member.predict(X)) for member in forest.estimators_], axis=0)
    np.testing.assert_allclose(backend.numpy(forest.predict(X)), mean)
    forest = adm.RandomForestRegressor(3, max_p_value=0.01, bonferroni=True, **common).fit(X, y)
    logworths = [backend.numpy(member.tree_.logworth) for member in forest.estimators_]
    assert np.nanmin(np.concatenate(logworths)) >= 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_p_value", 0),
        ("max_p_value", 5),
        ("bonferroni", "yes"),
        ("min_impurity", -1),
        ("max_leaf_nodes", 1),
        ("min_weight_fraction_leaf", 0.6),
        ("class_weight", "even"),
        ("class_weight", {0: -1}),
        ("class_weight", {"0": 2}),
        ("class_weight", {0: 0, 1: 0}),
        ("criterion", "squared_error"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(backend, name, value):
    with pytest.raises(ValueError, match=name):
        adm.DecisionTreeClassifier(**{name: value}).fit(backend.asarray(np.eye(2)), [0, 1])
