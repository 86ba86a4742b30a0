"""What 1 is worth in a round's `Gradients`. Units are powers of two, so dividing is exact."""

import math

from .state import count_bits

_LEAST_EXPONENT = -1022
# Any sum of a tree's amounts is exact as a float64.
_BITS = 52


def _unit(bound: float, bits: int) -> float:
    """Such that `bound` is under 2**bits units."""
    return math.ldexp(1.0, max(math.frexp(bound)[1] - bits, _LEAST_EXPONENT))


def gradient_unit(largest: float, n_rows: int) -> float:
    return _unit(largest, _BITS - count_bits(n_rows))


def coarse_hessian_unit(largest: float, n_rows: int) -> float:
    """In which the hessians can be added up, to learn their sum."""
    return gradient_unit(largest, n_rows)


def hessian_unit(coarse_unit: float, largest_sum: int, n_rows: int) -> float:
    """By the sum, so that a few large hessians cost the others no digits.

    One bit is spare, since each row's is rounded, and up to at least 1.
    """
    return _unit(largest_sum * coarse_unit, min(_BITS, 62 - count_bits(n_rows)))
