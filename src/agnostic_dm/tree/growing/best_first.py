"""`max_leaf_nodes`: a best-first tree, cut from one grown depth by depth."""

import heapq

import numpy as np

from ..._arrays import Array, to_numpy
from ..._engines.contract.trees.state import LEAF
from ..._engines.contract.trees.values import rounded_gain
from ..fitted.skeleton import Skeleton


class LeafBudget:
    """Tells the grower which splits can still be among a tree's first `max_leaves - 1`.

    A split's turn comes no sooner than that of the weakest split on its path. So it is out once
    enough others have a stronger weakest one.
    """

    def __init__(self, max_leaves: int, n_trees: int) -> None:
        self.n_splits = max_leaves - 1
        self.n_trees = n_trees
        self.inherited = np.full(n_trees, np.inf)  # for each node of the frontier
        self.tree = np.zeros(0, np.int64)  # of the strongest splits so far
        self.strength = np.zeros(0)

    def admit(self, nodes: Array, tree: Array, gain: Array) -> np.ndarray:
        tree = to_numpy(tree)
        strength = np.clip(to_numpy(gain), 0, self.inherited[to_numpy(nodes)])
        trees = np.r_[self.tree, tree]
        strengths = np.r_[self.strength, strength]
        order = np.lexsort((-strengths, trees))
        rank = np.arange(len(order)) - np.searchsorted(trees[order], trees[order])  # in its tree
        self.tree = trees[order[rank < self.n_splits]]
        self.strength = strengths[order[rank < self.n_splits]]
        weakest = order[rank == self.n_splits - 1]
        bar = np.bincount(trees[weakest], strengths[weakest], self.n_trees)  # 0 with too few splits
        admitted = strength >= bar[tree] * (1 - 1e-5)  # Near-ties are settled by the final cut.
        self.inherited = np.repeat(strength[admitted], 2)
        return admitted


def best_first_splits(skeleton: Skeleton, gains: np.ndarray, max_leaves: int) -> np.ndarray:
    """Flags of the nodes that stay split."""
    mantissa, exponent = np.frexp(gains)
    gain = np.ldexp(rounded_gain(mantissa), exponent).tolist()
    left = skeleton.left.tolist()
    kept = np.zeros(len(gain), bool)
    for root in skeleton.roots.tolist():
        waiting = [(0.0, root)] * (left[root] != LEAF)
        for _ in range(max_leaves - 1):
            if not waiting:
                break
            node = heapq.heappop(waiting)[1]
            kept[node] = True
            for child in (left[node], left[node] + 1):
                if left[child] != LEAF:
                    heapq.heappush(waiting, (-gain[child], child))
    return kept
