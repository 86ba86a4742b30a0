"""The nearest rows so far of some queries, as blocks of rows are admitted."""

import numpy as np

from ...._arrays import Array, exact_matmul, namespace, place_of
from ...._arrays.elementwise import sign
from ...._arrays.selection import least_positions, take_rows
from ...._runtime.threads import spans
from ...contract.neighbors.direct_metrics import DirectMetric
from ...contract.neighbors.lists import Goal, Neighbors, merge, no_neighbors
from ...contract.neighbors.metric import Scaling, scaled
from ...contract.neighbors.primitives import NearestSoFar
from ...contract.neighbors.product_metrics import ProductMetric

# On the host, a tile with so many keys stays in cache from one feature to the next.
_KEYS_IN_CACHE = 2**15


def block_rows(n_features: int, goal: Goal) -> int:
    """Enough that few of them make the shortlist."""
    return max(min(2**14, 2**22 // n_features), 4 * goal.shortlist)


def bytes_per_row(n_features: int) -> int:
    return 32 * (n_features + 1)


def bytes_per_query(n_rows: int, n_features: int, goal: Goal) -> int:
    n_keys = min(goal.shortlist, n_rows)
    if isinstance(goal.metric, DirectMetric):
        return 64 * n_rows + 160 * goal.k
    return 20 * n_rows + (n_keys + 1) * bytes_per_row(n_features) + 80 * (goal.k + n_keys)


def direct_tile(metric: DirectMetric, queries: Array, rows: Array, scale: Array) -> Array:
    place = place_of(rows)
    n_queries = queries.shape[1]
    step = _KEYS_IN_CACHE // (rows.shape[0] * rows.shape[1]) if place.is_host else n_queries
    tiles = [metric.tile(queries[:, span, :], rows, scale) for span in spans(n_queries, step)]
    return place.xp.concat(tiles, axis=1)


def nearest(queries: Array, scaling: Scaling, goal: Goal) -> NearestSoFar:
    if isinstance(goal.metric, ProductMetric):
        return ByBounds(goal.metric, queries, scaling, goal)
    assert isinstance(goal.metric, DirectMetric)
    return _ByKeys(goal.metric, queries, scaling, goal.k)


class ByBounds:
    def __init__(self, metric: ProductMetric, queries: Array, scaling: Scaling, goal: Goal) -> None:
        self.metric = metric
        self.scaling = scaling
        self.goal = goal
        self.queries = scaled(queries, scaling.scale)
        self.best = no_neighbors(queries, scaling, goal.k)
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


class _ByKeys:
    def __init__(self, metric: DirectMetric, queries: Array, scaling: Scaling, k: int) -> None:
        self.metric = metric
        self.queries = queries
        self.scale = scaling.scale
        self.k = k
        self.best = no_neighbors(queries, scaling, k)

    def admit(self, rows: Array, first_index: int) -> None:
        place = place_of(rows)
        xp = place.xp
        n_rows = rows.shape[1]
        keys = direct_tile(self.metric, self.queries, rows, self.scale)
        picks = least_positions(keys, min(self.k, n_rows))
        last = xp.max(xp.take_along_axis(keys, picks, axis=-1), axis=-1, keepdims=True)
        # Selection breaks ties anyhow, so choose again: nearer rows, and then the first that tie.
        ranks = place.arange(n_rows) + n_rows * xp.astype(sign(keys - last), xp.int64)
        picks = least_positions(ranks, picks.shape[-1])
        found = Neighbors(xp.take_along_axis(keys, picks, axis=-1), picks + first_index)
        self.best = merge([self.best, found], self.k)

    def finish(self) -> tuple[Neighbors, Array]:
        place = place_of(self.scale)
        return self.best, place.zeros(self.queries.shape[:2], place.xp.bool)
