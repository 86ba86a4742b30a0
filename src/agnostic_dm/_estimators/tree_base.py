"""What single trees and forests share."""

from typing import Any

from .._arrays import Array, namespace
from .._data.dataset import Dataset, Task, read_dataset
from ..tree.explaining.contributions import contributions
from ..tree.explaining.dependence import PartialDependence, partial_dependence
from ..tree.explaining.description import Description, describe
from ..tree.explaining.importance import impurity_importances
from ..tree.fitted.model import FittedTrees
from ..tree.fitted.predicting import predict_values
from ..tree.growing.parameters import TreeParameters, tree_reading
from .base import Classifier, Estimator, FittedAttribute, Regressor, with_dask_form


class TreeEstimator(Estimator):
    _fitted: FittedTrees

    n_outputs_ = FittedAttribute("n_targets")
    max_features_ = FittedAttribute("max_features")

    @property
    def _parameters(self) -> TreeParameters:
        return self._given(TreeParameters)

    @property
    def _n_jobs(self) -> int | None:
        return getattr(self, "n_jobs", None)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        return read_dataset(X, y, sample_weight, Task(self._kind), tree_reading(self._parameters))

    def _values(self, X: Any) -> Array:
        return predict_values(self._fitted, self._fitted.read_rows(X), self._n_jobs)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the decrease in impurity, averaged over the trees."""
        return impurity_importances(self._fitted)

    def describe(self) -> Description:
        """The inputs with their kinds and importance, the trees' sizes, and the error if known."""
        out_of_bag = getattr(self._fitted, "out_of_bag", None)
        return describe(self._fitted, type(self).__name__, out_of_bag and out_of_bag.error)

    def contributions(self, X: Any) -> tuple[Array, Array]:
        """Split each prediction among the inputs, by the changes in value along its paths.

        Returns
        -------
        baseline : array of shape (), or (classes or targets,)
            The roots' mean value.
        parts : array of shape (rows, inputs), or (rows, inputs, classes or targets)
            ``baseline + parts.sum(1)`` is `predict`, or `predict_proba` for a classifier.
        """
        return contributions(self._fitted, self._fitted.read_rows(X), self._n_jobs)

    def partial_dependence(
        self, X: Any, features: Any, *, grid: Any = None, resolution: int = 20
    ) -> PartialDependence:
        """The mean prediction for `X` when one input, or two, is set to each value of a grid.

        Parameters
        ----------
        features : a name or position, or two of them
        grid : list of values, or a list of two such lists, optional
            By default every level, or at most `resolution` steps over the middle 90% of `X`.
        """
        return partial_dependence(self._fitted, X, features, grid, resolution, self._n_jobs)

    def to_torch(self) -> Any:
        """A `torch.nn.Module` that gives `predict_proba`, or a regressor's `predict`."""
        from .._export.torch_modules import TreesModule

        return TreesModule(self._fitted)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class TreeClassifier(Classifier, TreeEstimator):
    n_classes_ = FittedAttribute("n_classes")

    @with_dask_form
    def predict_proba(self, X: Any) -> Array:
        """(rows, classes): the classes' shares of each row's leaf, averaged over the trees."""
        return self._values(X)

    @with_dask_form
    def predict_log_proba(self, X: Any) -> Array:
        """The natural logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        xp = namespace(shares)
        return xp.where(shares > 0, xp.log(xp.where(shares > 0, shares, 1.0)), -xp.inf)

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The most probable class of each row; of several, the first in `classes_`."""
        return self._most_likely(self.predict_proba(X))


class TreeRegressor(Regressor, TreeEstimator):
    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The mean target in each row's leaf, averaged over the trees."""
        means = self._values(X)
        return means if means.shape[1] > 1 else means[:, 0]
