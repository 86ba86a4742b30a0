"""The neighbour estimators. Most of their methods are in `neighbors_base.py`."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from scipy.sparse import csr_matrix

from .._arrays import Array, to_numpy
from .._neighbors.model.queries import GRAPH_MODES, as_graph
from .._neighbors.model.radius import by_query, check_radius, within_radius
from .._runtime.parameters import check_choice, check_flag
from .neighbors_base import NeighborsClassifier, NeighborsCV, NeighborsEstimator, NeighborsRegressor


class NearestNeighbors(NeighborsEstimator):
    """Exact search for the nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours, k.
    radius : float, default=1.0
        The default for `radius_neighbors`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        It changes no result. "auto" builds a k-d tree in `fit` where that makes searches quicker,
        "kd_tree" and "ball_tree" wherever the metric, the device and the number of features allow
        one, and "brute" never. No tree is kept of rows that were not copied.
    leaf_size : int, default=30
        The most rows in a leaf of the tree. It changes only time and memory.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan",
        "chebyshev", "seuclidean", "mahalanobis", "correlation", "haversine", "hamming", "gower",
        "canberra", "braycurtis", "nan_euclidean", "precomputed", or one for sets, such as
        "jaccard".
    p : float, default=2
        The power of "minkowski".
    metric_params : dict or None, default=None
        Weights ``w`` for the Minkowski metrics, variances ``V`` for "seuclidean", and for
        "mahalanobis" the covariance ``V`` or its inverse ``VI``.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns for "gower", by name, position or one flag a column.
    copy_X : bool, default=True
        Whether `fit` copies the rows, so that later changes to `X` do not show in the model. A
        memory map and a Dask array are never copied. Without a copy, each call reads `X` as it is
        then, and its values must stay finite.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether a search shows a progress bar.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_params_ : dict
        The parameters of the metric in use.
    effective_metric_ : str
        The metric in use: "euclidean" for "minkowski" with ``p=2``, say.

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
        categorical_features: Iterable[str | int] | None = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors: int = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.categorical_features = categorical_features
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.verbose = verbose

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


