"""A small table without ties, and a target for each loss."""

import numpy as np

import agnostic_dm as adm

Regressor, Classifier = adm.HistGradientBoostingRegressor, adm.HistGradientBoostingClassifier
SMALL = {"max_iter": 4, "max_leaf_nodes": 5, "min_samples_leaf": 8, "random_state": 0}
LOSSES = ["squared_error", "absolute_error", "quantile", "poisson", "gamma", "two", "three"]


def table(seed=0, n_rows=240, missing=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def for_loss(loss, y, library=adm, **options):
    """An unfitted model, and a target that suits it."""
    options = SMALL | options
    if loss in ("two", "three"):
        labels = np.digitize(y, [0.2] if loss == "two" else [-0.5, 0.5])
        return library.HistGradientBoostingClassifier(**options), labels
    y = {"poisson": np.floor(np.exp(y / 2)), "gamma": np.exp(y / 2)}.get(loss, y)
    return library.HistGradientBoostingRegressor(loss, quantile=0.3, **options), y


def raw(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def stages(model, X):
    return list(getattr(model, "staged_predict_proba", model.staged_predict)(X))
