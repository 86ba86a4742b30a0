"""Logistic regression, with a fixed penalty or a cross-validated one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..._arrays import Array, refuse_dask
from ..._data.targets import decode_labels
from ..._linear.glm.fitted import predict_logarithms, predict_means, predict_positions, predict_raw
from ..._linear.glm.fitting import Training, fit_glm, read_rows, start_of
from ..._linear.glm.penalty_path import fit_best_penalty
from ..._linear.glm.tables import Block
from ..._model.folds import Splitter
from ..._runtime.parameters import bad_parameter, check_integer, check_real, is_integer, is_real
from ...metrics import accuracy
from ..attributes import FittedAttribute
from ..base import Classifier, with_dask_form
from .glm_base import Glm, GlmWithStatistics
from .ridge import check_penalties


class LogisticClassifier(Classifier, Glm):
    class_weight: Any

    n_iter_ = FittedAttribute[np.ndarray]("n_iter_as_array")

    def _read(self, *arguments: Any) -> Training:
        return read_rows(Block(*arguments), None, self._parameters, self.class_weight)

    @with_dask_form
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The raw scores: log-odds for two classes, and else one score for each class.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,) or (n_samples, n_classes), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            The first form is for two classes, and is above 0 where the second is more likely.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LogisticRegression().fit(X, y)
        >>> model.decision_function([[3]]).round(2)
        array([1.44])
        """
        return predict_raw(self._fitted, X, offset, self._run)

    @with_dask_form
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The sigmoid of `decision_function`, or for three classes or more its softmax.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,) or (n_samples, n_classes), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LogisticRegression().fit(X, y)
        >>> model.predict_proba([[3]]).round(2)
        array([[0.19, 0.81]])
        """
        return predict_means(self._fitted, X, offset, self._run)

    @with_dask_form
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`. It stays finite where a probability rounds to 0.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,) or (n_samples, n_classes), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LogisticRegression().fit(X, y)
        >>> model.predict_log_proba([[3]]).round(2)
        array([[-1.65, -0.21]])
        """
        return predict_logarithms(self._fitted, X, offset, self._run)

    @with_dask_form
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The most probable class of each row; of several, the first in `classes_`.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw. A Dask array gets a lazy answer.
        offset : array of shape (n_samples,) or (n_samples, n_classes), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        array of shape (n_samples,)
            The labels.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LogisticRegression().fit(X, y)
        >>> model.predict([[0], [3]]).tolist()
        ['a', 'b']
        """
        return decode_labels(self.classes_, predict_positions(self._fitted, X, offset, self._run))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The weighted share of rows whose label is predicted.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Rows with the columns that `fit` saw.
        y : array of shape (n_samples,)
            Their true labels.
        sample_weight : array of shape (n_samples,), optional
            The rows' weights.
        offset : array of shape (n_samples,) or (n_samples, n_classes), optional
            Added to the raw scores, as in `fit`.

        Returns
        -------
        float
            The accuracy, from 0 to 1.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LogisticRegression().fit(X, y)
        >>> model.score(X, y)
        1.0
        """
        if offset is None:
            return super().score(X, y, sample_weight)
        refuse_dask("X", X)
        predicted = self.predict(self._rows_to_score(X, sample_weight), offset=offset)
        return accuracy(y, predicted, sample_weight=sample_weight)


