"""Regression on class indicators."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import agnostic_dm as adm


@pytest.mark.parametrize("labels", [["no", "yes"], [-3, 0, 4, 9]])
def test_fitted_values_and_probabilities(backend, engine, labels):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(30, 3)), rng.choice(labels, 30), rng.random(30)
    design, roots = np.column_stack([np.ones(30), X]), np.sqrt(weights)[:, None]
    solution = np.linalg.lstsq(design * roots, (y[:, None] == labels) * roots)[0]
    fitted, far = design * [1, 5, 5, 5] @ solution, backend.asarray(5 * X)
    model = adm.LeastSquaresClassifier().fit(backend.asarray(X), y, weights)
    expected = fitted[:, 1] - fitted[:, 0] if len(labels) == 2 else fitted
    assert_allclose(backend.numpy(model.decision_function(far)), expected, atol=1e-13)
    assert model.score(far, np.array(labels)[fitted.argmax(axis=1)]) == 1
    cuts = [
        brentq(lambda cut, row=row: np.maximum(row - cut, 0).sum() - 1, -99, 99) for row in fitted
    ]
    shares = np.maximum(fitted - np.array(cuts)[:, None], 0)
    assert_allclose(backend.numpy(model.predict_proba(far)), shares, atol=1e-10)


def error_counts(backend, train, test, target):
    model = adm.LeastSquaresClassifier()
    data = [(backend.asarray(t.drop(columns=target)), t[target]) for t in (train, test)]
    model.fit(*data[0])
    return [round((1 - model.score(X, y)) * len(y)) for X, y in data]


def test_vowel_and_zip(backend, data_dir):
    book = json.loads((data_dir / "esl" / "expected.json").read_text())
    vowel = [pd.read_csv(data_dir / "esl" / f"vowel_{part}.csv") for part in ("train", "test")]
    assert error_counts(backend, *vowel, "y") == list(book["vowel"]["computed_only"].values())
    digits = [pd.read_csv(data_dir / "esl" / f"zip_{part}.csv.gz") for part in ("train", "test")]
    expected = book["zip"]["computed_only"]["exercise_2_8_train_and_test_error_counts"]["linear"]
    assert error_counts(backend, *(t[t["digit"].isin([2, 3])] for t in digits), "digit") == expected


def test_a_row_without_a_label_is_omitted():
    model = adm.LeastSquaresClassifier(nan_policy="omit")
    model.fit(np.arange(5.0)[:, None], [None, *"aabb"])
    np.testing.assert_allclose(model.coef_, [[-0.4], [0.4]])
