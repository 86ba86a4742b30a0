"""The built-in losses. Raw scores and targets come as (outputs, rows).

The values are those of scikit-learn: halves of deviances, less terms that depend on `y` alone.
"""

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from .._arrays import Array, namespace, place_of
from .._arrays.segments import ordered_sum
from .._data.targets import warn_of_column_vector
from .._engines.contract.trees import elementary
from .._engines.contract.trees.primitives import TreePrimitives
from .averages import mean, quantiles

_EPSILON = sys.float_info.epsilon


class Derivatives(NamedTuple):
    hessians: Array
    descents: Array  # minus the gradients


@dataclass(frozen=True)
class Loss(ABC):
    primitives: TreePrimitives  # for `exp` and `log`
    link: ClassVar[str] = "identity"

    def targets(self, y: Array) -> Array:
        """Checked, and in the form that the other methods take."""
        if y.ndim > 1 and y.shape[1] > 1:
            raise ValueError(
                f"y should be a 1d array, but it has {y.shape[1]} targets. Fit one model for each."
            )
        if y.ndim > 1:
            warn_of_column_vector()
        place = place_of(y)
        return place.xp.reshape(place.asarray(y, place.widest_float), (1, -1))

    @abstractmethod
    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        """The best constant raw scores."""

    @abstractmethod
    def derivatives(self, raw: Array, y: Array) -> Derivatives: ...

    @abstractmethod
    def values(self, raw: Array, y: Array) -> Array:
        """(rows,)"""

    def step_size(self, _raw: Array, _y: Array, _weights: Array | None, _step: Array, /) -> float:
        """A factor on a round's shrunken steps."""
        return 1.0


def _log(value: float) -> float:
    return float(elementary.log(np.array([max(value, sys.float_info.min)]))[0])


class SquaredError(Loss):
    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        return (mean(y[0, :], weights),)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        return Derivatives(namespace(raw).ones_like(raw), y - raw)

    def values(self, raw: Array, y: Array) -> Array:
        residuals = (y - raw)[0, :]
        return 0.5 * residuals * residuals


@dataclass(frozen=True)
class Pinball(Loss):
    """It has no curvature. Trees are grown on its slopes, and leaves take their rows' quantile."""

    quantile: float
    factor: float = 1.0  # 2 for the absolute error

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        place = place_of(y)
        one_group = place.zeros(y.shape[1], place.xp.int64)
        return (float(quantiles(y[0, :], weights, one_group, 1, self.quantile)[0]),)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        xp = namespace(raw)
        slopes = (self.quantile - xp.astype(y < raw, raw.dtype)) * self.factor
        return Derivatives(xp.ones_like(raw), slopes)

    def values(self, raw: Array, y: Array) -> Array:
        return (self.derivatives(raw, y).descents * (y - raw))[0, :]


class Poisson(Loss):
    link = "log"

    def targets(self, y: Array) -> Array:
        if namespace(y).any(y < 0):
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        return super().targets(y)

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        if not (average := mean(y[0, :], weights)) > 0:
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        return (_log(average),)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        expected = self.primitives.exp(raw)
        return Derivatives(expected, y - expected)

    def values(self, raw: Array, y: Array) -> Array:
        return (self.primitives.exp(raw) - y * raw)[0, :]


class Gamma(Loss):
    link = "log"

    def targets(self, y: Array) -> Array:
        if namespace(y).any(y <= 0):
            raise ValueError("loss='gamma' requires strictly positive y. For zeros, try 'poisson'.")
        return super().targets(y)

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        return (_log(mean(y[0, :], weights)),)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        ratio = y * self.primitives.exp(-raw)
        return Derivatives(ratio, ratio - 1)

    def values(self, raw: Array, y: Array) -> Array:
        return (raw + y * self.primitives.exp(-raw))[0, :]


def _share(flags: Array, weights: Array | None) -> float:
    return min(max(mean(flags, weights), _EPSILON), 1 - _EPSILON)


class Binomial(Loss):
    """The raw score is the log-odds of the second class."""

    link = "logit"

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        share = _share(y[0, :], weights)
        return (_log(share / (1 - share)),)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        odds = self.primitives.exp(raw)
        of_first = 1 / (1 + odds)
        odds *= of_first  # now the probability of the second class
        of_first *= odds
        return Derivatives(of_first, y - odds)

    def values(self, raw: Array, y: Array) -> Array:
        size = namespace(raw).abs(raw)
        softplus = (raw + size) / 2 + self.primitives.log(1 + self.primitives.exp(-size))
        return (softplus - y * raw)[0, :]


@dataclass(frozen=True)
class Multinomial(Loss):
    n_classes: int
    link = "softmax"

    def targets(self, y: Array) -> Array:
        return y == place_of(y).arange(self.n_classes)[:, None]

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        place = place_of(y)
        flags = (place.asarray(row, place.widest_float) for row in place.xp.unstack(y))
        logs = [_log(_share(of_class, weights)) for of_class in flags]
        return tuple(value - math.fsum(logs) / len(logs) for value in logs)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        xp = namespace(raw)
        shares = self.primitives.exp(raw - xp.max(raw, axis=0))
        shares *= 1 / ordered_sum(shares)
        descents = xp.astype(y, raw.dtype)
        descents -= shares
        shares *= 1 - shares
        return Derivatives(shares, descents)

    def values(self, raw: Array, y: Array) -> Array:
        xp = namespace(raw)
        below_top = raw - xp.max(raw, axis=0)
        log_total = self.primitives.log(ordered_sum(self.primitives.exp(below_top)))
        return log_total - xp.min(xp.where(y, below_top, 0.0), axis=0)
