"""The neighbour primitives in array code.

Rows are ranked by their *key*, which rises with the distance. Where a cheap lower bound exists,
only a *shortlist* of the rows with the least bounds get their keys. A query is *in doubt* if a row
outside its shortlist might be among its nearest. A *member* is one search of a batch.

Bounds come from a matrix product, or from a library's fused call for pairwise norms. That call
gives a count or a maximum exactly, but a sum depends on its order and can serve only as a bound.
"""

import math

import numpy as np

from ..._arrays import Array, exact_matmul, namespace, place_of
from ..._arrays.elementwise import clip, sign
from ..._arrays.linalg import fused_norms, has_fused_norms
from ..._arrays.selection import least_positions, take_rows
from ..._runtime.threads import spans
from ..contract.neighbor_metrics import (
    Chebyshev,
    DirectMetric,
    Gower,
    Hamming,
    Manhattan,
    Minkowski,
    Scaling,
    scaled,
)
from ..contract.neighbor_primitives import Goal, NearestSoFar, Neighbors, merge, no_neighbors
from ..contract.neighbor_products import ProductMetric

# On the host, a tile with this many keys stays in cache from one feature to the next.
_KEYS_IN_CACHE = 2**15
# Bounds pay if they rule out all but one in this many rows.
_ROWS_FOR_EACH_PICK = 16
# With fewer features or pairs, a fused call for each member saves nothing.
_LEAST_FEATURES = 4
_LEAST_PAIRS = 256
# Taking a root and its power again loses up to this many roundings, with the scale of the keys.
_ROUNDINGS_OF_A_ROOT = 4096
_EXACT_NORMS: dict[type, float] = {Chebyshev: math.inf, Hamming: 0.0}  # the orders of exact norms


class ByBounds:
    """The nearest rows so far under a `ProductMetric`, whose bounds are a matrix product."""

    def __init__(self, metric: ProductMetric, queries: Array, scaling: Scaling, goal: Goal) -> None:
        self.metric = metric
        self.scaling = scaling
        self.goal = goal
        self.queries = scaled(queries, scaling.scale)
        self.best = no_neighbors(queries, scaling, goal)
        self.lifted = metric.lift_queries(queries, scaling, goal.bound_dtype)
        # No row that missed a shortlist has a bound below this.
        self.doubt = place_of(queries).full(queries.shape[:2], math.inf, goal.bound_dtype)

    def admit(self, rows: Array, first_index: int) -> None:
        coordinates, constants = self.metric.lift_rows(rows, self.scaling, self.goal.bound_dtype)
        picks = self.shortlist(coordinates, constants)
        picked = scaled(take_rows(rows, picks), self.scaling.scale[..., None])
        keys = self.metric.keys(self.queries[:, :, None, :], picked)
        self.best = merge([self.best, Neighbors(keys, picks + first_index)], self.goal.k)

    def shortlist(self, coordinates: Array, constants: Array) -> Array:
        """Return the positions of the rows with the least bounds, and update `doubt`."""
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
    """The nearest rows so far under a `DirectMetric`."""

    def __init__(self, metric: DirectMetric, queries: Array, scaling: Scaling, goal: Goal) -> None:
        self.metric = metric
        self.queries = queries
        self.scale = scaling.scale
        self.goal = goal
        self.best = no_neighbors(queries, scaling, goal)
        # No row that missed a shortlist has a key below this.
        self.doubt = place_of(queries).full(queries.shape[:2], math.inf, self.scale.dtype)

    def admit(self, rows: Array, first_index: int) -> None:
        bounds = None
        if rows.shape[1] >= _ROWS_FOR_EACH_PICK * self.goal.shortlist:
            bounds = lower_bounds(self.metric, self.queries, rows, self.scale)
        if bounds is None:
            keys, picks = self._among_all(rows)
        else:
            keys, picks = self._among_shortlist(rows, bounds)
        self.best = merge([self.best, Neighbors(keys, picks + first_index)], self.goal.k)

    def _among_all(self, rows: Array) -> Neighbors:
        """Return each query's k nearest rows of the block, from the keys of all its rows."""
        place = place_of(rows)
        xp = place.xp
        n_rows = rows.shape[1]
        keys = exact_keys(self.metric, self.queries, rows, self.scale)
        picks = least_positions(keys, min(self.goal.k, n_rows))
        last = xp.max(xp.take_along_axis(keys, picks, axis=-1), axis=-1, keepdims=True)
        # Selection breaks ties arbitrarily, so choose again: nearer rows, then the first that tie.
        ranks = place.arange(n_rows) + n_rows * xp.astype(sign(keys - last), xp.int64)
        picks = least_positions(ranks, picks.shape[-1])
        return Neighbors(xp.take_along_axis(keys, picks, axis=-1), picks)

    def _among_shortlist(self, rows: Array, bounds: Array) -> Neighbors:
        """Return the keys and positions of each query's rows with the least bounds."""
        xp = place_of(rows).xp
        n_members, n_queries, n_features = self.queries.shape
        picks = least_positions(bounds, self.goal.shortlist)
        last_bound = xp.max(xp.take_along_axis(bounds, picks, axis=-1), axis=-1)
        self.doubt = xp.minimum(self.doubt, last_bound)
        # Each query with its picks is a member of its own.
        queries = xp.reshape(self.queries, (-1, 1, n_features))
        picked = xp.reshape(take_rows(rows, picks), (n_members * n_queries, -1, n_features))
        scale = xp.reshape(xp.broadcast_to(self.scale, (n_members, n_queries, 1)), (-1, 1, 1))
        return Neighbors(xp.reshape(self.metric.tile(queries, picked, scale), picks.shape), picks)

    def finish(self) -> tuple[Neighbors, Array]:
        xp = place_of(self.doubt).xp
        return self.best, xp.isfinite(self.doubt) & (self.doubt <= self.best.keys[..., -1])