class LogisticRegression(LogisticClassifier, GlmWithStatistics):
    """Logistic regression of two classes, and multinomial regression of more.

    It converges without scaled columns. Without a penalty, two classes get R's statistics.

    Parameters
    ----------
    penalty : "l2" or None, default="l2"
        None is the same as ``C=numpy.inf``.
    C : float, default=1.0
        The fit minimises `C` times the summed log loss, plus half the sum of the squared
        coefficients. Pass ``numpy.inf`` for the plain model, which has a `summary`.
    alpha : float, default=1.0
        The same penalty as ``1 / C``, as scikit-learn names it from 1.10 on. Pass only one of them.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. A dict maps labels to factors.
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
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    coef_ : array of shape (1, n_terms) or (n_classes, n_terms)
        For two classes, the log-odds of the second. For more, each term's sum to 0. The terms are
        those of `LinearRegression`.
    intercept_ : array of shape (1,) or (n_classes,)
        Zero without `fit_intercept`.
    n_iter_ : NumPy array of shape (1,)
        The number of steps that the fit of all rows took.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    >>> adm.LogisticRegression().fit(X, y).coef_.round(2)
    array([[0.96]])
    """

    def __init__(
        self,
        penalty: str | None = "l2",
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        class_weight: Mapping[Any, float] | str | None = None,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        interactions: Iterable[Sequence[str | int]] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.interactions = interactions
        self.categorical_features = categorical_features

    def _ridge(self) -> float:
        if not (self.penalty is None or (isinstance(self.penalty, str) and self.penalty == "l2")):
            raise bad_parameter("penalty", self.penalty, '"l2" or None')
        if not (is_real(self.C) and self.C > 0):
            raise bad_parameter("C", self.C, "a number above 0, or numpy.inf for no penalty")
        alpha = check_real("alpha", self.alpha, 0)
        if self.C != 1 and alpha != 1:
            raise ValueError(f"C={self.C} and alpha={alpha} both set the penalty. Pass only one.")
        ridge = alpha / float(self.C)
        if self.penalty is None and ridge not in (0, 1):
            given = f"C={self.C}" if alpha == 1 else f"alpha={alpha}"
            raise ValueError(f"penalty=None leaves no use for {given}. Pass only one of them.")
        return 0.0 if self.penalty is None else ridge

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model where `X` lives. `X` may be a Dask array.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Dense or sparse. A frame's columns of levels are coded as for `LinearRegression`.
        y : array of shape (n_samples,)
            The labels.
        sample_weight : array of shape (n_samples,), optional
            Weights multiply the rows' losses. A row of weight 0 counts as dropped.
        offset : array of shape (n_samples,) or (n_samples, n_classes), optional
            Added to the raw scores: for two classes, to the log-odds of the second.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
        >>> model = adm.LogisticRegression().fit(X, y)
        >>> model.classes_.tolist()
        ['a', 'b']
        """
        ridge, stopping = self._ridge(), self._stopping
        training = self._read(X, y, sample_weight, offset)
        return self._set_fitted(fit_glm(training, start_of(training), ridge, stopping))


class LogisticRegressionCV(LogisticClassifier):
    """`LogisticRegression` with the best of some penalties, by cross-validation: a linear probe.

    Parameters
    ----------
    Cs : int or array of shape (n_Cs,), default=10
        The values of `C` to choose from. An integer gives so many from 1e-4 to 1e4, evenly spaced
        in their logarithms.
    alphas : int or array of shape (n_Cs,), default=10
        The same as ``1 / Cs``, as scikit-learn names them from 1.10 on. Pass only one of them.
    cv : int, splitter or iterable, default=5
        A number of folds, which are stratified and shuffled with a fixed seed; a scikit-learn
        splitter; or pairs of training and held-out positions.
    scoring : str, callable or None, default=None
        A scikit-learn scorer or its name. The default is minus the mean log loss.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows. A dict maps labels to factors.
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
    classes_ : array of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : NumPy array of shape (n_features,)
        The names of the columns. Only after a fit on a frame.
    engine_ : str
        The engine that fitted the model.
    coef_ : array of shape (1, n_terms) or (n_classes, n_terms)
        For two classes, the log-odds of the second. For more, each term's sum to 0. The terms are
        those of `LinearRegression`.
    intercept_ : array of shape (1,) or (n_classes,)
        Zero without `fit_intercept`.
    n_iter_ : NumPy array of shape (1,)
        The number of steps that the fit of all rows took.
    C_ : float
        The chosen value; of equally good ones, the least.
    Cs_ : NumPy array of shape (n_Cs,)
        The values that were tried, in ascending order.
    alpha_ : float
        The reciprocal of `C_`.
    alphas_ : NumPy array of shape (n_Cs,)
        The reciprocals of `Cs_`, in the same order.
    scores_ : NumPy array of shape (n_folds, n_Cs)
        The score of each on each fold's held-out rows, weighted as the fit is.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i] for i in range(10)], [0, 0, 0, 1, 0, 1, 0, 1, 1, 1]
    >>> adm.LogisticRegressionCV(Cs=[0.01, 1.0]).fit(X, y).C_
    1.0
    """

    C_ = FittedAttribute[float]("search.best")
    Cs_ = FittedAttribute[np.ndarray]("search.Cs")
    alpha_ = FittedAttribute[float]("search.best_alpha")
    alphas_ = FittedAttribute[np.ndarray]("search.alphas")
    scores_ = FittedAttribute[np.ndarray]("search.scores")

    def __init__(
        self,
        *,
        Cs: int | Sequence[float] | Array = 10,
        alphas: int | Sequence[float] | Array = 10,
        cv: int | Splitter | Iterable[tuple[Array, Array]] = 5,
        scoring: str | Callable[..., float] | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        interactions: Iterable[Sequence[str | int]] | None = None,
        categorical_features: Iterable[str | int] | None = "from_dtype",
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.cv = cv
        self.scoring = scoring
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.interactions = interactions
        self.categorical_features = categorical_features

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Score each penalty on the folds, and fit all the rows with the best.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            Dense or sparse. A frame's columns of levels are coded as for `LinearRegression`.
        y : array of shape (n_samples,)
            The labels.
        sample_weight : array of shape (n_samples,), optional
            Weights multiply the rows' losses. A row of weight 0 counts as dropped.
        offset : array of shape (n_samples,) or (n_samples, n_classes), optional
            Added to the raw scores: for two classes, to the log-odds of the second.
        groups : array of shape (n_samples,), optional
            Labels. The rows of one group stay in one fold.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import agnostic_dm as adm
        >>> X, y = [[i] for i in range(10)], [0, 0, 0, 1, 0, 1, 0, 1, 1, 1]
        >>> adm.LogisticRegressionCV().fit(X, y).scores_.shape
        (5, 10)
        """
        Cs, stopping = self._candidates(), self._stopping
        training = self._read(X, y, sample_weight, offset)
        return self._set_fitted(
            fit_best_penalty(training, Cs, self.cv, groups, self.scoring, stopping)
        )

    def _candidates(self) -> np.ndarray:
        """Return the ascending values of `C`, from whichever of `Cs` and `alphas` was passed."""
        grids = {"Cs": self.Cs, "alphas": self.alphas}
        passed = [name for name, grid in grids.items() if not (is_integer(grid) and grid == 10)]
        if len(passed) > 1:
            raise ValueError("Cs and alphas both set the penalties. Pass only one.")
        (name,) = passed or ["Cs"]
        if is_integer(grids[name]):
            return np.logspace(-4, 4, check_integer(name, grids[name], 1))
        values = np.array(check_penalties(name, grids[name], allow_zero=False))
        return np.unique(values if name == "Cs" else 1 / values)
