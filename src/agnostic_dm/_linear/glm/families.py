"""The families of distributions: their losses, the targets that they allow, and their likelihoods.

The losses are boosting's. They take raw scores and targets as (outputs, rows).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from scipy import special

from ..._arrays import Array, namespace
from ..._arrays.elementwise import clip
from ..._model import losses
from ..._model.losses import Derivatives, Loss

BINOMIAL, MULTINOMIAL, TWEEDIE = "binomial", "multinomial", "tweedie"
_NAMES_OF_POWERS = {0.0: "normal", 1.0: "Poisson", 2.0: "gamma", 3.0: "inverse Gaussian"}
# From here on, four terms of Stirling's series give the logarithm of a factorial to 12 digits.
_STIRLING_FROM = 10


class _NativeFunctions:
    """The array library's own `exp` and `log`. Linear models need not agree to the last bit."""

    @staticmethod
    def exp(values: Array) -> Array:
        xp = namespace(values)
        return xp.exp(clip(values, high=0.9 * math.log(xp.finfo(values.dtype).max)))

    @staticmethod
    def log(values: Array) -> Array:
        return namespace(values).log(values)


_NATIVE = _NativeFunctions()


class _Logistic(losses.Binomial):
    """The binomial loss of shares from 0 to 1. A residual keeps its digits near either end."""

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        odds = self.primitives.exp(raw)
        against = 1 / (1 + odds)
        probabilities = odds * against
        return Derivatives(probabilities * against, y * against - (1 - y) * probabilities)

    def least_values(self, y: Array) -> Array:
        xp = namespace(y)
        ones, zeros = (share * xp.log(xp.where(share > 0, share, 1.0)) for share in (y, 1 - y))
        return -(ones + zeros)[0, :]


class _Normal(losses.Tweedie):
    """The squared error under a log link. Unlike other amounts, its targets may be negative."""

    def least_values(self, y: Array) -> Array:
        return -0.5 * (y * y)[0, :]


@dataclass(frozen=True)
class _OfMeans(Loss):
    """A loss of the logarithm of a mean, as a loss of the mean. It is NaN below a mean of 0."""

    of_logs: Loss

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        return tuple(map(math.exp, self.of_logs.baseline(y, weights)))

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        hessians, descents = self.of_logs.derivatives(self.primitives.log(raw), y)
        return Derivatives((hessians + descents) / (raw * raw), descents / raw)

    def values(self, raw: Array, y: Array) -> Array:
        return self.of_logs.values(self.primitives.log(raw), y)

    def least_values(self, y: Array) -> Array:
        return self.of_logs.least_values(y)


