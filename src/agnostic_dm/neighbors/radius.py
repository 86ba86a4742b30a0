"""Searching the training rows by radius."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from .._arrays import Array, float_dtype, to_numpy
from .._arrays.selection import gather
from .._runtime.parameters import bad_parameter, check_flag, is_real
from .._runtime.progress import progress
from .found import Question
from .model import ReferenceSet
from .parameters import NeighborParameters
from .queries import search_blocks

# A radius is searched with lists of this length, and of so many times more for those that fill up.
_FIRST_LIST = 32
_GROWTH = 8


def check_radius(radius: Any, given: NeighborParameters) -> float:
    radius = given.radius if radius is None else radius
    if not (is_real(radius) and radius >= (-math.inf if given.metric == "inner_product" else 0)):
        raise bad_parameter("radius", radius, "a number of at least 0")
    return float(radius)


def within_radius(
    model: ReferenceSet, X: Any, radius: Any, by_distance: Any, given: NeighborParameters
) -> tuple[Array, Array, np.ndarray]:
    """Distances and indices, query after query, and where each query's begin."""
    radius = check_radius(radius, given)
    by_distance = check_flag("sort_results", by_distance)
    queries = block = model.read_queries(X)
    place = model.place
    xp = place.xp
    n_others = model.n_rows - (X is None)
    sign = -1 if model.metric_name == "inner_product" else 1
    none = place.zeros(0, xp.int64)
    parts = [(none, place.zeros(0, place.widest_float), none)]
    pending = place.arange(queries.shape[0])
    k = min(_FIRST_LIST, n_others)
    while k and pending.shape[0]:
        unfinished = []
        own = pending if X is None else None
        with progress(given.verbose, "Searching", block.shape[0], "rows"):
            for span, found in search_blocks(model, block, Question(k), own, given.n_jobs):
                inside = sign * found.distances <= sign * radius
                goes_on = inside[:, -1] & (k < n_others)
                inside = inside & ~goes_on[:, None]
                owner = xp.broadcast_to(pending[span][:, None], inside.shape)
                parts.append((owner[inside], found.distances[inside], found.indices[inside]))
                unfinished.append(pending[span][goes_on])
        pending = xp.concat(unfinished)
        block = gather(queries, pending)
        k = min(k * _GROWTH, n_others)
    owner, distances, indices = (xp.concat(field) for field in zip(*parts, strict=True))
    order = xp.argsort(owner if by_distance else owner * (n_others + 1) + indices, stable=True)
    bounds = xp.searchsorted(owner[order], place.arange(queries.shape[0] + 1))
    distances = xp.astype(distances[order], float_dtype(queries, model.rows))
    return distances, indices[order], to_numpy(bounds)


def by_query(values: Array, bounds: np.ndarray) -> np.ndarray:
    pieces = (values[start:stop] for start, stop in pairwise(bounds.tolist()))
    return np.fromiter(pieces, object, len(bounds) - 1)
