"""The share of trees in which two rows meet in a leaf."""

from dataclasses import dataclass
from typing import Any

from .._arrays import Array, namespace, place_of, scatter_add
from .._arrays.segments import distinct_keys
from .._engines.contract.neighbors.direct_metrics import Hamming
from .._model.rows import Run
from .._runtime.threads import spans
from ..neighbors.functions import check_neighbor_count
from ..neighbors.pairwise import all_distances
from ..neighbors.search import find_neighbors
from ..tree.fitted.predicting import leaves_in_forest
from .leaf_mates import LeafMates
from .model import FittedForest

# Listing a meeting costs about as much as comparing this many leaves.
_COST_OF_MEETING = 100


@dataclass(frozen=True)
class ClosestRows:
    """For each row, the closest first; ties go to the lower index.

    Attributes
    ----------
    proximity : array of shape (rows, k)
        The share of the trees in which the two rows meet in a leaf.
    indices : array of shape (rows, k)
        The positions of the closest rows in `Y`, or without it in `X`.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = adm.RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> closest = forest.proximity(X, k=3)
    >>> closest.indices[50].tolist()
    [51, 65, 75]
    >>> closest.proximity[50].tolist()
    [0.95, 0.95, 0.95]
    """

    proximity: Array
    indices: Array


def proximity(forest: FittedForest, X: Any, Y: Any, k: int | None, run: Run) -> Any:
    trees = forest.trees
    leaves = leaves_in_forest(trees, forest.read_rows(X, allow_none=False), run)
    others = None
    if Y is not None:
        others = leaves_in_forest(trees, forest.read_rows(Y, allow_none=False), run)
    if k is None:
        return _as_shares(all_distances(Hamming(trees.n_trees), leaves, others), trees.n_trees)
    n_rows = (leaves if others is None else others).shape[0]
    k = check_neighbor_count("k", k, n_rows, without_self=Y is None)
    return _closest_rows(leaves, others, k, trees.node_count, run.n_jobs)


def _closest_rows(
    leaves: Array, others: Array | None, k: int, n_nodes: int, n_jobs: Any
) -> ClosestRows:
    """Without `others`, among the other rows of `leaves`."""
    place = place_of(leaves)
    n_queries, n_trees = leaves.shape
    xp = place.xp
    rows = leaves if others is None else others
    mates = LeafMates(rows, n_nodes)
    n_rows = rows.shape[0]
    if int(xp.sum(mates.count(leaves))) * _COST_OF_MEETING > n_queries * n_rows * n_trees:
        own = place.arange(n_queries).__getitem__ if others is None else None
        found = find_neighbors(Hamming(n_trees), leaves, rows, k, place.widest_float, own, n_jobs)
        return ClosestRows(_as_shares(found[0], n_trees), found[1])

    parts = []
    done = 0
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
    for block in spans(distances.shape[0], 1024):
        distances[block, :] = (namespace(distances).round(distances[block, :]) + n_trees) / n_trees
    return distances
