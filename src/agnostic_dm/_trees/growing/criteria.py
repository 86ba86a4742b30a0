"""The criteria: what a node predicts, how impure it is, and how much a split lowers that.

They work on a node's int64 sums, of shape (channels, nodes). The channels are the weight of each
class, or the weight followed by the weighted sum of each target. Every formula adds its terms in a
fixed order, so that a stopping rule decides alike on every array library.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._arrays import Array, namespace, to_numpy
from ..._arrays.elementwise import clip
from ..._arrays.segments import ordered_sum
from ..._engines.contract import elementary, tree_sums as node_sums
from ..._engines.contract.tree_rules import clipped
from ..._engines.contract.tree_scores import (
    ENTROPY,
    QUADRATIC,
    ImpurityScore,
    Score,
    x_log_x,
)
from ..._engines.contract.tree_state import Bounds, NodeSums, Rules, Targets
from ..fitted.significance import class_logworth, explained_variance, f_logworth


@dataclass(frozen=True, kw_only=True)
class Criterion(ABC):
    """The formulas of one criterion.

    Where a method takes `nodes` and `left`, they are the positions of the split nodes in `sums` and
    the (channels, splits) sums of their left children.
    """

    name: str  # as a forest stores it
    by_logworth: bool = False  # whether splits are ranked by -log10 p, and not by the decrease
    gain_is_total: bool = False  # whether a reported gain is the decrease times the weight

    @property
    @abstractmethod
    def score(self) -> Score:
        """The formula by which the engine ranks the splits of one node.

        It must rank them as `decrease` does, or with `by_logworth` as `logworth` does.
        """

    @abstractmethod
    def weight(self, totals: Array) -> Array:
        """Return the (nodes,) weights, each in its node's own scale."""

    @abstractmethod
    def value(self, sums: NodeSums) -> Array:
        """Return the (outputs, nodes) shares of the classes, or means of the targets."""

    @abstractmethod
    def impurity(self, sums: NodeSums, value: Array, /) -> Array:
        """Return the (nodes,) impurities of nodes that predict `value`."""

    @abstractmethod
    def decrease(self, sums: NodeSums, nodes: Array, left: Array) -> Array:
        """Return the impurity of `nodes` less the weighted mean of their children's."""

    @abstractmethod
    def logworth(self, sums: NodeSums, nodes: Array, left: Array, size: np.ndarray) -> np.ndarray:
        """Return -log10 p of the test that the children do not differ, for nodes of `size` rows."""

    def channel_weights(self, sums: NodeSums, rules: Rules, /) -> Array:
        """Return the (channels, nodes) factors that are passed to `score`."""
        return node_sums.channel_weights(sums, rules)

    def sort_channel(self, sums: NodeSums) -> Array:
        """Return, for each node, the channel by whose mean its categories are ordered."""
        return node_sums.sort_channel(sums)

    def variance(self, sums: NodeSums) -> Array:
        """Return the (nodes,) variances of numeric targets, or nothing if the impurity is that."""
        return sums.weight_scale[:0]

    def is_pure(self, sums: NodeSums) -> Array:
        return node_sums.is_pure(sums)

    def value_and_impurity(self, sums: NodeSums, bounds: Bounds | None) -> tuple[Array, Array]:
        """Return the nodes' values, clipped to any `bounds`, and their impurities."""
        value = self.value(sums)
        impurity = self.impurity(sums, value)
        return value if bounds is None else self.clip_value(value, bounds), impurity

    def clip_value(self, value: Array, bounds: Bounds) -> Array:
        """Clip `value` to the nodes' bounds."""
        return clipped(value, bounds.lower, bounds.upper)

    def balance(self, totals: Array, left: Array) -> Array:
        """Return the product of the two children's shares of the weight."""
        weight = self.weight(totals)
        return (self.weight(left) / weight) * (self.weight(totals - left) / weight)


@dataclass(frozen=True, kw_only=True)
class ClassCriterion(Criterion):
    """A criterion for classes, defined by the impurity of a node's class shares."""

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

    def clip_value(self, value: Array, bounds: Bounds) -> Array:
        """Clip the second class's share to the bounds, and give the first class the rest."""
        second = super().clip_value(value[-1:, :], bounds)
        return namespace(value).concat([1 - second, second])[-value.shape[0] :, :]

    def decrease(self, sums: NodeSums, nodes: Array, left: Array) -> Array:
        totals = namespace(left).take(sums.totals, nodes, axis=1)
        on_node, on_left, on_right = (
            self.weight(part) * self.of_shares(node_sums.class_shares(part))
            for part in (totals, left, totals - left)
        )
        return (on_node - (on_left + on_right)) / self.weight(totals)

    def logworth(self, sums: NodeSums, nodes: Array, left: Array, size: np.ndarray) -> np.ndarray:
        totals = namespace(left).take(sums.totals, nodes, axis=1)
        gap = node_sums.class_shares(left) - node_sums.class_shares(totals - left)
        return class_logworth(self.balance(totals, left), gap, node_sums.class_shares(totals), size)


def _gini(shares: Array) -> Array:
    """Return Gini's index of (classes, nodes) shares."""
    return ordered_sum(shares * (1 - shares))


