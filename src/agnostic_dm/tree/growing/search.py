"""One depth of a group of trees: its split search, and the worth of the splits found."""

import numpy as np

from ..._arrays import Array, to_numpy
from ..._engines.contract.trees.state import Frontier, NodeSums, Search, Splits
from ..fitted.significance import log_candidates
from .builder import TreeBuilder
from .constraints import FREE, Constraints
from .criteria import Newton


class FrontierSearch:
    """The frontier's nodes are the last that were added to `builder`."""

    def __init__(
        self,
        builder: TreeBuilder,
        frontier: Frontier,
        sums: NodeSums,
        constraints: Constraints = FREE,
    ) -> None:
        self.engine = builder.engine
        self.growth = builder.growth
        self.roots = builder.nodes[0]
        self.nodes = nodes = builder.nodes[-1]
        least = self.engine.place.xp.minimum(builder.min_leaf_weight(nodes.tree), nodes.weight)
        rules = builder.rules
        criterion = self.growth.criterion
        by_node = (
            criterion.channel_weights(sums, rules),
            criterion.sort_channel(sums),
            least / sums.weight_scale,
        )
        limits = constraints.scaled_bounds(sums), constraints.allowed_features()
        self.search = Search(builder.bins.table, frontier, sums, rules, *by_node, *limits)

    def best_splits(self, nodes: Array) -> Splits:
        engine = self.engine

        def merit(splits: Splits, owners: Array) -> Array:
            logworth = engine.place.asarray(self.logworth(owners, splits), splits.score.dtype)
            return engine.place.xp.where(splits.score > -np.inf, logworth, -np.inf)

        # Within a node, p falls as the search's own score rises, unless it is adjusted by feature.
        is_adjusted = self.growth.bonferroni and self.growth.criterion.by_logworth
        return engine.trees.best_splits(engine, self.search, nodes, merit if is_adjusted else None)

    def left_sums(self, nodes: Array, splits: Splits) -> Array:
        """Halving the node stands in for a split that was not found, so that no child is empty."""
        xp = self.engine.place.xp
        halves = xp.take(self.search.node_sums.totals, nodes, axis=1) // 2
        return xp.where(splits.score > -xp.inf, splits.left, halves)

    def share(self, nodes: Array) -> Array:
        """Of the weight of the node's tree."""
        return self.nodes.weight[nodes] / self.roots.weight[self.nodes.tree[nodes]]

    def gain(self, nodes: Array, splits: Splits) -> Array:
        """The fall in the impurity of the whole tree."""
        if isinstance(self.growth.criterion, Newton):
            return splits.score + self.nodes.impurity[nodes]
        decrease = self.growth.criterion.decrease(self.search.node_sums, nodes, splits.left)
        return self.share(nodes) * decrease

    def logworth(self, nodes: Array, splits: Splits) -> np.ndarray:
        """Below 0 where the adjustment takes p past 1."""
        # Weights are rescaled to sum to the tree's number of rows.
        size = to_numpy(self.share(nodes)) * to_numpy(self.roots.n_rows[self.nodes.tree[nodes]])
        left = self.left_sums(nodes, splits)
        logworth = self.growth.criterion.logworth(self.search.node_sums, nodes, left, size)
        return logworth - self.adjustment(splits) if self.growth.bonferroni else logworth

    def adjustment(self, splits: Splits) -> np.ndarray:
        nominal = self.search.table.is_nominal[splits.feature]
        return log_candidates(*map(to_numpy, (splits.n_groups, nominal, splits.has_missing)))
