"""Units, scales and rows of weight 0 never change a tree."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from .helpers import classes_of, mixed_table, rows_of_nodes
from .test_same_everywhere import assert_reproduced

pytestmark = pytest.mark.long

N = 120
SPLITS = ("feature", "threshold", "children_left", "missing_go_to_left", "category_keys")
NO_BOOTSTRAP = {"n_estimators": 2, "bootstrap": False, "max_features": 2}
# (the model, the number of its classes or targets)
CLASSIFIERS = [
    (adm.DecisionTreeClassifier(max_bins=3), 2),
    (adm.DecisionTreeClassifier(criterion="entropy", class_weight="balanced"), 3),
    (adm.DecisionTreeClassifier(criterion="logworth", bonferroni=True, max_p_value=0.5), 2),
    (adm.DecisionTreeClassifier(class_weight={0: 0.3}, min_weight_fraction_leaf=0.05), 4),
    (adm.DecisionTreeClassifier(criterion="deviance", max_leaf_nodes=9), 3),
    (adm.RandomForestClassifier(**NO_BOOTSTRAP, class_weight="balanced", max_bins=9), 3),
]
REGRESSORS = [
    (adm.DecisionTreeRegressor(min_samples_leaf=0.03, min_samples_split=0.1), 1),
    (adm.DecisionTreeRegressor(criterion="logworth", max_p_value=0.3, max_bins=8), 1),
    (adm.DecisionTreeRegressor(max_leaf_nodes=9), 2),
    (adm.RandomForestRegressor(**NO_BOOTSTRAP, max_bins=3), 2),
]


class Case:
    """A seeded table full of ties, and a model to fit to variants of it."""

    def __init__(self, backend, seed):
        model, width = (CLASSIFIERS + REGRESSORS)[seed]
        self.model = clone(model).set_params(
            random_state=seed, categorical_features=[2, 3, 4], max_depth=6
        )
        self.backend = backend
        self.rng = np.random.default_rng(seed)
        self.X, y = mixed_table(seed, N)
        y = y.round()
        self.y = classes_of(y, width) if is_classifier(model) else np.c_[y, y**2][:, :width]
        self.weights = 0.1 + self.rng.random(N)

    def fit(self, weights=None, X=None, y=None):
        X, y = self.X if X is None else X, self.y if y is None else y
        return clone(self.model).fit(self.backend.asarray(X), y, weights)


@pytest.fixture(params=range(len(CLASSIFIERS + REGRESSORS)))
def case(request, backend, engine):
    if backend.name == "strict" and request.param not in (1, 8):
        pytest.skip(
            "each call is slow there, so one classifier and one regressor stand for the rest"
        )
    return Case(backend, request.param)


def field(model, name):
    return to_numpy(getattr(model._fitted.trees, name))


def assert_same(model, expected, *more):
    for name in (*SPLITS, "n_node_samples", *more):
        assert_array_equal(field(model, name), field(expected, name), err_msg=name)


def assert_same_but_for_weight(model, expected, factor):
    assert_same(model, expected, "value", "impurity")
    ours, theirs = (field(m, "weighted_n_node_samples") for m in (model, expected))
    assert_allclose(ours, theirs * factor, rtol=1e-15)


def test_equal_weights_break_a_tie_as_no_weights_do(backend, engine):
    X = backend.asarray(np.arange(4.0)[:, None])
    for kind in adm.DecisionTreeClassifier, adm.DecisionTreeRegressor:
        tree = kind(max_depth=1).fit(X, [0, 1, 0, 1], [1.1] * 4).tree_
        assert backend.numpy(tree.threshold)[0] == 0.5
        assert backend.numpy(tree.weighted_n_node_samples)[0] == 4.4
    stump = adm.DecisionTreeClassifier(max_depth=1, class_weight={0: 1.1, 1: 1.1})
    assert backend.numpy(stump.fit(X, [0, 1, 0, 1]).tree_.threshold)[0] == 0.5


def test_equal_weights(case):
    expected = case.fit()
    for weight in 1.1, 1 / N, 3e-300, 7e140:
        assert_same_but_for_weight(case.fit(np.full(N, weight)), expected, weight)


def test_whole_multiples_of_a_weight(case):
    counts = case.rng.integers(4, size=N)
    assert_same_but_for_weight(case.fit(counts / 10), case.fit(counts), 0.1)


def test_weights_times_a_power_of_two(case):
    expected = case.fit(case.weights)
    for factor in 2.0**-997, 2.0**400:
        assert_same_but_for_weight(case.fit(case.weights * factor), expected, factor)


@pytest.mark.parametrize("seed", range(len(CLASSIFIERS), len(CLASSIFIERS + REGRESSORS)))
def test_targets_times_a_power_of_two(backend, engine, seed):
    case = Case(backend, seed)
    expected = case.fit(case.weights)
    for factor in 2.0**-997, 2.0**-530, 2.0**-40, 2.0**400:
        model = case.fit(case.weights, y=case.y * factor)
        assert_same(model, expected)
        assert_allclose(field(model, "value") / factor, field(expected, "value"), atol=1e-14)
        ours, theirs = (backend.numpy(m.feature_importances_) for m in (model, expected))
        assert_allclose(ours, theirs, atol=1e-12)


def test_limits_on_impurity_scale_with_the_targets(backend, engine):
    X, y = mixed_table(0, N)

    def fit(factor):
        limits = {"min_impurity": 0.9, "min_impurity_decrease": 0.01, "ccp_alpha": 0.06}
        scaled = {name: limit * factor**2 for name, limit in limits.items()}
        model = adm.DecisionTreeRegressor(max_leaf_nodes=30, **scaled)
        return model.fit(backend.asarray(X), y * factor)

    assert_same(fit(2.0**-20), fit(1.0))
    assert_array_equal(field(fit(2.0**-20), "impurity"), field(fit(1.0), "impurity") * 2.0**-40)


def test_a_logworth_that_has_underflowed_is_not_a_number(backend):
    X = backend.asarray(np.arange(6.0)[:, None])
    model = adm.DecisionTreeRegressor(max_depth=1).fit(X, np.arange(6) * 1e-300)
    assert np.isnan(backend.numpy(model.tree_.logworth)).all()


@pytest.mark.filterwarnings("ignore:Column .x4. has levels")  # rare ones, which have no bin
def test_a_column_times_a_power_of_two(case):
    expected = case.fit(case.weights).apply(case.backend.asarray(case.X))
    for factor in 2.0**-997, 2.0**-23, 2.0**1000:
        X = case.X * [factor, 1, 1, 1, 1]
        leaves = case.fit(case.weights, X=X).apply(case.backend.asarray(X))
        assert_array_equal(to_numpy(leaves), to_numpy(expected))


@pytest.mark.parametrize("weighted", [False, True])
def test_rows_of_weight_0(case, weighted):
    """They lie between and beyond the others, with new levels and labels, or extreme targets."""
    X, _ = mixed_table(99, 90, missing=0.3)
    X = X * [3.33, 0.77, 1, 1, 1] + [0, 0, 1, 2, 3]
    if is_classifier(case.model):
        y = case.rng.choice([-1, 0, 1, 9], 90)
    else:
        y = case.rng.choice([-1e300, 0.5, 1e300], (90, case.y.shape[1]))
    at = case.rng.integers(N + 1, size=90)
    weights = case.weights if weighted else np.ones(N)
    expected = case.fit(weights if weighted else None)
    model = case.fit(
        np.insert(weights, at, 0), np.insert(case.X, at, X, 0), np.insert(case.y, at, y, 0)
    )
    assert_same(model, expected, "impurity", "weighted_n_node_samples", "logworth")
    value = field(model, "value")
    if is_classifier(model):
        assert not value[:, :, [0, -1]].any()
        value = value[:, :, 1:-1]
    assert_array_equal(value, field(expected, "value"))


def test_rows_of_weight_0_leave_the_splits_exact(backend, engine):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10_001, 1)), rng.normal(size=10_001)
    model = adm.DecisionTreeRegressor(max_depth=3)
    expected = clone(model).fit(backend.asarray(X[:900]), y[:900])
    assert_same(model.fit(backend.asarray(X), y, 1.0 * (np.arange(10_001) < 900)), expected)


def test_a_class_of_weight_0_is_as_if_dropped(backend, engine):
    X, y = mixed_table(0, N)
    y = classes_of(y, 3)
    options = {"max_bins": 6, "min_samples_leaf": 0.05}
    model = adm.DecisionTreeClassifier(class_weight={1: 0}, **options).fit(backend.asarray(X), y)
    expected = adm.DecisionTreeClassifier(**options).fit(backend.asarray(X[y != 1]), y[y != 1])
    assert_same(model, expected)


def test_a_search_by_itself_ignores_units_and_rows_of_weight_0(backend, engine):
    X, y = mixed_table(0, N)
    y, weights = classes_of(y, 3), np.where(np.arange(N) < 70, 1.1, 0)
    options = {"criterion": "deviance", "max_bins": 5, "min_samples_leaf": 0.2}
    found = adm.split_search(backend.asarray(X), y, sample_weight=weights, **options)
    expected = adm.split_search(X[:70], y[:70], **options)
    assert_array_equal(backend.numpy(found.threshold), expected.threshold)
    assert_allclose(backend.numpy(found.logworth), expected.logworth, rtol=1e-13)
    assert_allclose(backend.numpy(found.gain), expected.gain * 1.1, rtol=1e-13)


def test_extreme_targets_count_only_with_weight(backend):
    X, y = backend.asarray(np.arange(3.0)[:, None]), [0, 1, 1e300]
    model = adm.DecisionTreeRegressor().fit(X, y, [1, 1, 0])
    assert model.prune(X, y, sample_weight=[1, 1, 0]).get_n_leaves() == 2
    with pytest.raises(ValueError, match="y has values beyond"):
        model.prune(X, y)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_columns_at_prediction(engine, seed):
    X, y = mixed_table(seed, N)
    frame = pd.DataFrame(X, columns=list("abcde")).astype({"c": "category", "d": "category"})
    shuffled = frame[np.random.default_rng(seed).permutation(frame.columns)]
    for model in adm.DecisionTreeRegressor(), adm.RandomForestRegressor(2, random_state=0):
        assert_array_equal(model.fit(frame, y).predict(shuffled), model.predict(frame))


def test_a_large_target_leaves_a_small_one_its_mean(backend, engine):
    X = backend.asarray([[0.0], [0.0]])
    model = adm.DecisionTreeRegressor().fit(X, [[0, 1], [1e18, 2]])
    assert backend.numpy(model.predict(X))[0].tolist() == [5e17, 1.5]


def test_a_forest_on_targets_in_different_units(backend, engine):
    rng = np.random.default_rng(0)
    X = backend.asarray(rng.normal(size=(100_000, 1)))
    y = np.c_[rng.normal(size=100_000) * 1e12, rng.random(100_000)]
    forest = adm.RandomForestRegressor(2, max_depth=2, random_state=0).fit(X, y)
    assert backend.numpy(forest.predict(X))[:, 1].mean() == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize("units", [(1e18, 1, 1e-9), (1e-200, 1e100, 1), (1, 3, 0.3)], ids=str)
@pytest.mark.parametrize("nominal", [None, [2, 3, 4]])
def test_every_node_holds_the_mean_of_every_target(backend, engine, units, nominal):
    X, y = mixed_table(1, N)
    y = np.c_[y.round() + 20, y**2, np.arange(N) % 5 + 1] * units
    weights = np.random.default_rng(0).random(N)
    model = adm.DecisionTreeRegressor(max_depth=7, categorical_features=nominal)
    assert_reproduced(backend, model, X, y, weights)
    model.fit(backend.asarray(X), y, weights)
    shares = rows_of_nodes(model.tree_, to_numpy(model.apply(backend.asarray(X)))) * weights
    means = shares @ y / shares.sum(axis=1, keepdims=True)
    assert_allclose(field(model, "values"), means, rtol=1e-12)
    leaves = field(model, "children_left") < 0
    counted = model.rules(backend.asarray(X), y, sample_weight=weights)
    found = np.array(to_numpy(counted.prediction).tolist())
    assert_allclose(np.sort(found, axis=0), np.sort(means[leaves], axis=0), rtol=1e-12)


def test_a_small_target_decides_once_the_large_one_is_constant(backend, engine):
    X, small = mixed_table(2, N, missing=0)
    is_high = X[:, 0] > 0
    rows = backend.asarray(X)
    both = adm.DecisionTreeRegressor(max_depth=4).fit(rows, np.c_[is_high * 1e100, small])
    alone = adm.DecisionTreeRegressor(max_depth=3).fit(X[is_high], small[is_high])
    assert_array_equal(backend.numpy(both.predict(rows))[is_high, 1], alone.predict(X[is_high]))


def test_targets_are_scored_in_their_own_units(backend, engine):
    X = backend.asarray([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    for first, second, feature in (1.9, 2.0, 1), (2.0, 1.9, 0), (1.0, 1e-30, 0), (1e-30, 1.0, 1):
        y = to_numpy(X) * [first, second]
        assert field(adm.DecisionTreeRegressor().fit(X, y), "feature")[0] == feature
