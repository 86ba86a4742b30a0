"""Generalised linear models on blocks are those of the same rows in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import agnostic_dm as adm

from ..glm.tables import policies

CHUNKS = (150, 0, 3, 247)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (adm.GammaRegressor(alpha=0, categorical_features=[2], interactions=[(0, 2)]), "gamma"),
        (adm.PoissonRegressor(alpha=0.1), "poisson"),
        (adm.LogisticRegression(), "classes"),
        (adm.LogisticRegressionCV(Cs=[0.01, 1], cv=2, scoring="roc_auc"), "binomial"),
    ],
)
def test_the_same_model(backend, blocked, model, family):
    _, design, y, weights, offset = policies(family)
    X, weights[150:153] = design[:, 1:], 0
    if family == "classes":
        y, offset = np.array(["a", "b", "c"])[np.digitize(y, [1.5, 3])], np.outer(offset, [1, 0, 2])
    expected = clone(model).fit(X, y, weights, offset=offset)
    rows = blocked(X, (CHUNKS, 2))
    found = clone(model).fit(rows, blocked(y, 100), blocked(weights, 77), offset=offset)
    assert_allclose(backend.numpy(found.coef_), expected.coef_, rtol=1e-7)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    assert_allclose(
        backend.numpy(getattr(found, method)(rows).compute()), getattr(expected, method)(X)
    )
    if family == "gamma":
        assert repr(found.summary()) == repr(expected.summary())
    if family == "binomial":
        assert_allclose(found.scores_, expected.scores_)


def test_what_is_refused(blocked):
    X, y = blocked(np.eye(4), 2), np.array([0, 1, 0, 1])
    with pytest.raises(ValueError, match="class_weight has no Dask form"):
        adm.LogisticRegression(class_weight="balanced").fit(X, y)
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        adm.PoissonRegressor().fit(X, y, np.zeros(4))
    with pytest.raises(ValueError, match="class 1 has no rows with weight"):
        adm.LogisticRegression().fit(X, y, 1 - y)
