"""`subtree_sequence` and `prune`, against enumeration."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.exceptions import NotFittedError

import agnostic_dm as adm
from agnostic_dm._arrays import to_numpy

from ..optional import pl
from .naive import (
    Rows,
    Subtrees,
    as_loss,
    close,
    labels_of,
    least,
    loss_of,
    predictions,
    random_rows,
)

pytestmark = pytest.mark.long


def grow(backend, rows, *, classify, **options):
    kind = adm.DecisionTreeClassifier if classify else adm.DecisionTreeRegressor
    return kind(**options).fit(*rows.on(backend), rows.weights)


def check_pruning(model, assessment, X_train, train, X_valid, valid, *, every_size=True):
    subtrees, options = Subtrees(model), {"assessment": assessment, "sample_weight": valid.weights}
    loss = cache(subtrees.assessor(assessment, X_valid, valid))
    training_loss = subtrees.assessor(assessment, X_train, train)
    sizes = list(range(model.get_n_leaves(), 0, -1))
    if assessment == "concordance":
        expected = subtrees.greedy(loss)
    else:
        every = subtrees.all()
        expected = [
            least([s for s in every if len(s) == n], loss, subtrees.impurity) for n in sizes
        ]

    sequence = model.subtree_sequence(X_valid, valid.y, **options)
    on_training, on_validation = (
        as_loss(assessment, to_numpy(column)) for column in (sequence.training, sequence.validation)
    )
    assert to_numpy(sequence.n_leaves).tolist() == sizes
    assert on_validation == close([loss(s) for s in expected])
    assert to_numpy(sequence.impurity) == close([subtrees.impurity(s) for s in expected])

    best, pruned = least(expected, loss, len), model.prune(X_valid, valid.y, **options)
    assert subtrees.find(pruned) == best
    assert sequence.best_n_leaves == len(best)
    predicted, classes = predictions(pruned, X_valid), labels_of(model)
    assert loss_of(assessment, valid.y, predicted, valid.weights, classes) == close(loss(best))

    for row, size in enumerate(sizes if every_size else []):
        chosen = subtrees.find(model.prune(X_valid, valid.y, n_leaves=size, **options))
        assert len(chosen) == size
        assert loss(chosen) == close(on_validation[row])
        assert training_loss(chosen) == close(on_training[row])
        assert subtrees.impurity(chosen) == close(subtrees.impurity(expected[row]))


def check_on(backend, model, assessment, train, valid, **options):
    X_train, X_valid = backend.asarray(train.X), backend.asarray(valid.X)
    check_pruning(model, assessment, X_train, train, X_valid, valid, **options)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("assessment", "n_classes", "n_targets"),
    [
        ("squared_error", 0, 1),
        ("squared_error", 0, 3),
        ("squared_error", 3, 1),
        ("accuracy", 3, 1),
        ("misclassification", 2, 1),
        ("concordance", 2, 1),
    ],
)
def test_against_enumeration(backend, engine, assessment, n_classes, n_targets, weighted):
    rows = random_rows(1, 130, n_classes=n_classes, n_targets=n_targets, weighted=weighted)
    model = grow(backend, rows[:80], classify=n_classes, max_leaf_nodes=9)
    assert model.get_n_leaves() == 9
    check_on(backend, model, assessment, rows[:80], rows[80:], every_size=weighted)


@pytest.mark.parametrize("assessment", ["squared_error", "accuracy"])
def test_labels_unseen_in_training_and_leaves_without_validation_rows(backend, assessment):
    rows = random_rows(5, 86, n_classes=3)
    rows.y[80:82] = [100, -100]
    model = grow(backend, rows[:80], classify=True, max_leaf_nodes=8)
    check_on(backend, model, assessment, rows[:80], rows[80:])


def test_a_long_concordance_sequence(backend):
    rows = random_rows(6, 260, n_classes=2)
    model = grow(backend, rows[:160], classify=True, min_samples_leaf=3, criterion="entropy")
    assert model.get_n_leaves() > 20
    check_on(backend, model, "concordance", rows[:160], rows[160:], every_size=False)


@pytest.mark.parametrize("assessment", ["concordance", "accuracy"])
def test_pruning_shows_its_progress(capsys, assessment):
    X, y = np.arange(12.0)[:, None], np.arange(12) // 2 % 2
    model = adm.DecisionTreeClassifier().fit(X, y)
    for call, options, count in [
        (model.subtree_sequence, {}, "5/5"),
        (model.prune, {}, "5/5"),
        (model.prune, {"n_leaves": 2}, "5/5"),
        (model.prune_cv, {"cv": 3}, "3/3"),
    ]:
        call(X, y, assessment=assessment, **options)
        assert not capsys.readouterr().err
        call(X, y, assessment=assessment, verbose=True, **options)
        assert count in capsys.readouterr().err.split("\r")[-1]


small_rows = st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=4, max_size=16)


@settings(max_examples=8)
@given(small_rows, small_rows, st.sampled_from(["numbers", "squared_error", "misclassification"]))
def test_small_tables_full_of_ties(backend, train, valid, kind):
    classify = kind != "numbers"
    train, valid = (np.array([*table, (1, 1, 1)]) for table in (train, valid))
    train, valid = (Rows(t[:, :2], t[:, 2] if classify else t[:, 2] / 10) for t in (train, valid))
    model = grow(backend, train, classify=classify)
    check_on(backend, model, kind if classify else "squared_error", train, valid, every_size=False)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("assessment", ["squared_error", "concordance"])
def test_frames_with_nominal_columns_and_text_labels(library, assessment):
    rng = np.random.default_rng(7)
    town, size = rng.integers(6, size=(2, 160))
    labels = np.where(rng.random(160) < np.sin(town * 3 + size) / 3 + 0.5, "yes", "no")
    towns, sizes = ([f"level {v}" for v in column] for column in (town, size))
    towns[3], towns[150], towns[151] = None, None, "unseen"
    rows = Rows(np.empty((160, 0)), labels)
    X = library.DataFrame({"town": towns, "size": sizes})
    model = adm.DecisionTreeClassifier(max_leaf_nodes=8).fit(X[:110], library.Series(labels[:110]))
    check_pruning(model, assessment, X[:110], rows[:110], X[110:][["size", "town"]], rows[110:])

    # Dropping nodes renumbers the others, and their level sets must follow.
    subtrees = Subtrees(model)
    for size in range(1, 9):
        pruned = model.prune(X[110:], library.Series(labels[110:]), n_leaves=size)
        expected = subtrees.assessor("squared_error", X, rows)(subtrees.find(pruned))
        assert adm.metrics.squared_error(labels, pruned.predict_proba(X)) == close(expected)


@pytest.mark.parametrize("assessment", ["squared_error", "accuracy", "concordance"])
def test_a_tree_that_is_only_a_root(backend, assessment):
    rows = Rows(np.zeros((5, 1)), np.array([0, 1, 1, 0, 1]))
    check_on(backend, grow(backend, rows, classify=True), assessment, rows, rows)


def test_rounding_in_a_mean_does_not_keep_a_split(backend):
    rows = Rows(np.arange(3.0)[:, None], np.array([0.1, 0.4, 0.7]))
    for shift in np.arange(8) / 10:
        shifted = Rows(rows.X, (rows.y + shift).round(1))
        model = grow(backend, shifted, classify=False)
        assert model.prune(*shifted[1:2].on(backend)).get_n_leaves() == 1


def test_rounding_in_heavy_weights_does_not_keep_a_split(backend):
    X = np.array([0, 0, 0, 1, 1, 1, 1.0])[:, None]
    rows = Rows(X, np.array([0, 0, 1, 0, 0, 0, 1]))
    model = grow(backend, rows, classify=True)
    for seed in range(8):
        weights = np.random.default_rng(seed).random(7) * np.where(rows.y, 1, 1e8)
        pruned = model.prune(*rows.on(backend), assessment="accuracy", sample_weight=weights)
        assert (model.get_n_leaves(), pruned.get_n_leaves()) == (2, 1)


@pytest.mark.parametrize(("y_unit", "weight_unit"), [(2.0**480, 2.0**480), (2.0**-400, 2.0**-400)])
def test_units_do_not_matter(backend, y_unit, weight_unit):
    plain = random_rows(8, 100, weighted=True)
    sequences = []
    for rows in (plain, Rows(plain.X, plain.y * y_unit, plain.weights * weight_unit)):
        model = grow(backend, rows[:60], classify=False, max_depth=3)
        options = {"sample_weight": rows.weights[60:]}
        sequences.append(model.subtree_sequence(*rows[60:].on(backend), **options).to_frame())
    for column in ("impurity", "training", "validation"):
        assert sequences[1][column].to_numpy() / y_unit**2 == close(sequences[0][column].to_numpy())


def test_class_weight_counts_in_training_but_not_in_validation(backend):
    rows = random_rows(9, 120, n_classes=2)
    model = grow(backend, rows[:80], classify=True, max_leaf_nodes=5, class_weight={2: 3})
    weighted = Rows(rows.X, rows.y, np.where(rows.y == 2, 3.0, 1.0))
    check_on(backend, model, "squared_error", weighted[:80], rows[80:])


@pytest.mark.parametrize(
    ("n_classes", "y", "options", "message"),
    [
        (0, [0, 1, 0, 1], {"assessment": "accuracy"}, "assessment must be one of 'squared_error';"),
        (2, [0, 1, 0, 1], {"assessment": "auc"}, "assessment must be one of"),
        (3, [0, 1, 0, 1], {"assessment": "concordance"}, "two classes, and the model has 3"),
        (2, [0, 0, 0, 0], {"assessment": "concordance"}, "both of the model's classes"),
        (2, [0, 1, 2, 1], {"assessment": "concordance"}, "and of no other"),
        (2, [0, 1, 0, 1], {"n_leaves": 0}, "n_leaves must be an integer from 1 to 4"),
        (2, [0, 1, 0, 1], {"n_leaves": 5}, "n_leaves must be an integer from 1 to 4"),
        (2, [0, 1, 0, 1], {"n_leaves": 2.0}, "n_leaves must be an integer"),
        (2, [0, 1, 0, 1], {"sample_weight": [0, 0, 0, 0]}, "must be positive"),
        (2, [0, 1, 0], {}, "one entry for each of the 4 rows"),
        (2, [0, 1, 0, np.nan], {}, "missing .* in 1 of 4 rows"),
        (2, list("abab"), {}, "one is text and the other numbers"),
        (2, [5, 6, 5, 6], {}, "None of the labels in y_valid is among the model's classes"),
        (0, np.eye(4), {}, "4 targets, but the model predicts 1"),
    ],
)
def test_bad_input(n_classes, y, options, message):
    X = np.arange(4.0)[:, None]
    kind = adm.DecisionTreeClassifier if n_classes else adm.DecisionTreeRegressor
    model = kind().fit(X, np.arange(4) % (n_classes or 4))
    with pytest.raises(ValueError, match=message):
        model.prune(X, y, **options)


@pytest.mark.parametrize("method", ["prune", "subtree_sequence"])
def test_an_unfitted_model(method):
    with pytest.raises(NotFittedError):
        getattr(adm.DecisionTreeClassifier(), method)([[0.0]], [0])
