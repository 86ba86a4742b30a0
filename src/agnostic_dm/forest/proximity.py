"""The share of trees in which two rows meet in a leaf."""

from dataclasses import dataclass
from typing import Any

from .._arrays import Array, place_of, scatter_add
from .._arrays.segments import distinct_keys
from .._engines.portable.neighbors.direct_metrics import Hamming
from ..neighbors.pairwise import all_distances
from ..neighbors.search import find_neighbors
from .leaf_mates import LeafMates

# Listing a meeting costs about as much as comparing this many leaves.
_COST_OF_MEETING = 100


@dataclass(frozen=True)
class ClosestRows:
    """For each row, the closest first; ties go to the lower index.

    Attributes
    ----------
    proximity, indices : (rows, k)
    """

    proximity: Array
    indices: Array


def proximity_matrix(leaves: Array, others: Array | None) -> Array:
    """From (rows, trees) leaves."""
    matrix = all_distances(Hamming(leaves.shape[1]), leaves, others)
    return _as_shares(matrix, leaves.shape[1])


def closest_rows(
    leaves: Array, others: Array | None, k: int, n_nodes: int, n_jobs: Any
) -> ClosestRows:
    """Without `others`, among the other rows of `leaves`."""
    place, (n_queries, n_trees) = place_of(leaves), leaves.shape
    xp, rows = place.xp, leaves if others is None else others
    mates, n_rows = LeafMates.of(rows, n_nodes), rows.shape[0]
    if int(xp.sum(mates.count(leaves))) * _COST_OF_MEETING > n_queries * n_rows * n_trees:
        own = place.arange(n_queries).__getitem__ if others is None else None
        found = find_neighbors(Hamming(n_trees), leaves, rows, k, place.widest_float, own, n_jobs)
        return ClosestRows(_as_shares(found[0], n_trees), found[1])

    parts, done = [], 0
    for size, query, _, row in mates.meet(leaves, extra=k + 1):
        # The first rows are listed with no meeting, for a query that has too few mates.
        fillers = place.arange(size)[:, None] * n_rows + place.arange(min(k + 1, n_rows))
        listed = xp.concat([query * n_rows + row, xp.reshape(fillers, (-1,))])
        pairs, which = distinct_keys(listed, size * n_rows)
        meetings = scatter_add(which[: row.shape[0]], xp.ones_like(row), pairs.shape[0])
        query, row = pairs // n_rows, pairs % n_rows
        if others is None:
            meetings = xp.where(row == query + done, -1, meetings)
        order = xp.argsort(query * (n_trees + 2) - meetings, stable=True)
        best = order[xp.searchsorted(query, place.arange(size))[:, None] + place.arange(k)]
        parts.append((xp.astype(meetings[best], place.widest_float) / n_trees, row[best]))
        done += size
    return ClosestRows(*(xp.concat(field) for field in zip(*parts, strict=True)))


def _as_shares(distances: Array, n_trees: int) -> Array:
    """In place, and by way of the count, so that 3 of 10 is 0.3."""
    distances *= -n_trees
    for row in range(0, distances.shape[0], 1024):
        block = slice(row, min(row + 1024, distances.shape[0]))
        distances[block, :] = (
            place_of(distances).xp.round(distances[block, :]) + n_trees
        ) / n_trees
    return distances
