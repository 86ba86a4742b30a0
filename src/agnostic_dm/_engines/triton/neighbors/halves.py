"""float32 vectors as pairs of float16 ones, which tensor cores multiply without rounding.

A vector is its length times `high + low`. Three products of halves then give a dot product with
nearly the digits of float32, and dividing by the length keeps any vector in the range of float16.
"""

from typing import NamedTuple

from ...._arrays import Array, place_of
from ..launcher import dense

# Features are padded with zeros to a multiple of this, and multiplied so many at a time.
FEATURE_STEP = 32
# Shorter vectors count as this long: their squares may have underflowed.
_LEAST_LENGTH = 2.0**-50


class Halves(NamedTuple):
    parts: Array  # (members, n, 2, padded features), float16: high and low
    lengths: Array  # (members, n), float32
    n_features: int


def split(vectors: Array) -> Halves:
    place = place_of(vectors)
    n_features = vectors.shape[2]
    xp = place.xp
    lengths = xp.clip(xp.sqrt(xp.sum(vectors * vectors, axis=2)), min=_LEAST_LENGTH)
    units = vectors / lengths[:, :, None]
    high = xp.astype(units, xp.float16)
    parts = place.zeros((*lengths.shape, 2, n_features + -n_features % FEATURE_STEP), xp.float16)
    parts[:, :, 0, :n_features] = high
    parts[:, :, 1, :n_features] = xp.astype(units - xp.astype(high, xp.float32), xp.float16)
    return Halves(parts, dense(lengths), n_features)


def product_error(n_features: int) -> float:
    """The most by which the kernel's product of two vectors errs, as a share of their lengths'.

    In units of 2**-24: tensor cores truncate each of the 3d terms, and for every four or more of
    them the sum before and after, which costs 9d. Dividing by the lengths and multiplying back
    costs 4, rounding the low halves 8 + sqrt(d), and leaving out their product 4.
    """
    return (10 * n_features + 32) * 2.0**-24
