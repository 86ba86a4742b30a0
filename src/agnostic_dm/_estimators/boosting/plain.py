"""Gradient boosting of trees, for classes and for numbers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.metrics import check_scoring, get_scorer_names

from ..._arrays import (
    HOST,
    Array,
    call_back,
    caller_home,
    for_caller,
    is_dask,
    map_arrays,
    to_numpy,
)
from ..._arrays.devices import current_device
from ..._data.targets import decode_labels
from ..._runtime.parameters import bad_parameter
from ..._trees.boosting.early_stopping import Scorer
from ..._trees.boosting.fitting import fit_boosting
from ..._trees.boosting.model import FittedBoosting, staged_totals
from ..._trees.boosting.on_dask.fitting import fit_boosting_on_blocks
from ..._trees.boosting.parameters import BoostingParameters
from ..._trees.boosting.tables import Given
from ..._trees.fitted.predicting import from_totals
from ..attributes import FittedAttribute
from ..base import holding, most_likely
from ..tree_base import Seed, TreeEstimator
from .base import (
    BoostedClassifier,
    BoostedRegressor,
    one_column_as_vector,
    without_link,
)


def _early_stopping_scorer(estimator: Any) -> Scorer | None:
    """Turn `scoring` into a function of the model so far, or return None for "loss"."""
    scoring = estimator.scoring
    is_named = isinstance(scoring, str)
    if is_named and scoring == "loss":
        return None
    if not (scoring in get_scorer_names() if is_named else scoring is None or callable(scoring)):
        expected = '"loss", None, the name of a scorer of scikit-learn, or a callable'
        raise bad_parameter("scoring", scoring, expected)
    scorer = check_scoring(estimator, scoring)
    # scikit-learn's scorers and our own `score` only pass X on to the model, so X may stay encoded.
    function = type(estimator).score if scoring is None else scorer
    module = getattr(function, "__module__", "")
    reads_rows = not module.startswith(("sklearn.", "agnostic_dm."))

    def score(model: FittedBoosting, X: Any, y: Array, weights: Array | None) -> float:
        if is_named and model.place != HOST:  # Most named scorers take only NumPy arrays.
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


class HistGradientBoosting(TreeEstimator):
    _fitted: FittedBoosting

    n_iter_ = FittedAttribute[int]("n_rounds")
    n_trees_per_iteration_ = FittedAttribute[int]("combination.cycle")
    do_early_stopping_ = FittedAttribute[bool]("stops_early")
    train_score_ = FittedAttribute[np.ndarray]("history.train_score")
    validation_score_ = FittedAttribute[np.ndarray]("history.validation_score")

    @property
    def _parameters(self) -> Any:
        return self._parameters_as(BoostingParameters)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Grow the trees where `X` lives.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame is pandas's or Polars's. NaN and null mark a missing value. A Dask array's rows
            stay on its workers, and give the same model.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels or numbers. The squared error and a function as `loss` take several columns.
        sample_weight : array of shape (n_samples,), optional
            Rows of weight 0 take no part.
        offset : array of shape (n_samples,) or (n_samples, n_outputs), optional
            A known part of each raw score, such as a log exposure or a network's logits. Pass new
            rows' offsets to `predict`. Exports, explanations and stages are at offset 0.
        X_val : array or frame of shape (n_others, n_features), optional
            Rows for early stopping, in place of a share of `X`.
        y_val : array of shape (n_others,), optional
            Their labels or targets.
        sample_weight_val : array of shape (n_others,), optional
            Their weights.
        offset_val : array of shape (n_others,) or (n_others, n_outputs), optional
            Their offsets.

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
        arguments = (
            Given(X, y, sample_weight, offset),
            Given(X_val, y_val, sample_weight_val, offset_val),
        )
        parameters = self._parameters
        if is_dask(X):
            return self._set_fitted(fit_boosting_on_blocks(self._kind, arguments, parameters))
        scorer = _early_stopping_scorer(self)
        return self._set_fitted(
            fit_boosting(self._kind, arguments, parameters, self._fitted_or_none, scorer)
        )

    def _stages(
        self, model: FittedBoosting, X: Any, finish: Callable[[Array], Array]
    ) -> Iterator[Array]:
        """Return a generator of `finish(prediction)` after each round. `X` is checked at once."""
        rows = model.read_rows(X)
        stages = staged_totals(model, rows, self._run._replace(verbose=False))
        dtype = model.value_dtype(rows)

        def next_stage(_round: int) -> Array:
            # This runs after the public method has returned, so it selects the device itself.
            with current_device(model.place):
                return for_caller(finish(from_totals(model, next(stages), dtype)), model.home)

        return (next_stage(number) for number in range(model.n_rounds))


class HistGradientBoostingClassifier(BoostedClassifier, HistGradientBoosting):
    """Gradient boosting of trees on the log loss, for two classes or more.

    Parameters
    ----------
    loss : "log_loss" or callable, default="log_loss"
        A function ``loss(raw, y)`` of tensors returns one loss for each row. `raw` is shaped as in
        `decision_function`, and `y` holds int64 positions in `classes_`.
    learning_rate : float, default=0.1
        The factor on each leaf's step.
    max_iter : int, default=100
        The most rounds. Each grows a tree for each raw score of a row.
    max_leaf_nodes : int or None, default=31
        The most leaves of a tree. The leaf that gains most is split first.
    max_depth : int or None, default=None
        The most splits on a path from the root.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0.0
        A penalty on the square of each leaf's step.
    max_features : float, default=1.0
        The share of the inputs that is drawn for each node.
    max_bins : int or None, default=255
        An input with more distinct values is split between this many bins. None makes every split
        exact.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns, by name, position or one flag a column. In a frame, text, booleans
        and unordered categories always are.
    monotonic_cst : list, dict or None, default=None
        1 for an input with which predictions may only rise, -1 for one with which they may only
        fall, and 0 for a free one: one entry a column, or a dict by name. For one target, or for
        the probability of the second of two classes.
    interaction_cst : list of lists, str or None, default=None
        Groups of columns, by position or name; a path from the root uses those of one group.
        Columns in none form one more. "pairwise" allows any two, and "no_interactions" one.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted rounds and adds more.
    early_stopping : bool or "auto", default="auto"
        "auto" is True beyond 10,000 rows, and whenever `fit` gets `X_val`.
    scoring : str, callable or None, default="loss"
        What early stopping watches: "loss", the name of a scikit-learn scorer, None for `score`, or
        ``scorer(model, X, y)``, which gets the model so far and the rows after every round.
    validation_fraction : float, int or None, default=0.1
        The share, or number, of rows that early stopping holds out. None watches the fitted rows.
    n_iter_no_change : int, default=10
        Early stopping ends the fit after this many rounds without improvement, and keeps the rounds
        up to the best.
    tol : float, default=1e-07
        The least improvement that counts for early stopping, as a share of the loss or score before
        the first round.
    verbose : int or bool, default=0
        Whether fitting and predicting show a progress bar.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    random_state : int, NumPy Generator or RandomState, or None, default=None
        The seed of the held-out rows and the drawn inputs. None takes one from NumPy's generator.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. A dict maps labels to factors.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_classes_ : int
        The number of classes.
    n_outputs_ : int
        The number of targets; 1 for a classifier.
    is_categorical_ : NumPy array of shape (n_features,), or None
        Which inputs are nominal.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : array of shape (n_features,)
        Each input's share of what all the splits gain.
    n_iter_ : int
        The number of rounds that were kept. Early stopping keeps those up to the best score, which
        may be none.
    n_trees_per_iteration_ : int
        The raw scores of a row: a regressor's outputs, 1 for two classes, or else the classes.
    do_early_stopping_ : bool
        Whether early stopping was on.
    train_score_ : NumPy array of shape (n_rounds_tried + 1,)
        The score before the first round and after each; for "loss", minus the mean loss. Empty
        without early stopping.
    validation_score_ : NumPy array of shape (n_rounds_tried + 1,)
        The same scores as in `train_score_`, for the held-out rows if there are any.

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
        loss: str | Callable[[Any, Any], Any] = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: Iterable[str | int] | None = "from_dtype",
        monotonic_cst: Iterable[int] | Mapping[str, int] | None = None,
        interaction_cst: Iterable[Iterable[str | int]] | str | None = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Seed = None,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.class_weight = class_weight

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
        return self._stages(without_link(self._fitted), X, one_column_as_vector)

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


