"""Calls that could grow with the square of their rows, at one and ten times the size.

Run `python -m benchmarks.growth`. A ratio near 10 is linear, and one near 100 is quadratic.
"""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import agnostic_dm as adm

Call = Callable[[], Any]


def quantiles(n_trees: int, max_depth: int | None, n_rows: int) -> Call:
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 5))
    y = X[:, 0] + random.normal(size=n_rows)
    forest = adm.RandomForestRegressor(n_trees, max_depth=max_depth, random_state=0).fit(X, y)
    return partial(forest.predict_quantiles, X, [0.1, 0.5, 0.9], X_train=X, y_train=y)


def duplicates(n_values: int, metric: str, n_rows: int) -> Call:
    Z = np.random.default_rng(0).integers(n_values, size=(n_rows, 3))
    return partial(adm.knn, Z, k=5, metric=metric)


def concordance(n_rows: int) -> Call:
    random = np.random.default_rng(0)
    X = random.normal(size=(2, n_rows, 5))
    y = X[:, :, 0] + random.normal(size=(2, n_rows)) > 0
    tree = adm.DecisionTreeClassifier(random_state=0).fit(X[0], y[0])
    return partial(tree.prune, X[1], y[1], assessment="concordance")


CASES: dict[str, tuple[Callable[[int], Call], int]] = {
    "quantiles, 5 trees of depth 3": (partial(quantiles, 5, 3), 1500),
    "quantiles, 50 full trees": (partial(quantiles, 50, None), 1500),
    "5 neighbours, 64 distinct rows": (partial(duplicates, 4, "euclidean"), 15_000),
    **{
        f"5 neighbours, identical rows, {metric}": (partial(duplicates, 1, metric), 15_000)
        for metric in ("euclidean", "cosine", "manhattan", "hamming", "gower")
    },
    "pruning by concordance": (concordance, 4000),
}


def main() -> None:
    for title, (make, n_rows) in CASES.items():
        calls = make(n_rows), make(10 * n_rows)
        small, large = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
        timing = f"{small:7.3f} s; ten times as many {large:7.3f} s, {large / small:5.1f} x"
        print(f"{title:<42}{n_rows:7,} rows {timing}", flush=True)


if __name__ == "__main__":
    with adm.config_context(engine="numba"):
        main()
