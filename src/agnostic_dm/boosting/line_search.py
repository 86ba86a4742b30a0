"""Each leaf's own step, for a loss whose hessian may be no guide. All leaves search at once."""

from collections.abc import Callable
from typing import NamedTuple

from .._arrays import Array, namespace, scatter_add
from .._arrays.selection import gather
from .averages import group_sums

_MOST_TRIALS = 60
# A search ends once it knows the step to this share, or the slope is down to this share.
_TOLERANCE = 0.01
# A leaf whose rows sit on a kink has no step to find. Its search ends at this share of its guess.
_LEAST_SHARE = 1e-9


class Leaves(NamedTuple):
    """A tree's leaves. The loss of each is a function of its step, with a ridge on that step."""

    # The rows' losses and their derivatives up to an order, once each row has taken a step.
    evaluate: Callable[[Array, int], list[Array]]
    of_rows: Array  # (rows,) the node that each row is in
    n_nodes: int
    weights: Array | None
    penalty: float

    def total(self, values: Array) -> Array:
        weighted = values if self.weights is None else values * self.weights
        return group_sums(weighted, self.of_rows, self.n_nodes)

    def after(self, steps: Array, before: Array) -> tuple[Array, Array]:
        """Return flags of the leaves whose loss is finite and no higher, and each leaf's slope."""
        xp = namespace(steps)
        values, gradients = self.evaluate(gather(steps, self.of_rows), 1)
        is_finite = xp.isfinite(values) & xp.isfinite(gradients)
        n_lost = scatter_add(self.of_rows, xp.astype(~is_finite, xp.int64), self.n_nodes)
        rises = self.total(xp.where(is_finite, values - before, 0.0))
        slopes = self.total(xp.where(is_finite, gradients, 0.0))
        return (n_lost == 0) & (rises <= 0), slopes + self.penalty * steps


def find_steps(leaves: Leaves, learning_rate: float) -> Array:
    """Return each node's step, with the learning rate in it.

    A leaf takes Newton's step if that lowers its loss, and its slope changes by between half and
    twice as much as its hessian promises. Any other leaf searches for its least loss.
    """
    values, gradients, hessians = leaves.evaluate(0.0, 2)
    xp = namespace(values)
    slopes, curvatures = leaves.total(gradients), leaves.total(hessians) + leaves.penalty
    # The step at which a straight line would bring the leaf's loss down to 0.
    steepness = leaves.total(xp.abs(gradients))
    guesses = leaves.total(xp.abs(values)) / xp.where(steepness > 0, steepness, 1.0)

    is_curved = curvatures * guesses > xp.abs(slopes) * _LEAST_SHARE
    newton = xp.where(is_curved, -slopes / xp.where(is_curved, curvatures, 1.0), 0.0)
    newton *= learning_rate
    is_lower, new_slopes = leaves.after(newton, values)
    promised, change = learning_rate * xp.abs(slopes), (slopes - new_slopes) * xp.sign(slopes)
    is_guide = (is_lower & (promised <= 2 * change) & (change <= 2 * promised)) | (slopes == 0)
    if xp.all(is_guide):
        return newton
    found = _search(leaves, values, slopes, xp.where(is_guide, 0.0, guesses))
    return xp.where(is_guide, newton, learning_rate * found)


def _search(leaves: Leaves, values: Array, slopes: Array, guesses: Array) -> Array:
    """Bracket the least loss of each leaf whose guess is above 0, and then bisect the bracket."""
    xp = namespace(values)
    direction = -xp.sign(slopes)
    short, long = xp.zeros_like(guesses), xp.full_like(guesses, xp.inf)
    trial, is_open = guesses, guesses > 0
    for _ in range(_MOST_TRIALS):
        is_lower, new_slopes = leaves.after(direction * trial, values)
        is_level = is_lower & (xp.abs(new_slopes) <= _TOLERANCE * xp.abs(slopes))
        is_short = is_level | (is_lower & (direction * new_slopes < 0))
        short = xp.where(is_open & is_short, trial, short)
        long = xp.where(is_open & ~is_short, trial, long)
        is_open &= ~is_level & (long - short > _TOLERANCE * short) & (long > _LEAST_SHARE * guesses)
        if not xp.any(is_open):
            break
        inside = xp.where(short > 0, (short + long) / 2, long / 8)
        trial = xp.where(is_open, xp.where(xp.isinf(long), 4 * short, inside), short)
    return direction * short
