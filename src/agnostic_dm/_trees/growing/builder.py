"""Collecting the nodes and splits of growing trees, and assembling them into `Trees`."""

from typing import NamedTuple

import numpy as np

from ..._arrays import HOST, Array, namespace, to_numpy
from ..._arrays.hashing import random_bits, random_share
from ..._arrays.segments import Segments, put, segment_bounds
from ..._arrays.selection import gather
from ..._engines import Engine
from ..._engines.contract.tree_scores import ENTROPY, QUADRATIC
from ..._engines.contract.tree_state import (
    NO_FEATURE,
    Bounds,
    NodeSums,
    SparseShares,
    Splits,
    Targets,
)
from ..._engines.contract.tree_sums import as_fraction
from ..binning.bins import Bins
from ..fitted.nodes import Trees, join_shares, left_children, renumber_category_keys
from .criteria import Criterion
from .growth import Growth

_LEAST_SPARSE_CLASSES = 8  # From so many classes on, only the shares above 0 are stored.


class Nodes(NamedTuple):
    """What is kept of a frontier's nodes. Each array has the shape (nodes,)."""

    tree: Array
    depth: Array
    n_rows: Array
    weight: Array
    impurity: Array
    variance: Array  # of numeric targets; empty if the impurity is the variance


class _StoredSplits(NamedTuple):
    """What is kept of a frontier's splits. All but `category_keys` have the shape (splits,)."""

    node: Array  # counted in the order in which the nodes were added
    feature: Array
    threshold: Array
    missing_left: Array
    category_keys: Array
    adjustment: Array  # what Bonferroni takes off the logworth; empty if that is off


class TreeBuilder:
    """Collects a group of trees. Call `add_nodes` and `add_splits` in turn, then `assemble`."""

    def __init__(
        self,
        engine: Engine,
        bins: Bins,
        targets: Targets,
        growth: Growth,
        root_keys: Array | None = None,
    ) -> None:
        self.engine = engine
        self.root_keys = root_keys  # (trees,) the seeds of drawn thresholds
        self.bins = bins
        self.targets = targets
        self.growth = growth
        self.rules = growth.rules(bins.table, targets)
        self.nodes: list[Nodes] = []
        self.values: list[Array] = []  # (nodes, outputs)
        self.shares: list[SparseShares] = []
        has_many_classes = targets.n_classes >= _LEAST_SPARSE_CLASSES
        self.is_sparse = has_many_classes and engine.place == HOST and not growth.cuts_back
        # These impurities are sums of one term for each class, which is 0 at a share of 0.
        self.is_sparse &= growth.criterion.score in (QUADRATIC, ENTROPY)
        self.splits: list[_StoredSplits] = []
        self.n_nodes = 0
        self.n_earlier = 0  # the number of nodes before the last `add_nodes`

    def min_leaf_weight(self, tree: Array) -> Array:
        """Return the least weight that a leaf may have, for each entry of `tree`."""
        if fraction := self.growth.min_weight_fraction_leaf:
            return fraction * self.nodes[0].weight[tree]
        place = self.engine.place
        return place.zeros(tree.shape[0], place.widest_float)

    def add_nodes(
        self, sums: NodeSums, n_rows: Array, tree: Array, depth: Array, bounds: Bounds | None = None
    ) -> Nodes:
        """Work out and store some nodes' figures. The first call must begin with the roots."""
        self.n_earlier = self.n_nodes
        self.n_nodes += tree.shape[0]
        criterion = self.growth.criterion
        if self.is_sparse:
            shares, weight, impurity = _sparse_figures(criterion, sums)
            self.shares.append(shares)
        else:
            weight = criterion.weight(sums.totals) * sums.weight_scale
            value, impurity = criterion.value_and_impurity(sums, bounds)
            self.values.append(value.T)
        self.nodes.append(Nodes(tree, depth, n_rows, weight, impurity, criterion.variance(sums)))
        return self.nodes[-1]

    def add_splits(self, nodes: Array, splits: Splits, adjustment: Array) -> None:
        """Store splits. `nodes` holds positions among the nodes that were added last."""
        place = self.engine.place
        share = self._drawn_positions(nodes, splits) if self.growth.is_random else 0.5
        threshold = self.bins.thresholds(
            splits.feature, splits.last_left, splits.first_right, share
        )
        nodes = nodes + self.n_earlier
        keys = renumber_category_keys(splits.categories, nodes)
        adjustment = place.asarray(adjustment, place.widest_float)
        self.splits.append(
            _StoredSplits(nodes, splits.feature, threshold, splits.missing_left, keys, adjustment)
        )

    def _drawn_positions(self, nodes: Array, splits: Splits) -> Array:
        """Draw how far across the gap between its two sides each random threshold lies."""
        assert self.root_keys is not None
        last = self.nodes[-1]
        key = random_bits(self.root_keys[last.tree[nodes]], last.depth[nodes])
        return random_share(random_bits(key, splits.feature), splits.last_left)

    def assemble(self, n_trees: int) -> Trees:
        """Put the nodes in their final order: tree after tree, each breadth first."""
        place = self.engine.place
        xp = place.xp
        nodes = Nodes._make(map(xp.concat, zip(*self.nodes, strict=True)))
        n_nodes = nodes.tree.shape[0]
        order = _breadth_first(nodes, n_trees)
        tree = nodes.tree[order]
        starts = xp.searchsorted(tree, place.arange(n_trees + 1))

        splits = self._all_splits()
        # Each node's entry in `splits`, which is 0 for a leaf.
        entry = put(splits.node[1:], place.arange(1, splits.node.shape[0]), n_nodes)[order]
        keys = splits.category_keys
        if keys.shape[0]:
            final_numbers = put(order, place.arange(n_nodes), n_nodes)
            keys = xp.sort(renumber_category_keys(keys, final_numbers))
        last_of_tree = order[starts[1:] - 1]
        if self.is_sparse:
            value, shares = np.zeros((0, self.targets.n_classes)), _reordered(self.shares, order)
        else:
            value, shares = gather(xp.concat(self.values), order), None
        is_adjusted = self.growth.bonferroni
        return Trees(
            feature=xp.astype(splits.feature, xp.int32)[entry],
            threshold=splits.threshold[entry],
            children_left=left_children(entry > 0, tree, starts),
            missing_go_to_left=splits.missing_left[entry],
            value=value[:, None, :] if self.targets.n_classes else value[:, :, None],
            impurity=nodes.impurity[order],
            n_node_samples=xp.astype(nodes.n_rows[order], xp.int32),
            weighted_n_node_samples=nodes.weight[order],
            bonferroni_adjustments=splits.adjustment[entry] if is_adjusted else splits.adjustment,
            variances=nodes.variance[order] if nodes.variance.shape[0] else nodes.variance,
            n_features=self.bins.table.n_features,
            category_keys=keys,
            starts=starts,
            depths=tuple(to_numpy(nodes.depth[last_of_tree]).tolist()),
            shares=shares,
        )

    def _all_splits(self) -> _StoredSplits:
        """Return the splits of all depths, after an entry 0 that stands for every leaf."""
        place = self.engine.place
        xp = place.xp
        leaf = _StoredSplits(
            node=place.zeros(1, xp.int64),
            feature=place.full(1, NO_FEATURE, xp.int64),
            threshold=place.full(1, NO_FEATURE, place.widest_float),
            missing_left=place.zeros(1, xp.bool),
            category_keys=place.zeros(0, xp.int64),
            adjustment=place.zeros(int(self.growth.bonferroni), place.widest_float),
        )
        return _StoredSplits(*(xp.concat(field) for field in zip(leaf, *self.splits, strict=True)))


