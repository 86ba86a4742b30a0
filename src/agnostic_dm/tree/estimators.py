"""The single-tree estimators."""

from typing import Any

from .._arrays import Array
from .._engines import Engine
from .._engines.trees.state import Targets
from .binning import Bins
from .grower import Growth, grow, roots
from .model import Planting, TreeClassifier, TreeModel, TreeRegressor
from .nodes import Trees
from .training import whole_sample


class DecisionTree(TreeModel):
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


class DecisionTreeClassifier(TreeClassifier, DecisionTree):
    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        max_bins: int | str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())


class DecisionTreeRegressor(TreeRegressor, DecisionTree):
    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        max_bins: int | str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())
