"""A warm start learns from its new data, or refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from ..tree.helpers import assert_same_trees
from .helpers import SMALL, Regressor, for_loss, table

X, Y = table()


@pytest.mark.parametrize("loss", ["gamma", "quantile", "three"])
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
    [
        ({"max_iter": 2}, "n_iter_=4"),
        ({"loss": "gamma", "max_iter": 9}, "another link"),
        ({"monotonic_cst": [-1, 0, 0, 0], "max_iter": 9}, "do not keep monotonic_cst for 'x0'"),
        ({"interaction_cst": "no_interactions", "max_iter": 9}, "interaction_cst keeps apart"),
        ({"interaction_cst": [[0], [1, 2]], "max_iter": 9}, "interaction_cst keeps apart"),
        ({"categorical_features": [1], "max_iter": 9}, "'x1', which the earlier rounds split as"),
    ],
)
def test_a_warm_start_that_cannot_be(changes, message):
    model = Regressor(warm_start=True, **SMALL).fit(X, np.exp(Y))
    with pytest.raises(ValueError, match=message):
        model.set_params(**changes).fit(X, np.exp(Y))
    assert model.n_iter_ == 4


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "two"])
def test_constraints_that_were_kept_go_on(loss):
    constraints = {"monotonic_cst": [1, -1, 1, 0], "interaction_cst": [[0, 1], [1, 2]]}
    whole, y = for_loss(loss, Y, max_iter=12, max_leaf_nodes=12, **constraints)
    model = clone(whole).set_params(max_iter=9, warm_start=True).fit(X, y)
    assert_same_trees(model.set_params(max_iter=12).fit(X, y), whole.fit(X, y))


def test_a_harder_second_batch_goes_on():
    first, second = (table(seed, 600, missing=0) for seed in (1, 2))
    model = Regressor(warm_start=True, early_stopping=True, max_iter=20, random_state=0)
    assert model.fit(first[0], first[0][:, 0]).n_iter_ == 20
    model.set_params(max_iter=50).fit(second[0], 10 * second[1])
    assert model.n_iter_ > 40
    assert len(model.validation_score_) == 51
    assert model.score(second[0], 10 * second[1]) > 0.6


def test_earlier_rounds_stay_when_no_new_one_helps():
    model = Regressor(warm_start=True, **SMALL).fit(X, Y)
    before = model.predict(X)
    model.set_params(max_iter=9).fit(X, Y, X_val=X, y_val=-Y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["text", "codes", "once null"])
def test_levels_that_first_appear_in_the_second_batch(backend, kind, tmp_path):
    effects = np.array([5.0, 0.0, 9.0, 1.0, -4.0])

    def rows(codes):
        if kind == "codes":
            return backend.asarray(np.c_[0 * codes, codes])
        is_null = kind == "once null" and len(set(codes)) == 2
        return pd.DataFrame(
            {"x": 0.0, "level": None if is_null else np.array([*"abcde"])[codes]}, codes
        )

    first, second = np.repeat([1, 3], 30), np.arange(150) % 5
    model = Regressor(warm_start=True, learning_rate=1.0, max_iter=2)
    model.set_params(categorical_features=[1]).fit(rows(first), effects[first])
    before = to_numpy(model.predict(rows(first)))
    model.set_params(max_iter=4).fit(rows(second), effects[second])
    if kind != "once null":
        assert_array_equal(to_numpy(list(model.staged_predict(rows(first)))[1]), before)
    adm.save(model, tmp_path / "model")
    for kept in model, adm.load(tmp_path / "model", rows(first) if kind == "codes" else None):
        assert_allclose(to_numpy(kept.predict(rows(second))), effects[second], atol=1e-9)


def test_new_levels_of_an_ordered_column_are_named():
    def rows(*levels):
        return pd.DataFrame({"size": pd.Categorical(levels * 20, levels, ordered=True)})

    model = Regressor(warm_start=True, max_iter=1).fit(rows("S", "L"), [0.0, 1.0] * 20)
    with pytest.raises(ValueError, match=r"'size' has the new levels \['M'\]"):
        model.set_params(max_iter=2).fit(rows("S", "M", "L"), [0.0, 5.0, 1.0] * 20)


@pytest.mark.parametrize(
    "changes", [{"monotonic_cst": [-1, 0, 0, 0]}, {"categorical_features": [1]}]
)
def test_a_forest_refuses_other_rules_too(changes):
    forest = adm.RandomForestRegressor(2, max_depth=2, warm_start=True).fit(X.round(), Y)
    with pytest.raises(ValueError, match=r"warm_start|not what the forest was fitted on"):
        forest.set_params(n_estimators=3, **changes).fit(X.round(), Y)
