"""`python -m agnostic_dm compile` builds the usual kernels ahead, as for a container's image."""

import argparse
import math
import warnings
from itertools import product

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy.sparse import csr_array
from tqdm.auto import tqdm

from ._arrays import HOST
from ._engines import choose_engine, load_kernels
from ._engines.contract.boosting import Paths, Units
from ._engines.numba import background, cache
from ._engines.numba.child import compile_request
from ._estimators.boosting.plain import HistGradientBoostingClassifier
from ._estimators.forests import RandomForestClassifier, RandomForestRegressor
from ._linear.lstsq import lstsq
from ._neighbors.search.functions import knn, pairwise_distances

_MOST_PROCESSES = 8  # Each takes about 500 MB.


def _trees(X: np.ndarray, max_bins: int | None) -> None:
    """Fit and explain small forests. A limit on the leaves takes other kernels than no limit."""
    for max_leaf_nodes, y in product((None, 4), (X[:, 0] > 0, X[:, 0])):
        forest_class = RandomForestClassifier if y.dtype == bool else RandomForestRegressor
        forest = forest_class(2, max_depth=3, max_bins=max_bins, max_leaf_nodes=max_leaf_nodes)
        forest.set_params(oob_score=True).fit(X, y).predict(X)
        forest.shap_values(X[:2])
        forest.oob_permutation_importance(X, y)
    boosting = HistGradientBoostingClassifier(max_iter=1, max_bins=max_bins, early_stopping=True)
    boosting.fit(X, X[:, 0] > 0)


def _many_classes(X: np.ndarray) -> None:
    """Sparse shares of classes have a kernel of their own, and so have sparse rows."""
    forest = RandomForestClassifier(2).fit(X, np.arange(len(X)) % 32)
    forest.predict(X)
    forest.predict(csr_array(X))


def _counts_on_a_worker() -> None:
    """Run the kernels of boosting on Dask, which need not be installed."""
    engine, root = choose_engine("trees", HOST, small=False), np.zeros(1, np.int64)
    ones, codes = np.ones((1, 1)), np.zeros((1, 1), np.uint8)
    amounts, out = np.zeros((1, 1, 2), np.int64), np.zeros((1, 1, 1, 2), np.int64)
    engine.boosting.coarse_sums(ones, ones[0])
    engine.boosting.write_amounts(ones, ones, Units(ones[0], ones[0]), 1, amounts)
    paths, nodes = Paths(root, root, codes, root), np.zeros(1, np.int32)
    engine.boosting.follow_paths(engine, codes, paths, nodes, amounts[0], out)


def _neighbors(X: np.ndarray) -> None:
    for metric, Y in product(("euclidean", "manhattan"), (X, X.astype(np.float32))):
        knn(X, Y, k=3, metric=metric)
        knn(X[:1], Y, k=3, metric=metric)  # A few queries have a kernel of their own.
        pairwise_distances(X, Y, metric=metric)


def missing_kernels() -> list[background.Request]:
    """Run a small job of each kind, and return the kernels that it missed."""
    load_kernels()
    background.progress.lost_seconds = -math.inf  # So no child starts.
    table = np.random.default_rng(0).normal(size=(600, 24))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")  # No score is read.
        for X in table, table.astype(np.float32):
            long = np.linspace(-1, 1, 40_000, dtype=X.dtype)[:, None]
            # The dtype of the bin codes depends on the number of bins. These cover all three.
            for rows, max_bins in (X, 255), (X, None), (long, None):
                _trees(rows, max_bins)
            _many_classes(X)
            _neighbors(X)
            lstsq(X.reshape(30, -1, 4), X.reshape(30, -1, 4)[:, :, 0])
    _counts_on_a_worker()
    return [request for _, request in background.progress.missed.values()]


def compile_kernels() -> None:
    requests = missing_kernels()
    if not requests:
        return
    if cache.queue() is None:
        raise SystemExit("No folder for the kernels can be written. Set NUMBA_CACHE_DIR to one.")
    pool = Parallel(
        min(cpu_count(), _MOST_PROCESSES), return_as="generator_unordered", batch_size=1
    )
    # joblib replaces a process that has grown, as a compiler does, and no work is lost by that.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    done = pool(delayed(compile_request)(*request) for request in requests)
    for _ in tqdm(done, "Compiling", len(requests), unit=" kernels"):
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m agnostic_dm", description=__doc__)
    parser.add_argument("command", choices=["compile"])
    parser.parse_args()
    compile_kernels()
