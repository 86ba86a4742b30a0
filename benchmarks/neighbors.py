"""Jobs for nearest neighbours."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

import agnostic_dm as adm

from .data import LARGE, normal
from .harness import Job

CHECKED_QUERIES = 64


def search_job(
    title: str,
    queries: np.ndarray,
    rows: np.ndarray,
    n_threads: int,
    target: float | None = None,
    metric: str = "euclidean",
) -> Job:
    exact = np.argsort(cdist(queries[:CHECKED_QUERIES], rows, metric), axis=1, kind="stable")[
        :, :10
    ]
    theirs = NearestNeighbors(n_neighbors=10, metric=metric, n_jobs=n_threads)
    return Job(
        title,
        lambda: adm.knn(queries, rows, k=10, metric=metric),
        {"scikit-learn": lambda: theirs.fit(rows).kneighbors(queries)},
        lambda found: f"{np.mean(found[1][:CHECKED_QUERIES] == exact):.1%} as by brute force",
        {"scikit-learn": target} if target else {},
    )


def embeddings(n_queries: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    queries = normal(n_queries, n_features, dtype=np.float32, seed=1)
    return queries, normal(100_000, n_features, dtype=np.float32)


def knn(n_threads: int) -> Job:
    title = "10 neighbours, 4,096 in 100,000 x 128"
    return search_job(title, *embeddings(4096, 128), n_threads, 1.7)


def mnist(n_threads: int) -> Job:
    images = np.load(LARGE / "mnist_5k.npz")["X"]
    return search_job("10 neighbours, MNIST, 5,000 in 5,000 x 784", images, images, n_threads)


def cosine(_n_threads: int) -> Job:
    queries, rows = embeddings(4096, 128)
    return Job(
        "the same by cosine",
        lambda: adm.knn(queries, rows, k=10, metric="cosine"),
        {"ours, Euclidean": lambda: adm.knn(queries, rows, k=10)},
        lambda found: f"nearest at {found[0][0, 0]:.4f}",
        {"ours, Euclidean": round(1 / 1.15, 2)},
    )


def manhattan(n_threads: int) -> Job:
    title = "10 neighbours by Manhattan, 1,024 in 100,000 x 128"
    return search_job(title, *embeddings(1024, 128), n_threads, 4, "cityblock")


def choose_k(n_threads: int) -> Job:
    X, candidates = normal(20_000, 32), list(range(1, 31))
    y = np.sin(X[:, 0]) + X[:, 1] + normal(20_000, seed=1)
    grid = GridSearchCV(
        KNeighborsRegressor(n_jobs=n_threads),
        {"n_neighbors": candidates},
        scoring="neg_mean_squared_error",
    )
    return Job(
        "choosing among 30 values of k, 20,000 x 32",
        lambda: adm.KNeighborsRegressorCV(candidates).fit(X, y).n_neighbors_,
        {"GridSearchCV": lambda: grid.fit(X, y).best_params_["n_neighbors"]},
        lambda k: f"k = {k}",
        {"GridSearchCV": 10},
    )


def many_queries(n_queries: int, _n_threads: int) -> Job:
    X, queries = normal(2000, 16), normal(n_queries, 16, seed=1)
    model = adm.KNeighborsRegressor(10).fit(X, X[:, 0])
    return Job(
        f"predicting {n_queries:,} rows from 2,000 x 16",
        lambda: model.predict(queries),
        {},
        lambda predicted: f"result of {predicted.nbytes / 1e6:.0f} MB",
    )


JOBS = {
    "knn": knn,
    "knn-mnist": mnist,
    "knn-cosine": cosine,
    "knn-manhattan": manhattan,
    "knn-choose": choose_k,
    "knn-quarter-million": partial(many_queries, 250_000),
    "knn-million": partial(many_queries, 1_000_000),
}
