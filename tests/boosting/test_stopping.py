"""Early stopping and warm starts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

from agnostic_dm._data.dataset import Dataset
from agnostic_dm.boosting.tables import hold_out

from ..tree.helpers import assert_same_trees
from .helpers import SMALL, Classifier, Regressor, for_loss, table

X, Y = table()
X_VAL, Y_VAL = table(1, 100, missing=0)
LABELS, LABELS_VAL = (np.where(y > 0, "yes", "no") for y in (Y, Y_VAL))


def test_it_stops_where_scikit_learn_does():
    options = {"early_stopping": True, "max_iter": 200, "n_iter_no_change": 4, "tol": 1e-3}
    models = (for_loss("squared_error", Y, *lib, **options)[0] for lib in ([], [ensemble]))
    # On its own rows, since thresholds may lie elsewhere in the gaps between them.
    ours, theirs = (m.fit(X, Y, X_val=X[:100], y_val=Y[:100] / 2) for m in models)
    assert ours.n_iter_ == theirs.n_iter_ < 200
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
    assert_allclose(model.validation_score_[1:], scores)
    assert model.do_early_stopping_
    assert model.train_score_.shape == (5,)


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


@pytest.mark.parametrize("loss", ["gamma", "three"])
def test_a_warm_start_gives_the_model_of_one_fit(backend, loss):
    whole, y = for_loss(loss, Y, max_features=0.5, early_stopping=True)
    there = backend.asarray(X)
    model = clone(whole).set_params(max_iter=2, warm_start=True).fit(there, y)
    for _ in range(2):
        model.set_params(max_iter=4).fit(there, y)
    assert_same_trees(model, whole.fit(there, y))
    assert_array_equal(model.validation_score_, whole.validation_score_)


def test_a_warm_start_reads_further_rows_as_the_first():
    frame = pd.DataFrame({"x": X[:, 0], "level": np.where(Y > 0, "high", "low")})
    model = Regressor(warm_start=True, **SMALL).fit(frame, Y)
    before = model.score(frame, Y)
    assert (
        model.set_params(max_iter=9).fit(frame[["level", "x"]][:200], Y[:200]).score(frame, Y)
        > before
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"max_iter": 2}, "n_iter_=4"), ({"loss": "gamma", "max_iter": 9}, "another link")],
)
def test_a_warm_start_that_cannot_be(changes, message):
    model = Regressor(warm_start=True, **SMALL).fit(X, np.exp(Y))
    with pytest.raises(ValueError, match=message):
        model.set_params(**changes).fit(X, np.exp(Y))
    assert model.n_iter_ == 4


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
