"""Proximity: the share of a forest's trees in which two rows reach the same leaf.

Each time that a query and a row share a leaf is a meeting. The closest rows are found by listing
the meetings where those are few, and otherwise by comparing the leaves of every pair of rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._arrays import (
    Array,
    Place,
    memory_limit_at,
    namespace,
    place_of,
    require_memory,
    scatter_add,
)
from ..._arrays.segments import Segments, distinct_keys, segment_bounds
from ..._engines.contract.neighbor_metrics import Hamming
from ..._engines.contract.tree_primitives import node_spans
from ..._model.rows import RowCost, Run, map_rows
from ..._neighbors.search.blocks import find_neighbors
from ..._neighbors.search.functions import check_neighbor_count
from ..._neighbors.search.pairwise import all_distances
from ..._runtime.parameters import check_integer
from ..._runtime.threads import spans
from ..fitted.predicting import leaves_in_forest
from .model import FittedForest

MOST_QUERIES = 2**12  # in one block
_BYTES_PER_MEETING = 128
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
    """Return the (rows of X, rows of Y) proximities, or with `k` each row's `ClosestRows`."""
    trees = forest.trees
    place = forest.place
    queries = forest.read_rows(X)
    rows = queries if Y is None else forest.read_rows(Y, allow_none=False)
    n_queries, n_rows = queries.shape[0], rows.shape[0]
    if n_rows == 0:  # An empty X is compared with itself.
        empty = place.zeros((0, 0 if k is None else check_integer("k", k, 1)), place.widest_float)
        return empty if k is None else ClosestRows(empty, place.xp.astype(empty, place.xp.int64))
    if k is None:
        cost = RowCost(8 * n_rows, 8 * n_rows + 8 * trees.n_trees)
        way_out = "Pass X in blocks of rows, or pass k for the closest rows only"
    else:
        k = check_neighbor_count("k", k, n_rows, without_self=Y is None)
        cost = RowCost(16 * k, 16 * k + 24 * trees.n_trees, most_rows=MOST_QUERIES)
        way_out = "Lower k, or pass X in blocks of rows"
    what = f"the proximities of {n_queries:,} rows"
    require_memory(place, n_queries * cost.result_bytes, what, way_out)
    require_memory_for_leaves(place, n_rows, trees.n_trees, 16)
    quiet = Run(run.n_jobs)
    others = leaves_in_forest(trees, rows, quiet)

    def leaves_of(block: Array, span: slice) -> Array:
        return others[span, :] if Y is None else leaves_in_forest(trees, block, quiet)

    def to_all(block: Array, span: slice) -> Array:
        is_symmetric = Y is None and block.shape[0] == n_rows
        pair = leaves_of(block, span), None if is_symmetric else others
        return _as_shares(all_distances(Hamming(trees.n_trees), *pair), trees.n_trees)

    if k is None:
        return map_rows(to_all, queries, cost, run.verbose, "Proximity")
    by_leaf = RowsByLeaf.of(others, trees.node_count)

    def to_closest(block: Array, span: slice) -> tuple[Array, Array]:
        leaves = leaves_of(block, span)
        own = place.arange(span.start, span.stop) if Y is None else None
        n_meetings = int(place.xp.sum(by_leaf.n_meetings(leaves)))
        if n_meetings * _COST_OF_MEETING > block.shape[0] * n_rows * trees.n_trees:
            return _by_comparing(leaves, own, others, k, run.n_jobs)
        return _by_listing(leaves, own, by_leaf, k)

    return ClosestRows(*map_rows(to_closest, queries, cost, run.verbose, "Proximity"))


def _by_comparing(
    leaves: Array, own: Array | None, others: Array, k: int, n_jobs: Any
) -> tuple[Array, Array]:
    """Find the `k` closest rows as the nearest neighbours by Hamming distance between leaves.

    `own` holds the row that each query must leave out, if any.
    """
    n_trees = leaves.shape[1]
    wide = place_of(leaves).widest_float
    own_of = None if own is None else own.__getitem__
    distances, indices = find_neighbors(Hamming(n_trees), leaves, others, k, wide, own_of, n_jobs)
    return _as_shares(distances, n_trees), indices