def _entropy(shares: Array) -> Array:
    """Return the entropy of (classes, nodes) shares, in bits."""
    return 0.0 - ordered_sum(x_log_x(shares))


def _deviance(shares: Array) -> Array:
    """Return -2 sum n_j ln p_j, divided by the node's weight."""
    # Each term is scaled by itself, so that sparse shares, added one by one, give the same bits.
    return 0.0 - ordered_sum(2 * math.log(2) * x_log_x(shares))


@dataclass(frozen=True, kw_only=True)
class SquaredError(Criterion):
    """The variance, averaged over the targets.

    Within a node the F statistic rises with the decrease in variance, so one score serves both.
    """

    unit: float = 1.0  # a power of two; impurities are measured in its square

    @property
    def score(self) -> Score:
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
        effect = explained_variance(self.balance(totals, left), gap[0, :], variance)
        return f_logworth(to_numpy(effect).astype(np.float64), size)


@dataclass(frozen=True, kw_only=True)
class Poisson(SquaredError):
    """Half the Poisson deviance of counts or rates about their mean.

    The deviance follows from the means of y and of y log y, so the tree is grown on both as
    targets. `with_log_terms` adds the second.
    """

    name: str = "poisson"

    @property
    def score(self) -> Score:
        return _poisson_score

    def channel_weights(self, sums: NodeSums, _rules: Rules) -> Array:
        return _poisson_factors(sums)

    def sort_channel(self, sums: NodeSums) -> Array:
        return namespace(sums.totals).ones_like(sums.totals[0, :])

    def value(self, sums: NodeSums) -> Array:
        return _without_log_terms(node_sums.target_means(sums))

    def impurity(self, sums: NodeSums, value: Array) -> Array:
        mean_terms = node_sums.target_means(sums)[value.shape[0] :, :]
        return clip(ordered_sum(mean_terms - _x_log_x(value)) * (1 / value.shape[0]), low=0.0)

    def variance(self, sums: NodeSums) -> Array:
        scaled = _without_log_terms(node_sums.scaled_variances(sums))
        return node_sums.mean_over_targets(scaled, _without_log_terms(sums.spread))

    def decrease(self, sums: NodeSums, nodes: Array, left: Array) -> Array:
        xp = namespace(left)
        totals, factors = (
            xp.take(part, nodes, axis=1) for part in (sums.totals, _poisson_factors(sums))
        )
        sides = node_sums.as_fraction(left), node_sums.as_fraction(totals - left)
        weight = self.weight(totals)
        score = _poisson_score(factors, *sides, sides[0][0, :], sides[1][0, :], weight)
        return score / weight * (1 / (factors.shape[0] // 2))


def with_log_terms(targets: Targets, counted: Array | None) -> Targets:
    """Check that the targets suit Poisson's criterion, and append y log y for each target y."""
    xp = namespace(targets.numbers)
    y = targets.numbers if counted is None else xp.where(counted, targets.numbers, 0.0)
    if xp.any(y < 0):
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if not xp.any(y > 0):
        raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")
    return targets._replace(numbers=xp.concat([y, _x_log_x(y)]))


def _poisson_score(
    factors: Array, left: Array, right: Array, w_left: Array, w_right: Array, w: Array
) -> Array:
    """Score splits by each child's sum of y times the log of its mean over the node's mean.

    `left` and `right` are the children's sums by channel, and the `w` are weights. A split that
    leaves a child with only zeros scores -inf.
    """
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


def _poisson_factors(sums: NodeSums) -> Array:
    """Return what undoes each node's scaling of y, by channel.

    Channel 0 is not used. The origins of the targets follow, and then their spreads.
    """
    parts = [sums.origin[:1, :], _without_log_terms(sums.origin), _without_log_terms(sums.spread)]
    return namespace(sums.origin).concat(parts)


def _without_log_terms(by_target: Array) -> Array:
    """Return the first half of a (targets, nodes) array: the rows for y, not for y log y."""
    return by_target[: by_target.shape[0] // 2, :]


def _x_log_x(values: Array) -> Array:
    least = float(namespace(values).finfo(values.dtype).smallest_normal)
    return values * elementary.log(clip(values, low=least))


CLASS_CRITERIA: dict[str, Criterion] = {
    "gini": ClassCriterion(name="gini", of_shares=_gini, shortcut=QUADRATIC),
    "entropy": ClassCriterion(name="entropy", of_shares=_entropy, shortcut=ENTROPY),
    "log_loss": ClassCriterion(name="entropy", of_shares=_entropy, shortcut=ENTROPY),
    "deviance": ClassCriterion(
        name="deviance", of_shares=_deviance, shortcut=ENTROPY, gain_is_total=True
    ),
    # Pearson's statistic is Gini's score with each class's term divided by its share.
    "logworth": ClassCriterion(name="chi2", of_shares=_gini, shortcut=QUADRATIC, by_logworth=True),
}
NUMBER_CRITERIA: dict[str, Criterion] = {
    "squared_error": SquaredError(name="squared_error"),
    "logworth": SquaredError(name="f_test", by_logworth=True),
}
