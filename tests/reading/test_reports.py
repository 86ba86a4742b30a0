"""Rule tables, text, DOT, paths and split reports."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import chi2_contingency, entropy
from sklearn.exceptions import NotFittedError

import agnostic_dm as adm

from ..tree.helpers import classes_of, one_decimal_table
from .tables import awkward_table


@pytest.fixture
def steps(backend):
    X = backend.asarray([[1.0], [2.0], [3.0], [4.0], [5.0], [6.0]])
    return adm.DecisionTreeClassifier().fit(X, list("aaabbc"))


def test_rules_merge_the_tests_of_one_input(backend, steps):
    rules = steps.rules(feature_names=["age"])
    assert rules.rule == ("age <= 3.5", "(3.5 < age <= 5.5 or missing)", "age > 5.5")
    assert rules.prediction.tolist() == ["a", "b", "c"]
    assert backend.numpy(rules.n_rows).tolist() == [3, 2, 1]
    assert rules.to_frame()["purity"].tolist() == [1, 1, 1]
    assert "3.5 &lt; age" in rules._repr_html_()


def test_rules_are_counted_on_other_rows(backend, steps):
    X = backend.asarray([[0.0], [1.0], [2.0], [9.0]])
    rules = steps.rules(X, ["a", "b", "new", "c"], sample_weight=[2, 1, 1, 1])
    assert backend.numpy(rules.n_rows).tolist() == [3, 0, 1]
    np.testing.assert_array_equal(backend.numpy(rules.purity), [0.5, np.nan, 1])


def test_a_regressors_rules_give_the_error_in_each_leaf(backend):
    model = adm.DecisionTreeRegressor(max_depth=2).fit(*map(backend.asarray, one_decimal_table(0)))
    for seed in (0, 1):
        X, y = one_decimal_table(seed)
        rows = backend.asarray(X)
        rules = model.rules(rows, y) if seed else model.rules()
        leaves, errors = backend.numpy(model.apply(rows)), backend.numpy(model.predict(rows)) - y
        expected = [
            np.mean(errors[leaves == leaf] ** 2) ** 0.5 for leaf in backend.numpy(rules.leaf)
        ]
        np.testing.assert_allclose(backend.numpy(rules.rmse), expected, rtol=1e-9)


def test_text(steps):
    assert steps.export_text(class_names=["A", "B", "C"]).splitlines() == [
        "[0] all rows -> A (50% of 6 rows)",
        "|  [1] x0 <= 3.5 -> A (100% of 3 rows) *",
        "|  [2] (x0 > 3.5 or missing) -> B (67% of 3 rows)",
        "|  |  [3] (x0 <= 5.5 or missing) -> B (100% of 2 rows) *",
        "|  |  [4] x0 > 5.5 -> C (100% of 1 row) *",
    ]
    assert steps.export_text(max_depth=0) == "[0] all rows -> a (50% of 6 rows) ..."


@pytest.mark.parametrize(
    ("class_weight", "weights", "share"),
    [
        ({0: 1, 1: 9}, None, "75% of the weight"),
        (None, [1, 1, 1, 9], "75% of the weight"),
        ("balanced", None, "50% of the weight"),  # These two add up to the number of rows.
        (None, [1 / 3, 1 / 3, 1 / 3, 3], "75% of the weight"),
        (None, [1, 1, 1, 1], "75%"),
    ],
)
def test_a_share_of_weight_says_so(backend, engine, class_weight, weights, share):
    X, y = backend.asarray(np.zeros((4, 1))), [0, 0, 0, 1]
    model = adm.DecisionTreeClassifier(class_weight=class_weight).fit(X, y, weights)
    model = pickle.loads(pickle.dumps(model))
    drawn = " ".join(text.get_text() for text in adm.plot.tree(model, ax=Figure().gca()).texts)
    for text in (model.export_text(), model.export_graphviz(), drawn):
        assert f"{share} of 4 rows" in text


def test_the_repeats_of_a_bootstrap_are_weights():
    forest = adm.RandomForestClassifier(1, random_state=0).fit(np.eye(20), np.arange(20) % 2)
    assert "of the weight" in forest.estimators_[0].export_text()


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 9}, {2: 0}])
@pytest.mark.parametrize("weighted", [False, True])
def test_rules_on_the_training_rows_are_the_trees_own(backend, engine, class_weight, weighted):
    X, y = one_decimal_table(0)
    X, y = backend.asarray(X), np.digitize(y, np.quantile(y, [0.6, 0.9]))
    weights = np.arange(len(y)) % 3 if weighted else None
    model = adm.DecisionTreeClassifier(max_depth=2, class_weight=class_weight).fit(X, y, weights)
    counted = model.rules(X, y, sample_weight=weights)
    pd.testing.assert_frame_equal(counted.to_frame(), model.rules().to_frame(), rtol=1e-12)


@pytest.mark.parametrize(("class_weight", "purity"), [({"b": 6}, 0.75), ("balanced", 1 / 3)])
def test_a_new_label_among_weighted_classes(backend, class_weight, purity):
    X = backend.asarray(np.zeros((3, 1)))
    model = adm.DecisionTreeClassifier(class_weight=class_weight).fit(X, list("aab"))
    assert backend.numpy(model.rules(X, list("abc")).purity) == pytest.approx([purity])


def test_users_text_stays_text_in_dot(steps):
    dot = steps.export_graphviz(feature_names=['a"];\\N\n&lt;'])
    assert '  0 -> 2 [label="a\\"];\\\\N\\\\n&amp;lt; > 3.5"];' in dot.splitlines()
    assert dot.count("->") == 4


def test_decision_path_follows_the_children(backend):
    X, y = one_decimal_table(0, missing=0.1)
    model = adm.DecisionTreeRegressor(max_depth=5).fit(backend.asarray(X), y)
    tree = model.to("numpy").tree_
    expected = np.zeros((len(X), tree.node_count), int)
    for row, passed in zip(X, expected, strict=True):
        node = 0
        while node >= 0:
            passed[node], x = 1, row[tree.feature[node]]
            is_left = tree.missing_go_to_left[node] if np.isnan(x) else x <= tree.threshold[node]
            node = (tree.children_left if is_left else tree.children_right)[node]
    np.testing.assert_array_equal(model.decision_path(backend.asarray(X)).toarray(), expected)


@pytest.mark.parametrize("node", [0, 2])
def test_split_report_agrees_with_scipy(backend, engine, node):
    X, y = one_decimal_table(3)
    y, rows = classes_of(y, 3), backend.asarray(X)
    model = adm.DecisionTreeClassifier(criterion="logworth", max_depth=3).fit(rows, y)
    report = model.split_report(rows, y, node).to_frame()
    inside = model.decision_path(rows).toarray()[:, node] == 1
    assert report["logworth"].is_monotonic_decreasing
    assert report["feature"][0] == f"x{int(model.tree_.feature[node])}"
    for line in report.itertuples():
        threshold = float(line.split.strip("()").split()[2])
        counts = pd.crosstab(X[inside, int(line.feature[1])] <= threshold, y[inside]).to_numpy()
        p = chi2_contingency(counts, correction=False).pvalue
        assert line.logworth == pytest.approx(-np.log10(p), rel=1e-9)
        quality = np.average(entropy(counts, base=2, axis=1), weights=counts.sum(axis=1))
        assert line.quality == pytest.approx(quality, rel=1e-8)


def test_split_report_leads_with_the_split_that_the_tree_took():
    X, y = awkward_table(0)
    X["constant"] = "same"
    model = adm.DecisionTreeClassifier(max_depth=1).fit(X, y)
    report = model.split_report(X, y)
    assert report.split[0] == model.rules().rule[0]
    assert (report.feature[-1], report.split[-1], report.gain[-1]) == ("constant", "", 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.rules(y=[1]), "both X and y"),
        (lambda model: model.rules(feature_names=["a", "b"]), "list of 1 names"),
        (lambda model: model.export_text(max_depth=-1), "max_depth"),
        (lambda model: model.to_sql("class"), "output must be one of"),
        (lambda model: model.to_sql("probability"), "one of the classes"),
        (lambda model: model.to_sql("leaf", target="a"), "target must be None"),
        (lambda model: model.to_sql(feature_names=["a\0"]), "NUL"),
        (lambda model: model.split_report(None, None, 5), "node must be an integer from 0 to 4"),
    ],
)
def test_bad_arguments(steps, call, message):
    with pytest.raises(ValueError, match=message):
        call(steps)


def test_an_unfitted_tree_cannot_be_read():
    with pytest.raises(NotFittedError):
        adm.DecisionTreeClassifier().rules()