class KNeighborsClassifier(NeighborsClassifier):
    """A vote among the nearest training rows. A tied vote goes to the first class in `classes_`.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours, k.
    weights : str or callable, default="uniform"
        "uniform"; "distance" for 1 / distance, where exact matches alone count if there are any;
        "softmax" for exp(-distance / temperature), or under "inner_product" exp(product /
        temperature); or a function from the (n_queries, k) distances to weights.
    temperature : float, default=1.0
        For ``weights="softmax"``. The lower it is, the more the nearest rows count.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        It changes no result. "auto" builds a k-d tree in `fit` where that makes searches quicker,
        "kd_tree" and "ball_tree" wherever the metric, the device and the number of features allow
        one, and "brute" never. No tree is kept of rows that were not copied.
    leaf_size : int, default=30
        The most rows in a leaf of the tree. It changes only time and memory.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan",
        "chebyshev", "seuclidean", "mahalanobis", "correlation", "haversine", "hamming", "gower",
        "canberra", "braycurtis", "nan_euclidean", "precomputed", or one for sets, such as
        "jaccard".
    p : float, default=2
        The power of "minkowski".
    metric_params : dict or None, default=None
        Weights ``w`` for the Minkowski metrics, variances ``V`` for "seuclidean", and for
        "mahalanobis" the covariance ``V`` or its inverse ``VI``.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns for "gower", by name, position or one flag a column.
    copy_X : bool, default=True
        Whether `fit` copies the rows, so that later changes to `X` do not show in the model. A
        memory map and a Dask array are never copied. Without a copy, each call reads `X` as it is
        then, and its values must stay finite.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether a search shows a progress bar.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_params_ : dict
        The parameters of the metric in use.
    effective_metric_ : str
        The metric in use: "euclidean" for "minkowski" with ``p=2``, say.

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
        weights: str | Callable[[Array], Array] | None = "uniform",
        temperature: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors: int = n_neighbors
        self.weights = weights
        self.temperature = temperature
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.categorical_features = categorical_features
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.verbose = verbose


class KNeighborsRegressor(NeighborsRegressor):
    """The mean target of the nearest training rows, or a linear model fitted to them.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours, k.
    weights : str or callable, default="uniform"
        "uniform"; "distance" for 1 / distance, where exact matches alone count if there are any;
        "softmax" for exp(-distance / temperature), or under "inner_product" exp(product /
        temperature); or a function from the (n_queries, k) distances to weights.
    temperature : float, default=1.0
        For ``weights="softmax"``. The lower it is, the more the nearest rows count.
    degree : {0, 1}, default=0
        0 averages the neighbours' targets. 1 fits a linear model to the neighbours, which is
        unbiased at the edge of the data.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        It changes no result. "auto" builds a k-d tree in `fit` where that makes searches quicker,
        "kd_tree" and "ball_tree" wherever the metric, the device and the number of features allow
        one, and "brute" never. No tree is kept of rows that were not copied.
    leaf_size : int, default=30
        The most rows in a leaf of the tree. It changes only time and memory.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan",
        "chebyshev", "seuclidean", "mahalanobis", "correlation", "haversine", "hamming", "gower",
        "canberra", "braycurtis", "nan_euclidean", "precomputed", or one for sets, such as
        "jaccard".
    p : float, default=2
        The power of "minkowski".
    metric_params : dict or None, default=None
        Weights ``w`` for the Minkowski metrics, variances ``V`` for "seuclidean", and for
        "mahalanobis" the covariance ``V`` or its inverse ``VI``.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns for "gower", by name, position or one flag a column.
    copy_X : bool, default=True
        Whether `fit` copies the rows, so that later changes to `X` do not show in the model. A
        memory map and a Dask array are never copied. Without a copy, each call reads `X` as it is
        then, and its values must stay finite.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether a search shows a progress bar.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_params_ : dict
        The parameters of the metric in use.
    effective_metric_ : str
        The metric in use: "euclidean" for "minkowski" with ``p=2``, say.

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
        weights: str | Callable[[Array], Array] | None = "uniform",
        temperature: float = 1.0,
        degree: int = 0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors: int = n_neighbors
        self.weights = weights
        self.temperature = temperature
        self.degree = degree
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.categorical_features = categorical_features
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.verbose = verbose


