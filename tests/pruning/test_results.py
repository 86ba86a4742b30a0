"""What pruning hands back: whole estimators, and tables."""

import copy
import pickle

import numpy as np
import pytest

import agnostic_dm as adm

from ..tree.helpers import assert_same_trees
from .naive import Subtrees, close, predictions, random_rows

pytestmark = pytest.mark.long

ROWS = random_rows(0, 160, n_classes=2)


@pytest.fixture(scope="module")
def model(backend):
    options = {"max_depth": 4, "bonferroni": True, "class_weight": {2: 2}}
    return adm.DecisionTreeClassifier(**options).fit(*ROWS[:100].on(backend))


@pytest.fixture(scope="module")
def cross_validated(backend):
    return adm.DecisionTreeClassifier(max_depth=2).prune_cv(*ROWS.on(backend), cv=2)


def test_the_original_is_unchanged(backend, model):
    before = copy.deepcopy(model)
    pruned = model.prune(*ROWS[100:].on(backend), n_leaves=3)
    pruned.class_weight[2] = 5
    pruned.set_params(max_depth=1).fit(*ROWS.on(backend))
    assert_same_trees(model, before)
    assert model.get_params() == before.get_params()


def test_keeping_every_leaf_gives_the_same_tree(backend, model):
    assert_same_trees(model.prune(*ROWS.on(backend), n_leaves=model.get_n_leaves()), model)


@pytest.mark.parametrize("n_leaves", [1, 5])
def test_a_pruned_model_is_a_whole_estimator(backend, model, n_leaves):
    X, y = ROWS[100:].on(backend)
    pruned = model.prune(X, y, n_leaves=n_leaves)
    nodes = Subtrees(pruned)
    assert len(Subtrees(model).find(pruned)) == pruned.get_n_leaves() == n_leaves
    assert backend.numpy(pruned.predict_proba(X)) == close(
        nodes.value[backend.numpy(pruned.apply(X))]
    )

    gains, depths = np.zeros(3), {0: 0}
    for node in np.flatnonzero(nodes.left >= 0):
        children = [nodes.left[node], nodes.right[node]]
        gains[int(pruned.tree_.feature[int(node)])] += nodes.cost[node] - nodes.cost[children].sum()
        depths |= dict.fromkeys(children, depths[node] + 1)
    assert backend.numpy(pruned.feature_importances_) == close(gains / (gains.sum() or 1))
    assert pruned.get_depth() == max(depths.values())
    for name in ("feature", "threshold", "children_left", "missing_go_to_left", "logworth"):
        assert getattr(pruned.tree_, name).dtype == getattr(model.tree_, name).dtype

    on_host = pickle.loads(pickle.dumps(pruned.to("numpy")))
    np.testing.assert_array_equal(predictions(on_host, ROWS.X[100:]), predictions(pruned, X))
    assert_same_trees(on_host.to(X), pruned)
    assert pruned.prune(X, y, n_leaves=1).get_n_leaves() == 1


def test_pruning_on_a_device_without_float64(no_float64):
    X, y = ROWS.X.astype(np.float32), ROWS.y
    on_host = adm.DecisionTreeClassifier(max_depth=3).fit(X[:100], y[:100])
    X_there = no_float64.asarray(X[100:])
    sequence = on_host.to(X_there).subtree_sequence(X_there, y[100:])
    expected = on_host.subtree_sequence(X[100:], y[100:])
    assert no_float64.numpy(sequence.validation) == pytest.approx(expected.validation, rel=1e-6)
    assert on_host.to(X_there).prune(X_there, y[100:]).get_n_leaves() == expected.best_n_leaves


def test_the_cross_validation_table_moves_with_its_tree_and_goes_with_it(backend, cross_validated):
    on_host = pickle.loads(pickle.dumps(cross_validated.to("numpy")))
    expected = backend.numpy(cross_validated.cv_path_.validation)
    assert on_host.cv_path_.validation.tolist() == expected.tolist()
    assert not hasattr(on_host.prune(ROWS.X, ROWS.y), "cv_path_")
    assert not hasattr(on_host.fit(ROWS.X, ROWS.y), "cv_path_")


def test_results_are_tables(backend, model, cross_validated):
    sequence = model.subtree_sequence(*ROWS[100:].on(backend), assessment="concordance")
    path = model.cost_complexity_pruning_path(*ROWS.on(backend))
    for table, headings in [
        (sequence, ["n_leaves", "impurity", "training", "validation"]),
        (path, ["ccp_alphas", "impurities", "n_leaves"]),
        (cross_validated.cv_path_, ["ccp_alphas", "n_leaves", "validation", "standard_error"]),
    ]:
        frame, lines = table.to_frame(), str(table).splitlines()
        assert list(frame.columns) == lines[0].split() == headings
        for heading in headings:
            np.testing.assert_array_equal(frame[heading], backend.numpy(getattr(table, heading)))
        printed = np.loadtxt(lines[1 : 1 + len(frame)], comments="<- chosen")
        assert printed == pytest.approx(frame.to_numpy(), rel=1e-5)
    assert f"Best number of leaves: {sequence.best_n_leaves}." in str(sequence)
    assert "one at a time" in str(sequence)
