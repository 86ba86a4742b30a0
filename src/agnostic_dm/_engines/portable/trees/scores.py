"""The score of candidate splits. Tuned engines repeat this arithmetic operation for operation."""

from ...._arrays import Array, namespace, place_of
from ...trees.state import ENTROPY_STEPS, UNIT, Search


def as_fraction(sums: Array) -> Array:
    place = place_of(sums)
    return place.xp.astype(sums, place.widest_float) * UNIT


def weight_of(search: Search, sums: Array) -> Array:
    return namespace(sums).sum(sums[: search.rules.n_weight_channels, ...], axis=0)


def x_log_x(values: Array) -> Array:
    xp = namespace(values)
    return values * xp.log2(xp.where(values > 0, values, 1.0))


def score_candidates(search: Search, nodes: Array, left: Array) -> Array:
    """-inf where a child would be too small.

    `left` is (channels, candidates), with a last channel that counts rows if a minimum is set.
    """
    xp, rules = namespace(left), search.rules
    totals = xp.take(search.tally.totals, nodes, axis=1)
    left_amount, amount = weight_of(search, left), weight_of(search, totals)
    left_weight, right_weight = as_fraction(left_amount), as_fraction(amount - left_amount)
    lighter = xp.minimum(left_weight, right_weight)
    allowed = (lighter > 0) & (lighter >= search.min_weight[nodes])
    if rules.min_rows > 1:
        sizes = search.frontier.bounds[1:] - search.frontier.bounds[:-1]
        allowed &= xp.minimum(left[-1, :], sizes[nodes] - left[-1, :]) >= rules.min_rows

    sides = (
        (channel, as_fraction(left[channel, :]), as_fraction(totals[channel, :] - left[channel, :]))
        for channel in range(totals.shape[0])
    )
    if rules.use_entropy:
        # The children's entropy, weighted by their shares of the node.
        weight = as_fraction(amount)
        entropy = x_log_x(left_weight / weight) + x_log_x(right_weight / weight)
        for _, on_left, on_right in sides:
            entropy = entropy - (x_log_x(on_left / weight) + x_log_x(on_right / weight))
        return xp.where(allowed, -xp.round(entropy * ENTROPY_STEPS), -xp.inf)

    # The squared difference of the children's means, times the product of their weights. With one
    # division at the end, splits that tie on paper tie here.
    squares = xp.zeros_like(left_weight)
    for channel, on_left, on_right in sides:
        difference = on_left * right_weight - on_right * left_weight
        squares = squares + search.emphasis[channel, :][nodes] * (difference * difference)
    return xp.where(allowed, squares / xp.where(allowed, left_weight * right_weight, 1.0), -xp.inf)
