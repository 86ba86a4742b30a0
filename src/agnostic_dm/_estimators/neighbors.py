"""The neighbour estimators."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, is_dask, refuse_dask, to_numpy
from .._dask.row_blocks import RowBlocks
from .._runtime.parameters import check_choice, check_flag, check_integer
from ..neighbors.leave_one_out import choose_k
from ..neighbors.model import ReferenceSet, keep_rows
from ..neighbors.on_dask import keep_blocks
from ..neighbors.parameters import NeighborParameters
from ..neighbors.predicting import class_shares_of, estimates, predict, winning_labels
from ..neighbors.queries import GRAPH_MODES, as_graph, kneighbors
from ..neighbors.radius import by_query, check_radius, within_radius
from .base import Classifier, Estimator, FittedAttribute, Regressor, with_dask_form
from .docstrings import CV_MEANINGS, NEIGHBOR_MEANINGS, documented


class NeighborsEstimator(Estimator):
    n_neighbors: Any
    metric: Any
    _fitted: ReferenceSet

    n_samples_fit_ = FittedAttribute("n_rows")
    effective_metric_ = FittedAttribute("metric_name")

    @property
    def _parameters(self) -> NeighborParameters:
        return self._given(NeighborParameters)

    @property
    def _k(self) -> Any:
        return self.n_neighbors

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> ReferenceSet:
        given = self._parameters
        given.check_weighting()
        if is_dask(X):
            return keep_blocks(RowBlocks.read(X, y, sample_weight), self._kind, given)
        return keep_rows(X, y, sample_weight, self._kind, given)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep the rows of `X` and their targets. Arrays are not copied.

        A row's weight multiplies its vote, and a row of weight 0 is never a neighbour.
        """
        check_integer("n_neighbors", self.n_neighbors, 1)
        return self._keep(self._fit(X, y, sample_weight))

    @with_dask_form
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows: nearest first, ties to the lower index.

        Parameters
        ----------
        X : array of shape (n, features), or a frame, optional
            The queries. By default they are the training rows, each left out of its own list.
        n_neighbors : int, optional
            Overrides the model's.
        return_distance : bool

        Returns
        -------
        distances : array of shape (n, n_neighbors)
            Only if `return_distance` is true. Gradients flow to `X`.
        indices : int64 array of shape (n, n_neighbors)
        """
        k = self._k if n_neighbors is None else n_neighbors
        return kneighbors(self._fitted, X, k, return_distance, self._parameters)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """`kneighbors` as a SciPy matrix on the host, of ones or of distances."""
        check_choice("mode", mode, GRAPH_MODES)
        self._fitted.require_in_memory()
        distances, indices = map(to_numpy, self.kneighbors(X, n_neighbors))
        bounds = np.arange(len(indices) + 1) * indices.shape[1]
        return as_graph(self._fitted, distances.ravel(), indices.ravel(), bounds, mode)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "gower"
        return tags


class Voting(Classifier, NeighborsEstimator):
    @with_dask_form
    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote. `X=None` predicts each training row from the others."""
        return predict(class_shares_of, self._fitted, X, self._k, self._parameters)

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The first class with the largest `predict_proba`."""
        return predict(winning_labels, self._fitted, X, self._k, self._parameters)


class Averaging(Regressor, NeighborsEstimator):
    @with_dask_form
    def predict(self, X: Any) -> Array:
        """From the neighbours' targets. `X=None` predicts each training row from the others."""
        return predict(estimates, self._fitted, X, self._k, self._parameters)


class ChoosingK(NeighborsEstimator):
    n_neighbors_ = FittedAttribute("curve.best_n_neighbors")
    curve_ = FittedAttribute("curve")

    @property
    def _k(self) -> Any:
        return self.n_neighbors_

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep the rows, and choose the candidate with the best score; of several, the largest."""
        refuse_dask("X", X)
        return self._keep(choose_k(self._fit(X, y, sample_weight), self._parameters))


@documented(NEIGHBOR_MEANINGS)
class NearestNeighbors(NeighborsEstimator):
    """Exact search for the nearest training rows."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]  # noqa: ARG002
        """Keep the rows of `X`. An array is not copied. `y` is for pipelines, and is not read."""
        check_radius(None, self._parameters)
        return super().fit(X, None)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows at a distance of at most `radius`; or at least that product.

        Each result is a NumPy array of objects, with an array for each query on the model's device.
        Rows come by index, or nearest first with `sort_results`. The rest is as in `kneighbors`.
        """
        return_distance = check_flag("return_distance", return_distance)
        *flat, bounds = within_radius(self._fitted, X, radius, sort_results, self._parameters)
        distances, indices = (by_query(values, bounds) for values in flat)
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix:
        """`radius_neighbors` as a SciPy matrix, like `kneighbors_graph`."""
        check_choice("mode", mode, GRAPH_MODES)
        found = within_radius(self._fitted, X, radius, sort_results, self._parameters)
        distances, indices, bounds = map(to_numpy, found)
        return as_graph(self._fitted, distances, indices, bounds, mode)


@documented(NEIGHBOR_MEANINGS)
class KNeighborsClassifier(Voting):
    """A vote among the nearest training rows. A tied vote goes to the first class in `classes_`."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


@documented(NEIGHBOR_MEANINGS)
class KNeighborsRegressor(Averaging):
    """The mean target of the nearest training rows, or a plane through them."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        degree: int = 0,
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


@documented(CV_MEANINGS)
class KNeighborsClassifierCV(ChoosingK, Voting):
    """`KNeighborsClassifier` with the k of the best leave-one-out accuracy, from one search.

    After `fit`, that k is `n_neighbors_`, and `curve_` has every candidate's score.
    """

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = "uniform",
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


@documented(CV_MEANINGS)
class KNeighborsRegressorCV(ChoosingK, Averaging):
    """`KNeighborsRegressor` with the k of the least leave-one-out squared error, from one search.

    After `fit`, that k is `n_neighbors_`, and `curve_` has every candidate's score.
    """

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = "uniform",
        degree: int = 0,
        metric: str = "minkowski",
        p: float = 2,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())
