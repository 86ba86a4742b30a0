"""The nearest rows so far of some queries, as blocks of rows are admitted."""

from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array, exact_matmul, namespace, place_of
from ...._arrays.elementwise import sign
from ...._arrays.selection import least_positions, take_rows
from ...._threads import spans
from .direct_metrics import DirectMetric
from .metric import Frame, Metric, scaled
from .product_metrics import OUT_OF_REACH, ProductMetric

# On the host, a tile with so many keys stays in cache from one feature to the next.
_KEYS_IN_CACHE = 2**15


class Goal(NamedTuple):
    metric: Metric
    k: int
    shortlist: int  # keys per query and block after which an engine may give up and report doubt
    bound_dtype: Any


class Neighbors(NamedTuple):
    keys: Array  # (members, queries, k), ascending
    indices: Array  # (members, queries, k), ascending among equal keys


def scattered_spans(length: int, step: int) -> list[slice]:
    """`spans` in golden-ratio order: in sorted data, each next one would beat all before it."""
    pieces = spans(length, step)
    return [pieces[i] for i in np.argsort(np.arange(len(pieces)) * 0.6180339887 % 1)]


def merge(parts: list[Neighbors], k: int) -> Neighbors:
    """The first `k` by key and then index, of lists in any order that share no row."""
    xp = namespace(parts[0].keys)
    keys, indices = (xp.concat(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    by_index = xp.argsort(indices, axis=-1)
    by_key = xp.argsort(xp.take_along_axis(keys, by_index, axis=-1), axis=-1, stable=True)
    order = xp.take_along_axis(by_index, by_key[..., :k], axis=-1)
    return Neighbors(*(xp.take_along_axis(array, order, axis=-1) for array in (keys, indices)))


def no_neighbors(queries: Array, frame: Frame, k: int) -> Neighbors:
    """Placeholders that every real row displaces."""
    place = place_of(queries)
    shape = (*queries.shape[:2], k)
    return Neighbors(
        place.full(shape, np.inf, frame.scale.dtype), place.full(shape, -1, place.xp.int64)
    )


def block_rows(n_features: int, goal: Goal) -> int:
    """Rows to admit at a time, memory allowing: enough that few of them make the shortlist."""
    return max(min(2**14, 2**22 // n_features), 4 * goal.shortlist)


def bytes_per_row(n_features: int) -> int:
    return 32 * (n_features + 1)


def bytes_per_query(n_rows: int, n_features: int, goal: Goal) -> int:
    n_keys = min(goal.shortlist, n_rows)
    if isinstance(goal.metric, DirectMetric):
        return 64 * n_rows + 160 * goal.k
    return 20 * n_rows + (n_keys + 1) * bytes_per_row(n_features) + 80 * (goal.k + n_keys)


def direct_tile(metric: DirectMetric, queries: Array, rows: Array, scale: Array) -> Array:
    place, n_queries = place_of(rows), queries.shape[1]
    step = _KEYS_IN_CACHE // (rows.shape[0] * rows.shape[1]) if place.is_host else n_queries
    tiles = [metric.tile(queries[:, span, :], rows, scale) for span in spans(n_queries, step)]
    return place.xp.concat(tiles, axis=1)


def nearest(queries: Array, frame: Frame, goal: Goal) -> Any:
    """An object with `admit` and `finish`, for queries (members, n, d)."""
    if isinstance(goal.metric, ProductMetric):
        return ByBounds(goal.metric, queries, frame, goal)
    assert isinstance(goal.metric, DirectMetric)
    return _ByKeys(goal.metric, queries, frame, goal.k)


class ByBounds:
    def __init__(self, metric: ProductMetric, queries: Array, frame: Frame, goal: Goal) -> None:
        self.metric, self.frame, self.goal = metric, frame, goal
        self.queries = scaled(queries, frame.scale)
        self.best = no_neighbors(queries, frame, goal.k)
        self.lifted = metric.lift_queries(queries, frame, goal.bound_dtype)
        # No row that missed a shortlist has a bound below this.
        self.doubt = place_of(queries).full(queries.shape[:2], np.inf, goal.bound_dtype)

    def admit(self, rows: Array, first_index: int, surplus: Array | None) -> None:
        """Take in rows (members, m, d). Those flagged in `surplus` (m,) may be passed over."""
        xp = namespace(rows)
        coordinates, constants = self.metric.lift_rows(rows, self.frame, self.goal.bound_dtype)
        if surplus is not None:
            constants = xp.where(surplus, OUT_OF_REACH, constants)
        picks = self.shortlist(coordinates, constants)
        picked = scaled(take_rows(rows, picks), self.frame.scale[..., None])
        keys = self.metric.keys(self.queries[:, :, None, :], picked)
        self.best = merge([self.best, Neighbors(keys, picks + first_index)], self.goal.k)

    def shortlist(self, coordinates: Array, constants: Array) -> Array:
        """The positions of the rows with the least bounds. It lowers `doubt` for the others."""
        xp, n_rows = namespace(coordinates), coordinates.shape[1]
        bounds = exact_matmul(self.lifted.factors, coordinates.mT)
        bounds += constants[:, None, :]
        picks = least_positions(bounds, min(self.goal.shortlist, n_rows))
        if picks.shape[-1] < n_rows:
            last_bound = xp.max(xp.take_along_axis(bounds, picks, axis=-1), axis=-1)
            self.doubt = xp.minimum(self.doubt, last_bound)
        return picks

    def finish(self) -> tuple[Neighbors, Array]:
        """The neighbours, and which queries (members, n) need a longer shortlist to be sure."""
        xp, (_, shift, gain, offset) = namespace(self.doubt), self.lifted
        reach = (self.metric.stretched(self.best.keys[..., -1]) + shift) * gain + offset
        return self.best, xp.isfinite(self.doubt) & (xp.astype(self.doubt, reach.dtype) <= reach)


class _ByKeys:
    def __init__(self, metric: DirectMetric, queries: Array, frame: Frame, k: int) -> None:
        self.metric, self.queries, self.scale, self.k = metric, queries, frame.scale, k
        self.best = no_neighbors(queries, frame, k)

    def admit(self, rows: Array, first_index: int, _surplus: None) -> None:
        place = place_of(rows)
        xp, n_rows = place.xp, rows.shape[1]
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
