"""Ordinary and weighted least squares as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._arrays import Array, is_dask, namespace
from .._dask.blocks import RowBlocks
from .._dask.lazy import with_dask_form
from .._estimator import Regressor
from .._inputs import as_weights
from .._outputs import output_position
from .._parameters import bad_parameter, check_choice, is_real
from .._tables.learning import learn_table
from .._targets import as_targets, require_targets
from .coding import Coding
from .influence import Diagnostics, diagnose
from .intervals import Intervals, intervals
from .model import READING, LinearModel, fullest
from .parts import Part
from .summary import Summary, summarize


class LinearRegression(Regressor, LinearModel):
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
    engine_ : str
        The engine that fitted the model.
    """

    def __init__(
        self, *, fit_intercept: bool = True, nan_policy: str = "raise", n_jobs: int | None = None
    ) -> None:
        self.fit_intercept = fit_intercept
        self.nan_policy = nan_policy
        self.n_jobs = n_jobs

    @property
    def _omits(self) -> bool:
        return check_choice("nan_policy", self.nan_policy, ("raise", "omit")) == "omit"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit ``y``, of shape (n_samples,) or (n_samples, n_targets), to an array or a frame.

        A weight is inversely proportional to the row's variance, as in R's ``lm``.
        """
        if is_dask(X):
            require_targets(y)
            return self._fit_blocks(RowBlocks.read(X, y, sample_weight))
        rows, schema = learn_table(X, READING)
        targets, weights = self._read_targets(y, sample_weight, rows)
        used = None
        if self._omits and any(column.levels for column in schema.columns):
            has_target = ~np.isnan(targets.reshape(len(rows), -1)).all(axis=1)
            used = rows[has_target & ~np.isnan(rows).any(axis=1)]
        coding = Coding.learn(schema, used, intercept=self.fit_intercept)
        return self._fit_rows(rows, targets, weights, schema, coding)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to the fit so far, in memory that does not grow with their number.

        The first chunk fixes the levels of a frame's columns: those that its dtypes declare.
        """
        if self.__sklearn_is_fitted__():
            rows, schema, coding = self._read_rows(X), self._schema, self._coding
            earlier = self._parts
        else:
            rows, schema = learn_table(
                X, replace(READING, keep_levels=lambda counts, _: counts >= 0)
            )
            coding, earlier = Coding.learn(schema, None, intercept=self.fit_intercept), ()
        targets, weights = self._read_targets(y, sample_weight, rows)
        if earlier:
            self._require_same_targets(targets)
            if self.fit_intercept != (earlier[0].fit.origin is not None):
                raise ValueError("fit_intercept has changed. Set it back, or start anew with fit.")
        return self._fit_rows(rows, targets, weights, schema, coding, earlier)

    @with_dask_form
    def predict(self, X: Any) -> Array:
        """The fitted values of the rows of ``X``: (n_samples,) or (n_samples, n_targets)."""
        fitted = self._fitted_values(X)
        return fitted[:, 0] if self.coef_.ndim == 1 else fitted

    def summary(self, *, level: float = 0.95, target: int | None = None) -> Summary:
        """The coefficients with their tests and intervals, and the statistics of the fit.

        Parameters
        ----------
        level : float
            The confidence level.
        target : int, optional
            Which of several targets.
        """
        return summarize(self._part(target), self._coding.terms, _check_level(level))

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
        part, rows = self._part(target), self._read_rows(X)
        self._refuse_gaps(rows, self._schema)
        weights = None
        if check_choice("kind", kind, ("prediction", "confidence")) == "prediction":
            weights = as_weights(1.0 if sample_weight is None else sample_weight, rows)
        elif sample_weight is not None:
            raise ValueError(
                "A confidence interval does not depend on sample_weight. Leave it out."
            )
        return intervals(self, part, rows, weights, _check_level(level))

    def diagnostics(
        self, X: Any, y: Any, sample_weight: Any = None, *, target: int | None = None
    ) -> Diagnostics:
        """Each training row's residual and influence, and robust standard errors.

        Pass what the model was fitted on. `adm.plot.diagnostics` draws the result.
        """
        part, rows = self._part(target), self._read_rows(X)
        self._refuse_gaps(rows, self._schema)
        targets, weights = self._read_targets(y, sample_weight, rows)
        self._require_same_targets(targets)
        observed = targets if targets.ndim == 1 else targets[:, part.targets[0]]
        return diagnose(self, part, rows, observed, weights)

    @property
    def rank_(self) -> int:
        """The rank of the weighted design, centred if there is an intercept."""
        self._require_fitted()
        return int(fullest(self._parts).fit.rank[0])

    @property
    def singular_(self) -> Array:
        """The singular values of that matrix, in the units of ``X``."""
        place, part = self._place, fullest(self._parts)
        first = int(part.fit.origin is not None)
        centred = part.factor.triangle[0, first:, first:]
        # Centring a wide design turns its last singular value into zero.
        values = place.zeros(min(part.factor.triangle.shape[1], centred.shape[1]), centred.dtype)
        if centred.shape[0] > 0:
            values[: centred.shape[0]] = place.xp.linalg.svdvals(centred)
        return place.xp.astype(values, self.coef_.dtype)

    def _read_targets(self, y: Any, sample_weight: Any, rows: Array) -> tuple[Array, Array | None]:
        omits = self._omits
        return as_targets(y, rows, allow_nan=omits), as_weights(
            sample_weight, rows, allow_nan=omits
        )

    def _block_targets(self, y: Array, rows: Array, _fitted: dict[str, Any]) -> Array:
        return as_targets(y, rows, allow_nan=self._omits)

    def _example_targets(self, blocks: RowBlocks) -> Array:
        return as_targets(blocks.example_y(), blocks.example())

    def _require_same_targets(self, targets: Array) -> None:
        found = namespace(targets).reshape(targets, (targets.shape[0], -1)).shape[1]
        if found != (expected := self._plane.slopes.shape[1]):
            raise ValueError(f"y has {found} targets, but the model was fitted on {expected}.")

    def _part(self, target: Any) -> Part:
        self._require_fitted()
        position = output_position(self, target, self._plane.slopes.shape[1])
        part = next(part for part in self._parts if position in part.targets)
        if not part.n_rows:
            raise ValueError("Every row was omitted, so there is no fit. Drop the emptiest column.")
        return part.only((position,))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        return tags


def _check_level(level: Any) -> float:
    if not (is_real(level) and 0 < level < 1):
        raise bad_parameter("level", level, "a number between 0 and 1, such as 0.95")
    return float(level)
