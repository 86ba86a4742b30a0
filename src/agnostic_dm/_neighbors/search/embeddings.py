"""Metrics that become a simpler metric after a change of coordinates, and their `metric_params`.

Column weights and variances stretch the axes, and a Mahalanobis matrix whitens them. Correlation is
the cosine of centred rows, and the haversine distance is an angle between points on a sphere.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series

from ..._arrays import HOST, Array, copy_of, detach, namespace, place_of
from ..._arrays.sparse import SparseTable, dense
from ..._data.arrays import as_numbers, require_finite
from ..._data.matching import name_text
from ..._engines.contract.neighbor_products import folded_sum
from ..._runtime.parameters import bad_parameter
from ..._runtime.threads import spans

_POWER_OF_WEIGHTED = {"euclidean": 2.0, "sqeuclidean": 2.0, "manhattan": 1.0, "chebyshev": np.inf}
_OWN_PARAMETERS = {"seuclidean": ("V",), "mahalanobis": ("VI", "V")}
_VALUES_IN_CACHE = 2**15


class Embedding(NamedTuple):
    """A change of coordinates. Call it on points (..., d)."""

    kind: str  # "stretched", "whitened", "correlation" or "haversine"
    origin: Array  # (d,) a row, so that close points far from 0 keep their digits
    factors: Array  # (d,) if stretched, (d, d) if whitened

    def __call__(self, points: Array) -> Array:
        points = dense(points)  # Queries may be sparse, and come a block at a time.
        xp = namespace(points)
        points = xp.astype(points, self.origin.dtype, copy=False)
        if self.kind == "stretched":
            return (points - self.origin) * self.factors
        if self.kind == "whitened":
            return _multiply(points - self.origin, self.factors)
        if self.kind == "correlation":
            points = points - points[..., :1]  # so that a constant row becomes exactly 0
            return points - folded_sum(points * (1 / points.shape[-1]))[..., None]
        latitude, longitude = xp.unstack(points, axis=-1)
        ring = xp.cos(latitude)
        return xp.stack(
            [ring * xp.cos(longitude), ring * xp.sin(longitude), xp.sin(latitude)], axis=-1
        )

    def with_origin_in(self, rows: Array) -> "Embedding":
        """Return this embedding with the first of `rows` as its origin."""
        first = detach(rows[(0,) * (rows.ndim - 1) + (slice(None),)])
        return self._replace(origin=copy_of(place_of(rows).asarray(first, self.factors.dtype)))


def read_embedding(
    name: str, p: float, parameters: dict[str, Any], rows: Array, columns: Sequence[str] = ()
) -> Embedding | None:
    """Check `metric_params`, and return the change of coordinates that the metric needs, if any.

    `columns` has the names of a frame's columns, by which labelled parameters are matched.
    """
    accepted = (
        ("w",) if name in (*_POWER_OF_WEIGHTED, "minkowski") else _OWN_PARAMETERS.get(name, ())
    )
    needs_one = name in _OWN_PARAMETERS
    if parameters.keys() - set(accepted) or (needs_one and len(parameters) != 1):
        takes = " or ".join(map(repr, accepted)) or "nothing"
        raise ValueError(
            f"For metric={name!r}, metric_params takes {takes}; got {list(parameters)}."
        )
    if not parameters and name not in ("correlation", "haversine"):
        return None
    if isinstance(rows, SparseTable):
        raise ValueError(
            f"Metric {name!r} not valid for sparse input here: with metric_params "
            f"{list(parameters)} it changes every row. Pass dense rows."
        )
    place = place_of(rows)
    n_features = rows.shape[-1]
    kind, factors = name, np.zeros(0)
    if name == "haversine" and n_features != 2:
        raise ValueError(
            f"Haversine distance only valid in 2 dimensions, and X has {n_features}. Pass the "
            "latitude and the longitude, in radians."
        )
    for key, argument in parameters.items():
        kind = "whitened" if name == "mahalanobis" else "stretched"
        shape = (n_features, n_features) if kind == "whitened" else (n_features,)
        values = _read_parameter(key, _in_column_order(columns, argument), shape)
        if kind == "whitened":
            factors = _whitening_matrix(key, values)
        else:
            factors = _stretches(key, values, _POWER_OF_WEIGHTED.get(name, p))
    factors = copy_of(place.asarray(factors, place.widest_float))
    return Embedding(kind, None, factors).with_origin_in(rows)


def split_power(metric_params: Any, p: Any) -> tuple[dict[str, Any], Any]:
    """Return `metric_params` without "p", and the power. scikit-learn takes it in either place."""
    if metric_params is not None and not isinstance(metric_params, Mapping):
        raise bad_parameter("metric_params", metric_params, "None or a dict")
    others = {key: value for key, value in (metric_params or {}).items() if value is not None}
    if "p" in others and others["p"] != p and p not in (2, None):
        raise ValueError(f"p={p}, but metric_params has p={others['p']}. Pass only one of them.")
    return others, others.pop("p", p)


def _multiply(points: Array, matrix: Array) -> Array:
    """Return `points @ matrix` without BLAS, whose rounding would depend on the other rows."""
    place = place_of(points)
    rows = place.xp.reshape(points, (-1, points.shape[-1]))
    step = _VALUES_IN_CACHE // rows.shape[1] if place.is_host else rows.shape[0]
    blocks = [
        sum(rows[span, j : j + 1] * matrix[j, :] for j in range(matrix.shape[0]))
        for span in spans(rows.shape[0], step)
    ]
    return place.xp.reshape(place.xp.concat([rows[:0, :], *blocks]), points.shape)


def _in_column_order(columns: Sequence[str], argument: Any) -> Any:
    """Reorder each axis of a series or frame whose labels are the names of the columns."""
    if not (is_pandas_like_series(argument) or is_pandas_like_dataframe(argument)):
        return argument
    for axis, labels in enumerate(argument.axes):
        names = list(map(name_text, labels))
        if sorted(names) == sorted(columns):
            positions = {name: position for position, name in enumerate(names)}
            argument = argument.take([positions[name] for name in columns], axis=axis)
    return argument


def _read_parameter(key: str, argument: Any, shape: tuple[int, ...]) -> np.ndarray:
    name = f"metric_params[{key!r}]"
    values = HOST.asarray(detach(as_numbers(name, argument)), np.float64)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, to suit X; got {values.shape}.")
    require_finite(name, values)
    return values


def _stretches(key: str, values: np.ndarray, power: float) -> np.ndarray:
    """Return each column's factor, from the weights "w" or the variances "V"."""
    if (values < 0).any() or (key == "V" and not values.all()):
        least = "at least 0" if key == "w" else "above 0"
        raise ValueError(f"Every value of metric_params[{key!r}] must be {least}.")
    return values**-0.5 if key == "V" else np.where(values > 0, values ** (1 / power), 0.0)


def _whitening_matrix(key: str, matrix: np.ndarray) -> np.ndarray:
    """Return F with F F' = VI, from "VI" itself or from its inverse "V".

    The matrix is first scaled to a unit diagonal, so that the columns' units cost no digits.
    """
    units = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1.0))
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / units / units[:, None])
    noise = len(matrix) * np.finfo(float).eps * np.abs(values).max()
    if values[0] < -noise or (key == "V" and values[0] <= noise):
        raise ValueError(
            f"metric_params[{key!r}] is not positive definite. Drop collinear columns, or pass a "
            "pseudo-inverse of the covariance as 'VI'."
        )
    if key == "V":
        return vectors / np.sqrt(values) / units[:, None]
    return vectors * np.sqrt(np.maximum(values, 0)) * units[:, None]
