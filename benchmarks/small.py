"""Calls so small that the way to the kernel is all their time. Each job makes 200 of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn import linear_model, neighbors, tree

import agnostic_dm as adm

from .data import normal
from .harness import Job


def _job(title: str, ours: Callable[[], Any], peer: str, other: Any, target: float) -> Job:
    def repeated(call: Callable[[], Any]) -> Any:
        return [call() for _ in range(200)][-1]

    return Job(
        f"200 times {title}",
        partial(repeated, ours),
        {peer: partial(repeated, other)},
        lambda found: f"mean {found.mean():.4g}",
        {peer: target},
    )


def boosted_row(n_threads: int) -> Job:
    import lightgbm

    X = normal(20_000, 20)
    y = X[:, 0] * X[:, 1] + X[:, 2]
    ours = adm.HistGradientBoostingRegressor(max_iter=100, early_stopping=False).fit(X, y)
    peer = lightgbm.LGBMRegressor(n_jobs=n_threads, verbose=-1).fit(X, y).booster_
    calls = [partial(model.predict, X[:1]) for model in (ours, peer)]
    return _job("one row through 100 boosted trees", calls[0], "LightGBM", calls[1], 0.7)


def one_query(_n_threads: int) -> Job:
    X, query = normal(1_000_000, 3), normal(1, 3, seed=1)
    ours, peer = (module.NearestNeighbors().fit(X) for module in (adm, neighbors))
    calls = [partial(model.kneighbors, query, return_distance=False) for model in (ours, peer)]
    return _job("one query in 1,000,000 x 3", calls[0], "scikit-learn", calls[1], 1.3)


def fit_and_predict(peer: type, target: float, _n_threads: int) -> Job:
    X = normal(100, 5)
    y = X[:, 0] + normal(100, 1, seed=1)[:, 0] > 0

    def run(kind: type) -> Any:
        return kind().fit(X, y).predict(X)

    title, ours = f"{peer.__name__} on 100 x 5", partial(run, getattr(adm, peer.__name__))
    return _job(title, ours, "scikit-learn", partial(run, peer), target)


JOBS: dict[str, Callable[[int], Job]] = {
    "small-boosted-row": boosted_row,
    "small-query": one_query,
    "small-regression": partial(fit_and_predict, linear_model.LinearRegression, 0.8),
    "small-tree": partial(fit_and_predict, tree.DecisionTreeClassifier, 1),
}
