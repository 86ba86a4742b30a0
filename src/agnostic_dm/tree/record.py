"""The nodes and splits of a group of trees as they are grown, and the trees that they make."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .._arrays import Array, scatter_add, to_numpy
from .._arrays.segments import segment_bounds
from .._engines import Engine
from .._engines.trees.state import LEAF, LEVEL_BITS, LEVEL_MASK, NO_FEATURE, Splits, Tally
from .binning import Bins
from .growth import Growth
from .level import Nodes, describe_nodes
from .nodes import Trees


class _Branches(NamedTuple):
    """What is kept of a level's splits. Nodes are counted through all the levels so far."""

    node: Array
    feature: Array
    threshold: Array
    missing_left: Array
    levels: Array
    adjustment: Array  # Bonferroni's, or empty


@dataclass
class Record:
    engine: Engine
    bins: Bins
    growth: Growth
    n_trees: int
    levels: list[Nodes] = field(default_factory=list)
    branches: list[_Branches] = field(default_factory=list)
    n_earlier: int = 0  # nodes before the last that were added

    @property
    def roots(self) -> Nodes:
        return self.levels[0]

    def add_nodes(self, tally: Tally, n_rows: Array, tree: Array, depth: Array) -> Nodes:
        self.n_earlier += self.levels[-1].tree.shape[0] if self.levels else 0
        self.levels.append(describe_nodes(self.growth, tally, n_rows, tree, depth))
        return self.levels[-1]

    def add_splits(self, nodes: Array, splits: Splits, adjustment: Array) -> None:
        """`nodes` are among the last that were added."""
        place, nodes = self.engine.place, nodes + self.n_earlier
        owners = nodes[splits.levels >> LEVEL_BITS]
        self.branches.append(
            _Branches(
                node=nodes,
                feature=splits.feature,
                threshold=self.bins.thresholds(splits),
                missing_left=splits.missing_left,
                levels=owners << LEVEL_BITS | splits.levels & LEVEL_MASK,
                adjustment=place.asarray(adjustment, place.widest_float),
            )
        )

    def assemble(self, *, for_classes: bool) -> Trees:
        """Tree after tree, each breadth first."""
        place, levels, adjusted = self.engine.place, self.levels, self.growth.bonferroni
        xp = place.xp
        nodes = Nodes(*(xp.concat(field, axis=-1) for field in zip(*levels, strict=True)))
        n_nodes, n_trees, n_depths = nodes.tree.shape[0], self.n_trees, int(xp.max(nodes.depth)) + 1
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
            levels=place.zeros(0, xp.int64),
            adjustment=place.zeros(int(adjusted), place.widest_float),
        )
        splits = _Branches(*(xp.concat(field) for field in zip(leaf, *self.branches, strict=True)))
        entry = scatter_add(splits.node, place.arange(splits.node.shape[0]), n_nodes)[order]
        # Breadth-first, the children of a tree's split number s are its nodes 2s + 1 and 2s + 2.
        splits_before = segment_bounds(entry > 0)
        children_left = 2 * (splits_before[:-1] - splits_before[starts][tree]) + 1

        level_keys = splits.levels
        if level_keys.shape[0]:
            owners = scatter_add(order, place.arange(n_nodes), n_nodes)[level_keys >> LEVEL_BITS]
            level_keys = xp.sort(owners << LEVEL_BITS | level_keys & LEVEL_MASK)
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
            _adjustment=splits.adjustment[entry] if adjusted else splits.adjustment,
            _levels=level_keys,
            _starts=starts,
            _depths=tuple(to_numpy(depths).tolist()),
        )