class HistGradientBoostingRegressor(BoostedRegressor, HistGradientBoosting):
    """Gradient boosting of trees on a built-in loss, or on one written in torch.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        "squared_error", "absolute_error", "poisson", "gamma", "tweedie", "quantile", or a function
        ``loss(raw, y)`` of tensors that returns one loss for each row.
    quantile : float, list of float or None, default=None
        For ``loss="quantile"``, the quantile to predict, or several in ascending order.
    power : float or None, default=None
        For ``loss="tweedie"``, the power of the mean with which the variance grows: between 1 and
        2. None means 1.5.
    n_outputs : int, default=1
        For a function as `loss`, the raw scores of a row. Above 1, `raw` has a column for each.
    learning_rate : float, default=0.1
        The factor on each leaf's step.
    max_iter : int, default=100
        The most rounds. Each grows a tree for each raw score of a row.
    max_leaf_nodes : int or None, default=31
        The most leaves of a tree. The leaf that gains most is split first.
    max_depth : int or None, default=None
        The most splits on a path from the root.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf.
    l2_regularization : float, default=0.0
        A penalty on the square of each leaf's step.
    max_features : float, default=1.0
        The share of the inputs that is drawn for each node.
    max_bins : int or None, default=255
        An input with more distinct values is split between this many bins. None makes every split
        exact.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further nominal columns, by name, position or one flag a column. In a frame, text, booleans
        and unordered categories always are.
    monotonic_cst : list, dict or None, default=None
        1 for an input with which predictions may only rise, -1 for one with which they may only
        fall, and 0 for a free one: one entry a column, or a dict by name. For one target, or for
        the probability of the second of two classes.
    interaction_cst : list of lists, str or None, default=None
        Groups of columns, by position or name; a path from the root uses those of one group.
        Columns in none form one more. "pairwise" allows any two, and "no_interactions" one.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted rounds and adds more.
    early_stopping : bool or "auto", default="auto"
        "auto" is True beyond 10,000 rows, and whenever `fit` gets `X_val`.
    scoring : str, callable or None, default="loss"
        What early stopping watches: "loss", the name of a scikit-learn scorer, None for `score`, or
        ``scorer(model, X, y)``, which gets the model so far and the rows after every round.
    validation_fraction : float, int or None, default=0.1
        The share, or number, of rows that early stopping holds out. None watches the fitted rows.
    n_iter_no_change : int, default=10
        Early stopping ends the fit after this many rounds without improvement, and keeps the rounds
        up to the best.
    tol : float, default=1e-07
        The least improvement that counts for early stopping, as a share of the loss or score before
        the first round.
    verbose : int or bool, default=0
        Whether fitting and predicting show a progress bar.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    random_state : int, NumPy Generator or RandomState, or None, default=None
        The seed of the held-out rows and the drawn inputs. None takes one from NumPy's generator.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    n_outputs_ : int
        The number of targets; 1 for a classifier.
    is_categorical_ : NumPy array of shape (n_features,), or None
        Which inputs are nominal.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : array of shape (n_features,)
        Each input's share of what all the splits gain.
    n_iter_ : int
        The number of rounds that were kept. Early stopping keeps those up to the best score, which
        may be none.
    n_trees_per_iteration_ : int
        The raw scores of a row: a regressor's outputs, 1 for two classes, or else the classes.
    do_early_stopping_ : bool
        Whether early stopping was on.
    train_score_ : NumPy array of shape (n_rounds_tried + 1,)
        The score before the first round and after each; for "loss", minus the mean loss. Empty
        without early stopping.
    validation_score_ : NumPy array of shape (n_rounds_tried + 1,)
        The same scores as in `train_score_`, for the held-out rows if there are any.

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
        quantile: float | Iterable[float] | None = None,
        power: float | None = None,
        n_outputs: int = 1,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: Iterable[str | int] | None = "from_dtype",
        monotonic_cst: Iterable[int] | Mapping[str, int] | None = None,
        interaction_cst: Iterable[Iterable[str | int]] | str | None = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.n_outputs = n_outputs
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.

        Returns
        -------
        generator of arrays of shape (n_samples,) or (n_samples, n_outputs)
            One for each of the `n_iter_` rounds.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(60)], [1.0] * 30 + [5.0] * 30
        >>> model = adm.HistGradientBoostingRegressor(max_iter=2, learning_rate=0.5).fit(X, y)
        >>> [values.item() for values in model.staged_predict([[57]])]
        [4.0, 4.5]
        """
        return self._stages(self._fitted, X, one_column_as_vector)
