"""Ridge regression and classification, with a fixed penalty or a cross-validated one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..._arrays import HOST, Array, detach, is_dask
from ..._data.arrays import as_numbers
from ..._data.dask_blocks import RowBlocks
from ..._linear.model.fitted import Penalty
from ..._linear.model.fitting import LinearParameters, fit_linear_model, read_training
from ..._linear.model.leave_one_out import (
    Candidates,
    best_penalty_by_folds,
    choose_penalty_in_memory,
)
from ..._linear.model.on_dask import fit_linear_model_on_blocks
from ..._model.folds import Splitter
from ..._runtime.parameters import bad_parameter, check_flag
from ..attributes import FittedAttribute
from .base import LeastSquaresEstimator, LinearClassifier, LinearRegressor


def check_penalties(name: str, penalties: Any, *, allow_zero: bool) -> np.ndarray:
    """Check one penalty or a list of them, and return them as a vector on the host."""
    values = np.atleast_1d(HOST.asarray(detach(as_numbers(name, penalties)), np.float64))
    is_large_enough = values >= 0 if allow_zero else values > 0
    if values.ndim > 1 or not values.size or not (is_large_enough & (values < np.inf)).all():
        least = "of at least 0" if allow_zero else "above 0"
        raise bad_parameter(name, penalties, f"a finite number {least}, or a list of such")
    return values


class RidgeEstimator(LeastSquaresEstimator):
    """Fits all four ridge estimators. In place of `alpha`, the CV forms have `alphas`."""

    cv: int | Splitter | Iterable[tuple[Array, Array]] | None  # Only the CV forms have it.

    @property
    def _parameters(self) -> LinearParameters:
        parameters = self.get_params()
        check_flag("copy_X", parameters.get("copy_X", True))
        alphas = check_penalties("alpha", parameters.get("alpha", 0), allow_zero=True)
        return super()._parameters._replace(
            positive=check_flag("positive", parameters.get("positive", False)),
            alphas=tuple(alphas.tolist()),
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model where `X` lives. `X` may be a Dask array.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame's columns of levels are coded as for `LinearRegression`.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Labels, or one numeric target or several.
        sample_weight : array of shape (n_samples,), optional
            Weights multiply the squared errors, so larger weights lessen the penalty's effect.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> adm.Ridge(0.5).fit([[0], [1]], [0.0, 2.0]).coef_.round(2)
        array([1.])
        """
        parameters = self._parameters
        candidates = self._candidates() if "alphas" in self.get_params() else None
        if candidates and self.cv is not None:
            return self._fit_by_folds(X, y, sample_weight, candidates)
        class_weight = self.get_params().get("class_weight")
        if is_dask(X):
            if class_weight is not None or (candidates and candidates.needs_rows):
                raise ValueError(
                    "class_weight, scoring and store_cv_results have no Dask form. Leave them at "
                    "their defaults; sample_weight can weigh the classes."
                )
            blocks = RowBlocks.read(X, y, sample_weight)
            return self._set_fitted(
                fit_linear_model_on_blocks(blocks, self._kind, parameters, candidates)
            )
        data, _ = read_training(X, y, sample_weight, self._kind, parameters, class_weight)
        model = fit_linear_model(data, parameters)
        if candidates:
            model = choose_penalty_in_memory(model, data, parameters, candidates)
        return self._set_fitted(model)

    def _candidates(self) -> Candidates:
        """Check the penalties to choose from, and the options of that choice."""
        parameters = self.get_params()
        return Candidates(
            check_penalties("alphas", parameters["alphas"], allow_zero=self.cv is not None),
            parameters["scoring"],
            check_flag("store_cv_results", parameters["store_cv_results"]),
            check_flag("alpha_per_target", parameters.get("alpha_per_target", False)),
        )

    def _fit_by_folds(self, X: Any, y: Any, sample_weight: Any, candidates: Candidates) -> Self:
        """Choose the penalty on the folds of `cv`, and then fit all the rows with it."""
        if candidates.stores_results or candidates.per_target or is_dask(X):
            raise ValueError(
                "store_cv_results, alpha_per_target and Dask arrays need cv=None, which is "
                "leave-one-out."
            )
        parameters = self.get_params()
        ridge: Any = RidgeClassifier() if isinstance(self, LinearClassifier) else Ridge()
        ridge.set_params(**{k: v for k, v in parameters.items() if k in ridge.get_params()})
        ridge.categorical_features = None  # Its folds get terms that are coded already.
        class_weight = parameters.get("class_weight")
        data, weights = read_training(
            X, y, sample_weight, self._kind, self._parameters, class_weight
        )
        # `weights` leaves out the class weights, which do not count in a fold's score.
        alpha, score = best_penalty_by_folds(ridge, data, weights, candidates, self.cv)
        model = fit_linear_model(data, self._parameters._replace(alphas=(alpha,)))
        return self._set_fitted(replace(model, penalty=Penalty((alpha,), (score,))))


