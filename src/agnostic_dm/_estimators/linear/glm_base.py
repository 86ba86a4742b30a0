"""The methods that the generalised linear estimators share."""

from typing import Any

from ..._linear.glm.descent import Stopping
from ..._linear.glm.fitted import FittedGlm
from ..._linear.glm.inference import (
    DevianceTable,
    GlmSummary,
    TrainingRows,
    compare_nested,
    summarize,
)
from ..._linear.glm.tables import Block
from ..._linear.inference.hypotheses import WaldTest
from ..._linear.inference.summary import check_level
from ..._linear.model.fitting import LinearParameters
from ..._runtime.parameters import bad_parameter, check_integer, is_real
from ..base import Estimator
from .base import LinearEstimator


class Glm(LinearEstimator):
    tol: float
    max_iter: int
    interactions: Any
    _fitted: FittedGlm

    @property
    def _parameters(self) -> LinearParameters:
        return super()._parameters._replace(interactions=self.interactions)

    @property
    def _stopping(self) -> Stopping:
        if not (is_real(self.tol) and 0 < self.tol < 1):
            raise bad_parameter("tol", self.tol, "a number between 0 and 1")
        return Stopping(float(self.tol), check_integer("max_iter", self.max_iter, 1))


class GlmWithStatistics(Glm):
    """An estimator whose penalty can be turned off."""

    def _training_rows(self, *arguments: Any) -> TrainingRows:
        class_weight = getattr(self, "class_weight", None)
        return TrainingRows.read(self._fitted, Block(*arguments), class_weight, self._run)

    def _model_with_likelihood(self) -> FittedGlm:
        if getattr(self, "class_weight", None) is not None:
            raise ValueError(
                "Under class_weight the usual standard errors and tests do not hold. Use "
                "robust_summary and its test, or fit without class_weight."
            )
        return self._fitted

    def summary(self, *, level: float = 0.95) -> GlmSummary:
        """The coefficients with their tests and intervals, the deviances and the likelihood.

        It needs a fit without a penalty, and with at most two classes.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.

        Returns
        -------
        GlmSummary
            It prints as a table.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> model = adm.PoissonRegressor(alpha=0).fit(X, y)
        >>> round(model.summary().deviance, 2)
        0.25
        """
        return summarize(self._model_with_likelihood(), check_level(level))

    def robust_summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        kind: str = "HC3",
        groups: Any = None,
        lags: int | None = None,
        level: float = 0.95,
    ) -> GlmSummary:
        """`summary`, with standard errors that do not rest on the family's variance.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            All the training rows; for "HAC", in the order of time.
        y : array of shape (n_samples,)
            Their targets.
        sample_weight : array of shape (n_samples,), optional
            Their weights, as in `fit`.
        offset : array of shape (n_samples,), optional
            Their offsets, as in `fit`.
        kind : {"HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, default="HC3"
            As for `LinearRegression`.
        groups : array or frame of shape (n_samples,) or (n_samples, 2), optional
            Each row's cluster. Two columns, such as firm and year, give two-way clusters.
        lags : int, optional
            For "HAC".
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        GlmSummary
            Its tests and intervals use these errors.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> model = adm.PoissonRegressor(alpha=0).fit(X, y)
        >>> model.robust_summary(X, y, kind="HC0").standard_errors.round(2)
        array([0.19, 0.07])
        """
        level = check_level(level)
        rows = self._training_rows(X, y, sample_weight, offset)
        return summarize(self._fitted, level, rows.sandwich(kind, groups, lags, self._run))

    def test(self, hypothesis: Any, *, value: Any = 0.0) -> WaldTest:
        """Test linear restrictions on the coefficients. A robust summary has this method too.

        Parameters
        ----------
        hypothesis : str, dict, list of those, or array of shape (n_restrictions, n_terms)
            As for `LinearRegression`.
        value : float or array of shape (n_restrictions,), default=0.0
            What each restriction equals.

        Returns
        -------
        WaldTest
            Wald's test that all of them hold.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> model = adm.PoissonRegressor(alpha=0).fit(X, y)
        >>> round(model.test("x0").p, 3)
        0.019
        """
        return self.summary().test(hypothesis, value=value)

    def anova(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> DevianceTable:
        """Likelihood-ratio tests: of each input, as a type II table, or of two nested models.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features), or estimator, optional
            All the training rows, on which the model is fitted again without each input. Or, as
            the only argument, a model of the same rows with some of this one's terms, or with more.
        y : array of shape (n_samples,), optional
            Their targets.
        sample_weight : array of shape (n_samples,), optional
            Their weights, as in `fit`.
        offset : array of shape (n_samples,), optional
            Their offsets, as in `fit`.

        Returns
        -------
        DevianceTable
            It prints as a table.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> model = adm.PoissonRegressor(alpha=0).fit(X, y)
        >>> model.anova(X, y).p.round(3)
        array([0.012])
        """
        model = self._model_with_likelihood()
        is_alone = y is None and sample_weight is None and offset is None
        if isinstance(X, GlmWithStatistics) and is_alone:
            return compare_nested(model, X._model_with_likelihood())
        if X is None or y is None or isinstance(X, Estimator):
            raise TypeError(
                "anova fits the model again without each input, so it needs the training rows: "
                f"anova(X, y). Or pass only another fitted {type(self).__name__}."
            )
        return self._training_rows(X, y, sample_weight, offset).type_two_table(self._stopping)
