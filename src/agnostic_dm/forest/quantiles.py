"""Meinshausen's quantiles: each tree spreads one unit of weight over the query's leaf."""

from .._arrays import Array, place_of, scatter_add
from .._arrays.elementwise import clip
from .._arrays.segments import segment_bounds
from .._arrays.tickets import as_tickets
from .leaf_mates import MOST_QUERIES, LeafMates


def quantiles(
    leaves: Array, training: Array, targets: Array, weights: Array | None, q: Array, n_nodes: int
) -> Array:
    """(rows, q): the least target up to which the weights add up to each share.

    `leaves` and `training` are (rows, trees), and count nodes through all the trees.
    """
    place, (n_rows, n_trees) = place_of(leaves), training.shape
    xp, wide = place.xp, place.widest_float
    by_target = xp.argsort(targets)
    targets, mates = targets[by_target], LeafMates.of(xp.take(training, by_target, axis=0), n_nodes)
    tickets = xp.ones_like(by_target)
    if weights is not None:
        tickets = as_tickets(weights, 62 - n_trees.bit_length())[0][by_target]
    at_bounds = segment_bounds(tickets[xp.astype(mates.rows, xp.int64)])[mates.bounds]
    of_leaf, of_row = (xp.astype(v, wide) for v in (at_bounds[1:] - at_bounds[:-1], tickets))
    unit = 2.0 ** (62 - (n_trees * MOST_QUERIES).bit_length())

    parts = []
    for size, query, leaf, row in mates.meet(leaves, extra=q.shape[0]):
        order = xp.argsort(query * n_rows + row, stable=False)
        shares = xp.astype(xp.ceil(of_row[row] / of_leaf[leaf] * unit), xp.int64)
        running = segment_bounds(shares[order])
        counts = scatter_add(query, xp.ones_like(query), size)
        ends = running[segment_bounds(counts)]
        totals = xp.astype(ends[1:] - ends[:-1], wide)[:, None]
        # A share that the weights reach on paper must count as reached, despite their rounding.
        slack = xp.astype(counts, wide)[:, None] + totals * (4 * float(xp.finfo(wide).eps))
        needed = clip(xp.astype(q * totals - slack, xp.int64), low=1)
        found = xp.searchsorted(running[1:], xp.reshape(ends[:-1][:, None] + needed, (-1,)))
        parts.append(xp.reshape(targets[row[order[found]]], needed.shape))
    return xp.concat(parts)