class Family(NamedTuple):
    """A distribution with its link. Poisson and gamma are the Tweedie powers 1 and 2."""

    name: str  # BINOMIAL, MULTINOMIAL or TWEEDIE
    link: str  # a key of `INVERSE_LINKS`
    power: float = 0.0  # A Tweedie variance grows as the mean to this power.
    n_outputs: int = 1

    @classmethod
    def of_classes(cls, n_classes: int) -> "Family":
        if n_classes == 2:
            return cls(BINOMIAL, "logit")
        return cls(MULTINOMIAL, "softmax", n_outputs=n_classes)

    @property
    def title(self) -> str:
        if self.name != TWEEDIE:
            return self.name
        return _NAMES_OF_POWERS.get(self.power, f"Tweedie (power {self.power:g})")

    @property
    def estimates_dispersion(self) -> bool:
        return self.name == TWEEDIE and self.power != 1

    @property
    def is_canonical(self) -> bool:
        """Whether the hessians do not depend on the targets, and so are Fisher's information."""
        return self.name != TWEEDIE or (self.link, self.power) in (("log", 1), ("identity", 0))

    @property
    def loss(self) -> Loss:
        if self.name == BINOMIAL:
            return _Logistic(_NATIVE)
        if self.name == MULTINOMIAL:
            return losses.Multinomial(_NATIVE, n_outputs=self.n_outputs)
        if self.power == 0:
            return _Normal(_NATIVE, 0.0) if self.link == "log" else losses.SquaredError(_NATIVE)
        special_cases = {1.0: losses.Poisson(_NATIVE), 2.0: losses.Gamma(_NATIVE)}
        of_logs = special_cases.get(self.power, losses.Tweedie(_NATIVE, self.power))
        return of_logs if self.link == "log" else _OfMeans(_NATIVE, of_logs)

    def information(self, raw: Array) -> Array:
        """Return Fisher's information of each raw score: its hessian where y is the mean."""
        means = _NATIVE.exp(raw) if self.link == "log" else raw
        return self.loss.derivatives(raw, means).hessians

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        """Return the loss's derivatives. If it is not convex, information replaces the hessians."""
        found = self.loss.derivatives(raw, y)
        is_convex = self.is_canonical or (self.link == "log" and 1 <= self.power <= 2)
        return found if is_convex else found._replace(hessians=self.information(raw))

    def raw_scores_of(self, means: Array) -> Array:
        """Apply the link to (outputs, any) means. One on the edge of their range gives infinity."""
        xp = namespace(means)
        if self.link == "identity":
            return means
        logs = xp.log(means)
        if self.link == "softmax":
            return logs - xp.mean(logs, axis=0, keepdims=True)
        return logs - xp.log(1 - means) if self.link == "logit" else logs

    def constant_sums(self, y: Array, offset: Array, weights: Array) -> tuple[Array, Array]:
        """Return two sums over the rows, whose ratio is the mean to expect at an offset of 0.

        It is the best one under the log link, and for the normal family.
        """
        xp = namespace(y)
        if self.link != "log":
            return xp.sum((y - offset) * weights, axis=1), xp.sum(weights, axis=-1)
        above, below = (_NATIVE.exp((k - self.power) * offset) * weights for k in (1, 2))
        return xp.sum(y * above, axis=1), xp.sum(below, axis=1)

    def edges(self, y: Array) -> Array:
        """Return 1 where y is met only by a raw score of infinity, -1 for minus that, or else 0."""
        xp = namespace(y)
        if self.link == "identity":
            return xp.zeros_like(y)
        at_bottom = xp.astype(y <= 0, y.dtype)
        return xp.astype(y >= 1, y.dtype) - at_bottom if self.link == "logit" else -at_bottom

    def require_targets(self, name: str, y: Array) -> None:
        """Raise an error if a target is outside the distribution's range. NaN passes."""
        xp = namespace(y)
        if self.name == BINOMIAL and xp.any((y < 0) | (y > 1)):
            raise ValueError(
                f"{name} must lie from 0 to 1 in a binomial model. Pass counts as shares, with "
                "the trials as weights."
            )
        if self.name == TWEEDIE and self.power >= 2 and xp.any(y <= 0):
            raise ValueError(
                f"{name} must be above 0 in a {self.title} model. For amounts with zeros, use a "
                "Poisson model, or a Tweedie model with a power between 1 and 2."
            )
        if self.name == TWEEDIE and self.power >= 1 and xp.any(y < 0):
            raise ValueError(
                f"{name} must be at least 0 in a {self.title} model. Drop the negative rows, or "
                "use LinearRegression."
            )

    def likelihood_terms(self, y: Array, weights: Array) -> Array:
        """Return each row's part of the log-likelihood that no parameter changes."""
        xp = namespace(y)
        if self.title == "Poisson":
            return weights * (y * xp.log(xp.where(y > 0, y, 1.0)) - y - _log_factorial(y))
        if self.title == "gamma":
            return -weights * xp.log(y)
        return xp.log(weights) / 2 if self.title == "normal" else xp.zeros_like(y)

    def log_likelihood(self, deviance: float, terms: float, n_rows: int, weight: float) -> float:
        """Return the log-likelihood as R's `glm` has it, or NaN if it has no closed form.

        `terms` is the sum of `likelihood_terms`, and `weight` that of the weights.
        """
        if not self.estimates_dispersion:
            return terms - deviance / 2
        if self.title == "normal" and deviance > 0:
            return terms - n_rows / 2 * (math.log(2 * math.pi * deviance / n_rows) + 1)
        if self.title == "gamma" and deviance > 0:
            shape = weight / deviance
            return terms + weight * (shape * math.log(shape) - shape - special.gammaln(shape) - 0.5)
        return math.nan


def _log_factorial(values: Array) -> Array:
    """Return log(values!) by Stirling's series. The array API standard has no gamma function."""
    xp = namespace(values)
    large = values + _STIRLING_FROM
    inverse_square = 1 / (large * large)
    series = 1 / 12 - inverse_square * (
        1 / 360 - inverse_square * (1 / 1260 - inverse_square / 1680)
    )
    of_large = (large + 0.5) * xp.log(large) - large + math.log(2 * math.pi) / 2 + series / large
    return of_large - sum(xp.log(values + step) for step in range(1, _STIRLING_FROM + 1))
