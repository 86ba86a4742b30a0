"""The public functions: their documentation, and the way from their arguments to a search."""

import math
from typing import Any

import numpy as np

from ..._arrays import (
    Array,
    detach,
    exact_matmul,
    map_arrays,
    namespace,
    needs_gradient,
    place_of,
    public_call,
)
from ..._arrays.selection import take_rows
from ..._arrays.torch_quirks import recorded_norms, zero_in_value
from ..._engines.contract import neighbor_metrics as direct
from ..._engines.contract.neighbor_metrics import Metric, Overlap, Precomputed, RatioMetric
from ..._engines.contract.neighbor_products import Cosine, Euclidean, GreatCircle, InnerProduct
from ..._runtime.parameters import check_integer
from ..._runtime.progress import progress
from .batch import make_batch
from .measures import read_points, searchable
from .sparse import any_distances, find_any_neighbors, require_full_lists

# Gradients of distances that were found without autograd.
#
# A plain formula is recorded beside the exact values, and adds nothing to them. Where a distance
# has
# no derivative, at 0, its gradient is 0.


def with_gradients(metric: Metric, X: Array, Y: Array, distances: Array) -> Array:
    """For all pairs: (..., n, d), (..., m, d) and (..., n, m)."""
    if not needs_gradient(X, Y):
        return distances
    place = place_of(X)
    X, Y, exact = (place.asarray(values, place.widest_float) for values in (X, Y, distances))
    return distances + place.asarray(zero_in_value(_formula(metric, X, Y, exact)), distances.dtype)


def neighbors_with_gradients(
    metric: Metric, X: Array, Y: Array, distances: Array, indices: Array
) -> Array:
    """For each query and its neighbours. `Y` is what the indices count."""
    if not needs_gradient(X, Y) or 0 in indices.shape:
        return distances
    xp = namespace(X)
    if isinstance(metric, direct.Precomputed):
        return xp.astype(xp.take_along_axis(X, indices, axis=-1), distances.dtype)
    queries, rows = make_batch(X, Y).take(slice(None))
    shape = (*queries.shape[:2], 1, indices.shape[-1])
    picked = take_rows(rows, xp.reshape(indices, shape)[:, :, 0, :])
    attached = with_gradients(metric, queries[:, :, None, :], picked, xp.reshape(distances, shape))
    return xp.reshape(attached, distances.shape)


def _formula(metric: Metric, a: Array, b: Array, exact: Array) -> Array:
    xp = namespace(a)
    if isinstance(metric, GreatCircle):  # The angle grows so much faster than the chord.
        return _euclidean(metric, a, b, 2 * xp.sin(detach(exact) / 2)) / xp.cos(detach(exact) / 2)
    if isinstance(metric, Euclidean):
        return _euclidean(metric, a, b, exact)
    if isinstance(metric, Cosine):
        return -exact_matmul(_directions(a), _directions(b).mT)
    if isinstance(metric, InnerProduct):
        return exact_matmul(a, b.mT)
    if isinstance(metric, direct.Hamming | Overlap):  # They change only in steps.
        return 0 * exact_matmul(a[..., :1], b[..., :1].mT)
    if isinstance(metric, RatioMetric):
        return metric.tile(a, b, place_of(a).full(1, 1.0, a.dtype))
    if isinstance(metric, direct.NanEuclidean):
        gaps = a[..., :, None, :] - b[..., None, :, :]
        squares = xp.sum(xp.square(xp.where(gaps == gaps, gaps, 0.0)), axis=-1)
        squares = squares * a.shape[-1] / xp.clip(xp.count_nonzero(gaps == gaps, axis=-1), min=1)
        return xp.sqrt(xp.where(squares > 0, squares, 1.0))
    if isinstance(metric, direct.Gower):
        a, b = a * metric.factors, b * metric.factors
        is_known = ~xp.isnan(a)[..., :, None, :] & ~xp.isnan(b)[..., None, :, :]
        gaps = xp.abs(xp.where(is_known, a[..., :, None, :] - b[..., None, :, :], 0.0))
        shares = xp.where(metric.caps > 1, gaps / metric.ranges, detach(xp.sign(gaps)))
        return xp.sum(shares, axis=-1) / xp.clip(xp.count_nonzero(is_known, axis=-1), min=1)
    if isinstance(metric, direct.Minkowski):
        return recorded_norms(a, b, metric.p)
    return recorded_norms(a, b, 1.0 if isinstance(metric, direct.Manhattan) else math.inf)


def _euclidean(metric: Euclidean, a: Array, b: Array, exact: Array) -> Array:
    xp = namespace(a)
    centre = detach(xp.mean(a, axis=-2, keepdims=True))
    a, b = a - centre, b - centre
    norms = xp.sum(a * a, axis=-1)[..., :, None] + xp.sum(b * b, axis=-1)[..., None, :]
    squares = norms - 2 * exact_matmul(a, b.mT)
    if metric.squared:
        return squares
    squares = exact * exact + zero_in_value(squares)
    return xp.sqrt(xp.where(squares > 0, squares, 1.0))


def _directions(points: Array) -> Array:
    xp = namespace(points)
    norms = xp.sum(points * points, axis=-1, keepdims=True)
    return xp.where(norms > 0, points / xp.sqrt(xp.where(norms > 0, norms, 1.0)), 0.0)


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
    plain = map_arrays(detach, (measure, X, None if Y is None else rows))
    distances = place_of(X).asarray(any_distances(*plain), dtype)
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
    rows = searchable(metric, points)
    without_self = Y is None and rows.shape[-2] == X.shape[-2]
    k = check_neighbor_count("k", k, rows.shape[-2], without_self=without_self)

    def own(span: slice) -> Array:
        return place_of(X).arange(span.start, span.stop) % X.shape[-2]

    plain: tuple[Any, Array, Array] = map_arrays(detach, (measure, X, rows))
    n_queries = math.prod(np.broadcast_shapes(X.shape[:-2], rows.shape[:-2])) * X.shape[-2]
    with progress(verbose, "Searching", n_queries, "rows"):
        distances, indices = find_any_neighbors(*plain, k, dtype, own if without_self else None)
    require_full_lists(X, indices)
    return neighbors_with_gradients(measure, X, rows, distances, indices), indices


def check_neighbor_count(name: str, value: Any, n_rows: int, *, without_self: bool) -> int:
    k = check_integer(name, value, 1)
    if k > n_rows - without_self:
        own = ", and a row is not its own neighbour" if without_self else ""
        raise ValueError(
            f"{name} = {k} is too many: the rows to search number n_samples = {n_rows}{own}. "
            f"Lower {name} or supply more rows."
        )
    return k
