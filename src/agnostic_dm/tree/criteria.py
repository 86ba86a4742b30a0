"""What a node predicts, how impure it is, and how much a split mends that.

Sums come as (channels, nodes). Every formula adds its terms in a fixed order, so that a stopping
rule falls the same way on every library.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from .._arrays import Array, namespace, place_of, to_numpy
from .._arrays.segments import ordered_sum
from .._engines.portable.trees.scores import as_fraction, x_log_x
from .._engines.trees.state import Tally
from .significance import chi_square_logworth, class_effect, f_logworth, number_effect


class Criterion(ABC):
    """The search scores a split by entropy, or by sum_c emphasis_c W_l W_r (mean_lc - mean_rc)²."""

    use_entropy = False
    by_logworth = False
    gain_is_total = False  # whether a reported gain is the decrease times the weight

    @abstractmethod
    def weight(self, sums: Array) -> Array:
        """(nodes,) in each node's own scale."""

    @abstractmethod
    def value(self, tally: Tally) -> Array:
        """(outputs, nodes): the shares of the classes, or the means of the targets."""

    @abstractmethod
    def impurity(self, tally: Tally) -> Array: ...

    @abstractmethod
    def is_pure(self, tally: Tally) -> Array: ...

    @abstractmethod
    def decrease(self, tally: Tally, nodes: Array, left: Array) -> Array:
        """The impurity of `nodes` less the weighted mean of their children's."""

    @abstractmethod
    def logworth(self, tally: Tally, nodes: Array, left: Array, size: np.ndarray) -> np.ndarray:
        """Of the test that the children do not differ, if the nodes count as `size` rows."""

    @abstractmethod
    def emphasis(self, tally: Tally) -> Array:
        """(channels, nodes)"""

    @abstractmethod
    def lead(self, tally: Tally) -> Array:
        """(nodes,) the channel by whose mean the levels of a nominal feature are ordered."""

    def balance(self, totals: Array, left: Array) -> Array:
        """The product of the children's shares of the weight."""
        weight = self.weight(totals)
        return (self.weight(left) / weight) * (self.weight(totals - left) / weight)


class ClassCriterion(Criterion):
    @abstractmethod
    def of_shares(self, shares: Array) -> Array:
        """The impurity of (classes, nodes) shares."""

    def weight(self, sums: Array) -> Array:
        return as_fraction(namespace(sums).sum(sums, axis=0))

    def shares(self, sums: Array) -> Array:
        return as_fraction(sums) / self.weight(sums)

    def value(self, tally: Tally) -> Array:
        return self.shares(tally.totals)

    def impurity(self, tally: Tally) -> Array:
        return self.of_shares(self.shares(tally.totals))

    def is_pure(self, tally: Tally) -> Array:
        xp = namespace(tally.totals)
        return xp.max(tally.totals, axis=0) == xp.sum(tally.totals, axis=0)

    def decrease(self, tally: Tally, nodes: Array, left: Array) -> Array:
        totals = namespace(left).take(tally.totals, nodes, axis=1)
        whole, on_left, on_right = (
            self.weight(sums) * self.of_shares(self.shares(sums))
            for sums in (totals, left, totals - left)
        )
        return (whole - (on_left + on_right)) / self.weight(totals)

    def logworth(self, tally: Tally, nodes: Array, left: Array, size: np.ndarray) -> np.ndarray:
        xp = namespace(left)
        totals = xp.take(tally.totals, nodes, axis=1)
        gap = self.shares(left) - self.shares(totals - left)
        effect = class_effect(self.balance(totals, left), gap, self.shares(totals))
        return chi_square_logworth(
            to_numpy(effect), size, to_numpy(xp.count_nonzero(totals, axis=0))
        )

    def emphasis(self, tally: Tally) -> Array:
        """Where a node has two classes, they differ by the same amount: one is scored."""
        place = place_of(tally.totals)
        xp = place.xp
        n_present = xp.cumulative_sum(xp.astype(tally.totals > 0, xp.int64), axis=0)
        is_pair = n_present[-1:, :] == 2
        in_pair = xp.astype(n_present == 2, place.widest_float)
        return xp.where(is_pair, in_pair, self.class_emphasis(tally))

    def class_emphasis(self, _tally: Tally) -> Array | float:
        return 1.0

    def lead(self, tally: Tally) -> Array:
        place = place_of(tally.totals)
        if tally.totals.shape[0] == 2:
            return place.full(tally.totals.shape[1], 1, place.xp.int64)
        return place.xp.argmax(tally.totals, axis=0)


