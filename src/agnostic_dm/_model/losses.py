"""The built-in losses. Raw scores and targets come as (outputs, rows).

A *raw score* is on the scale of the link: log-odds, say. It is the sum of the row's offset, if it
has one, and of what the model adds: a baseline and the trees' steps, or a linear function.
The loss values are those of scikit-learn: half the deviance, less terms of `y` alone.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from .._arrays import Array, namespace, place_of
from .._arrays.elementwise import clip
from .._arrays.segments import ordered_sum
from .._data.targets import warn_of_column_vector
from .._engines.contract import elementary
from .._engines.contract.boosting import Elementary
from .averages import mean, quantile, quantiles, typical_size

_EPSILON = sys.float_info.epsilon


# `Pinball` halves a row's slope once its residual is down to this share of its starting size.
_FADING_SHARE = 0.2
# These two end Newton's search for the baseline beside offsets.
_MOST_NEWTON_STEPS = 100
_LEAST_NEWTON_STEP = 1e-10


class ScoredRows(NamedTuple):
    """Targets and weights, with the rows' present raw scores."""

    targets: Array  # (outputs, rows)
    weights: Array | None  # (rows,)
    raw: Array  # (outputs, rows); each round adds to it

    def shifted(self, baseline: Sequence[float]) -> Self:
        """Return the rows with a constant added to each output's raw scores."""
        column = place_of(self.raw).asarray(baseline, self.raw.dtype)[:, None]
        return self._replace(raw=self.raw + column)

    def mean_loss(self, loss: "Loss") -> float:
        """Return the mean loss. It is infinite if a raw score is outside the loss's domain."""
        values = loss.values(self.raw, self.targets)
        xp = namespace(values)
        return mean(values, self.weights) if xp.all(xp.isfinite(values)) else math.inf


class Derivatives(NamedTuple):
    hessians: Array  # (outputs, rows)
    descents: Array  # (outputs, rows): minus the gradients


@dataclass(frozen=True)
class Loss(ABC):
    """A loss of raw scores and targets, with all that a fit needs to know of it."""

    primitives: Elementary
    n_outputs: int = field(default=1, kw_only=True)  # the raw scores of a row
    link: str = field(default="identity", kw_only=True)
    least_hessian: ClassVar[float] = 1e-3  # of a leaf, as in scikit-learn and LightGBM

    def targets(self, y: Array) -> Array:
        """Check `y`, and return it in the form that the other methods take."""
        if y.ndim > 1 and y.shape[1] > 1:
            raise ValueError(
                f"y should be a 1d array, but it has {y.shape[1]} targets. Only the squared error "
                "and a function as the loss take several. Fit one model for each."
            )
        if y.ndim > 1:
            warn_of_column_vector()
        place = place_of(y)
        return place.xp.reshape(place.asarray(y, place.widest_float), (1, -1))

    @abstractmethod
    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        """Return the constant raw scores with the least loss."""

    def baseline_beside(self, rows: ScoredRows) -> tuple[float, ...]:
        """Return the constants with the least loss, for rows whose raw scores are their offsets."""
        y, weights, offsets = rows
        baseline = self.baseline(y, weights) - _means(offsets, weights)
        for _ in range(0 if self.link == "identity" else _MOST_NEWTON_STEPS):
            hessians, descents = self.derivatives(rows.shifted(baseline.tolist()).raw, y)
            # The classes' steps would overshoot together, since each takes the others as fixed.
            curvatures = _means(hessians, weights) * min(self.n_outputs, 2)
            steps = np.clip(_means(descents, weights) / (curvatures + _EPSILON**2), -1, 1)
            baseline += steps
            if np.abs(steps).max() < _LEAST_NEWTON_STEP:
                break
        return tuple(baseline.tolist())

    @abstractmethod
    def derivatives(self, raw: Array, y: Array) -> Derivatives: ...

    @abstractmethod
    def values(self, raw: Array, y: Array) -> Array:
        """Return each row's loss, as (rows,)."""

    def values_and_descents(self, raw: Array, y: Array) -> tuple[Array, Array]:
        return self.values(raw, y), self.derivatives(raw, y).descents

    def checked_values(self, raw: Array, y: Array) -> Array:
        """Return each row's loss. A loss that can be undefined raises an error if it is."""
        return self.values(raw, y)

    def least_values(self, y: Array) -> Array:
        """Return each row's loss under a perfect prediction, as (rows,)."""
        return namespace(y).zeros_like(y[0, :], dtype=place_of(y).widest_float)

    def starting_at(self, _rows: ScoredRows, /) -> Self:
        """Return the loss for these training rows, before the first round."""
        return self

    def leaf_steps(self, _rows: ScoredRows, _leaves: Array, newton_steps: Array, /) -> Array:
        """Return what each node adds to the raw scores, as (nodes,).

        `_leaves` is (outputs, rows): each row's leaf. `newton_steps` include the learning rate.
        """
        return newton_steps

    def safe_steps(self, _rows: ScoredRows, _leaves: Array, steps: Array, /) -> Array:
        """Return the steps that are taken. A loss may shorten all of them by one factor."""
        return steps


