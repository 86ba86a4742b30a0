"""The primitives of the neighbour search.

Rows are ranked by their *key*: the squared distance from direct differences in the widest float,
added in one fixed order. A matrix product gives a cheap lower *bound* of every key. Bounds only
decide which keys are worth computing, so their rounding never shows in a result.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, exact_matmul, namespace, place_of
from ..._arrays.selection import least_positions, take_rows
from ..._threads import spans

# Clipping moves no two points apart, so bounds stay bounds and outliers cannot overflow float32.
COORDINATE_LIMIT = 2.0**40
# Taken off every bound, once for each feature: more than underflow can add.
UNDERFLOW_SLACK = 2.0**-100
# The squared norm given to a row that cannot be a neighbour: above every real bound.
OUT_OF_REACH = 2.0**120


class Frame(NamedTuple):
    """The coordinates of one search, in the widest float.

    Keys are taken between points `x * scale`, and bounds between `(x * scale - centre) * zoom`.
    """

    scale: Array  # (members, 1, 1), powers of two
    centre: Array  # (members, 1, features)
    zoom: Array  # (members, 1, 1)


class Goal(NamedTuple):
    k: int
    shortlist: int  # keys per query and block after which an engine may give up and report doubt
    bound_dtype: Any


class Neighbors(NamedTuple):
    keys: Array  # (members, queries, k), ascending
    indices: Array  # (members, queries, k), ascending among equal keys


def scaled(points: Array, scale: Array) -> Array:
    return namespace(points).astype(points, scale.dtype, copy=False) * scale


def keys_between(a: Array, b: Array) -> Array:
    """Squared distances along the last axis, with the same bits on every library.

    Each library's `sum` has an order of its own, so the terms are folded in half until one is left.
    """
    terms = a - b
    terms *= terms
    width = terms.shape[-1]
    while width > 1:
        half = width // 2
        terms[..., :half] += terms[..., width - half : width]
        width -= half
    return terms[..., 0]


def norm_discount(n_features: int, eps: float) -> float:
    """The factor on both squared norms that makes |q|² + |r|² - 2 q·r a lower bound of the key.

    In units of eps/2 * (|q|² + |r|²), the product errs by at most 2d + 2, the norms by d + 2,
    the coordinates by 8, and the key itself by 2 log2(d) + 8.
    """
    return 1 - (2 * n_features + 16) * eps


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
    return 20 * n_rows + (n_keys + 1) * bytes_per_row(n_features) + 80 * (goal.k + n_keys)


class Nearest:
    """The nearest rows so far of some queries (members, n, d), as blocks of rows are admitted."""

    def __init__(self, queries: Array, frame: Frame, goal: Goal) -> None:
        self.frame, self.goal = frame, goal
        self.queries = scaled(queries, frame.scale)
        self.best = no_neighbors(queries, frame, goal.k)
        coordinates, self.norms = self._lift(queries)
        self.factors = -2 * coordinates
        # No row that missed a shortlist has a bound below this.
        self.doubt = namespace(queries).full_like(self.norms, np.inf)

    def admit(self, rows: Array, first_index: int, surplus: Array | None) -> None:
        """Take in rows (members, m, d). Those flagged in `surplus` (m,) may be passed over."""
        xp = namespace(rows)
        coordinates, norms = self._lift(rows)
        if surplus is not None:
            norms = xp.where(surplus, OUT_OF_REACH, norms)
        bounds = exact_matmul(self.factors, coordinates.mT)
        bounds += norms[:, None, :]  # The query's own norm changes no order, and is added later.
        picks = least_positions(bounds, min(self.goal.shortlist, rows.shape[1]))
        if picks.shape[-1] < rows.shape[1]:
            last_bound = xp.max(xp.take_along_axis(bounds, picks, axis=-1), axis=-1)
            self.doubt = xp.minimum(self.doubt, last_bound + self.norms)
        picked = scaled(take_rows(rows, picks), self.frame.scale[..., None])
        keys = keys_between(self.queries[:, :, None, :], picked)
        self.best = merge([self.best, Neighbors(keys, picks + first_index)], self.goal.k)

    def finish(self) -> tuple[Neighbors, Array]:
        """The neighbours, and which queries (members, n) need a longer shortlist to be sure."""
        xp = namespace(self.doubt)
        zoom = self.frame.zoom[..., 0]
        reach = self.best.keys[..., -1] * zoom * zoom
        return self.best, xp.isfinite(self.doubt) & (xp.astype(self.doubt, reach.dtype) <= reach)

    def _lift(self, points: Array) -> tuple[Array, Array]:
        """The coordinates that enter the product, and their discounted squared norms."""
        xp = namespace(points)
        scale, centre, zoom = self.frame
        dtype, n_features = self.goal.bound_dtype, points.shape[-1]
        coordinates = (scaled(points, scale) - centre) * zoom
        coordinates = xp.astype(xp.clip(coordinates, -COORDINATE_LIMIT, COORDINATE_LIMIT), dtype)
        discount = norm_discount(n_features, float(xp.finfo(dtype).eps))
        norms = xp.sum(coordinates * coordinates, axis=-1)
        return coordinates, norms * discount - n_features * UNDERFLOW_SLACK
