"""Smaller, larger and awkward data, beside scikit-learn and oneDAL."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.datasets import make_classification

from . import linear, neighbors, trees
from .data import normal
from .harness import Job


def forest(what: str, shape: tuple[int, int], n_trees: int, n_classes: int, n_threads: int) -> Job:
    X, y = make_classification(
        shape[0] + 2000,
        shape[1],
        n_informative=min(20, shape[1] - 2),
        n_classes=n_classes,
        random_state=0,
    )
    X = (np.round(X / 2) if what == "tied values" else X).astype(np.float32)
    ours, peers = trees.forests(trees.CLASSIFIER, n_trees, n_threads)
    title = f"forest of {n_trees}, {what}, {shape[0]:,} x {shape[1]:,}"
    data = [X[2000:], X[:2000], y[2000:], y[:2000]]
    return trees.fit_job(title, data, ours, peers)


def search(what: str, n_queries: int, shape: tuple[int, int], k: int, n_threads: int) -> Job:
    queries, rows = normal(n_queries, shape[1], dtype="f4", seed=1), normal(*shape, dtype="f4")
    if what == "tied values":
        queries, rows = np.sign(queries), np.sign(rows)
    title = f"{k:,} neighbours, {what}, {n_queries:,} in {shape[0]:,} x {shape[1]:,}"
    return neighbors.search_job(title, queries, rows, n_threads, k=k)


JOBS: dict[str, Callable[[int], Job]] = {
    "forest-tenth": partial(forest, "a tenth", (20_000, 50), 20, 2),
    "forest-tenfold": partial(forest, "tenfold", (2_000_000, 50), 2, 2),
    "forest-wide": partial(forest, "wide", (5000, 2000), 20, 2),
    "forest-classes": partial(forest, "100 classes", (30_000, 50), 10, 100),
    "forest-letters": partial(forest, "tied values", (16_000, 16), 50, 26),
    "forest-ties": partial(forest, "tied values", (200_000, 50), 20, 2),
    "knn-tenth": partial(search, "a tenth", 4096, (10_000, 128), 10),
    "knn-tenfold": partial(search, "tenfold", 4096, (1_000_000, 128), 10),
    "knn-wide": partial(search, "wide", 1024, (20_000, 2000), 10),
    "knn-ties": partial(search, "tied values", 4096, (100_000, 16), 10),
    "regression-tenth": partial(linear.regression, shape=(50_000, 100)),
    "regression-tenfold": partial(linear.regression, shape=(5_000_000, 100)),
    "regression-wide": partial(linear.regression, shape=(10_000, 2000)),
}
