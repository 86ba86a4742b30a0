"""Reading and checking a search's arguments: the metric, and the points that it compares."""

import math
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric

from ..._arrays import HOST, Array, detach, float_dtype, is_array, namespace, place_of, refuse_dask
from ..._arrays.sparse import SparseTable
from ..._data.arrays import (
    as_numbers,
    as_sparse,
    check_matrix_shape,
    missing_by_column,
    require_finite,
)
from ..._data.frames import as_table
from ..._data.learning import Reading, learn_table
from ..._data.schema import APART, NOMINAL, Schema
from ..._engines.contract import neighbor_metrics as metrics
from ..._engines.contract.neighbor_metrics import Metric
from ..._engines.contract.neighbor_products import Cosine, Euclidean, GreatCircle, InnerProduct
from ..._runtime.parameters import bad_parameter, check_choice, is_real
from ..._runtime.threads import spans
from .embeddings import read_embedding, split_power

# The metrics that take no parameter and read nothing from the rows.
_METRICS: dict[str, Metric] = {
    "euclidean": Euclidean(),
    "sqeuclidean": Euclidean(squared=True),
    "cosine": Cosine(),
    "inner_product": InnerProduct(),
    "manhattan": metrics.Manhattan(),
    "chebyshev": metrics.Chebyshev(),
    "precomputed": metrics.Precomputed(),
    "nan_euclidean": metrics.NanEuclidean(),
    "canberra": metrics.Canberra(),
    "braycurtis": metrics.BrayCurtis(),
    **{name: metrics.Overlap(name) for name in metrics.OVERLAPS},
    # These four apply after a change of coordinates, which `read_embedding` makes.
    "seuclidean": Euclidean(),
    "mahalanobis": Euclidean(),
    "correlation": Cosine(),
    "haversine": GreatCircle(),
}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
TAKE_NAN = ("gower", "nan_euclidean")
_TAKE_CATEGORIES = ("gower", "hamming")
_NORMS = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
_VALUES_AT_A_TIME = 2**20


def read_points(
    X: Any, Y: Any, metric: Any, p: Any, metric_params: Any
) -> tuple[Metric, Array, Array, Any]:
    """Return the metric, the queries, the rows, and the dtype of the distances.

    Without `Y`, and for precomputed distances, the rows are the queries.
    """
    parameters, p = split_power(metric_params, p)
    name = metric_name(metric, p)
    schema = None
    if name != "precomputed":
        X, Y, schema = _read_tables(name, X, Y)
    X = _as_points("X", X, allow_no_rows=Y is not None)
    refuse_dask("Y", Y)
    if Y is not None and is_array(Y) and place_of(Y) != place_of(X):
        raise ValueError(f"X is on {place_of(X)} but Y is on {place_of(Y)}. Move one to the other.")
    rows = X if Y is None else _as_points("Y", Y)
    if isinstance(rows, SparseTable) or isinstance(X, SparseTable):
        if not (place_of(X) == HOST and X.ndim == rows.ndim == 2):
            raise ValueError("Beside a sparse table, the other must be sparse or 2-D NumPy.")
    else:
        rows = place_of(X).asarray(rows)
    _check_shapes(name, X, rows, has_Y=Y is not None)
    check_values("X", name, detach(X), schema)
    if Y is not None and name != "precomputed":
        check_values("Y", name, detach(rows), schema)
    rows = X if name == "precomputed" else rows
    dtype = float_dtype(X, rows)
    columns = schema.names if schema is not None and schema.named else ()
    if embedding := read_embedding(name, p, parameters, rows, columns):
        X, rows = (embedding(X),) * 2 if Y is None else (embedding(X), embedding(rows))
    return make_metric(name, p, rows, schema), X, rows, dtype


def metric_name(metric: Any, p: Any) -> str:
    """Check `metric` and `p`, and return the metric's one name, whatever alias was used."""
    if isinstance(metric, DistanceMetric):
        metric = _name_of_sklearn_metric(metric)
    check_choice("metric", metric, [*_METRICS, "minkowski", "hamming", "gower", *_ALIASES])
    if not (is_real(p) and p > 0):
        raise bad_parameter("p", p, "a number above 0, or infinity")
    name = _ALIASES.get(metric, metric)
    if name == "minkowski":
        return _NORMS.get(p, name)
    if p != 2 and _NORMS.get(p) != name:
        raise ValueError(f'p={p} has no meaning with metric={metric!r}. Pass metric="minkowski".')
    return str(name)


def make_metric(name: str, p: float, rows: Array, schema: Schema | None) -> Metric:
    """Return the metric of this name. Gower's distance takes its ranges from `rows`."""
    if name in _METRICS:
        return _METRICS[name]
    if name == "minkowski":
        return metrics.Minkowski(float(p))
    if name == "hamming":
        return metrics.Hamming(rows.shape[-1])
    return gower_of(rows, schema or Schema.of_numbers(rows.shape[1]))