def _sparse_figures(
    criterion: Criterion, sums: NodeSums
) -> tuple[SparseShares, np.ndarray, np.ndarray]:
    """Return the nodes' shares, weights and impurities, from only the classes that they hold."""
    n_classes, n_nodes = sums.totals.shape
    node, label = np.divmod(np.flatnonzero((sums.totals > 0).T), n_classes)
    starts = segment_bounds(np.bincount(node, minlength=n_nodes))
    weight = criterion.weight(sums.totals)
    values = as_fraction(sums.totals.take(label * n_nodes + node)) / weight.take(node)
    # `bincount` adds each node's terms in the order of the classes, as the criterion would.
    impurity = np.bincount(node, criterion.impurity(sums, values[None, :]), n_nodes)
    shares = SparseShares(starts, label.astype(np.int32), values, n_classes)
    return shares, weight * sums.weight_scale, impurity


def _reordered(parts: list[SparseShares], order: np.ndarray) -> SparseShares:
    starts, classes, values, n_classes = join_shares(parts)
    segments, entries = Segments.chosen(starts, order)
    return SparseShares(segments.bounds, classes[entries], values[entries], n_classes)


def _breadth_first(nodes: Nodes, n_trees: int) -> Array:
    """Order the nodes by tree and then by depth. Ties were added from left to right."""
    xp = namespace(nodes.tree)
    n_depths = int(xp.max(nodes.depth)) + 1
    dtype = xp.int16 if n_trees * n_depths < 2**15 else xp.int64  # Short keys sort by radix.
    return xp.argsort(xp.astype(nodes.tree * n_depths + nodes.depth, dtype), stable=True)
