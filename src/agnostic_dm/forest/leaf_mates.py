"""The rows that share a leaf with a query, in any tree: what proximity and quantiles count."""

from collections.abc import Iterator
from typing import NamedTuple

from .._arrays import Array, memory_limit_at, namespace, place_of, scatter_add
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


class LeafMates:
    def __init__(self, leaves: Array, n_nodes: int) -> None:
        """`leaves` is (rows, trees), and counts nodes through all the trees."""
        xp = namespace(leaves)
        by_tree = [xp.astype(xp.argsort(tree), xp.int32) for tree in xp.unstack(leaves, axis=1)]
        flat = xp.reshape(leaves, (-1,))
        sizes = scatter_add(flat, xp.broadcast_to(xp.ones_like(flat[:1]), flat.shape), n_nodes)
        self.rows = xp.concat(by_tree)  # int32, leaf after leaf
        self.bounds = segment_bounds(sizes)  # (nodes + 1,) in `rows`

    def count(self, leaves: Array) -> Array:
        """(queries,): their meetings."""
        return namespace(leaves).sum(self.bounds[leaves + 1] - self.bounds[leaves], axis=1)

    def meet(self, leaves: Array, extra: int = 0) -> Iterator[Meetings]:
        """In blocks that leave memory for `extra` more items a query."""
        xp = namespace(leaves)
        n_queries, n_trees = leaves.shape
        most = memory_limit_at(place_of(leaves)) // _BYTES_PER_MEETING
        for outer in spans(n_queries, MOST_QUERIES):
            for inner in node_spans(self.count(leaves[outer, :]) + extra, most // 2):
                flat = xp.reshape(leaves[outer, :][inner, :], (-1,))
                segments, position = Segments.chosen(self.bounds, flat)
                owner = segments.owner
                rows = xp.astype(self.rows[position], xp.int64)
                yield Meetings(inner.stop - inner.start, owner // n_trees, flat[owner], rows)
