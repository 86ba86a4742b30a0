"""The forest estimators."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .._arrays import Array
from .._docstrings import documented
from .._engines import Engine
from .._engines.trees.state import Targets
from .._parameters import check_integer
from ..tree.binning import Bins
from ..tree.docstrings import MEANINGS
from ..tree.estimators import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from ..tree.growth import Growth
from ..tree.model import Planting, TreeClassifier, TreeModel, TreeRegressor
from ..tree.nodes import Trees, count_trees, take_tree
from .growing import grow_forest
from .sampling import Sampler, read_draws, tree_seeds


class Members(Sequence[Any]):
    """A forest's trees as estimators, each made when it is asked for."""

    def __init__(self, length: int, make: Callable[[int], DecisionTree]) -> None:
        self._indices, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        return list(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)


class RandomForest(TreeModel):
    n_estimators: Any
    bootstrap: Any
    max_samples: Any
    _member_class: ClassVar[type[DecisionTree]]

    def _plan(self, growth: Growth, n_rows: int, weights: Array | None) -> tuple[int, Planting]:
        n_trees = check_integer("n_estimators", self.n_estimators, 1)
        n_draws = read_draws(self.bootstrap, self.max_samples, n_rows, weights)

        def plant(engine: Engine, bins: Bins, targets: Targets, weights: Array, seed: int) -> Trees:
            sampler = Sampler.create(engine.place, n_rows, n_draws, weights)
            return grow_forest(engine, bins, targets, sampler, tree_seeds(seed, n_trees), growth)

        return n_trees, plant

    @property
    def estimators_(self) -> Sequence[DecisionTree]:
        """The trees, as fitted estimators that share the forest's memory."""
        self._require_fitted()
        state = dict(vars(self))
        seeds = tree_seeds(self._seed, count_trees(self._trees))
        shared = [*self._member_class().get_params(), *_SHARED_WITH_MEMBERS]

        def make(index: int) -> DecisionTree:
            member = self._member_class()
            member.__dict__.update(
                {name: state[name] for name in shared if name in state},
                random_state=seeds[index],
                _seed=seeds[index],
                _trees=take_tree(state["_trees"], index),
            )
            return member

        return Members(len(seeds), make)

    def apply(self, X: Any) -> Array:
        """(rows, trees): the node number of each row's leaf in each tree."""
        return self._leaves(X)


_SHARED_WITH_MEMBERS = (
    "n_features_in_",
    "n_outputs_",
    "max_features_",
    "engine_",
    "_anchor",
    "_schema",
    "classes_",
    "n_classes_",
    "_float32_will_do",
)


@documented(MEANINGS)
class RandomForestClassifier(TreeClassifier, RandomForest):
    """A random forest that averages its trees' class probabilities."""

    _member_class = DecisionTreeClassifier
    _balances_by_weight = True

    def __init__(
        self,
        n_estimators: int = 100,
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
        max_features: float | str | None = "sqrt",
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())


@documented(MEANINGS)
class RandomForestRegressor(TreeRegressor, RandomForest):
    """A random forest that averages its trees' predictions of one target or several."""

    _member_class = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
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
        max_features: float | str | None = 1.0,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())
