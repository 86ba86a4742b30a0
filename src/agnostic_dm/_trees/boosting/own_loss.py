"""A loss that the caller wrote in torch, and the search for each leaf's step under it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

from scipy.optimize import brentq

from ..._arrays import Array, copy_of, namespace, place_of, scatter_add
from ..._arrays.selection import gather
from ..._arrays.torch_quirks import couples_rows, derivatives_by_column
from ..._model.averages import group_sums, mean, typical_size
from ..._model.losses import (
    Derivatives,
    Loss,
    ScoredRows,
    by_column,
    fading_widths,
    nodes_by_output,
)

_MOST_TRIALS = 60
# A search ends once it knows the step to this share, or the slope is down to this share.
_TOLERANCE = 0.01
# A leaf whose rows sit on a kink has no step to find. Its search ends at this share of its guess.
_LEAST_SHARE = 1e-9
_MOST_DOUBLINGS = 600
_MOST_HALVINGS = 60
# Several outputs' baselines are found in turn, until a sweep gains under this share of the loss.
_MOST_SWEEPS = 20
_LEAST_GAIN = 1e-9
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
        """Return the targets as (columns, rows). The positions of classes stay integers."""
        xp = namespace(y)
        return by_column(y) if self.link == "identity" else xp.astype(y, xp.int64)[None, :]

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        place = place_of(y)
        zeros = place.zeros((self.n_outputs, y.shape[1]), place.widest_float)
        return self.baseline_beside(ScoredRows(y, weights, zeros))

    def baseline_beside(self, rows: ScoredRows) -> tuple[float, ...]:
        y, weights, offsets = rows
        baseline = [0.0] * self.n_outputs
        if not all(map(_is_finite, self._evaluate(offsets, y, 1))):  # It may need raw > 0, say.
            baseline = [mean(namespace(y).astype(y[0, :], offsets.dtype), weights)] * self.n_outputs
        start = rows.shifted(baseline)
        self._refuse_coupling(start)
        for output in range(self.n_outputs):
            self._checked(start.raw, y, output)
        before = start.mean_loss(self)
        for _ in range(_MOST_SWEEPS if self.n_outputs > 1 else 1):
            for output in range(self.n_outputs):
                baseline[output] = self._best_constant(rows, baseline, output)
            after = rows.shifted(baseline).mean_loss(self)
            if before - after <= _LEAST_GAIN * abs(after):
                break
            before = after
        return tuple(baseline)

    def _refuse_coupling(self, rows: ScoredRows) -> None:
        if couples_rows(self.function, rows.raw.T, _as_given(rows.targets)):
            raise ValueError(
                "loss(raw, y) couples the rows: one row's loss depends on the raw scores of "
                "others, and boosting would fit it badly. Write a loss of each row alone. For "
                'survival times, that may be a Weibull likelihood, or loss="poisson" on the events '
                "with the logarithm of the time as the offset."
            )

    def starting_at(self, rows: ScoredRows) -> Self:
        self._refuse_coupling(rows)  # A warm start skips the check in `baseline_beside`.
        values = self.values(rows.raw, rows.targets)
        floor = 2 * min(0.0, float(namespace(values).min(values)))
        return replace(self, floor=floor, fading_widths=fading_widths(values - floor, rows.weights))

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        """Return what the tree is grown on. It decides only the splits, not the leaves' steps."""
        by_output = [self._derivatives_of(raw, y, output) for output in range(self.n_outputs)]
        return Derivatives(*map(namespace(raw).stack, zip(*by_output, strict=True)))

    def _derivatives_of(self, raw: Array, y: Array, output: int) -> Derivatives:
        xp = namespace(raw)
        values, gradients, hessians = self._checked(raw, y, output)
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
        return Derivatives(hessians, -gradients)

    def values(self, raw: Array, y: Array) -> Array:
        return self._evaluate(raw, y, 0)[0]

    def checked_values(self, raw: Array, y: Array) -> Array:
        _require_finite("value", values := self.values(raw, y), raw)
        return values

    def leaf_steps(self, rows: ScoredRows, leaves: Array, newton_steps: Array) -> Array:
        """Find each output's steps while the others stay where they are."""
        nodes, size = nodes_by_output(leaves, newton_steps.shape[0])
        steps = [
            find_steps(
                Leaves(
                    partial(self._after, rows, output), of_rows, size, rows.weights, self.penalty
                ),
                self.learning_rate,
            )
            for output, of_rows in enumerate(nodes)
        ]
        return namespace(newton_steps).concat(steps)

    def safe_steps(self, rows: ScoredRows, leaves: Array, steps: Array) -> Array:
        """Halve the steps until they do not raise the loss, as constraints or a high rate may."""
        before = rows.mean_loss(self)
        for _ in range(_MOST_HALVINGS):
            if rows._replace(raw=rows.raw + gather(steps, leaves)).mean_loss(self) <= before:
                return steps
            steps = steps / 2
        return 0 * steps

    def _checked(self, raw: Array, y: Array, output: int) -> list[Array]:
        """The rows' losses, and one output's gradients and hessians, which must all be finite."""
        found = self._evaluate(raw, y, 2, output)
        for name, values in zip(("value", "gradient", "hessian"), found, strict=True):
            _require_finite(name, values, raw[output:, :])
        return found

    def _evaluate(self, raw: Array, y: Array, order: int, output: int = 0) -> list[Array]:
        return derivatives_by_column(self.function, raw.T, _as_given(y), order, output)

    def _after(self, rows: ScoredRows, output: int, steps: Array, order: int) -> list[Array]:
        """Evaluate the loss once one output's raw scores have taken some steps."""
        raw = copy_of(rows.raw)
        raw[output, :] += steps
        return self._evaluate(raw, rows.targets, order, output)

    def _best_constant(self, rows: ScoredRows, baseline: list[float], output: int) -> float:
        """Return the best baseline of one output, beside the others'."""
        shift = self._best_shift(rows.shifted(baseline), output)
        if shift is None:
            raise ValueError(
                "loss(raw, y) has no least value: it falls without end as a constant raw moves. "
                "Check its sign, and that y is not all of one kind."
            )

        def loss_at(constant: float) -> float:
            constants = [*baseline[:output], constant, *baseline[output + 1 :]]
            return rows.shifted(constants).mean_loss(self)

        # The least loss may lie on a kink at a target, which the search only comes near.
        xp = namespace(rows.raw)
        best, targets = baseline[output] + shift, xp.astype(rows.targets[0, :], rows.raw.dtype)
        return min(float(targets[int(xp.argmin(xp.abs(targets - best)))]), best, key=loss_at)

    def _best_shift(self, rows: ScoredRows, output: int) -> float | None:
        """The shift of an output at which the loss stops falling, or None if it never does."""

        def slope(shift: float) -> float:
            values, gradients = self._after(rows, output, shift, 1)
            return mean(gradients, rows.weights) if _is_finite(values + gradients) else math.nan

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
    """The mean loss of (rows, outputs) raw scores. It is infinite outside the loss's domain."""
    (values,) = derivatives_by_column(function, raw, _as_given(by_column(y)), 0, 0)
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


def _as_given(y: Array) -> Array:
    """The function sees the targets as the caller gave them: a vector, or a row for each row."""
    return y[0, :] if y.shape[0] == 1 else y.T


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
