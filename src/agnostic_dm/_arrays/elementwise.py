"""Elementwise calls whose standard forms take several passes, or on CuPy wait for the device."""

import sys

from .place import Array, place_of


def clip(values: Array, low: float | None = None, high: float | None = None) -> Array:
    place = place_of(values)
    if place.library in ("numpy", "torch", "cupy"):
        return values.clip(low, high)
    return place.xp.clip(values, low, high)


def sign(values: Array) -> Array:
    place = place_of(values)
    return (sys.modules["cupy"] if place.library == "cupy" else place.xp).sign(values)


def scaled_floats(integers: Array, factor: float) -> Array:
    """`integers * factor` in the widest float, in one pass where the library mixes the two."""
    place = place_of(integers)
    if place.library in ("numpy", "cupy"):
        return integers * factor
    if place.library == "torch":  # Beside a Python float it would choose float32.
        return integers * place.full((), factor, place.widest_float)
    return place.xp.astype(integers, place.widest_float) * factor
