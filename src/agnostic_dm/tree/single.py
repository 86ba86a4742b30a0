"""A model of one tree: growing it, and finding rows in it."""

from typing import Any

from .._arrays import Array
from .._dask.lazy import with_dask_form
from .._engines import Engine
from .._inputs import as_weights
from .grower import grow, roots
from .model import TreeModel
from .node_sums import NodeSums, count_nodes
from .nodes import Trees
from .parameters import read_seed
from .room import require_room_to_grow
from .skeleton import Skeleton
from .training import Training, fitting_engine, whole_sample


class SingleTree(TreeModel):
    def _grow(self, training: Training) -> tuple[Engine, dict[str, Any]]:
        seed, engine = (
            read_seed(self.random_state),
            fitting_engine(training.X, training.weights, 1, None),
        )
        require_room_to_grow(engine, training, 1, training.X.shape[0])
        targets, weights = engine.enter((training.targets, training.weights))
        root = roots(engine, [whole_sample(engine.place, training.X.shape[0], weights, seed)])
        trees = grow(engine, training.bins(engine), targets, root, training.growth)
        return engine, {"_trees": engine.leave(trees), "_seed": seed}

    @property
    def tree_(self) -> Trees:
        """The nodes, as scikit-learn's arrays."""
        self._require_fitted()
        return self._trees

    @with_dask_form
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
