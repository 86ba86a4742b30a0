"""Whole frames: names, levels, targets and weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.model_selection import cross_val_score

import agnostic_dm as adm

from ..optional import pl
from ..tree.helpers import assert_same_trees, mixed_table

SHOP = {
    "price": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0],
    "colour": ["red", "blue", "red", "green", "blue", "red", None],
    "store": [10, 20, 30, 10, 20, 30, 10],
}
SOLD = ["no", "yes", "no", "yes", "yes", "no", "no"]


def test_columns_match_by_name(library):
    model = adm.DecisionTreeClassifier().fit(library.DataFrame(SHOP), SOLD)
    assert model.feature_names_in_.tolist() == list(SHOP)
    shuffled = {"unusable": [[1]] * 7} | dict(reversed(SHOP.items()))
    for other in (pd, pl):
        assert model.predict(other.DataFrame(shuffled)).tolist() == SOLD
    with pytest.raises(ValueError, match=r"lacks columns .*: 'price', 'store'"):
        model.predict(library.DataFrame({"colour": ["red"]}))
    with pytest.raises(ValueError, match=r"'colour' holds text .* Pass a frame"):
        model.predict(np.zeros((1, 3)))


def test_levels_match_by_value():
    model = adm.DecisionTreeClassifier().fit(pd.DataFrame({"colour": SHOP["colour"]}), SOLD)
    colours = ["pink", "green", None, "red"]
    for column in (
        pd.Series(pd.Categorical(colours, ["red", "pink", "grey", "green"], ordered=True)),
        pl.Series(colours, dtype=pl.Enum(["red", "pink", "green"])),
        pl.Series(colours, dtype=pl.Categorical),
    ):
        assert model.predict(column.to_frame("colour")).tolist() == ["no", "yes", "no", "no"]


def test_frames_and_arrays_of_numbers_stand_for_each_other(library):
    X, y = mixed_table(1)
    frame = library.DataFrame(dict(zip("abcde", X.T, strict=True)))
    on_array = adm.DecisionTreeRegressor(categorical_features=[2, 3, 4]).fit(X, y)
    for marks in (["c", "d", "e"], [2, "d", 4], np.arange(5) > 1, pd.Index(["c", "d", "e"])):
        on_frame = adm.DecisionTreeRegressor(categorical_features=marks).fit(frame, y)
        assert_same_trees(on_frame, on_array)
    np.testing.assert_array_equal(on_frame.predict(X), on_array.predict(frame))
    with pytest.raises(ValueError, match="columns match by position"):
        on_array.predict(frame[["a", "b"]])
    assert not hasattr(
        on_frame.fit(frame, y).set_params(categorical_features=[]).fit(X, y), "feature_names_in_"
    )


def test_bad_frames():
    model = adm.DecisionTreeClassifier()
    with pytest.raises(ValueError, match="repeats a column name"):
        model.fit(pd.DataFrame(np.eye(2), columns=["a", "a"]), [0, 1])
    with pytest.raises(TypeError, match=r"X.collect\(\)"):
        model.fit(pl.LazyFrame(SHOP), SOLD)
    with pytest.raises(ValueError, match=r"X.to_frame\(\)"):
        model.fit(pd.Series(SHOP["colour"]), SOLD)
    with pytest.raises(ValueError, match="X has no rows"):
        model.fit(pd.DataFrame(SHOP)[:0], [])
    with pytest.raises(ValueError, match="categorical_features has 'color'"):
        model.set_params(categorical_features=["color"]).fit(pd.DataFrame(SHOP), SOLD)


def test_series_as_targets_and_weights(library):
    X, weights = library.DataFrame(SHOP), [1, 0, 2, 5, 1, 1, 3]
    expected = adm.DecisionTreeClassifier().fit(X, SOLD, weights)
    labels = [pd.Series(SOLD, dtype="category", index=range(7, 0, -1)), pl.Series(SOLD)]
    for y, w in zip(labels, [pd.Series(weights, dtype="Int64"), pl.Series(weights)], strict=True):
        model = adm.DecisionTreeClassifier().fit(X, y, w)
        assert_same_trees(model, expected)
        assert model.score(X, y, w) == 1
    for y in (pd.Series([True, False] * 4, dtype="boolean"), pl.Series([3, -1] * 4)):
        predicted = adm.DecisionTreeClassifier().fit(X, y[:7]).predict(X)
        np.testing.assert_array_equal(predicted, np.array(y.to_list()[:7]), strict=True)
    targets = X[["price", "store"]]
    predicted = adm.DecisionTreeRegressor().fit(X, targets).predict(X)
    np.testing.assert_array_equal(predicted, targets.to_numpy())
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        expected.fit(X, SOLD, library.Series([None, *weights[1:]]))


NUMBERS_WITH_NULLS = [
    pd.Series([1, None, 0, None], dtype="Int64"),
    pd.Series([True, None, False, None], dtype="boolean"),
    pl.Series([1.0, None, 0.0, np.nan]),
    [1, pd.NA, 0, None],
    np.array([1, np.nan, 0, np.nan]),
]
LABELS_WITH_NULLS = [
    pd.Series(["a", None, "b", None], dtype="category"),
    pd.Series(["a", None, "b", None], dtype="string").to_numpy(),
    pl.Series(["a", None, "b", None]),
    ["a", np.nan, "b", pd.NaT],
    np.array(["2024-01-01", "NaT", "2024-01-02", "NaT"], "M8[D]"),
]


@pytest.mark.parametrize(
    ("estimator", "y"),
    [(adm.DecisionTreeRegressor, y) for y in NUMBERS_WITH_NULLS]
    + [(adm.DecisionTreeClassifier, y) for y in NUMBERS_WITH_NULLS + LABELS_WITH_NULLS],
)
def test_missing_targets_are_counted(estimator, y):
    with pytest.raises(ValueError, match=r"y is missing .* in 2 of 4 rows"):
        estimator().fit(np.eye(4), y)


def test_split_search_speaks_in_names_and_levels(library):
    found = adm.split_search(library.DataFrame(SHOP), library.Series(SOLD))
    assert found.feature == tuple(SHOP)
    assert (found.left_levels[1], found.missing_go_to_left[1]) == (("red",), True)
    assert found.gain[1] == pytest.approx(2 * 3 / 7 * 4 / 7)


def test_a_forest_pickles_cross_validates_and_leaves_the_frame_alone(library):
    X = library.DataFrame({name: values * 6 for name, values in SHOP.items()})
    before, y = repr(X.to_numpy().tolist()), library.Series(SOLD * 6)
    forest = adm.RandomForestClassifier(5, random_state=0)
    assert cross_val_score(forest, X, y, cv=2).tolist() == [1, 1]
    restored = pickle.loads(pickle.dumps(forest.fit(X, y)))
    assert restored.predict(X).tolist() == restored.estimators_[0].predict(X).tolist() == SOLD * 6
    assert repr(X.to_numpy().tolist()) == before


@given(
    st.lists(
        st.tuples(
            st.none() | st.sampled_from(["", "a", "A", "é", "nan", "None", "it's"]),
            st.none() | st.booleans(),
            st.none() | st.integers(-3, 3),
            st.none() | st.dates(),
            st.integers(0, 2),
        ),
        min_size=1,
        max_size=15,
    )
)
def test_neither_the_library_nor_the_order_of_rows_matters(rows):
    def fit(library, rows):
        *columns, y = map(list, zip(*rows, strict=True))
        X = library.DataFrame(dict(zip("abcd", columns, strict=True)))
        return adm.DecisionTreeClassifier().fit(X, y), X

    (first, X), (second, reversed_X) = fit(pd, rows), fit(pl, rows[::-1])
    assert_same_trees(first, second)
    np.testing.assert_array_equal(second.apply(X), first.apply(reversed_X)[::-1])
