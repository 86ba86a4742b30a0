"""Jobs for trees and forests."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, tree
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import agnostic_dm as adm

from .data import LARGE, real_table, synthetic_classes
from .harness import Job
from .tree_peers import YdfForest, lightgbm_tree, onedal_forest, xgboost_tree

SKLEARN, ONEDAL = "scikit-learn", "oneDAL"
CLASSIFIER, REGRESSOR = "RandomForestClassifier", "RandomForestRegressor"
REAL_TABLES = {
    "covertype": ("covertype_subset", "Cover_Type", CLASSIFIER),
    "California housing": ("california_housing", "medianHouseValue", REGRESSOR),
}


def error_of(predicted: np.ndarray, y: np.ndarray) -> float:
    """Misclassification, or the squared error."""
    return np.mean((predicted - y) ** 2 if predicted.dtype.kind == "f" else predicted != y)


def fit_job(
    title: str,
    data: list[Any],
    ours: Callable[[], Any],
    peers: dict[str, Callable[[], Any]],
    targets: dict[str, float] | None = None,
) -> Job:
    """`ours` and `peers` make unfitted models."""
    X, X_new, y, y_new = data
    return Job(
        title,
        lambda: ours().fit(X, y),
        {name: lambda make=make: make().fit(X, y) for name, make in peers.items()},
        lambda model: f"error {error_of(model.predict(X_new), y_new):.4g}",
        targets or {},
    )


def forests(name: str, n_trees: int, n_threads: int, seed: int = 0) -> tuple[Any, dict[str, Any]]:
    """Ours, which takes its threads from the configuration, and the peers."""
    settings = {"n_jobs": n_threads, "random_state": seed}
    return partial(getattr(adm, name), n_trees, random_state=seed), {
        SKLEARN: partial(getattr(ensemble, name), n_trees, **settings),
        ONEDAL: partial(onedal_forest, name, n_trees, **settings),
    }


def forest(n_threads: int) -> Job:
    ours, peers = forests(CLASSIFIER, 20, n_threads)
    peers["YDF"] = partial(YdfForest, 20, n_threads)
    title, targets = "forest of 20 full trees, 200,000 x 50", {SKLEARN: 14, ONEDAL: 2.5}
    return fit_job(title, synthetic_classes(), ours, peers, targets)


def single_tree(n_threads: int) -> Job:
    peers = {
        SKLEARN: partial(tree.DecisionTreeClassifier, max_depth=10),
        "XGBoost": partial(xgboost_tree, 10, n_threads),
        "LightGBM": partial(lightgbm_tree, 10, n_threads),
    }
    ours, targets = partial(adm.DecisionTreeClassifier, max_depth=10), {"XGBoost": 3, "LightGBM": 3}
    return fit_job("tree of depth 10, 200,000 x 50", synthetic_classes(), ours, peers, targets)


def predict_job(title: str, data: list[Any], n_trees: int, n_threads: int, targets: Any) -> Job:
    X, X_new, y, y_new = data
    ours, peers = forests(CLASSIFIER, n_trees, n_threads)
    model, others = ours().fit(X, y), {name: make().fit(X, y) for name, make in peers.items()}
    if len(X_new) == 1:  # Threads would only cost scikit-learn time.
        others[SKLEARN].set_params(n_jobs=1)
    return Job(
        title,
        lambda: model.predict(X_new),
        {name: partial(other.predict, X_new) for name, other in others.items()},
        lambda predicted: f"error {error_of(predicted, y_new):.4g}",
        targets,
    )


def forest_predict(n_threads: int) -> Job:
    title, targets = "predictions of the 20 full trees, 50,000 rows", {SKLEARN: 3.5, ONEDAL: 2}
    return predict_job(title, synthetic_classes(), 20, n_threads, targets)


def predict_one_row(n_threads: int) -> Job:
    X, X_new, y, y_new = synthetic_classes()
    data = [X[:20_000], X_new[:1], y[:20_000], y_new[:1]]
    return predict_job("100 trees' prediction, one row", data, 100, n_threads, {SKLEARN: 20})


def iris() -> list[np.ndarray]:
    X, y = load_iris(return_X_y=True)
    return [X[np.arange(150) % 10 > 0], X[::10], y[np.arange(150) % 10 > 0], y[::10]]


def iris_forest(_n_threads: int) -> Job:
    ours, peers = forests(CLASSIFIER, 100, 1)  # Threads would slow scikit-learn down here.
    return fit_job("forest of 100 trees, iris", iris(), ours, peers, {SKLEARN: 5})


def iris_tree(_n_threads: int) -> Job:
    peers = {SKLEARN: tree.DecisionTreeClassifier}
    return fit_job("one tree, iris", iris(), adm.DecisionTreeClassifier, peers, {SKLEARN: 0.5})


def real_forest(title: str, n_threads: int) -> Job:
    table, target, model = REAL_TABLES[title]
    ours, peers = forests(model, 100, n_threads)
    if model == CLASSIFIER:  # oneDAL's rule, which gives its accuracy
        peers["ours, default rule"], ours = ours, partial(ours, skip_constant_features=True)
    data = real_table(table, target)
    return fit_job(f"forest of 100 trees, {title}", data, ours, peers, {ONEDAL: 1.5})


def mnist_forest(n_threads: int) -> Job:
    images = np.load(LARGE / "mnist_5k.npz")
    data = train_test_split(images["X"].astype(np.float32), images["y"], random_state=0)
    ours, peers = forests(CLASSIFIER, 100, n_threads)
    return fit_job("forest of 100 trees, MNIST", data, ours, peers, {ONEDAL: 1.5})


def adult_forest(n_threads: int) -> Job:
    table = pd.read_parquet(LARGE / "adult.parquet")
    is_new, y = table.pop("test") == 1, table.pop("income").to_numpy()
    ours, peers = forests(CLASSIFIER, 100, n_threads)

    def with_one_hot() -> Any:
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        nominal = (encoder, make_column_selector(dtype_include="category"))
        columns = make_column_transformer(nominal, remainder="passthrough")
        return make_pipeline(columns, peers[SKLEARN]())

    data = [table[~is_new], table[is_new], y[~is_new], y[is_new]]
    title = "forest of 100 trees, adult as a frame"
    return fit_job(title, data, ours, {SKLEARN: with_one_hot}, {SKLEARN: 3})


def out_of_bag(_n_threads: int) -> Job:
    X, _, y, _ = real_table(*REAL_TABLES["covertype"][:2])
    forest = partial(adm.RandomForestClassifier, random_state=0)
    return Job(
        "default forest with oob_score, covertype",
        lambda: forest(oob_score=True).fit(X, y),
        {"a plain fit": lambda: forest().fit(X, y)},
        lambda model: f"out-of-bag accuracy {getattr(model, 'oob_score_', np.nan):.4f}",
        {"a plain fit": 1 / 1.25},
    )


def permutation(_n_threads: int) -> Job:
    X, _, y, _ = real_table(*REAL_TABLES["covertype"][:2])
    forest = partial(adm.RandomForestClassifier, random_state=0)
    model = forest().fit(X, y)
    return Job(
        "permutation importance of all its inputs",
        lambda: model.oob_permutation_importance(X, y),
        {"a plain fit": lambda: forest().fit(X, y)},
        lambda result: f"largest rise {max(getattr(result, 'importances_mean', [np.nan])):.3f}",
        {"a plain fit": round(1 / 3, 2)},
    )


def accuracy_over_seeds(n_threads: int, n_seeds: int = 5) -> None:
    for title, (table, target, model) in REAL_TABLES.items():
        X, X_new, y, y_new = real_table(table, target)
        errors = []
        for seed in range(n_seeds):
            ours, peers = forests(model, 100, n_threads, seed)
            fitted = (make().fit(X, y) for make in (ours, peers[SKLEARN]))
            errors.append([error_of(forest.predict(X_new), y_new) for forest in fitted])
        ours, theirs = np.mean(errors, axis=0)
        print(f"{title}: error {ours:.4g}, scikit-learn {theirs:.4g}, ratio {ours / theirs:.3f}")


JOBS = {
    "forest": forest,
    "forest-covertype": partial(real_forest, "covertype"),
    "forest-california": partial(real_forest, "California housing"),
    "forest-adult": adult_forest,
    "forest-mnist": mnist_forest,
    "forest-iris": iris_forest,
    "tree": single_tree,
    "tree-iris": iris_tree,
    "forest-predict": forest_predict,
    "forest-predict-one": predict_one_row,
    "forest-oob": out_of_bag,
    "forest-permutation": permutation,
}
