"""The rows that share a leaf with a query, in any tree: what proximity and quantiles count."""

from collections.abc import Iterator
from typing import NamedTuple

from .._arrays import Array, Place, namespace, require_memory, scatter_add
from .._arrays.segments import Segments, segment_bounds
from .._engines.contract.trees.splits import node_spans
from .._runtime.threads import spans

MOST_QUERIES = 2**12  # of a block
_BYTES_PER_MEETING = 128


class Meetings(NamedTuple):
    """Each time that a query of a block and a row are in one leaf, query after query."""

    n_queries: int
    query: Array
    leaf: Array
    row: Array


class LeafMates(NamedTuple):
    rows: Array  # int32, leaf after leaf, and ascending within each
    bounds: Array  # (nodes + 1,) in `rows`

    @classmethod
    def of(cls, leaves: Array, n_nodes: int) -> "LeafMates":
        """`leaves` is (rows, trees), and counts nodes through all the trees."""
        xp = namespace(leaves)
        orders = (xp.argsort(tree, stable=True) for tree in xp.unstack(leaves, axis=1))
        rows = xp.concat([xp.astype(order, xp.int32) for order in orders])
        flat = xp.reshape(leaves, (-1,))
        sizes = scatter_add(flat, xp.broadcast_to(xp.ones_like(flat[:1]), flat.shape), n_nodes)
        return cls(rows, segment_bounds(sizes))

    def n_meetings(self, leaves: Array) -> Array:
        """(queries,)"""
        return namespace(leaves).sum(self.bounds[leaves + 1] - self.bounds[leaves], axis=1)

    def meet(self, leaves: Array, extra: int, memory: int) -> Iterator[Meetings]:
        """In blocks that leave `memory` for `extra` more items a query."""
        xp = namespace(leaves)
        n_queries, n_trees = leaves.shape
        most = memory // _BYTES_PER_MEETING
        for outer in spans(n_queries, MOST_QUERIES):
            for inner in node_spans(self.n_meetings(leaves[outer, :]) + extra, most // 2):
                flat = xp.reshape(leaves[outer, :][inner, :], (-1,))
                segments, position = Segments.chosen(self.bounds, flat)
                owner = segments.owner
                rows = xp.astype(self.rows[position], xp.int64)
                yield Meetings(inner.stop - inner.start, owner // n_trees, flat[owner], rows)


def require_memory_for_mates(place: Place, n_rows: int, n_trees: int, item_bytes: int) -> None:
    what = f"the leaves of {n_rows:,} rows in {n_trees:,} trees"
    require_memory(place, item_bytes * n_rows * n_trees, what, "Use fewer rows or trees")
