"""Least squares, neighbours, trees, forests and boosting that run where your array lives.

Pass NumPy, JAX, dpnp or CuPy arrays, torch tensors, or pandas or Polars frames. Results come back
on the same library and device, and the estimators work as scikit-learn's do.

>>> import agnostic_dm as adm
>>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["low", "low", "high", "high"]
>>> adm.DecisionTreeClassifier().fit(X, y).predict([[2.5]]).tolist()
['high']

Where to start
--------------
least squares
    `lstsq` for batches of problems; `LinearRegression` with R's summary; `LeastSquaresClassifier`;
    `Ridge`, `RidgeClassifier` and their `...CV` forms
logistic regression and its family
    `LogisticRegression` and its `...CV` form; `PoissonRegressor`, `GammaRegressor`,
    `TweedieRegressor`; `glm` for batches of problems
neighbours
    `knn`, `pairwise_distances`; `NearestNeighbors`, `KNeighborsClassifier`, `KNeighborsRegressor`,
    and their `...CV` forms, which choose k
trees
    `DecisionTreeClassifier` and `DecisionTreeRegressor`, to prune and read; `split_search`
forests
    `RandomForestClassifier`, `RandomForestRegressor`, `ExtraTreesClassifier`, `ExtraTreesRegressor`
boosting
    `HistGradientBoostingClassifier`, `HistGradientBoostingRegressor`, also on a torch loss; and
    their `...CV` forms, which tune themselves
around them
    `save`, `load` and `safe_globals`; `config_context` for the engine, threads and memory;
    `metrics`; `plot`; and `results`, the classes that calls return
"""

import copyreg as _copyreg
import warnings as _warnings
from typing import Any as _Any

from . import metrics, plot, results
from ._estimators.boosting.plain import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from ._estimators.boosting.tuned import (
    HistGradientBoostingClassifierCV,
    HistGradientBoostingRegressorCV,
)
from ._estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from ._estimators.linear.amounts import GammaRegressor, PoissonRegressor, TweedieRegressor
from ._estimators.linear.least_squares import LeastSquaresClassifier, LinearRegression
from ._estimators.linear.logistic import LogisticRegression, LogisticRegressionCV
from ._estimators.linear.ridge import Ridge, RidgeClassifier, RidgeClassifierCV, RidgeCV
from ._estimators.neighbors import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    NearestNeighbors,
)
from ._estimators.saving import load, save
from ._estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from ._linear.glm.batch import glm
from ._linear.lstsq import lstsq
from ._neighbors.search.functions import knn, pairwise_distances
from ._runtime.config import config_context
from ._trees.growing.split_search import split_search

__version__ = "0.4.0"
__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GammaRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingClassifierCV",
    "HistGradientBoostingRegressor",
    "HistGradientBoostingRegressorCV",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "LeastSquaresClassifier",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "NearestNeighbors",
    "PoissonRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "TweedieRegressor",
    "config_context",
    "glm",
    "knn",
    "load",
    "lstsq",
    "metrics",
    "pairwise_distances",
    "plot",
    "results",
    "safe_globals",
    "save",
    "split_search",
]
_ESTIMATORS = [found for found in map(globals().get, __all__) if isinstance(found, type)]


def safe_globals() -> list[_Any]:
    """What `torch.load` must allow, to open a checkpoint with estimators fitted on tensors.

    Returns
    -------
    list
        The estimators' classes, and the function that makes an empty one.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> import torch
    >>> torch.serialization.add_safe_globals(adm.safe_globals())
    """
    return [_new_estimator, *_ESTIMATORS]


def _new_estimator(name: str) -> _Any:
    """Return an empty instance of the named class. Pickles call this, so it must keep its name."""
    return object.__new__(globals()[name])


def _reduce(estimator: _Any) -> tuple[_Any, ...]:
    """Pickle an estimator by its public name, so that the pickle opens wherever its class moves."""
    return _new_estimator, (type(estimator).__name__,), estimator.__getstate__()


# `copyreg` gives `__reduce__` to exactly these classes. A user's subclass is pickled as usual.
for _class in _ESTIMATORS:
    _copyreg.pickle(_class, _reduce)

# Apple's BLAS raises floating-point flags without a cause. Our own checks report a real overflow.
_warnings.filterwarnings("ignore", ".* encountered in matmul", RuntimeWarning, r"agnostic_dm\.")
