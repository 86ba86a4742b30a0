"""The methods that random forests and extra trees share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, Place, for_caller, is_dask, to_numpy
from .._arrays.devices import current_device
from .._data.dask_blocks import RowBlocks
from .._data.dataset import Task, read_dataset
from .._trees.fitted.nodes import take_tree
from .._trees.fitted.predicting import apply, decision_path
from .._trees.forest.fitting import ForestParameters, fit_forest
from .._trees.forest.model import FittedForest
from .._trees.forest.on_dask import fit_forest_on_blocks
from .._trees.forest.out_of_bag import Bags, OobCurve, error_curve
from .._trees.forest.permutation import PermutationImportance, permutation_importance
from .._trees.forest.proximity import proximity
from .._trees.forest.quantiles import predict_quantiles
from .attributes import FittedAttribute
from .base import holding, with_dask_form
from .tree_base import Seed, TreeClassifier, TreeEstimator, TreeRegressor
from .trees import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor


class LazySequence(Sequence[Any]):
    """A sequence whose item i is `make(i)`, computed on the model's device at each access."""

    def __init__(self, place: Place, length: int, make: Callable[[int], Any]) -> None:
        self._place = place
        self._indices = range(length)
        self._make = make

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        with current_device(self._place):
            return (
                list(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)
            )


