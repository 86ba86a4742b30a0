"""What a search hands to the predictors."""

from typing import NamedTuple

from .._arrays import Array


class Found(NamedTuple):
    """The neighbours of some of the queries."""

    span: slice
    queries: Array
    distances: Array  # (queries, k), in the widest float
    indices: Array  # (queries, k), among all the training rows

    def first(self, k: int) -> "Found":
        return self._replace(distances=self.distances[:, :k], indices=self.indices[:, :k])
