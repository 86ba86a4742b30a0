"""The neighbour primitives on host memory. The portable engine defines keys and bounds."""

from typing import Any

import numpy as np

from ...portable import neighbors as portable
from ...portable.neighbors.direct_metrics import DirectMetric
from ...portable.neighbors.metric import Frame
from ...portable.neighbors.nearest import Goal
from ...portable.neighbors.product_metrics import ProductMetric
from . import direct
from .products import TILE_ROWS, ByBounds

_BLOCK_BYTES = 2**20


def block_rows(n_features: int, goal: Goal) -> int:
    """Rows to admit at a time: whole tiles, and enough of them to outweigh the Python call."""
    tile_bytes = TILE_ROWS * n_features * np.dtype(goal.bound_dtype).itemsize
    return TILE_ROWS * min(max(1, _BLOCK_BYTES // tile_bytes), 16)


def bytes_per_row(n_features: int) -> int:
    return 16 * (n_features + 4)


def bytes_per_query(n_rows: int, n_features: int, goal: Goal) -> int:
    if not _has_kernel(goal):
        return portable.bytes_per_query(n_rows, n_features, goal)
    return 8 * min(n_rows, TILE_ROWS) + 2 * bytes_per_row(n_features) + 64 * goal.k


def direct_tile(metric: DirectMetric, queries: Any, rows: Any, scale: Any) -> np.ndarray:
    make = direct.tile if type(metric) in direct.KINDS else portable.direct_tile
    return make(metric, queries, rows, scale)


def nearest(queries: np.ndarray, frame: Frame, goal: Goal) -> Any:
    if isinstance(goal.metric, ProductMetric):
        return ByBounds(goal.metric, queries, frame, goal)
    return (direct.ByKeys if _has_kernel(goal) else portable.nearest)(queries, frame, goal)


def _has_kernel(goal: Goal) -> bool:
    return isinstance(goal.metric, ProductMetric) or type(goal.metric) in direct.KINDS
