"""What a node predicts, how impure it is, and how much a split mends that.

Sums come as (channels, nodes). Every formula adds its terms in a fixed order, so that a stopping
rule falls the same way on every library.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._arrays import Array, namespace, place_of, to_numpy
from ..._arrays.elementwise import clip
from ..._arrays.segments import ordered_sum
from ..._engines.contract import elementary, tree_sums as node_sums
from ..._engines.contract.tree_rules import clipped, node_value
from ..._engines.contract.tree_scores import (
    ENTROPY,
    NEWTON,
    QUADRATIC,
    ImpurityScore,
    NewtonScore,
    Score,
    x_log_x,
)
from ..._engines.contract.tree_state import Bounds, NodeSums, Rules, Targets
from ..fitted.significance import class_logworth, f_logworth, number_effect


@dataclass(frozen=True, kw_only=True)
class Criterion(ABC):
    name: str  # as a forest stores it
    by_logworth: bool = False
    gain_is_total: bool = False  # whether a reported gain is the decrease times the weight

    @property
    @abstractmethod
    def score(self) -> Score | NewtonScore:
        """It must rank a node's splits as `decrease` does, or as `logworth` with `by_logworth`."""

    @abstractmethod
    def weight(self, totals: Array) -> Array:
        """(nodes,) in each node's own scale."""

    @abstractmethod
    def value(self, sums: NodeSums) -> Array:
        """(outputs, nodes): the shares of the classes, or the means of the targets."""

    @abstractmethod
    def impurity(self, sums: NodeSums, value: Array, /) -> Array:
        """(nodes,), given the nodes' `value`."""

    @abstractmethod
    def decrease(self, sums: NodeSums, nodes: Array, left: Array) -> Array:
        """The impurity of `nodes` less the weighted mean of their children's."""

    @abstractmethod
    def logworth(self, sums: NodeSums, nodes: Array, left: Array, size: np.ndarray) -> np.ndarray:
        """Of the test that the children do not differ, if the nodes count as `size` rows."""

    def channel_weights(self, sums: NodeSums, rules: Rules, /) -> Array:
        """(channels, nodes): the factors that `score` gets."""
        return node_sums.channel_weights(sums, rules)

    def sort_channel(self, sums: NodeSums) -> Array:
        return node_sums.sort_channel(sums)

    def variance(self, sums: NodeSums) -> Array:
        """(nodes,) of numeric targets, where the impurity is another figure. Else empty."""
        return sums.weight_scale[:0]

    def is_pure(self, sums: NodeSums) -> Array:
        return node_sums.is_pure(sums)

    def value_and_impurity(self, sums: NodeSums, bounds: Bounds | None) -> tuple[Array, Array]:
        value = self.value(sums)
        return value if bounds is None else self.within(value, bounds), self.impurity(sums, value)

    def within(self, value: Array, bounds: Bounds) -> Array:
        """`value`, clipped to the nodes' bounds."""
        return clipped(value, bounds.lower, bounds.upper)

    def balance(self, totals: Array, left: Array) -> Array:
        """The product of the children's shares of the weight."""
        weight = self.weight(totals)
        return (self.weight(left) / weight) * (self.weight(totals - left) / weight)


@dataclass(frozen=True, kw_only=True)
class ClassCriterion(Criterion):
    of_shares: Callable[[Array], Array]  # the impurity of (classes, nodes) shares; concave
    shortcut: Score | None = None  # ranks splits as that formula does, and has kernels

    @property
    def score(self) -> Score:
        return self.shortcut or ImpurityScore(self.of_shares)

    def weight(self, totals: Array) -> Array:
        return node_sums.as_fraction(namespace(totals).sum(totals, axis=0))

    def value(self, sums: NodeSums) -> Array:
        return node_sums.class_shares(sums.totals)

    def impurity(self, _sums: NodeSums, value: Array) -> Array:
        return self.of_shares(value)

    def within(self, value: Array, bounds: Bounds) -> Array:
        """The bounds are on the second class's share."""
        second = super().within(value[-1:, :], bounds)
        return namespace(value).concat([1 - second, second])[-value.shape[0] :, :]

    def decrease(self, sums: NodeSums, nodes: Array, left: Array) -> Array:
        totals = namespace(left).take(sums.totals, nodes, axis=1)
        whole, on_left, on_right = (
            self.weight(part) * self.of_shares(node_sums.class_shares(part))
            for part in (totals, left, totals - left)
        )
        return (whole - (on_left + on_right)) / self.weight(totals)

    def logworth(self, sums: NodeSums, nodes: Array, left: Array, size: np.ndarray) -> np.ndarray:
        totals = namespace(left).take(sums.totals, nodes, axis=1)
        gap = node_sums.class_shares(left) - node_sums.class_shares(totals - left)
        return class_logworth(self.balance(totals, left), gap, node_sums.class_shares(totals), size)


