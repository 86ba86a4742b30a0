"""Finding the training rows within a radius of each query.

This is a search for the k nearest. A query whose k-th neighbour still lies within the radius is
searched again with a larger k.
"""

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

# The first k, and the factor by which it grows.
_FIRST_K = 32
_GROWTH = 8
_BYTES_PER_ENTRY = 16  # a distance and an index
_BYTES_TO_ORDER_AN_ENTRY = 64
# In a large search, a sample of the queries shows how long the lists will be.
_SAMPLE_SIZE = 32
_MIN_QUERIES_FOR_A_SAMPLE = 1024
_MIN_PAIRS_FOR_A_SAMPLE = 2**22


def within_radius(
    model: ReferenceSet, X: Any, radius: Any, sort_results: Any, parameters: NeighborParameters
) -> tuple[Array, Array, np.ndarray]:
    """Return flat distances and indices, and bounds: query i has `bounds[i]:bounds[i + 1]`."""
    sort_results = check_flag("sort_results", sort_results)
    queries = model.read_queries(X)
    place = model.place
    xp = place.xp
    n_queries = queries.shape[0]
    radii = _radii(radius, n_queries, place, parameters)
    searcher = Searcher(model, n_queries, parameters.n_jobs)
    typical = _typical_count(searcher, queries, radii, is_own=X is None)
    # Half of the sample has at least `typical` neighbours, so surely a quarter of the queries do.
    _require_memory_for(model, n_queries // 4 * typical)
    pieces: list[tuple[Array, Array]] = []
    n_found = 0

    def count_and_keep(block: Array, span: slice) -> Array:
        nonlocal n_found
        own = place.arange(span.start, span.stop) if X is None else None
        counts, distances, indices = _search_block(searcher, block, own, radii[span], sort_results)
        pieces.append((distances, indices))
        n_found += indices.shape[0]
        _require_memory_for(model, n_found)  # Joining the pieces takes as much again.
        return counts

    cost = searcher.cost(Question(_FIRST_K), 8)
    cost = cost._replace(scratch_bytes=cost.scratch_bytes + _BYTES_TO_ORDER_AN_ENTRY * typical)
    counts = map_rows(
        count_and_keep, queries, cost, parameters.verbose, "Searching", keeps_sparse=True
    )
    bounds = np.cumulative_sum(to_numpy(counts), include_initial=True)
    # Without queries, the only piece is a made-up row's.
    distances, indices = (
        xp.concat(field)[: int(bounds[-1])] for field in zip(*pieces, strict=True)
    )
    return distances, indices, bounds


def check_radius(radius: Any, parameters: NeighborParameters) -> float:
    """Return `radius`, or the estimator's own if that is None, as a checked float."""
    radius = parameters.radius if radius is None else radius
    if not (
        is_real(radius) and radius >= (-math.inf if parameters.metric == "inner_product" else 0)
    ):
        raise bad_parameter("radius", radius, "a number of at least 0")
    return float(radius)


def by_query(values: Array, bounds: np.ndarray) -> np.ndarray:
    """Split flat values at `bounds`, into an object array with one array for each query."""
    pieces = (values[start:stop] for start, stop in pairwise(bounds.tolist()))
    return np.fromiter(pieces, object, len(bounds) - 1)


def _radii(radius: Any, n_queries: int, place: Place, parameters: NeighborParameters) -> Array:
    """Return a checked radius for each query, from one number or from a list."""
    if not (isinstance(radius, list) or (is_array(radius) and radius.ndim)):
        return place.full(max(n_queries, 1), check_radius(radius, parameters), place.widest_float)
    radii = place.asarray(detach(as_numbers("radius", radius)), place.widest_float)
    if tuple(radii.shape) != (n_queries,) or not n_queries:
        raise bad_parameter("radius", radius, f"a number, or one for each of {n_queries} queries")
    check_radius(float(place.xp.min(radii)), parameters)
    return radii


def _typical_count(searcher: Searcher, queries: Array, radii: Array, *, is_own: bool) -> int:
    """Return the median number of neighbours in a sample of queries, or 0 for a small search."""
    model = searcher.model
    n_queries = queries.shape[0]
    if n_queries < _MIN_QUERIES_FOR_A_SAMPLE or n_queries * model.n_rows < _MIN_PAIRS_FOR_A_SAMPLE:
        return 0
    picks = np.random.default_rng(0).choice(n_queries, _SAMPLE_SIZE, replace=False)
    sample = model.place.asarray(picks)
    own = sample if is_own else None
    block = gather(queries, sample)
    counts, _, _ = _search_block(searcher, block, own, radii[sample], sort_results=True)
    return int(np.median(to_numpy(counts)))


def _search_block(
    searcher: Searcher, queries: Array, own: Array | None, radii: Array, sort_results: bool
) -> tuple[Array, Array, Array]:
    """Return each query's number of neighbours, and their flat distances and indices."""
    model = searcher.model
    place = model.place
    xp = place.xp
    n_others = model.n_rows - (own is not None)
    sign = -1 if model.metric_name == "inner_product" else 1
    empty = place.zeros(0, xp.int64)
    parts = [(empty, place.zeros(0, place.widest_float), empty)]
    pending = place.arange(queries.shape[0])
    k = min(_FIRST_K, n_others)
    while k and pending.shape[0]:
        unfinished = []
        for span in row_blocks(pending, searcher.cost(Question(k), 8 * model.n_features)):
            asked = pending[span]
            left_out = None if own is None else gather(own, asked)
            found = searcher.find(gather(queries, asked), Question(k, allows_fewer=True), left_out)
            distances = found.distances(place.widest_float)
            inside = sign * distances <= sign * radii[asked][:, None]
            is_full = inside[:, -1] & (k < n_others)
            inside = inside & ~is_full[:, None]
            owner = xp.broadcast_to(asked[:, None], inside.shape)
            parts.append((owner[inside], distances[inside], found.indices[inside]))
            unfinished.append(asked[is_full])
        pending = xp.concat(unfinished)
        _require_memory_for(model, pending.shape[0] * k)  # Each of these has more than k.
        k = min(k * _GROWTH, n_others)
    owner, distances, indices = (xp.concat(field) for field in zip(*parts, strict=True))
    order = xp.argsort(owner if sort_results else owner * (n_others + 1) + indices, stable=True)
    bounds = xp.searchsorted(owner[order], place.arange(queries.shape[0] + 1))
    distances = xp.astype(distances[order], float_dtype(queries, model.rows))
    return bounds[1:] - bounds[:-1], distances, indices[order]


def _require_memory_for(model: ReferenceSet, n_entries: int) -> None:
    what = f"{n_entries:,} or more neighbours within the radius"
    way_out = "Lower the radius, or pass X in blocks of rows"
    require_memory(model.place, _BYTES_PER_ENTRY * n_entries, what, way_out)
