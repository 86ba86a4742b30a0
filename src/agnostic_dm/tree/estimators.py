"""The single-tree estimators."""

from typing import Any

from .._docstrings import documented
from .docstrings import MEANINGS
from .explaining.methods import ExplainedModel
from .model import TreeClassifier, TreeRegressor
from .pruning.methods import PrunableTree
from .reading.methods import ReadableTree


class DecisionTree(PrunableTree, ReadableTree, ExplainedModel):
    """What a classification tree and a regression tree share."""


@documented(MEANINGS)
class DecisionTreeClassifier(TreeClassifier, DecisionTree):
    """A classification tree, to predict with, prune and read."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_p_value: float | None = None,
        bonferroni: bool = False,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = None,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())


@documented(MEANINGS)
class DecisionTreeRegressor(TreeRegressor, DecisionTree):
    """A regression tree for one target or several, to predict with, prune and read."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_p_value: float | None = None,
        bonferroni: bool = False,
        max_leaf_nodes: int | None = None,
        ccp_alpha: float = 0.0,
        max_features: float | str | None = None,
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())