def _log(value: float) -> float:
    return float(elementary.log(np.array([max(value, sys.float_info.min)]))[0])


def _means(values: Array, weights: Array | None) -> np.ndarray:
    """Return each output's mean over the rows."""
    return np.array([mean(of_output, weights) for of_output in namespace(values).unstack(values)])


def _mean_of_outputs(values: Array) -> Array:
    return values[0, :] if values.shape[0] == 1 else ordered_sum(values) * (1 / values.shape[0])


def by_column(y: Array) -> Array:
    """Return any number of targets as (targets, rows) floats."""
    place = place_of(y)
    return place.xp.reshape(place.asarray(y, place.widest_float), (y.shape[0], -1)).T


def nodes_by_output(leaves: Array, n_nodes: int) -> tuple[list[Array], int]:
    """Return the rows' leaves in each tree of a round, counted from its root, and a tree's size."""
    size = n_nodes // leaves.shape[0]
    return [leaves[output, :] - output * size for output in range(leaves.shape[0])], size


class SquaredError(Loss):
    def targets(self, y: Array) -> Array:
        if (n_targets := math.prod(y.shape[1:])) != self.n_outputs:
            raise ValueError(f"y_val has {n_targets} targets, but y has {self.n_outputs}.")
        return super().targets(y) if n_targets == 1 else by_column(y)

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        return tuple(_means(y, weights).tolist())

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        return Derivatives(namespace(raw).ones_like(raw), y - raw)

    def values(self, raw: Array, y: Array) -> Array:
        residuals = y - raw
        return _mean_of_outputs(0.5 * residuals * residuals)


@dataclass(frozen=True)
class Pinball(Loss):
    """The quantile loss. Trees are grown on its slopes, and leaves take their rows' quantile.

    The true slopes are only signs, and a row keeps its sign however near it comes to its target.
    Trees would go on making the same splits for steps that shrink to nothing, and with tied targets
    they might make none. So a row's slope fades to 0 with its residual.
    """

    quantiles: tuple[float, ...]  # one for each output
    learning_rate: float
    factor: float = 1.0  # 2 for the absolute error
    fading_widths: Array = 0.0  # (outputs, rows), from `starting_at`

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        return tuple(quantile(y[0, :], weights, share) for share in self.quantiles)

    def baseline_beside(self, rows: ScoredRows) -> tuple[float, ...]:
        residuals = rows.targets - rows.raw
        return tuple(
            quantile(residuals[output, :], rows.weights, share)
            for output, share in enumerate(self.quantiles)
        )

    def starting_at(self, rows: ScoredRows) -> Self:
        xp = namespace(rows.raw)
        sizes = xp.unstack(xp.abs(rows.targets - rows.raw))
        widths = xp.stack([fading_widths(of_output, rows.weights) for of_output in sizes])
        return replace(self, fading_widths=widths)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        xp = namespace(raw)
        sizes = xp.abs(y - raw)
        fading = sizes / (sizes + self.fading_widths)
        return Derivatives(
            xp.ones_like(raw), _pinball_slopes(self.quantiles, raw, y) * self.factor * fading
        )

    def values(self, raw: Array, y: Array) -> Array:
        return pinball_losses(self.quantiles, raw, y) * self.factor

    def leaf_steps(self, rows: ScoredRows, leaves: Array, newton_steps: Array) -> Array:
        residuals = rows.targets - rows.raw
        nodes, size = nodes_by_output(leaves, newton_steps.shape[0])
        found = [
            quantiles(residuals[output, :], rows.weights, nodes[output], size, share)
            for output, share in enumerate(self.quantiles)
        ]
        return namespace(residuals).concat(found) * self.learning_rate


def pinball_losses(shares: Sequence[float], raw: Array, y: Array) -> Array:
    """Return each row's mean loss over the quantiles at these `shares`."""
    return _mean_of_outputs(_pinball_slopes(shares, raw, y) * (y - raw))


def _pinball_slopes(shares: Sequence[float], raw: Array, y: Array) -> Array:
    xp = namespace(raw)
    is_above = xp.astype(y < raw, raw.dtype)
    return xp.stack([share - is_above[output, :] for output, share in enumerate(shares)])


