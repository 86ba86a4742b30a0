"""The forest estimators."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, is_dask, to_numpy
from .._dask.row_blocks import RowBlocks
from ..forest.fitting import ForestParameters, fit_forest
from ..forest.model import FittedForest
from ..forest.on_dask import fit_forest_on_blocks
from ..forest.out_of_bag import Bags, OobCurve, error_curve
from ..forest.permutation import PermutationImportance, permutation_importance
from ..forest.proximity import proximity
from ..forest.quantiles import predict_quantiles
from ..tree.fitted.nodes import take_tree
from ..tree.fitted.paths import decision_path
from ..tree.fitted.predicting import apply
from .base import FittedAttribute, holding, with_dask_form
from .docstrings import TREE_MEANINGS, documented
from .tree_base import TreeClassifier, TreeEstimator, TreeRegressor
from .trees import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor


class Members(Sequence[Any]):
    """One item for each tree, made when it is asked for."""

    def __init__(self, length: int, make: Callable[[int], Any]) -> None:
        self._indices = range(length)
        self._make = make

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        return list(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)


class RandomForest(TreeEstimator):
    verbose: Any
    _fitted: FittedForest
    _member_class: ClassVar[Any]

    oob_score_ = FittedAttribute("out_of_bag.score")

    @property
    def _forest_parameters(self) -> ForestParameters:
        return self._given(ForestParameters, tree=self._parameters)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the model where `X` lives.

        Parameters
        ----------
        X : (rows, features) array, or pandas or Polars frame
            NaN and null mark a missing value.
        y : (rows,) labels or numbers
        sample_weight : (rows,) array, optional
            Rows of weight 0 take no part.
        """
        given = self._forest_parameters
        if is_dask(X):
            blocks = RowBlocks.read(X, y, sample_weight)
            return self._keep(fit_forest_on_blocks(blocks, self._kind, given))
        return self._keep(fit_forest(self._read(X, y, sample_weight), given, self._earlier))

    def oob_curve(self, X: Any, y: Any) -> OobCurve:
        """The out-of-bag error against the number of trees. Pass the training data."""
        return error_curve(Bags.of(self._fitted, X, y, self._n_jobs, self.verbose))

    def oob_permutation_importance(
        self, X: Any, y: Any, *, random_state: Any = None
    ) -> PermutationImportance:
        """How much a tree's out-of-bag error rises when an input is shuffled among those rows.

        Pass the training data. The shuffles follow from the forest's seed, or from `random_state`.
        """
        bags = Bags.of(self._fitted, X, y, self._n_jobs, self.verbose)
        return permutation_importance(self._fitted, bags, random_state)

    def proximity(self, X: Any, Y: Any = None, *, k: int | None = None) -> Any:
        """The share of trees in which a row of `X` and a row of `Y` meet in a leaf.

        Returns
        -------
        array of shape (rows of X, rows of Y)
            `Y` is `X` by default.
        ClosestRows
            With `k`, instead: the `proximity` and `indices` of each row's k closest rows, found
            without forming the matrix. Without `Y`, a row is left out of its own list.
        """
        return proximity(self._fitted, X, Y, k, self._n_jobs)

    @property
    def estimators_(self) -> Sequence[DecisionTree]:
        """The trees, as fitted estimators that share the forest's memory."""
        forest = self._fitted
        seeds = forest.seeds
        parameters = {name: getattr(self, name) for name in self._member_class().get_params()}
        if self._forest_parameters.balances_each_sample:
            parameters["class_weight"] = None

        def make(index: int) -> DecisionTree:
            member = self._member_class(**parameters | {"random_state": seeds[index]})
            return holding(
                member, forest.with_tree(take_tree(forest.trees, index), seed=seeds[index])
            )

        return Members(len(seeds), make)

    @property
    def estimators_samples_(self) -> Sequence[Array]:
        """The rows that each tree drew, ascending and with their repeats."""
        seeds = self._fitted.seeds
        sampler = self._fitted.sampler(self._fitted.place)
        return Members(len(seeds), lambda index: sampler.drawn(seeds[index]))

    @with_dask_form
    def apply(self, X: Any) -> Array:
        """(rows, trees): the node number of each row's leaf in each tree."""
        return apply(self._fitted, X, self._n_jobs)

    def decision_path(self, X: Any) -> tuple[csr_matrix, np.ndarray]:
        """A SciPy matrix of the nodes that each row passes, and where each tree's columns begin."""
        starts = to_numpy(self._fitted.trees.starts).copy()
        return decision_path(self._fitted, X, self._n_jobs), starts


@documented(TREE_MEANINGS)
class RandomForestClassifier(TreeClassifier, RandomForest):
    """A random forest that averages its trees' class probabilities."""

    _member_class = DecisionTreeClassifier
    oob_decision_function_ = FittedAttribute("out_of_bag.predictions")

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
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())


@documented(TREE_MEANINGS)
class RandomForestRegressor(TreeRegressor, RandomForest):
    """A random forest that averages its trees' predictions of one target or several."""

    _member_class = DecisionTreeRegressor
    oob_prediction_ = FittedAttribute("out_of_bag.predictions")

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
        skip_constant_features: bool = False,
        max_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        warm_start: bool = False,
        n_shards: int = 1,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def predict_quantiles(
        self, X: Any, q: Any, *, X_train: Any, y_train: Any, target: int | None = None
    ) -> Array:
        """Quantiles of the target for each row, as in Meinshausen's quantile regression forests.

        Parameters
        ----------
        q : list of shares from 0 to 1, or one
        X_train, y_train
            The training data, of which the forest keeps no copy.
        target : int, optional
            Which of several targets.

        Returns
        -------
        array of shape (rows, len(q)), or (rows,) for one share
        """
        return predict_quantiles(self._fitted, X, q, (X_train, y_train), target, self._n_jobs)
