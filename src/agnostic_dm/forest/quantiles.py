"""Meinshausen's quantiles: each tree spreads one unit of weight over the query's leaf."""

from typing import Any

from .._arrays import Array, detach, place_of, scatter_add
from .._arrays.elementwise import clip
from .._arrays.integer_weights import as_integer_weights
from .._arrays.segments import segment_bounds
from .._data.arrays import as_numbers
from .._runtime.parameters import bad_parameter
from ..tree.fitted.predicting import leaves_in_forest
from .leaf_mates import MOST_QUERIES, LeafMates
from .model import FittedForest


def predict_quantiles(
    forest: FittedForest, X: Any, q: Any, training_data: Any, target: Any, n_jobs: Any
) -> Array:
    rows = forest.read_rows(X)
    place = forest.place
    shares = place.asarray(detach(as_numbers("q", q)), place.widest_float)
    if shares.ndim > 1 or 0 in shares.shape or not place.xp.all((shares >= 0) & (shares <= 1)):
        raise bad_parameter("q", q, "a share from 0 to 1, or a list of them")
    position = forest.output_position(target)
    X_train, y_train = training_data
    training_rows, targets = forest.read_training_data(X_train, y_train, n_jobs)
    leaves, training = (leaves_in_forest(forest.trees, r, n_jobs) for r in (rows, training_rows))
    listed = place.xp.reshape(shares, (-1,))
    found = _quantiles(forest, leaves, training, targets.numbers[position, :], listed)
    return place.asarray(found if shares.ndim else found[:, 0], forest.value_dtype(rows))


def _quantiles(
    forest: FittedForest, leaves: Array, training: Array, targets: Array, q: Array
) -> Array:
    """(rows, q): the least target up to which the weights add up to each share.

    `leaves` and `training` are (rows, trees), and count nodes through all the trees.
    """
    place = place_of(leaves)
    n_rows, n_trees = training.shape
    xp, wide = place.xp, place.widest_float
    by_target = xp.argsort(targets)
    targets = targets[by_target]
    mates = LeafMates.of(xp.take(training, by_target, axis=0), forest.trees.node_count)
    integer_weights = xp.ones_like(by_target)
    if (weights := forest.sampling.weights) is not None:
        integer_weights = as_integer_weights(weights, 62 - n_trees.bit_length())[0][by_target]
    at_bounds = segment_bounds(integer_weights[xp.astype(mates.rows, xp.int64)])[mates.bounds]
    of_leaf, of_row = (
        xp.astype(v, wide) for v in (at_bounds[1:] - at_bounds[:-1], integer_weights)
    )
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
