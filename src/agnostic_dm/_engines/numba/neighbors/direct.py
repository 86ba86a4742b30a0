"""The search under a metric that no matrix product bounds, so that every pair gets its key.

A *key* is the number that ranks a row. Rows are stored by feature in *panels*, so that vector lanes
hold different rows, and each key is still added up in the order of its features.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...contract.neighbor_metrics import (
    Chebyshev,
    Gower,
    Hamming,
    Manhattan,
    Metric,
    Scaling,
    scaled,
    term_weight,
)
from ...contract.neighbor_primitives import Goal, Neighbors, no_neighbors
from ..compiler import inlined, kernel
from ..intrinsics import LANES, lanes_at_most
from .heaps import in_order, offer

_MANHATTAN, _CHEBYSHEV, _HAMMING, _GOWER = range(4)
KINDS = {Manhattan: _MANHATTAN, Chebyshev: _CHEBYSHEV, Hamming: _HAMMING, Gower: _GOWER}
# A key takes in this many features while it is in a register. Zeros fill the last group.
_GROUP = 4
_PANEL_ROWS = 256
_LARGEST = float(np.finfo(np.float64).max)


class ByKeys:
    """The nearest rows so far of some queries, kept in heaps."""

    def __init__(self, queries: np.ndarray, scaling: Scaling, goal: Goal) -> None:
        self.metric = _describe(goal.metric)
        self.scale = scaling.scale
        self.queries = _padded(queries, scaling.scale)
        self.heaps = no_neighbors(queries, scaling, goal)

    def admit(self, rows: np.ndarray, first_index: int) -> None:
        row_side = (_panels(rows, self.scale), rows.shape[1], first_index)
        _admit(self.metric, self.queries, row_side, self.heaps, np.empty(_PANEL_ROWS + LANES))

    def finish(self) -> tuple[Neighbors, np.ndarray]:
        return in_order(self.heaps)


def tile(metric: Any, queries: np.ndarray, rows: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return the (members, n, m) keys of all pairs of a query and a row."""
    panels = _panels(rows, scale)
    keys = np.empty((*queries.shape[:2], panels.shape[1], _PANEL_ROWS))
    _fill(_describe(metric), _padded(queries, scale), panels, rows.shape[1], keys)
    return keys.reshape(*queries.shape[:2], -1)[:, :, : rows.shape[1]]


def _describe(metric: Metric) -> tuple[int, np.ndarray, float, np.ndarray]:
    """Return the metric's kind, with Gower's arrays, term weight and scratch for counts."""
    arrays = [metric.ranges, metric.caps, metric.factors] if isinstance(metric, Gower) else [[]] * 3
    limits = np.array(arrays, np.float64)
    return KINDS[type(metric)], limits, term_weight(limits.shape[1]), np.empty(_PANEL_ROWS)


def _padded(points: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Scale the points, and pad their features with zeros to whole groups."""
    padded = np.zeros((*points.shape[:2], points.shape[2] + -points.shape[2] % _GROUP))
    padded[:, :, : points.shape[2]] = scaled(points, scale)
    return padded


def _panels(rows: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Scale the rows, and lay them out as (members, panels, features, rows of a panel)."""
    n_members, n_rows, n_features = rows.shape
    shape = (-(-n_rows // _PANEL_ROWS), n_features + -n_features % _GROUP, min(n_rows, _PANEL_ROWS))
    panels = np.zeros((n_members, *shape))
    for panel, start in enumerate(range(0, n_rows, _PANEL_ROWS)):
        part = rows[:, start : start + _PANEL_ROWS].mT
        np.multiply(part, scale, out=panels[:, panel, :n_features, : part.shape[2]])
    return panels


@kernel
def _fill(metric: Any, queries: Any, panels: Any, n_rows: int, keys: Any) -> None:
    for member in range(len(queries)):
        for panel in range(panels.shape[1]):
            width = min(_PANEL_ROWS, n_rows - panel * _PANEL_ROWS)
            for i in range(queries.shape[1]):
                found = keys[member, i, panel, :width]
                _keys(metric, queries[member, i], panels[member, panel], found)


@kernel
def _admit(metric: Any, queries: Any, row_side: Any, heaps: Any, found: Any) -> None:
    """Compute each panel's keys, and offer each query's heap those that are low enough."""
    panels, n_rows, first_index = row_side
    for member in range(len(queries)):
        for panel in range(panels.shape[1]):
            first = panel * _PANEL_ROWS
            width = min(_PANEL_ROWS, n_rows - first)
            for i in range(queries.shape[1]):
                _keys(metric, queries[member, i], panels[member, panel], found[:width])
                keys, indices = heaps.keys[member, i], heaps.indices[member, i]
                for start in range(0, width, LANES):
                    passed = lanes_at_most(found, start, keys[0])
                    while passed:
                        row = start + trailing_zeros(passed)
                        passed &= passed - 1
                        if row < width:
                            offer(keys, indices, found[row], first_index + first + row)


@inlined
def _keys(metric: Any, query: Any, panel: Any, keys: Any) -> None:
    """Fill in the keys of one query against the rows of one panel."""
    kind, limits, weight, counts = metric
    for row in range(len(keys)):
        keys[row] = 0.0
    if kind == _MANHATTAN:
        _add_up(_add_gap, query, panel, keys)
    elif kind == _CHEBYSHEV:
        _add_up(_widest_gap, query, panel, keys)
    elif kind == _HAMMING:
        _add_up(_count_gap, query, panel, keys)
    else:
        _gower(limits, weight, query, panel, keys, counts)


@inlined
def _add_gap(key: float, gap: float) -> float:
    return key + gap


@inlined
def _widest_gap(key: float, gap: float) -> float:
    return gap if gap > key else key


@inlined
def _count_gap(key: float, gap: float) -> float:
    return key + (1.0 if gap > 0 else 0.0)


@inlined
def _add_up(take_in: Any, query: Any, panel: Any, keys: Any) -> None:
    """Fold each feature's absolute difference into the keys, with the function `take_in`."""
    for first in range(0, len(query), _GROUP):
        values = query[first], query[first + 1], query[first + 2], query[first + 3]
        group = panel[first:]
        for row in range(len(keys)):
            key = keys[row]
            for feature in range(_GROUP):
                key = take_in(key, abs(values[feature] - group[feature, row]))
            keys[row] = key


@inlined
def _gower(limits: Any, weight: float, query: Any, panel: Any, keys: Any, counts: Any) -> None:
    for row in range(len(keys)):
        counts[row] = 0.0
    for feature in range(limits.shape[1]):
        spread, cap, factor = limits[0, feature], limits[1, feature], limits[2, feature]
        value = query[feature] * factor
        for row in range(len(keys)):
            gap = abs(value - panel[feature, row] * factor)
            keys[row] += min(gap / spread, cap) * weight if gap == gap else 0.0
            counts[row] += weight if gap == gap else 0.0
    for row in range(len(keys)):
        keys[row] = min(keys[row] / counts[row], _LARGEST) if counts[row] > 0 else 1.0
