"""Poisson, gamma and Tweedie regression: generalised linear models of counts and amounts."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

from ..._arrays import Array, refuse_dask
from ..._data.arrays import as_weights
from ..._data.dropped_rows import fill_dropped_targets
from ..._linear.glm.families import TWEEDIE, Family
from ..._linear.glm.fitted import explained_deviance, predict_means, predict_raw
from ..._linear.glm.fitting import fit_glm, read_rows, start_of
from ..._linear.glm.tables import Block
from ..._runtime.parameters import bad_parameter, check_choice, check_real, is_real
from ..attributes import FittedAttribute
from ..base import Regressor, with_dask_form
from .glm_base import GlmWithStatistics


class GlmRegressor(Regressor, GlmWithStatistics):
    alpha: float

    n_iter_ = FittedAttribute[int]("n_iter")

    @abstractmethod
    def _family(self) -> Family: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model where `X` lives. `X` may be a Dask array.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Dense or sparse. A frame's columns of levels are coded as for `LinearRegression`.
        y : array of shape (n_samples,)
            The counts or amounts.
        sample_weight : array of shape (n_samples,), optional
            Weights multiply the rows' losses. A row of weight 0 counts as dropped.
        offset : array of shape (n_samples,), optional
            Added on the scale of the link, as the logarithm of an exposure is to that of a rate.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> model = adm.PoissonRegressor(alpha=0).fit(X, y)
        >>> model.coef_.round(2)
        array([0.61])
        """
        alpha, stopping = check_real("alpha", self.alpha, 0), self._stopping
        training = read_rows(Block(X, y, sample_weight, offset), self._family(), self._parameters)
        start = start_of(training)
        return self._set_fitted(fit_glm(training, start, alpha * start.weight, stopping))

    @with_dask_form
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The expected value of each row.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples,)
            Without `offset`, it is that of an offset of 0: a rate for one unit of exposure.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> model = adm.PoissonRegressor(alpha=0).fit(X, y)
        >>> model.predict([[4]]).round(1)
        array([14.6])
        """
        return predict_means(self._fitted, X, offset, self._run)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D², the share that the model explains of the deviance that the best constant leaves.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : array of shape (n_samples,)
            Their true targets.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.
        offset : array of shape (n_samples,), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        float
            At most 1, and below 0 if the constant, with the same offset, predicts better.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> model = adm.PoissonRegressor(alpha=0).fit(X, y)
        >>> round(model.score(X, y), 2)
        0.96
        """
        refuse_dask("X", X)
        model = self._fitted
        raw = predict_raw(model, self._rows_to_score(X, sample_weight), offset, self._run)
        y, _ = fill_dropped_targets(y, sample_weight, model.task)
        return explained_deviance(model.family, raw, y, as_weights(sample_weight, raw), offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        with suppress(ValueError):  # Parameters are checked only by `fit`.
            family = self._family()
            tags.target_tags.positive_only = family.link == "log" or family.power != 0
        return tags


class PoissonRegressor(GlmRegressor):
    """A log-linear model of counts or rates, with the statistics of R's `glm`.

    Parameters
    ----------
    alpha : float, default=1.0
        The fit minimises half the mean deviance, plus `alpha / 2` times the sum of the squared
        coefficients. Pass 0 for the plain model, which has a `summary`.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    max_iter : int, default=1000
        The most steps. A fit that has not converged by then warns.
    tol : float, default=1e-4
        The fit stops once a step would lower the objective by under `tol` squared of its value.
        That does not depend on the units of `X`.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    interactions : list of pairs, or None, default=None
        Columns, by name or position, whose products are further terms, coded and named as in R. A
        column with itself is its square.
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
    coef_ : array of shape (n_terms,)
        On the scale of the link. The terms are those of `LinearRegression`.
    intercept_ : array of shape ()
        Zero without `fit_intercept`.
    n_iter_ : int
        The number of steps that the fit took.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.PoissonRegressor(alpha=0).fit([[0], [1]], [2, 6]).predict([[2]]).round(2)
    array([18.])
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        interactions: Iterable[Sequence[str | int]] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.interactions = interactions
        self.categorical_features = categorical_features

    def _family(self) -> Family:
        return Family(TWEEDIE, "log", 1.0)


class GammaRegressor(GlmRegressor):
    """A log-linear model of positive amounts whose spread grows with their mean.

    Parameters
    ----------
    alpha : float, default=1.0
        The fit minimises half the mean deviance, plus `alpha / 2` times the sum of the squared
        coefficients. Pass 0 for the plain model, which has a `summary`.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    max_iter : int, default=1000
        The most steps. A fit that has not converged by then warns.
    tol : float, default=1e-4
        The fit stops once a step would lower the objective by under `tol` squared of its value.
        That does not depend on the units of `X`.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    interactions : list of pairs, or None, default=None
        Columns, by name or position, whose products are further terms, coded and named as in R. A
        column with itself is its square.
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
    coef_ : array of shape (n_terms,)
        On the scale of the link. The terms are those of `LinearRegression`.
    intercept_ : array of shape ()
        Zero without `fit_intercept`.
    n_iter_ : int
        The number of steps that the fit took.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> adm.GammaRegressor(alpha=0).fit([[0], [1]], [0.5, 2.0]).predict([[2]]).round(2)
    array([8.])
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        interactions: Iterable[Sequence[str | int]] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.interactions = interactions
        self.categorical_features = categorical_features

    def _family(self) -> Family:
        return Family(TWEEDIE, "log", 2.0)


class TweedieRegressor(GlmRegressor):
    """A generalised linear model whose variance is a power of its mean.

    Parameters
    ----------
    power : float, default=0.0
        The variance grows as the mean to this power: 0 is normal, 1 Poisson, 2 gamma and 3 inverse
        Gaussian. Between 1 and 2 it suits amounts with exact zeros. None lies between 0 and 1.
    alpha : float, default=1.0
        The fit minimises half the mean deviance, plus `alpha / 2` times the sum of the squared
        coefficients. Pass 0 for the plain model, which has a `summary`.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    link : {"auto", "identity", "log"}, default="auto"
        "auto" is the identity for a `power` of at most 0, and else the logarithm.
    max_iter : int, default=1000
        The most steps. A fit that has not converged by then warns.
    tol : float, default=1e-4
        The fit stops once a step would lower the objective by under `tol` squared of its value.
        That does not depend on the units of `X`.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    interactions : list of pairs, or None, default=None
        Columns, by name or position, whose products are further terms, coded and named as in R. A
        column with itself is its square.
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
    coef_ : array of shape (n_terms,)
        On the scale of the link. The terms are those of `LinearRegression`.
    intercept_ : array of shape ()
        Zero without `fit_intercept`.
    n_iter_ : int
        The number of steps that the fit took.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> model = adm.TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1]], [0.0, 2.0, 3.0])
    >>> model.predict([[0], [1]]).round(2)
    array([1., 3.])
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        interactions: Iterable[Sequence[str | int]] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.power = power
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.link = link
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.interactions = interactions
        self.categorical_features = categorical_features

    def _family(self) -> Family:
        power = self.power
        if not (is_real(power) and math.isfinite(power)) or 0 < power < 1:
            raise bad_parameter("power", power, "a number of at most 0, or of at least 1")
        link = check_choice("link", self.link, ("auto", "identity", "log"))
        if link == "auto":
            link = "log" if power > 0 else "identity"
        return Family(TWEEDIE, link, float(power))
