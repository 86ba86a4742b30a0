"""The public functions: their documentation and their checks."""

import math
from typing import Any

import numpy as np

from .._arrays import (
    Array,
    detach,
    float_dtype,
    is_array,
    map_arrays,
    on_own_device,
    place_of,
    refuse_dask,
)
from .._data.arrays import as_numbers, check_matrix_shape
from .._data.values import is_frame
from .._engines.contract.neighbors.direct_metrics import Precomputed
from .._engines.contract.neighbors.metric import Metric
from .._runtime.parameters import check_integer
from .._runtime.progress import progress
from .gradients import neighbors_with_gradients, with_gradients
from .measures import check_values, learn_rows, make_metric, metric_name, searchable
from .pairwise import all_distances
from .search import find_neighbors


@on_own_device
def pairwise_distances(X: Any, Y: Any = None, *, metric: str = "euclidean", p: float = 2) -> Array:
    """The distances from every row of `X` to every row of `Y`.

    Parameters
    ----------
    X : array of shape (..., n, d), or a frame
    Y : array of shape (..., m, d), or a frame, optional
        On the library and device of `X`; batch axes broadcast. The default is `X`, and the
        result is then exactly symmetric.
    metric : str
        "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan", "chebyshev",
        "minkowski", "hamming", "gower" or "precomputed".
    p : float
        The power of "minkowski".

    Returns
    -------
    array of shape (..., n, m)
        float32 if the inputs are float32 or half precision, else float64. Gradients flow.
    """
    measure, X, rows = _read_points(X, Y, metric, p)
    if isinstance(measure, Precomputed):
        return place_of(X).xp.astype(X, float_dtype(X))
    plain = map_arrays(detach, (measure, X, None if Y is None else rows))
    return with_gradients(measure, X, rows, all_distances(*plain))


@on_own_device
def knn(
    X: Any, Y: Any = None, *, k: int, metric: str = "euclidean", p: float = 2, verbose: bool = False
) -> tuple[Array, Array]:
    """For each row of `X`, the `k` nearest rows of `Y`, exactly.

    Parameters
    ----------
    X : array of shape (..., n, d), or a frame
    Y : array of shape (..., m, d), or a frame, optional
        On the library and device of `X`; batch axes broadcast. Without it, each row's
        neighbours are the other rows of `X`.
    k : int
    metric : str
        As in `pairwise_distances`.
    p : float
        The power of "minkowski".
    verbose : bool
        Whether to show a progress bar.

    Returns
    -------
    distances : array of shape (..., n, k)
        Ascending; inner products descend. float32 if the inputs are float32 or half precision,
        else float64. Gradients flow.
    indices : int64 array of shape (..., n, k)
        Among rows at the same distance, the lower index comes first.
    """
    measure, X, points = _read_points(X, Y, metric, p)
    rows = searchable(metric, points)
    place = place_of(X)
    without_self = Y is None and rows.shape[-2] == X.shape[-2]
    k = check_neighbor_count("k", k, rows.shape[-2], without_self=without_self)

    def own(span: slice) -> Array:
        return place.arange(span.start, span.stop) % X.shape[-2]

    plain = map_arrays(detach, measure)
    dtype = float_dtype(X, points)
    n_queries = math.prod(np.broadcast_shapes(X.shape[:-2], rows.shape[:-2])) * X.shape[-2]
    with progress(verbose, "Searching", n_queries, "rows"):
        found = find_neighbors(
            plain, detach(X), detach(rows), k, dtype, own if without_self else None
        )
    return neighbors_with_gradients(measure, X, rows, *found), found[1]


def check_neighbor_count(name: str, value: Any, n_rows: int, *, without_self: bool) -> int:
    k = check_integer(name, value, 1)
    if k > n_rows - without_self:
        own = ", and a row is not its own neighbour" if without_self else ""
        raise ValueError(
            f"{name} = {k} is too many: the rows to search number n_samples = {n_rows}{own}. "
            f"Lower {name} or supply more rows."
        )
    return k


def _read_points(X: Any, Y: Any, metric: Any, p: Any) -> tuple[Metric, Array, Array]:
    """The metric, the queries and the rows. Precomputed distances stand for both."""
    name = metric_name(metric, p)
    schema = None
    rows = X if Y is None else Y
    if is_frame(rows) and name != "precomputed":
        rows, schema = learn_rows(name, rows)
        if Y is None:
            X = rows
        elif is_frame(X):
            X = schema.encode_frame(X)
        else:
            X = as_numbers("X", X)
            X = schema.encode_array(X) if X.shape[1:] == rows.shape[1:] else X
    elif is_frame(X) and name != "precomputed":
        X, schema = learn_rows(name, X)
        if any(column.categories or column.time for column in schema.columns):
            raise ValueError("X has levels or times, so Y must be a frame too.")
    X = _as_points("X", X)
    refuse_dask("Y", Y)
    if Y is not None and is_array(Y) and place_of(Y) != place_of(X):
        raise ValueError(f"X is on {place_of(X)} but Y is on {place_of(Y)}. Move one to the other.")
    rows = X if Y is None else place_of(X).asarray(_as_points("Y", rows))
    _check_shapes(name, X, rows, has_Y=Y is not None)
    check_values("X", name, detach(X), schema)
    if Y is not None and name != "precomputed":
        check_values("Y", name, detach(rows), schema)
    return make_metric(name, p, rows, schema), X, X if name == "precomputed" else rows


def _check_shapes(name: str, X: Array, Y: Array, *, has_Y: bool) -> None:
    shapes = f"got shapes {tuple(X.shape)} and {tuple(Y.shape)}"
    if name == "precomputed":
        if has_Y and X.shape[-1] != Y.shape[-2]:
            raise ValueError(f"X must hold a distance to each row of Y; {shapes}.")
        return
    if X.shape[-1] != Y.shape[-1]:
        raise ValueError(f"X and Y must have the same number of features; {shapes}.")
    if name == "gower" and Y.ndim > 2:
        raise ValueError(f"Gower's distance takes its ranges from one table of rows; {shapes}.")
    try:
        np.broadcast_shapes(tuple(X.shape[:-2]), tuple(Y.shape[:-2]))
    except ValueError:
        raise ValueError(f"The batch axes of X and Y must be equal or 1; {shapes}.") from None


def _as_points(name: str, value: Any) -> Array:
    points = as_numbers(name, value)
    check_matrix_shape(name, tuple(points.shape[-2:]))
    return points
