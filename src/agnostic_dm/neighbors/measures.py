"""From the user's `metric`, `p` and tables to a metric and the points that it compares."""

import math
from typing import Any

from .._arrays import Array, namespace, place_of, to_numpy
from .._data.arrays import require_finite
from .._data.learning import Reading, learn_table
from .._data.schema import APART, NOMINAL, Schema
from .._engines.contract.neighbors import direct_metrics as direct
from .._engines.contract.neighbors.metric import Metric
from .._engines.contract.neighbors.product_metrics import Cosine, Euclidean, InnerProduct
from .._runtime.parameters import bad_parameter, check_choice, is_real
from .._runtime.threads import spans

_PLAIN: dict[str, Metric] = {
    "euclidean": Euclidean(),
    "sqeuclidean": Euclidean(squared=True),
    "cosine": Cosine(),
    "inner_product": InnerProduct(),
    "manhattan": direct.Manhattan(),
    "chebyshev": direct.Chebyshev(),
    "precomputed": direct.Precomputed(),
}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_TAKE_CATEGORIES = ("gower", "hamming")
_NORMS = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
# Gower's term for a value far outside the range stays finite, even in float32.
_NO_CAP = 2.0**100
_VALUES_AT_A_TIME = 2**20


def metric_name(metric: Any, p: Any) -> str:
    """Checked, and with one name for each metric."""
    check_choice("metric", metric, [*_PLAIN, "minkowski", "hamming", "gower", *_ALIASES])
    if not (is_real(p) and p > 0):
        raise bad_parameter("p", p, "a number above 0, or infinity")
    name = _ALIASES.get(metric, metric)
    if name == "minkowski":
        return _NORMS.get(p, name)
    if p != 2 and _NORMS.get(p) != name:
        raise ValueError(f'p={p} has no meaning with metric={metric!r}. Pass metric="minkowski".')
    return str(name)


def learn_rows(name: str, X: Any) -> tuple[Array, Schema]:
    rows, schema = learn_table(X, metric_reading(name, "from_dtype"))
    check_columns(name, schema)
    return rows, schema


def metric_reading(name: str, categorical_features: Any) -> Reading:
    return Reading(categorical_features, unseen=APART, prefers_numbers=name not in _TAKE_CATEGORIES)


def check_columns(name: str, schema: Schema) -> None:
    for column in () if name in _TAKE_CATEGORIES else schema.columns:
        if column.categories or column.time:
            raise ValueError(
                f"Column {column.name!r} holds {column.time or 'levels'}, which metric={name!r} "
                'cannot compare. Pass metric="gower", or turn the column into numbers.'
            )


def check_values(argument: str, name: str, points: Array, schema: Schema | None) -> None:
    if name != "gower" and schema is not None and schema.named and points.ndim == 2:
        counts = to_numpy(namespace(points).count_nonzero(points != points, axis=0))
        if counts.any():
            raise ValueError(
                f"{argument} contains NaN or null in column {schema.names[counts.argmax()]!r}. "
                'Fill those values, drop the rows, or pass metric="gower".'
            )
    require_finite(argument, points, allow_nan=name == "gower")
    if name == "precomputed" and 0 not in points.shape and float(namespace(points).min(points)) < 0:
        raise ValueError(f"Negative values in data: {argument} must hold distances of at least 0.")


def make_metric(name: str, p: float, rows: Array, schema: Schema | None) -> Metric:
    """Gower's ranges are those of `rows`."""
    if name in _PLAIN:
        return _PLAIN[name]
    if name == "minkowski":
        return direct.Minkowski(float(p))
    if name == "hamming":
        return direct.Hamming(rows.shape[-1])
    return gower_of(rows, schema or Schema.of_numbers(rows.shape[1]))


def gower_of(rows: Array, schema: Schema) -> direct.Gower:
    place = place_of(rows)
    xp = place.xp
    low, high = xp.unstack(column_ends(rows))
    is_nominal = place.asarray([column.kind == NOMINAL for column in schema.columns])
    ranges = xp.where(is_nominal, 1.0, xp.where(high > low, high - low, xp.inf))
    return direct.Gower(ranges, xp.where(is_nominal, 1.0, xp.full_like(ranges, _NO_CAP)))


def column_ends(rows: Array) -> Array:
    """(2, features): the least and the greatest values; NaN for a column that has none."""
    place = place_of(rows)
    xp = place.xp
    high, low = (place.full(rows.shape[1], end, place.widest_float) for end in (-xp.inf, xp.inf))
    for span in spans(rows.shape[0], _VALUES_AT_A_TIME // rows.shape[1]):
        block = place.asarray(rows[span, :], place.widest_float)
        high = xp.maximum(high, xp.max(xp.where(xp.isnan(block), -xp.inf, block), axis=0))
        low = xp.minimum(low, xp.min(xp.where(xp.isnan(block), xp.inf, block), axis=0))
    return xp.where(low <= high, xp.stack([low, high]), xp.nan)


def searchable(name: str, rows: Array) -> Array:
    """What the search takes as rows: for precomputed distances, the columns' positions."""
    if name == "precomputed":
        return place_of(rows).arange(rows.shape[-1])[:, None]
    return rows
