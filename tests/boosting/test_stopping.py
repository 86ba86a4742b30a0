"""Early stopping."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from sklearn import ensemble
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy
from agnostic_dm._data.dataset import Dataset
from agnostic_dm._trees.boosting.tables import hold_out

from ..optional import pl
from ..tree.helpers import assert_same_trees
from .helpers import SMALL, Classifier, Regressor, for_loss, stages, table

X, Y = table()
X_VAL, Y_VAL = table(1, 100, missing=0)
LABELS, LABELS_VAL = (np.where(y > 0, "yes", "no") for y in (Y, Y_VAL))


def test_it_stops_where_scikit_learn_does():
    options = {"early_stopping": True, "max_iter": 200, "n_iter_no_change": 4, "tol": 0.0}
    models = (for_loss("squared_error", Y, *lib, **options)[0] for lib in ([], [ensemble]))
    # On its own rows, since thresholds may lie elsewhere in the gaps between them.
    ours, theirs = (m.fit(X, Y, X_val=X[:100], y_val=Y[:100] / 2) for m in models)
    assert ours.n_iter_ + 4 == theirs.n_iter_ < 200
    assert_allclose(ours.validation_score_, theirs.validation_score_, rtol=1e-6)


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        ("loss", lambda shares, w: -log_loss(LABELS_VAL, shares, sample_weight=w)),
        ("roc_auc", lambda shares, w: roc_auc_score(LABELS_VAL, shares[:, 1], sample_weight=w)),
        (None, lambda shares, w: np.average((shares[:, 1] > 0.5) == (Y_VAL > 0), weights=w)),
        (lambda model, X, *_, **__: model.predict_proba(X)[-1, 0], lambda shares, _: shares[-1, 0]),
    ],
    ids=["loss", "by name", "default", "callable"],
)
def test_scores_are_those_of_the_stages(backend, scoring, expected):
    weights, rows = np.linspace(0, 2, 100), backend.asarray(X_VAL)
    model = Classifier(scoring=scoring, **SMALL)
    model.fit(backend.asarray(X), LABELS, X_val=rows, y_val=LABELS_VAL, sample_weight_val=weights)
    scores = [
        expected(backend.numpy(shares), weights) for shares in model.staged_predict_proba(rows)
    ]
    assert scores
    assert_allclose(model.validation_score_[1 : 1 + model.n_iter_], scores)
    assert model.do_early_stopping_
    assert model.train_score_.shape == (5,)


def test_the_best_round_is_kept(backend, engine):
    there, rows = backend.asarray(X), backend.asarray(X_VAL)
    options = {"learning_rate": 0.5, "max_leaf_nodes": 6, "min_samples_leaf": 2}
    model = Regressor(n_iter_no_change=8, **options).fit(there, Y, X_val=rows, y_val=Y_VAL)
    scores = model.validation_score_
    assert 0 < model.n_iter_ == np.argmax(scores) == len(scores) - 1 - 8
    assert_same_trees(model, Regressor(max_iter=model.n_iter_, **options).fit(there, Y))
    error = np.mean((backend.numpy(model.predict(rows)) - Y_VAL) ** 2)
    assert error / 2 == pytest.approx(-scores.max())


@pytest.mark.parametrize("loss", ["poisson", "three"])
def test_no_round_is_kept_if_a_constant_is_best(loss, tmp_path):
    model, y = for_loss(loss, Y, warm_start=True)
    model.fit(X, y, X_val=X, y_val=for_loss(loss, -Y)[1])
    adm.save(model, tmp_path / "model")
    for kept in model, adm.load(tmp_path / "model"):
        assert (kept.n_iter_, len(kept.validation_score_), stages(kept, X)) == (0, 5, [])
        constant = np.bincount(y) / 240 if loss == "three" else y.mean()
        assert_allclose(getattr(kept, "predict_proba", kept.predict)(X[:1])[0], constant)
        assert not kept.shap_values(X[:2]).values.any()
        assert not kept.feature_importances_.any()
        assert kept.describe().n_rounds == 0
    assert_same_trees(model.fit(X, y), clone(model).fit(X, y))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "gamma"])
@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
def test_the_tolerance_has_no_unit(loss, scoring):
    model, y = for_loss(loss, Y, early_stopping=True, scoring=scoring, max_iter=99, tol=0.05)
    model.set_params(validation_fraction=None, n_iter_no_change=3)
    (n_rounds,) = {model.fit(X, y * unit).n_iter_ for unit in (2.0**-30, 1, 2.0**30)}
    assert 3 < n_rounds < 99


@pytest.mark.parametrize("class_weight", [{"no": 1, "yes": 10}, "balanced"], ids=str)
@pytest.mark.parametrize("weights", [None, np.arange(100) % 3], ids=["equal", "weighted"])
def test_class_weights_count_in_the_validation_rows(backend, class_weight, weights):
    rows = backend.asarray(X_VAL)
    model = Classifier(class_weight=class_weight, **SMALL)
    model.fit(backend.asarray(X), LABELS, X_val=rows, y_val=LABELS_VAL, sample_weight_val=weights)
    ratio = 10 if class_weight != "balanced" else np.sum(Y <= 0) / np.sum(Y > 0)
    factors = np.where(Y_VAL > 0, ratio, 1) * (1 if weights is None else weights)
    expected = log_loss(LABELS_VAL, backend.numpy(model.predict_proba(rows)), sample_weight=factors)
    assert model.validation_score_[model.n_iter_] == pytest.approx(-expected)


def test_a_validation_row_without_weight_may_have_any_label():
    labels, weights = np.r_[["other"], LABELS_VAL[1:]], np.arange(100) > 0
    found = Classifier(**SMALL).fit(X, LABELS, X_val=X_VAL, y_val=labels, sample_weight_val=weights)
    expected = Classifier(**SMALL).fit(X, LABELS, X_val=X_VAL[1:], y_val=LABELS_VAL[1:])
    assert_array_equal(found.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("holder", ["array", "list", "sparse", "pandas", "polars"])
def test_a_scorer_function_gets_the_rows_and_the_model_so_far(backend, holder):
    values, seen = np.c_[Y, np.arange(240) % 7], []
    frame = {"y": Y, "level": values[:, 1].astype(str)}
    given = {
        "array": lambda: backend.asarray(values),
        "list": values.tolist,
        "sparse": lambda: coo_array(values),
        "pandas": lambda: pd.DataFrame(frame, index=np.arange(240)[::-1]),
        "polars": lambda: pl.DataFrame(frame),
    }[holder]()

    def scorer(model, rows, y):
        assert holder == "sparse" or type(rows) is type(given)
        first = rows["y"] if holder in ("pandas", "polars") else rows
        first = first.toarray() if holder == "sparse" else first
        first = backend.numpy(first) if holder == "array" else np.array(first)
        assert_array_equal(first if first.ndim == 1 else first[:, 0], to_numpy(y))
        seen.append(model.n_iter_)
        return model.score(rows[:9, :] if holder == "array" else rows[:9], y[:9])

    model = Regressor(scoring=scorer, early_stopping=True, **SMALL).fit(given, Y)
    assert seen == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert (np.diff(model.validation_score_) > 0).all()


def test_auto_goes_by_the_rows():
    for n_rows in 10_000, 10_001:
        model = Regressor(max_iter=1).fit(*table(n_rows=n_rows))
        assert model.do_early_stopping_ == (n_rows > 10_000) == bool(len(model.validation_score_))
    assert model.describe().n_rows == 9000


def test_the_held_out_rows_have_each_class_in_its_share():
    y = np.repeat([0, 1, 2], [900, 90, 10])
    fitted, held_out = hold_out(Dataset(y, None, y, np.arange(3), None), np.arange(1000), 100, 0)
    assert_array_equal(np.bincount(y[held_out]), [90, 9, 1])
    assert_array_equal(np.sort(np.r_[fitted, held_out]), np.arange(1000))


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X_val": X}, "y_val was not provided"),
        ({}, {"sample_weight_val": Y}, "without X_val"),
        ({}, {"X_val": X, "y_val": np.where(Y > 0, "yes", "maybe")}, "y_val has labels"),
        ({"early_stopping": False}, {"X_val": X, "y_val": LABELS}, "early_stopping is False"),
        ({"early_stopping": True, "validation_fraction": 240}, {}, "holds out all"),
        ({"scoring": "best"}, {}, "scoring must be"),
    ],
)
def test_bad_requests(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**options).fit(X, LABELS, **arguments)
