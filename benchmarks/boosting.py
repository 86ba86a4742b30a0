"""Boosting beside LightGBM, XGBoost and scikit-learn: 100 rounds of 31 leaves, without stopping.

`python -m benchmarks.boosting` compares their held-out losses over several splits.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split

import agnostic_dm as adm

from .data import LARGE, small_integers
from .harness import OURS, Job

_N_SPLITS = 5


def synthetic(n_rows: int) -> tuple[Any, Any]:
    options = {"n_informative": 20, "n_clusters_per_class": 4, "random_state": 0}
    X, y = make_classification(n_rows * 5 // 4, 50, **options)
    return X.astype(np.float32), y


def regression(n_rows: int, n_features: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + rng.normal(size=n_rows)


def table(name: str, target: str, *left_out: str) -> tuple[Any, Any]:
    """Levels stay levels. Of flights, `tailnum` has more than scikit-learn takes."""
    X = pd.read_parquet(LARGE / f"{name}.parquet").dropna(subset=target)
    y = X.pop(target)
    y = y.to_numpy(float) if name in ("flights", "california_housing") else pd.factorize(y)[0]
    return X.drop(columns=list(left_out)), y


TABLES: dict[str, tuple[str, Callable[[], tuple[Any, Any]]]] = {
    "": ("200,000 x 50", partial(synthetic, 200_000)),
    "-tenfold": ("2,000,000 x 50", partial(synthetic, 2_000_000)),
    "-adult": ("adult", partial(table, "adult", "income", "test")),
    "-california": ("California housing", partial(table, "california_housing", "medianHouseValue")),
    "-flights": ("flights", partial(table, "flights", "arr_delay", "arr_time", "tailnum")),
    "-covertype": ("covertype", partial(table, "covertype_subset", "Cover_Type")),
    "-letters": ("16,000 x 16 in 26 classes", partial(small_integers, 20_000, 16, 26)),
}
# On these the time of a round is mostly overhead, so they get more rounds.
SMALL_TABLES = {
    "-tiny": ("300 rounds on 2,000 x 20", partial(regression, 2_500, 20)),
    "-small": ("300 rounds on 20,000 x 10", partial(regression, 25_000, 10)),
}


def contenders(y: np.ndarray, n_threads: int, n_rounds: int = 100) -> dict[str, Callable[[], Any]]:
    import lightgbm
    import xgboost

    kind = "Regressor" if y.dtype.kind == "f" else "Classifier"
    leaves = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
    as_scikit_learn = {"max_iter": n_rounds, "early_stopping": False}
    as_others = {"n_estimators": n_rounds, "n_jobs": n_threads}
    return {
        OURS: partial(getattr(adm, f"HistGradientBoosting{kind}"), **as_scikit_learn),
        "scikit-learn": partial(
            getattr(ensemble, f"HistGradientBoosting{kind}"), **as_scikit_learn
        ),
        "LightGBM": partial(getattr(lightgbm, f"LGBM{kind}"), verbose=-1, **as_others),
        "XGBoost": partial(
            getattr(xgboost, f"XGB{kind}"), enable_categorical=True, **as_others, **leaves
        ),
    }


def held_out_loss(model: Any, X: Any, y: np.ndarray) -> float:
    if y.dtype.kind == "f":
        return mean_squared_error(y, model.predict(X))
    shares = model.predict_proba(X).astype(float)
    return log_loss(y, shares / shares.sum(axis=1, keepdims=True))


def fit(name: str, n_threads: int) -> Job:
    title, load = (TABLES | SMALL_TABLES)[name]
    X, X_new, y, y_new = train_test_split(*load(), test_size=0.2, random_state=0)
    makers = contenders(y, n_threads, 300 if name in SMALL_TABLES else 100)
    fits = {who: lambda make=make: make().fit(X, y) for who, make in makers.items()}
    return Job(
        f"boosting, {title}",
        fits.pop(OURS),
        fits,
        lambda model: f"loss {held_out_loss(model, X_new, y_new):.4g}",
        dict.fromkeys(fits, 2 if name in ("", "-tenfold") else 1),
    )


def predict(n_threads: int) -> Job:
    X, _, y, _ = train_test_split(*synthetic(200_000), test_size=0.2, random_state=0)
    models = {name: make().fit(X, y) for name, make in contenders(y, n_threads).items()}
    calls = {name: partial(model.predict_proba, X) for name, model in models.items()}
    return Job(
        "its predictions, 200,000 rows",
        calls.pop(OURS),
        calls,
        lambda shares: f"error {np.mean(shares.argmax(axis=1) != y):.4g}",
        dict.fromkeys(calls, 1),
    )


def compare_losses() -> None:
    for name, (title, load) in TABLES.items():
        X, y = load()
        makers = contenders(y, -1)
        del makers["XGBoost"]
        losses = []
        for seed in range(1 if name == "-tenfold" else _N_SPLITS):
            X_fit, X_new, y_fit, y_new = train_test_split(X, y, test_size=0.2, random_state=seed)
            models = (make().fit(X_fit, y_fit) for make in makers.values())
            losses.append([held_out_loss(model, X_new, y_new) for model in models])
        means = zip(makers, np.mean(losses, axis=0), strict=True)
        print(f"{title}:", ", ".join(f"{who} {loss:.4g}" for who, loss in means), flush=True)


JOBS = {"boost": partial(fit, ""), "boost-predict": predict}
JOBS |= {f"boost{name}": partial(fit, name) for name in TABLES | SMALL_TABLES}

if __name__ == "__main__":
    compare_losses()
