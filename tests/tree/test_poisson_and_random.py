"""The Poisson criterion, drawn thresholds, and what `tree_` answers by itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest
from sklearn import ensemble, tree

import agnostic_dm as adm

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).astype(np.float32).astype(float)
COUNTS = RNG.poisson(np.exp(X[:, 0] - X[:, 1] ** 2 / 2)) * 1.0
WEIGHTS = RNG.random(300) + 0.1


@pytest.mark.parametrize("limit", [{"max_depth": 3}, {"max_leaf_nodes": 7}, {"ccp_alpha": 0.02}])
@pytest.mark.parametrize("y", [COUNTS, np.c_[COUNTS + 1, COUNTS[::-1] + 0.5]], ids=["one", "two"])
def test_poisson_trees_are_scikit_learns(backend, engine, limit, y):
    options = {"criterion": "poisson", "min_samples_leaf": 10, "random_state": 0} | limit
    ours = adm.DecisionTreeRegressor(**options).fit(backend.asarray(X), y, WEIGHTS).to("numpy")
    theirs = tree.DecisionTreeRegressor(**options).fit(X, y, WEIGHTS)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(np.sort(ours.tree_.impurity), np.sort(theirs.tree_.impurity), atol=1e-8)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-8)


@pytest.mark.parametrize("unit", [2.0**-60, 2.0**60])
def test_a_poisson_tree_predicts_no_zero_in_any_unit(backend, unit):
    model, rows = adm.DecisionTreeRegressor(criterion="poisson", max_depth=6), backend.asarray(X)
    expected = backend.numpy(model.fit(rows, COUNTS).predict(rows))
    assert expected.min() > 0
    assert_allclose(backend.numpy(model.fit(rows, COUNTS * unit).predict(rows)), expected * unit)


@pytest.mark.parametrize(("y", "message"), [(COUNTS - 1, "negative"), (0 * COUNTS, "not positive")])
def test_what_is_no_count_is_refused(backend, y, message):
    with pytest.raises(ValueError, match=message):
        adm.DecisionTreeRegressor(criterion="poisson").fit(backend.asarray(X), y)


def test_a_drawn_threshold_is_uniform_between_the_ends(backend, engine):
    x = np.array([[0.0], [0.1], [0.2], [5], [10]])
    forest = adm.ExtraTreesRegressor(400, max_depth=1, random_state=0)
    members = forest.fit(backend.asarray(x), np.arange(5.0)).to("numpy")
    assert kstest([m.tree_.threshold[0] / 10 for m in members], "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", [adm.ExtraTreesClassifier, adm.ExtraTreesRegressor])
@pytest.mark.parametrize("max_bins", [None, 16])
def test_the_same_extra_trees_everywhere(backend, engine, kind, max_bins):
    table = np.c_[np.where(X > 1.5, np.nan, X), np.arange(300) % 7]
    options = {"max_bins": max_bins, "categorical_features": [4], "max_depth": 6, "random_state": 0}
    ours = kind(2, **options).fit(backend.asarray(table), COUNTS % 3).to("numpy")
    with adm.config_context(engine="portable"):
        expected = kind(2, **options).fit(table, COUNTS % 3)
    for a, b in zip(ours, expected, strict=True):
        assert_array_equal(a.tree_.threshold, b.tree_.threshold)
        is_leaf = a.tree_.children_left < 0
        counts = np.bincount(a.apply(table), minlength=len(is_leaf))
        assert_array_equal(counts[is_leaf], a.tree_.n_node_samples[is_leaf])


def test_extra_trees_predict_as_well_as_scikit_learns(backend):
    y = X[:, 0] * X[:, 1] + X[:, 2]
    ours = adm.ExtraTreesRegressor(40, random_state=0).fit(backend.asarray(X[:200]), y[:200])
    theirs = ensemble.ExtraTreesRegressor(40, random_state=0).fit(X[:200], y[:200])
    assert ours.score(backend.asarray(X[200:]), y[200:]) > theirs.score(X[200:], y[200:]) - 0.04


def test_the_nodes_answer_like_the_estimator(backend):
    rows = backend.asarray(X)
    model = adm.DecisionTreeClassifier(max_depth=3).fit(rows, COUNTS % 3)
    nodes, on_host = model.tree_, backend.numpy
    assert (nodes.n_features, nodes.n_outputs, nodes.n_classes.tolist()) == (4, 1, [3])
    assert_array_equal(on_host(nodes.apply(rows)), on_host(model.apply(rows)))
    assert_array_equal(on_host(nodes.predict(rows)), on_host(model.predict_proba(rows)))
    assert (nodes.decision_path(rows) != model.decision_path(rows)).nnz == 0
    assert on_host(nodes.compute_node_depths()).max() == 4
    assert_allclose(
        on_host(nodes.compute_feature_importances()), on_host(model.feature_importances_)
    )


def test_rows_that_every_tree_drew_are_pointed_out(backend):
    with pytest.warns(UserWarning, match="Raise n_estimators"):
        adm.RandomForestRegressor(2, oob_score=True, max_depth=1).fit(backend.asarray(X), COUNTS)