def gower_of(rows: Array, schema: Schema) -> metrics.Gower:
    """Return Gower's distance with the ranges of the columns of `rows` (m, d)."""
    place = place_of(rows)
    xp = place.xp
    low, high = xp.unstack(column_ends(rows))
    is_nominal = place.asarray([column.kind == NOMINAL for column in schema.columns])
    # A smaller value is lost in the rounding of the largest float, so no gap to it overflows.
    limits = xp.finfo(low.dtype)
    is_huge = xp.maximum(-low, high) > float(limits.max) * float(limits.eps) / 8
    factors = xp.where(is_huge, 0.5, xp.ones_like(low))
    ranges = xp.where(high > low, high * factors - low * factors, xp.inf)
    caps = xp.where(is_nominal, 1.0, xp.full_like(ranges, xp.inf))
    return metrics.Gower(xp.where(is_nominal, 1.0, ranges), caps, factors)


def column_ends(rows: Array) -> Array:
    """Return each column's least and greatest value (2, d), or NaN if it has no value."""
    place = place_of(rows)
    xp = place.xp
    high, low = (place.full(rows.shape[1], end, place.widest_float) for end in (-xp.inf, xp.inf))
    for span in spans(rows.shape[0], _VALUES_AT_A_TIME // rows.shape[1]):
        block = place.asarray(rows[span, :], place.widest_float)
        high = xp.maximum(high, xp.max(xp.where(xp.isnan(block), -xp.inf, block), axis=0))
        low = xp.minimum(low, xp.min(xp.where(xp.isnan(block), xp.inf, block), axis=0))
    return xp.where(low <= high, xp.stack([low, high]), xp.nan)


def rows_to_search(name: str, rows: Array) -> Array:
    """Return the rows, or for precomputed distances the position (m, 1) of each one's column."""
    if name == "precomputed":
        return place_of(rows).arange(rows.shape[-1])[:, None]
    return rows


def metric_reading(name: str, categorical_features: Any = "from_dtype") -> Reading:
    """Return the options with which a table's columns become numbers under this metric."""
    return Reading(categorical_features, unseen=APART, prefers_numbers=name not in _TAKE_CATEGORIES)


def check_columns(name: str, schema: Schema) -> None:
    """Raise if a column holds categories or times, and the metric compares only numbers."""
    for column in schema.columns:
        if name not in _TAKE_CATEGORIES and (column.categories or column.time):
            raise ValueError(
                f"Column {column.name!r} holds {column.time or 'levels'}, which metric={name!r} "
                'cannot compare. Pass metric="gower", or turn the column into numbers.'
            )


def check_values(argument: str, name: str, points: Array, schema: Schema | None) -> None:
    """Raise if the points hold a value that the metric `name` cannot take."""
    if name not in TAKE_NAN and schema is not None and schema.named and points.ndim == 2:
        counts = missing_by_column(points)
        if counts.any():
            raise ValueError(
                f"{argument} contains NaN or null in column {schema.names[counts.argmax()]!r}. "
                'Fill those values, drop the rows, or pass metric="gower".'
            )
    require_finite(argument, points, allow_nan=name in TAKE_NAN)
    points = points.matrix.data if isinstance(points, SparseTable) else points
    if name == "precomputed" and 0 not in points.shape and float(namespace(points).min(points)) < 0:
        raise ValueError(f"Negative values in data: {argument} must hold distances of at least 0.")


def _name_of_sklearn_metric(metric: DistanceMetric) -> str:
    name = type(metric).__name__.partition("Distance")[0].lower()
    if name in ("minkowski", "seuclidean", "mahalanobis"):
        raise ValueError(
            f"This DistanceMetric hides its parameters. Pass metric={name!r}, with metric_params."
        )
    return name


def _read_tables(name: str, X: Any, Y: Any) -> tuple[Any, Any, Schema | None]:
    """Turn `X` and `Y` into numbers if they are frames. `Y` sets the schema, if it is one."""
    if table := as_table("Y", Y):
        Y, schema = learn_table(table, metric_reading(name))
        check_columns(name, schema)
        if table := schema.table_of(X):
            return schema.encode_frame(table), Y, schema
        X = _as_points("X", X, allow_no_rows=True)
        return schema.encode_array(X) if X.shape[1:] == Y.shape[1:] else X, Y, schema
    if not (table := as_table("X", X)):
        return X, Y, None
    if Y is not None and not table.n_rows:
        return np.empty((0, len(table.names))), Y, None
    X, schema = learn_table(table, metric_reading(name))
    check_columns(name, schema)
    if Y is not None and any(column.categories or column.time for column in schema.columns):
        raise ValueError("X has levels or times, so Y must be a frame too.")
    return X, Y, schema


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


def _as_points(name: str, value: Any, *, allow_no_rows: bool = False) -> Array:
    points = as_sparse(name, value) if issparse(value) else as_numbers(name, value)
    check_matrix_shape(name, tuple(points.shape[-2:]), allow_no_rows=allow_no_rows)
    return points
