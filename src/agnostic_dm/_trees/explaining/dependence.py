"""Partial dependence: the mean prediction when one input, or two, is set to each grid value."""

import math
from collections.abc import Sized
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from ..._arrays import Array, require_memory, to_numpy
from ..._data.frames import read_list
from ..._data.learning import column_positions
from ..._data.matching import label_positions, positions_among
from ..._data.schema import QUANTITATIVE, REFUSED, Column, Schema
from ..._data.values import DURATIONS, ZONED_DATES, Labels, Times, Values, as_numpy, read_objects
from ..._model.report import Report
from ..._model.rows import RowCost, Run, row_blocks
from ..._runtime.parameters import bad_parameter, check_flag, check_integer
from ..._runtime.progress import progress
from ..fitted.model import FittedTrees
from ..fitted.predicting import predict_values
from ..reading.conditions import printable

MOST_GRID_POINTS = 10_000
# A column has a long tail if its range is over this many times that of its grid.
_LONG_TAIL = 3


class Axes(NamedTuple):
    """What the axes of the averages mean, in the model's own coding. Plots are drawn from it."""

    inputs: tuple[tuple[Column, np.ndarray], ...]  # each feature's column, and its encoded grid
    classes: Array | None
    warnings: tuple[str, ...] = ()  # of default grids that leave out most of a column's range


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
    individual : array of shape (n_samples, ...), or None
        If it was asked for, each row's own predictions, shaped like `average`.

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
    _axes: Axes
    individual: Array = None

    def _columns(self) -> dict[str, Any]:
        points = list(zip(*product(*self.grid), strict=True))
        values = to_numpy(self.average).reshape(len(points[0]), -1).T
        headings = [f"mean prediction {name}".strip() for name in self.outputs or [""]]
        return dict(zip([*self.features, *headings], [*points, *values], strict=True))

    def _notes(self) -> list[str]:
        has_zone = any(column.time == ZONED_DATES for column, _ in self._axes.inputs)
        return ["Dates are in UTC."] * has_zone + list(self._axes.warnings)


def encoded_axes(result: PartialDependence) -> Axes:
    return result._axes


def output_position(result: PartialDependence, target: Any) -> int:
    """Return the position of a label or target along the last axis, or -1 if it is not there."""
    classes = encoded_axes(result).classes
    position = -1 if classes is None else label_positions(classes, [target])[0]
    return position if position >= 0 else positions_among(result.outputs, [str(target)])[0]


def partial_dependence(
    model: FittedTrees, X: Any, features: Any, grid: Any, resolution: int, individual: Any, run: Run
) -> PartialDependence:
    rows = model.read_rows(X, allow_none=False)
    chosen = column_positions("features", features, model.schema.names)
    if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
        raise bad_parameter("features", features, "one column, or two different ones")
    columns = [model.schema.columns[feature] for feature in chosen]
    resolution = check_integer("resolution", resolution, 2)
    warnings: tuple[str, ...] = ()
    if grid is None:
        values = [to_numpy(rows[:, feature]) for feature in chosen]
        grids = [default_grid(*pair, resolution) for pair in zip(columns, values, strict=True)]
        warnings = tuple(filter(None, map(_left_out, columns, values, grids)))
    elif len(chosen) == 2 and not (isinstance(grid, Sized) and len(grid) == 2):
        raise bad_parameter("grid", grid, "a list of values for each of the two features")
    else:
        lists = cast(Any, grid) if len(chosen) == 2 else [grid]
        grids = list(map(partial(encode_grid, model.schema), columns, lists))
    if (n_points := math.prod(map(len, grids))) > MOST_GRID_POINTS:
        raise ValueError(
            f"The grid has {n_points} points; the limit is {MOST_GRID_POINTS}. Pass fewer."
        )

    curves = (
        _room_for_curves(model, rows, n_points) if check_flag("individual", individual) else None
    )
    average = _mean_over_rows(model, rows, chosen, list(product(*grids)), curves, run)
    outputs = model.output_names
    shape = (*map(len, grids), len(outputs)) if outputs else tuple(map(len, grids))
    return PartialDependence(
        features=tuple(column.name for column in columns),
        grid=tuple(map(decode_grid, columns, grids)),
        average=model.place.xp.reshape(average, shape),
        outputs=outputs,
        _axes=Axes(tuple(zip(columns, grids, strict=True)), model.classes, warnings),
        individual=None if curves is None else model.place.xp.reshape(curves, (-1, *shape)),
    )


