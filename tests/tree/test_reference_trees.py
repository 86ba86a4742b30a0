"""R's rpart, and the spam tree of The Elements of Statistical Learning."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import agnostic_dm as adm

from .helpers import rows_of_nodes

pytestmark = pytest.mark.long

RPART_TREES = [
    "car_test_frame_anova",
    "cu_summary_price_anova",
    "cu_summary_reliability_information",
    "hitters_anova",
    "iris_gini",
    "kyphosis_gini",
    "kyphosis_information",
    "penguins_gini",
    "solder_anova",
    "titanic_gini",
]
CRITERIA = {"anova": "squared_error", "gini": "gini", "information": "entropy"}


def fit_like_rpart(backend, data_dir, reference):
    """The model, and the rows as it takes them: a frame on NumPy, coded levels elsewhere."""
    table = pd.read_csv(data_dir / "r" / reference["data"]).iloc[reference["rows"]]
    X, params = table[reference["predictors"]], reference["params"]
    nominal = reference["categorical"]
    if backend.name != "numpy":
        coded = X.assign(**{name: pd.factorize(X[name], sort=True)[0] for name in nominal})
        X, nominal = backend.asarray(coded, float), X.columns.isin(nominal)
    estimator = adm.DecisionTreeClassifier if reference["classes"] else adm.DecisionTreeRegressor
    model = estimator(
        criterion=CRITERIA[params["split"]],
        min_samples_split=params["minsplit"],
        min_samples_leaf=params["minbucket"],
        max_depth=params["maxdepth"],
        categorical_features=nominal,
    )
    return model.fit(X, table[reference["target"]]), X


@pytest.mark.parametrize("name", RPART_TREES)
def test_rpart(backend, engine, data_dir, name):
    reference = json.loads((data_dir / "r" / "trees" / f"{name}.json").read_text())
    grown, checks = reference["grown"], reference["grown"]["checks"]
    model, X = fit_like_rpart(backend, data_dir, reference)
    passes = rows_of_nodes(model.tree_, backend.numpy(model.apply(X)))
    feature, threshold, left, impurity = (
        backend.numpy(getattr(model.tree_, field))
        for field in ("feature", "threshold", "children_left", "impurity")
    )
    unit = math.log(2) if model.criterion == "entropy" else 1  # rpart's entropy is in nats

    def lies_below(number, top):
        return number >> max(0, number.bit_length() - top.bit_length()) == top

    def rows_below(top):
        return np.array([lies_below(leaf, top) for leaf in grown["leaf_of_row"]])

    settled = np.ones(passes.shape[1], bool)
    for theirs in grown["nodes"]:
        number = theirs["id"]
        if any(lies_below(number // 2, tie) for tie in checks["tie_changes_partition"]):
            continue
        (node,) = np.flatnonzero((passes == rows_below(number)).all(axis=1))
        assert impurity[node] * unit == pytest.approx(theirs["impurity"], rel=1e-12)
        assert (left[node] == -1) == theirs["leaf"]
        if theirs["leaf"]:
            continue
        children = [left[node], left[node] + 1]
        cost = passes.sum(axis=1) * impurity * unit
        assert cost[node] - cost[children].sum() == pytest.approx(theirs["gain"], rel=1e-9)
        if number in checks["tie_changes_partition"]:
            settled &= ~passes[node]
        elif number not in checks["tie_same_partition"]:
            assert reference["predictors"][feature[node]] == theirs["variable"]
            assert threshold[node] == pytest.approx(theirs.get("threshold", np.nan), nan_ok=True)

    predicted, fitted = model.predict(X), np.array(grown["fitted"])
    if reference["classes"]:
        np.testing.assert_array_equal(predicted[settled], fitted[settled])
    else:
        np.testing.assert_allclose(backend.numpy(predicted)[settled], fitted[settled], rtol=1e-13)


def test_spam(backend, engine, data_dir):
    expected = json.loads((data_dir / "esl" / "expected.json").read_text())["spam"]
    table = pd.read_csv(data_dir / "esl" / "spam.csv.gz")
    X, y, held_out = table.drop(columns=["spam", "test"]), table["spam"], table["test"] == 1
    model = adm.DecisionTreeClassifier(criterion="entropy", max_depth=3)
    tree = model.fit(backend.asarray(X[~held_out]), y[~held_out]).tree_
    passes = rows_of_nodes(tree, backend.numpy(model.apply(backend.asarray(X[held_out]))))

    def figure(path, part):
        node = 0
        for step in path:
            node = int(tree.children_left[node]) + (step == "R")
        return node, expected[f"figure_9_5_{path or 'root'}_{part}"]

    for path in ("", "L", "R", "LL", "LR", "RL"):
        node, split = figure(path, "split")
        assert X.columns[int(tree.feature[node])] == split["variable"]
        assert round(float(tree.threshold[node]), split["decimals"]) == split["book"]
    for path in ("R", "RL", "RR"):
        node, counts = figure(path, "test_counts")
        wrong = y[held_out][passes[node]] != backend.numpy(tree.value)[node].argmax()
        assert [wrong.sum(), len(wrong)] == counts["book"]
