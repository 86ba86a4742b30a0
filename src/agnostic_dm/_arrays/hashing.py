"""Random numbers as a hash of a key and a counter, so that every library draws the same ones."""

from .elementwise import scaled_floats
from .place import Array, Place, place_of, to_numpy

# The multipliers of the SplitMix64 generator, as signed integers: torch lacks uint64 arithmetic.
_STEP = 0x9E3779B97F4A7C15 - 2**64
_FIRST = 0xBF58476D1CE4E5B9 - 2**64
_SECOND = 0x94D049BB133111EB - 2**64


def random_bits(key: Array, counter: Array) -> Array:
    """63 random bits for each int64 key and counter. Kernels compile this same function."""
    bits = key ^ (counter * _STEP)
    # The masks make the shifts logical; the products wrap around.
    bits = (bits ^ ((bits >> 30) & 0x3FFFFFFFF)) * _FIRST
    bits = (bits ^ ((bits >> 27) & 0x1FFFFFFFFF)) * _SECOND
    return (bits ^ ((bits >> 31) & 0x1FFFFFFFF)) & 0x7FFFFFFFFFFFFFFF


def random_share(key: Array, counter: Array) -> Array:
    """Uniform in [0, 1)."""
    return scaled_floats(random_bits(key, counter) >> 10, 2.0**-53)


def one_from_each_stretch(place: Place, length: int, count: int) -> Array:
    """`count` ascending positions, one at random from each of as many equal stretches."""
    stretch = place.arange(count + 1)
    starts = stretch * length // count
    return starts[:-1] + random_bits(place.arange(1), stretch[1:]) % (starts[1:] - starts[:-1])


def float_bits(values: Array) -> Array:
    """Each float32 or float64 as the int64 that its bits spell."""
    place = place_of(values)
    xp = place.xp
    if place.library not in ("numpy", "torch", "cupy"):  # The standard cannot reinterpret bits.
        return place.asarray(float_bits(to_numpy(values)))
    whole = xp.int64 if values.dtype == xp.float64 else xp.int32
    return xp.astype(values.view(whole), xp.int64, copy=False)
