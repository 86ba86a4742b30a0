"""The rules of growing and routing, for arrays and for the scalars of a kernel alike."""

from ..._arrays import Array, namespace
from ..._arrays.hashing import random_bits, random_share
from .tree_state import CATEGORY_BITS


def can_split(n_rows: Array, is_pure: Array, min_samples_split: int) -> Array:
    return (n_rows >= min_samples_split) & ~is_pure


def both_reach(left: Array, right: Array, least: Array) -> Array:
    """Whether each child has enough rows, or enough weight."""
    return (left >= least) & (right >= least)


def beats(score: Array, earlier_score: Array) -> Array:
    """The tie rule: the earlier candidate stays. `argmax` does the same for many at once.

    Features come as they were drawn, thresholds ascend, and missing values go right, then left.
    """
    return score > earlier_score


def is_heavier(left_weight: Array, weight: Array) -> Array:
    """Whether missing values go left, in a node that had none."""
    return 2 * left_weight > weight


def goes_left(is_ordered: Array, is_below: Array, is_listed: Array, missing_left: Array) -> Array:
    """A value that is present and ordered goes by the threshold.

    Any other goes the way of missing values, unless it is a category that the split lists.
    """
    return (is_ordered & is_below) | (~is_ordered & (is_listed ^ missing_left))


def category_key(owner: Array, category: Array) -> Array:
    """How a split, or a node, lists one of its categories."""
    return owner << CATEGORY_BITS | category


def drawn_feature(key: Array, turn: Array, n_features: int) -> Array:
    """A node's draw number `turn`, from 0 up. It may repeat an earlier one."""
    return ((random_bits(key, turn) >> 32) * n_features) >> 31


def drawn_threshold(key: Array, feature: Array, least: Array, greatest: Array) -> Array:
    """Uniform between a feature's values in a node. Its counters lie below those of `child_key`."""
    share = random_share(key, -3 - feature)
    return least * (1.0 - share) + greatest * share


def is_left_of_drawn(value: Array, threshold: Array, least: Array, greatest: Array) -> Array:
    """However the threshold was rounded, neither side is empty."""
    return ((value <= threshold) & (value < greatest)) | (value == least)


def child_key(key: Array, is_right: Array) -> Array:
    """With the counters -1 and -2, which no draw of a feature takes."""
    return random_bits(key, ~is_right)


# The values of a split's children, the bounds on them, and boosting's score.
#
# A value is the second channel over the weight: a target's mean, the second class's share, or a
# Newton step. Like the scores, these functions serve arrays and the scalars of a kernel alike.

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
