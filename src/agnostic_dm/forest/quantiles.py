"""Meinshausen's quantiles: each tree spreads one unit of weight over the query's leaf."""

from typing import Any

from .._arrays import Array, detach, namespace, place_of, scatter_add
from .._arrays.elementwise import clip
from .._arrays.integer_weights import as_integer_weights
from .._arrays.segments import segment_bounds
from .._data.arrays import as_numbers
from .._model.rows import Run
from .._runtime.parameters import bad_parameter
from ..tree.fitted.predicting import leaves_in_forest
from .leaf_mates import MOST_QUERIES, LeafMates
from .model import FittedForest


def predict_quantiles(
    forest: FittedForest, X: Any, q: Any, training_data: Any, target: Any, run: Run
) -> Array:
    rows = forest.read_rows(X)
    place = forest.place
    shares = place.asarray(detach(as_numbers("q", q)), place.widest_float)
    if shares.ndim > 1 or 0 in shares.shape or not place.xp.all((shares >= 0) & (shares <= 1)):
        raise bad_parameter("q", q, "a share from 0 to 1, or a list of them")
    position = forest.output_position(target)
    X_train, y_train = training_data
    training_rows, targets = forest.read_training_data(X_train, y_train, run.n_jobs)
    leaves, training = (leaves_in_forest(forest.trees, r, run) for r in (rows, training_rows))
    listed = place.xp.reshape(shares, (-1,))
    found = _quantiles(forest, leaves, training, targets.numbers[position, :], listed)
    return place.asarray(found if shares.ndim else found[:, 0], forest.value_dtype(rows))


def _quantiles(
    forest: FittedForest, leaves: Array, training: Array, targets: Array, q: Array
) -> Array:
    """(rows, q): the least target up to which the weights add up to each share.

    `leaves` and `training` are (rows, trees), and count nodes through all the trees.
    """
    xp = namespace(leaves)
    wide = place_of(leaves).widest_float
    n_rows, n_trees = training.shape
    # From here on, the training rows are numbered by ascending target.
    by_target = xp.argsort(targets)
    targets = targets[by_target]
    mates = LeafMates(xp.take(training, by_target, axis=0), forest.trees.node_count)
    weights = xp.ones_like(by_target)
    if forest.sampling.weights is not None:
        bits = 62 - n_trees.bit_length()  # Every tree counts every row.
        weights = as_integer_weights(forest.sampling.weights, bits)[0][by_target]
    before_leaf = segment_bounds(weights[xp.astype(mates.rows, xp.int64)])[mates.bounds]
    leaf_weight = xp.astype(before_leaf[1:] - before_leaf[:-1], wide)
    row_weight = xp.astype(weights, wide)
    unit = 2.0 ** (62 - (n_trees * MOST_QUERIES).bit_length())  # A block's sum must fit int64.

    parts = []
    for n_queries, query, leaf, row in mates.meet(leaves, extra=q.shape[0]):
        order = xp.argsort(query * n_rows + row, stable=False)
        shares = xp.astype(xp.ceil(row_weight[row] / leaf_weight[leaf] * unit), xp.int64)
        n_meetings = scatter_add(query, xp.ones_like(query), n_queries)
        found = _first_to_reach(q, shares[order], n_meetings)
        parts.append(xp.reshape(targets[row[order[found]]], (n_queries, q.shape[0])))
    return xp.concat(parts)


def _first_to_reach(q: Array, weights: Array, sizes: Array) -> Array:
    """(segments * q,): where the integer weights of each segment add up to each share of it."""
    xp = namespace(q)
    running = segment_bounds(weights)
    before = running[segment_bounds(sizes)]
    totals = xp.astype(before[1:] - before[:-1], q.dtype)[:, None]
    # A share that the weights reach on paper must count as reached, despite their rounding.
    slack = xp.astype(sizes, q.dtype)[:, None] + totals * (4 * float(xp.finfo(q.dtype).eps))
    needed = clip(xp.astype(q * totals - slack, xp.int64), low=1)
    return xp.searchsorted(running[1:], xp.reshape(before[:-1][:, None] + needed, (-1,)))
