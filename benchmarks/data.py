"""The benchmarks' data sets."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

_DEFAULT = Path(__file__).parents[2] / "shared" / "data"
LARGE = Path(os.environ.get("AGNOSTIC_DM_DATA", _DEFAULT)) / "large"


@cache
def synthetic_classes() -> list[np.ndarray]:
    """X, X_new, y, y_new: 200,000 rows to fit and 50,000 held out."""
    X, y = make_classification(
        250_000, 50, n_informative=20, n_clusters_per_class=4, random_state=0
    )
    return train_test_split(X.astype(np.float32), y, test_size=50_000, random_state=0)


def small_integers(n_rows: int, n_features: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    informative = min(20, n_features - 2)
    X, y = make_classification(
        n_rows, n_features, n_informative=informative, n_classes=n_classes, random_state=0
    )
    return np.round(X / 2).astype(np.float32), y


def real_table(name: str, target: str) -> list[Any]:
    """X, X_new, y, y_new, with a quarter held out."""
    table = pd.read_parquet(LARGE / f"{name}.parquet")
    X = np.ascontiguousarray(table.drop(columns=target).to_numpy(np.float32))
    return train_test_split(X, table[target].to_numpy(), random_state=0)


def normal(*shape: int, dtype: Any = np.float64, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, dtype)
