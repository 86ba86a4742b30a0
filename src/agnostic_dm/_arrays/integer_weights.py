"""Weights as whole numbers, whose sums do not depend on the order of addition."""

from .place import Array, namespace
from .powers import unit_of


def as_integer_weights(weights: Array, bits: int = 62) -> tuple[Array, Array]:
    """Integers in proportion to the weights, with a sum under 2**bits, and what one is worth."""
    xp = namespace(weights)
    heaviest = unit_of(weights)
    stretch = 2.0 ** (bits - 1 - weights.shape[0].bit_length())
    return xp.astype(xp.ceil(weights / heaviest * stretch), xp.int64), heaviest / stretch
