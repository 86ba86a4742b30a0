"""The mean prediction when one input, or two, is set to each value of a grid."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ..._arrays import Array, is_array, to_numpy
from ..._report import Report
from ..._tables.schema import QUANTITATIVE, Column
from ..._tables.values import DURATIONS, NANOSECONDS

MOST_GRID_POINTS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(Report):
    """The prediction, averaged over the rows, at each point of a grid.

    Attributes
    ----------
    features : tuple of str
    grid : tuple of NumPy arrays
        Each feature's numbers, levels or times.
    average : array
        With an axis for each feature, and a last one for classes or several targets.
    outputs : tuple of str
        The names along that last axis; empty without it.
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


def default_grid(column: Column, values: np.ndarray, resolution: int) -> np.ndarray:
    """Every level or distinct value, or even steps between the 5% and the 95% point."""
    if column.kind != QUANTITATIVE and column.levels:
        return np.arange(float(len(column.levels)))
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
            encoded = np.array([column.levels.index(level) for level in values], np.float64)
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
        return np.array(column.levels, object)[encoded.astype(np.int64)]
    if column.time:
        unit = column.unit.replace("day", "D")
        return encoded.astype(np.int64).astype(f"{_time_kind(column)}[{unit}]")
    return encoded


def _time_kind(column: Column) -> str:
    return "m8" if column.time == DURATIONS else "M8"
