"""The scores that rank a node's splits, from their children's sums. Higher is better.

Array code calls these functions on arrays, and Numba and Triton compile them for their own values.
So they hold plain arithmetic in a fixed order. Sums come as floats in any common unit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ..._arrays import Array, is_array, namespace
from ..._arrays.segments import ordered_sum

# Logarithms differ in the last place between libraries, so impurities are rounded to 2**-32.
_STEPS = 2.0**32


class Score(Protocol):
    def __call__(
        self, factors: Array, left: Array, right: Array, w_left: Array, w_right: Array, w: Array, /
    ) -> Array:
        """Score candidate splits. `factors`, `left` and `right` have the channels first.

        A channel is one of a node's sums: a class's weight, or a target's weighted sum.
        `w_left`, `w_right` and `w` are the weights of the two children and of the node.
        """


@dataclass(frozen=True)
class SummedScore:
    """A score of the form `finish(start + sum of one term for each channel)`.

    A kernel can add such a score up in registers.
    """

    start: Callable[..., Array]
    term: Callable[..., Array]
    finish: Callable[..., Array]

    def __call__(
        self, factors: Array, left: Array, right: Array, w_left: Array, w_right: Array, w: Array
    ) -> Array:
        terms = self.term(factors, left, right, w_left, w_right, w)
        if is_array(start := self.start(w_left, w_right, w)) or start:
            terms[0, ...] += start
        return self.finish(ordered_sum(terms), w_left, w_right)


@dataclass(frozen=True)
class ImpurityScore:
    """Minus the children's weighted impurity, for any formula of the (classes, nodes) shares."""

    of_shares: Callable[[Array], Array]

    def __call__(
        self, _factors: Array, left: Array, right: Array, w_left: Array, w_right: Array, w: Array
    ) -> Array:
        total = self._weighted(left, w_left) + self._weighted(right, w_right)
        return -rounded(total / w * _STEPS)

    def _weighted(self, sums: Array, weight: Array) -> Array:
        xp = namespace(sums)
        impurity = self.of_shares(xp.reshape(sums / weight, (sums.shape[0], -1)))
        return weight * xp.reshape(impurity, weight.shape)


def _quadratic_start(_w_left: Array, _w_right: Array, _w: Array) -> Array:
    return 0.0


def _quadratic_term(
    factor: Array, left: Array, right: Array, w_left: Array, w_right: Array, _w: Array
) -> Array:
    difference = left * w_right - right * w_left
    return factor * (difference * difference)


def _quadratic_finish(total: Array, w_left: Array, w_right: Array) -> Array:
    """Divide only once, at the end, so that splits that tie on paper tie here too."""
    return total / (w_left * w_right)


def _entropy_start(w_left: Array, w_right: Array, w: Array) -> Array:
    return x_log_x(w_left / w) + x_log_x(w_right / w)


def _entropy_term(
    _factor: Array, left: Array, right: Array, _w_left: Array, _w_right: Array, w: Array
) -> Array:
    return -(x_log_x(left / w) + x_log_x(right / w))


def _entropy_finish(total: Array, _w_left: Array, _w_right: Array) -> Array:
    return -rounded(total * _STEPS)


# w_left w_right (left mean - right mean)², over the channels: the fall in Gini or in variance.
QUADRATIC = SummedScore(_quadratic_start, _quadratic_term, _quadratic_finish)
# Minus the children's entropy, weighted by their shares of the node.
ENTROPY = SummedScore(_entropy_start, _entropy_term, _entropy_finish)


def x_log_x(values: Array) -> Array:
    """Return x log2(x), which is 0 at 0."""
    xp = namespace(values)
    return values * xp.log2(xp.where(values > 0, values, 1.0))


def rounded(values: Array) -> Array:
    """Round to integers. A tuned engine swaps in its own version when it compiles a score."""
    return namespace(values).round(values)
