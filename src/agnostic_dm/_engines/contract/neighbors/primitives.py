"""What the search needs of an engine. All engines find the same neighbours."""

from typing import Protocol

from ...._arrays import Array
from .direct_metrics import DirectMetric
from .lists import Goal, Neighbors
from .metric import Scaling


class NearestSoFar(Protocol):
    """The nearest rows of some queries, as blocks of rows are admitted."""

    def admit(self, rows: Array, first_index: int, /) -> None:
        """Take in rows (members, m, d)."""

    def finish(self) -> tuple[Neighbors, Array]:
        """The neighbours, and which queries (members, n) need a longer shortlist to be sure."""


class NeighborPrimitives(Protocol):
    def nearest(self, queries: Array, scaling: Scaling, goal: Goal, /) -> NearestSoFar:
        """Begin a search for queries (members, n, d)."""

    def direct_tile(self, metric: DirectMetric, a: Array, b: Array, scale: Array, /) -> Array:
        """`metric.tile(a, b, scale)`, to rounding."""

    def gains_from_ceilings(self, goal: Goal, /) -> bool:
        """Whether a search is quicker with `goal.ceilings`. It is right either way."""

    def block_rows(self, n_queries: int, n_features: int, goal: Goal, /) -> int:
        """How many rows to admit at a time, memory allowing."""

    def bytes_per_row(self, n_features: int, /) -> int:
        """Scratch space for each row of a block."""

    def bytes_per_query(self, n_rows: int, n_features: int, goal: Goal, /) -> int:
        """Scratch space for each query, with blocks of `n_rows`."""
