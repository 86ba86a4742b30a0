"""The ridge estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._arrays import HOST, detach, is_dask
from .._data.arrays import as_numbers
from .._data.dask_blocks import RowBlocks
from .._linear.model.fitted import Penalty
from .._linear.model.fitting import LinearParameters, fit_linear_model, read_training
from .._linear.model.leave_one_out import Candidates, best_penalty_by_folds, validate_in_memory
from .._linear.model.on_dask import fit_linear_model_on_blocks
from .._runtime.parameters import bad_parameter, check_flag
from .base import FittedAttribute
from .docstrings import RidgeDescriptions, documented
from .linear_base import LinearClassifier, LinearEstimator, LinearRegressor


def _penalties(name: str, given: Any, *, allow_zero: bool) -> np.ndarray:
    values = np.atleast_1d(HOST.asarray(detach(as_numbers(name, given)), np.float64))
    is_large_enough = values >= 0 if allow_zero else values > 0
    if values.ndim > 1 or not values.size or not (is_large_enough & (values < np.inf)).all():
        least = "of at least 0" if allow_zero else "above 0"
        raise bad_parameter(name, given, f"a finite number {least}, or a list of such")
    return values


class Penalized(LinearEstimator):
    """With `alpha`, or else with `alphas` to choose from."""

    cv: Any

    @property
    def _parameters(self) -> LinearParameters:
        given = self.get_params()
        check_flag("copy_X", given.get("copy_X", True))
        return LinearParameters(
            check_flag("fit_intercept", self.fit_intercept),
            omits=False,
            n_jobs=self.n_jobs,
            positive=check_flag("positive", given.get("positive", False)),
            alphas=tuple(_penalties("alpha", given.get("alpha", 0), allow_zero=True).tolist()),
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
            They multiply the squared errors, and so lessen the penalty.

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
        given, parameters = self._parameters, self.get_params()
        candidates = self._candidates(parameters) if "alphas" in parameters else None
        if candidates and self.cv is not None:
            return self._fit_by_folds(X, y, sample_weight, candidates)
        class_weight = parameters.get("class_weight")
        if is_dask(X):
            if class_weight is not None or (candidates and candidates.needs_rows):
                raise ValueError(
                    "class_weight, scoring and store_cv_results have no Dask form. Leave them at "
                    "their defaults; sample_weight can weigh the classes."
                )
            blocks = RowBlocks.read(X, y, sample_weight)
            return self._keep(fit_linear_model_on_blocks(blocks, self._kind, given, candidates))
        data, _ = read_training(X, y, sample_weight, self._kind, class_weight=class_weight)
        model = fit_linear_model(data, given)
        if candidates:
            model = validate_in_memory(model, data, given, candidates)
        return self._keep(model)

    def _candidates(self, given: dict[str, Any]) -> Candidates:
        return Candidates(
            _penalties("alphas", given["alphas"], allow_zero=self.cv is not None),
            given["scoring"],
            check_flag("store_cv_results", given["store_cv_results"]),
            check_flag("alpha_per_target", given.get("alpha_per_target", False)),
        )

    def _fit_by_folds(self, X: Any, y: Any, sample_weight: Any, candidates: Candidates) -> Self:
        if candidates.stores_results or candidates.per_target or is_dask(X):
            raise ValueError(
                "store_cv_results, alpha_per_target and Dask arrays need cv=None, which is "
                "leave-one-out."
            )
        plain: Any = RidgeClassifier() if isinstance(self, LinearClassifier) else Ridge()
        plain.set_params(**{k: v for k, v in self.get_params().items() if k in plain.get_params()})
        class_weight = self.get_params().get("class_weight")
        data, own = read_training(X, y, sample_weight, self._kind, class_weight=class_weight)
        alpha, score = best_penalty_by_folds(plain, data, own, candidates, self.cv)
        model = fit_linear_model(data, self._parameters._replace(alphas=(alpha,)))
        return self._keep(replace(model, penalty=Penalty((alpha,), (score,))))


@documented(RidgeDescriptions)
class Ridge(LinearRegressor, Penalized):
    """Least squares with a penalty on the squares of the coefficients.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.Ridge(0.5).fit([[0], [1]], [0.0, 2.0]).predict([[1]]).round(2)
    array([1.5])
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        positive: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())


@documented(RidgeDescriptions)
class RidgeCV(LinearRegressor, Penalized):
    """Ridge regression with the best of some penalties, by exact leave-one-out.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.RidgeCV().fit([[0], [1], [2], [3]], [0.0, 2.0, 4.0, 6.0]).alpha_
    0.1
    """

    alpha_ = FittedAttribute("penalty.alpha")
    best_score_ = FittedAttribute("penalty.best_score")
    cv_results_ = FittedAttribute("penalty.results")

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())


@documented(RidgeDescriptions)
class RidgeClassifier(LinearClassifier, Penalized):
    """One ridge fit for each class, to +1 for its rows and -1 for the others.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.RidgeClassifier().fit([[0], [1]], ["a", "b"]).predict([[1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())


@documented(RidgeDescriptions)
class RidgeClassifierCV(LinearClassifier, Penalized):
    """`RidgeClassifier` with the best of some penalties, by exact leave-one-out: a linear probe.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.RidgeClassifierCV().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).alpha_
    1.0
    """

    alpha_ = FittedAttribute("penalty.alpha")
    best_score_ = FittedAttribute("penalty.best_score")
    cv_results_ = FittedAttribute("penalty.results")

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        store_cv_results: bool = False,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())