@dataclass(frozen=True, kw_only=True)
class SquaredError(Criterion):
    """The variance, averaged over the targets. Within a node, F rises with its decrease."""

    unit: float = 1.0  # a power of two

    @property
    def score(self) -> Score | NewtonScore:
        return QUADRATIC

    def weight(self, totals: Array) -> Array:
        return node_sums.as_fraction(totals[0, :])

    def value(self, sums: NodeSums) -> Array:
        return node_sums.target_means(sums)

    def impurity(self, sums: NodeSums, _value: Array) -> Array:
        return node_sums.mean_over_targets(
            node_sums.scaled_variances(sums), sums.spread / self.unit
        )

    def decrease(self, sums: NodeSums, nodes: Array, left: Array) -> Array:
        totals = namespace(left).take(sums.totals, nodes, axis=1)
        gap = node_sums.scaled_means(left) - node_sums.scaled_means(totals - left)
        spread = namespace(left).take(sums.spread, nodes, axis=1) / self.unit
        squared_gap = node_sums.mean_over_targets(gap * gap, spread)
        return self.balance(totals, left) * squared_gap

    def logworth(self, sums: NodeSums, nodes: Array, left: Array, size: np.ndarray) -> np.ndarray:
        totals = namespace(left).take(sums.totals, nodes, axis=1)
        gap = node_sums.scaled_means(left) - node_sums.scaled_means(totals - left)
        variance = node_sums.scaled_variances(sums)[0, :][nodes]
        effect = number_effect(self.balance(totals, left), gap[0, :], variance)
        return f_logworth(to_numpy(effect).astype(np.float64), size)


@dataclass(frozen=True, kw_only=True)
class Newton(SquaredError):
    """Boosting's: least squares on the Newton steps, with the hessians as weights, and a ridge."""

    name: str = "newton"
    penalty: float = 0.0

    @property
    def score(self) -> NewtonScore:
        return NEWTON

    def value(self, sums: NodeSums) -> Array:
        gradient = node_sums.as_fraction(sums.totals[1:, :])
        return node_value(gradient, self.weight(sums.totals), self.penalty)

    def impurity(self, sums: NodeSums, value: Array) -> Array:
        """Twice the change in the loss if the node takes its step. It is a sum, not a mean."""
        return -node_sums.as_fraction(sums.totals[1, :]) * value[0, :]

    def value_and_impurity(self, sums: NodeSums, bounds: Bounds | None) -> tuple[Array, Array]:
        """The loss changes by the step that is taken, not by the one that was wanted."""
        value, _ = super().value_and_impurity(sums, bounds)
        return value, self.impurity(sums, value)

    def is_pure(self, sums: NodeSums) -> Array:
        """Its sums cannot tell."""
        return place_of(sums.totals).zeros(sums.totals.shape[1], namespace(sums.totals).bool)


def gini(shares: Array) -> Array:
    return ordered_sum(shares * (1 - shares))


def entropy(shares: Array) -> Array:
    """In bits."""
    return 0.0 - ordered_sum(x_log_x(shares))


def deviance(shares: Array) -> Array:
    """-2 sum n_j ln p_j, for each unit of weight."""
    return 2 * math.log(2) * entropy(shares)


