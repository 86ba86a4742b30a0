"""Boosting on blocks gives the model of one machine, to the last bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import agnostic_dm as adm
from agnostic_dm._engines.contract import boosting as contract

from ..optional import da
from ..tree.helpers import assert_same_trees

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(900, 3)), RNG.integers(0, [4, 40], (900, 2))]
Y = X[:, 0] * X[:, 1] + X[:, 3] % 2 + X[:, 4] % 3 + RNG.normal(size=900) / 4
X[::13, 2:4] = np.nan
# The fourth block has no weight at all.
WEIGHTS = np.where((np.arange(900) >= 400) & (np.arange(900) < 403), 0, RNG.integers(0, 4, 900) / 3)
CHUNKS = (1, 0, 399, 3, 497), (2, 3)
Regressor, Classifier = adm.HistGradientBoostingRegressor, adm.HistGradientBoostingClassifier
CASES = {
    "squares": (Regressor(max_bins=16), Y),
    "two targets": (Regressor(max_leaf_nodes=5, l2_regularization=1), np.c_[Y, X[:, 0]]),
    "counts": (Regressor("poisson", early_stopping=True, max_depth=3), np.round(np.abs(Y))),
    "constraints": (
        Regressor(monotonic_cst={0: 1}, interaction_cst=[[0, 1]], max_features=0.5),
        Y,
    ),
    "levels": (Classifier(categorical_features=[3, 4], early_stopping=True), Y > 1),
    "classes": (
        Classifier(class_weight="balanced"),
        np.array(list("abc"))[(Y // 1 % 3).astype(int)],
    ),
    "stumps": (Classifier(max_leaf_nodes=2, early_stopping=True, validation_fraction=None), Y > 1),
}


def assert_same_model(ours, expected):
    ours = ours.to("numpy")
    assert_same_trees(ours, expected)
    assert_array_equal(ours.predict(X), expected.predict(X))
    assert ours._fitted.history == expected._fitted.history
    assert ours._fitted.schema == expected._fitted.schema


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_the_model_of_one_machine(blocked, engine, case, weights):
    model, y = CASES[case]
    model = clone(model).set_params(max_iter=4, min_samples_leaf=5, random_state=0)
    ours = clone(model).fit(blocked(X, CHUNKS), blocked(y, 250), weights)
    with adm.config_context(engine="portable"):
        assert_same_model(ours, model.fit(X, y, weights))


@pytest.mark.parametrize("memory_limit", [None, 20_000])
def test_offsets_and_validation_rows(blocked, memory_limit):
    model = Regressor(max_iter=30, learning_rate=0.9, n_iter_no_change=2, categorical_features=[4])
    others = {"X_val": X[:200] + np.eye(5)[0] / 10, "y_val": Y[:200], "offset_val": X[:200, 0]}
    expected = clone(model).fit(X, Y, offset=X[:, 0], **others)
    assert expected.n_iter_ < 30
    others["X_val"] = blocked(others["X_val"], 70)
    with adm.config_context(memory_limit=memory_limit):
        assert_same_model(model.fit(blocked(X, CHUNKS), Y, offset=X[:, 0], **others), expected)


def test_a_count_in_its_own_word(blocked, engine, monkeypatch):
    model, y = CASES["levels"]
    model = clone(model).set_params(max_iter=3, random_state=0)
    expected = clone(model).fit(X, y)
    monkeypatch.setattr(contract, "_MOST_COUNT_BITS", 6)
    assert_same_model(model.fit(blocked(X, CHUNKS), y), expected)


@pytest.mark.parametrize(
    "options",
    [{"loss": "absolute_error"}, {"loss": abs}, {"scoring": "r2"}, {"warm_start": True}],
    ids=str,
)
def test_what_has_no_dask_form_is_refused(blocked, options):
    with pytest.raises(ValueError, match="no Dask form"):
        Regressor(**options).fit(blocked(X, 300), Y)


def test_infinity_is_refused(blocked):
    with pytest.raises(ValueError, match="infinity"):
        Regressor().fit(blocked(np.nan_to_num(X, nan=np.inf), 300), Y)


@pytest.mark.parametrize("dtype", [object, np.float16, bool])
@pytest.mark.parametrize("nominal", [None, [0]])
def test_other_dtypes(dtype, nominal):
    rows = (X[:, :2] > 0).astype(dtype)
    model = Regressor(max_iter=2, categorical_features=nominal)
    expected = clone(model).fit(rows, Y).predict(rows)
    assert_array_equal(model.fit(da.from_array(rows, 300), Y).predict(rows), expected)


def test_an_error_names_the_validation_data(blocked):
    rows = blocked(X, 300)
    infinite = np.nan_to_num(X, nan=np.inf)
    for fitted, X_val, y_val, message in (
        (X, rows, Y, "X_val is a Dask array, but X is in memory"),
        (rows, rows, Y[1:], "validation data"),
        (rows, rows[:, :3], Y, "validation data"),
        (X, infinite, Y, "validation data"),
        (rows, blocked(infinite, 300), Y, "X_val contains infinity"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            Regressor().fit(fitted, Y, X_val=X_val, y_val=y_val)


@pytest.mark.parametrize("levels", [(False, True), (2**53, 2**53 + 1)])
def test_levels_keep_their_values(levels):
    rows = da.from_array(np.resize(levels, (100, 1)), 30)
    model = Regressor(max_iter=1, categorical_features=[0]).fit(rows, np.arange(100.0) % 2)
    assert repr(model._fitted.schema.columns[0].categories) == repr(levels)
