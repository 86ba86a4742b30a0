"""What the search needs of an engine. All engines find the same neighbours."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._arrays import Array, namespace, place_of
from ..._runtime.threads import spans
from .neighbor_metrics import DirectMetric, Metric, Scaling

# What a search looks for, and its lists of nearest rows.

NO_ROW = -1


class Goal(NamedTuple):
    metric: Metric
    k: int
    shortlist: int  # keys per query and block after which an engine may give up and report doubt
    bound_dtype: Any
    ceilings: Array | None = None  # (members, queries, 1): only rows with lower keys are listed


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


def no_neighbors(queries: Array, scaling: Scaling, goal: Goal) -> Neighbors:
    """Placeholders that every real row under the ceiling displaces."""
    place = place_of(queries)
    shape = (*queries.shape[:2], goal.k)
    keys = place.full(shape, np.inf, scaling.scale.dtype)
    if goal.ceilings is not None:
        keys[...] = goal.ceilings
    return Neighbors(keys, place.full(shape, NO_ROW, place.xp.int64))


class NearestSoFar(Protocol):
    """The nearest rows of some queries, as blocks of rows are admitted."""

    def admit(self, rows: Array, first_index: int, /) -> None:
        """Take in rows (members, m, d)."""

    def finish(self) -> tuple[Neighbors, Array]:
        """The neighbours, and which queries (members, n) need a longer shortlist to be sure."""


class NeighborPrimitives(Protocol):
    def nearest(self, queries: Array, scaling: Scaling, goal: Goal, /) -> NearestSoFar:
        """Begin a search for queries (members, n, d)."""

    def direct_tile(self, metric: DirectMetric, a: Array, b: Array, scale: Array, /) -> Array:
        """`metric.tile(a, b, scale)`, to rounding."""

    def gains_from_ceilings(self, goal: Goal, /) -> bool:
        """Whether a search is quicker with `goal.ceilings`. It is right either way."""

    def block_rows(self, n_queries: int, n_features: int, goal: Goal, /) -> int:
        """How many rows to admit at a time, memory allowing."""

    def bytes_per_row(self, n_features: int, /) -> int:
        """Scratch space for each row of a block."""

    def bytes_per_query(self, n_rows: int, n_features: int, goal: Goal, /) -> int:
        """Scratch space for each query, with blocks of `n_rows`."""
