import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from sklearn import tree as sklearn_tree

import agnostic_dm as adm

from . import naive
from .helpers import classes_of, one_decimal_table

pytestmark = pytest.mark.long


def assert_matches_cart(backend, X, y, weights, criterion, **limits):
    regression = criterion == "squared_error"
    estimator = adm.DecisionTreeRegressor if regression else adm.DecisionTreeClassifier
    model = estimator(criterion=criterion, max_bins=None, **limits)
    model.fit(backend.asarray(X), backend.asarray(y), backend.asarray(weights))
    nodes = naive.grow(X, y, weights, criterion, **limits)
    assert model.tree_.node_count == len(nodes)
    for name in set(nodes[0]) - {"rows"}:
        ours = backend.numpy(getattr(model.tree_, name)).astype(float)
        np.testing.assert_allclose(ours, [node[name] for node in nodes], atol=1e-12, err_msg=name)

    outputs = y[:, None] if regression else y[:, None] == np.unique(y)
    values = backend.numpy(model.tree_.value).reshape(len(nodes), -1)
    leaves = backend.numpy(model.apply(backend.asarray(X)))
    for index, node in enumerate(nodes):
        mean = np.average(outputs[node["rows"]], axis=0, weights=weights[node["rows"]])
        np.testing.assert_allclose(values[index], mean, atol=1e-13)
        if node["children_left"] == -1:
            assert set(leaves[node["rows"]]) == {index}


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("gini", 5), ("entropy", 3), ("squared_error", 12)]
)
def test_full_tree(backend, engine, criterion, n_classes, missing):
    X, y = one_decimal_table(1, 60, 3, missing)
    assert_matches_cart(backend, X, classes_of(y, n_classes), np.ones(60), criterion)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(1, 30),
    criterion=st.sampled_from(["gini", "entropy", "squared_error"]),
    limits=st.fixed_dictionaries(
        {},
        optional={
            "max_depth": st.integers(1, 4),
            "min_samples_split": st.integers(2, 8),
            "min_samples_leaf": st.integers(1, 4),
            "min_impurity_decrease": st.sampled_from([0.01, 0.125]),
        },
    ),
)
def test_weights_ties_and_limits(backend, engine, seed, n_rows, criterion, limits):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 1, 2, 3, 5, np.nan], (n_rows, 3))
    weights = rng.choice([0, 0.25, 1, 3], n_rows)
    weights[0] = 1
    assert_matches_cart(backend, X, rng.integers(0, 3, n_rows), weights, criterion, **limits)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_agrees_with_scikit_learn_where_nothing_ties(backend, engine, name):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(600, 5)).astype(np.float32), rng.random(600)
    y = X[:, :2] ** 2 + rng.normal(size=(600, 2))
    y = classes_of(y[:, 0], 3) if name.endswith("Classifier") else y
    limits = {"max_depth": 4, "min_samples_leaf": 0.04, "min_impurity_decrease": 1e-3}
    theirs = getattr(sklearn_tree, name)(**limits).fit(X, y, weights)
    ours = getattr(adm, name)(**limits).fit(backend.asarray(X), y, weights)
    new = rng.normal(size=(300, 5)).astype(np.float32)
    np.testing.assert_allclose(
        backend.numpy(ours.predict(backend.asarray(new))), theirs.predict(new)
    )
    np.testing.assert_allclose(
        backend.numpy(ours.feature_importances_), theirs.feature_importances_
    )
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert tuple(ours.tree_.value.shape) == theirs.tree_.value.shape
    assert ours.score(backend.asarray(X), y, weights) == pytest.approx(theirs.score(X, y, weights))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_split_search(backend, engine, criterion):
    X, y = one_decimal_table(2, 50, 4, missing=0.1)
    X[:, 2], y, weights = 7, classes_of(y, 4), np.arange(1.0, 51)
    found = adm.split_search(
        backend.asarray(X), y, criterion=criterion, sample_weight=weights, min_samples_leaf=3
    )
    for feature in range(4):
        best = naive.best_split(X[:, feature], y, naive.exact(weights), criterion, 3)
        gain, threshold, missing_left, _ = best or (0, np.nan, False, None)
        assert backend.numpy(found.gain)[feature] == pytest.approx(float(gain) / weights.sum())
        assert backend.numpy(found.threshold)[feature] == pytest.approx(threshold, nan_ok=True)
        assert backend.numpy(found.missing_go_to_left)[feature] == missing_left
    table, note = repr(found).split("\n\n")
    assert len(table.splitlines()) == 5
    assert "quality is lower" in note
    np.testing.assert_array_equal(found.to_frame()["gain"], backend.numpy(found.gain))
