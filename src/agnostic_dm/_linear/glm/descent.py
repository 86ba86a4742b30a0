"""Minimise the objective by Newton's method or, where hessians are dear, by L-BFGS.

Both are one loop. L-BFGS starts its estimate of the inverse hessian from a `Curvature`, and finds
that anew at ever longer intervals. Where the whole hessian costs little, the interval is 0.

The *decrement* is the gradient times the step: twice what a full step is expected to gain.
"""

import math
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from ..._arrays import HOST, Array, namespace, place_of
from ..._arrays.sparse import SparseTable
from ..._runtime.threads import serial_blas
from .curvature import DIAGONAL, WHOLE, Curvature, absolute_sums
from .families import BINOMIAL, TWEEDIE, Family
from .tables import Block, Predictor, Table

CONVERGED, SEPARATED, UNFINISHED = "converged", "separated", "unfinished"
_REMEMBERED_STEPS = 10
_MOST_PASSES_FOR_NEWTON = 2  # that a hessian may cost, to be found at every step
_FIRST_INTERVAL = 4
_MOST_SHORTENINGS = 60
# A fit that seems to have converged goes on if one coefficient promises this many times the gain
# that it may leave.
_PLATEAU_FROM = 1e4
_MOST_ESCAPES = 4


class Stopping(NamedTuple):
    tol: float
    max_iter: int


class Start(NamedTuple):
    """What a first pass over the rows finds."""

    predictor: Predictor
    coefficients: Array  # of the best constant, if there are no offsets
    weight: float  # the sum of the weights
    least: float  # the loss of perfect predictions, which a deviance leaves out


class Solution(NamedTuple):
    coefficients: Array  # (outputs, 1 + terms)
    n_iter: int
    status: str  # CONVERGED, SEPARATED or UNFINISHED
    objective: float


class _Point(NamedTuple):
    coefficients: Array
    objective: float
    gradient: Array


class _Step(NamedTuple):
    """What L-BFGS remembers of a step."""

    moved: Array  # the change of the coefficients
    change: Array  # the change of the gradient
    curvature: float  # their product


def find_start(table: Table, family: Family, fit_intercept: bool) -> Start:
    """Choose the point on which the terms are centred, and the first coefficients."""
    place = table.place
    xp = place.xp
    predictor = Predictor(family, fit_intercept)
    with np.errstate(all="ignore"):
        weight, least, y_sums, offset_sums, above, below = table.sum(_target_sums, predictor)
        best = xp.log(above / below)
    coefficients = place.zeros((family.n_outputs, 1 + table.n_terms), place.widest_float)
    needs_positive_means = family.name == TWEEDIE and (family.link == "log" or family.power != 0)
    if needs_positive_means and not float(y_sums[0]) > 0:
        raise ValueError(
            "The mean of y must be above 0 in this model. If y is all 0, its rate has no finite "
            "logarithm: pool these rows with others. If it is negative, use LinearRegression."
        )
    by_class = [weight - y_sums[0], y_sums[0]] if family.name == BINOMIAL else xp.unstack(y_sums)
    for position in [
        i for i, total in enumerate(by_class) if family.name != TWEEDIE and total <= 0
    ]:
        raise ValueError(
            f"Of the sorted labels, class {position} has no rows with weight. Drop it."
        )
    if not fit_intercept and needs_positive_means and family.link == "identity":
        raise ValueError('link="identity" needs an intercept, unless power=0. Fit one.')
    if fit_intercept:
        means = (y_sums / weight)[:, None]
        coefficients[:, 0] = family.raw_scores_of(means)[:, 0] - offset_sums / weight
        if family.link == "log" and xp.all(xp.isfinite(best)):
            coefficients[:, 0] = best
    if fit_intercept and table.values_per_row == table.n_terms:
        low, high = table.fold(_extremes, _wider)
        # A column is far from 0 if it lies further from it than it is wide.
        is_far = xp.minimum(xp.abs(low), xp.abs(high)) > high - low
        if xp.any(is_far):
            predictor = predictor._replace(point=xp.where(is_far, low, 0.0))
    return Start(predictor, coefficients, float(weight), float(least))


