"""The methods that the neighbour estimators share: search, vote, average and choose k."""

import copy
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from .._arrays import Array, is_dask, namespace, refuse_dask, to_numpy
from .._arrays.sparse import SparseTable
from .._data.targets import decode_labels
from .._neighbors.model.leave_one_out import choose_k
from .._neighbors.model.on_dask import fit_reference_set_on_dask
from .._neighbors.model.predicting import class_shares_of, estimates, predict, winning_labels
from .._neighbors.model.queries import GRAPH_MODES, as_graph, kneighbors
from .._neighbors.model.reference_set import (
    LeaveOneOutCurve,
    ReferenceSet,
    fit_reference_set,
    schema_has_codes,
)
from .._neighbors.search.embeddings import split_power
from .._neighbors.search.measures import TAKE_NAN
from .._neighbors.search.parameters import NeighborParameters
from .._runtime.parameters import check_choice, check_integer
from .attributes import FittedAttribute
from .base import Classifier, Estimator, Regressor, fitted_model, with_dask_form


def _rows_of(X: Any) -> Any:
    """Return the rows that a fitted neighbours model or a scikit-learn tree holds, or else X."""
    if hasattr(type(X), "get_arrays"):  # A KDTree or BallTree; they are slow to import.
        return np.asarray(X.data)
    if not isinstance(X, NeighborsEstimator):
        return X
    model = fitted_model(X)
    if model.schema.named:
        raise ValueError("X is a model that keeps only the codes of its frame. Pass the frame.")
    if schema_has_codes(model.schema) and not model.is_on_dask:
        raise ValueError("X is a model that keeps only the codes of its levels. Pass its rows.")
    return model.rows.matrix if isinstance(model.rows, SparseTable) else model.rows


