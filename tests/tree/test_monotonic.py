"""`monotonic_cst`, in trees, forests and boosting."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn import tree
from sklearn.base import clone, is_classifier

import agnostic_dm as adm

from .helpers import mixed_table
from .test_same_everywhere import assert_reproduced

BOOSTED = {"max_iter": 6, "min_samples_leaf": 2, "learning_rate": 0.7}
MODELS = [
    adm.DecisionTreeRegressor(),
    adm.DecisionTreeClassifier(),
    adm.DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=12),
    adm.RandomForestRegressor(3, max_features=2),
    adm.RandomForestClassifier(3, max_features=1),
    adm.HistGradientBoostingRegressor(**BOOSTED),
    adm.HistGradientBoostingRegressor("quantile", quantile=0.8, **BOOSTED),
    adm.HistGradientBoostingClassifier(**BOOSTED),
]
CONSTRAINED = {"monotonic_cst": [-1, 1, 0, 0, 0], "categorical_features": [3, 4]}


@pytest.mark.parametrize("model", MODELS, ids=repr)
@given(seed=st.integers(0, 10**6), offset=st.sampled_from([0, 1e9]))
@pytest.mark.long
def test_predictions_are_monotone_with_nulls_present(model, seed, offset):
    X, y = mixed_table(seed, 80, missing=0.15)
    model = clone(model).set_params(random_state=seed, **CONSTRAINED)
    model.fit(X, y > np.median(y) if is_classifier(model) else y + offset)
    grid = np.linspace(-3, 3, 31)
    for feature, direction in enumerate(CONSTRAINED["monotonic_cst"][:2]):
        rows = np.repeat(X[:30], len(grid), axis=0)
        rows[:, feature] = np.tile(grid, 30)
        found = model.predict_proba(rows)[:, 1] if is_classifier(model) else model.predict(rows)
        assert (direction * np.diff(found.reshape(30, -1)) >= 0).all()


@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
def test_the_same_trees_everywhere(backend, engine, model):
    X, y = mixed_table(1, 120)
    model = clone(model).set_params(**CONSTRAINED)
    assert_reproduced(backend, model, X, y > 0 if is_classifier(model) else y, None)


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "DecisionTreeClassifier"])
def test_scikit_learn_grows_the_same_tree(backend, engine, name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)).astype(np.float32)
    y = np.sin(3 * X[:, 0]) + X[:, 0] - X[:, 1] * X[:, 2] + rng.normal(size=300)
    y, weights = y > 0 if "Classifier" in name else y, rng.uniform(1, 2, 300)
    options = {"monotonic_cst": [1, -1, 0], "max_depth": 4, "min_samples_leaf": 9}
    ours = getattr(adm, name)(**options).fit(backend.asarray(X), y, weights)
    theirs = getattr(tree, name)(**options).fit(X, y, weights)
    method = "predict_proba" if "Classifier" in name else "predict"
    found = backend.numpy(getattr(ours, method)(backend.asarray(X)))
    np.testing.assert_allclose(found, getattr(theirs, method)(X), atol=1e-6)


def test_of_two_rows_a_later_feature_may_be_the_only_one_in_order(engine):
    model = adm.DecisionTreeRegressor(monotonic_cst=[-1, 1]).fit([[0, 0], [1, 1]], [0.0, 1.0])
    assert model.tree_.feature[0] == 1


def test_a_split_report_keeps_the_constraints():
    X, y = mixed_table(2, 150)
    model = adm.DecisionTreeRegressor(max_depth=4, **CONSTRAINED).fit(X, y)
    for node in np.flatnonzero(model.tree_.feature >= 0):
        report = model.split_report(X, y, node=node)
        own = report.feature.index(f"x{model.tree_.feature[node]}")
        assert report.gain[own] == pytest.approx(report.gain[0])


def test_columns_by_name():
    X, y = mixed_table(0)
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    expected = adm.DecisionTreeRegressor(monotonic_cst=[0, -1]).fit(frame, y).predict(frame)
    for by_name in {"b": -1}, pd.Series({"b": -1, "a": 0}):
        model = adm.DecisionTreeRegressor(monotonic_cst=by_name).fit(frame, y)
        np.testing.assert_array_equal(model.predict(frame), expected)


@pytest.mark.parametrize(
    ("constraints", "n_classes", "message"),
    [
        ([1, 0], 2, "has shape .* but the input data X has 3 features"),
        ([2, 0, 0], 2, "-1, 0 and 1"),
        ({"Age": 1}, 2, "no column of X.*'age'"),
        ({"town": 1}, 2, "'town' have no order"),
        ([1, 0, 0], 3, "multiclass"),
        (1, 2, "a list, or a dict"),
    ],
)
def test_bad_constraints(constraints, n_classes, message):
    frame = pd.DataFrame({"age": range(6), "town": list("ababab"), "size": range(6)})
    for model in adm.RandomForestClassifier(), adm.HistGradientBoostingClassifier():
        with pytest.raises(ValueError, match=message):
            model.set_params(monotonic_cst=constraints).fit(frame, np.arange(6) % n_classes)
