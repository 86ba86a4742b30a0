"""The boosting estimators."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

from sklearn.metrics import check_scoring, get_scorer_names

from .._arrays import (
    HOST,
    Array,
    call_back,
    caller_home,
    for_caller,
    is_dask,
    map_arrays,
    refuse_dask,
    to_numpy,
)
from .._arrays.devices import current_device
from .._data.dataset import with_targets
from .._data.frames import is_dask_frame
from .._data.targets import decode_labels
from .._runtime.parameters import bad_parameter
from .._trees.boosting.early_stopping import Scorer
from .._trees.boosting.fitting import fit_boosting
from .._trees.boosting.model import FittedBoosting, staged_totals
from .._trees.boosting.own_loss import mean_own_loss
from .._trees.boosting.parameters import SAVED_FUNCTION, BoostingParameters, lost_function
from .._trees.boosting.tables import Given, rows_with_weight, subset
from .._trees.fitted.predicting import from_totals, predict_values
from .base import FittedAttribute, holding, most_likely, with_dask_form
from .docstrings import BoostingDescriptions, documented
from .tree_base import TreeClassifier, TreeEstimator, TreeRegressor

# scikit-learn's scorers, for a boosted model that is still being fitted.


def read_scorer(estimator: Any) -> Scorer | None:
    """Return None if early stopping watches the loss."""
    scoring = estimator.scoring
    is_named = isinstance(scoring, str)
    if is_named and scoring == "loss":
        return None
    if not (scoring in get_scorer_names() if is_named else scoring is None or callable(scoring)):
        expected = '"loss", None, the name of a scorer of scikit-learn, or a callable'
        raise bad_parameter("scoring", scoring, expected)
    scorer = check_scoring(estimator, scoring)
    # scikit-learn's scorers and our own `score` only pass X on to the model.
    code = type(estimator).score if scoring is None else scorer
    reads_rows = not getattr(code, "__module__", "").startswith(("sklearn.", "agnostic_dm."))

    def score(model: FittedBoosting, X: Any, y: Array, weights: Array | None) -> float:
        if is_named and model.place != HOST:  # Most of them take only NumPy arrays.
            model = model.to(HOST)
            X, y, weights = map_arrays(to_numpy, (X, y, weights))
        y = y if model.classes is None else decode_labels(model.classes, y)
        if not reads_rows:
            return call(model, X, y, weights)
        return call_back(partial(call, model.with_home(caller_home())), X, y, weights)

    def call(model: FittedBoosting, X: Any, y: Any, weights: Any) -> float:
        options = {} if weights is None else {"sample_weight": weights}
        return float(scorer(holding(estimator, model), X, y, **options))

    return Scorer(score, reads_rows)


def _one_column_as_vector(values: Array) -> Array:
    return values if values.shape[1] > 1 else values[:, 0]


def _without_link(model: FittedBoosting) -> FittedBoosting:
    return replace(model, combination=model.combination._replace(link="identity"))


class HistGradientBoosting(TreeEstimator):
    _fitted: FittedBoosting

    n_iter_ = FittedAttribute("n_rounds")
    n_trees_per_iteration_ = FittedAttribute("combination.cycle")
    do_early_stopping_ = FittedAttribute("stops_early")
    train_score_ = FittedAttribute("history.train_score")
    validation_score_ = FittedAttribute("history.validation_score")

    @property
    def _parameters(self) -> Any:
        return self._given(BoostingParameters)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Grow the trees where `X` lives.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame is pandas's or Polars's. NaN and null mark a missing value.
        y : array of shape (n_samples,)
            Labels or a numeric target. A function as the loss may have several columns.
        sample_weight : array of shape (n_samples,), optional
            Rows of weight 0 take no part.
        X_val : array or frame of shape (n_others, n_features), optional
            Rows for early stopping, in place of a share of `X`.
        y_val : array of shape (n_others,), optional
            Their labels or targets.
        sample_weight_val : array of shape (n_others,), optional
            Their weights.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], [0.0] * 30 + [1.0] * 30
        >>> adm.HistGradientBoostingRegressor(max_iter=5).fit(X, y).n_iter_
        5
        """
        if is_dask(X) or is_dask_frame(X):
            raise TypeError(
                "Boosting cannot be fitted on Dask data. Pass what X.compute() returns, or a "
                "sample; or use a random forest. A fitted model does predict on Dask data."
            )
        arguments = Given(X, y, sample_weight), Given(X_val, y_val, sample_weight_val)
        given = self._parameters
        scorer = read_scorer(self)
        return self._keep(fit_boosting(self._kind, arguments, given, self._earlier, scorer))

    def _stages(
        self, model: FittedBoosting, X: Any, then: Callable[[Array], Array]
    ) -> Iterator[Array]:
        """`X` is read at once. Each stage is computed when it is asked for, outside this call."""
        rows = model.read_rows(X)
        stages = staged_totals(model, rows, self._run._replace(verbose=False))
        dtype = model.value_dtype(rows)

        def next_stage(_round: int) -> Array:
            with current_device(model.place):
                return for_caller(then(from_totals(model, next(stages), dtype)), model.home)

        return (next_stage(number) for number in range(model.n_rounds))