class NeighborsEstimator(Estimator):
    _fitted: ReferenceSet
    n_neighbors: Any  # Each constructor declares it: one k, or the candidates to choose from.
    metric: str
    metric_params: dict[str, Any] | None

    n_samples_fit_ = FittedAttribute[int]("n_rows")
    effective_metric_ = FittedAttribute[str]("metric_name")

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The metric's parameters, with `p` where that counts.

        Returns
        -------
        dict
            A copy of `metric_params`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> adm.NearestNeighbors(p=3).fit([[0], [1]]).effective_metric_params_
        {'p': 3.0}
        """
        model = self._fitted
        parameters = copy.deepcopy(split_power(self.metric_params, None)[0])
        return parameters | ({"p": model.p} if model.metric_name == "minkowski" else {})

    @property
    def _parameters(self) -> NeighborParameters:
        return self._parameters_as(NeighborParameters)

    @property
    def _n_neighbors_in_use(self) -> int:
        return self.n_neighbors

    def _reference_set(self, X: Any, y: Any, sample_weight: Any) -> ReferenceSet:
        """Read the training data, and return it as the model in which queries search."""
        parameters = self._parameters
        parameters.check_weighting()
        X = _rows_of(X)
        if is_dask(X):
            return fit_reference_set_on_dask(X, y, sample_weight, self._kind, parameters)
        return fit_reference_set(X, y, sample_weight, self._kind, parameters)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep copies of the rows, targets and weights. See `copy_X` for when `X` is not copied.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            It may be a Dask array. For "precomputed", the square matrix of distances. A fitted
            neighbours model, or scikit-learn's `KDTree` or `BallTree`, stands for its rows.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels, or one numeric target or several.
        sample_weight : array of shape (n_samples,), optional
            A row's weight multiplies its vote, and a row of weight 0 is never a neighbour
            and adds no class.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.KNeighborsClassifier(3).fit(X, y)
        >>> model.n_samples_fit_
        4
        """
        check_integer("n_neighbors", self.n_neighbors, 1)
        return self._set_fitted(self._reference_set(X, y, sample_weight))

    @with_dask_form
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows: nearest first, ties to the lower index.

        Parameters
        ----------
        X : array or frame of shape (n_queries, n_features), optional
            The queries. By default they are the training rows, each left out of its own list.
            A Dask array gets a lazy answer.
        n_neighbors : int, optional
            Overrides the model's.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            Only if `return_distance` is true. Gradients flow to `X`.
        indices : int64 array of shape (n_queries, n_neighbors)
            Positions among the training rows.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> model = adm.NearestNeighbors().fit([[0], [1], [3], [7]])
        >>> distances, indices = model.kneighbors([[6]], n_neighbors=2)
        >>> distances.tolist(), indices.tolist()
        ([[1.0, 3.0]], [[3, 2]])
        """
        k = self._n_neighbors_in_use if n_neighbors is None else n_neighbors
        return kneighbors(self._fitted, X, k, return_distance, self._parameters)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """`kneighbors` as a sparse matrix on the host.

        Parameters
        ----------
        X : array or frame of shape (n_queries, n_features), optional
            The queries. By default they are the training rows, each left out of its own list.
        n_neighbors : int, optional
            Overrides the model's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        SciPy csr_matrix of shape (n_queries, n_samples_fit_)
            With an entry for each neighbour.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> model = adm.NearestNeighbors().fit([[0], [1], [3], [7]])
        >>> model.kneighbors_graph([[6]], n_neighbors=2).toarray().tolist()
        [[0.0, 0.0, 1.0, 1.0]]
        """
        check_choice("mode", mode, GRAPH_MODES)
        self._fitted.require_in_memory()
        distances, indices = map(to_numpy, self.kneighbors(X, n_neighbors))
        bounds = np.arange(len(indices) + 1) * indices.shape[1]
        return as_graph(self._fitted, distances.ravel(), indices.ravel(), bounds, mode)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric in TAKE_NAN
        return tags


class _ClassesByColumn(FittedAttribute[Array]):
    """`classes_`, which is a list with an array for each column if y has several columns."""

    def _read(self, estimator: Any) -> Any:
        model = fitted_model(estimator)
        by_column = model.classes_by_column
        return (
            [decode_labels(model.classes, codes) for codes in by_column]
            if by_column
            else model.classes
        )


class NeighborsClassifier(Classifier, NeighborsEstimator):
    classes_ = _ClassesByColumn("classes")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    @with_dask_form
    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote.

        Parameters
        ----------
        X : array or frame of shape (n_queries, n_features), or None
            None predicts each training row from the others. A Dask array gets a lazy answer.

        Returns
        -------
        array of shape (n_queries, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.KNeighborsClassifier(3).fit(X, y)
        >>> model.predict_proba([[0]]).round(2).tolist()
        [[0.67, 0.33]]
        """
        shares = predict(
            class_shares_of, self._fitted, X, self._n_neighbors_in_use, self._parameters
        )
        if not (by_column := self._fitted.classes_by_column):
            return shares
        return [
            namespace(codes).take(shares[:, column, :], codes, axis=1)
            for column, codes in enumerate(by_column)
        ]

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The first class with the largest `predict_proba`.

        Parameters
        ----------
        X : array or frame of shape (n_queries, n_features), or None
            None predicts each training row from the others. A Dask array gets a lazy answer.

        Returns
        -------
        array of shape (n_queries,)
            The labels.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.KNeighborsClassifier(3).fit(X, y)
        >>> model.predict([[0], [3]]).tolist()
        ['a', 'b']
        """
        return predict(winning_labels, self._fitted, X, self._n_neighbors_in_use, self._parameters)


class NeighborsRegressor(Regressor, NeighborsEstimator):
    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The weighted mean of the neighbours' targets, or with ``degree=1`` a local linear fit.

        Parameters
        ----------
        X : array or frame of shape (n_queries, n_features), or None
            None predicts each training row from the others. A Dask array gets a lazy answer.

        Returns
        -------
        array of shape (n_queries,) or (n_queries, n_targets)
            float32 only if rows and targets are all float32 or half precision.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> adm.KNeighborsRegressor(2).fit(X, y).predict([[0], [3]]).tolist()
        [2.0, 6.0]
        """
        return predict(estimates, self._fitted, X, self._n_neighbors_in_use, self._parameters)


class NeighborsCV(NeighborsEstimator):
    """Chooses k by leave-one-out cross-validation."""

    n_neighbors_ = FittedAttribute[int]("curve.best_n_neighbors")
    curve_ = FittedAttribute[LeaveOneOutCurve]("curve")

    @property
    def _n_neighbors_in_use(self) -> int:
        return self.n_neighbors_

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Keep the rows, and choose the candidate with the best score; of several, the largest.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            It is copied, as `copy_X` says. For "precomputed", the square matrix of distances.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels, or one numeric target or several.
        sample_weight : array of shape (n_samples,), optional
            A row's weight multiplies its vote, and its part in the score.
        groups : array of shape (n_samples,), optional
            Labels of rows that belong together, such as the views of one image. Each row is then
            scored without any row of its group.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [7], [8], [9]], ["a", "a", "a", "b", "b", "b"]
        >>> model = adm.KNeighborsClassifierCV([1, 3, 5]).fit(X, y)
        >>> model.curve_.score.tolist()
        [1.0, 1.0, 0.0]
        """
        refuse_dask("X", X)
        return self._set_fitted(
            choose_k(self._reference_set(X, y, sample_weight), self._parameters, groups)
        )
