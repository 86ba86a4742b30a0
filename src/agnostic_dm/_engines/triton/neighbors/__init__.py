"""The neighbour primitives on a GPU. The portable engine defines keys, bounds and doubt."""

from typing import Any

import numpy as np
import torch

from ...._arrays import Array, namespace
from ...portable import neighbors as portable
from ...portable.neighbors import direct_tile
from ...portable.neighbors.metric import Frame
from ...portable.neighbors.nearest import ByBounds, Goal
from ...portable.neighbors.product_metrics import ProductMetric
from . import shortlists
from .halves import FEATURE_STEP, split

__all__ = ["block_rows", "bytes_per_query", "bytes_per_row", "direct_tile", "nearest"]

# Each block starts its shortlists afresh and has them scored, so the fewer blocks the better.
_MOST_BLOCK_ROWS = 2**18
# Array code's blocks suit a host's cache, which a device need not stay in.
_ARRAY_CODE_ROWS_FACTOR = 8


def block_rows(n_features: int, goal: Goal) -> int:
    if _has_kernel(goal):
        return _MOST_BLOCK_ROWS
    return _ARRAY_CODE_ROWS_FACTOR * portable.block_rows(n_features, goal)


def bytes_per_row(n_features: int) -> int:
    return portable.bytes_per_row(n_features) + 4 * FEATURE_STEP  # for the padding of both halves


def bytes_per_query(n_rows: int, n_features: int, goal: Goal) -> int:
    if not _has_kernel(goal):
        return portable.bytes_per_query(n_rows, n_features, goal)
    # Array code sees only the kernel's lists, where it would have seen a bound for every row.
    n_listed = goal.shortlist * shortlists.most_parts(n_rows)
    return portable.bytes_per_query(n_listed, n_features, goal) + bytes_per_row(n_features)


def nearest(queries: Array, frame: Frame, goal: Goal) -> Any:
    if not _has_kernel(goal):
        return portable.nearest(queries, frame, goal)
    assert isinstance(goal.metric, ProductMetric)
    return _ByFusedBounds(goal.metric, queries, frame, goal)


def _has_kernel(goal: Goal) -> bool:
    """Queries in doubt come back with float64 bounds, which are left to array code."""
    return (
        isinstance(goal.metric, ProductMetric)
        and goal.bound_dtype in (torch.float32, np.float32)  # CuPy's dtypes are NumPy's.
        and goal.shortlist <= shortlists.LONGEST
    )


class _ByFusedBounds(ByBounds):
    """Only the making of shortlists differs, and no result depends on how they were made."""

    def __init__(self, metric: ProductMetric, queries: Array, frame: Frame, goal: Goal) -> None:
        super().__init__(metric, queries, frame, goal)
        self.factors = split(self.lifted.factors)

    def shortlist(self, coordinates: Array, constants: Array) -> Array:
        if coordinates.shape[1] <= self.goal.shortlist:  # Every row makes the list.
            return super().shortlist(coordinates, constants)
        xp = namespace(coordinates)
        bounds, picks = shortlists.least_bounds(
            self.factors, split(coordinates), constants, self.goal.shortlist
        )
        self.doubt = xp.minimum(self.doubt, xp.max(bounds, axis=-1))
        return picks
