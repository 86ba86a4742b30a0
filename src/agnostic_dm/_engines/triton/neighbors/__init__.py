"""`NeighborPrimitives` on a GPU."""

from typing import Any

import numpy as np
import torch

from ...._arrays import Array, namespace
from ...contract.neighbors.lists import Goal
from ...contract.neighbors.metric import Scaling
from ...contract.neighbors.primitives import NearestSoFar
from ...contract.neighbors.product_metrics import ProductMetric
from ...contract.tuning import instead_of
from ...portable import neighbors as portable
from ...portable.neighbors import direct_tile, gains_from_ceilings
from ...portable.neighbors.search import ByBounds
from . import shortlists
from .halves import FEATURE_STEP, split

# Each block starts its shortlists afresh and has them scored, so the fewer blocks the better.
_MOST_BLOCK_ROWS = 2**18
# Array code's blocks suit a host's cache, which a device need not stay in.
_ARRAY_CODE_ROWS_FACTOR = 8


def _has_kernel(*arguments: Any) -> bool:
    """Of a call whose last argument is the goal. Queries in doubt come back with float64 bounds."""
    goal = arguments[-1]
    return (
        isinstance(goal.metric, ProductMetric)
        and goal.bound_dtype in (torch.float32, np.float32)  # CuPy's dtypes are NumPy's.
        and goal.shortlist <= shortlists.LONGEST
    )


def block_rows(n_queries: int, n_features: int, goal: Goal) -> int:
    if _has_kernel(goal):
        return _MOST_BLOCK_ROWS
    return _ARRAY_CODE_ROWS_FACTOR * portable.block_rows(n_queries, n_features, goal)


def bytes_per_row(n_features: int) -> int:
    return portable.bytes_per_row(n_features) + 4 * FEATURE_STEP  # for the padding of both halves


@instead_of(portable.bytes_per_query, when=_has_kernel)
def bytes_per_query(n_rows: int, n_features: int, goal: Goal) -> int:
    # Array code sees only the kernel's lists, where it would have seen a bound for every row.
    n_listed = goal.shortlist * shortlists.most_parts(n_rows)
    return portable.bytes_per_query(n_listed, n_features, goal) + bytes_per_row(n_features)


@instead_of(portable.nearest, when=_has_kernel)
def nearest(queries: Array, scaling: Scaling, goal: Goal) -> NearestSoFar:
    assert isinstance(goal.metric, ProductMetric)
    return _ByFusedBounds(goal.metric, queries, scaling, goal)


class _ByFusedBounds(ByBounds):
    """Only the making of shortlists differs, and no result depends on how they were made."""

    def __init__(self, metric: ProductMetric, queries: Array, scaling: Scaling, goal: Goal) -> None:
        super().__init__(metric, queries, scaling, goal)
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
