"""Boosting that tunes itself."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import agnostic_dm as adm
from agnostic_dm._export.sql import trees as sql
from agnostic_dm._trees.boosting import tuning

X, Y = make_friedman1(400, 6, noise=1.0, random_state=0)
Regressor, Classifier = adm.HistGradientBoostingRegressorCV, adm.HistGradientBoostingClassifierCV
QUICK = {"max_iter": 20, "max_leaf_nodes": (3, 6), "cv": 3, "random_state": 0}


def test_it_is_the_mean_of_the_folds_and_reports_their_loss():
    # Each fold has the same targets, so the common baseline is each fold's own.
    y = np.tile(np.sort(Y[:100]), 4)
    rows = X + y[:, None] / 10
    shared = {"max_iter": 25, "max_leaf_nodes": 5, "max_features": 1.0, "min_samples_leaf": 10}
    model = Regressor(cv=KFold(4), **shared).fit(rows, y)
    pairs = list(KFold(4).split(rows))
    folds = [adm.HistGradientBoostingRegressor(**shared).fit(rows[a], y[a]) for a, _ in pairs]
    assert_allclose(model.predict(rows), np.mean([fold.predict(rows) for fold in folds], axis=0))
    errors = [
        mean_squared_error(y[b], fold.predict(rows[b]))
        for fold, (_, b) in zip(folds, pairs, strict=True)
    ]
    assert model.cv_loss_ == pytest.approx(np.mean(errors))
    assert model.curve_.n_rounds.tolist() == [0, 10, 20, 25]
    assert model.curve_.loss[0] == pytest.approx(y.var())


@pytest.mark.parametrize(("is_additive", "expected"), [(True, 2), (False, 12)])
def test_it_chooses_the_size_that_the_table_needs(is_additive, expected):
    rows = np.random.default_rng(0).normal(size=(1000, 3))
    signs = np.sign(rows)
    y = signs.sum(axis=1) if is_additive else signs[:, 0] * signs[:, 1]
    y = y + np.random.default_rng(1).normal(size=1000)
    model = Regressor(max_leaf_nodes=[2, 12], random_state=0).fit(rows, y)
    curve = model.curve_
    assert model.max_leaf_nodes_ == curve.max_leaf_nodes[curve.best] == expected
    assert model.cv_loss_ == curve.loss.min()
    assert curve.n_rounds[curve.best] <= model.n_iter_ < 1000
    assert len(str(curve).splitlines()) < 8 < len(curve.to_frame())


def test_it_beats_the_default_booster_and_knows_its_own_loss():
    rows, numbers = make_friedman1(3600, 8, noise=2.0, random_state=1)
    y = np.digitize(numbers, [12, 16])
    tuned, plain = (
        kind(random_state=0).fit(rows[:600], y[:600])
        for kind in (Classifier, adm.HistGradientBoostingClassifier)
    )
    ours, theirs = (log_loss(y[600:], model.predict_proba(rows[600:])) for model in (tuned, plain))
    assert ours < 0.9 * theirs
    assert tuned.cv_loss_ == pytest.approx(ours, rel=0.15)


def test_a_constant_target_gets_a_constant():
    model = Regressor().fit(X, np.full(400, 3.0))
    assert (model.n_iter_, model.predict(X[:2]).tolist()) == (0, [3.0, 3.0])


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_keep_a_levels_rows_from_vouching_for_each_other(cv):
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(200), 5)
    frame = pd.DataFrame({"patient": patient.astype(str), "noise": random.normal(size=1000)})
    y = random.normal(size=200)[patient]
    assert Regressor(**QUICK).fit(frame, y).cv_loss_ < 0.4 * y.var()
    assert (
        Regressor(**QUICK | {"cv": cv}).fit(frame, y, groups=frame["patient"]).cv_loss_
        > 0.9 * y.var()
    )


def test_a_splitter_for_time_is_followed_and_not_saved(tmp_path):
    time = np.arange(400.0)[:, None]
    shuffled, in_order = (
        Regressor(**QUICK | {"cv": cv}).fit(time, time[:, 0]) for cv in (3, TimeSeriesSplit(3))
    )
    assert in_order.cv_loss_ > 5 * shuffled.cv_loss_
    adm.save(in_order, tmp_path / "model")
    loaded = adm.load(tmp_path / "model")
    assert_array_equal(loaded.predict(time), in_order.predict(time))
    assert str(loaded.curve_) == str(in_order.curve_)
    with pytest.raises(ValueError, match=r"set_params\(cv="):
        loaded.fit(time, time[:, 0])


@pytest.mark.parametrize("loss", ["log_loss", "poisson", "absolute_error"])
def test_every_library_engine_and_thread_count_agrees(backend, engine, loss):
    kind, y = (Classifier, np.digitize(Y, [12, 16])) if loss == "log_loss" else (Regressor, Y + 5)
    options = QUICK | {"max_iter": 2, "cv": 2}
    found = kind(loss, n_jobs=3, **options).fit(backend.asarray(X), backend.asarray(y))
    with adm.config_context(engine="portable"):
        expected = kind(loss, n_jobs=1, **options).fit(X, y)
        assert_array_equal(found.to("numpy").predict(X), expected.predict(X))
    assert_array_equal(found.curve_.loss, expected.curve_.loss)


def test_the_unit_of_the_weights_does_not_matter():
    weights = np.arange(400) % 3
    models = [Classifier(**QUICK).fit(X, Y > 14, weights * unit) for unit in (1, 2.0**-40)]
    assert_array_equal(*(model.predict_proba(X) for model in models))


def test_constraints_hold_and_reasons_add_up():
    model = Regressor(monotonic_cst=[-1, 0, 0, 1, 0, 0], **QUICK).fit(X, Y)
    for column, sign in (0, -1), (3, 1):
        curves = model.partial_dependence(X[:20], column, individual=True).individual
        assert (sign * np.diff(curves, axis=1) >= 0).all()
    reasons = model.shap_values(X[:5])
    assert_allclose(reasons.values.sum(axis=1) + reasons.base_values, model.predict(X[:5]))
    baseline, parts = model.contributions(X[:5])
    assert_allclose(baseline + parts.sum(axis=1), model.predict(X[:5]))


def test_a_loss_of_ones_own_is_tuned_too(torch, backend):
    rows, y = backend.asarray(X), backend.asarray(Y)
    own = Regressor(lambda raw, y: (raw - y) ** 2, **QUICK).fit(rows, y)
    assert own.cv_loss_ == pytest.approx(Regressor(**QUICK).fit(rows, y).cv_loss_, rel=0.02)


def test_sql_names_the_settings_that_make_the_model_smaller(monkeypatch):
    monkeypatch.setattr(sql, "_MOST_LEAVES", 100)
    with pytest.raises(ValueError, match="Lower max_iter or max_leaf_nodes"):
        Regressor(**QUICK).fit(X, Y).to_sql()


def test_only_a_long_fit_shows_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(tuning, "_SECONDS_BEFORE_A_BAR", 1e9)
    Regressor(**QUICK).fit(X, Y).predict(X)
    assert not capsys.readouterr().err
    monkeypatch.setattr(tuning, "_SECONDS_BEFORE_A_BAR", 1e-9)
    Regressor(**QUICK).fit(X, Y)
    assert re.search(r"Tuning: [1-9]\d* rounds", capsys.readouterr().err)


def test_the_plot_has_a_curve_for_each_size():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ax = adm.plot.loss_curve(Regressor(**QUICK).fit(X, Y))
    assert {"6 leaves", "3 leaves"} <= {line.get_label() for line in ax.lines}
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"max_leaf_nodes": []}, None, "max_leaf_nodes"),
        ({"max_leaf_nodes": None}, None, "max_leaf_nodes"),
        ({"cv": 1}, None, "cv"),
        ({"cv": []}, None, "cv must give folds"),
        ({"cv": [(range(9), [])]}, None, "cv must give folds"),
        ({"cv": [(range(9), [20])]}, np.arange(400), "groups would be ignored"),
        ({}, np.arange(9), "one label for each"),
        ({}, np.arange(400) % 2, "cv"),
        ({"verbose": "yes"}, None, "verbose"),
    ],
)
def test_bad_arguments(options, groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Regressor(**options).fit(X, Y, groups=groups)