class Ridge(LinearRegressor, RidgeEstimator):
    """Least squares with a penalty on the squares of the coefficients.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The penalty on the sum of the squared coefficients. The intercept is not penalised.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    copy_X : bool, default=True
        Accepted as in scikit-learn. `X` is never changed, whatever this says.
    positive : bool, default=False
        Whether no coefficient may be below 0.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further columns of levels, by name, position or one flag a column. In a frame, text and
        categories always are.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    coef_ : array of shape (n_terms,) or (n_outputs, n_terms)
        The terms are those of `LinearRegression`. Two classes have one output.
    intercept_ : array of shape () or (n_targets,)
        Zero without `fit_intercept`.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.Ridge(0.5).fit([[0], [1]], [0.0, 2.0]).predict([[1]]).round(2)
    array([1.5])
    """

    def __init__(
        self,
        alpha: float | Array = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.positive = positive
        self.n_jobs = n_jobs
        self.categorical_features = categorical_features


class RidgeCV(LinearRegressor, RidgeEstimator):
    """Ridge regression with the best of some penalties, by exact leave-one-out.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to choose from.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    scoring : str, callable or None, default=None
        A scikit-learn scorer or its name. The default is minus the mean squared error or, with
        `cv`, the `score` method.
    cv : int, splitter or None, default=None
        None means exact leave-one-out, from one factorisation. Otherwise each fold is fitted with
        each penalty.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`.
    alpha_per_target : bool, default=False
        Whether each target gets a penalty of its own.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further columns of levels, by name, position or one flag a column. In a frame, text and
        categories always are.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    coef_ : array of shape (n_terms,) or (n_outputs, n_terms)
        The terms are those of `LinearRegression`. Two classes have one output.
    intercept_ : array of shape () or (n_targets,)
        Zero without `fit_intercept`.
    alpha_ : float or NumPy array of shape (n_targets,)
        The chosen penalty.
    best_score_ : float or NumPy array of shape (n_targets,)
        The score of the chosen penalty.
    cv_results_ : array of shape (n_samples, n_alphas) or (n_samples, n_outputs, n_alphas)
        Each row's weighted squared error when it is left out; with `scoring`, its prediction.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.RidgeCV().fit([[0], [1], [2], [3]], [0.0, 2.0, 4.0, 6.0]).alpha_
    0.1
    """

    alpha_ = FittedAttribute[float | np.ndarray]("penalty.alpha")
    best_score_ = FittedAttribute[float | np.ndarray]("penalty.best_score")
    cv_results_ = FittedAttribute[Array]("penalty.results")

    def __init__(
        self,
        alphas: Sequence[float] | Array = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | Callable[..., float] | None = None,
        cv: int | Splitter | Iterable[tuple[Array, Array]] | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.n_jobs = n_jobs
        self.categorical_features = categorical_features


class RidgeClassifier(LinearClassifier, RidgeEstimator):
    """One ridge fit for each class, to +1 for its rows and -1 for the others.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        The penalty on the sum of the squared coefficients. The intercept is not penalised.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    copy_X : bool, default=True
        Accepted as in scikit-learn. `X` is never changed, whatever this says.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. A dict maps labels to factors.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further columns of levels, by name, position or one flag a column. In a frame, text and
        categories always are.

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
    coef_ : array of shape (n_terms,) or (n_outputs, n_terms)
        The terms are those of `LinearRegression`. Two classes have one output.
    intercept_ : array of shape () or (n_targets,)
        Zero without `fit_intercept`.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.RidgeClassifier().fit([[0], [1]], ["a", "b"]).predict([[1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        alpha: float | Array = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        n_jobs: int | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.categorical_features = categorical_features


class RidgeClassifierCV(LinearClassifier, RidgeEstimator):
    """`RidgeClassifier` with the best of some penalties, by exact leave-one-out.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to choose from.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    scoring : str, callable or None, default=None
        A scikit-learn scorer or its name. The default is minus the mean squared error or, with
        `cv`, the `score` method.
    cv : int, splitter or None, default=None
        None means exact leave-one-out, from one factorisation. Otherwise each fold is fitted with
        each penalty.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. A dict maps labels to factors.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    categorical_features : list or "from_dtype", default="from_dtype"
        Further columns of levels, by name, position or one flag a column. In a frame, text and
        categories always are.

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
    coef_ : array of shape (n_terms,) or (n_outputs, n_terms)
        The terms are those of `LinearRegression`. Two classes have one output.
    intercept_ : array of shape () or (n_targets,)
        Zero without `fit_intercept`.
    alpha_ : float or NumPy array of shape (n_targets,)
        The chosen penalty.
    best_score_ : float or NumPy array of shape (n_targets,)
        The score of the chosen penalty.
    cv_results_ : array of shape (n_samples, n_alphas) or (n_samples, n_outputs, n_alphas)
        Each row's weighted squared error when it is left out; with `scoring`, its prediction.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.RidgeClassifierCV().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).alpha_
    1.0
    """

    alpha_ = FittedAttribute[float | np.ndarray]("penalty.alpha")
    best_score_ = FittedAttribute[float | np.ndarray]("penalty.best_score")
    cv_results_ = FittedAttribute[Array]("penalty.results")

    def __init__(
        self,
        alphas: Sequence[float] | Array = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: str | Callable[..., float] | None = None,
        cv: int | Splitter | Iterable[tuple[Array, Array]] | None = None,
        store_cv_results: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        n_jobs: int | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.store_cv_results = store_cv_results
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.categorical_features = categorical_features
