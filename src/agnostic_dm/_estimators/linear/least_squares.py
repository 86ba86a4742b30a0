"""Ordinary least squares: `LinearRegression` with its statistics, and a classifier."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from ..._arrays import Array
from ..._linear.inference.anova import Anova, compare_nested, type_two_anova
from ..._linear.inference.hypotheses import WaldTest
from ..._linear.inference.influence import Diagnostics, diagnose
from ..._linear.inference.intervals import Intervals, predict_interval
from ..._linear.inference.robust import sandwich
from ..._linear.inference.summary import Summary, check_level, summarize
from ..._linear.model.fitting import LinearParameters, add_rows
from ..._linear.model.reading import read_further_rows, refuse_gaps
from ..._model.report import with_index_of
from ..._runtime.parameters import check_flag, check_real
from ..attributes import FittedAttribute
from ..base import fitted_model
from .base import LinearClassifier, LinearRegressor


class LinearRegression(LinearRegressor):
    """Least squares on the array library and device of `X`, with R's statistics.

    Collinear features get the coefficients of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    copy_X : bool, default=True
        Accepted as in scikit-learn. `X` is never changed, whatever this says.
    tol : float or None, default=None
        A singular value below this share of the largest counts as 0, after the columns are scaled
        alike. None chooses it from the precision of the data.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    positive : bool, default=False
        Whether no coefficient may be below 0. Such a fit has no standard errors, and `tol` then
        sets only `rank_`.
    nan_policy : {"raise", "omit"}, default="raise"
        "omit" fits each target without its incomplete rows, and predicts NaN for such rows.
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
    coef_ : array of shape (n_terms,) or (n_targets, n_terms)
        A numeric or boolean column is one term. A column of levels has a term for each level but
        the first, and at least one. Without an intercept, the first such column keeps all its
        levels.
    intercept_ : array of shape () or (n_targets,)
        Zero without `fit_intercept`.
    rank_ : int
        The rank of the weighted design matrix, centred if there is an intercept.
    singular_ : array
        The singular values of the same design matrix, in the units of `X`.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
    >>> model = adm.LinearRegression().fit(X, y)
    >>> model.coef_.round(2).tolist(), round(float(model.intercept_), 2)
    ([2.2], 0.7)
    """

    rank_ = FittedAttribute[int]("rank")
    singular_ = FittedAttribute[Array]("singular_values")

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
        nan_policy: str = "raise",
        interactions: Iterable[Sequence[str | int]] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.nan_policy = nan_policy
        self.interactions = interactions
        self.categorical_features = categorical_features

    @property
    def _parameters(self) -> LinearParameters:
        check_flag("copy_X", self.copy_X)
        rcond = None if self.tol is None else check_real("tol", self.tol, 0, 1)
        positive = check_flag("positive", self.positive)
        return super()._parameters._replace(
            rcond=rcond, positive=positive, interactions=self.interactions
        )

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to the fit so far, in memory that does not grow with their number.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            The first chunk fixes the levels: those that it holds, or that its dtypes declare.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            The chunk's targets.
        sample_weight : array of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> model = adm.LinearRegression().partial_fit([[0], [1]], [1.0, 3.0])
        >>> model.partial_fit([[2], [3]], [4.0, 8.0]).coef_.round(2).tolist()
        [2.2]
        """
        return self._set_fitted(
            add_rows(self._fitted_or_none, X, y, sample_weight, self._parameters)
        )

    def summary(self, *, level: float = 0.95, target: int | None = None) -> Summary:
        """The coefficients with their tests and intervals, and the statistics of the fit.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level.
        target : int, optional
            Which of several targets.

        Returns
        -------
        Summary
            It prints as a table.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> round(model.summary().r_squared, 2)
        0.93
        """
        return summarize(self._fitted.part(target), self._fitted.coding, check_level(level))

    def robust_summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        kind: str = "HC3",
        groups: Any = None,
        lags: int | None = None,
        level: float = 0.95,
        target: int | None = None,
    ) -> Summary:
        """`summary`, with standard errors that do not assume equal or independent errors.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            All the training rows; for "HAC", in the order of time.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array of shape (n_samples,), optional
            Their weights, as in `fit`.
        kind : {"HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, default="HC3"
            Robust to unequal variances; also to dependence within `groups`; or, after Newey and
            West, to dependence between rows up to `lags` apart.
        groups : array or frame of shape (n_samples,) or (n_samples, 2), optional
            Each row's cluster. Two columns, such as firm and year, give two-way clusters.
        lags : int, optional
            For "HAC".
        level : float, default=0.95
            The confidence level of the intervals.
        target : int, optional
            The position of one of several targets.

        Returns
        -------
        Summary
            Its t, p, intervals, F and `test` use these errors. Those that do not exist are NaN,
            and the printed summary says why.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> model.robust_summary(X, y, kind="HC0").standard_errors.round(2)
        array([0.28, 0.25])
        """
        model, level = self._fitted, check_level(level)
        part, data = self._training_rows(X, y, sample_weight, target)
        return summarize(
            part, model.coding, level, sandwich(model, part, data, kind, groups, lags, self._run)
        )

    def _training_rows(self, X: Any, y: Any, sample_weight: Any, target: Any) -> tuple[Any, Any]:
        """Read the training rows again, and return the fit and the data of one target."""
        model = self._fitted
        data = read_further_rows(model, X, y, sample_weight, bool(self._omits_incomplete_rows))
        refuse_gaps(data.X, model.schema, self._omits_incomplete_rows)
        part = model.part(target)
        return part, data._replace(y=data.y if data.y.ndim == 1 else data.y[:, part.targets[0]])

    def test(self, hypothesis: Any, *, value: Any = 0.0, target: int | None = None) -> WaldTest:
        """Test linear restrictions on the coefficients. A robust summary has this method too.

        Parameters
        ----------
        hypothesis : str, dict, list of those, or array of shape (n_restrictions, n_terms)
            The name of a term, or of an input for all its terms; a dict of terms with their
            factors in one sum; or a matrix with a column for each of the summary's terms.
        value : float or array of shape (n_restrictions,), default=0.0
            What each restriction equals.
        target : int, optional
            The position of one of several targets.

        Returns
        -------
        WaldTest
            The F test that all of them hold.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> round(model.test("x0", value=2).p, 3)
        0.684
        """
        return self.summary(target=target).test(hypothesis, value=value)

    def anova(self, other: "LinearRegression | None" = None, *, target: int | None = None) -> Anova:
        """A type II table with a row for each input, or the F test of two nested models.

        Parameters
        ----------
        other : LinearRegression, optional
            A model of the same rows with some of this one's terms, or with all of them and more.
        target : int, optional
            The position of one of several targets.

        Returns
        -------
        Anova
            It prints as a table.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> model.anova().f.round(2)
        array([26.89])
        """
        if other is None:
            return type_two_anova(self._fitted, target)
        if not isinstance(other, LinearRegression):
            raise TypeError(f"other must be a fitted LinearRegression; got {type(other).__name__}.")
        return compare_nested(self._fitted, fitted_model(other), target)

    def predict_interval(
        self,
        X: Any,
        *,
        kind: str = "prediction",
        level: float = 0.95,
        sample_weight: Any = None,
        target: int | None = None,
    ) -> Intervals:
        """An interval for each row of `X`.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        kind : {"prediction", "confidence"}, default="prediction"
            For a new observation, or for its mean.
        level : float, default=0.95
            The confidence level.
        sample_weight : array of shape (n_samples,), optional
            The new observations' weights, for a prediction interval. The default is 1.
        target : int, optional
            Which of several targets.

        Returns
        -------
        Intervals
            Each row's fitted value, bounds and standard error.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> interval = model.predict_interval([[4]])
        >>> interval.lower.round(1).tolist(), interval.upper.round(1).tolist()
        ([3.0], [16.0])
        """
        model = self._fitted
        rows = model.read_rows(X)
        refuse_gaps(rows, model.schema, self._omits_incomplete_rows)
        part = model.part(target)
        found = predict_interval(model, part, rows, kind, sample_weight, level, self._run)
        return with_index_of(X, found)

    def diagnostics(
        self, X: Any, y: Any, sample_weight: Any = None, *, target: int | None = None
    ) -> Diagnostics:
        """Each training row's residual and influence, and robust standard errors.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            The rows that the model was fitted on.
        y : array of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array of shape (n_samples,), optional
            Their weights, if the fit had any.
        target : int, optional
            Which of several targets.

        Returns
        -------
        Diagnostics
            `adm.plot.diagnostics` draws it.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
        >>> model = adm.LinearRegression().fit(X, y)
        >>> model.diagnostics(X, y).leverage.round(2).tolist()
        [0.7, 0.3, 0.3, 0.7]
        """
        part, data = self._training_rows(X, y, sample_weight, target)
        return with_index_of(X, diagnose(self._fitted, part, data, self._parameters, self._run))


class LeastSquaresClassifier(LinearClassifier):
    """One least-squares fit to each class's 0/1 indicator; the largest fitted value wins.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    n_jobs : int or None, default=None
        The number of threads on the host. None follows `config_context`, or else uses all available
        cores. -1 means all cores, -2 all but one, and so on.
    nan_policy : {"raise", "omit"}, default="raise"
        "omit" fits without the incomplete rows. `predict_proba` and `decision_function` give NaN
        for such rows, and `predict` refuses them.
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
    coef_ : array of shape (n_classes, n_terms)
        The terms are those of `LinearRegression`.
    intercept_ : array of shape (n_classes,)
        Zero without `fit_intercept`.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    >>> model = adm.LeastSquaresClassifier().fit(X, y)
    >>> model.coef_.round(2).tolist()
    [[-0.4], [0.4]]
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        nan_policy: str = "raise",
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.nan_policy = nan_policy
        self.categorical_features = categorical_features
