"""A forest's methods keep to the memory limit, refuse what cannot fit, and grow gently."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import agnostic_dm as adm
from agnostic_dm._arrays import devices as memory
from agnostic_dm._trees.forest import fitting, proximity, quantiles

pytestmark = pytest.mark.long

LIMIT = 2**20


def table(n_rows, n_columns=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (X[:, 0] + rng.normal(size=n_rows)).round(1)


def peak_of(call):
    call()  # Kernels load.
    tracemalloc.start()
    try:
        with adm.config_context(memory_limit=LIMIT, n_threads=1):
            call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_classes_keep_to_the_limit(engine, dtype):
    X, y = table(3000)[0].astype(dtype), np.arange(3000) % 200
    model = adm.RandomForestClassifier(2, max_depth=2, random_state=0)
    to_grow = peak_of(lambda: model.fit(X, y))
    assert peak_of(lambda: model.oob_curve(X, y)) < 2 * LIMIT
    assert peak_of(lambda: model.oob_permutation_importance(X, y)) < 2 * LIMIT
    to_score = peak_of(lambda: model.set_params(oob_score=True).fit(X, y))
    assert to_score < max(to_grow + LIMIT // 64, model.oob_decision_function_.nbytes + 2 * LIMIT)


def test_proximity_and_quantiles_keep_to_the_limit(engine):
    X, y = table(600)
    model = adm.RandomForestRegressor(3, max_depth=3, random_state=0).fit(X, y)
    assert peak_of(lambda: model.proximity(X, X)) < 8 * 600 * 600 + 2 * LIMIT
    assert peak_of(lambda: model.proximity(X, k=200)) < 16 * 600 * 200 + 2 * LIMIT
    many = np.tile(X, (20, 1))
    peak = peak_of(lambda: model.predict_quantiles(many, [0.1, 0.9], X_train=X, y_train=y))
    assert peak < 16 * len(many) + 2 * LIMIT


@pytest.mark.parametrize(("n_trees", "n_targets"), [(65, 0), (3, 1), (3, 2)])
def test_the_limit_changes_no_result_out_of_bag(backend, engine, n_trees, n_targets):
    X, y = table(70)
    X, y = backend.asarray(X), [y > 0, y, np.c_[y, y**2]][n_targets]
    kind = adm.RandomForestRegressor if n_targets else adm.RandomForestClassifier
    grown = kind(n_trees, max_depth=2, warm_start=True, random_state=0).fit(X, y)

    def results():
        with pytest.warns(UserWarning, match="does not fit new trees"):
            model = grown.set_params(oob_score=True).fit(X, y)
        curve, rises = model.oob_curve(X, y), model.oob_permutation_importance(X, y)
        predicted = model.oob_prediction_ if n_targets else model.oob_decision_function_
        arrays = predicted, curve.error, curve.n_rows, rises.importances_mean, rises.local
        return [*map(backend.numpy, arrays), model.oob_score_, model.describe().oob_error]

    expected = results()
    with adm.config_context(memory_limit=2**12):
        for found, whole in zip(results(), expected, strict=True):
            assert_array_equal(found, whole)


def test_what_cannot_fit_is_refused_before_any_work(monkeypatch):
    X, y = table(30_000)
    wide = np.zeros((10_000, 1400), np.int8)
    model = adm.RandomForestRegressor(2, max_depth=1).fit(X, y)
    on_wide = adm.RandomForestRegressor(1, max_depth=1).fit(wide, y[:10_000])
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    monkeypatch.setattr(memory.psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    for module in (proximity, quantiles):
        monkeypatch.setattr(module, "leaves_in_forest", None)
    monkeypatch.setattr(fitting, "grow_forest", None)
    with pytest.raises(MemoryError, match="Lower k"):
        model.proximity(X, k=20_000)
    with pytest.raises(MemoryError, match="pass k"):
        model.proximity(X)
    with pytest.raises(MemoryError, match="1,000 quantiles of 30,000 rows"):
        model.predict_quantiles(X, np.linspace(0, 1, 1000), X_train=X, y_train=y)
    with pytest.raises(MemoryError, match="1,400 inputs"):
        on_wide.oob_permutation_importance(wide, y[:10_000])
    with pytest.raises(MemoryError, match="oob_score=False"):
        adm.RandomForestClassifier(2, max_depth=1, oob_score=True).fit(X, np.arange(30_000) % 500)


def test_no_rows_in_give_no_rows_out(backend):
    X, y = table(20)
    X = backend.asarray(X)
    model, none = adm.RandomForestRegressor(2).fit(X, y), X[:0, :]
    assert model.proximity(none, X).shape == (0, 20)
    assert model.proximity(none).shape == (0, 0)
    for closest in (model.proximity(none, X, k=3), model.proximity(none, k=3)):
        assert closest.proximity.shape == closest.indices.shape == (0, 3)
    assert model.predict_quantiles(none, [0.1, 0.9], X_train=X, y_train=y).shape == (0, 2)
    assert model.predict_quantiles(none, 0.5, X_train=X, y_train=y).shape == (0,)


def test_each_call_has_one_bar_that_ends_full(capsys):
    X, y = table(200)
    model = adm.RandomForestRegressor(7).fit(X, y).set_params(verbose=True)
    for call, count in [
        (lambda: model.proximity(X[:50], X), "50/50"),
        (lambda: model.proximity(X, k=2), "200/200"),
        (lambda: model.predict_quantiles(X[:50], 0.5, X_train=X, y_train=y), "50/50"),
        (lambda: model.oob_curve(X, y), "7/7"),
        (lambda: model.oob_permutation_importance(X, y), "7/7"),
    ]:
        with adm.config_context(memory_limit=2**13):
            call()
        (bar,) = capsys.readouterr().err.strip().split("\n")
        assert count in bar.split("\r")[-1]


@pytest.mark.parametrize("weighted", [False, True])
def test_bisection_finds_what_listing_does(backend, engine, monkeypatch, weighted):
    X, y = table(128)
    X, weights = backend.asarray(X), np.arange(128) % 4 / 3 if weighted else None
    model = adm.RandomForestRegressor(3, max_depth=3, random_state=0).fit(X, y, weights)
    found = []
    for cost in (0, 10**9):
        monkeypatch.setattr(quantiles, "_COST_OF_LOOKUP", cost)
        found.append(model.predict_quantiles(X, np.arange(9) / 8, X_train=X, y_train=y))
    assert_array_equal(*map(backend.numpy, found))


def test_bisection_in_more_leaves_than_int64_can_add_up(monkeypatch):
    X = np.arange(40_000.0)[:, None]
    model = adm.RandomForestRegressor(1, bootstrap=False, max_bins=None).fit(X, X[:, 0])
    monkeypatch.setattr(quantiles, "_COST_OF_LOOKUP", 0)
    assert_array_equal(model.predict_quantiles(X, 0.5, X_train=X, y_train=X[:, 0]), X[:, 0])


@pytest.mark.parametrize(("n_trees", "depth"), [(5, 3), (20, 1), (3, None)])
def test_quantiles_of_ten_times_the_rows_take_about_ten_times_the_work(monkeypatch, n_trees, depth):
    work = []
    list_items, search = proximity.Segments.chosen, np.searchsorted

    def listing(*arguments):
        segments, position = list_items(*arguments)
        work[-1] += len(position)
        return segments, position

    def searching(keys, sought, **options):
        work[-1] += np.size(sought)
        return search(keys, sought, **options)

    for n_rows in (500, 5000):
        X, y = table(n_rows)
        model = adm.RandomForestRegressor(n_trees, max_depth=depth, random_state=0).fit(X, y)
        work.append(0)
        with monkeypatch.context() as patch:
            patch.setattr(proximity.Segments, "chosen", listing)
            patch.setattr(np, "searchsorted", searching)
            model.predict_quantiles(X, [0.1, 0.9], X_train=X, y_train=y)
    assert 0 < work[1] < 16 * work[0]
