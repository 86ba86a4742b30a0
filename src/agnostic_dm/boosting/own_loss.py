"""A loss that the caller wrote in torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scipy.optimize import brentq

from .._arrays import Array, namespace, place_of
from .._arrays.autograd import elementwise_derivatives
from .averages import mean
from .losses import Derivatives, Loss

_MOST_DOUBLINGS = 600
_MOST_HALVINGS = 60
_STEP_TOLERANCE = 0.01


@dataclass(frozen=True)
class OwnLoss(Loss):
    function: Callable[[Any, Any], Any]
    learning_rate: float

    def targets(self, y: Array) -> Array:
        """Any number of columns. The function sees them as the caller gave them."""
        place = place_of(y)
        return place.xp.reshape(place.asarray(y, place.widest_float), (y.shape[0], -1)).T

    def baseline(self, y: Array, weights: Array | None) -> tuple[float, ...]:
        xp = namespace(y)
        ones = xp.ones_like(y[:1, :])
        start = 0.0
        if not all(map(_is_finite, self._evaluate(0 * ones, y, 1))):  # It may need raw > 0, say.
            start = mean(y[0, :], weights)
        self.derivatives(start * ones, y)
        offset = self._least_along(start * ones, ones, y, weights, tolerance=1e-15)
        if offset is None:
            raise ValueError(
                "loss(raw, y) has no least value: it falls without end as a constant raw moves. "
                "Check its sign, and that y is not all of one kind."
            )
        return (start + offset,)

    def derivatives(self, raw: Array, y: Array) -> Derivatives:
        """A row without curvature above 0 gets the mean of the others', or 1."""
        xp = namespace(raw)
        found = self._evaluate(raw, y, 2)
        for name, values in zip(("value", "gradient", "hessian"), found, strict=True):
            _require_finite(name, values, raw)
        _, gradients, hessians = found
        if not xp.all(is_curved := hessians > 0):
            usual = mean(hessians[is_curved], None) if xp.any(is_curved) else 1.0
            hessians = xp.where(is_curved, hessians, usual)
        return Derivatives(hessians[None, :], -gradients[None, :])

    def values(self, raw: Array, y: Array) -> Array:
        (values,) = self._evaluate(raw, y, 0)
        _require_finite("value", values, raw)
        return values

    def step_size(self, raw: Array, y: Array, weights: Array | None, step: Array) -> float:
        """Made-up curvature says nothing of a step's length, so that is searched for.

        Any step is halved until it does not raise the loss.
        """
        values, _, hessians = self._evaluate(raw, y, 2)
        size = 1.0
        if not namespace(raw).all(hessians > 0):
            best = self._least_along(raw, step, y, weights, _STEP_TOLERANCE)
            size = size if best is None else max(best, 0.0) * self.learning_rate
        before = mean(values, weights)
        for _ in range(_MOST_HALVINGS):
            (values,) = self._evaluate(raw + size * step, y, 0)
            if _is_finite(values) and mean(values, weights) <= before:
                return size
            size /= 2
        return 0.0

    def _evaluate(self, raw: Array, y: Array, order: int) -> list[Array]:
        given = y[0, :] if y.shape[0] == 1 else y.T
        return elementwise_derivatives(self.function, raw[0, :], given, order)

    def _least_along(
        self, raw: Array, direction: Array, y: Array, weights: Array | None, tolerance: float
    ) -> float | None:
        """The multiple of `direction` at which the loss stops falling; None if it never does."""

        def slope(multiple: float) -> float:
            values, gradients = self._evaluate(raw + multiple * direction, y, 1)
            slopes = gradients * direction[0, :]
            return mean(slopes, weights) if _is_finite(values + slopes) else math.nan

        near, first = 0.0, slope(0.0)
        stride = -math.copysign(1.0, first)
        for _ in range(_MOST_DOUBLINGS if first else 0):
            further = slope(near + stride)
            if math.isnan(further):
                stride /= 2
            elif further * math.copysign(1.0, first) > 0:
                near, stride = near + stride, 2 * stride
            else:
                options = {"xtol": 1e-300, "rtol": tolerance, "maxiter": 200, "disp": False}
                return float(brentq(slope, near, near + stride, **options))
        return None if first else 0.0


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
