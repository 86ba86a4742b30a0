"""`python -m agnostic_dm compile` builds every kernel ahead, as for a container's image."""

import argparse
import warnings
from itertools import product

import numpy as np
from tqdm.auto import tqdm

from ._estimators.boosting import HistGradientBoostingClassifier
from ._estimators.forests import RandomForestClassifier, RandomForestRegressor
from ._linear.lstsq import lstsq
from ._neighbors.search.functions import knn, pairwise_distances
from ._runtime.config import config_context


def _trees(X: np.ndarray, max_bins: int | None) -> None:
    """Fit and explain small forests. A limit on the leaves takes other kernels than no limit."""
    for max_leaf_nodes, y in product((None, 4), (X[:, 0] > 0, X[:, 0])):
        forest_class = RandomForestClassifier if y.dtype == bool else RandomForestRegressor
        forest = forest_class(8, max_bins=max_bins, max_leaf_nodes=max_leaf_nodes, oob_score=True)
        forest.fit(X, y).predict(X)
        forest.shap_values(X[:2])
        forest.oob_permutation_importance(X, y)


def _boosting(X: np.ndarray, max_bins: int | None) -> None:
    """Helper threads have a kernel of their own, and need some columns to share."""
    model = HistGradientBoostingClassifier(max_iter=1, max_bins=max_bins, early_stopping=True)
    model.set_params(n_jobs=2).fit(X if X.shape[1] > 1 else np.tile(X, (1, 8)), X[:, 0] > 0)


def _neighbors(X: np.ndarray) -> None:
    for metric, Y in product(("euclidean", "manhattan"), (X, X.astype(np.float32))):
        knn(X, Y, k=3, metric=metric)
        knn(X[:1], Y, k=3, metric=metric)  # A few queries have a kernel of their own.
        pairwise_distances(X, Y, metric=metric)


def compile_kernels() -> None:
    """Run a small job of each kind, since a kernel is compiled for the dtypes that it meets."""
    table = np.random.default_rng(0).normal(size=(300, 24))
    with config_context(engine="numba"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")  # No score is read.
        for X in tqdm([table, table.astype(np.float32)], "Compiling", unit=" dtypes"):
            long = np.linspace(-1, 1, 40_000, dtype=X.dtype)[:, None]
            # The dtype of the bin codes depends on the number of bins. These cover all three.
            for rows, max_bins in (X, 255), (X, None), (long, None):
                _trees(rows, max_bins)
                _boosting(rows, max_bins)
            _neighbors(X)
            lstsq(X.reshape(30, -1, 4), X.reshape(30, -1, 4)[:, :, 0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m agnostic_dm", description=__doc__)
    parser.add_argument("command", choices=["compile"])
    parser.parse_args()
    compile_kernels()
