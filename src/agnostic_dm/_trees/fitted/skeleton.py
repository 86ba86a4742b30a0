"""The structure and gains of fitted trees on the host, and cutting branches off them.

Pruning and reading walk from node to node, which is slow on a device. The nodes are the model and
not the data, so they may be copied to the host.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._arrays import map_arrays, place_of, to_numpy
from ..._engines.contract.tree_state import CATEGORY_BITS, LEAF, NO_FEATURE
from ..._runtime.forks import cached_property
from .nodes import Trees, renumber_category_keys, take_nodes

# A gain below this share of the node's impurity is rounding.
_NOISE = 1e-13


@dataclass(frozen=True)
class Skeleton:
    """Trees on the host, with their nodes counted through all the trees.

    Arrays have the shape (nodes,), except for those that list nodes.
    """

    trees: Trees  # of NumPy arrays

    @classmethod
    def of(cls, trees: Trees) -> "Skeleton":
        return cls(map_arrays(to_numpy, trees))

    @property
    def roots(self) -> np.ndarray:
        return self.trees.starts[:-1]

    @cached_property
    def tree(self) -> np.ndarray:
        """The number of each node's tree."""
        return np.repeat(np.arange(len(self.roots)), np.diff(self.trees.starts))

    @cached_property
    def left(self) -> np.ndarray:
        """Each node's left child, or LEAF. The right child is the next node."""
        within = self.trees.children_left
        return np.where(within == LEAF, LEAF, within + self.roots[self.tree])

    @cached_property
    def splits(self) -> np.ndarray:
        """The nodes that are not leaves."""
        return np.flatnonzero(self.left != LEAF)

    @cached_property
    def parent(self) -> np.ndarray:
        """Each node's parent. A root is its own parent."""
        parent = np.arange(len(self.left))
        left = self.left[self.splits]
        parent[left] = parent[left + 1] = self.splits
        return parent

    @cached_property
    def splits_by_depth(self) -> list[np.ndarray]:
        """The nodes that are not leaves, in one array for each depth from the roots down."""
        by_depth = []
        nodes = self.roots
        while len(nodes := nodes[self.left[nodes] != LEAF]):
            by_depth.append(nodes)
            nodes = (self.left[nodes, None] + [0, 1]).ravel()
        return by_depth

    @cached_property
    def depth(self) -> np.ndarray:
        depth = np.zeros(len(self.left), np.int64)
        for child_depth, nodes in enumerate(self.splits_by_depth, 1):
            depth[self.left[nodes, None] + [0, 1]] = child_depth
        return depth

    @cached_property
    def cost(self) -> np.ndarray:
        """Impurity times the node's share of the weight. The leaves' sum is the tree's impurity."""
        weight = self.trees.weighted_n_node_samples.astype(np.float64)
        return self.trees.impurity * (weight / weight[self.roots][self.tree])

    @cached_property
    def gain(self) -> np.ndarray:
        """The fall in cost from each node to its children."""
        gain = self.fall(self.cost)
        return np.where(gain > _NOISE * self.cost, gain, 0.0)

    def fall(self, amounts: np.ndarray) -> np.ndarray:
        """Return each node's amount less its children's amounts, and 0 at a leaf."""
        fall = np.zeros(len(amounts))
        left = self.left[self.splits]
        fall[self.splits] = amounts[self.splits] - (amounts[left] + amounts[left + 1])
        return fall

    def reached(self, kept: np.ndarray) -> np.ndarray:
        """Flag the nodes that are left when only the splits flagged in `kept` stay."""
        reached = np.zeros(len(kept), bool)
        reached[self.roots] = True
        for nodes in self.splits_by_depth:
            left = self.left[nodes]
            reached[left] = reached[left + 1] = reached[nodes] & kept[nodes]
        return reached

    def below(self, node: int) -> np.ndarray:
        """Flag `node` and its descendants."""
        is_node = np.arange(len(self.left)) == node
        return is_node | ~self.reached(~is_node)

    def cut(self, kept: np.ndarray, like: Trees) -> Trees:
        """Return the trees with only the splits flagged in `kept`, on the device of `like`."""
        trees = self.trees
        stays = self.reached(kept)
        is_split = stays & kept & (self.left != LEAF)
        number = np.cumsum(stays) - 1  # Dropping nodes keeps the others in breadth-first order.
        child = number[self.left] - number[self.roots][self.tree]
        adjustments = trees.bonferroni_adjustments
        with_new_leaves = replace(
            trees,
            feature=np.where(is_split, trees.feature, NO_FEATURE),
            threshold=np.where(is_split, trees.threshold, NO_FEATURE),
            children_left=np.where(is_split, child, LEAF).astype(np.int32),
            missing_go_to_left=is_split & trees.missing_go_to_left,
            bonferroni_adjustments=adjustments * is_split[: len(adjustments)],
        )
        keys = trees.category_keys
        keys = renumber_category_keys(keys[is_split[keys >> CATEGORY_BITS]], number)
        starts = np.append(number[self.roots], stays.sum())
        depths = tuple(np.maximum.reduceat(self.depth * stays, self.roots).tolist())
        rest = take_nodes(with_new_leaves, stays, category_keys=keys, starts=starts, depths=depths)
        return map_arrays(place_of(like.feature).asarray, rest)
