"""The nearest rows so far of some queries, as blocks of rows are admitted."""

import numpy as np

from ...._arrays import Array, exact_matmul, namespace, place_of
from ...._arrays.selection import least_positions, take_rows
from ...contract.neighbors.direct_metrics import DirectMetric
from ...contract.neighbors.lists import Goal, Neighbors, merge, no_neighbors
from ...contract.neighbors.metric import Scaling, scaled
from ...contract.neighbors.primitives import NearestSoFar
from ...contract.neighbors.product_metrics import ProductMetric
from .direct import ByKeys


def block_rows(_n_queries: int, n_features: int, goal: Goal) -> int:
    """Enough that few of them make the shortlist."""
    return max(min(2**14, 2**22 // n_features), 4 * goal.shortlist)


def bytes_per_row(n_features: int) -> int:
    return 32 * (n_features + 1)


def bytes_per_query(n_rows: int, n_features: int, goal: Goal) -> int:
    n_keys = min(goal.shortlist, n_rows)
    if isinstance(goal.metric, DirectMetric):
        return 64 * n_rows + 8 * (n_keys + 8) * n_features + 160 * n_keys
    return 20 * n_rows + (n_keys + 1) * bytes_per_row(n_features) + 80 * (goal.k + n_keys)


def gains_from_ceilings(_goal: Goal) -> bool:
    """A shortlist is as long with them as without."""
    return False


def nearest(queries: Array, scaling: Scaling, goal: Goal) -> NearestSoFar:
    if isinstance(goal.metric, ProductMetric):
        return ByBounds(goal.metric, queries, scaling, goal)
    assert isinstance(goal.metric, DirectMetric)
    return ByKeys(goal.metric, queries, scaling, goal)


class ByBounds:
    def __init__(self, metric: ProductMetric, queries: Array, scaling: Scaling, goal: Goal) -> None:
        self.metric = metric
        self.scaling = scaling
        self.goal = goal
        self.queries = scaled(queries, scaling.scale)
        self.best = no_neighbors(queries, scaling, goal)
        self.lifted = metric.lift_queries(queries, scaling, goal.bound_dtype)
        # No row that missed a shortlist has a bound below this.
        self.doubt = place_of(queries).full(queries.shape[:2], np.inf, goal.bound_dtype)

    def admit(self, rows: Array, first_index: int) -> None:
        coordinates, constants = self.metric.lift_rows(rows, self.scaling, self.goal.bound_dtype)
        picks = self.shortlist(coordinates, constants)
        picked = scaled(take_rows(rows, picks), self.scaling.scale[..., None])
        keys = self.metric.keys(self.queries[:, :, None, :], picked)
        self.best = merge([self.best, Neighbors(keys, picks + first_index)], self.goal.k)

    def shortlist(self, coordinates: Array, constants: Array) -> Array:
        """The positions of the rows with the least bounds. It lowers `doubt` for the others."""
        xp = namespace(coordinates)
        n_rows = coordinates.shape[1]
        bounds = exact_matmul(self.lifted.factors, coordinates.mT)
        bounds += constants[:, None, :]
        picks = least_positions(bounds, min(self.goal.shortlist, n_rows))
        if picks.shape[-1] < n_rows:
            last_bound = xp.max(xp.take_along_axis(bounds, picks, axis=-1), axis=-1)
            self.doubt = xp.minimum(self.doubt, last_bound)
        return picks

    def finish(self) -> tuple[Neighbors, Array]:
        xp = namespace(self.doubt)
        _, shift, gain, offset = self.lifted
        reach = (self.metric.stretched(self.best.keys[..., -1]) + shift) * gain + offset
        return self.best, xp.isfinite(self.doubt) & (xp.astype(self.doubt, reach.dtype) <= reach)
