"""Sparse tables, as text and one-hot encoders give them."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder

import agnostic_dm as adm

from .boosting import table
from .harness import Job


def documents() -> tuple[csr_array, np.ndarray]:
    """12,000 x 50,000 with 100 values a row. The class follows from 2,000 of the columns."""
    rng = np.random.default_rng(0)
    columns = np.stack([np.sort(rng.choice(50_000, 100, replace=False)) for _ in range(12_000)])
    parts = columns.ravel().astype(np.int32), np.arange(12_001, dtype=np.int32) * 100
    X = csr_array((rng.random(columns.size), *parts), (12_000, 50_000))
    return X, X[:, :1000].sum(axis=1) > X[:, 1000:2000].sum(axis=1)


def cosine(n_threads: int) -> Job:
    X = documents()[0][:10_000]

    def search(kind: Any) -> Any:
        return kind(n_neighbors=10, metric="cosine", n_jobs=n_threads).fit(X).kneighbors(X)[0]

    return Job(
        "10 cosine neighbours, sparse 10,000 x 50,000",
        lambda: search(adm.NearestNeighbors),
        {"scikit-learn": lambda: search(neighbors.NearestNeighbors)},
        lambda distances: f"mean distance {distances.mean():.8f}",
        {"scikit-learn": 1},
    )


def _forest(title: str, data: tuple[Any, Any], n_trees: int, target: float, n_threads: int) -> Job:
    X, y = data
    n_fitted = len(y) * 5 // 6
    given = X[:n_fitted], y[:n_fitted]
    options = {"n_estimators": n_trees, "n_jobs": n_threads, "random_state": 0}
    return Job(
        f"forest of {n_trees} trees, {title}",
        lambda: adm.RandomForestClassifier(**options).fit(*given),
        {"scikit-learn": lambda: ensemble.RandomForestClassifier(**options).fit(*given)},
        lambda forest: f"error {1 - forest.score(X[n_fitted:], y[n_fitted:]):.4g}",
        {"scikit-learn": target},
    )


def wide_forest(n_threads: int) -> Job:
    return _forest("sparse 10,000 x 50,000", documents(), 20, 0.33, n_threads)


def one_hot_forest(n_threads: int) -> Job:
    X, y = table("adult", "income", "test")
    levels = X.columns.difference(X.select_dtypes("number").columns)
    encoder = make_column_transformer((OneHotEncoder(), levels), remainder="passthrough")
    return _forest("adult, one-hot and sparse", (encoder.fit_transform(X), y), 20, 1, n_threads)


JOBS = {"sparse-cosine": cosine, "sparse-forest": wide_forest, "sparse-adult": one_hot_forest}
