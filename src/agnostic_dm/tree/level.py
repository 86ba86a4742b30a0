"""One depth of a group of trees: the search that it poses, and the worth of the splits found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arrays import Array, to_numpy
from .._engines import Engine
from .._engines.trees.choice import choose_among_features
from .._engines.trees.state import Binned, Frontier, Search, Splits, Tally
from .growth import Growth
from .significance import log_candidates


class Nodes(NamedTuple):
    """What is kept of a level's nodes."""

    tree: Array
    depth: Array
    n_rows: Array
    weight: Array
    impurity: Array
    value: Array  # (outputs, nodes)


def describe_nodes(growth: Growth, tally: Tally, n_rows: Array, tree: Array, depth: Array) -> Nodes:
    criterion = growth.criterion
    return Nodes(
        tree=tree,
        depth=depth,
        n_rows=n_rows,
        weight=criterion.weight(tally.totals) * tally.weight_scale,
        impurity=criterion.impurity(tally),
        value=criterion.value(tally),
    )


@dataclass(frozen=True)
class Level:
    engine: Engine
    growth: Growth
    search: Search
    nodes: Nodes
    roots: Nodes

    @classmethod
    def pose(
        cls,
        engine: Engine,
        growth: Growth,
        table: Binned,
        frontier: Frontier,
        tally: Tally,
        nodes: Nodes,
        roots: Nodes,
    ) -> "Level":
        criterion, xp = growth.criterion, engine.place.xp
        min_weight = xp.zeros_like(nodes.weight)
        if growth.min_weight_fraction_leaf:
            least = growth.min_weight_fraction_leaf * roots.weight[nodes.tree]
            min_weight = xp.minimum(least, nodes.weight) / tally.weight_scale
        emphasis, lead = criterion.emphasis(tally), criterion.lead(tally)
        search = Search(table, frontier, tally, growth.rules, emphasis, lead, min_weight)
        return cls(engine, growth, search, nodes, roots)

    def best_splits(self, nodes: Array) -> Splits:
        # Within a node, p falls as the search's own score rises, unless it is adjusted by feature.
        if not (self.growth.bonferroni and self.growth.criterion.by_logworth):
            return self.engine.primitives.best_splits(self.engine, self.search, nodes)

        def merit(splits: Splits, owners: Array) -> Array:
            place = self.engine.place
            logworth = place.asarray(self.logworth(owners, splits), splits.score.dtype)
            return place.xp.where(splits.score > -np.inf, logworth, -np.inf)

        return choose_among_features(self.engine, self.search, nodes, merit)

    def left_sums(self, nodes: Array, splits: Splits) -> Array:
        """Halving the node stands in for a split that was not found, so that no child is empty."""
        xp = self.engine.place.xp
        halves = xp.take(self.search.tally.totals, nodes, axis=1) // 2
        return xp.where(splits.score > -xp.inf, splits.left, halves)

    def share(self, nodes: Array) -> Array:
        """Of the weight of the node's tree."""
        return self.nodes.weight[nodes] / self.roots.weight[self.nodes.tree[nodes]]

    def gain(self, nodes: Array, splits: Splits) -> Array:
        """The fall in the impurity of the whole tree."""
        decrease = self.growth.criterion.decrease(self.search.tally, nodes, splits.left)
        return self.share(nodes) * decrease

    def logworth(self, nodes: Array, splits: Splits) -> np.ndarray:
        """Below 0 where the adjustment takes p past 1."""
        # Weights are rescaled to sum to the tree's number of rows.
        size = to_numpy(self.share(nodes)) * to_numpy(self.roots.n_rows[self.nodes.tree[nodes]])
        left = self.left_sums(nodes, splits)
        logworth = self.growth.criterion.logworth(self.search.tally, nodes, left, size)
        return logworth - self.adjustment(splits) if self.growth.bonferroni else logworth

    def adjustment(self, splits: Splits) -> np.ndarray:
        nominal = self.search.table.is_nominal[splits.feature]
        return log_candidates(*map(to_numpy, (splits.n_groups, nominal, splits.has_missing)))
