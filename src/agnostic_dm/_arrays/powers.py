"""Exact powers of two: the standard has no `frexp`, and `log2` and `pow` may be an ulp off."""

import numpy as np

from .place import Array, place_of

_POWERS = {
    bits: np.ldexp(1.0, np.arange(-top + 1, top + 1)) for bits, top in [(32, 127), (64, 1023)]
}


def power_of_two_floor(values: Array) -> Array:
    """The greatest power of two <= each float, but no less than the smallest normal number."""
    place = place_of(values)
    xp = place.xp
    powers = place.asarray(_POWERS[xp.finfo(values.dtype).bits], values.dtype)
    return powers[xp.searchsorted(powers[1:], values, side="right")]
