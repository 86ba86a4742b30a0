"""Newton steps whose residual and gradient have twice the working precision.

The rounded factor only steers. Each step shrinks the error by about eps times the condition
number, so the steps end at the exact solution for the caller's numbers.
"""

import math
from typing import NamedTuple

from ..._arrays import Array, exact_matmul, namespace
from ..._arrays.elementwise import clip, sign, unit_of
from ..._engines.contract.linear_problems import Fit, Origin, Problems, Settings
from ..._engines.contract.linear_rows import fold_rows, given_rows, widened

# Numbers of twice the precision of their dtype, from sums and products that lose nothing.


class Twofold(NamedTuple):
    """The number is `high + low`, with `low` within the rounding error of `high`."""

    high: Array
    low: Array

    def scaled(self, power_of_two: Array | float) -> "Twofold":
        return Twofold(self.high * power_of_two, self.low * power_of_two)


def significant_bits(array: Array) -> int:
    return 1 - round(math.log2(namespace(array).finfo(array.dtype).eps))


def two_sum(a: Array, b: Array) -> Twofold:
    """Knuth's sum: the rounded result and its exact error."""
    total = a + b
    from_b = total - a
    return Twofold(total, (a - (total - from_b)) + (b - from_b))


def add(a: Twofold, b: Twofold) -> Twofold:
    total, error = two_sum(a.high, b.high)
    return two_sum(total, error + (a.low + b.low))


