"""What a model asks of a search, and what it gets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, map_arrays, namespace
from .._arrays.selection import gather
from .._engines.contract.neighbors.metric import Metric


class Carried(NamedTuple):
    """What predictions need of the training rows. A search brings it along for each neighbour."""

    targets: Any
    weights: Any
    rows: Any

    def take(self, indices: Array) -> "Carried":
        return Carried._make(None if part is None else gather(part, indices) for part in self)


class Question(NamedTuple):
    k: int
    needs_targets: bool = False
    needs_rows: bool = False
    allows_fewer: bool = False  # than k, where sparse precomputed distances store no more

    def carried(self, targets: Any, weights: Any, rows: Array) -> Carried:
        if not self.needs_targets:
            return Carried(None, None, None)
        return Carried(targets, weights, rows if self.needs_rows else None)


class Found(NamedTuple):
    """The neighbours of some queries."""

    queries: Array
    dtype: Any  # of results that follow from the queries and the rows
    metric: Metric
    scale: Array  # (1, 1), of the keys
    keys: Array  # (queries, k), in the widest float
    indices: Array  # (queries, k), among all the training rows
    carried: Carried  # each (queries, k, ...)
    is_made_up: bool = False  # only to show the form of an answer

    def distances(self, dtype: Any) -> Array:
        with np.errstate(over="ignore", under="ignore"):
            wide = self.metric.distances(self.keys, self.scale)
            return namespace(wide).astype(wide, dtype, copy=False)

    def first(self, k: int) -> "Found":
        lists = {"keys": self.keys, "indices": self.indices, "carried": self.carried}
        return self._replace(**map_arrays(lambda values: values[:, :k, ...], lists))


# One entry for each query: an array, or a tuple of them.
Answer = Callable[[Found], Any]