def _target_sums(block: Block, predictor: Predictor) -> tuple[Array, ...]:
    place = place_of(block.y)
    xp, wide = place.xp, place.widest_float
    y = xp.astype(predictor.targets(block), wide)
    weights = xp.ones_like(y[0, :]) if block.weights is None else block.weights
    least = xp.sum(predictor.family.loss.least_values(y) * weights)
    offset = xp.zeros_like(y) if block.offset is None else block.offset.T
    sums = xp.sum(y * weights, axis=1), xp.sum(offset * weights, axis=1)
    return xp.sum(weights), least, *sums, *predictor.family.constant_sums(y, offset, weights)


def _extremes(block: Block) -> tuple[Array, Array]:
    place = place_of(block.y)
    xp, design = place.xp, block.design
    if isinstance(design, SparseTable):  # Centring would fill it, so no column counts as far.
        return (place.zeros(design.shape[1], place.widest_float),) * 2
    if design.dtype != xp.float32:
        design = xp.astype(design, place.widest_float, copy=False)
    low, high = xp.min(design, axis=0), xp.max(design, axis=0)
    return xp.astype(low, place.widest_float), xp.astype(high, place.widest_float)


def _wider(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    xp = namespace(first[0])
    return xp.minimum(first[0], second[0]), xp.maximum(first[1], second[1])


def loss_and_descent(
    block: Block, predictor: Predictor, coefficients: Array
) -> tuple[Array, Array]:
    """Return a block's weighted loss, and minus its (outputs, 1 + terms) gradient."""
    terms, raw, y, weights = predictor.score(block, coefficients)
    values, descents = predictor.family.loss.values_and_descents(raw, y)
    if block.weights is not None:
        values, descents = values * weights, descents * weights
    return namespace(values).sum(values), predictor.column_sums(descents, terms)


def descend(table: Table, start: Start, ridge: float, stopping: Stopping) -> Solution:
    """Minimise the objective, from the coefficients of `start`.

    The fit has converged once the decrement is `tol**2` of the objective. While each step still
    gains digits, as Newton's do, it goes on to `tol**4`.
    """
    # After a product between two passes, BLAS's idle threads would spin against those of the pass.
    with np.errstate(all="ignore"), serial_blas() if table.place == HOST else nullcontext():
        return _descend(table, start, ridge, stopping)


def _descend(table: Table, start: Start, ridge: float, stopping: Stopping) -> Solution:
    place, predictor = table.place, start.predictor
    xp = place.xp
    curvature = Curvature.choose(table, predictor.family.n_outputs)
    is_whole = curvature.kind == WHOLE or (
        predictor.family.n_outputs == 1 and curvature.kind != DIAGONAL
    )
    is_newton = is_whole and curvature.cost <= _MOST_PASSES_FOR_NEWTON
    predictor = predictor._replace(in_float32=predictor.in_float32 and not is_newton)
    eps = float(xp.finfo(xp.float32 if predictor.in_float32 else place.widest_float).eps)
    penalties = place.full(1 + table.n_terms, ridge, place.widest_float)
    penalties[0] = 0.0

    def evaluate(coefficients: Array) -> _Point:
        loss, descent = table.sum(loss_and_descent, predictor, coefficients)
        pull = penalties * coefficients
        objective = float(loss + _dot(pull, coefficients) / 2) - start.least
        return _Point(coefficients, objective, pull - descent)

    point = evaluate(start.coefficients)
    # An objective can fall to 0, so its tolerance needs a floor.
    floor = stopping.tol * abs(point.objective) + eps * abs(start.least)
    history: deque[_Step] = deque(maxlen=_REMEMBERED_STEPS)
    interval = 0.0 if is_newton else max(_FIRST_INTERVAL, curvature.cost)
    due, last_decrement, status, n_iter = 0.0, math.inf, UNFINISHED, 0
    n_escapes = 0
    while status == UNFINISHED and n_iter < stopping.max_iter:
        if n_iter >= due:
            invert = curvature.invert(table, predictor, point.coefficients, penalties)
            due, interval = n_iter + interval, 2 * interval
            if is_whole:
                history.clear()
        step = _two_loops(point.gradient, history, invert)
        decrement, size = float(_dot(point.gradient, step)), abs(point.objective) + floor
        if not math.isfinite(decrement + size):
            raise ValueError(
                "The fit overflows the range of floating point. Rescale X, y or the offset."
            )
        n_iter += 1
        is_close, is_slow = decrement <= stopping.tol**2 * size, decrement > last_decrement / 4
        if is_close and (is_slow or decrement <= stopping.tol**4 * size):
            # Newton's method is slow, above the rounding errors, only towards an infinite optimum.
            runs_off = is_newton and is_slow and decrement > 256 * eps * size
            is_separated = not ridge and (runs_off or point.objective < floor)
            status = SEPARATED if is_separated and predictor.family.name != TWEEDIE else CONVERGED
            if n_escapes < _MOST_ESCAPES and xp.any(
                escape := _step_off_plateau(
                    table, predictor, point, penalties, _PLATEAU_FROM * stopping.tol**2 * size
                )
            ):
                step, decrement = escape, float(_dot(point.gradient, escape))
                status, due, interval = UNFINISHED, 0.0, min(interval, _FIRST_INTERVAL)
                curvature, n_escapes = curvature._replace(damping=0.0), n_escapes + 1
        noise = 256 * eps * (size + abs(start.least))
        if (found := _line_search(evaluate, point, step, decrement, noise)) is None:
            status = CONVERGED if is_close and status == UNFINISHED else status
            break
        moved, change = found.coefficients - point.coefficients, found.gradient - point.gradient
        if not due:  # A plateau says nothing of the curvature beyond it.
            history.clear()
        elif not is_newton and (product := float(_dot(moved, change))) > 0:
            history.append(_Step(moved, change, product))
        point, last_decrement = found, decrement
    return Solution(point.coefficients, n_iter, status, point.objective)


def _step_off_plateau(
    table: Table, predictor: Predictor, point: _Point, penalties: Array, least_gain: float
) -> Array:
    """Return a step in the coefficients that an outlier holds back. It is 0 if there are none.

    A value such as 999999999 fills its term's curvature even after its row is fitted, so steps are
    tiny though the gradient is not. Sums of absolute values give a curvature that is free of this.
    """
    xp = table.place.xp
    sizes, counts = table.sum(absolute_sums, predictor, point.coefficients)
    curvatures = sizes * sizes / xp.where(counts > 0, counts, 1.0) + penalties
    step = point.gradient / xp.where(curvatures > 0, curvatures, xp.inf)
    is_held = xp.any(step * point.gradient > least_gain, axis=0, keepdims=True)
    step = xp.where(is_held, step, 0.0)
    return step - xp.mean(step, axis=0, keepdims=True) if predictor.family.n_outputs > 1 else step


def _dot(first: Array, second: Array) -> Array:
    return namespace(first).sum(first * second)


def _two_loops(gradient: Array, history: deque[_Step], invert: Callable[[Array], Array]) -> Array:
    """Multiply the gradient by L-BFGS's estimate of the inverse hessian."""
    factors = []
    for moved, change, curvature in reversed(history):
        factors.append(_dot(moved, gradient) / curvature)
        gradient = gradient - factors[-1] * change
    step = invert(gradient)
    if history:
        _, change, curvature = history[-1]
        step = step * (curvature / _dot(change, invert(change)))
    for (moved, change, curvature), factor in zip(history, reversed(factors), strict=True):
        step = step + (factor - _dot(change, step) / curvature) * moved
    return step


def _line_search(
    evaluate: Callable[[Array], _Point], point: _Point, step: Array, decrement: float, noise: float
) -> _Point | None:
    """Shorten the step until it lowers the objective enough. Return None if none does.

    Near the optimum a gain is less than the objective's `noise`, and the slope there decides.
    """
    share = 1.0
    for _ in range(_MOST_SHORTENINGS):
        found = evaluate(point.coefficients - share * step)
        gain = point.objective - found.objective
        if gain >= 1e-4 * share * decrement:
            return found
        if gain >= -noise and float(_dot(found.gradient, step)) >= -0.8 * decrement:
            return found
        if decrement <= noise * 1e-6:
            break
        share /= 3
    return None