def _room_for_curves(model: FittedTrees, rows: Array, n_points: int) -> Array:
    """Allocate (rows, points, outputs) for the rows' own predictions, if that fits."""
    shape = rows.shape[0], n_points, model.n_predicted
    require_memory(model.place, 8 * math.prod(shape), f"{shape[0]:,} curves", "Pass fewer rows")
    return model.place.zeros(shape, model.value_dtype(rows))


def _mean_over_rows(
    model: FittedTrees, rows: Array, features: list[int], points: list[Any], curves: Array, run: Run
) -> Array:
    """Return the (points, outputs) mean predictions. Any `curves` are filled with each row's."""
    place = model.place
    xp = place.xp
    n_outputs = model.n_predicted
    total = place.zeros((len(points), n_outputs), place.widest_float)
    with progress(run.verbose, "Predicting", rows.shape[0] * len(points), "rows"):
        for span in row_blocks(rows, RowCost(32 * n_outputs, 32 * rows.shape[1])):
            block = xp.astype(rows[span, :], place.widest_float)  # a copy, to write to
            for index, point in enumerate(points):
                for feature, value in zip(features, point, strict=True):
                    block[:, feature] = float(value)
                predicted = predict_values(model, block, Run(run.n_jobs))
                total[index, :] += xp.sum(predicted, axis=0)
                if curves is not None:
                    curves[span, index, :] = xp.astype(predicted, curves.dtype)
    return xp.astype(total / rows.shape[0], model.value_dtype(rows))


def default_grid(column: Column, values: np.ndarray, resolution: int) -> np.ndarray:
    """Return every level or distinct value, or else even steps from the 5% to the 95% quantile."""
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


def _left_out(column: Column, values: np.ndarray, grid: np.ndarray) -> str:
    """Return a warning if the grid covers little of the column's range, and otherwise no text.

    The effect of a column with a long tail may lie wholly beyond its middle 90%.
    """
    if column.kind != QUANTITATIVE or column.time:
        return ""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if high - low <= _LONG_TAIL * (float(grid[-1]) - float(grid[0])):
        return ""
    name = printable(column.name)
    return f"{name} runs from {low:.6g} to {high:.6g}; this is its middle 90%. grid= shows more."


def encode_grid(schema: Schema, column: Column, grid: Any) -> np.ndarray:
    """Encode the caller's grid as the model would a column. An unknown level is an error."""
    kind = column.time or ("numbers" if column.kind == QUANTITATIVE else "known levels")
    refusal = f"The grid for {column.name!r} must be a list of {kind}; got {grid!r}."
    try:
        values = read_list("It", grid)
        if column.time and not values.missing.all():
            values = _as_times(values, column)
        encoded = np.full(len(values.missing), np.nan)
        if not values.missing.all():
            encoded[~values.missing] = replace(schema, unseen=REFUSED).encode_column(column, values)
    except (TypeError, ValueError) as error:
        raise ValueError(refusal) from error
    if not len(encoded):
        raise ValueError(refusal)
    return encoded


def _as_times(values: Values, column: Column) -> Values:
    """Read a grid as times. It may spell dates in ISO form, and one without a zone is in UTC."""
    content = values.content
    if isinstance(content, Labels):
        spelt = np.array(as_numpy(content).tolist(), _time_kind(column))
        content = read_objects(values.name, list(spelt)).content
    if isinstance(content, Times) and DURATIONS not in (content.meaning, column.time):
        content = content._replace(meaning=str(column.time))
    return values._replace(content=content)


def decode_grid(column: Column, encoded: np.ndarray) -> np.ndarray:
    """Turn an encoded grid back into numbers, levels or times."""
    is_null = np.isnan(encoded)
    if column.kind != QUANTITATIVE:
        positions = np.where(is_null, -1, encoded).astype(np.int64)
        return np.array([*column.categories, None], object)[positions]
    if column.time:
        not_a_time = np.iinfo(np.int64).min
        ticks = np.where(is_null, not_a_time, encoded).astype(np.int64)
        return ticks.astype(f"{_time_kind(column)}[{column.unit.replace('day', 'D')}]")
    return encoded


def _time_kind(column: Column) -> str:
    return "m8" if column.time == DURATIONS else "M8"
