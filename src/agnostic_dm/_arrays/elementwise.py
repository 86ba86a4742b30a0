"""On CuPy the standard's forms of these assign through a mask, and so wait for the device."""

import sys

from .place import Array, place_of


def clip(values: Array, low: float | None = None, high: float | None = None) -> Array:
    place = place_of(values)
    return values.clip(low, high) if place.library == "cupy" else place.xp.clip(values, low, high)


def sign(values: Array) -> Array:
    place = place_of(values)
    return (sys.modules["cupy"] if place.library == "cupy" else place.xp).sign(values)
