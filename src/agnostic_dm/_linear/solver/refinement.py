"""Refine a solution by Newton steps whose residuals and gradients have twice the precision.

The rounded factor only sets the direction of a step. Each step shrinks the error by about eps times
the condition number, so the steps end at the exact solution for the caller's numbers.

No wider dtype is needed. The second half of this file builds double-word arithmetic from sums and
products that lose nothing. Shapes count m problems, k targets and q unknowns.
"""

import math
from typing import NamedTuple

from ..._arrays import Array, exact_matmul, namespace
from ..._arrays.elementwise import clip, sign, unit_of
from ..._engines.contract.linear_problems import Fit, Origin, Problems, Settings
from ..._engines.contract.linear_rows import fold_rows, given_rows, widened

# A step that does not halve the error is the last, so this many steps cover every bit of a float.
_MOST_STEPS = 60
_MARGIN = 2.0**24  # on the estimate of how far a step shrinks the error
# A sliced block takes this many times the memory of a plain one.
_GROWTH_OF_BLOCK = 4


class _DoubleWord(NamedTuple):
    """The number `high + low`, where `low` is within the rounding error of `high`."""

    high: Array
    low: Array

    def scaled(self, power_of_two: Array | float) -> "_DoubleWord":
        return _DoubleWord(self.high * power_of_two, self.low * power_of_two)


def refine(problems: Problems, settings: Settings, fit: Fit) -> Fit:
    """Refine a fit that kept its factor. A solution that no step improves stays as it is."""
    assert fit.factor is not None
    xp = problems.place.xp
    eps = float(xp.finfo(fit.coefficients.dtype).eps)
    # Multiplied by these, the gradient stays in range whatever the units of the columns.
    scales = unit_of(fit.factor.root, axis=2)
    root = fit.factor.root / scales
    best = trial = _double_word(fit.coefficients / fit.units.targets)
    shrinkage = _MARGIN * eps * root.shape[1] * fit.condition[:, None, None] ** 2
    squares = fit.squares[:, None, :]
    last_error = xp.full_like(squares, math.inf)
    is_improving = xp.ones_like(squares, dtype=xp.bool)
    for _ in range(_MOST_STEPS):
        gradient, trial_squares = _gradient(problems, settings, fit, trial, scales)
        step = exact_matmul(root.mT, gradient)
        error = xp.max(xp.abs(step), axis=1, keepdims=True)
        is_better = is_improving & (error < last_error)
        best = _choose(is_better, trial, best)
        gain = xp.sum(step * step, axis=1, keepdims=True)
        after_step = clip(trial_squares - gain, low=0.0)
        squares = xp.where(is_better, after_step, squares)

        change = exact_matmul(root, step) * scales
        trial = _add(trial, _double_word(change))
        # No further pass is needed to show that what a step leaves is far below the last digit.
        left = xp.where(gain <= eps * trial_squares, shrinkage * error * scales, math.inf)
        left = xp.minimum(xp.abs(change), left)
        has_converged = xp.all(left <= eps * xp.abs(best.high), axis=1, keepdims=True)
        best = _choose(is_better & has_converged, trial, best)
        is_improving = is_better & ~has_converged & (error < last_error / 2)
        last_error = error
        if not xp.any(is_improving):
            break
    fit = fit._replace(coefficients=best.high * fit.units.targets, squares=squares[:, 0, :])
    if fit.origin is None:
        return fit
    return fit._replace(intercept=_intercept(fit.origin, best, fit.units.targets))


