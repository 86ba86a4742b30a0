"""Whatever answers row by row keeps to the memory limit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import agnostic_dm as adm

from .test_lstsq import peak_bytes

LIMIT = 4 * 2**20
RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(1000, 5)), np.arange(1000) % 200


def test_many_classes_are_predicted_within_the_limit():
    model = adm.LeastSquaresClassifier().fit(X, LABELS)
    rows = np.tile(X, (100, 1))
    with adm.config_context(memory_limit=LIMIT):
        assert peak_bytes(lambda: model.predict(rows)) < LIMIT
        for method in model.predict_proba, model.decision_function:
            assert peak_bytes(lambda m=method: m(rows[:10_000])) < LIMIT + 8 * 10_000 * 200


def test_intervals_and_diagnostics_hold_little_but_their_results():
    rows, y = np.tile(X, (200, 1)), np.tile(LABELS, 200).astype(float)
    model = adm.LinearRegression().fit(rows, y)
    with adm.config_context(memory_limit=LIMIT):
        assert peak_bytes(lambda: model.predict_interval(rows)) < LIMIT + 4 * y.nbytes
        assert peak_bytes(lambda: model.diagnostics(rows, y)) < LIMIT + 6 * y.nbytes


def test_results_that_cannot_fit_are_refused_at_once():
    model = adm.LeastSquaresClassifier().fit(X, LABELS)
    rows = np.broadcast_to(X[0], (10**12, 5))
    for method in model.predict, model.predict_proba, adm.LinearRegression().fit(X, LABELS).predict:
        with pytest.raises(MemoryError, match="Pass X in blocks"):
            method(rows)


@pytest.mark.parametrize("n_rows", [0, 40])
def test_blocks_change_no_answer_and_no_rows_give_none(backend, n_rows):
    classifier = adm.LeastSquaresClassifier().fit(backend.asarray(X), LABELS % 3)
    regression = adm.LinearRegression().fit(backend.asarray(X), LABELS)

    def answers(n_rows):
        rows = backend.asarray(X[:n_rows])
        found = [classifier.predict(rows), classifier.predict_proba(rows)]
        found += [classifier.decision_function(rows), regression.predict(rows)]
        for options in {}, {"kind": "confidence"}, {"sample_weight": np.arange(n_rows) + 1}:
            found += vars(regression.predict_interval(rows, **options)).values()
        return list(map(backend.numpy, found))

    expected = answers(40)
    with adm.config_context(memory_limit=3000):
        for ours, theirs in zip(answers(n_rows), expected, strict=True):
            assert_allclose(ours, theirs[:n_rows], rtol=1e-12, strict=True)
