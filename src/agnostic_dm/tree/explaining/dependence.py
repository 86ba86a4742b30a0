"""The mean prediction when one input, or two, is set to each value of a grid."""

import math
from collections.abc import Sized
from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import numpy as np

from ..._arrays import Array, is_array, memory_limit_at, to_numpy
from ..._data.learning import column_position
from ..._data.schema import QUANTITATIVE, Column
from ..._data.values import DURATIONS, NANOSECONDS
from ..._model.report import Report
from ..._runtime.parameters import bad_parameter, check_integer
from ..._runtime.threads import spans
from ..fitted.model import FittedTrees
from ..fitted.predicting import predict_values

MOST_GRID_POINTS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(Report):
    """The prediction, averaged over the rows, at each point of a grid.

    Attributes
    ----------
    features : tuple of str
        The names of the one or two features.
    grid : tuple of NumPy arrays of shape (points,)
        Each feature's numbers, levels or times.
    average : array of shape (points,) or (points, points)
        An axis for each feature, and a further one for classes or several targets.
    outputs : tuple of str
        The names along that last axis; empty without it.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = adm.DecisionTreeClassifier(max_depth=2).fit(X, y)
    >>> dependence = tree.partial_dependence(X, 2, grid=[1.5, 5.0])
    >>> dependence.average.round(2).tolist()
    [[1.0, 0.0, 0.0], [0.0, 0.64, 0.36]]
    """

    features: tuple[str, ...]
    grid: tuple[np.ndarray, ...]
    average: Array
    outputs: tuple[str, ...]
    _axes: tuple[tuple[Column, np.ndarray], ...]  # each feature's column, and its encoded grid

    def _columns(self) -> dict[str, Any]:
        points = list(zip(*product(*self.grid), strict=True))
        values = to_numpy(self.average).reshape(len(points[0]), -1).T
        headings = [f"mean prediction {name}".strip() for name in self.outputs or [""]]
        return dict(zip([*self.features, *headings], [*points, *values], strict=True))


def encoded_axes(result: PartialDependence) -> tuple[tuple[Column, np.ndarray], ...]:
    return result._axes


def partial_dependence(
    model: FittedTrees, X: Any, features: Any, grid: Any, resolution: int, n_jobs: Any
) -> PartialDependence:
    rows = model.read_rows(X)
    is_list = np.iterable(features) and not isinstance(features, str)
    keys = list(features) if is_list else [features]
    chosen = [column_position("features", key, model.schema.names, named=True) for key in keys]
    if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
        raise bad_parameter("features", features, "one column, or two different ones")
    columns = [model.schema.columns[feature] for feature in chosen]
    resolution = check_integer("resolution", resolution, 2)
    if grid is None:
        values = (to_numpy(rows[:, feature]) for feature in chosen)
        grids = [default_grid(*pair, resolution) for pair in zip(columns, values, strict=True)]
    elif len(chosen) == 2 and not (isinstance(grid, Sized) and len(grid) == 2):
        raise bad_parameter("grid", grid, "a list of values for each of the two features")
    else:
        grids = list(map(encode_grid, columns, cast(Any, grid) if len(chosen) == 2 else [grid]))
    if (n_points := math.prod(map(len, grids))) > MOST_GRID_POINTS:
        raise ValueError(
            f"The grid has {n_points} points; the limit is {MOST_GRID_POINTS}. Pass fewer."
        )

    average = _mean_over_rows(model, rows, chosen, list(product(*grids)), n_jobs)
    outputs = model.output_names
    shape = (*map(len, grids), len(outputs)) if outputs else tuple(map(len, grids))
    return PartialDependence(
        features=tuple(column.name for column in columns),
        grid=tuple(map(decode_grid, columns, grids)),
        average=model.place.xp.reshape(average, shape),
        outputs=outputs,
        _axes=tuple(zip(columns, grids, strict=True)),
    )


def _mean_over_rows(
    model: FittedTrees, rows: Array, features: list[int], points: list[Any], n_jobs: Any
) -> Array:
    """(points, outputs)"""
    place = model.place
    xp = place.xp
    total = 0.0
    for span in spans(rows.shape[0], memory_limit_at(place) // (32 * rows.shape[1])):
        block = xp.astype(rows[span, :], place.widest_float)  # a copy, to write to
        sums = []
        for point in points:
            for feature, value in zip(features, point, strict=True):
                block[:, feature] = float(value)
            sums.append(xp.sum(predict_values(model, block, n_jobs), axis=0))
        total = total + xp.stack(sums)
    return xp.astype(total / rows.shape[0], model.value_dtype(rows))


def default_grid(column: Column, values: np.ndarray, resolution: int) -> np.ndarray:
    """Every category or distinct value, or even steps between the 5% and the 95% point."""
    if column.kind != QUANTITATIVE and column.categories:
        return np.arange(float(len(column.categories)))
    present = values[values == values].astype(np.float64)
    if not len(present):
        raise ValueError(f"Column {column.name!r} has no values in X. Pass a grid, or other rows.")
    if len(distinct := np.unique(present)) <= resolution:
        return distinct
    low, high = np.quantile(present, [0.05, 0.95])
    if low == high:
        low, high = distinct[0], distinct[-1]
    steps = np.linspace(low, high, resolution)
    return np.unique(steps.round()) if column.time else steps


def encode_grid(column: Column, given: Any) -> np.ndarray:
    values = to_numpy(given) if is_array(given) else given
    try:
        if column.kind != QUANTITATIVE:
            encoded = np.array(list(map(column.categories.index, values)), np.float64)
        elif column.time:
            nanoseconds = np.array(values, f"{_time_kind(column)}[ns]").astype(np.int64)
            encoded = (nanoseconds // NANOSECONDS[column.unit]).astype(np.float64)
        else:
            encoded = np.array(values, np.float64)
    except (TypeError, ValueError):
        encoded = np.zeros(0)
    if encoded.ndim != 1 or not len(encoded) or np.isinf(encoded).any():
        kind = column.time or ("numbers" if column.kind == QUANTITATIVE else "known levels")
        raise ValueError(f"The grid for {column.name!r} must be a list of {kind}; got {given!r}.")
    return encoded


def decode_grid(column: Column, encoded: np.ndarray) -> np.ndarray:
    if column.kind != QUANTITATIVE:
        return np.array(column.categories, object)[encoded.astype(np.int64)]
    if column.time:
        unit = column.unit.replace("day", "D")
        return encoded.astype(np.int64).astype(f"{_time_kind(column)}[{unit}]")
    return encoded


def _time_kind(column: Column) -> str:
    return "m8" if column.time == DURATIONS else "M8"