def nearest(queries: Array, scaling: Scaling, goal: Goal) -> NearestSoFar:
    """Begin a search for the nearest rows of (members, n, d) queries."""
    if isinstance(goal.metric, ProductMetric):
        return ByBounds(goal.metric, queries, scaling, goal)
    assert isinstance(goal.metric, DirectMetric)
    return _ByKeys(goal.metric, queries, scaling, goal)


def block_rows(_n_queries: int, n_features: int, goal: Goal) -> int:
    """Return a block size so large that few of a block's rows make the shortlist."""
    return max(min(2**14, 2**22 // n_features), 4 * goal.shortlist)


def bytes_per_row(n_features: int) -> int:
    return 32 * (n_features + 1)


def bytes_per_query(n_rows: int, n_features: int, goal: Goal) -> int:
    n_keys = min(goal.shortlist, n_rows)
    if isinstance(goal.metric, DirectMetric):
        return 64 * n_rows + 8 * (n_keys + 8) * n_features + 160 * n_keys
    return 20 * n_rows + (n_keys + 1) * bytes_per_row(n_features) + 80 * (goal.k + n_keys)


def gains_from_ceilings(_goal: Goal) -> bool:
    """Return False: a shortlist is as long with ceilings as without them."""
    return False


def direct_tile(metric: DirectMetric, queries: Array, rows: Array, scale: Array) -> Array:
    """Return the (members, n, m) keys of all pairs, to rounding."""
    if type(metric) is Manhattan and _fusing_pays(queries, rows):
        return fused_norms(scaled(queries, scale), scaled(rows, scale), 1.0)
    return exact_keys(metric, queries, rows, scale)


def exact_keys(metric: DirectMetric, queries: Array, rows: Array, scale: Array) -> Array:
    """Return the (members, n, m) keys of all pairs, with the bits of `metric.tile`."""
    place = place_of(rows)
    if type(metric) in _EXACT_NORMS and _fusing_pays(queries, rows):
        return fused_norms(scaled(queries, scale), scaled(rows, scale), _EXACT_NORMS[type(metric)])
    n_queries = queries.shape[1]
    step = _KEYS_IN_CACHE // (rows.shape[0] * rows.shape[1]) if place.is_host else n_queries
    tiles = [metric.tile(queries[:, span, :], rows, scale) for span in spans(n_queries, step)]
    return place.xp.concat(tiles, axis=1)


def lower_bounds(metric: DirectMetric, queries: Array, rows: Array, scale: Array) -> Array | None:
    """Return (members, n, m) lower bounds on the keys, or None if the keys are as quick."""
    if not _fusing_pays(queries, rows):
        return None
    limits = place_of(rows).xp.finfo(scale.dtype)
    error = 4 * (rows.shape[2] + _ROUNDINGS_OF_A_ROOT) * float(limits.eps)
    if isinstance(metric, Gower):
        return _gower_bounds(metric, scaled(queries, scale), scaled(rows, scale), error)
    if type(metric) is Manhattan and queries.dtype == rows.dtype == namespace(rows).float32:
        return _narrow_bounds(queries, rows, scale)
    if isinstance(metric, Minkowski) and metric.degree == metric.p:  # The key sums the powers.
        bounds = fused_norms(scaled(queries, scale), scaled(rows, scale), metric.p) ** metric.p
        bounds -= rows.shape[2] * float(limits.smallest_normal)  # Powers may underflow.
    elif type(metric) is Manhattan:
        bounds = direct_tile(metric, queries, rows, scale)
    else:
        return None
    bounds *= 1 - error
    return bounds


def _fusing_pays(queries: Array, rows: Array) -> bool:
    is_large = rows.shape[2] >= _LEAST_FEATURES and queries.shape[1] * rows.shape[1] >= _LEAST_PAIRS
    return is_large and has_fused_norms(place_of(rows))


def _narrow_bounds(queries: Array, rows: Array, scale: Array) -> Array:
    """Bound Manhattan keys in the points' own float32, which is quicker but may overflow."""
    xp = namespace(rows)
    limits = xp.finfo(rows.dtype)
    n_features = rows.shape[2]
    sums = xp.astype(clip(fused_norms(queries, rows, 1.0), high=float(limits.max)), scale.dtype)
    sums -= 2 * n_features * float(limits.smallest_normal)  # A device may flush what is smaller.
    sums *= scale * (1 - 2 * (n_features + 2) * float(limits.eps))
    return sums


def _gower_bounds(metric: Gower, queries: Array, rows: Array, error: float) -> Array:
    """Bound Gower keys by fused norms.

    Missing values count as 0 in the fused calls, and matrix products take their terms out again.
    """
    xp = place_of(rows).xp
    is_nominal = metric.caps == 1
    origin = xp.where(xp.isnan(rows[:, :1, :]), 0.0, rows[:, :1, :])

    def parts(points: Array) -> tuple[Array, Array, Array, Array]:
        is_known = points == points
        offsets = xp.where(is_known, points * metric.factors - origin * metric.factors, 0.0)
        numbers = xp.where(is_nominal, 0.0, offsets / metric.ranges)
        categories = xp.where(is_nominal, offsets, 0.0)
        beside_missing = xp.abs(numbers) + xp.astype(categories != 0, points.dtype)
        return numbers, categories, beside_missing, xp.astype(is_known, points.dtype)

    with np.errstate(all="ignore"):  # Whatever overflows gets the bound 0.
        (a, a_categories, a_terms, a_known), (b, b_categories, b_terms, b_known) = map(
            parts, (queries, rows)
        )
        total = fused_norms(a, b, 1.0) + fused_norms(a_categories, b_categories, 0.0)
        # Rounding errors grow with the terms, not with their difference.
        total -= exact_matmul(a_terms, (1 + error - b_known).mT)
        total -= exact_matmul(1 + error - a_known, b_terms.mT)
        total /= clip(exact_matmul(a_known, b_known.mT), low=1.0)
    tiny = float(xp.finfo(total.dtype).smallest_normal)
    return xp.where(xp.isfinite(total), total * (1 - error) - tiny, 0.0)
