"""The rules of growing and routing: stopping, ties, random draws, bounds and node values.

Array code calls these functions on arrays, and Numba and Triton compile the same functions for
their own values. So each rule is written once, in plain arithmetic without branches.
"""

from ..._arrays import Array, namespace
from ..._arrays.hashing import random_bits, random_share
from .tree_state import CATEGORY_BITS

# Gains that agree to about 32 bits are tied. This factor splits off the other 21.
_SPLITTER = 2.0**21 + 1


def can_split(n_rows: Array, is_pure: Array, min_samples_split: int) -> Array:
    """Return whether a node is impure and has enough rows to be split."""
    return (n_rows >= min_samples_split) & ~is_pure


def both_reach(left: Array, right: Array, least: Array) -> Array:
    """Return whether both children have at least `least` rows, or that much weight."""
    return (left >= least) & (right >= least)


def beats(score: Array, earlier_score: Array) -> Array:
    """Return whether a later candidate wins. On a tie the earlier stays, as with `argmax`.

    Features come as they were drawn, thresholds ascend, and missing values go right, then left.
    """
    return score > earlier_score


def is_heavier(left_weight: Array, weight: Array) -> Array:
    """Return whether the left child is the heavier. Missing values unseen in training go there."""
    return 2 * left_weight > weight


def goes_left(is_ordered: Array, is_below: Array, is_listed: Array, missing_left: Array) -> Array:
    """Return whether a value goes to the left child.

    A value that is present and ordered goes by the threshold. Any other goes the way of missing
    values, unless it is a category that the split lists.
    """
    return (is_ordered & is_below) | (~is_ordered & (is_listed ^ missing_left))


def category_key(owner: Array, category: Array) -> Array:
    """Pack a category and the split or node that lists it into one int64."""
    return owner << CATEGORY_BITS | category


def drawn_feature(key: Array, turn: Array, n_features: int) -> Array:
    """Return the feature of a node's draw number `turn`. It may repeat an earlier draw."""
    return ((random_bits(key, turn) >> 32) * n_features) >> 31


def drawn_threshold(key: Array, feature: Array, least: Array, greatest: Array) -> Array:
    """Draw a threshold uniformly between a feature's least and greatest value in a node.

    The hash's counters run from -3 down, so they meet neither `child_key`'s nor a feature draw's.
    """
    share = random_share(key, -3 - feature)
    return least * (1.0 - share) + greatest * share


def is_left_of_drawn(value: Array, threshold: Array, least: Array, greatest: Array) -> Array:
    """Compare with a drawn threshold so that neither side is empty, however it was rounded."""
    return ((value <= threshold) & (value < greatest)) | (value == least)


def child_key(key: Array, is_right: Array) -> Array:
    """Hash a child's key from its parent's, with the counters -1 and -2 that no draw uses."""
    return random_bits(key, ~is_right)


def keeps_order(left: Array, right: Array, lower: Array, upper: Array, direction: Array) -> Array:
    """Return whether the children's values obey their parent's bounds and a monotonic constraint.

    A feature without a constraint has the direction 0. It may split in any way, and its children's
    values are clipped afterwards.
    """
    are_within = (lower <= left) & (left <= upper) & (lower <= right) & (right <= upper)
    return (direction == 0) | (are_within & (direction * (right - left) >= 0))


def child_bounds(lower: Array, upper: Array, middle: Array, side: Array) -> tuple[Array, Array]:
    """Return the bounds on a child's value, where `middle` lies between the two children's values.

    `side` is above 0 for the child that must be higher, below 0 for the other, and 0 if the feature
    has no monotonic constraint.
    """
    return where(side > 0, middle, lower), where(side < 0, middle, upper)


def rounded_gain(gain: Array) -> Array:
    """Round the gain that orders leaves in best-first growth. On a tie the lower node wins."""
    stretched = gain * _SPLITTER
    return stretched - (stretched - gain)


def clipped(values: Array, lower: Array, upper: Array) -> Array:
    xp = namespace(values)
    return xp.minimum(xp.maximum(values, lower), upper)


def where(condition: Array, chosen: Array, other: Array) -> Array:
    """Choose elementwise. A tuned engine swaps in its own version when it compiles the rules."""
    return namespace(condition).where(condition, chosen, other)
