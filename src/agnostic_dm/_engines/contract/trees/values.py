"""The values of a split's children, the bounds on them, and boosting's score.

A value is the second channel over the weight: a target's mean, the second class's share, or a
Newton step. Like the scores, these functions serve arrays and the scalars of a kernel alike.
"""

from ...._arrays import Array, namespace

# A gain below this share of its score is rounding.
_NOISE = 1e-12
# Gains that agree to about 32 bits are tied. This factor splits off the other 21.
_SPLITTER = 2.0**21 + 1


def node_value(total: Array, weight: Array, penalty: Array) -> Array:
    return total / (weight + penalty)


def keeps_order(left: Array, right: Array, lower: Array, upper: Array, direction: Array) -> Array:
    """Whether the children's values lie within their parent's bounds, and rise or fall as due.

    A free feature may split anyhow, and its children's values are clipped afterwards.
    """
    are_within = (lower <= left) & (left <= upper) & (lower <= right) & (right <= upper)
    return (direction == 0) | (are_within & (direction * (right - left) >= 0))


def child_bounds(lower: Array, upper: Array, middle: Array, side: Array) -> tuple[Array, Array]:
    """`side` is above 0 for the child with the higher value, and 0 if the feature is free."""
    return where(side > 0, middle, lower), where(side < 0, middle, upper)


def newton_score(left: Array, right: Array, left_value: Array, right_value: Array) -> Array:
    """G² / (H + λ) for each child, unless its value was clipped. The sums are of minus G."""
    return left * left_value + right * right_value


def is_gain(gain: Array, score: Array) -> Array:
    return gain > _NOISE * abs(score)


def rounded_gain(gain: Array) -> Array:
    """By which leaves take turns in best-first growth. Of equals, the lower node goes first."""
    stretched = gain * _SPLITTER
    return stretched - (stretched - gain)


def clipped(values: Array, lower: Array, upper: Array) -> Array:
    xp = namespace(values)
    return xp.minimum(xp.maximum(values, lower), upper)


def where(condition: Array, chosen: Array, other: Array) -> Array:
    return namespace(condition).where(condition, chosen, other)
