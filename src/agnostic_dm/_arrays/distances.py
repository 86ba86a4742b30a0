"""The norms of all differences of two sets of rows, in one pass where a library has such a call."""

import math

import numpy as np
from scipy.spatial import distance

from .._runtime.threads import spans
from .place import Array, Place, place_of

# The libraries read all of the second set again for each row of the first.
_VALUES_IN_CACHE = 2**16


def has_fused_norms(place: Place) -> bool:
    return place.library in ("numpy", "torch")


def fused_norms(a: Array, b: Array, p: float) -> Array:
    """(members, n, m) from floats (members, n, d) and (members, m, d), added up in any order.

    With `p` of 0 it counts the coordinates that differ.
    """
    place = place_of(a)
    step = max(1, _VALUES_IN_CACHE // (b.shape[0] * b.shape[2])) if place.is_host else b.shape[1]
    parts = [_norms(a, b[:, span, :], p) for span in spans(b.shape[1], step)]
    return place.xp.concat(parts, axis=2) if len(parts) > 1 else parts[0]


def _norms(a: Array, b: Array, p: float) -> Array:
    place = place_of(a)
    if place.library == "torch":
        return place.xp.cdist(a, b, p)
    if p == 0:
        shares = [distance.cdist(*pair, "hamming") for pair in zip(a, b, strict=True)]
        return np.round(np.stack(shares) * a.shape[2])
    named = {1.0: {"metric": "cityblock"}, math.inf: {"metric": "chebyshev"}}
    options = named.get(p, {"metric": "minkowski", "p": p})
    return np.stack([distance.cdist(*pair, **options) for pair in zip(a, b, strict=True)])