@documented(BoostingDescriptions)
class HistGradientBoostingClassifier(TreeClassifier, HistGradientBoosting):
    """Gradient boosting of trees on the log loss, for two classes or more.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i] for i in range(60)], ["a"] * 30 + ["b"] * 30
    >>> model = adm.HistGradientBoostingClassifier(max_iter=5).fit(X, y)
    >>> model.predict([[2], [57]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
    ) -> None:
        self._store_parameters(locals())

    @with_dask_form
    def decision_function(self, X: Any) -> Array:
        """The raw scores: log-odds for two classes, and else one score a class.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.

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
        model = _without_link(self._fitted)
        return _one_column_as_vector(predict_values(model, model.read_rows(X), self._run))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        generator of arrays of shape (n_samples,) or (n_samples, n_classes)
            One for each of the `n_iter_` rounds.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], ["a"] * 30 + ["b"] * 30
        >>> model = adm.HistGradientBoostingClassifier(max_iter=2).fit(X, y)
        >>> [raw.round(2).item() for raw in model.staged_decision_function([[57]])]
        [0.2, 0.38]
        """
        return self._stages(_without_link(self._fitted), X, _one_column_as_vector)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        generator of arrays of shape (n_samples, n_classes)
            One for each of the `n_iter_` rounds.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], ["a"] * 30 + ["b"] * 30
        >>> model = adm.HistGradientBoostingClassifier(max_iter=2).fit(X, y)
        >>> [shares.round(2).tolist() for shares in model.staged_predict_proba([[57]])]
        [[[0.45, 0.55]], [[0.41, 0.59]]]
        """
        return self._stages(self._fitted, X, lambda shares: shares)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        generator of arrays of shape (n_samples,)
            One for each of the `n_iter_` rounds.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], ["a"] * 30 + ["b"] * 30
        >>> model = adm.HistGradientBoostingClassifier(max_iter=2).fit(X, y)
        >>> [labels.tolist() for labels in model.staged_predict([[57]])]
        [['b'], ['b']]
        """
        classes = self._fitted.classes
        return self._stages(self._fitted, X, lambda shares: most_likely(classes, shares))


@documented(BoostingDescriptions)
class HistGradientBoostingRegressor(TreeRegressor, HistGradientBoosting):
    """Gradient boosting of trees on a built-in loss, or on one written in torch.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i] for i in range(60)], [1.0] * 30 + [5.0] * 30
    >>> model = adm.HistGradientBoostingRegressor(max_iter=5, learning_rate=1.0).fit(X, y)
    >>> model.predict([[2], [57]]).tolist()
    [1.0, 5.0]
    """

    def __init__(
        self,
        loss: str | Callable[[Any, Any], Any] = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        generator of arrays of shape (n_samples,)
            One for each of the `n_iter_` rounds.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], [1.0] * 30 + [5.0] * 30
        >>> model = adm.HistGradientBoostingRegressor(max_iter=2, learning_rate=0.5).fit(X, y)
        >>> [values.item() for values in model.staged_predict([[57]])]
        [4.0, 4.5]
        """
        return self._stages(self._fitted, X, _one_column_as_vector)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² or, if the loss is a function, minus the mean loss. Higher is better.

        A function's raw scores need not be on the scale of `y`, so their R² would mean nothing.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : array of shape (n_samples,)
            Their true targets. A function as the loss may have several columns.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.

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
        loss = self.get_params(deep=False)["loss"]
        if isinstance(loss, str) and loss == SAVED_FUNCTION:
            raise lost_function("score")
        if not callable(loss):
            return super().score(X, y, sample_weight)
        refuse_dask("X", X)
        model = replace(_without_link(self._fitted), float32_will_do=False)
        raw = predict_values(model, model.read_rows(X, allow_none=False), self._run)
        data = with_targets(raw, model.schema, y, sample_weight, model.task)
        raw, _, y, _, weights = subset(data, rows_with_weight(data))
        return -mean_own_loss(loss, raw[:, 0], y, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
