"""Ordinary and weighted least squares as a scikit-learn estimator."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays import Array, exact_matmul, float_dtype, namespace, place_of
from .._config import get_config
from .._engines.portable.linear import Fit, Problems, Settings
from .._estimator import Regressor
from .._inputs import as_weights, require_finite
from .._parameters import check_flag
from .._targets import as_targets
from .._threads import spans
from .solver import engine_for, solution_and_intercept, solve

# Rows to predict at a time on the host: their centred copy stays in cache.
_HOST_BLOCK_BYTES = 2**20


class _Plane(NamedTuple):
    """The fit through a point amid the data. Far from zero, the intercept has too few digits."""

    point: Array  # (p,)
    height: Array  # (k,), the fitted values at the point
    slopes: Array  # (p, k)


class LinearRegression(Regressor):
    """Least squares on the array library and device of ``X``.

    Collinear features get the coefficients of least norm. NaN and infinity are refused.

    Parameters
    ----------
    fit_intercept : bool, default=True
    n_jobs : int, optional
        Threads for ``fit`` on the host. The default is the available cores.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_ : array of shape () or (n_targets,)
    rank_ : int
        The rank of the weighted ``X``, centred if there is an intercept.
    singular_ : array of shape (min(n_samples, n_features),)
        The singular values of that matrix, in the units of ``X``.
    engine_ : str
        The engine that fitted the model.
    """

    coef_: Array
    intercept_: Array
    rank_: int
    singular_: Array
    _plane: _Plane

    def __init__(self, *, fit_intercept: bool = True, n_jobs: int | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit ``y``, of shape (n_samples,) or (n_samples, n_targets), to the rows of ``X``."""
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        X = self._read_training_rows(X)
        y = as_targets(y, X)
        weights = as_weights(sample_weight, X)
        place = place_of(X)
        xp = place.xp
        engine = engine_for(place, tuple(X.shape), self.n_jobs)
        problem = Problems(
            X[None, ...],
            xp.reshape(y, (1, X.shape[0], -1)),
            None if weights is None else weights[None, :, None],
        )
        settings = Settings(fit_intercept, engine.n_threads, engine.memory_limit, keep_factor=True)
        fit = engine.leave(solve(engine.enter(problem), settings, None, engine))
        if not xp.all(xp.isfinite(fit.coefficients)):
            require_finite("X", X)
            raise ValueError("The fit overflows the range of floating point. Rescale X or y.")

        dtype = float_dtype(X, y)
        solution, intercept = (xp.astype(part, dtype) for part in solution_and_intercept(fit))
        return self._set_fitted(
            X,
            engine.name,
            coef_=solution[0, :, 0] if y.ndim == 1 else solution[0, ...].mT,
            intercept_=intercept[0, 0] if y.ndim == 1 else intercept[0, :],
            rank_=int(fit.rank[0]),
            singular_=xp.astype(_singular_values(fit, min(X.shape)), dtype),
            _plane=_plane(fit),
        )

    def predict(self, X: Any) -> Array:
        """The fitted values of the rows of ``X``: (n_samples,) or (n_samples, n_targets)."""
        X = self._read_rows(X)
        place = place_of(X)
        xp = place.xp
        point, height, slopes = self._plane
        block_bytes = get_config().memory_limit // 4
        if place.is_host:
            block_bytes = min(block_bytes, _HOST_BLOCK_BYTES)
        fitted = place.zeros((X.shape[0], slopes.shape[1]), float_dtype(X, self.coef_))
        with np.errstate(all="ignore"):
            for rows in spans(X.shape[0], block_bytes // (8 * sum(slopes.shape))):
                centred = place.asarray(X[rows, :], point.dtype) - point
                fitted[rows, :] = place.asarray(
                    exact_matmul(centred, slopes) + height, fitted.dtype
                )
        if not xp.all(xp.isfinite(fitted)):
            require_finite("X", X)
        return fitted[:, 0] if self.coef_.ndim == 1 else fitted

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _plane(fit: Fit) -> _Plane:
    xp = namespace(fit.coefficients)
    coefficients = fit.coefficients[0, ...]
    if fit.origin is None:
        zeros = xp.zeros_like(coefficients)
        return _Plane(zeros[:, 0], zeros[0, :], coefficients)
    height = fit.origin.targets[0, 0, :] + coefficients[0, :]
    return _Plane(fit.origin.design[0, 0, :], height, coefficients[1:, :])


def _singular_values(fit: Fit, count: int) -> Array:
    """Those of the centred design. Centring a wide one turns the last into zero."""
    assert fit.factor is not None
    place = place_of(fit.factor)
    first = int(fit.origin is not None)
    centred = fit.factor[0, first:, first:]
    values = place.zeros(count, centred.dtype)
    if centred.shape[0] > 0:
        values[: centred.shape[0]] = place.xp.linalg.svdvals(centred)
    return values