class Forest(TreeEstimator):
    _fitted: FittedForest
    _tree_class: ClassVar[Any]
    splitter = "best"  # Extra trees have "random". It is no parameter of a forest.

    oob_score_ = FittedAttribute[float]("out_of_bag.score")

    @property
    def _forest_parameters(self) -> ForestParameters:
        return self._parameters_as(ForestParameters, tree=self._parameters)

    def __len__(self) -> int:
        return self._fitted.trees.n_trees

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        """Always True. Without this, `bool` would call `__len__`, which raises before a fit."""
        return True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest where `X` lives. `X` may be a Dask array.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame is pandas's or Polars's. NaN and null mark a missing value.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels, or one numeric target or several.
        sample_weight : array of shape (n_samples,), optional
            Rows of weight 0 take no part.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
        >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> len(forest.estimators_)
        10
        """
        parameters = self._forest_parameters
        if is_dask(X):
            blocks = RowBlocks.read(X, y, sample_weight)
            return self._set_fitted(fit_forest_on_blocks(blocks, self._kind, parameters))
        read = partial(read_dataset, X, y, sample_weight, Task(self._kind))
        return self._set_fitted(fit_forest(read, parameters, self._fitted_or_none))

    def oob_curve(self, X: Any, y: Any) -> OobCurve:
        """The out-of-bag error against the number of trees.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            The training rows, unchanged and in the same order.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Their labels or targets.

        Returns
        -------
        OobCurve
            The misclassification or squared error after each tree. All rows count equally.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
        >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.oob_curve(X, y).error.shape
        (10,)
        """
        return error_curve(Bags.of(self._fitted, X, y, self._run))

    def oob_permutation_importance(
        self, X: Any, y: Any, *, random_state: Seed = None
    ) -> PermutationImportance:
        """How much a tree's out-of-bag error rises when an input is shuffled among those rows.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            The training rows, unchanged and in the same order.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Their labels or targets.
        random_state : int, NumPy Generator or RandomState, optional
            The seed of the shuffles. By default they follow from the forest's seed.

        Returns
        -------
        PermutationImportance
            Each input's mean rise, its standard deviation over the trees, and its mean by row.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
        >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> importance = forest.oob_permutation_importance(X, y)
        >>> importance.feature[importance.importances_mean.argmax()]
        'x0'
        """
        bags = Bags.of(self._fitted, X, y, self._run)
        return permutation_importance(self._fitted, bags, random_state)

    def proximity(self, X: Any, Y: Any = None, *, k: int | None = None) -> Any:
        """The share of trees in which a row of `X` and a row of `Y` meet in a leaf.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        Y : array or frame of shape (n_others, n_features), optional
            The default is `X`.
        k : int, optional
            Find only each row's k closest rows, without forming the matrix. Without `Y`, a row is
            left out of its own list.

        Returns
        -------
        array of shape (n_samples, n_others), or ClosestRows
            The matrix; or with `k`, the `proximity` and `indices` of the closest rows.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
        >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.proximity([[0, 0], [19, 1]]).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return proximity(self._fitted, X, Y, k, self._run)

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree of the forest's kind, with default parameters.

        Returns
        -------
        DecisionTreeClassifier or DecisionTreeRegressor
            The forest sets the parameters that `estimator_params` names.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> adm.ExtraTreesRegressor().estimator
        DecisionTreeRegressor(splitter='random')
        """
        return self._tree_class(splitter=self.splitter)

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest passes on to its trees.

        Returns
        -------
        tuple of str
            Their names.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> "max_depth" in adm.RandomForestClassifier().estimator_params
        True
        """
        return tuple(name for name in self.estimator.get_params() if name != "splitter")

    @property
    def estimator_(self) -> DecisionTree:
        """An unfitted tree with the fitted forest's parameters.

        Returns
        -------
        DecisionTreeClassifier or DecisionTreeRegressor
            Each tree of `estimators_` has a seed of its own.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> adm.RandomForestRegressor(2, max_depth=1).fit([[0], [1]], [0, 1]).estimator_.max_depth
        1
        """
        parameters = {name: getattr(self, name) for name in self.estimator_params}
        if self._forest_parameters.balances_each_sample:
            parameters["class_weight"] = None
        return self.estimator.set_params(**parameters | {"random_state": self._fitted.seed})

    @property
    def estimators_(self) -> Sequence[DecisionTree]:
        """The trees, as fitted estimators that share the forest's memory.

        Returns
        -------
        sequence of DecisionTreeClassifier or DecisionTreeRegressor
            Each is made when it is asked for.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
        >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.estimators_[0].predict([[0, 0]]).tolist()
        ['a']
        """
        forest = self._fitted
        seeds = forest.seeds
        parameters = self.estimator_.get_params()

        def make(index: int) -> DecisionTree:
            tree = self._tree_class(**parameters | {"random_state": seeds[index]})
            fitted = forest.with_tree(take_tree(forest.trees, index), seed=seeds[index])
            return holding(tree, fitted)

        return LazySequence(forest.place, len(seeds), make)

    @property
    def estimators_samples_(self) -> Sequence[Array]:
        """The rows that each tree drew, ascending and with their repeats.

        Returns
        -------
        sequence of integer arrays
            Each is drawn again when it is asked for.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
        >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.estimators_samples_[0].shape
        (20,)
        """
        seeds = self._fitted.seeds
        sampler = self._fitted.sampler(self._fitted.place)
        home = self._fitted.home

        def draw(index: int) -> Array:
            return for_caller(sampler.drawn(seeds[index]), home)

        return LazySequence(sampler.place, len(seeds), draw)

    @with_dask_form
    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.

        Returns
        -------
        integer array of shape (n_samples, n_estimators)
            Node numbers, counted from each tree's root.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
        >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> forest.apply(X).shape
        (20, 10)
        """
        return apply(self._fitted, X, self._run)

    def decision_path(self, X: Any) -> tuple[csr_matrix, np.ndarray]:
        """The nodes that each row passes, in all the trees.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        indicator : SciPy csr_matrix of shape (n_samples, n_nodes)
            1 where the row passes through the node.
        starts : NumPy array of shape (n_estimators + 1,)
            Where each tree's columns begin, and where the last one's end.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
        >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
        >>> indicator, starts = forest.decision_path(X)
        >>> int(indicator[0, starts[:-1]].sum())  # A row passes every root.
        10
        """
        starts = to_numpy(self._fitted.trees.starts).copy()
        return decision_path(self._fitted, X, self._run), starts


class ForestClassifier(TreeClassifier, Forest):
    _tree_class = DecisionTreeClassifier
    oob_decision_function_ = FittedAttribute[Array]("out_of_bag.predictions")


class ForestRegressor(TreeRegressor, Forest):
    _tree_class = DecisionTreeRegressor
    oob_prediction_ = FittedAttribute[Array]("out_of_bag.predictions")

    def predict_quantiles(
        self, X: Any, q: Any, *, X_train: Any, y_train: Any, target: int | None = None
    ) -> Array:
        """Quantiles of the target for each row, as in Meinshausen's quantile regression forests.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        q : float or list of float
            Shares from 0 to 1.
        X_train : array or frame of shape (n_train, n_features)
            The training rows, of which the forest keeps no copy.
        y_train : array of shape (n_train,) or (n_train, n_targets)
            Their targets.
        target : int, optional
            Which of several targets.

        Returns
        -------
        array of shape (n_samples, len(q)), or (n_samples,) for one share
            Each quantile is one of the training targets.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0]] * 5 + [[1]] * 5, [1, 2, 3, 4, 5, 11, 12, 13, 14, 15]
        >>> forest = adm.RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> forest.predict_quantiles([[1]], [0.1, 0.5, 0.9], X_train=X, y_train=y).tolist()
        [[11.0, 13.0, 15.0]]
        """
        return predict_quantiles(self._fitted, X, q, (X_train, y_train), target, self._run)