def multiply(a: Twofold, b: Array) -> Twofold:
    """Dekker's product: the halves of two numbers multiply without rounding."""

    def halves(values: Array) -> tuple[Array, Array]:
        spread = values * (2.0 ** -(-significant_bits(values) // 2) + 1)
        upper = spread - (spread - values)
        return upper, values - upper

    product = a.high * b
    (a1, a2), (b1, b2) = halves(a.high), halves(b)
    return Twofold(product, (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2 + a.low * b)


class Sliced(NamedTuple):
    """Matrices cut, as Ozaki does, into slices of so few bits that their products are exact.

    That leaves nearly all the work to the library's matrix product.
    """

    slices: list[Array]  # the i-th is a multiple of 2**(-bits * (i + 1)), up to 2**(-bits * i)
    rests: list[Array]  # what the first i + 1 slices leave
    scales: Array  # (m, 1, columns) powers of two: the matrix is `scales * (slices + last rest)`
    bits: int

    @classmethod
    def of(cls, matrices: Twofold, longest_sum: int) -> "Sliced":
        precision = significant_bits(matrices.high)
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

    def times(self, right: Twofold, longest_sum: int, *, transpose: bool = False) -> Twofold:
        """The product with `right`, leaving out this matrix's scales."""
        xp = namespace(right.high)
        other = Sliced.of(right, longest_sum)
        width = right.high.shape[2]
        *parts, rest = (part.mT if transpose else part for part in [*self.slices, self.rests[-1]])
        low = exact_matmul(rest, right.high / other.scales)
        high = xp.zeros_like(low)
        for n_exact, part in zip(range(len(parts), 0, -1), parts, strict=True):
            factors = xp.concat([*other.slices[:n_exact], other.rests[n_exact - 1]], axis=2)
            terms = exact_matmul(part, factors)
            for start in range(0, n_exact * width, width):
                high, error = two_sum(high, terms[:, :, start : start + width])
                low = low + error
            low = low + terms[:, :, n_exact * width :]
        return two_sum(high, low).scaled(other.scales)


# A step that does not halve the error is the last, so these cover all the bits that can be won.
_MOST_STEPS = 60
# A sliced block takes this many times the memory of a plain one.
_GROWTH_OF_BLOCK = 4


def refine(problems: Problems, settings: Settings, fit: Fit) -> Fit:
    """`fit` must have kept its factor. An answer that the steps cannot improve stays as it is."""
    assert fit.factor is not None
    xp = problems.place.xp
    eps = float(xp.finfo(fit.coefficients.dtype).eps)
    # Times these the gradient stays in range, whatever the units of the columns.
    scales = unit_of(fit.factor.root, axis=2)
    root = fit.factor.root / scales
    best = trial = _exactly(fit.coefficients / fit.units.targets)
    squares = fit.squares[:, None, :]
    last_error = xp.full_like(squares, math.inf)
    is_open = xp.ones_like(squares, dtype=xp.bool)
    for _ in range(_MOST_STEPS):
        gradient, found = _gradient(problems, settings, fit, trial, scales)
        step = exact_matmul(root.mT, gradient)
        error = xp.max(xp.abs(step), axis=1, keepdims=True)
        is_better = is_open & (error < last_error)
        best = _choose(is_better, trial, best)
        left_over = clip(found - xp.sum(step * step, axis=1, keepdims=True), low=0.0)
        squares = xp.where(is_better, left_over, squares)

        change = exact_matmul(root, step) * scales
        trial = add(trial, _exactly(change))
        is_settled = xp.all(xp.abs(change) <= eps * xp.abs(best.high), axis=1, keepdims=True)
        best = _choose(is_better & is_settled, trial, best)
        is_open = is_better & ~is_settled & (error < last_error / 2)
        last_error = error
        if not xp.any(is_open):
            break
    fit = fit._replace(coefficients=best.high * fit.units.targets, squares=squares[:, 0, :])
    if fit.origin is None:
        return fit
    return fit._replace(intercept=_intercept(fit.origin, best, fit.units.targets))


def _exactly(values: Array) -> Twofold:
    return Twofold(values, namespace(values).zeros_like(values))


def _choose(condition: Array, chosen: Twofold, other: Twofold) -> Twofold:
    where = namespace(condition).where
    return Twofold._make(where(condition, a, b) for a, b in zip(chosen, other, strict=True))


def _gradient(
    problems: Problems, settings: Settings, fit: Fit, x: Twofold, scales: Array
) -> tuple[Array, Array]:
    """`scales * (D.mT @ (weights * residuals) - ridge * x)`, and the weighted sum of squares.

    They and `x` are in the fit's units.
    """
    xp = problems.place.xp
    root_unit = fit.units.roots

    def of_block(rows: slice) -> tuple[Twofold, Array]:
        design, targets = _exact_rows(problems, fit.origin, rows)
        targets = targets.scaled(1 / fit.units.targets)
        longest = max(design.high.shape[1:])
        sliced = Sliced.of(design, longest)
        fitted = sliced.times(x.scaled(sliced.scales.mT), longest)
        weighted = residuals = add(targets, fitted.scaled(-1.0))
        if problems.weights is not None:
            weights = widened(problems.weights[:, rows, :]) / root_unit / root_unit
            weighted = multiply(residuals, weights)
        gradient = sliced.times(weighted, longest, transpose=True)
        gradient = gradient.scaled(sliced.scales.mT * scales)
        return gradient, xp.sum(weighted.high * residuals.high, axis=1, keepdims=True)

    gradient, squares = fold_rows(
        problems,
        settings._replace(memory_limit=settings.memory_limit // _GROWTH_OF_BLOCK),
        of_block,
        lambda a, b: (add(a[0], b[0]), a[1] + b[1]),
        most_rows=2 ** (significant_bits(scales) // 2),  # Longer sums would need thinner slices.
    )
    if settings.ridge > 0:
        penalties = (-settings.ridge / root_unit) * (scales / root_unit)
        penalties[:, : int(settings.fit_intercept), :] = 0.0
        gradient = add(gradient, multiply(x, penalties))
    return gradient.high, squares


def _exact_rows(problems: Problems, origin: Origin | None, rows: slice) -> tuple[Twofold, Twofold]:
    """The working design and targets before weighting, with the rounding errors of centring."""
    xp = problems.place.xp
    design, targets = given_rows(problems, rows)
    if origin is None:
        parts = _exactly(design), _exactly(targets)
    else:
        design = xp.concat([xp.ones_like(design[:, :, :1]), design], axis=2)
        shift = xp.concat([xp.zeros_like(design[:, :1, :1]), -origin.design], axis=2)
        parts = two_sum(design, shift), two_sum(targets, -origin.targets)
    if problems.weights is None:
        return parts
    # A row without weight must not set the scale at which the others are sliced.
    counts = xp.astype(widened(problems.weights[:, rows, :]) > 0, design.dtype)
    return parts[0].scaled(counts), parts[1].scaled(counts)


def _intercept(origin: Origin, x: Twofold, target_units: Array) -> Array:
    """The fit at zero, which may be far smaller than the terms that add up to it."""
    xp = namespace(x.high)
    zero = xp.concat([xp.ones_like(origin.design[:, :, :1]), -origin.design], axis=2)
    sliced = Sliced.of(_exactly(zero), zero.shape[2])
    height = sliced.times(x.scaled(sliced.scales.mT * xp.abs(sign(zero.mT))), zero.shape[2])
    return add(height.scaled(target_units), _exactly(origin.targets)).high[:, 0, :]
