"""The nodes and splits of a group of trees as they are grown, and the trees that they make."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..._arrays import Array, scatter_add, to_numpy
from ..._arrays.segments import segment_bounds
from ..._engines import Engine
from ..._engines.contract.trees.state import (
    CATEGORY_BITS,
    CATEGORY_MASK,
    LEAF,
    NO_FEATURE,
    NodeSums,
    Splits,
)
from ..fitted.nodes import Trees
from .binning import Bins
from .growth import Growth


class Nodes(NamedTuple):
    """What is kept of a frontier's nodes."""

    tree: Array
    depth: Array
    n_rows: Array
    weight: Array
    impurity: Array
    value: Array  # (outputs, nodes)


class _Branches(NamedTuple):
    """What is kept of a frontier's splits. Nodes are counted through all the depths so far."""

    node: Array
    feature: Array
    threshold: Array
    missing_left: Array
    categories: Array
    adjustment: Array  # Bonferroni's, or empty


@dataclass
class TreeBuilder:
    engine: Engine
    bins: Bins
    growth: Growth
    nodes: list[Nodes] = field(default_factory=list)
    branches: list[_Branches] = field(default_factory=list)
    n_earlier: int = 0  # nodes before the last that were added

    def min_leaf_weight(self, tree: Array) -> Array:
        """For nodes of the given trees."""
        if fraction := self.growth.min_weight_fraction_leaf:
            return fraction * self.nodes[0].weight[tree]
        return self.engine.place.zeros(tree.shape[0], self.engine.place.widest_float)

    def add_nodes(self, sums: NodeSums, n_rows: Array, tree: Array, depth: Array) -> Nodes:
        """The first to be added begin with the roots."""
        self.n_earlier += self.nodes[-1].tree.shape[0] if self.nodes else 0
        criterion = self.growth.criterion
        weight = criterion.weight(sums.totals) * sums.weight_scale
        impurity = criterion.impurity(sums)
        self.nodes.append(Nodes(tree, depth, n_rows, weight, impurity, criterion.value(sums)))
        return self.nodes[-1]

    def add_splits(self, nodes: Array, splits: Splits, adjustment: Array) -> None:
        """`nodes` are among the last that were added."""
        place = self.engine.place
        nodes = nodes + self.n_earlier
        owners = nodes[splits.categories >> CATEGORY_BITS]
        self.branches.append(
            _Branches(
                node=nodes,
                feature=splits.feature,
                threshold=self.bins.thresholds(splits),
                missing_left=splits.missing_left,
                categories=owners << CATEGORY_BITS | splits.categories & CATEGORY_MASK,
                adjustment=place.asarray(adjustment, place.widest_float),
            )
        )

    def assemble(self, n_trees: int, *, for_classes: bool) -> Trees:
        """Tree after tree, each breadth first."""
        place = self.engine.place
        adjusted = self.growth.bonferroni
        xp = place.xp
        nodes = Nodes(*(xp.concat(field, axis=-1) for field in zip(*self.nodes, strict=True)))
        n_nodes = nodes.tree.shape[0]
        n_depths = int(xp.max(nodes.depth)) + 1
        # The nodes of one tree and depth were added from left to right. Short keys sort by radix.
        dtype = xp.int16 if n_trees * n_depths < 2**15 else xp.int64
        order = xp.argsort(xp.astype(nodes.tree * n_depths + nodes.depth, dtype), stable=True)
        tree = nodes.tree[order]
        starts = xp.searchsorted(tree, place.arange(n_trees + 1))

        # Entry 0 stands for every leaf.
        leaf = _Branches(
            node=place.zeros(1, xp.int64),
            feature=place.full(1, NO_FEATURE, xp.int64),
            threshold=place.full(1, NO_FEATURE, place.widest_float),
            missing_left=place.zeros(1, xp.bool),
            categories=place.zeros(0, xp.int64),
            adjustment=place.zeros(int(adjusted), place.widest_float),
        )
        splits = _Branches(*(xp.concat(field) for field in zip(leaf, *self.branches, strict=True)))
        entry = scatter_add(splits.node, place.arange(splits.node.shape[0]), n_nodes)[order]
        # Breadth-first, the children of a tree's split number s are its nodes 2s + 1 and 2s + 2.
        splits_before = segment_bounds(entry > 0)
        children_left = 2 * (splits_before[:-1] - splits_before[starts][tree]) + 1

        category_keys = splits.categories
        if category_keys.shape[0]:
            owners = scatter_add(order, place.arange(n_nodes), n_nodes)[
                category_keys >> CATEGORY_BITS
            ]
            category_keys = xp.sort(owners << CATEGORY_BITS | category_keys & CATEGORY_MASK)
        depths = nodes.depth[order[starts[1:] - 1]]
        value = xp.take(nodes.value.T, order, axis=0)
        return Trees(
            feature=xp.astype(splits.feature, xp.int32)[entry],
            threshold=splits.threshold[entry],
            children_left=xp.astype(xp.where(entry > 0, children_left, LEAF), xp.int32),
            missing_go_to_left=splits.missing_left[entry],
            value=value[:, None, :] if for_classes else value[:, :, None],
            impurity=nodes.impurity[order],
            n_node_samples=xp.astype(nodes.n_rows[order], xp.int32),
            weighted_n_node_samples=nodes.weight[order],
            bonferroni_adjustments=splits.adjustment[entry] if adjusted else splits.adjustment,
            category_keys=category_keys,
            starts=starts,
            depths=tuple(to_numpy(depths).tolist()),
        )
