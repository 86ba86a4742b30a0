"""Weights as whole numbers, whose sums do not depend on the order of addition."""

from .place import Array, namespace
from .powers import power_of_two_floor


def as_tickets(weights: Array, bits: int = 62) -> tuple[Array, Array]:
    """Integers in proportion to the weights, with a sum under 2**bits, and what one is worth."""
    xp = namespace(weights)
    heaviest = power_of_two_floor(xp.max(weights, keepdims=True))
    stretch = 2.0 ** (bits - 1 - weights.shape[0].bit_length())
    return xp.astype(xp.ceil(weights / heaviest * stretch), xp.int64), heaviest / stretch