def _gradient(
    problems: Problems, settings: Settings, fit: Fit, x: _DoubleWord, scales: Array
) -> tuple[Array, Array]:
    """Return the scaled (m, q, k) gradient at `x`, and the (m, 1, k) residual sums of squares.

    The gradient is `scales * (design.mT @ (weights * residuals) - ridge * x)`. Both results and `x`
    are in the fit's units.
    """
    xp = problems.place.xp
    root_unit = fit.units.roots

    def block_gradient(rows: slice) -> tuple[_DoubleWord, Array]:
        design, targets = _exact_rows(problems, fit.origin, rows)
        targets = targets.scaled(1 / fit.units.targets)
        longest = max(design.high.shape[1:])
        sliced = _SlicedMatrices.of(design, longest)
        fitted = sliced.times(x.scaled(sliced.scales.mT), longest)
        weighted = residuals = _add(targets, fitted.scaled(-1.0))
        if problems.weights is not None:
            weights = widened(problems.weights[:, rows, :]) / root_unit / root_unit
            weighted = _multiply(residuals, weights)
        gradient = sliced.times(weighted, longest, transpose=True)
        gradient = gradient.scaled(sliced.scales.mT * scales)
        return gradient, xp.sum(weighted.high * residuals.high, axis=1, keepdims=True)

    gradient, squares = fold_rows(
        problems,
        settings._replace(memory_limit=settings.memory_limit // _GROWTH_OF_BLOCK),
        block_gradient,
        lambda a, b: (_add(a[0], b[0]), a[1] + b[1]),
        most_rows=2 ** (_significant_bits(scales) // 2),  # Longer sums would need thinner slices.
    )
    if settings.ridge > 0:
        penalties = (-settings.ridge / root_unit) * (scales / root_unit)
        penalties[:, : int(settings.fit_intercept), :] = 0.0
        gradient = _add(gradient, _multiply(x, penalties))
    return gradient.high, squares


def _exact_rows(
    problems: Problems, origin: Origin | None, rows: slice
) -> tuple[_DoubleWord, _DoubleWord]:
    """Return a block of the centred design and targets, with the rounding errors of centring."""
    xp = problems.place.xp
    design, targets = given_rows(problems, rows)
    if origin is None:
        parts = _double_word(design), _double_word(targets)
    else:
        design = xp.concat([xp.ones_like(design[:, :, :1]), design], axis=2)
        shift = xp.concat([xp.zeros_like(design[:, :1, :1]), -origin.design], axis=2)
        parts = _two_sum(design, shift), _two_sum(targets, -origin.targets)
    if problems.weights is None:
        return parts
    # A row without weight must not set the scale at which the others are sliced.
    has_weight = xp.astype(widened(problems.weights[:, rows, :]) > 0, design.dtype)
    return parts[0].scaled(has_weight), parts[1].scaled(has_weight)


def _intercept(origin: Origin, x: _DoubleWord, target_units: Array) -> Array:
    """Return the (m, k) intercepts, which may be far smaller than the terms that sum to them."""
    xp = namespace(x.high)
    zero_row = xp.concat([xp.ones_like(origin.design[:, :, :1]), -origin.design], axis=2)
    sliced = _SlicedMatrices.of(_double_word(zero_row), zero_row.shape[2])
    scales = sliced.scales.mT * xp.abs(sign(zero_row.mT))
    product = sliced.times(x.scaled(scales), zero_row.shape[2])
    return _add(product.scaled(target_units), _double_word(origin.targets)).high[:, 0, :]


def _double_word(values: Array) -> _DoubleWord:
    return _DoubleWord(values, namespace(values).zeros_like(values))


def _choose(condition: Array, chosen: _DoubleWord, other: _DoubleWord) -> _DoubleWord:
    """Return `chosen` where `condition` holds, and `other` elsewhere."""
    where = namespace(condition).where
    return _DoubleWord._make(where(condition, a, b) for a, b in zip(chosen, other, strict=True))


def _significant_bits(array: Array) -> int:
    """Return the bits in the significand of the array's dtype: 53 for float64."""
    return 1 - round(math.log2(namespace(array).finfo(array.dtype).eps))


def _two_sum(a: Array, b: Array) -> _DoubleWord:
    """Return the rounded sum and its exact error, by Knuth's method."""
    total = a + b
    from_b = total - a
    return _DoubleWord(total, (a - (total - from_b)) + (b - from_b))


def _add(a: _DoubleWord, b: _DoubleWord) -> _DoubleWord:
    total, error = _two_sum(a.high, b.high)
    return _two_sum(total, error + (a.low + b.low))


def _multiply(a: _DoubleWord, b: Array) -> _DoubleWord:
    """Multiply by Dekker's method: the halves of two floats have products that are exact."""

    def halves(values: Array) -> tuple[Array, Array]:
        spread = values * (2.0 ** -(-_significant_bits(values) // 2) + 1)
        upper = spread - (spread - values)
        return upper, values - upper

    product = a.high * b
    (a1, a2), (b1, b2) = halves(a.high), halves(b)
    return _DoubleWord(product, (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2 + a.low * b)


class _SlicedMatrices(NamedTuple):
    """Matrices cut into slices of so few bits that their products are exact (Ozaki's scheme).

    That leaves nearly all the work to the array library's matrix product.
    """

    slices: list[Array]  # the i-th is a multiple of 2**(-bits * (i + 1)), up to 2**(-bits * i)
    rests: list[Array]  # what the first i + 1 slices leave
    scales: Array  # (m, 1, columns) powers of two: the matrix is `scales * (slices + last rest)`
    bits: int

    @classmethod
    def of(cls, matrices: _DoubleWord, longest_sum: int) -> "_SlicedMatrices":
        """Cut `matrices` so that a sum of up to `longest_sum` products of slices is exact."""
        precision = _significant_bits(matrices.high)
        bits = max(1, (precision - (longest_sum - 1).bit_length()) // 2)
        scales = 2 * unit_of(matrices.high, axis=1)
        rest, low = matrices.high / scales, matrices.low / scales
        slices, rests = [], []
        for taken in range(bits, precision + bits, bits):
            shift = 1.5 * 2.0 ** (precision - 1 - taken)  # Adding it rounds off the lower bits.
            slices.append((rest + shift) - shift)
            rest = rest - slices[-1]
            rests.append(rest + low)
        return cls(slices, rests, scales, bits)

    def times(
        self, right: _DoubleWord, longest_sum: int, *, transpose: bool = False
    ) -> _DoubleWord:
        """Multiply by `right`. This matrix's `scales` are left for the caller to apply."""
        xp = namespace(right.high)
        other = _SlicedMatrices.of(right, longest_sum)
        width = right.high.shape[2]
        *parts, rest = (part.mT if transpose else part for part in [*self.slices, self.rests[-1]])
        low = exact_matmul(rest, right.high / other.scales)
        high = xp.zeros_like(low)
        for n_exact, part in zip(range(len(parts), 0, -1), parts, strict=True):
            factors = xp.concat([*other.slices[:n_exact], other.rests[n_exact - 1]], axis=2)
            terms = exact_matmul(part, factors)
            for start in range(0, n_exact * width, width):
                high, error = _two_sum(high, terms[:, :, start : start + width])
                low = low + error
            low = low + terms[:, :, n_exact * width :]
        return _two_sum(high, low).scaled(other.scales)
