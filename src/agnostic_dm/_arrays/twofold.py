"""Numbers of twice the precision of their dtype, from sums and products that lose nothing."""

import math
from typing import NamedTuple

from .linalg import power_of_two_below
from .place import Array, namespace
from .torch_modes import exact_matmul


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
        xp = namespace(matrices.high)
        precision = significant_bits(matrices.high)
        bits = max(1, (precision - (longest_sum - 1).bit_length()) // 2)
        scales = 2 * power_of_two_below(xp.max(xp.abs(matrices.high), axis=1, keepdims=True))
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
