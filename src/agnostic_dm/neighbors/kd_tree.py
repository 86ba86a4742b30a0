"""In few dimensions on the host, SciPy's k-d tree proposes the candidates.

As with bounds from products, the candidates get their exact keys, and a query whose list may be
too short is reported as in doubt. So the tree's rounding and its order of ties never show.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from .._arrays import HOST, Array
from .._engines import Engine
from .._engines.contract.neighbors import direct_metrics as direct
from .._engines.contract.neighbors.lists import Goal, Neighbors, merge
from .._engines.contract.neighbors.metric import Metric, scaled
from .._engines.contract.neighbors.product_metrics import Euclidean

# Building the tree costs as much as so many queries do without it.
_LEAST_QUERIES = 1024
# The tree holds the rows in float64, which may take this many times the memory limit.
_MEMORY_FACTOR = 16
# Far more than the tree's own sums can be off by.
_SLACK = 1e-9
_UNDERFLOW = 1e-300


def _power(metric: Metric) -> float | None:
    if isinstance(metric, direct.Minkowski):
        return metric.p if metric.degree == metric.p else None
    return {Euclidean: 2.0, direct.Manhattan: 1.0, direct.Chebyshev: math.inf}.get(type(metric))


def _n_candidates(goal: Goal) -> int:
    """Unlike loose bounds, the tree needs only one beyond k to show that there is no tie.

    The shortlist has 8 spare places for that.
    """
    return goal.shortlist - 7


def _beats_a_sweep(shape: tuple[int, ...], goal: Goal) -> bool:
    """A query's cost in the tree about doubles with each dimension."""
    n_rows, n_features = shape[-2:]
    return n_rows >> n_features >= 16 * _n_candidates(goal)


def is_worth_building(engine: Engine, n_queries: int, shape: tuple[int, ...], goal: Goal) -> bool:
    n_members, n_rows, n_features = shape
    return (
        engine.place == HOST
        and n_members == 1
        and n_queries >= _LEAST_QUERIES
        and _power(goal.metric) is not None
        and _beats_a_sweep(shape, goal)
        and n_rows * (8 * n_features + 32) <= _MEMORY_FACTOR * engine.memory_limit
    )


@dataclass(frozen=True)
class KdTree:
    tree: cKDTree
    scale: np.ndarray

    @classmethod
    def build(cls, rows: Array, scale: np.ndarray, kept: np.ndarray | None) -> "KdTree":
        """If only some rows are `kept`, its results count among those."""
        points = scaled(rows if kept is None else rows[:, kept], scale)[0]
        return cls(cKDTree(points, balanced_tree=False, compact_nodes=False), scale)

    def serves(self, goal: Goal) -> bool:
        return _beats_a_sweep(self.tree.data.shape, goal)

    def search(self, queries: Array, goal: Goal) -> tuple[Neighbors, np.ndarray]:
        """The neighbours, and which queries (1, n) need a longer list to be sure."""
        metric = goal.metric
        points = scaled(queries, self.scale)[0]
        picks = self.tree.query(points, _n_candidates(goal), p=_power(metric))[1]
        pairs = points[:, None, :], np.take(self.tree.data, picks, axis=0)
        if isinstance(metric, direct.DirectMetric):
            keys = metric.tile(*pairs, np.ones((1, 1, 1)))[:, 0, :]
        else:
            assert isinstance(metric, Euclidean)
            keys = metric.keys(*pairs)
        found = Neighbors(keys[None, :, : goal.k], picks[None, :, : goal.k])
        # The tree's order stands wherever it is strict.
        unsorted = np.flatnonzero((keys[:, 1:] <= keys[:, :-1]).any(axis=1))
        last = keys.max(axis=1)
        found.keys[0, unsorted], found.indices[0, unsorted] = merge(
            [Neighbors(keys[unsorted], picks[unsorted])], goal.k
        )
        return found, last * (1 - _SLACK) - _UNDERFLOW <= found.keys[..., -1]
