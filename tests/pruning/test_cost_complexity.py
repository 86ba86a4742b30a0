"""`ccp_alpha` and its path against scikit-learn, and `prune_cv` against a plain loop."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from ..tree.helpers import assert_same_trees, classes_of
from .naive import Rows, Subtrees, as_loss, close, labels_of, least, loss_of, predictions

pytestmark = pytest.mark.long


def untied_rows(n_classes, n_targets=1, n_rows=120):
    """Uneven weights leave no ties between splits, which scikit-learn would break at random.

    They are whole, or its rounding would make it split pure nodes.
    """
    rng = np.random.default_rng(n_classes + n_targets)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32).astype(float)
    y = (X[:, :1] - X[:, 1:2] ** 2 + rng.normal(size=(n_rows, n_targets))).squeeze()
    weights = rng.integers(500, 1500, n_rows).astype(float)
    return Rows(X, classes_of(y, n_classes) if n_classes else y, weights)


def estimator(library, n_classes, family="DecisionTree", **options):
    return getattr(library, family + ("Classifier" if n_classes else "Regressor"))(**options)


@pytest.mark.parametrize(
    ("criterion", "n_classes", "n_targets"),
    [("gini", 2, 1), ("entropy", 3, 1), ("squared_error", 0, 1), ("squared_error", 0, 2)],
)
def test_path_and_trees_are_scikit_learns(backend, engine, criterion, n_classes, n_targets):
    rows = untied_rows(n_classes, n_targets)
    options = {"criterion": criterion, "min_samples_leaf": 5, "max_depth": 4, "ccp_alpha": 0.1}
    options["random_state"] = 0
    ours, theirs = (estimator(library, n_classes, **options) for library in (adm, tree))
    path = ours.cost_complexity_pruning_path(*rows.on(backend), rows.weights)
    expected = theirs.cost_complexity_pruning_path(rows.X, rows.y, rows.weights)
    assert not hasattr(ours, "classes_")
    assert backend.numpy(path.ccp_alphas) == close(expected.ccp_alphas)
    assert backend.numpy(path["impurities"]) == close(expected["impurities"])

    for step in (len(expected.ccp_alphas) // 2, len(expected.ccp_alphas) - 1):
        ours.set_params(ccp_alpha=expected.ccp_alphas[step]).fit(*rows.on(backend), rows.weights)
        # At the very alpha of a link, scikit-learn's rounding decides whether it goes.
        just_above = expected.ccp_alphas[step] * (1 + 1e-9)
        theirs.set_params(ccp_alpha=just_above).fit(rows.X, rows.y, rows.weights)
        assert ours.get_n_leaves() == theirs.get_n_leaves() == int(path.n_leaves[step])
        assert ours.get_depth() == theirs.get_depth()
        assert predictions(ours, backend.asarray(rows.X)) == close(predictions(theirs, rows.X))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_forest_is_pruned_as_scikit_learns(backend, n_classes):
    rows = untied_rows(n_classes)
    options = {"n_estimators": 3, "bootstrap": False, "max_features": None, "min_samples_leaf": 5}
    ours, theirs = (
        estimator(library, n_classes, "RandomForest", ccp_alpha=0.03, random_state=0, **options)
        for library in (adm, ensemble)
    )
    ours.fit(*rows.on(backend), rows.weights)
    theirs.fit(rows.X, rows.y, rows.weights)
    assert predictions(ours, backend.asarray(rows.X)) == close(predictions(theirs, rows.X))
    assert backend.numpy(ours.feature_importances_) == close(theirs.feature_importances_)


def best_for(subtrees, alpha):
    return least(subtrees.all(), lambda s: subtrees.impurity(s) + alpha * len(s), len)


def test_each_tree_of_a_forest_is_pruned_on_its_own_sample(backend, engine):
    X, y = untied_rows(0).on(backend)
    whole = adm.RandomForestRegressor(n_estimators=4, max_depth=3, random_state=0).fit(X, y)
    pruned = clone(whole).set_params(ccp_alpha=0.15).fit(X, y)
    for grown, cut in zip(whole.estimators_, pruned.estimators_, strict=True):
        assert 1 < cut.get_n_leaves() < grown.get_n_leaves()
        assert Subtrees(grown).find(cut) == best_for(Subtrees(grown), 0.15)


@settings(max_examples=8)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=6, max_size=20))
def test_each_alpha_of_a_path_with_ties_gives_the_smallest_best_subtree(table):
    X, y = np.array(table)[:, :2], np.array(table)[:, 2]
    model = adm.DecisionTreeClassifier().fit(X, y)
    path, subtrees = model.cost_complexity_pruning_path(X, y), Subtrees(model)
    assert path.n_leaves[[0, -1]].tolist() == [model.get_n_leaves(), 1]
    for alpha in np.unique(path.ccp_alphas[path.ccp_alphas > 0]):
        pruned = clone(model).set_params(ccp_alpha=alpha).fit(X, y)
        assert subtrees.find(pruned) == best_for(subtrees, alpha)


def test_an_alpha_narrowed_to_float32_still_removes_its_link(no_float64):
    rows = untied_rows(0, n_rows=40)
    X, y = (no_float64.asarray(values, np.float32) for values in (rows.X, rows.y))
    model = adm.DecisionTreeRegressor(max_depth=3)
    path = model.cost_complexity_pruning_path(X, y)
    for alpha, size in zip(*map(to_numpy, (path.ccp_alphas, path.n_leaves)), strict=True):
        assert model.set_params(ccp_alpha=alpha).fit(X, y).get_n_leaves() == size


def cross_validate(model, rows, parts, assessment):
    """The distinct alphas, with the mean loss and its standard error at each."""
    path = model.cost_complexity_pruning_path(rows.X, rows.y, rows.weights)
    alphas = np.unique(path.ccp_alphas.round(14))
    losses, shares = [], []
    for train, test in ((rows[train], rows[test]) for train, test in parts):
        shares.append(len(test.y) if test.weights is None else test.weights.sum())
        losses.append([])
        for alpha in [*np.sqrt(alphas[:-1] * alphas[1:]), 1e9]:
            fold = clone(model).set_params(ccp_alpha=alpha).fit(train.X, train.y, train.weights)
            predicted = predictions(fold, test.X)
            losses[-1].append(loss_of(assessment, test.y, predicted, test.weights, labels_of(fold)))
    mean = np.average(losses, axis=0, weights=shares)
    variance = np.average((losses - mean) ** 2, axis=0, weights=shares)
    return alphas, mean, np.sqrt(variance / (len(losses) - 1))


@pytest.mark.parametrize(
    ("assessment", "n_classes", "weighted", "options"),
    [
        ("squared_error", 0, False, {}),
        ("squared_error", 3, False, {}),
        ("accuracy", 3, True, {"class_weight": {0: 2}}),
        ("concordance", 2, True, {}),
    ],
)
def test_prune_cv_against_a_plain_loop(backend, assessment, n_classes, weighted, options):
    rows = untied_rows(n_classes)
    rows.weights = rows.weights if weighted else None
    model = estimator(adm, n_classes, max_depth=3, min_samples_leaf=4, **options)
    splitter = (StratifiedKFold if n_classes else KFold)(3, shuffle=True, random_state=0)
    alphas, mean, error = cross_validate(model, rows, splitter.split(rows.X, rows.y), assessment)

    pruned = model.prune_cv(
        *rows.on(backend), cv=3, assessment=assessment, sample_weight=rows.weights
    )
    table = pruned.cv_path_
    assert backend.numpy(table.ccp_alphas) == close(alphas)
    assert as_loss(assessment, backend.numpy(table.validation)) == close(mean)
    assert backend.numpy(table.standard_error) == close(error)
    best = least(range(len(mean))[::-1], lambda step: mean[step])
    assert pruned.ccp_alpha == close(alphas[mean <= mean[best] + error[best] + 1e-12].max())
    assert pruned.get_n_leaves() == table.best_n_leaves
    assert_same_trees(pruned, clone(pruned).fit(*rows.on(backend), rows.weights))
    assert model.ccp_alpha == 0
    assert not hasattr(model, "tree_")


def test_prune_cv_takes_splitters_and_pairs_of_indices(backend):
    rows, model = untied_rows(0, 2, n_rows=40), adm.DecisionTreeRegressor(max_depth=2)
    splitter = ShuffleSplit(2, test_size=1, train_size=25, random_state=1)
    pairs = list(splitter.split(rows.X))
    _, mean, _ = cross_validate(model, rows, pairs, "squared_error")
    for cv in (splitter, ([backend.asarray(part) for part in pair] for pair in pairs)):
        pruned = model.prune_cv(*rows.on(backend), cv=cv, sample_weight=rows.weights)
        assert backend.numpy(pruned.cv_path_.validation) == close(mean)


def test_prune_cv_on_a_frame_whose_folds_lack_levels():
    rng = np.random.default_rng(3)
    town = np.append(rng.integers(5, size=57), [5, 6, 7])
    X = pd.DataFrame({"town": np.array(list("abcdefgh"))[town], "age": rng.random(60)})
    rows = Rows(X, np.sin(3 * town) + X["age"].to_numpy() + rng.normal(size=60) / 3)
    in_fold = [np.arange(60) % 3 == fold for fold in range(3)]
    pairs, model = [(~flags, flags) for flags in in_fold], adm.DecisionTreeRegressor(max_depth=2)
    _, mean, _ = cross_validate(model, rows, pairs, "squared_error")
    assert model.prune_cv(X, pd.Series(rows.y), cv=pairs).cv_path_.validation == close(mean)


@pytest.mark.parametrize("unit", [1.0, 2.0**-400, 2.0**400])
def test_prune_cv_drops_splits_that_gain_nothing_in_any_unit(unit):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 0]], (6, 1))
    y = np.tile([0, 0, 10, 10], 6) + np.repeat([0, 1], 12)
    pruned = adm.DecisionTreeRegressor().prune_cv(X, y * unit, cv=3)
    plain = adm.DecisionTreeRegressor().prune_cv(X, y, cv=3)
    assert pruned.cv_path_.n_leaves.tolist() == [2, 1]
    assert pruned.get_n_leaves() == clone(pruned).fit(X, y * unit).get_n_leaves() == 2
    assert pruned.cv_path_.standard_error / unit**2 == close(plain.cv_path_.standard_error)


def test_prune_cv_with_nothing_to_split():
    pruned = adm.DecisionTreeClassifier().prune_cv(np.zeros((6, 1)), [0, 1] * 3, cv=3)
    assert (pruned.ccp_alpha, pruned.get_n_leaves()) == (0, 1)
    assert pruned.cv_path_.validation == close([0.25])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be an integer from 2 to 6"),
        ({"cv": 7}, "cv must be an integer from 2 to 6"),
        ({"cv": 2.5}, "cv must be an integer"),
        ({"cv": None}, "cv must be a number of folds, a"),
        ({"cv": "loo"}, "cv must be a number of folds, a"),
        ({"cv": [0, 0, 0, 1, 1, 1]}, "cv must give pairs of"),
        ({"cv": [([0, 1], [2, 6])] * 2}, "cv must give pairs of"),
        ({"cv": [([0, 1], [2, 3])]}, "at least 2 folds"),
        ({"cv": [([], [2, 3])] * 2}, "no row with weight to grow on"),
        ({"cv": 6, "assessment": "concordance"}, "fewer folds"),
        ({"cv": 2, "assessment": "auc"}, "assessment must be one of"),
    ],
)
def test_bad_input_to_prune_cv(options, message):
    with pytest.raises(ValueError, match=message):
        adm.DecisionTreeClassifier().prune_cv(np.arange(6)[:, None], [0, 1] * 3, **options)


@pytest.mark.parametrize("kind", [adm.DecisionTreeRegressor, adm.DecisionTreeClassifier])
def test_rows_of_weight_0_are_in_no_fold(kind):
    rng = np.random.default_rng(0)
    X, kept = rng.normal(size=(90, 2)), rng.random(90) < 0.7
    y = (X[:, 0] + rng.normal(size=90)).round()
    found = kind(random_state=0).prune_cv(X, y > 0, cv=4, sample_weight=kept * 1.0)
    expected = kind(random_state=0).prune_cv(X[kept], y[kept] > 0, cv=4)
    np.testing.assert_allclose(found.cv_path_.validation, expected.cv_path_.validation)