class KNeighborsClassifierCV(NeighborsCV, NeighborsClassifier):
    """`KNeighborsClassifier` with the k of the best leave-one-out accuracy, from one search.

    Parameters
    ----------
    n_neighbors : sequence of int, or None, default=None
        The candidates. None tries 1 to 30, or as many as there are other rows.
    weights : str or callable, default="uniform"
        "uniform"; "distance" for 1 / distance, where exact matches alone count if there are any;
        "softmax" for exp(-distance / temperature), or under "inner_product" exp(product /
        temperature); or a function from the (n_queries, k) distances to weights.
    temperature : float, default=1.0
        For ``weights="softmax"``. The lower it is, the more the nearest rows count.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        It changes no result. "auto" builds a k-d tree in `fit` where that makes searches quicker,
        "kd_tree" and "ball_tree" wherever the metric, the device and the number of features allow
        one, and "brute" never. No tree is kept of rows that were not copied.
    leaf_size : int, default=30
        The most rows in a leaf of the tree. It changes only time and memory.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan",
        "chebyshev", "seuclidean", "mahalanobis", "correlation", "haversine", "hamming", "gower",
        "canberra", "braycurtis", "nan_euclidean", "precomputed", or one for sets, such as
        "jaccard".
    p : float, default=2
        The power of "minkowski".
    metric_params : dict or None, default=None
        Weights ``w`` for the Minkowski metrics, variances ``V`` for "seuclidean", and for
        "mahalanobis" the covariance ``V`` or its inverse ``VI``.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns for "gower", by name, position or one flag a column.
    copy_X : bool, default=True
        Whether `fit` copies the rows, so that later changes to `X` do not show in the model. A
        memory map and a Dask array are never copied. Without a copy, each call reads `X` as it is
        then, and its values must stay finite.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether a search shows a progress bar.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_params_ : dict
        The parameters of the metric in use.
    effective_metric_ : str
        The metric in use: "euclidean" for "minkowski" with ``p=2``, say.
    n_neighbors_ : int
        The chosen k.
    curve_ : LeaveOneOutCurve
        Every candidate's score.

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
        n_neighbors: Iterable[int] | None = None,
        *,
        weights: str | Callable[[Array], Array] | None = "uniform",
        temperature: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors: Iterable[int] | None = n_neighbors
        self.weights = weights
        self.temperature = temperature
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.categorical_features = categorical_features
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.verbose = verbose


class KNeighborsRegressorCV(NeighborsCV, NeighborsRegressor):
    """`KNeighborsRegressor` with the k of the least leave-one-out squared error, from one search.

    Parameters
    ----------
    n_neighbors : sequence of int, or None, default=None
        The candidates. None tries 1 to 30, or as many as there are other rows.
    weights : str or callable, default="uniform"
        "uniform"; "distance" for 1 / distance, where exact matches alone count if there are any;
        "softmax" for exp(-distance / temperature), or under "inner_product" exp(product /
        temperature); or a function from the (n_queries, k) distances to weights.
    temperature : float, default=1.0
        For ``weights="softmax"``. The lower it is, the more the nearest rows count.
    degree : {0, 1}, default=0
        0 averages the neighbours' targets. 1 fits a linear model to the neighbours, which is
        unbiased at the edge of the data.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        It changes no result. "auto" builds a k-d tree in `fit` where that makes searches quicker,
        "kd_tree" and "ball_tree" wherever the metric, the device and the number of features allow
        one, and "brute" never. No tree is kept of rows that were not copied.
    leaf_size : int, default=30
        The most rows in a leaf of the tree. It changes only time and memory.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan",
        "chebyshev", "seuclidean", "mahalanobis", "correlation", "haversine", "hamming", "gower",
        "canberra", "braycurtis", "nan_euclidean", "precomputed", or one for sets, such as
        "jaccard".
    p : float, default=2
        The power of "minkowski".
    metric_params : dict or None, default=None
        Weights ``w`` for the Minkowski metrics, variances ``V`` for "seuclidean", and for
        "mahalanobis" the covariance ``V`` or its inverse ``VI``.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns for "gower", by name, position or one flag a column.
    copy_X : bool, default=True
        Whether `fit` copies the rows, so that later changes to `X` do not show in the model. A
        memory map and a Dask array are never copied. Without a copy, each call reads `X` as it is
        then, and its values must stay finite.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    verbose : bool, default=False
        Whether a search shows a progress bar.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_samples_fit_ : int
        The number of training rows.
    effective_metric_params_ : dict
        The parameters of the metric in use.
    effective_metric_ : str
        The metric in use: "euclidean" for "minkowski" with ``p=2``, say.
    n_neighbors_ : int
        The chosen k.
    curve_ : LeaveOneOutCurve
        Every candidate's score.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [1.0, 2.0, 1.0, 8.0, 9.0, 8.0]
    >>> adm.KNeighborsRegressorCV().fit(X, y).n_neighbors_
    2
    """

    def __init__(
        self,
        n_neighbors: Iterable[int] | None = None,
        *,
        weights: str | Callable[[Array], Array] | None = "uniform",
        temperature: float = 1.0,
        degree: int = 0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
        copy_X: bool = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors: Iterable[int] | None = n_neighbors
        self.weights = weights
        self.temperature = temperature
        self.degree = degree
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.categorical_features = categorical_features
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.verbose = verbose
