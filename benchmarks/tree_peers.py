"""Other libraries' trees behind scikit-learn's `fit` and `predict`."""

from typing import Any, Self

import numpy as np


def onedal_forest(name: str, *arguments: Any, **settings: Any) -> Any:
    from sklearnex import ensemble

    return getattr(ensemble, name)(*arguments, **settings)


def xgboost_tree(depth: int, n_threads: int) -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=1, max_depth=depth, learning_rate=1.0, n_jobs=n_threads)


def lightgbm_tree(depth: int, n_threads: int) -> Any:
    from lightgbm import LGBMClassifier

    size = {"max_depth": depth, "num_leaves": 2**depth, "min_child_samples": 1}
    return LGBMClassifier(n_estimators=1, learning_rate=1.0, n_jobs=n_threads, verbose=-1, **size)


class YdfForest:
    """Full trees for two classes, without YDF's out-of-bag evaluation."""

    def __init__(self, n_trees: int, n_threads: int) -> None:
        self.settings = {"num_trees": n_trees, "num_threads": n_threads}

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        import ydf

        learner = ydf.RandomForestLearner(
            label="y", max_depth=-1, min_examples=1, compute_oob_performances=False, **self.settings
        )
        self.model = learner.train({"X": X, "y": y}, verbose=0)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (self.model.predict({"X": X}) > 0.5).astype(int)
