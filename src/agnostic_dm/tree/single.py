"""A model of one tree: growing it, and finding rows in it."""

from typing import Any

from .._arrays import Array
from .._engines import Engine
from .._engines.trees.state import Targets
from .._inputs import as_weights
from .binning import Bins
from .grower import grow, roots
from .growth import Growth
from .model import Planting, TreeModel
from .node_sums import NodeSums, count_nodes
from .nodes import Trees
from .skeleton import Skeleton
from .training import whole_sample


class SingleTree(TreeModel):
    def _plan(self, growth: Growth, n_rows: int, _weights: Array | None) -> tuple[int, Planting]:
        def plant(engine: Engine, bins: Bins, targets: Targets, weights: Array, seed: int) -> Trees:
            sample = whole_sample(engine.place, n_rows, weights, seed)
            return grow(engine, bins, targets, roots(engine, [sample]), growth)

        return 1, plant

    @property
    def tree_(self) -> Trees:
        """The nodes, as scikit-learn's arrays."""
        self._require_fitted()
        return self._trees

    def apply(self, X: Any) -> Array:
        """(rows,): the node number of each row's leaf."""
        return self._leaves(X)[:, 0]

    def get_depth(self) -> int:
        """The number of splits on the longest path from the root."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def _count_nodes(self, skeleton: Skeleton, X: Any, y: Any, sample_weight: Any) -> NodeSums:
        leaves = self.apply(X)
        targets, weights = self._match_targets(y, leaves), as_weights(sample_weight, leaves)
        return count_nodes(skeleton, leaves, targets, weights)
