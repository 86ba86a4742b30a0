"""A guess at each query's k-th key, from a sample of the rows.

A heap of k takes in about k log(rows / k) rows before it settles; under a ceiling, about 2 k. A
ceiling that turns out too low leaves its query in doubt, so no result depends on the guess.
"""

import math

from .._arrays import Array, Place, namespace
from .._arrays.hashing import one_from_each_stretch

_ROWS_FOR_A_SAMPLED_ONE = 16
_LEAST_K = 128
_LEAST_ROWS_FOR_A_NEIGHBOUR = 16
# In standard deviations of the number of sampled neighbours: about one query in 10**8 is in doubt.
_MARGIN = 6


def guessing_pays(k: int, n_rows: int) -> bool:
    return k >= _LEAST_K and n_rows >= _LEAST_ROWS_FOR_A_NEIGHBOUR * k


def sampled_rows(place: Place, n_rows: int) -> Array:
    return one_from_each_stretch(place, n_rows, n_rows // _ROWS_FOR_A_SAMPLED_ONE)


def rank_in_sample(k: int) -> int:
    """Of a row that is almost surely farther than the k-th of all."""
    expected = k / _ROWS_FOR_A_SAMPLED_ONE
    return math.ceil(expected + _MARGIN * math.sqrt(expected) + _MARGIN)


def just_above(keys: Array) -> Array:
    """So that rows which tie with the sampled one are under the ceiling."""
    xp = namespace(keys)
    return xp.nextafter(keys, xp.full_like(keys, xp.inf))
