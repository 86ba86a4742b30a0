"""The methods that all linear estimators share, and those of least squares and ridge."""

from typing import Any, Self

from ..._arrays import Array, is_dask
from ..._data.dask_blocks import RowBlocks
from ..._data.targets import decode_labels
from ..._export.sql import linear_to_sql
from ..._linear.model.fitted import FittedLinearModel, LinearPredictor
from ..._linear.model.fitting import LinearParameters, fit_linear_model, read_training
from ..._linear.model.on_dask import fit_linear_model_on_blocks
from ..._linear.model.predicting import (
    predict_classes,
    predict_probabilities,
    predict_scores,
    predict_values,
)
from ..._linear.model.reading import rows_to_score
from ..._runtime.parameters import check_choice, check_flag
from ..attributes import FittedAttribute
from ..base import Classifier, Estimator, Regressor, with_dask_form


class LinearEstimator(Estimator):
    fit_intercept: bool
    n_jobs: int | None
    categorical_features: Any
    _fitted: LinearPredictor

    coef_ = FittedAttribute[Array]("coefficients")
    intercept_ = FittedAttribute[Array]("intercept")

    @property
    def _omits_incomplete_rows(self) -> bool | None:
        """None for the estimators that have no `nan_policy`."""
        if "nan_policy" not in vars(self):
            return None
        return check_choice("nan_policy", vars(self)["nan_policy"], ("raise", "omit")) == "omit"

    @property
    def _parameters(self) -> LinearParameters:
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        return LinearParameters(
            fit_intercept, self._omits_incomplete_rows, self.n_jobs, self.categorical_features
        )

    def _rows_to_score(self, X: Any, sample_weight: Any) -> Any:
        return rows_to_score(self._fitted, X, sample_weight)

    def to_onnx(self) -> Any:
        """The model as an ONNX graph, with the encoding of its columns. It needs the `onnx` extra.

        Returns
        -------
        onnx.ModelProto
            It has the one input "X", or after a fit on a frame one for each column. It gives
            "prediction", or "label" and "probabilities".

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> graph = adm.LinearRegression().fit([[0], [1]], [1.0, 3.0]).to_onnx().graph
        >>> graph.input[0].name, graph.output[0].name
        ('X', 'prediction')
        """
        from ..._export.onnx_models import linear_to_onnx

        return linear_to_onnx(self._fitted)

    def to_sql(
        self,
        output: str = "prediction",
        *,
        target: Any = None,
        feature_names: Any = None,
        dialect: str | None = None,
    ) -> str:
        """The model as one SQL expression.

        Parameters
        ----------
        output : {"prediction", "probability"}, default="prediction"
            What the expression gives: the prediction, or a class's probability.
        target : label or int, optional
            The class whose probability is wanted, by default the second of two; or the position of
            one of a regressor's several targets.
        feature_names : list of str, optional
            The columns' names in the database.
        dialect : {"sqlite", "duckdb", "postgres", "mysql", "spark"}, optional
            The database to write for. Without it the SQL is for SQLite and DuckDB, and MariaDB and
            Spark refuse it.

        Returns
        -------
        str
            It gives NULL for a row with a NULL, or with a level that the fit did not meet.
            SQL of over 10 MB is refused.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> model = adm.LinearRegression().fit([[0], [1]], [1.0, 3.0])
        >>> '"age"' in model.to_sql(feature_names=["age"])
        True
        """
        return linear_to_sql(self._fitted, output, target, feature_names, dialect)

    def to_torch(self) -> Any:
        """The model as a module of plain torch operations.

        Returns
        -------
        torch.nn.Module
            It gives a regressor's predictions, or a logistic model's probabilities. A ridge
            classifier gives its `decision_function`, and a least-squares one its fitted values.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> import torch
        >>> module = adm.LinearRegression().fit([[0], [1]], [1.0, 3.0]).to_torch()
        >>> module(torch.tensor([[2.0]])).round().tolist()
        [5.0]
        """
        from ..._export.torch_modules import PlaneModule

        return PlaneModule(self._fitted)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = vars(self).get("nan_policy") == "omit"
        return tags


class LeastSquaresEstimator(LinearEstimator):
    _fitted: FittedLinearModel

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model where `X` lives. `X` may be a Dask array.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame's text and categories are coded by level, and a boolean as 0 or 1.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels, or one numeric target or several.
        sample_weight : array of shape (n_samples,), optional
            A weight is inversely proportional to the row's variance, as in R's ``lm``.
            A row of weight 0 counts as dropped.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> model.coef_.round(2).tolist()
        [2.2]
        """
        if is_dask(X):
            blocks = RowBlocks.read(X, y, sample_weight)
            return self._set_fitted(
                fit_linear_model_on_blocks(blocks, self._kind, self._parameters)
            )
        data, _ = read_training(X, y, sample_weight, self._kind, self._parameters)
        return self._set_fitted(fit_linear_model(data, self._parameters))


class LinearRegressor(Regressor, LeastSquaresEstimator):
    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The fitted values of the rows of `X`.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_targets)
            With ``nan_policy="omit"``, NaN for an incomplete row.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> model.predict([[4]]).round(2).tolist()
        [9.5]
        """
        return predict_values(self._fitted, X, self._omits_incomplete_rows, self._run)


class LinearClassifier(Classifier, LeastSquaresEstimator):
    @with_dask_form
    def decision_function(self, X: Any) -> Array:
        """The fitted value of each class's indicator; under a ridge penalty, from -1 to 1.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.

        Returns
        -------
        array of shape (n_samples, n_classes) or (n_samples,)
            For two classes, the second class's value minus the first's.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LeastSquaresClassifier().fit(X, y)
        >>> model.decision_function([[0], [2]]).round(2).tolist()
        [-1.2, 0.4]
        """
        return predict_scores(self._fitted, X, self._omits_incomplete_rows, self._run)

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The class with the largest fitted value; of several, the first in `classes_`.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.

        Returns
        -------
        array of shape (n_samples,)
            The labels. An incomplete row has none, and is an error under either `nan_policy`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LeastSquaresClassifier().fit(X, y)
        >>> model.predict([[0], [2]]).tolist()
        ['a', 'b']
        """
        positions = predict_classes(self._fitted, X, self._omits_incomplete_rows, self._run)
        return decode_labels(self.classes_, positions)

    @with_dask_form
    def predict_proba(self, X: Any) -> Array:
        """The fitted values, projected onto the nearest numbers that are at least 0 and sum to 1.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.

        Returns
        -------
        array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LeastSquaresClassifier().fit(X, y)
        >>> model.predict_proba([[0], [2]]).round(2).tolist()
        [[1.0, 0.0], [0.3, 0.7]]
        """
        return predict_probabilities(self._fitted, X, self._omits_incomplete_rows, self._run)
