"""Jobs for nearest neighbours."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import agnostic_dm as adm

from .data import LARGE, normal
from .harness import Job

CHECKED_QUERIES = 64


def search_job(
    title: str, queries: np.ndarray, rows: np.ndarray, n_threads: int, target: float | None = None
) -> Job:
    exact = np.argsort(cdist(queries[:CHECKED_QUERIES], rows), axis=1, kind="stable")[:, :10]
    theirs = NearestNeighbors(n_neighbors=10, n_jobs=n_threads)
    return Job(
        title,
        lambda: adm.knn(queries, rows, k=10),
        {"scikit-learn": lambda: theirs.fit(rows).kneighbors(queries)},
        lambda found: f"{np.mean(found[1][:CHECKED_QUERIES] == exact):.1%} as by brute force",
        {"scikit-learn": target} if target else {},
    )


def knn(n_threads: int) -> Job:
    queries, rows = (
        normal(4096, 128, dtype=np.float32, seed=1),
        normal(100_000, 128, dtype=np.float32),
    )
    return search_job("10 neighbours, 4,096 in 100,000 x 128", queries, rows, n_threads, 1.7)


def mnist(n_threads: int) -> Job:
    images = np.load(LARGE / "mnist_5k.npz")["X"]
    return search_job("10 neighbours, MNIST, 5,000 in 5,000 x 784", images, images, n_threads)


JOBS = {"knn": knn, "knn-mnist": mnist}
