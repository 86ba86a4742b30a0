"""Pictures and printed tables stay readable on real sizes of data."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.pipeline import make_pipeline

import agnostic_dm as adm

RNG = np.random.default_rng(0)
LEVEL = RNG.integers(0, 41, 4000)
X = pd.DataFrame(
    {"x": RNG.normal(size=4000), "land": [f"land {i}" for i in LEVEL]}, np.arange(4000) + 7
)
Y = X["x"].to_numpy() / 3 + np.sin(LEVEL) + RNG.normal(size=4000)


@pytest.fixture(autouse=True)
def off_screen():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_a_plain_reading_names_missing_values_only_where_training_had_some():
    table = pd.DataFrame({"full": [0, 0, 0, 1, 1, 1, 1], "gappy": [0, 0, 0, 1, 2, 2, np.nan]})
    tree = adm.DecisionTreeRegressor().fit(table, [-9.0, -9, -9, 1, 2, 2, 2])
    assert tree.rules().rule[-1] == "(full > 0.5 or missing) and (gappy > 1.5 or missing)"
    assert tree.rules(plain=True).rule[-1] == "full > 0.5 and (gappy > 1.5 or missing)"
    assert "full > 0.5" in [text.get_text() for text in adm.plot.tree(tree).texts]


def test_a_large_tree_fits_on_a_page_and_says_that_it_is_cut():
    ax = adm.plot.tree(adm.DecisionTreeRegressor(max_leaf_nodes=300).fit(X, Y))
    assert ax.figure.get_size_inches().max() < 15
    assert any("max_depth shows more" in text.get_text() for text in ax.texts)


def test_every_level_is_named_in_the_order_of_its_effect_on_one_class():
    result = (
        adm.DecisionTreeClassifier(max_depth=6).fit(X, Y > 0).partial_dependence(X[:50], "land")
    )
    ax = adm.plot.partial_dependence(result)
    (line,) = ax.lines
    effects = dict(zip(result.grid[0], result.average[:, 1], strict=True))
    labels = [label.get_text() for label in ax.get_xticklabels()]
    assert (
        [effects[label] for label in labels]
        == line.get_ydata().tolist()
        == sorted(effects.values())
    )


def test_a_long_table_shows_the_chosen_subtree():
    x = X[["x"]]
    tree = adm.DecisionTreeRegressor().fit(x[:2000], 30 * x["x"][:2000] + Y[:2000])
    sequence = tree.subtree_sequence(x[2000:], 30 * x["x"][2000:] + Y[2000:])
    assert 30 < sequence.best_n_leaves < 1000
    (line,) = (line for line in str(sequence).splitlines() if "chosen" in line)
    assert int(line.split()[0]) == sequence.best_n_leaves
    assert len(str(sequence).splitlines()) < 70


def test_permutation_importance_prints_the_largest_first():
    forest = adm.RandomForestRegressor(5, max_depth=4, random_state=0).fit(X, Y)
    importance = forest.oob_permutation_importance(X, Y)
    assert [line.split()[0] for line in str(importance).splitlines()[1:]] == ["land", "x"]
    assert importance.to_frame()["feature"].tolist() == ["x", "land"]


def test_results_by_row_keep_the_index():
    line, tree = adm.LinearRegression().fit(X, Y), adm.DecisionTreeRegressor(max_depth=2).fit(X, Y)
    for result in line.diagnostics(X, Y), line.predict_interval(X), tree.shap_values(X):
        assert result.to_frame().index.equals(X.index)


def texts_of(ax):
    return [text.get_text() for text in ax.texts]


def test_a_box_names_only_levels_that_reach_it():
    table = pd.DataFrame({"grade": list("aabbccdd")})
    tree = adm.DecisionTreeRegressor().fit(table, [0.0, 0, 10, 10, 11, 11, 12.5, 12.5])
    alone = {f"grade = '{level}'" for level in "abcd"}
    assert alone <= set(texts_of(adm.plot.tree(tree)))
    assert all(condition in tree.export_text(plain=True) for condition in alone)


def test_a_grid_that_misses_a_long_tail_says_so():
    table = pd.DataFrame({"gain": np.r_[np.zeros(900), np.geomspace(1, 1e5, 100)], "x": Y[:1000]})
    tree = adm.DecisionTreeRegressor(max_depth=2).fit(table, table["gain"])
    result = tree.partial_dependence(table, "gain")
    assert "gain runs from 0 to 100000" in str(result)
    assert "gain runs from 0 to 100000" in adm.plot.partial_dependence(result).get_title("right")
    assert "runs from" not in str(tree.partial_dependence(table, "x"))


def test_a_swarm_of_levels_names_its_ends():
    table = pd.DataFrame({"plan": list("abc") * 9})
    tree = adm.DecisionTreeRegressor().fit(table, [1.0, 5.0, 0.0] * 9)
    assert texts_of(adm.plot.beeswarm(tree.shap_values(table))) == ["c", "b"]


def test_influential_rows_are_marked_by_their_index():
    result = adm.LinearRegression().fit(X, Y).diagnostics(X, Y)
    leading = result.to_frame()["cooks_distance"].nlargest(3).index
    assert set(texts_of(adm.plot.diagnostics(result)[0, 0])) == set(map(str, leading))


def test_importances_say_what_they_leave_out():
    tree = adm.DecisionTreeRegressor(max_depth=2).fit(X, Y)
    assert adm.plot.importances(tree, top=1).get_title("right") == "The leading 1 of 2 inputs."
    with pytest.raises(TypeError, match="last step"):
        adm.plot.importances(make_pipeline(tree))
