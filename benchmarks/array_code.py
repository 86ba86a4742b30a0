"""The portable engine, which every GPU runs, on the CPU beside its peers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import agnostic_dm as adm

from . import boosting, trees
from .data import normal, synthetic_classes
from .harness import OURS, Job, configured

CDIST = "cdist + topk"


def forest(on_tensors: bool, n_threads: int) -> Job:
    X, X_new, y, y_new = synthetic_classes()
    ours, peers = trees.forests(trees.CLASSIFIER, 20, n_threads)
    convert = torch.from_numpy if on_tensors else np.asarray

    def check(model: Any) -> str:
        model = model.to("numpy") if hasattr(model, "to") else model
        return f"error {trees.error_of(model.predict(X_new), y_new):.4g}"

    return Job(
        f"array code: forest of 20, 200,000 x 50, {'tensors' if on_tensors else 'NumPy'}",
        configured(lambda: ours().fit(convert(X), convert(y)), engine="portable"),
        {trees.SKLEARN: lambda: peers[trees.SKLEARN]().fit(X, y)},
        check,
        {trees.SKLEARN: 1 if on_tensors else 2},
    )


def boost(n_threads: int) -> Job:
    X, y = boosting.regression(30_000, 20)
    makers = boosting.contenders(y, n_threads)
    return Job(
        "array code: boosting, 30,000 x 20, NumPy",
        configured(lambda: makers[OURS]().fit(X, y), engine="portable"),
        {trees.SKLEARN: lambda: makers[trees.SKLEARN]().fit(X, y)},
        lambda model: f"training loss {boosting.held_out_loss(model, X, y):.4g}",
        {trees.SKLEARN: 0.25},
    )


def search(p: int, n_queries: int, target: float, _n_threads: int) -> Job:
    queries = torch.from_numpy(normal(n_queries, 128, dtype="f4", seed=1))
    rows = torch.from_numpy(normal(100_000, 128, dtype="f4"))
    return Job(
        f"array code: 10 neighbours, p = {p}, {n_queries:,} in 100,000 x 128, tensors",
        configured(
            partial(adm.knn, queries, rows, k=10, metric="minkowski", p=p), engine="portable"
        ),
        {CDIST: lambda: torch.cdist(queries, rows, p).topk(10, largest=False)},
        lambda found: f"indices sum to {int(found[1].sum())}",
        {CDIST: target},
    )


JOBS: dict[str, Callable[[int], Job]] = {
    "array-forest-tensors": partial(forest, True),
    "array-forest-numpy": partial(forest, False),
    "array-boost": boost,
    "array-manhattan": partial(search, 1, 128, 0.7),
    "array-euclidean": partial(search, 2, 1024, 1),
}
