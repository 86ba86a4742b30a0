"""The linear estimators."""

from typing import Any, Self

from .._arrays import Array, is_dask
from .._dask.row_blocks import RowBlocks
from .._data.dataset import Task, read_dataset
from .._runtime.parameters import check_choice, check_flag
from ..linear.fitting import LINEAR_READING, LinearParameters, add_rows, fit_plane
from ..linear.influence import Diagnostics, diagnose
from ..linear.intervals import Intervals, predict_interval
from ..linear.on_dask import fit_plane_on_blocks
from ..linear.plane import FittedPlane, fitted_values, nearest_probabilities, refuse_gaps
from ..linear.summary import Summary, check_level, summarize
from .base import Classifier, Estimator, FittedAttribute, Regressor, with_dask_form


class LinearEstimator(Estimator):
    fit_intercept: Any
    n_jobs: Any
    _fitted: FittedPlane

    coef_ = FittedAttribute("coefficients")
    intercept_ = FittedAttribute("intercept")

    @property
    def _omits(self) -> bool:
        policy = getattr(self, "nan_policy", "raise")
        return check_choice("nan_policy", policy, ("raise", "omit")) == "omit"

    @property
    def _parameters(self) -> LinearParameters:
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        return LinearParameters(fit_intercept, self._omits, self.n_jobs)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit labels, or one numeric target or several, to an array or a frame.

        A weight is inversely proportional to the row's variance, as in R's ``lm``.
        """
        if is_dask(X):
            blocks = RowBlocks.read(X, y, sample_weight)
            return self._keep(fit_plane_on_blocks(blocks, self._kind, self._parameters))
        task = Task(self._kind, allow_nan=self._omits)
        data = read_dataset(X, y, sample_weight, task, LINEAR_READING)
        return self._keep(fit_plane(data, self._parameters))

    def to_torch(self) -> Any:
        """A `torch.nn.Module` that gives the fitted values: one for each class."""
        from .._export.torch_modules import PlaneModule

        return PlaneModule(self._fitted)


class LinearRegression(Regressor, LinearEstimator):
    """Least squares on the array library and device of ``X``, with R's statistics.

    Collinear features get the coefficients of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
    nan_policy : {"raise", "omit"}, default="raise"
        "omit" fits each target without its incomplete rows, and predicts NaN for such rows.
    n_jobs : int, optional
        Threads for ``fit`` on the host. The default is the available cores.

    Attributes
    ----------
    coef_ : array of shape (n_terms,) or (n_targets, n_terms)
        A number is one term. A column of levels has one for each but the first.
    intercept_ : array of shape () or (n_targets,)
    rank_ : int
        The rank of the weighted design, centred if there is an intercept.
    singular_ : array
        The singular values of that matrix, in the units of ``X``.
    engine_ : str
        The engine that fitted the model.
    """

    rank_ = FittedAttribute("rank")
    singular_ = FittedAttribute("singular_values")

    def __init__(
        self, *, fit_intercept: bool = True, nan_policy: str = "raise", n_jobs: int | None = None
    ) -> None:
        self.fit_intercept = fit_intercept
        self.nan_policy = nan_policy
        self.n_jobs = n_jobs

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to the fit so far, in memory that does not grow with their number.

        The first chunk fixes the levels of a frame's columns: those that its dtypes declare.
        """
        return self._keep(add_rows(self._earlier, X, y, sample_weight, self._parameters))

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The fitted values of the rows of ``X``: (n_samples,) or (n_samples, n_targets)."""
        fitted = fitted_values(self._fitted, X, self._omits)
        return fitted[:, 0] if self._fitted.coefficients.ndim == 1 else fitted

    def summary(self, *, level: float = 0.95, target: int | None = None) -> Summary:
        """The coefficients with their tests and intervals, and the statistics of the fit.

        Parameters
        ----------
        level : float
            The confidence level.
        target : int, optional
            Which of several targets.
        """
        return summarize(self._fitted.part(target), self._fitted.coding.terms, check_level(level))

    def predict_interval(
        self,
        X: Any,
        *,
        kind: str = "prediction",
        level: float = 0.95,
        sample_weight: Any = None,
        target: int | None = None,
    ) -> Intervals:
        """An interval for each row of ``X``. `level` and `target` are as in `summary`.

        Parameters
        ----------
        kind : {"prediction", "confidence"}
            For a new observation, or for its mean.
        sample_weight : array of shape (n_samples,), optional
            The new observations' weights, for a prediction interval. The default is 1.
        """
        model = self._fitted
        rows = model.read_rows(X)
        refuse_gaps(rows, model.schema, self._omits)
        return predict_interval(model, model.part(target), rows, kind, sample_weight, level)

    def diagnostics(
        self, X: Any, y: Any, sample_weight: Any = None, *, target: int | None = None
    ) -> Diagnostics:
        """Each training row's residual and influence, and robust standard errors.

        Pass what the model was fitted on. `adm.plot.diagnostics` draws the result.
        """
        model = self._fitted
        data = model.read(X, y, sample_weight, allow_nan=self._omits)
        refuse_gaps(data.X, model.schema, self._omits)
        return diagnose(model, model.part(target), data)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        return tags


class LeastSquaresClassifier(Classifier, LinearEstimator):
    """One least-squares fit to each class's 0/1 indicator; the largest fitted value wins.

    Parameters
    ----------
    fit_intercept : bool, default=True
    n_jobs : int, optional
        Threads for ``fit`` on the host. The default is the available cores.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_ : array of shape (n_classes, n_terms)
    intercept_ : array of shape (n_classes,)
    """

    def __init__(self, *, fit_intercept: bool = True, n_jobs: int | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    @with_dask_form
    def decision_function(self, X: Any) -> Array:
        """(rows, classes): the fitted values. For two classes, the second's less the first's."""
        fitted = fitted_values(self._fitted, X, self._omits)
        return fitted[:, 1] - fitted[:, 0] if fitted.shape[1] == 2 else fitted

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The class with the largest fitted value; of several, the first in `classes_`."""
        return self._most_likely(fitted_values(self._fitted, X, self._omits))

    @with_dask_form
    def predict_proba(self, X: Any) -> Array:
        """The nearest numbers to the fitted values that are at least 0 and sum to 1."""
        return nearest_probabilities(fitted_values(self._fitted, X, self._omits))
