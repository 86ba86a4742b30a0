"""In few dimensions on the host, SciPy's k-d tree proposes each query's candidates.

The candidates then get exact keys, the numbers by which all searches rank rows. A query whose list
may be too short is reported as in doubt, and is searched again. So the tree's rounding and its
order of ties never show in a result.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from ..._arrays import Array
from ..._arrays.selection import gather
from ..._engines.contract import neighbor_metrics as metrics
from ..._engines.contract.neighbor_metrics import Metric, scaled
from ..._engines.contract.neighbor_primitives import Goal, Neighbors, merge
from ..._engines.contract.neighbor_products import Euclidean
from .scaling import choose_scale

# Building the tree costs as much as this many queries do without it.
_MIN_QUERIES = 1024
# With more features, a query visits nearly every leaf.
_MAX_FEATURES = 15
_ROWS_FOR_EACH_CANDIDATE = 16
_USUAL_CANDIDATES = 12
# The tree holds the rows in float64, which may take this many times the memory limit.
_MEMORY_FACTOR = 16
# Queries may be so many times larger than any row before the tree's sums overflow.
_HEADROOM = 2.0**32
# The tree's own sums are off by far less than this relative error, and this absolute one.
_SLACK = 1e-9
_UNDERFLOW = 1e-300


@dataclass(frozen=True)
class KdTree:
    """A tree of the rows at a scale of its own, so that it serves searches at any scale."""

    rows: np.ndarray  # (m, d), not scaled
    tree: cKDTree
    scale: np.ndarray  # (1, 1)
    limit: float  # the largest scaled coordinate that a query may have
    is_required: bool  # The caller named a tree, so use it even if brute force is quicker.

    @classmethod
    def build(
        cls, rows: np.ndarray, metric: Metric, leaf_size: int, is_required: bool = False
    ) -> "KdTree":
        scale = choose_scale(metric.degree, rows[None])[0] / _HEADROOM
        limit = choose_scale(metric.degree, np.ones((1, 1, rows.shape[1]))).item()
        with np.errstate(under="ignore"):
            points = scaled(rows, scale)
        tree = cKDTree(points, min(leaf_size, len(rows)), balanced_tree=False, compact_nodes=False)
        return cls(rows, tree, scale, limit, is_required)

    def serves(self, goal: Goal) -> bool:
        """Return whether the tree should answer this goal, whose list may be too long for it."""
        if self.is_required:
            return len(self.rows) >= _ROWS_FOR_EACH_CANDIDATE * _n_candidates(goal)
        return _beats_brute_force(self.rows.shape, _n_candidates(goal))

    def bytes_per_query(self, goal: Goal) -> int:
        return _n_candidates(goal) * (24 * self.rows.shape[1] + 32)

    def search(self, queries: Array, scale: Array, goal: Goal) -> tuple[Neighbors, np.ndarray]:
        """Return the neighbours of the queries (1, n, d), and which of them (1, n) are in doubt."""
        metric = goal.metric
        points = scaled(queries[0], self.scale)
        is_too_far = np.abs(points).max(axis=1) > self.limit
        points[is_too_far] = 0  # Any list will do for these, since they stay in doubt.
        picks = self.tree.query(points, _n_candidates(goal), p=_power(metric))[1]
        keys = _keys(metric, queries[0][:, None, :], gather(self.rows, picks), scale)
        last = keys.max(axis=1)
        found = Neighbors(keys[None, :, : goal.k], picks[None, :, : goal.k])
        # The tree's order stands wherever it is strict.
        unsorted = np.flatnonzero((keys[:, 1:] <= keys[:, :-1]).any(axis=1))
        if unsorted.size:
            found.keys[0, unsorted], found.indices[0, unsorted] = merge(
                [Neighbors(keys[unsorted], picks[unsorted])], goal.k
            )
        # Sums underflow first at the smaller of the two scales.
        underflow = _UNDERFLOW * max(1.0, scale.item() / self.scale.item()) ** metric.degree
        return found, is_too_far | (last * (1 - _SLACK) - underflow <= found.keys[..., -1])


def can_be_built(metric: Metric, n_features: int) -> bool:
    return _power(metric) is not None and n_features <= _MAX_FEATURES


def is_worth_building(
    n_queries: int, shape: tuple[int, ...], goal: Goal, memory_limit: int
) -> bool:
    """Return whether a tree of rows of `shape` (members, m, d) pays within one call."""
    n_members, _, n_features = shape
    return (
        n_members == 1
        and n_queries >= _MIN_QUERIES
        and can_be_built(goal.metric, n_features)
        and _beats_brute_force(shape, _n_candidates(goal))
        and _fits(shape, memory_limit)
    )


def is_worth_keeping(shape: tuple[int, ...], memory_limit: int) -> bool:
    """Return whether a tree of rows of `shape` (m, d) pays in later calls, for a usual k."""
    return _beats_brute_force(shape, _USUAL_CANDIDATES) and _fits(shape, memory_limit)


def _power(metric: Metric) -> float | None:
    """Return the metric's p as a Minkowski distance, or None if the tree cannot serve it."""
    if isinstance(metric, metrics.Minkowski):
        return metric.p if metric.degree == metric.p else None
    others: dict[type, float] = {metrics.Manhattan: 1.0, metrics.Chebyshev: math.inf}
    return 2.0 if isinstance(metric, Euclidean) else others.get(type(metric))


def _n_candidates(goal: Goal) -> int:
    """Return how many rows to ask the tree for.

    The shortlist has 8 spare places for loose bounds. The tree needs only one, to show that the
    k-th row has no tie.
    """
    return goal.shortlist - 7


def _beats_brute_force(shape: tuple[int, ...], n_candidates: int) -> bool:
    """Return whether the tree is quicker. Its cost about doubles with each dimension."""
    n_rows, n_features = shape[-2:]
    return n_rows >> n_features >= _ROWS_FOR_EACH_CANDIDATE * n_candidates


def _fits(shape: tuple[int, ...], memory_limit: int) -> bool:
    n_rows, n_features = shape[-2:]
    return n_rows * (8 * n_features + 32) <= _MEMORY_FACTOR * memory_limit


def _keys(metric: Metric, queries: Array, candidates: Array, scale: Array) -> np.ndarray:
    """Return the exact keys (n, c) between the queries (n, 1, d) and their candidates (n, c, d)."""
    if isinstance(metric, metrics.DirectMetric):
        return metric.tile(queries, candidates, scale)[:, 0, :]
    assert isinstance(metric, Euclidean)
    return metric.keys(scaled(queries, scale), scaled(candidates, scale))