def fading_widths(sizes: Array, weights: Array | None) -> Array:
    """Return, for each row, the error at which its slope is halved.

    `sizes` are the rows' errors at the start. The typical one is added, since some may be 0.
    """
    return _FADING_SHARE * (sizes + typical_size(sizes, weights))


class _OfAmounts(Loss):
    """A loss of targets that are 0 or more. The raw score is the logarithm of their mean."""

    name: ClassVar[str]

    def targets(self, y: Array) -> Array:
        if namespace(y).any(y < 0):
            raise self._refusal()
        return super().targets(y)

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        if not (average := mean(y[0, :], weights)) > 0:
            raise self._refusal()
        return (_log(average),)

    def _refusal(self) -> ValueError:
        return ValueError(f"loss={self.name!r} requires non-negative y and sum(y) > 0.")


class Poisson(_OfAmounts):
    name = "poisson"

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        expected = self.primitives.exp(raw)
        return Derivatives(expected, y - expected)

    def values(self, raw: Array, y: Array) -> Array:
        return (self.primitives.exp(raw) - y * raw)[0, :]

    def least_values(self, y: Array) -> Array:
        tiniest = namespace(y).finfo(y.dtype).smallest_normal
        return (y - y * self.primitives.log(clip(y, low=float(tiniest))))[0, :]


class Gamma(Loss):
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

    def least_values(self, y: Array) -> Array:
        return (self.primitives.log(y) + 1)[0, :]


@dataclass(frozen=True)
class Tweedie(_OfAmounts):
    """For amounts whose variance grows as the mean to a `power` other than 1 and 2."""

    power: float
    name = "tweedie"

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        rising, falling = self._terms(raw, y)
        return Derivatives((2 - self.power) * rising + (self.power - 1) * falling, falling - rising)

    def values(self, raw: Array, y: Array) -> Array:
        rising, falling = self._terms(raw, y)
        return (rising * (1 / (2 - self.power)) + falling * (1 / (self.power - 1)))[0, :]

    def least_values(self, y: Array) -> Array:
        xp = namespace(y)
        logs = self.primitives.log(xp.where(y > 0, y, 1.0))
        return xp.where(y[0, :] > 0, self.values(logs, y), 0.0)

    def _terms(self, raw: Array, y: Array) -> tuple[Array, Array]:
        """Return mean ** (2 - power), and y times mean ** (1 - power)."""
        exp = self.primitives.exp
        return exp((2 - self.power) * raw), y * exp((1 - self.power) * raw)


def _share(flags: Array, weights: Array | None) -> float:
    return min(max(mean(flags, weights), _EPSILON), 1 - _EPSILON)


class Binomial(Loss):
    """The log loss of two classes. The raw score is the log-odds of the second."""

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        share = _share(y[0, :], weights)
        return (_log(share / (1 - share)),)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        # Both arrays are updated in place. p is the probability of the second class.
        p = self.primitives.exp(raw)  # so far the odds, p / (1 - p)
        hessians = 1 / (1 + p)  # so far 1 - p
        p *= hessians
        hessians *= p
        return Derivatives(hessians, y - p)

    def values(self, raw: Array, y: Array) -> Array:
        size = namespace(raw).abs(raw)
        softplus = (raw + size) / 2 + self.primitives.log(1 + self.primitives.exp(-size))
        return (softplus - y * raw)[0, :]


class Multinomial(Loss):
    def targets(self, y: Array) -> Array:
        return y == place_of(y).arange(self.n_outputs)[:, None]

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
        shares *= 1 - shares  # The probabilities become the hessians.
        return Derivatives(shares, descents)

    def values(self, raw: Array, y: Array) -> Array:
        xp = namespace(raw)
        below_top = raw - xp.max(raw, axis=0)
        log_total = self.primitives.log(ordered_sum(self.primitives.exp(below_top)))
        # `y` is one-hot and `below_top` <= 0, so the minimum picks the true class's score.
        return log_total - xp.min(xp.where(y, below_top, 0.0), axis=0)

    def values_and_descents(self, raw: Array, y: Array) -> tuple[Array, Array]:
        """Find both from one exponential. The sums are in the library's own order."""
        xp = namespace(raw)
        descents = xp.astype(y, raw.dtype)
        below_top = raw - xp.max(raw, axis=0)
        of_true_class = xp.sum(below_top * descents, axis=0)
        shares = xp.exp(below_top)
        total = xp.sum(shares, axis=0)
        shares *= 1 / total
        descents -= shares
        return xp.log(total) - of_true_class, descents
