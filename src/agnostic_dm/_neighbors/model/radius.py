"""Searching the training rows by radius."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from ..._arrays import Array, Place, detach, float_dtype, is_array, require_memory, to_numpy
from ..._arrays.selection import gather
from ..._data.arrays import as_numbers
from ..._model.rows import map_rows, row_blocks
from ..._runtime.parameters import bad_parameter, check_flag, is_real
from ..search.parameters import NeighborParameters
from .queries import Searcher
from .reference_set import Question, ReferenceSet

# A radius is searched with lists of this length, and of so many times more for those that fill up.
_FIRST_LIST = 32
_GROWTH = 8
_BYTES_PER_ENTRY = 16  # a distance and an index
_BYTES_TO_ORDER_AN_ENTRY = 64
# A few queries go ahead where that costs little beside the rest, and the result could be large.
_SAMPLE_SIZE = 32
_MIN_QUERIES_FOR_A_SAMPLE = 1024
_MIN_PAIRS_FOR_A_SAMPLE = 2**22


def check_radius(radius: Any, given: NeighborParameters) -> float:
    radius = given.radius if radius is None else radius
    if not (is_real(radius) and radius >= (-math.inf if given.metric == "inner_product" else 0)):
        raise bad_parameter("radius", radius, "a number of at least 0")
    return float(radius)


def _radii(radius: Any, n_queries: int, place: Place, given: NeighborParameters) -> Array:
    """One for each query."""
    if not (isinstance(radius, list) or (is_array(radius) and radius.ndim)):
        return place.full(max(n_queries, 1), check_radius(radius, given), place.widest_float)
    radii = place.asarray(detach(as_numbers("radius", radius)), place.widest_float)
    if tuple(radii.shape) != (n_queries,) or not n_queries:
        raise bad_parameter("radius", radius, f"a number, or one for each of {n_queries} queries")
    check_radius(float(place.xp.min(radii)), given)
    return radii


def within_radius(
    model: ReferenceSet, X: Any, radius: Any, by_distance: Any, given: NeighborParameters
) -> tuple[Array, Array, np.ndarray]:
    """Distances and indices, query after query, and where each query's begin."""
    by_distance = check_flag("sort_results", by_distance)
    queries = model.read_queries(X)
    place = model.place
    xp = place.xp
    n_queries = queries.shape[0]
    radii = _radii(radius, n_queries, place, given)
    searcher = Searcher(model, n_queries, given.n_jobs)
    typical = _typical_count(searcher, queries, radii, is_own=X is None)
    # Half of the sample has so many, and so surely a quarter of the queries.
    _require_room(model, n_queries // 4 * typical)
    pieces: list[tuple[Array, Array]] = []
    n_found = 0

    def count_and_keep(block: Array, span: slice) -> Array:
        nonlocal n_found
        own = place.arange(span.start, span.stop) if X is None else None
        counts, distances, indices = _search_block(searcher, block, own, radii[span], by_distance)
        pieces.append((distances, indices))
        n_found += indices.shape[0]
        _require_room(model, n_found)  # Joining the pieces takes as much again.
        return counts

    cost = searcher.cost(Question(_FIRST_LIST), 8)
    cost = cost._replace(scratch_bytes=cost.scratch_bytes + _BYTES_TO_ORDER_AN_ENTRY * typical)
    counts = map_rows(count_and_keep, queries, cost, given.verbose, "Searching", keeps_sparse=True)
    bounds = np.cumulative_sum(to_numpy(counts), include_initial=True)
    # Without queries, the only piece is a made-up row's.
    distances, indices = (
        xp.concat(field)[: int(bounds[-1])] for field in zip(*pieces, strict=True)
    )
    return distances, indices, bounds


def _typical_count(searcher: Searcher, queries: Array, radii: Array, *, is_own: bool) -> int:
    """The median over a sample of the queries; 0 if the search is too small to take one."""
    model = searcher.model
    n_queries = queries.shape[0]
    if n_queries < _MIN_QUERIES_FOR_A_SAMPLE or n_queries * model.n_rows < _MIN_PAIRS_FOR_A_SAMPLE:
        return 0
    picks = np.random.default_rng(0).choice(n_queries, _SAMPLE_SIZE, replace=False)
    sample = model.place.asarray(picks)
    own = sample if is_own else None
    counts = _search_block(searcher, gather(queries, sample), own, radii[sample], by_distance=True)[
        0
    ]
    return int(np.median(to_numpy(counts)))


def _search_block(
    searcher: Searcher, queries: Array, own: Array | None, radii: Array, by_distance: bool
) -> tuple[Array, Array, Array]:
    """Each query's count, and then the distances and indices, query after query."""
    model = searcher.model
    place = model.place
    xp = place.xp
    n_others = model.n_rows - (own is not None)
    sign = -1 if model.metric_name == "inner_product" else 1
    none = place.zeros(0, xp.int64)
    parts = [(none, place.zeros(0, place.widest_float), none)]
    pending = place.arange(queries.shape[0])
    k = min(_FIRST_LIST, n_others)
    while k and pending.shape[0]:
        unfinished = []
        for span in row_blocks(pending, searcher.cost(Question(k), 8 * model.n_features)):
            asked = pending[span]
            left_out = None if own is None else gather(own, asked)
            found = searcher.find(gather(queries, asked), Question(k, allows_fewer=True), left_out)
            distances = found.distances(place.widest_float)
            inside = sign * distances <= sign * radii[asked][:, None]
            goes_on = inside[:, -1] & (k < n_others)
            inside = inside & ~goes_on[:, None]
            owner = xp.broadcast_to(asked[:, None], inside.shape)
            parts.append((owner[inside], distances[inside], found.indices[inside]))
            unfinished.append(asked[goes_on])
        pending = xp.concat(unfinished)
        _require_room(model, pending.shape[0] * k)  # Each of these has more than k.
        k = min(k * _GROWTH, n_others)
    owner, distances, indices = (xp.concat(field) for field in zip(*parts, strict=True))
    order = xp.argsort(owner if by_distance else owner * (n_others + 1) + indices, stable=True)
    bounds = xp.searchsorted(owner[order], place.arange(queries.shape[0] + 1))
    distances = xp.astype(distances[order], float_dtype(queries, model.rows))
    return bounds[1:] - bounds[:-1], distances, indices[order]


def _require_room(model: ReferenceSet, n_entries: int) -> None:
    what = f"{n_entries:,} or more neighbours within the radius"
    way_out = "Lower the radius, or pass X in blocks of rows"
    require_memory(model.place, _BYTES_PER_ENTRY * n_entries, what, way_out)


def by_query(values: Array, bounds: np.ndarray) -> np.ndarray:
    pieces = (values[start:stop] for start, stop in pairwise(bounds.tolist()))
    return np.fromiter(pieces, object, len(bounds) - 1)
