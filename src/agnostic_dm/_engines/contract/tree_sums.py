"""Statistics of nodes from their fixed-point sums.

Sums come as (channels, nodes) int64. The channels are the weights of the classes, or else the
weight followed by each target's weighted sum. A *scaled* target is (target - origin) / spread, with
the origin and the spread of its node.
"""

from ..._arrays import Array, namespace, place_of
from ..._arrays.elementwise import clip, scaled_floats
from ..._arrays.segments import ordered_sum
from .tree_state import LEAST_RELATIVE_SPREAD, UNIT, NodeSums, Rules


def as_fraction(sums: Array) -> Array:
    """Convert fixed-point sums to floats near 1."""
    return scaled_floats(sums, UNIT)


def weight_of(sums: Array, n_weight_channels: int) -> Array:
    """Add up the leading channels, which hold the weight."""
    if n_weight_channels <= 2:  # the usual case, and quicker than a reduction
        return sums[0, ...] if n_weight_channels == 1 else sums[0, ...] + sums[1, ...]
    return namespace(sums).sum(sums[:n_weight_channels, ...], axis=0)


def class_shares(sums: Array) -> Array:
    """Return each class's share of its node's weight, as (classes, nodes)."""
    shares = as_fraction(sums)
    shares /= as_fraction(namespace(sums).sum(sums, axis=0))
    return shares


def scaled_means(sums: Array) -> Array:
    """Return the (targets, nodes) weighted means of the scaled targets."""
    return as_fraction(sums[1:, :]) / as_fraction(sums[0, :])


def scaled_variances(sums: NodeSums) -> Array:
    """Return the (targets, nodes) weighted variances of the scaled targets."""
    means = scaled_means(sums.totals)
    variances = as_fraction(sums.squares) / as_fraction(sums.totals[0, :]) - means * means
    return namespace(means).where(variances > 0, variances, 0.0)


def target_means(sums: NodeSums) -> Array:
    """Return the (targets, nodes) weighted means in the targets' own units."""
    return sums.origin + scaled_means(sums.totals) * sums.spread


def mean_over_targets(squares: Array, spread: Array) -> Array:
    """Average (targets, nodes) squares of scaled targets, in the targets' own units."""
    # Some devices divide by a scalar through its reciprocal, so all of them must.
    return ordered_sum(squares * (1 / squares.shape[0]) * spread * spread)


def target_factors(spread: Array) -> Array:
    """Return the (targets, nodes) factors that put squares in the unit of the widest target."""
    relative = clip(spread / namespace(spread).max(spread, axis=0), low=LEAST_RELATIVE_SPREAD)
    return relative * relative


def is_pure(sums: NodeSums) -> Array:
    """Return whether each node has only one class, or only one value of each target."""
    xp = namespace(sums.totals)
    if sums.squares.shape[0]:
        return xp.all(sums.totals[1:, :] == 0, axis=0)
    return xp.max(sums.totals, axis=0) == xp.sum(sums.totals, axis=0)


def channel_weights(sums: NodeSums, rules: Rules) -> Array:
    """Return each channel's factor in the quadratic score, as (channels, nodes)."""
    place = place_of(sums.totals)
    xp = place.xp
    factors = place.full(sums.totals.shape, 1.0, place.widest_float)
    if sums.squares.shape[0]:
        factors[0, :] = 0.0
        if sums.squares.shape[0] > 1:
            factors[1:, :] = target_factors(sums.spread)
        return factors
    if rules.divide_by_share:
        factors /= xp.where(sums.totals > 0, class_shares(sums.totals), 1.0)
    # Where a node has two classes, they differ by the same amount: the second alone is scored.
    n_present = xp.cumulative_sum(xp.astype(sums.totals > 0, xp.int64), axis=0)
    return xp.where(n_present[-1:, :] == 2, xp.astype(n_present == 2, factors.dtype), factors)


def sort_channel(sums: NodeSums) -> Array:
    """Return for each node the channel by whose mean a feature's categories are sorted."""
    place = place_of(sums.totals)
    if sums.totals.shape[0] == 2:
        return place.full(sums.totals.shape[1], 1, place.xp.int64)
    if sums.squares.shape[0]:
        return 1 + place.xp.argmax(scaled_variances(sums) * target_factors(sums.spread), axis=0)
    return place.xp.argmax(sums.totals, axis=0)
