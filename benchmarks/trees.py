"""Jobs for trees and forests."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import agnostic_dm as adm

from .data import LARGE, real_table, synthetic_classes
from .harness import Job


def held_out_error(X_new: Any, y_new: Any, model: Any) -> float:
    predicted = model.predict(X_new)
    return np.mean(predicted != y_new if is_classifier(model) else (predicted - y_new) ** 2)


def fit_job(
    title: str, data: list[Any], ours: Any, theirs: Any, target: float | None = None
) -> Job:
    """`ours` and `theirs` make unfitted models."""
    X, X_new, y, y_new = data
    return Job(
        title,
        lambda: ours().fit(X, y),
        {"scikit-learn": lambda: theirs().fit(X, y)},
        lambda model: f"held-out error {held_out_error(X_new, y_new, model):.4g}",
        {"scikit-learn": target} if target else {},
    )


def forests(name: str, n_trees: int, n_threads: int, seed: int = 0) -> list[Any]:
    settings = {"n_jobs": n_threads, "random_state": seed}
    return [partial(getattr(library, name), n_trees, **settings) for library in (adm, ensemble)]


def forest(n_threads: int) -> Job:
    models = forests("RandomForestClassifier", 20, n_threads)
    return fit_job("forest of 20 full trees, 200,000 x 50", synthetic_classes(), *models, target=7)


def single_tree(_n_threads: int) -> Job:
    models = [partial(library.DecisionTreeClassifier, max_depth=10) for library in (adm, tree)]
    return fit_job("tree of depth 10, 200,000 x 50", synthetic_classes(), *models, target=15)


def forest_predict(n_threads: int) -> Job:
    X, X_new, y, y_new = synthetic_classes()
    ours, theirs = (make().fit(X, y) for make in forests("RandomForestClassifier", 20, n_threads))
    return Job(
        "that forest's predictions for 50,000 rows",
        lambda: ours.predict(X_new),
        {"scikit-learn": lambda: theirs.predict(X_new)},
        lambda predicted: f"error {np.mean(predicted != y_new):.4g}",
    )


REAL_TABLES = {
    "covertype": ("covertype_subset", "Cover_Type", "RandomForestClassifier"),
    "California housing": ("california_housing", "medianHouseValue", "RandomForestRegressor"),
}


def real_forest(title: str, n_threads: int) -> Job:
    table, target, model = REAL_TABLES[title]
    models = forests(model, 100, n_threads)
    return fit_job(f"default forest, {title}", real_table(table, target), *models)


def adult_forest(n_threads: int) -> Job:
    table = pd.read_parquet(LARGE / "adult.parquet")
    is_new, y = table.pop("test") == 1, table.pop("income").to_numpy()
    ours, theirs = forests("RandomForestClassifier", 100, n_threads)

    def with_one_hot() -> Any:
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        nominal = (encoder, make_column_selector(dtype_include="category"))
        return make_pipeline(make_column_transformer(nominal, remainder="passthrough"), theirs())

    data = [table[~is_new], table[is_new], y[~is_new], y[is_new]]
    return fit_job("default forest, adult as a frame", data, ours, with_one_hot, target=3)


def out_of_bag(_n_threads: int) -> Job:
    X, _, y, _ = real_table(*REAL_TABLES["covertype"][:2])
    forest = partial(adm.RandomForestClassifier, random_state=0)
    return Job(
        "default forest with oob_score, covertype",
        lambda: forest(oob_score=True).fit(X, y),
        {"a plain fit": lambda: forest().fit(X, y)},
        lambda model: f"out-of-bag accuracy {getattr(model, 'oob_score_', 'not computed')}",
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
        errors = [
            [
                held_out_error(X_new, y_new, make().fit(X, y))
                for make in forests(model, 100, n_threads, seed)
            ]
            for seed in range(n_seeds)
        ]
        ours, theirs = np.mean(errors, axis=0)
        print(f"{title}: error {ours:.4g}, scikit-learn {theirs:.4g}, ratio {ours / theirs:.3f}")


JOBS = {
    "forest": forest,
    "tree": single_tree,
    "forest-predict": forest_predict,
    "forest-covertype": partial(real_forest, "covertype"),
    "forest-california": partial(real_forest, "California housing"),
    "forest-adult": adult_forest,
    "forest-oob": out_of_bag,
    "forest-permutation": permutation,
}
