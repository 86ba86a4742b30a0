"""The public functions: their documentation and their checks."""

from typing import Any

import numpy as np

from .._arrays import Array, detach, float_dtype, is_array, place_of
from .._inputs import as_numbers, check_matrix_shape, require_finite
from .._parameters import check_integer
from .pairwise import all_distances
from .search import find_neighbors


def pairwise_distances(X: Any, Y: Any = None) -> Array:
    """Euclidean distances from every row of `X` to every row of `Y`.

    Parameters
    ----------
    X : array of shape (..., n, d)
    Y : array of shape (..., m, d), optional
        On the library and device of `X`; batch axes broadcast. The default is `X`, and the
        result is then exactly symmetric, with zeros on its diagonal.

    Returns
    -------
    array of shape (..., n, m)
        float32 if the inputs are float32 or half precision, else float64. It carries no gradient.
    """
    return all_distances(*_read_points(X, Y))


def knn(X: Any, Y: Any = None, *, k: int) -> tuple[Array, Array]:
    """For each row of `X`, the `k` nearest rows of `Y` by Euclidean distance, exactly.

    Parameters
    ----------
    X : array of shape (..., n, d)
    Y : array of shape (..., m, d), optional
        On the library and device of `X`; batch axes broadcast. Without it, each row's
        neighbours are the other rows of `X`.
    k : int

    Returns
    -------
    distances : array of shape (..., n, k)
        Ascending. float32 if the inputs are float32 or half precision, else float64. They carry
        no gradient.
    indices : int64 array of shape (..., n, k)
        Among rows at the same distance, the lower index comes first.
    """
    X, Y = _read_points(X, Y)
    rows = X if Y is None else Y
    k = check_neighbor_count("k", k, rows.shape[-2], without_self=Y is None)
    return find_neighbors(X, Y, k, float_dtype(X, rows))


def check_neighbor_count(name: str, value: Any, n_rows: int, *, without_self: bool) -> int:
    k = check_integer(name, value, 1)
    if k > n_rows - without_self:
        own = ", and a row is not its own neighbour" if without_self else ""
        raise ValueError(
            f"{name} = {k} is too many: the rows to search number n_samples = {n_rows}{own}. "
            f"Lower {name} or supply more rows."
        )
    return k


def _read_points(X: Any, Y: Any) -> tuple[Array, Array | None]:
    X = _as_points("X", X)
    if Y is None:
        return X, None
    place = place_of(X)
    if is_array(Y) and place_of(Y) != place:
        raise ValueError(f"X is on {place} but Y is on {place_of(Y)}. Move one to the other.")
    Y = place.asarray(_as_points("Y", Y))
    shapes = f"got shapes {tuple(X.shape)} and {tuple(Y.shape)}"
    if X.shape[-1] != Y.shape[-1]:
        raise ValueError(f"X and Y must have the same number of features; {shapes}.")
    try:
        np.broadcast_shapes(tuple(X.shape[:-2]), tuple(Y.shape[:-2]))
    except ValueError:
        raise ValueError(f"The batch axes of X and Y must be equal or 1; {shapes}.") from None
    return X, Y


def _as_points(name: str, value: Any) -> Array:
    points = detach(as_numbers(name, value))
    check_matrix_shape(name, tuple(points.shape[-2:]))
    require_finite(name, points)
    return points