class Gini(ClassCriterion):
    def of_shares(self, shares: Array) -> Array:
        return ordered_sum(shares * (1 - shares))


class Entropy(ClassCriterion):
    """In bits."""

    use_entropy = True

    def of_shares(self, shares: Array) -> Array:
        return 0.0 - ordered_sum(x_log_x(shares))


class Deviance(Entropy):
    """-2 sum n_j ln p_j, for each unit of weight."""

    gain_is_total = True

    def of_shares(self, shares: Array) -> Array:
        return 2 * math.log(2) * super().of_shares(shares)


class ChiSquare(Gini):
    """Pearson's statistic is Gini's score with each class's term divided by its share."""

    by_logworth = True

    def class_emphasis(self, tally: Tally) -> Array:
        shares, xp = self.shares(tally.totals), namespace(tally.totals)
        return xp.ones_like(shares) / xp.where(shares > 0, shares, 1.0)


class SquaredError(Criterion):
    """The variance, averaged over the targets."""

    def weight(self, sums: Array) -> Array:
        return as_fraction(sums[0, :])

    def scaled_means(self, sums: Array) -> Array:
        return as_fraction(sums[1:, :]) / self.weight(sums)

    def scaled_variances(self, tally: Tally) -> Array:
        means = self.scaled_means(tally.totals)
        variances = as_fraction(tally.squares) / self.weight(tally.totals) - means * means
        return namespace(means).where(variances > 0, variances, 0.0)

    def value(self, tally: Tally) -> Array:
        return tally.origin + self.scaled_means(tally.totals) * tally.spread

    def impurity(self, tally: Tally) -> Array:
        return _mean_of_targets(self.scaled_variances(tally)) * tally.spread * tally.spread

    def is_pure(self, tally: Tally) -> Array:
        return namespace(tally.totals).all(tally.totals[1:, :] == 0, axis=0)

    def decrease(self, tally: Tally, nodes: Array, left: Array) -> Array:
        totals, spread = namespace(left).take(tally.totals, nodes, axis=1), tally.spread[nodes]
        gap = self.scaled_means(left) - self.scaled_means(totals - left)
        return self.balance(totals, left) * _mean_of_targets(gap * gap) * spread * spread

    def logworth(self, tally: Tally, nodes: Array, left: Array, size: np.ndarray) -> np.ndarray:
        totals = namespace(left).take(tally.totals, nodes, axis=1)
        gap = self.scaled_means(left) - self.scaled_means(totals - left)
        variance = self.scaled_variances(tally)[0, :][nodes]
        effect = number_effect(self.balance(totals, left), gap[0, :], variance)
        return f_logworth(to_numpy(effect).astype(np.float64), size)

    def emphasis(self, tally: Tally) -> Array:
        place = place_of(tally.totals)
        emphasis = place.full(tally.totals.shape, 1.0, place.widest_float)
        emphasis[0, :] = 0.0
        return emphasis

    def lead(self, tally: Tally) -> Array:
        place = place_of(tally.totals)
        if tally.squares.shape[0] == 1:
            return place.full(tally.totals.shape[1], 1, place.xp.int64)
        return 1 + place.xp.argmax(self.scaled_variances(tally), axis=0)


class FTest(SquaredError):
    """Within a node, F rises with the decrease in variance."""

    by_logworth = True


def _mean_of_targets(values: Array) -> Array:
    # Some devices divide by a scalar through its reciprocal, so all of them must.
    return ordered_sum(values) * (1 / values.shape[0])


CLASS_CRITERIA: dict[str, Criterion] = {
    "gini": Gini(),
    "entropy": Entropy(),
    "log_loss": Entropy(),
    "deviance": Deviance(),
    "logworth": ChiSquare(),
}
NUMBER_CRITERIA: dict[str, Criterion] = {"squared_error": SquaredError(), "logworth": FTest()}
