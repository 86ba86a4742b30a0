"""Subtrees that minimise impurity + alpha * leaves."""

import heapq
from typing import NamedTuple

import numpy as np

from ..fitted.skeleton import Skeleton

# An alpha taken from the path must remove its own link, whatever the rounding.
_TIE = 1e-9


def splits_worth(skeleton: Skeleton, alpha: float) -> np.ndarray:
    """Flags of the splits whose best subtree gains more than `alpha` a split."""
    profit = np.zeros(len(skeleton.left))
    for nodes in reversed(skeleton.splits_by_depth):
        left = skeleton.left[nodes]
        total = skeleton.gain[nodes] - alpha * (1 + _TIE) + profit[left] + profit[left + 1]
        profit[nodes] = np.maximum(total, 0)
    return profit > 0


class Link(NamedTuple):
    """Splits that go together: a node's, and those below it that are stronger."""

    minus_alpha: float  # so that a heap yields the strongest first
    minus_node: int
    gain: float
    n_splits: int


def weakest_links(skeleton: Skeleton) -> list[Link]:
    """One tree's links, weakest first."""
    heaps: dict[int, list[Link]] = {}
    left = skeleton.left.tolist()
    gains = skeleton.gain.tolist()
    for node in reversed(skeleton.splits.tolist()):
        fewer, heap = sorted((heaps.pop(left[node] + side, []) for side in (0, 1)), key=len)
        for link in fewer:
            heapq.heappush(heap, link)
        gain = gains[node]
        n_splits = 1
        while heap and -heap[0].minus_alpha >= gain / n_splits * (1 - _TIE):
            link = heapq.heappop(heap)
            gain += link.gain
            n_splits += link.n_splits
        heapq.heappush(heap, Link(-gain / n_splits, -node, gain, n_splits))
        heaps[node] = heap
    return sorted(heaps.get(0, []), reverse=True)


def pruning_path(skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each link's alpha, after a first 0, with the impurity and the leaves that are then left."""
    links = [Link(0.0, 0, 0.0, 0), *weakest_links(skeleton)]
    minus_alpha, _, gain, n_splits = map(np.array, zip(*links, strict=True))
    impurity = np.delete(skeleton.cost, skeleton.splits).sum() + np.cumsum(gain)
    return 0.0 - minus_alpha, impurity, skeleton.trees.n_leaves - np.cumsum(n_splits)


def removal_alphas(skeleton: Skeleton) -> np.ndarray:
    """For each split, the least alpha at which it is gone; 0 at a leaf."""
    alphas = np.zeros(len(skeleton.left))
    alphas[skeleton.splits] = np.inf
    for link in weakest_links(skeleton):
        alphas[-link.minus_node] = -link.minus_alpha / (1 + _TIE)
    for nodes in skeleton.splits_by_depth:
        for child in (skeleton.left[nodes], skeleton.left[nodes] + 1):
            alphas[child] = np.minimum(alphas[child], alphas[nodes])
    return alphas
