"""The predictions and scores that all the boosting estimators share."""

from dataclasses import replace
from typing import Any

from ..._arrays import Array, is_dask, namespace, refuse_dask
from ..._data.arrays import check_matrix_shape
from ..._data.dataset import with_targets
from ..._data.frames import is_dask_frame
from ..._model.averages import mean
from ..._model.fitted import Encoded
from ..._model.links import read_offset
from ..._model.losses import by_column, pinball_losses
from ..._trees.boosting.own_loss import mean_own_loss
from ..._trees.boosting.parameters import SAVED_FUNCTION, lost_function, read_quantiles
from ..._trees.boosting.tables import rows_with_weight, subset
from ..._trees.fitted.predicting import RawScores, apply, predict_values
from ..base import with_dask_form
from ..tree_base import TreeClassifier, TreeEstimator, TreeRegressor


def one_column_as_vector(values: Array) -> Array:
    return values if values.shape[1] > 1 else values[:, 0]


def without_link(model: Any) -> Any:
    """Return a copy of the model that predicts raw scores, such as log-odds."""
    return replace(model, combination=model.combination._replace(link="identity"))


def refuse_dask_data(X: Any) -> None:
    if is_dask(X) or is_dask_frame(X):
        raise TypeError(
            "A model that tunes itself cannot be fitted on Dask data. Tune it on a sample in "
            "memory, and fit the estimator without CV on all the rows."
        )


class Boosted(TreeEstimator):
    @with_dask_form
    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.

        Returns
        -------
        integer array of shape (n_samples, n_trees)
            Node numbers, counted from each tree's root. The trees go by round, and within a round
            by output.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], [1.0] * 30 + [5.0] * 30
        >>> adm.HistGradientBoostingRegressor(max_iter=2).fit(X, y).apply([[2], [57]]).tolist()
        [[1, 1], [2, 2]]
        """
        return apply(self._fitted, X, self._run)

    def _raw_scores(self, X: Any, offset: Any) -> RawScores:
        """Return the rows' raw scores in the widest float, with their offsets in them."""
        model = replace(without_link(self._fitted), float32_will_do=False)
        rows = model.read_rows(X)
        if isinstance(rows, RawScores):
            return rows
        shift = read_offset("offset", offset, rows, model.n_raw)
        raw = predict_values(model, rows, self._run)
        return RawScores(raw if shift is None else raw + shift, self._fitted.value_dtype(rows))

    def _with_offset(self, X: Any, offset: Any) -> Any:
        """Return what the predicting methods take in place of `X`, so that `offset` counts."""
        return X if offset is None else Encoded(self._raw_scores(X, offset))


class BoostedClassifier(TreeClassifier, Boosted):
    @with_dask_form
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The sigmoid of `decision_function`, or for three classes or more its softmax.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], ["a"] * 30 + ["b"] * 30
        >>> model = adm.HistGradientBoostingClassifier(max_iter=1).fit(X, y)
        >>> model.predict_proba([[57]]).round(2).tolist()
        [[0.45, 0.55]]
        """
        return self._predict_values(self._with_offset(X, offset))

    @with_dask_form
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The raw scores, summed over the trees: log-odds for two classes, else one for each class.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            The first form is for two classes, and is above 0 where the second is more likely.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], ["a"] * 30 + ["b"] * 30
        >>> model = adm.HistGradientBoostingClassifier(max_iter=1).fit(X, y)
        >>> model.decision_function([[2], [57]]).round(2).tolist()
        [-0.2, 0.2]
        """
        model = without_link(self._fitted)
        rows = model.read_rows(self._with_offset(X, offset))
        return one_column_as_vector(predict_values(model, rows, self._run))

    @with_dask_form
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The most probable class of each row; of several, the first in `classes_`.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples,)
            The labels.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], ["a"] * 30 + ["b"] * 30
        >>> model = adm.HistGradientBoostingClassifier(max_iter=1).fit(X, y)
        >>> model.predict([[57], [57]], offset=[0.0, -1.0]).tolist()
        ['b', 'a']
        """
        return super().predict(self._with_offset(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of the rows that `predict` labels rightly.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : array of shape (n_samples,)
            Their true labels.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.
        offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], ["a"] * 30 + ["b"] * 30
        >>> adm.HistGradientBoostingClassifier(max_iter=1).fit(X, y).score(X, y)
        1.0
        """
        return super().score(self._with_offset(X, offset), y, sample_weight)


class BoostedRegressor(TreeRegressor, Boosted):
    loss: Any
    quantile: Any

    @with_dask_form
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The baseline plus the sum of the trees' values, exponentiated under a log link.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_outputs)
            Several quantiles are sorted in each row. With a function as `loss`, the raw scores.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], [1.0] * 30 + [5.0] * 30
        >>> model = adm.HistGradientBoostingRegressor(max_iter=2, learning_rate=0.5).fit(X, y)
        >>> model.predict([[57]]).tolist()
        [4.5]
        """
        return one_column_as_vector(self._predict_values(self._with_offset(X, offset)))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R² or, for a function as the loss or several quantiles, minus the mean loss.

        A function's raw scores need not be on the scale of `y`, so their R² would mean nothing.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : array of shape (n_samples,)
            Their true targets. With a function as `loss`, y may have several columns.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.
        offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        float
            It is minus infinity if the function is not finite for a row that has weight.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], [1.0] * 30 + [5.0] * 30
        >>> model = adm.HistGradientBoostingRegressor(max_iter=1, learning_rate=0.5).fit(X, y)
        >>> model.score(X, y)
        0.75
        """
        loss = self.loss
        if isinstance(loss, str) and loss == SAVED_FUNCTION:
            raise lost_function("score")
        model = self._fitted
        if not callable(loss) and model.combination.link != "sorted":
            return super().score(self._with_offset(X, offset), y, sample_weight)
        refuse_dask("X", X)
        raw = self._raw_scores(X, offset).values
        check_matrix_shape("X", tuple(raw.shape))
        data = with_targets(raw, model.schema, y, sample_weight, model.task)
        raw, _, y, _, weights = subset(data, rows_with_weight(data))
        if callable(loss):
            return -mean_own_loss(loss, raw, y, weights)
        if data.n_targets > 1:
            raise ValueError(f"y has {data.n_targets} targets, but the quantiles are of one.")
        predicted = namespace(raw).sort(raw, axis=1).T
        losses = pinball_losses(read_quantiles(self.quantile), predicted, by_column(y))
        return -mean(losses, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = isinstance(self.loss, str) and self.loss == "squared_error"
        return tags