class _Meetings(NamedTuple):
    """The meetings of a block of queries, query after query. Each array is (meetings,)."""

    n_queries: int
    query: Array
    leaf: Array
    row: Array


class RowsByLeaf(NamedTuple):
    """An index from each leaf of a forest to the rows that reach it."""

    rows: Array  # (trees * rows,) int32, leaf after leaf, and ascending within a leaf
    bounds: Array  # (nodes + 1,) where each leaf begins in `rows`

    @classmethod
    def of(cls, leaves: Array, n_nodes: int) -> "RowsByLeaf":
        """Index (rows, trees) `leaves`, whose nodes are counted through all the trees."""
        xp = namespace(leaves)
        orders = (xp.argsort(tree, stable=True) for tree in xp.unstack(leaves, axis=1))
        rows = xp.concat([xp.astype(order, xp.int32) for order in orders])
        flat = xp.reshape(leaves, (-1,))
        sizes = scatter_add(flat, xp.broadcast_to(xp.ones_like(flat[:1]), flat.shape), n_nodes)
        return cls(rows, segment_bounds(sizes))

    def n_meetings(self, leaves: Array) -> Array:
        """Count the meetings of each query, from its row of the (queries, trees) `leaves`."""
        return namespace(leaves).sum(self.bounds[leaves + 1] - self.bounds[leaves], axis=1)

    def meet(self, leaves: Array, extra: int, memory: int) -> Iterator[_Meetings]:
        """Yield the meetings of blocks of queries.

        A block keeps to `memory`, with room for `extra` more items for each query.
        """
        xp = namespace(leaves)
        n_queries, n_trees = leaves.shape
        most = memory // _BYTES_PER_MEETING
        for outer in spans(n_queries, MOST_QUERIES):
            for inner in node_spans(self.n_meetings(leaves[outer, :]) + extra, most // 2):
                flat = xp.reshape(leaves[outer, :][inner, :], (-1,))
                segments, position = Segments.chosen(self.bounds, flat)
                owner = segments.owner
                rows = xp.astype(self.rows[position], xp.int64)
                yield _Meetings(inner.stop - inner.start, owner // n_trees, flat[owner], rows)


def _by_listing(
    leaves: Array, own: Array | None, by_leaf: RowsByLeaf, k: int
) -> tuple[Array, Array]:
    """Find the `k` closest rows by counting each query's meetings with each row."""
    place = place_of(leaves)
    xp = place.xp
    n_trees = leaves.shape[1]
    n_rows = by_leaf.rows.shape[0] // n_trees
    shares = []
    indices = []
    done = 0
    for size, query, _, row in by_leaf.meet(leaves, k + 1, memory_limit_at(place)):
        # The first rows are always listed, to fill up a query that meets fewer than k rows.
        fillers = place.arange(size)[:, None] * n_rows + place.arange(min(k + 1, n_rows))
        listed = xp.concat([query * n_rows + row, xp.reshape(fillers, (-1,))])
        pairs, which = distinct_keys(listed, size * n_rows)
        meetings = scatter_add(which[: row.shape[0]], xp.ones_like(row), pairs.shape[0])
        query, row = pairs // n_rows, pairs % n_rows
        if own is not None:
            meetings = xp.where(row == own[query + done], -1, meetings)
        order = xp.argsort(query * (n_trees + 2) - meetings, stable=True)
        best = order[xp.searchsorted(query, place.arange(size))[:, None] + place.arange(k)]
        shares.append(xp.astype(meetings[best], place.widest_float) / n_trees)
        indices.append(row[best])
        done += size
    return xp.concat(shares), xp.concat(indices)


def _as_shares(distances: Array, n_trees: int) -> Array:
    """Turn Hamming distances into proximities, overwriting `distances`.

    They are rounded to counts of trees first, so that 3 of 10 is exactly 0.3.
    """
    distances *= -n_trees
    shares = namespace(distances).round(distances)
    shares += n_trees
    shares /= n_trees
    return shares


def require_memory_for_leaves(place: Place, n_rows: int, n_trees: int, item_bytes: int) -> None:
    what = f"the leaves of {n_rows:,} rows in {n_trees:,} trees"
    require_memory(place, item_bytes * n_rows * n_trees, what, "Use fewer rows or trees")
