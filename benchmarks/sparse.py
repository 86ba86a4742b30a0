"""Sparse tables, as text and one-hot encoders give them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn import ensemble, linear_model, neighbors
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfTransformer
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
    return _forest("sparse 10,000 x 50,000", documents(), 20, 1, n_threads)


def one_hot_forest(n_threads: int) -> Job:
    X, y = table("adult", "income", "test")
    levels = X.columns.difference(X.select_dtypes("number").columns)
    encoder = make_column_transformer((OneHotEncoder(), levels), remainder="passthrough")
    return _forest("adult, one-hot and sparse", (encoder.fit_transform(X), y), 20, 1, n_threads)


def text(n_rows: int = 120_000, n_classes: int = 2) -> tuple[csr_array, np.ndarray]:
    """TF-IDF rows of about 50 of 200,000 words, by Zipf's law. A fifth follow the class's topic."""
    rng = np.random.default_rng(0)
    n_words, length = 200_000, 60
    y = rng.integers(n_classes, size=n_rows)
    ranks = np.exp(rng.uniform(0, np.log(n_words), (n_rows, length))).astype(np.int32)
    is_topical = (rng.random(ranks.shape) < 0.2) & (ranks > 100)
    ranks = np.where(is_topical, ranks - ranks % n_classes + y[:, None], ranks) % n_words
    words = rng.permutation(n_words).astype(np.int32)[ranks.ravel()]
    starts = np.arange(n_rows + 1, dtype=np.int32) * length
    counts = csr_array((np.ones(words.size), words, starts), (n_rows, n_words))
    counts.sum_duplicates()
    return csr_array(TfidfTransformer().fit_transform(counts)), y


def _fit(title: str, data: tuple[Any, Any], ours: Any, peer: tuple[str, Any], target: float) -> Job:
    X, y = data
    n_fitted = len(y) * 5 // 6
    given = X[:n_fitted], y[:n_fitted]
    return Job(
        f"{title}, text {n_fitted:,} x {X.shape[1]:,}",
        lambda: ours.fit(*given),
        {peer[0]: lambda: peer[1].fit(*given)},
        lambda model: f"error {1 - model.score(X[n_fitted:], y[n_fitted:]):.4g}",
        {peer[0]: target},
    )


def text_forest(n_threads: int) -> Job:
    return _forest("text 100,000 x 200,000", text(), 4, 1, n_threads)


def text_boosting(n_threads: int) -> Job:
    import lightgbm

    ours = adm.HistGradientBoostingClassifier(
        max_iter=100, learning_rate=0.1, max_leaf_nodes=31, early_stopping=False
    )
    peer = lightgbm.LGBMClassifier(n_jobs=n_threads, verbose=-1)
    return _fit("100 boosted trees", text(), ours, ("LightGBM", peer), 0.7)


def text_ridge(n_rows: int, _n_threads: int) -> Job:
    peer = "scikit-learn", linear_model.RidgeClassifier()
    return _fit("RidgeClassifier, 4 classes", text(n_rows, 4), adm.RidgeClassifier(), peer, 1)


def text_prediction(n_threads: int) -> Job:
    X, y = text(22_000)
    options = {"n_estimators": 20, "n_jobs": n_threads, "random_state": 0}
    ours, peer = (
        module.RandomForestClassifier(**options).fit(X[:2000], y[:2000])
        for module in (adm, ensemble)
    )
    X, y = X[2000:], y[2000:]
    return Job(
        "predict with 20 trees, text 20,000 x 200,000",
        lambda: ours.predict(X),
        {"scikit-learn": lambda: peer.predict(X)},
        lambda labels: f"error {np.mean(labels != y):.4g}",
        {"scikit-learn": 1},
    )


JOBS: dict[str, Callable[[int], Job]] = {
    "sparse-cosine": cosine,
    "sparse-forest": wide_forest,
    "sparse-adult": one_hot_forest,
    "text-forest": text_forest,
    "text-boosting": text_boosting,
    "text-ridge": partial(text_ridge, 120_000),
    "text-ridge-short": partial(text_ridge, 480),
    "text-predict": text_prediction,
}
