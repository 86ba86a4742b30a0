"""A loss that the caller wrote in torch, and the search for each leaf's step under it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from scipy.optimize import brentq

from ..._arrays import Array, namespace, place_of, scatter_add
from ..._arrays.selection import gather
from ..._arrays.torch_quirks import elementwise_derivatives
from ..._model.averages import group_sums, mean, typical_size
from ..._model.losses import Derivatives, Loss, ScoredRows, fading_widths

_MOST_TRIALS = 60
# A search ends once it knows the step to this share, or the slope is down to this share.
_TOLERANCE = 0.01
# A leaf whose rows sit on a kink has no step to find. Its search ends at this share of its guess.
_LEAST_SHARE = 1e-9
_MOST_DOUBLINGS = 600
_MOST_HALVINGS = 60
# A row's loss counts as straight if it curves this many times less than a parabola would.
_LEAST_BEND = 16


@dataclass(frozen=True)
class OwnLoss(Loss):
    """A caller's function of raw scores and targets. Its hessian is checked wherever it is used."""

    function: Callable[[Any, Any], Any]
    learning_rate: float
    penalty: float
    # `starting_at` sets these two. The floor stands in for the loss of a perfect prediction.
    floor: float = 0.0
    fading_widths: Array = 0.0
    least_hessian = 0.0  # A leaf's step is checked, so a tiny hessian does no harm.

    def targets(self, y: Array) -> Array:
        """Return the targets as (columns, rows). There may be any number of columns."""
        return _by_column(y)

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        xp = namespace(y)
        ones = xp.ones_like(y[:1, :])
        start = 0.0
        if not all(map(_is_finite, self._evaluate(0 * ones, y, 1))):  # It may need raw > 0, say.
            start = mean(y[0, :], weights)
        self._checked(start * ones, y)
        offset = self._best_shift(start * ones, y, weights)
        if offset is None:
            raise ValueError(
                "loss(raw, y) has no least value: it falls without end as a constant raw moves. "
                "Check its sign, and that y is not all of one kind."
            )
        # The least loss may lie on a kink at a target, which the search only comes near.
        best = start + offset
        target = float(y[0, int(xp.argmin(xp.abs(y[0, :] - best)))])
        at_best, at_target = (
            ScoredRows(y, weights, at * ones).mean_loss(self) for at in (best, target)
        )
        return (target if at_target <= at_best else best,)

    def starting_at(self, rows: ScoredRows) -> Self:
        values = self.values(rows.raw, rows.targets)
        floor = 2 * min(0.0, float(namespace(values).min(values)))
        return replace(self, floor=floor, fading_widths=fading_widths(values - floor, rows.weights))

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        """Return what the tree is grown on. It decides only the splits, not the leaves' steps."""
        xp = namespace(raw)
        values, gradients, hessians = self._checked(raw, y)
        excess = xp.abs(values - self.floor)
        # A parabola with this slope and excess would have the hessian gradient² / (2 excess).
        is_straight = xp.abs(hessians) * 2 * excess <= gradients * gradients / _LEAST_BEND
        sizes = xp.abs(gradients)
        if 2 * mean(xp.where(is_straight, sizes, 0.0), None) >= mean(sizes, None):
            # It mostly acts like the absolute error, and so its slopes fade as those of `Pinball`.
            gradients = gradients * (excess / (excess + self.fading_widths))
            hessians = xp.ones_like(hessians)
        elif not xp.all(hessians > 0):
            of_parabola = gradients * gradients / (2 * (excess + self.fading_widths))
            hessians = xp.maximum(xp.abs(hessians), of_parabola)
            hessians = xp.where(hessians > 0, hessians, typical_size(hessians, None))
        return Derivatives(hessians[None, :], -gradients[None, :])

    def values(self, raw: Array, y: Array) -> Array:
        return self._evaluate(raw, y, 0)[0]

    def checked_values(self, raw: Array, y: Array) -> Array:
        _require_finite("value", values := self.values(raw, y), raw)
        return values

    def leaf_steps(self, rows: ScoredRows, leaves: Array, newton_steps: Array) -> Array:
        def evaluate(steps: Array, order: int) -> list[Array]:
            return self._evaluate(rows.raw + steps, rows.targets, order)

        of_tree = Leaves(evaluate, leaves[0, :], newton_steps.shape[0], rows.weights, self.penalty)
        return find_steps(of_tree, self.learning_rate)

    def safe_steps(self, rows: ScoredRows, leaves: Array, steps: Array) -> Array:
        """Halve the steps until they do not raise the loss, as constraints or a high rate may."""
        before = rows.mean_loss(self)
        for _ in range(_MOST_HALVINGS):
            if rows._replace(raw=rows.raw + gather(steps, leaves)).mean_loss(self) <= before:
                return steps
            steps = steps / 2
        return 0 * steps

    def _checked(self, raw: Array, y: Array) -> list[Array]:
        """The rows' losses, gradients and hessians, which must all be finite."""
        found = self._evaluate(raw, y, 2)
        for name, values in zip(("value", "gradient", "hessian"), found, strict=True):
            _require_finite(name, values, raw)
        return found

    def _evaluate(self, raw: Array, y: Array, order: int) -> list[Array]:
        return _evaluate(self.function, raw[0, :], y, order)

    def _best_shift(self, raw: Array, y: Array, weights: Array | None) -> float | None:
        """The shift of all raw scores at which the loss stops falling, or None if it never does."""

        def slope(shift: float) -> float:
            values, gradients = self._evaluate(raw + shift, y, 1)
            return mean(gradients, weights) if _is_finite(values + gradients) else math.nan

        near, first = 0.0, slope(0.0)
        stride = -math.copysign(1.0, first)
        for _ in range(_MOST_DOUBLINGS if first else 0):
            further = slope(near + stride)
            if math.isnan(further):
                stride /= 2
            elif further * math.copysign(1.0, first) > 0:
                near, stride = near + stride, 2 * stride
            else:
                options = {"xtol": 1e-300, "rtol": 1e-15, "maxiter": 200, "disp": False}
                return float(brentq(slope, near, near + stride, **options))
        return None if first else 0.0


def mean_own_loss(
    function: Callable[[Any, Any], Any], raw: Array, y: Array, weights: Array | None
) -> float:
    """The mean loss of (rows,) raw scores. It is infinite if a row is outside the domain."""
    (values,) = _evaluate(function, raw, _by_column(y), 0)
    return mean(values, weights) if _is_finite(values) else math.inf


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


def _by_column(y: Array) -> Array:
    place = place_of(y)
    return place.xp.reshape(place.asarray(y, place.widest_float), (y.shape[0], -1)).T


def _evaluate(function: Callable[[Any, Any], Any], raw: Array, y: Array, order: int) -> list[Array]:
    """The function sees the targets as the caller gave them: a vector, or a row for each row."""
    return elementwise_derivatives(function, raw, y[0, :] if y.shape[0] == 1 else y.T, order)


def _is_finite(values: Array) -> bool:
    return bool(namespace(values).all(namespace(values).isfinite(values)))


def _require_finite(name: str, values: Array, raw: Array) -> None:
    xp = namespace(values)
    if not _is_finite(values):
        (rows,) = xp.nonzero(~xp.isfinite(values))
        raise ValueError(
            f"The {name} of loss(raw, y) is NaN or infinite in {rows.shape[0]} of "
            f"{values.shape[0]} rows, such as one with raw = {float(raw[0, int(rows[0])]):.6g}. "
            "Make it finite for every raw and y: apply a link such as exp or softplus inside it."
        )
