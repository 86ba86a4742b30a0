"""The public functions `pairwise_distances` and `knn`."""

import math
from typing import Any

import numpy as np

from ..._arrays import Array, detach, map_arrays, place_of, public_call
from ..._arrays.sparse import SparseTable
from ..._engines.contract.neighbor_metrics import Precomputed
from ..._runtime.parameters import check_integer
from ..._runtime.progress import progress
from . import blocks, pairwise, sparse
from .gradients import neighbors_with_gradients, with_gradients
from .measures import read_points, rows_to_search


@public_call
def pairwise_distances(
    X: Any, Y: Any = None, *, metric: str = "euclidean", p: float = 2, metric_params: Any = None
) -> Array:
    """The distances from every row of `X` to every row of `Y`.

    Parameters
    ----------
    X : array of shape (..., n, d), or a frame
    Y : array of shape (..., m, d), or a frame, default=None
        On the library and device of `X`; batch axes broadcast. None stands for `X`, and the
        result is then exactly symmetric.
    metric : str, default="euclidean"
        "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan", "chebyshev",
        "minkowski", "seuclidean", "mahalanobis", "correlation", "haversine", "hamming", "gower",
        "canberra", "braycurtis", "nan_euclidean", "precomputed", or one for sets, such as
        "jaccard".
    p : float, default=2
        The power of "minkowski".
    metric_params : dict, optional
        Weights ``w`` for the Minkowski metrics, variances ``V`` for "seuclidean", and for
        "mahalanobis" the covariance ``V`` or its inverse ``VI``.

    Returns
    -------
    distances : array of shape (..., n, m)
        float32 if the inputs are float32 or half precision, else float64. Gradients flow.

    Examples
    --------
    >>> import numpy as np
    >>> import agnostic_dm as adm
    >>> X = np.array([[0.0, 0.0], [3.0, 4.0]])
    >>> adm.pairwise_distances(X).round(2)
    array([[0., 5.],
           [5., 0.]])
    >>> adm.pairwise_distances(X, [[1.0, 1.0]], metric="manhattan").round(2)
    array([[2.],
           [5.]])
    """
    measure, X, rows, dtype = read_points(X, Y, metric, p, metric_params)
    if isinstance(measure, Precomputed):
        return place_of(X).xp.astype(X, dtype)
    detached = map_arrays(detach, (measure, X, None if Y is None else rows))
    is_sparse = isinstance(X, SparseTable) or isinstance(rows, SparseTable)
    all_distances = sparse.all_distances if is_sparse else pairwise.all_distances
    distances = place_of(X).asarray(all_distances(*detached), dtype)
    return with_gradients(measure, X, rows, distances)


@public_call
def knn(
    X: Any,
    Y: Any = None,
    *,
    k: int,
    metric: str = "euclidean",
    p: float = 2,
    metric_params: Any = None,
    verbose: bool = False,
) -> tuple[Array, Array]:
    """For each row of `X`, the `k` nearest rows of `Y`, exactly.

    Parameters
    ----------
    X : array of shape (..., n, d), or a frame
    Y : array of shape (..., m, d), or a frame, default=None
        On the library and device of `X`; batch axes broadcast. Without it, each row's
        neighbours are the other rows of `X`.
    k : int
        The number of neighbours.
    metric : str, default="euclidean"
        As in `pairwise_distances`.
    p : float, default=2
        The power of "minkowski".
    metric_params : dict, optional
        Weights ``w`` for the Minkowski metrics, variances ``V`` for "seuclidean", and for
        "mahalanobis" the covariance ``V`` or its inverse ``VI``.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    distances : array of shape (..., n, k)
        Ascending; inner products descend. float32 if the inputs are float32 or half precision,
        else float64. Gradients flow.
    indices : int64 array of shape (..., n, k)
        Among rows at the same distance, the lower index comes first.

    Examples
    --------
    >>> import numpy as np
    >>> import agnostic_dm as adm
    >>> rows = np.array([[0.0], [1.0], [3.0], [7.0]])
    >>> distances, indices = adm.knn(np.array([[2.5]]), rows, k=2)
    >>> distances.round(2), indices.tolist()
    (array([[0.5, 1.5]]), [[2, 1]])

    Without `Y`, each row's nearest other row:

    >>> adm.knn(rows, k=1)[1].tolist()
    [[1], [0], [1], [2]]
    """
    measure, X, points, dtype = read_points(X, Y, metric, p, metric_params)
    rows = rows_to_search(metric, points)
    without_self = Y is None and rows.shape[-2] == X.shape[-2]
    k = check_neighbor_count("k", k, rows.shape[-2], without_self=without_self)

    def own(span: slice) -> Array:
        return place_of(X).arange(span.start, span.stop) % X.shape[-2]

    detached: tuple[Any, Array, Array] = map_arrays(detach, (measure, X, rows))
    n_queries = math.prod(np.broadcast_shapes(X.shape[:-2], rows.shape[:-2])) * X.shape[-2]
    with progress(verbose, "Searching", n_queries, "rows"):
        if isinstance(X, SparseTable) or isinstance(rows, SparseTable):
            return sparse.find_neighbors(*detached, k, dtype, without_self=without_self)
        distances, indices = blocks.find_neighbors(
            *detached, k, dtype, own if without_self else None
        )
    return neighbors_with_gradients(measure, X, rows, distances, indices), indices


def check_neighbor_count(name: str, value: Any, n_rows: int, *, without_self: bool) -> int:
    """Return the parameter `name` as an integer, or raise if `n_rows` cannot supply so many."""
    k = check_integer(name, value, 1)
    if k > n_rows - without_self:
        own = ", and a row is not its own neighbour" if without_self else ""
        raise ValueError(
            f"{name} = {k} is too many: the rows to search number n_samples = {n_rows}{own}. "
            f"Lower {name} or supply more rows."
        )
    return k
