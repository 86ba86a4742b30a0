"""The Euclidean search for so few queries that preparing a matrix product would not pay.

Each row is read once. A quick, vectorised sum of its squared differences bounds its *key*, the same
sum in a fixed order. Only rows that this bound cannot rule out get their key.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...contract.neighbor_metrics import Scaling, scaled
from ...contract.neighbor_primitives import Goal, Neighbors, no_neighbors
from ...contract.neighbor_products import Euclidean, rounding_share
from ..compiler import inlined, kernel, read_only
from .heaps import for_kernels, in_order, offer
from .products import folded_sum

_MOST_QUERIES = 4  # With more, a matrix product is quicker.
_BLOCK_VALUES = 2**21
_MOST_BLOCK_ROWS = 2**15


class _Rough(NamedTuple):
    """How keys are estimated: `(min(sum, largest) * discount - slack) * gain` is a lower bound."""

    queries: np.ndarray  # (members, n, d), times `scale`
    scale: np.ndarray  # (members,), in the dtype of the sum
    gain: np.ndarray  # (members,)
    largest: float
    discount: float
    slack: float


def suits(n_queries: int, goal: Goal) -> bool:
    """Return whether this search is the quickest for the goal and the number of queries."""
    return isinstance(goal.metric, Euclidean) and n_queries <= _MOST_QUERIES


def block_rows(n_features: int) -> int:
    """Return a size that outweighs the Python call. Sorted data makes larger blocks slow."""
    return min(_BLOCK_VALUES // n_features, _MOST_BLOCK_ROWS)


class ByDifferences:
    """The nearest rows so far of a few queries, kept in heaps."""

    def __init__(self, queries: np.ndarray, scaling: Scaling, goal: Goal) -> None:
        self.queries = for_kernels(queries)
        self.scale = read_only(scaling.scale)
        self.points = read_only(scaled(queries, scaling.scale))
        self.rough: _Rough | None = None  # It depends on the rows' dtype.
        self.heaps = no_neighbors(queries, scaling, goal)
        self.terms = np.empty(queries.shape[-1])

    def admit(self, rows: np.ndarray, first_index: int) -> None:
        rows = for_kernels(rows)
        self.rough = self.rough or _rough(self.queries, self.scale, rows)
        # Numba types a plain tuple much faster than a named one.
        heaps, rough = tuple(self.heaps), tuple(self.rough)
        _admit((self.points, self.scale), rough, (rows, first_index), heaps, self.terms)

    def finish(self) -> tuple[Neighbors, np.ndarray]:
        return in_order(self.heaps)


def _rough(queries: np.ndarray, scale: np.ndarray, rows: np.ndarray) -> _Rough:
    """Plan the estimate: in float32 without scaling if that holds the values, else in float64."""
    dtype = np.result_type(queries, rows, np.float32)
    own_scale = np.ones_like(scale, dtype) if dtype == np.float32 else scale
    limits, n_features = np.finfo(dtype), queries.shape[-1]
    return _Rough(
        read_only(scaled(queries, own_scale)),
        read_only(own_scale.ravel()),
        (scale / own_scale).ravel() ** 2,
        float(limits.max),
        1 - rounding_share(n_features, float(limits.eps)),
        n_features * float(limits.smallest_normal),
    )


@kernel
def _admit(query_side: Any, rough: Any, row_side: Any, heaps: Any, terms: Any) -> None:
    """Offer each query's heap every row whose estimate does not rule it out."""
    points, scales = query_side
    rough_points, rough_scales, gains, largest, discount, slack = rough
    rows, first_index = row_side
    for member in range(points.shape[0]):
        scale, rough_scale, gain = scales[member, 0, 0], rough_scales[member], gains[member]
        for i in range(points.shape[1]):
            point, rough_point = points[member, i], rough_points[member, i]
            keys, indices = heaps[0][member, i], heaps[1][member, i]
            for position in range(rows.shape[1]):
                row = rows[member, position]
                total = _sum_in_any_order(rough_point, row, rough_scale)
                if (min(total, largest) * discount - slack) * gain <= keys[0]:
                    for feature in range(terms.size):
                        terms[feature] = _term(point[feature], row[feature], scale)
                    offer(keys, indices, folded_sum(terms), first_index + position)


@partial(inlined, fastmath=False)
def _term(scaled_value: Any, value: Any, scale: Any) -> Any:
    """Square one difference, in a function of its own so that fast-math cannot rearrange it."""
    difference = scaled_value - value * scale
    return difference * difference


@partial(inlined, fastmath={"reassoc"})
def _sum_in_any_order(point: Any, row: Any, scale: Any) -> Any:
    total = np.float32(0)
    for feature in range(row.size):
        total += _term(point[feature], row[feature], scale)
    return total
