"""The rows that share a leaf with a query, in any tree: what proximity and quantiles count."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._arrays import Array, memory_limit_at, place_of, scatter_add
from .._arrays.segments import segment_bounds, segment_items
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


@dataclass(frozen=True)
class LeafMates:
    rows: Array  # int32, leaf after leaf
    bounds: Array  # (nodes + 1,) in `rows`
    n_rows: int

    @classmethod
    def of(cls, leaves: Array, n_nodes: int) -> "LeafMates":
        """`leaves` is (rows, trees), and counts nodes through all the trees."""
        xp = place_of(leaves).xp
        by_tree = [
            xp.astype(xp.argsort(of_tree), xp.int32) for of_tree in xp.unstack(leaves, axis=1)
        ]
        flat = xp.reshape(leaves, (-1,))
        sizes = scatter_add(flat, xp.broadcast_to(xp.ones_like(flat[:1]), flat.shape), n_nodes)
        return cls(xp.concat(by_tree), segment_bounds(sizes), leaves.shape[0])

    def count(self, leaves: Array) -> Array:
        """(queries,): their meetings."""
        return place_of(leaves).xp.sum(self.bounds[leaves + 1] - self.bounds[leaves], axis=1)

    def meet(self, leaves: Array, extra: int = 0) -> Iterator[Meetings]:
        """In blocks that leave room for `extra` more items a query."""
        place = place_of(leaves)
        xp = place.xp
        most = memory_limit_at(place) // _BYTES_PER_MEETING
        for outer in spans(leaves.shape[0], MOST_QUERIES):
            for inner in node_spans(self.count(leaves[outer, :]) + extra, most // 2):
                flat = xp.reshape(leaves[outer, :][inner, :], (-1,))
                owner, position = segment_items(self.bounds, flat)
                rows = xp.astype(self.rows[position], xp.int64)
                yield Meetings(
                    inner.stop - inner.start, owner // leaves.shape[1], flat[owner], rows
                )
