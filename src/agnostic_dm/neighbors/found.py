"""What a model asks of a search, and what it gets."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._arrays import Array, map_arrays
from .._arrays.selection import gather


class Carried(NamedTuple):
    """What predictions need of the training rows. A search brings it along for each neighbour."""

    targets: Any
    weights: Any
    rows: Any

    def take(self, indices: Array) -> "Carried":
        return map_arrays(lambda values: gather(values, indices), self)


class Question(NamedTuple):
    k: int
    needs_targets: bool = False
    needs_rows: bool = False

    def carried(self, targets: Any, weights: Any, rows: Array) -> Carried:
        if not self.needs_targets:
            return Carried(None, None, None)
        return Carried(targets, weights, rows if self.needs_rows else None)


class Found(NamedTuple):
    """The neighbours of some queries."""

    queries: Array
    dtype: Any  # of results that follow from the queries and the rows
    distances: Array  # (queries, k), in the widest float
    indices: Array  # (queries, k), among all the training rows
    carried: Carried  # each (queries, k, ...)

    def first(self, k: int) -> "Found":
        lists = (self.distances, self.indices, self.carried)
        return Found(self.queries, self.dtype, *map_arrays(lambda v: v[:, :k, ...], lists))


# One entry for each query: an array, or a tuple of them.
Answer = Callable[[Found], Any]
