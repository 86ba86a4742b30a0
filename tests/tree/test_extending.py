"""A new criterion or option is right on every engine before anyone writes a kernel for it."""

import pickle
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._arrays import namespace, to_numpy
from agnostic_dm._engines.contract.tree_state import Rules
from agnostic_dm._estimators.base import fitted_model, holding
from agnostic_dm._trees.fitted.model import Combination
from agnostic_dm._trees.growing import training
from agnostic_dm._trees.growing.criteria import CLASS_CRITERIA, ClassCriterion
from agnostic_dm._trees.growing.growth import Growth

from . import naive
from .helpers import assert_same_trees, classes_of, mixed_table, one_decimal_table, rows_of_nodes


def tsallis(shares):
    return (1 - namespace(shares).sum(shares**5, axis=0)) / 4


TSALLIS = ClassCriterion(name="tsallis", of_shares=tsallis)


@pytest.fixture(autouse=True)
def _with_tsallis(monkeypatch):
    monkeypatch.setitem(CLASS_CRITERIA, "tsallis", TSALLIS)


def total_impurity(y, weights):
    return weights.sum() * (1 - sum((np.bincount(y, weights) / weights.sum()) ** 5)) / 4


def assert_every_split_is_the_best(backend, n_classes):
    X, y = one_decimal_table(n_classes, 90, 3, missing=0.1)
    y, weights = classes_of(y, n_classes), np.random.default_rng(0).integers(1, 4, 90) / 2
    model = adm.DecisionTreeClassifier(criterion="tsallis", max_depth=4)
    model = model.fit(backend.asarray(X), y, weights).to("numpy")
    with adm.config_context(engine="portable"):
        passes = rows_of_nodes(model.tree_, model.apply(X))
        gini = adm.DecisionTreeClassifier(max_depth=4).fit(X, y, weights)
    assert gini.tree_.threshold.tolist() != model.tree_.threshold.tolist()
    for node in np.flatnonzero(model.tree_.children_left >= 0):
        rows, left = passes[node], passes[model.tree_.children_left[node]][passes[node]]

        def cost(left, y=y[rows], weights=weights[rows]):
            return sum(total_impurity(y[side], weights[side]) for side in (left, ~left))

        least = min(cost(side) for column in X[rows].T for *_, side in naive.candidates(column))
        assert cost(left) == pytest.approx(least, abs=1e-7)
        expected = total_impurity(y[rows], weights[rows]) / weights[rows].sum()
        assert model.tree_.impurity[node] == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_criterion_needs_only_its_formula(backend, engine, n_classes):
    assert_every_split_is_the_best(backend, n_classes)


def test_it_grows_the_same_forest_everywhere(backend, engine):
    X, y = mixed_table(0)
    forests = [
        adm.RandomForestClassifier(
            3, criterion="tsallis", categorical_features=[2, 3, 4], random_state=0
        )
        for _ in range(2)
    ]
    forests[0].fit(backend.asarray(X), classes_of(y, 3))
    with adm.config_context(engine="portable"):
        assert_same_trees(forests[0], forests[1].fit(X, classes_of(y, 3)))


def with_new_option(options, is_on):
    """As if a later release had added a field."""
    fields = NamedTuple("Later", [(name, object) for name in (*options._fields, "new_option")])
    fields._field_defaults = options._field_defaults | {"new_option": False}
    for name in "rules", "cuts_back", "is_bounded":
        setattr(fields, name, getattr(type(options), name, None))
    return fields(*options, is_on)


@pytest.mark.parametrize("is_on", [False, True])
@pytest.mark.parametrize("of", [Rules, Growth])
def test_kernels_decline_an_option_that_they_do_not_know(monkeypatch, of, is_on):
    from agnostic_dm._engines.numba.trees import search, subtrees

    called = set()
    for module, name in (search, "_search"), (subtrees, "_finish"):
        kernel = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, k=kernel, n=name: called.add(n) or k(*a))
    if of is Rules:
        rules = Growth.rules
        monkeypatch.setattr(Growth, "rules", lambda *a: with_new_option(rules(*a), is_on))
    else:
        grow = training.grow
        monkeypatch.setattr(
            training, "grow", lambda *a: grow(*a[:-1], with_new_option(a[-1], is_on))
        )
    X, y = one_decimal_table(0)
    with adm.config_context(engine="numba", n_threads=1):
        assert adm.DecisionTreeRegressor().fit(X, y).score(X, y) == pytest.approx(1)
    assert called == ({"_finish"} if not is_on else set() if of is Rules else {"_search"})


def boosted(X, y):
    """A forest's trees, as if they were rounds of a model with a log link."""
    forest = adm.RandomForestRegressor(3, max_depth=2, random_state=0).fit(X, y)
    raw = 0.5 + sum(to_numpy(tree.predict(X)) for tree in forest.estimators_) / 10
    combination = Combination(scale=10, offset=(0.5,), link="log")
    return holding(forest, replace(fitted_model(forest), combination=combination)), raw


def test_leaves_combine_as_the_model_says(backend, engine, tmp_path):
    X, y = one_decimal_table(0)
    model, raw = boosted(backend.asarray(X), y)
    np.testing.assert_allclose(backend.numpy(model.predict(backend.asarray(X))), np.exp(raw))
    baseline, parts = map(to_numpy, model.contributions(backend.asarray(X)))
    np.testing.assert_allclose(baseline + parts.sum(axis=1), raw)
    with pytest.raises(ValueError, match="Cannot save"):  # No fit makes such a forest.
        adm.save(model, tmp_path / "model")
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(backend.numpy(loaded.predict(backend.asarray(X))), np.exp(raw))


def test_a_torch_module_combines_them_so_too(torch):
    X, y = one_decimal_table(0)
    model, raw = boosted(X, y)
    np.testing.assert_allclose(model.to_torch()(torch.tensor(X)), np.exp(raw))
