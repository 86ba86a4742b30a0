"""The norms of all differences of two sets of rows, in one pass where a library has such a call."""

import math

import numpy as np
from scipy.spatial import distance

from .place import Array, Place, place_of


def has_fused_norms(place: Place) -> bool:
    return place.library in ("numpy", "torch")


def fused_norms(a: Array, b: Array, p: float) -> Array:
    """(members, n, m) from floats (members, n, d) and (members, m, d), added up in any order.

    With `p` of 0 it counts the coordinates that differ.
    """
    place = place_of(a)
    if place.library == "torch":
        return place.xp.cdist(a, b, p)
    if p == 0:
        shares = [distance.cdist(*pair, "hamming") for pair in zip(a, b, strict=True)]
        return np.round(np.stack(shares) * a.shape[2])
    named = {1.0: {"metric": "cityblock"}, math.inf: {"metric": "chebyshev"}}
    options = named.get(p, {"metric": "minkowski", "p": p})
    return np.stack([distance.cdist(*pair, **options) for pair in zip(a, b, strict=True)])
