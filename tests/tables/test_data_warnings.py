"""A table that is probably not what its owner thinks says so."""

import numpy as np
import pandas as pd
import pytest

import agnostic_dm as adm

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

KNOWN = ["male", "female", "Zo\u00eb", "New York"]
MODELS = [
    adm.DecisionTreeRegressor(),
    adm.RandomForestRegressor(2),
    adm.KNeighborsRegressor(1, metric="gower"),
]


def fitted(model, library=pd):
    return model.fit(library.DataFrame({"who": KNOWN}), np.arange(4))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("Male", "'Male', which resembles the known level 'male'"),
        (" female", "' female', which resembles the known level 'female'"),
        ("Zoe\u0308", r"'Zoe\\u0308', which resembles the known level 'Zo\\xeb'"),
        ("Zoe", "'Zoe', which resembles the known level 'Zo\u00eb'"),
        ("new_york", "'new_york', which resembles the known level 'New York'"),
    ],
)
def test_a_level_that_resembles_a_known_one(library, model, given, shown):
    X = library.DataFrame({"who": [given, given, "other", None, *KNOWN * 5]})
    with pytest.warns(UserWarning, match=f"'who' .* 2 of 23 rows, such as {shown}") as caught:
        fitted(model, library).predict(X)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_linear_model_names_the_resemblance_in_its_error():
    with pytest.raises(ValueError, match=r"level 'Male', .* resembles 'male'"):
        fitted(adm.LinearRegression()).predict(pd.DataFrame({"who": ["Male"]}))


def test_most_rows_unseen():
    with pytest.warns(UserWarning, match=r"'who' .* 9 of 10 rows, such as 'M'") as caught:
        fitted(MODELS[0]).predict(pd.DataFrame({"who": [*"MMMMMFFFF", "male"]}))
    assert len(caught) == 1
    tree = adm.DecisionTreeRegressor(categorical_features=[0]).fit([[1], [2]], [0, 1])
    with pytest.warns(UserWarning, match=r"'x0' .* 6 of 6 rows, such as 10"):
        tree.predict([[10], [20]] * 3)


@pytest.mark.parametrize("given", [["other"], ["a", "b", "c"], ["other"] * 9 + KNOWN * 9, ["mule"]])
def test_a_few_plainly_new_levels_stay_quiet(given):
    assert len(fitted(MODELS[0]).predict(pd.DataFrame({"who": given}))) == len(given)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1.5", "2.25", "?", "3"], r"text such as '\?'. Make those cells null"),
        (["23", "45", "n/a", "67"], "text such as 'n/a'"),
        ([*map(str, range(40)), "unknown"], "text such as 'unknown'"),
        (["1,5", "2,25", "1.000,75"], "numbers as text, such as '1,5'"),
        (["$1,200", "$15", "12%"], "numbers as text"),
        (list(map(str, range(20, 60))) * 2, "numbers as text"),
        (["2024-01-05", "2024-02-01"], r"dates as text, such as '2024-01-05'.*to_datetime"),
        (["5/1/2024", "1/2/2024 10:30", "?"], "dates as text"),
    ],
)
def test_numbers_and_dates_as_text(library, texts, message):
    y = np.arange(len(texts))
    for model in MODELS[0], adm.LinearRegression():
        with pytest.warns(UserWarning, match=f"Column 'c' .*{message}") as caught:
            model.fit(library.DataFrame({"c": texts}), y)
        assert len(caught) == 1
    adm.DecisionTreeRegressor(categorical_features=["c"]).fit(library.DataFrame({"c": texts}), y)


@pytest.mark.parametrize(
    "texts",
    [
        ["1", "2", "3", "4+"],
        ["1st", "2nd", "3rd"],
        [f"0{code}" for code in range(1000, 1015)] * 2,
        ["10-19", "20-29"],
        ["a", "b", "1.5", "2.5"],
        pd.Categorical(["1.5", "2.5"]),
    ],
    ids=str,
)
def test_codes_stay_quiet(texts):
    tree = adm.DecisionTreeRegressor().fit(pd.DataFrame({"c": texts}), np.arange(len(texts)))
    assert tree.describe().kinds[0].startswith("nominal")


def test_errors_show_the_cell_and_the_near_name(library):
    tree = adm.DecisionTreeRegressor().fit(library.DataFrame({"age": [1.0, 2.0]}), [0, 1])
    with pytest.raises(ValueError, match=r"'age' holds text, such as '\?', but held numbers"):
        tree.predict(library.DataFrame({"age": ["1.5", "?", "2"]}))
    with pytest.raises(ValueError, match=r"mixes types: float and str, such as '\?'"):
        tree.predict(pd.DataFrame({"age": [1.5, "?", 2.0]}))
    with pytest.raises(ValueError, match=r"lacks columns .*'age'.* rename 'Age ' to 'age'"):
        tree.predict(library.DataFrame({"Age ": [1.0], "wage": [2.0]}))
    with pytest.raises(ValueError, match=r"has 'Age', which is no column of X.*such as 'age'"):
        tree.partial_dependence(library.DataFrame({"age": [1.0]}), "Age")