CLASS_CRITERIA: dict[str, Criterion] = {
    "gini": ClassCriterion(name="gini", of_shares=gini, shortcut=QUADRATIC),
    "entropy": ClassCriterion(name="entropy", of_shares=entropy, shortcut=ENTROPY),
    "log_loss": ClassCriterion(name="entropy", of_shares=entropy, shortcut=ENTROPY),
    "deviance": ClassCriterion(
        name="deviance", of_shares=deviance, shortcut=ENTROPY, gain_is_total=True
    ),
    # Pearson's statistic is Gini's score with each class's term divided by its share.
    "logworth": ClassCriterion(name="chi2", of_shares=gini, shortcut=QUADRATIC, by_logworth=True),
}
NUMBER_CRITERIA: dict[str, Criterion] = {
    "squared_error": SquaredError(name="squared_error"),
    "logworth": SquaredError(name="f_test", by_logworth=True),
}


# The Poisson criterion: half the deviance of counts or rates about their mean.
#
# Trees are grown on each target y and on y log y, whose means give the deviance.


def with_log_terms(targets: Targets, counted: Array | None) -> Targets:
    xp = namespace(targets.numbers)
    y = targets.numbers if counted is None else xp.where(counted, targets.numbers, 0.0)
    if xp.any(y < 0):
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if not xp.any(y > 0):
        raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")
    return targets._replace(numbers=xp.concat([y, _x_log_x(y)]))


def _x_log_x(values: Array) -> Array:
    least = float(namespace(values).finfo(values.dtype).smallest_normal)
    return values * elementary.log(clip(values, low=least))


def _score(
    factors: Array, left: Array, right: Array, w_left: Array, w_right: Array, w: Array
) -> Array:
    """Each child's sum times the log of its mean over the node's. Neither may be all zeros."""
    xp = namespace(left)
    n_targets = factors.shape[0] // 2
    counts = slice(1, 1 + n_targets)
    origin, spread = factors[counts, ...], factors[1 + n_targets :, ...]
    sums = (
        left[counts, ...] * spread + origin * w_left,
        right[counts, ...] * spread + origin * w_right,
    )
    mean = (sums[0] + sums[1]) / w
    mean = xp.where(mean > 0, mean, 1.0)

    def term(total: Array, weight: Array) -> Array:
        return _x_log_x(total / xp.where(weight > 0, weight, 1.0) / mean) * weight * mean

    has_counts = xp.all((sums[0] > 0) == (sums[1] > 0), axis=0)
    return xp.where(
        has_counts, ordered_sum(term(sums[0], w_left) + term(sums[1], w_right)), -xp.inf
    )


@dataclass(frozen=True, kw_only=True)
class Poisson(SquaredError):
    name: str = "poisson"

    @property
    def score(self) -> Score:
        return _score

    def channel_weights(self, sums: NodeSums, _rules: Rules) -> Array:
        return _factors(sums)

    def sort_channel(self, sums: NodeSums) -> Array:
        return namespace(sums.totals).ones_like(sums.totals[0, :])

    def value(self, sums: NodeSums) -> Array:
        return _counts(node_sums.target_means(sums))

    def impurity(self, sums: NodeSums, value: Array) -> Array:
        mean_terms = node_sums.target_means(sums)[value.shape[0] :, :]
        return clip(ordered_sum(mean_terms - _x_log_x(value)) * (1 / value.shape[0]), low=0.0)

    def variance(self, sums: NodeSums) -> Array:
        scaled = _counts(node_sums.scaled_variances(sums))
        return node_sums.mean_over_targets(scaled, _counts(sums.spread))

    def decrease(self, sums: NodeSums, nodes: Array, left: Array) -> Array:
        xp = namespace(left)
        totals, factors = (xp.take(part, nodes, axis=1) for part in (sums.totals, _factors(sums)))
        sides = node_sums.as_fraction(left), node_sums.as_fraction(totals - left)
        weight = self.weight(totals)
        score = _score(factors, *sides, sides[0][0, :], sides[1][0, :], weight)
        return score / weight * (1 / (factors.shape[0] // 2))


def _factors(sums: NodeSums) -> Array:
    """By channel, what undoes a node's scales: a spare, the counts' origins, and their spreads."""
    parts = [sums.origin[:1, :], _counts(sums.origin), _counts(sums.spread)]
    return namespace(sums.origin).concat(parts)


def _counts(by_target: Array) -> Array:
    return by_target[: by_target.shape[0] // 2, :]
