"""One seed, one model: on this back end and engine as on NumPy's portable engine."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import agnostic_dm as adm
from agnostic_dm._engines.portable.trees.choice import feature_order

from .. import backends
from .helpers import assert_same_trees, classes_of, mixed_table, one_decimal_table

MODELS = [
    adm.DecisionTreeClassifier(),
    adm.DecisionTreeRegressor(max_features=2, min_samples_leaf=3),
    adm.RandomForestClassifier(4, criterion="entropy", max_features=1),
    adm.RandomForestClassifier(3, max_features=6, skip_constant_features=True),
    adm.RandomForestClassifier(4, max_bins=12, max_samples=0.7),
    adm.RandomForestRegressor(3, bootstrap=False, max_features=0.9, min_impurity_decrease=1e-3),
]


def assert_reproduced(backend, model, X, y, weights, **config):
    model = clone(model).set_params(random_state=7)
    with adm.config_context(engine="portable", n_threads=1):
        expected = clone(model).fit(X, y, weights)
        method = "predict_proba" if is_classifier(model) else "predict"
        predictions = getattr(expected, method)(X[:50])
    with adm.config_context(**config):
        model.fit(backend.asarray(X), y, weights)
        ours = getattr(model, method)(backend.asarray(X[:50]))
    assert_same_trees(model, expected)
    np.testing.assert_array_equal(backend.numpy(ours), predictions)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_library_and_engine(backend, engine, model, weighted):
    X, y = one_decimal_table(3, 300, 20, missing=0.05)
    X[:, 4:16] = X[:, 4:16] > 1.5  # often constant in a node, so that the draw goes on
    weights = np.random.default_rng(0).random(300) if weighted else None
    y = classes_of(y, 3) if is_classifier(model) else y
    assert_reproduced(backend, model, X, y, weights)


@pytest.mark.parametrize(
    ("model", "width"),
    [
        (adm.DecisionTreeClassifier(criterion="logworth", bonferroni=True), 4),
        (adm.DecisionTreeClassifier(criterion="deviance", max_leaf_nodes=15), 2),
        (adm.DecisionTreeRegressor(criterion="logworth", max_p_value=0.05, max_bins=8), 1),
        (adm.DecisionTreeRegressor(min_weight_fraction_leaf=0.02, min_samples_leaf=3), 2),
        (adm.RandomForestClassifier(3, class_weight="balanced", min_impurity=0.2), 3),
        (adm.RandomForestClassifier(3, criterion="entropy", max_leaf_nodes=9, ccp_alpha=0.03), 5),
        (adm.RandomForestRegressor(2, criterion="logworth", bonferroni=True, max_features=1), 1),
    ],
    ids=repr,
)
def test_nominal_inputs_and_growing_rules(backend, engine, model, width):
    X, y = mixed_table(6, 150)
    y = classes_of(y, width) if is_classifier(model) else np.c_[y, y**2][:, :width]
    model = clone(model).set_params(categorical_features=[2, 3, 4], max_depth=7)
    assert_reproduced(backend, model, X, y, np.random.default_rng(0).choice([0.1, 1, 3], 150))


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("limits", [{}, {"min_samples_leaf": 2, "min_weight_fraction_leaf": 0.004}])
def test_growing_depth_first_in_many_pieces(monkeypatch, n_classes, limits):
    monkeypatch.setattr("agnostic_dm._engines.numba.trees.subtrees._MOST_SUMS", 1)
    X, y = mixed_table(1, 900)
    kind = adm.RandomForestClassifier if n_classes else adm.RandomForestRegressor
    model = kind(3, max_features=2, categorical_features=[2, 3, 4], **limits)
    X[:, 0] += np.arange(900) / 1e4  # so many bins that small nodes mark their words
    y = classes_of(y, n_classes) if n_classes else y
    assert_reproduced(backends.load("numpy"), model, X, y, None, engine="numba")


@pytest.mark.parametrize("memory_limit", [1, 30_000])
def test_memory_limit(backend, engine, memory_limit):
    X, y = one_decimal_table(4, 50, 4, missing=0.1)
    model = adm.RandomForestRegressor(2, max_features=2, max_depth=4)
    assert_reproduced(backend, model, X, y, None, memory_limit=memory_limit)


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.parametrize(
    "model",
    [
        adm.DecisionTreeRegressor(max_depth=4, max_bins=None, max_features=7),
        adm.RandomForestClassifier(3, max_depth=4),
    ],
    ids=repr,
)
def test_threads(backend, engine, model, n_threads):
    if backend.name in ("strict", "dpnp") and n_threads > 1:
        pytest.skip("our threads serve host arrays only")
    X, y = one_decimal_table(5, 40_000, 8)
    X[:, 1] += np.random.default_rng(0).random(40_000)
    y = y > 0 if is_classifier(model) else y
    assert_reproduced(backend, model, X, y, None, n_threads=n_threads)


def test_feature_order_is_a_fair_permutation(backend, internal):
    order = backend.numpy(feature_order(backend.asarray(np.arange(6000)), 6))
    assert (np.sort(order) == np.arange(6)).all()
    for turn in order.T:
        np.testing.assert_allclose(np.bincount(turn), 1000, atol=120)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "settings",
    [{}, {"min_samples_leaf": 3, "max_bins": 16}, {"criterion": "logworth", "max_features": 2}],
)
@pytest.mark.long
def test_a_sweep_among_many_classes_finds_the_histograms_cuts(seed, settings):
    random = np.random.default_rng(seed)
    X = np.round(random.normal(size=(400, 5)), seed % 3)
    X[random.random(400) < 0.05, 0] = np.nan
    X[:, 1] = random.integers(6, size=400)
    y = (3 * X[:, 2] + random.integers(5 + 8 * seed, size=400)) // 1
    weights = [None, random.random(400), 10.0 ** random.uniform(-20, 0, 400)][seed // 2]
    tree = adm.DecisionTreeClassifier(categorical_features=[1], random_state=0, **settings)
    grown = []
    for engine in "portable", "numba":
        with adm.config_context(engine=engine):
            grown.append(tree.fit(X, y, weights).tree_)
    for name in "feature", "threshold", "missing_go_to_left", "value":
        np.testing.assert_array_equal(*(getattr(found, name) for found in grown))
