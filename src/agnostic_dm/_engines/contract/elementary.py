"""`exp` and `log` in plain arithmetic, accurate to a few units in the last place.

Each array library's own functions differ in the last bit, and boosting would carry that difference
from round to round. These give the same bits everywhere.
"""

import math

from ..._arrays import Array
from ..._arrays.elementwise import clip, exponent_of, power_of_two
from .tree_scores import rounded

_LOG2_E = 1 / math.log(2)
_SQRT_2 = math.sqrt(2)
# ln 2 in two parts. The first is short, so that its product with an exponent is exact.
_LN2_HEAD, _LN2_TAIL = 0.693145751953125, 1.4286068203094173e-06
_MOST_EXPONENT = 708.0
# Taylor's series of exp(r) and of atanh(s) / s, the highest term first.
_EXP_TERMS = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH_TERMS = tuple(1 / n for n in range(19, 0, -2))


def series(x: Array, terms: tuple[float, ...]) -> Array:
    """Sum a power series without its constant term, by Horner's rule."""
    total = x * terms[0]
    for term in terms[1:-1]:
        total = (total + term) * x
    return total


def exp(x: Array) -> Array:
    """Return e**x. The argument is clipped, so that the result is never infinite or 0."""
    x = clip(x, -_MOST_EXPONENT, _MOST_EXPONENT)
    exponent = rounded(x * _LOG2_E)
    rest = (x - exponent * _LN2_HEAD) - exponent * _LN2_TAIL
    return (series(rest, _EXP_TERMS) + 1.0) * power_of_two(exponent)


def log(x: Array) -> Array:
    """Return the natural logarithm of positive numbers that are not subnormal."""
    exponent = exponent_of(x * _SQRT_2)
    mantissa = x * power_of_two(-exponent)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    total = series(s * s, _ATANH_TERMS)
    return exponent * _LN2_HEAD + (exponent * _LN2_TAIL + 2.0 * (s + s * total))
