"""What a node predicts, how impure it is, and how much a split mends that.

Sums come as (channels, nodes). Every formula adds its terms in a fixed order, so that a stopping
rule falls the same way on every library.
"""

from abc import ABC, abstractmethod

from .._arrays import Array, namespace, place_of
from .._arrays.segments import ordered_sum
from .._engines.portable.trees.scores import as_fraction, x_log_x
from .._engines.trees.state import Tally


class Criterion(ABC):
    """The search scores a split by entropy, or by sum_c emphasis_c W_l W_r (mean_lc - mean_rc)²."""

    use_entropy = False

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
    def emphasis(self, tally: Tally) -> Array:
        """(channels, nodes)"""

    @abstractmethod
    def lead(self, tally: Tally) -> Array:
        """(nodes,) the channel by whose mean the levels of a nominal feature are ordered."""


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

    def emphasis(self, tally: Tally) -> Array:
        place = place_of(tally.totals)
        emphasis = place.full(tally.totals.shape, 1.0, place.widest_float)
        if emphasis.shape[0] == 2:  # The two classes differ by the same amount: score one.
            emphasis[0, :] = 0.0
        return emphasis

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

    def scaled_decrease(self, tally: Tally, nodes: Array, left: Array) -> Array:
        totals = namespace(left).take(tally.totals, nodes, axis=1)
        right, weight = totals - left, self.weight(totals)
        gap = self.scaled_means(left) - self.scaled_means(right)
        balance = (self.weight(left) / weight) * (self.weight(right) / weight)
        return balance * _mean_of_targets(gap * gap)

    def decrease(self, tally: Tally, nodes: Array, left: Array) -> Array:
        return self.scaled_decrease(tally, nodes, left) * tally.spread[nodes] * tally.spread[nodes]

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


def _mean_of_targets(values: Array) -> Array:
    # Some devices divide by a scalar through its reciprocal, so all of them must.
    return ordered_sum(values) * (1 / values.shape[0])


CLASS_CRITERIA: dict[str, Criterion] = {"gini": Gini(), "entropy": Entropy()}
NUMBER_CRITERIA: dict[str, Criterion] = {"squared_error": SquaredError()}
