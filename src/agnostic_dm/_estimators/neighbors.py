"""The neighbour estimators."""

from typing import Any, Self

from scipy.sparse import csr_matrix

from .._arrays import to_numpy
from .._neighbors.model.queries import GRAPH_MODES, as_graph
from .._neighbors.model.radius import by_query, check_radius, within_radius
from .._runtime.parameters import check_choice, check_flag
from .docstrings import ChoosingKDescriptions, NeighborDescriptions, documented
from .neighbors_base import Averaging, ChoosingK, NeighborsEstimator, Voting


@documented(NeighborDescriptions)
class NearestNeighbors(NeighborsEstimator):
    """Exact search for the nearest training rows.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> model = adm.NearestNeighbors(n_neighbors=1).fit([[0], [1], [3], [7]])
    >>> model.kneighbors(return_distance=False).tolist()  # each row's nearest other row
    [[1], [0], [1], [2]]
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Any = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]  # noqa: ARG002
        """Keep a copy of the rows of `X`. See `copy_X` for when there is none.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            It may be a Dask array. For "precomputed", the square matrix of distances. A fitted
            neighbours model, or scikit-learn's `KDTree` or `BallTree`, stands for its rows.
        y : object, optional
            For pipelines. It is not read.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> model = adm.NearestNeighbors().fit([[0], [1], [3], [7]])
        >>> model.n_samples_fit_
        4
        """
        check_radius(None, self._parameters)
        return super().fit(X, None)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows at a distance of at most `radius`.

        Under "inner_product", find those with at least that product.

        Parameters
        ----------
        X : array or frame of shape (n_queries, n_features), optional
            The queries. By default they are the training rows, each left out of its own list.
        radius : float or array of shape (n_queries,), optional
            Overrides the model's.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.
        sort_results : bool, default=False
            Whether rows come nearest first, rather than by index.

        Returns
        -------
        distances : NumPy array of objects, of shape (n_queries,)
            An array for each query, on the model's device. Only if `return_distance` is true.
        indices : NumPy array of objects, of shape (n_queries,)
            Likewise, the positions among the training rows.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> model = adm.NearestNeighbors().fit([[0], [1], [3], [7]])
        >>> distances, indices = model.radius_neighbors([[2]], radius=1)
        >>> indices[0].tolist()
        [1, 2]
        """
        return_distance = check_flag("return_distance", return_distance)
        *flat, bounds = within_radius(self._fitted, X, radius, sort_results, self._parameters)
        distances, indices = (by_query(values, bounds) for values in flat)
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix:
        """`radius_neighbors` as a sparse matrix on the host.

        Parameters
        ----------
        X : array or frame of shape (n_queries, n_features), optional
            The queries. By default they are the training rows, each left out of its own list.
        radius : float or array of shape (n_queries,), optional
            Overrides the model's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.
        sort_results : bool, default=False
            Whether rows come nearest first, rather than by index.

        Returns
        -------
        SciPy csr_matrix of shape (n_queries, n_samples_fit_)
            With an entry for each neighbour.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> model = adm.NearestNeighbors().fit([[0], [1], [3], [7]])
        >>> model.radius_neighbors_graph([[2]], radius=1).toarray().tolist()
        [[0.0, 1.0, 1.0, 0.0]]
        """
        check_choice("mode", mode, GRAPH_MODES)
        found = within_radius(self._fitted, X, radius, sort_results, self._parameters)
        distances, indices, bounds = map(to_numpy, found)
        return as_graph(self._fitted, distances, indices, bounds, mode)


@documented(NeighborDescriptions)
class KNeighborsClassifier(Voting):
    """A vote among the nearest training rows. A tied vote goes to the first class in `classes_`.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    >>> model = adm.KNeighborsClassifier(3).fit(X, y)
    >>> model.predict([[0.4]]).tolist()
    ['a']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        temperature: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Any = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


@documented(NeighborDescriptions)
class KNeighborsRegressor(Averaging):
    """The mean target of the nearest training rows, or a plane through them.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
    >>> adm.KNeighborsRegressor(2).fit(X, y).predict([[4]]).tolist()
    [6.0]
    >>> adm.KNeighborsRegressor(2, degree=1).fit(X, y).predict([[4]]).round(2).tolist()
    [12.0]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        temperature: float = 1.0,
        degree: int = 0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Any = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


@documented(ChoosingKDescriptions)
class KNeighborsClassifierCV(ChoosingK, Voting):
    """`KNeighborsClassifier` with the k of the best leave-one-out accuracy, from one search.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["a", "a", "a", "b", "b", "b"]
    >>> model = adm.KNeighborsClassifierCV([1, 3, 5]).fit(X, y)
    >>> model.n_neighbors_
    3
    """

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = "uniform",
        temperature: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Any = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())


@documented(ChoosingKDescriptions)
class KNeighborsRegressorCV(ChoosingK, Averaging):
    """`KNeighborsRegressor` with the k of the least leave-one-out squared error, from one search.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [1.0, 2.0, 1.0, 8.0, 9.0, 8.0]
    >>> adm.KNeighborsRegressorCV().fit(X, y).n_neighbors_
    2
    """

    def __init__(
        self,
        n_neighbors: Any = None,
        *,
        weights: Any = "uniform",
        temperature: float = 1.0,
        degree: int = 0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Any = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())
