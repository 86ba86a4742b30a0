"""Predicting from the neighbours' labels or targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Array, call_back, copy_of, detach, namespace, place_of, scatter_add
from ..._arrays.elementwise import power_of_two_floor, unit_of
from ..._arrays.sparse import dense
from ..._data.arrays import as_numbers
from ..._data.targets import decode_labels
from ..._engines.contract import elementary
from ..._linear.lstsq import lstsq
from ..search.parameters import NeighborParameters
from .queries import ask, check_n_neighbors
from .reference_set import Neighborhoods, Question, ReferenceSet

# A direction in which the neighbours spread less than this share gets no slope: it would multiply
# their noise by the inverse.
_MIN_SPREAD = 0.01


def predict(
    answer: Any, model: ReferenceSet, X: Any, k: Any, parameters: NeighborParameters
) -> Array:
    """Predict each row of `X` from its `k` nearest training rows.

    `answer` is `class_shares_of`, `winning_labels` or `estimates`.
    """
    parameters.check_weighting()
    k = check_n_neighbors(model, X, k)
    question = Question(k, needs_targets=True, needs_rows=parameters.degree > 0)
    answer_bytes = 8 * model.n_targets * (model.n_classes if answer is class_shares_of else 1)
    if answer is winning_labels and isinstance(model.classes, np.ndarray):
        answer_bytes = model.n_targets * model.classes.itemsize  # Text may be long.
    return ask(
        model, X, question, _Prediction(answer, model.classes, parameters), answer_bytes, parameters
    )


def class_shares_of(classes: Array, parameters: NeighborParameters, found: Neighborhoods) -> Array:
    """Return each class's share of the vote: (queries, classes), or (queries, columns, classes)."""
    place = place_of(found.indices)
    xp = place.xp
    n_queries, k = found.indices.shape
    n_classes = classes.shape[0]
    # Votes are integers, so that the order of addition cannot break a tie.
    votes = xp.astype(_neighbor_weights(parameters, found) * 2.0 ** (62 - k.bit_length()), xp.int64)
    labels = xp.reshape(found.data.targets, (n_queries, k, -1))
    n_ballots = n_queries * labels.shape[2]
    cells = labels + xp.reshape(place.arange(n_ballots), (n_queries, 1, -1)) * n_classes
    flat_votes = xp.reshape(xp.broadcast_to(votes[:, :, None], cells.shape), (-1,))
    totals = scatter_add(xp.reshape(cells, (-1,)), flat_votes, n_ballots * n_classes)
    shares = xp.astype(xp.reshape(totals, (n_queries, -1)), place.widest_float)
    shares /= xp.astype(xp.sum(votes, axis=1, keepdims=True), place.widest_float)
    shares = xp.reshape(shares, (n_queries, *found.data.targets.shape[2:], n_classes))
    return xp.astype(shares, found.dtype, copy=False)


def winning_labels(classes: Array, parameters: NeighborParameters, found: Neighborhoods) -> Array:
    """Return the label with the largest share: (queries,), or (queries, columns)."""
    shares = class_shares_of(classes, parameters, found)
    winners = namespace(shares).argmax(shares, axis=-1)
    labels = decode_labels(classes, namespace(winners).reshape(winners, (-1,)))
    return namespace(labels).reshape(labels, tuple(winners.shape))


def estimates(_classes: None, parameters: NeighborParameters, found: Neighborhoods) -> Array:
    """Return the predicted targets in the caller's dtype: (queries,), or (queries, targets)."""
    xp = namespace(found.indices)
    targets = found.data.targets
    wide = wide_estimates(parameters, found)
    narrowed = xp.astype(wide, xp.result_type(found.dtype, targets.dtype), copy=False)
    return narrowed if targets.ndim == 3 else narrowed[:, 0]


def wide_estimates(parameters: NeighborParameters, found: Neighborhoods) -> Array:
    """Return the weighted mean or the plane's value (queries, targets), in the widest float."""
    place = place_of(found.indices)
    xp = place.xp
    wide = place.widest_float
    weights = _neighbor_weights(parameters, found)
    targets = xp.reshape(place.asarray(found.data.targets, wide), (*weights.shape, -1))
    # Sums and slopes are taken in units of the data's own size, where none can overflow.
    if parameters.degree == 0:
        terms = weights[:, :, None] * targets
        unit = unit_of(terms, axis=1)
        return xp.sum(terms / unit, axis=1) / xp.sum(weights, axis=1)[:, None] * unit[:, 0, :]
    targets = xp.where(weights[:, :, None] > 0, targets, 0.0)
    unit = unit_of(targets, axis=1)
    offsets = _offsets(
        place.asarray(dense(found.queries), wide), place.asarray(found.data.rows, wide)
    )
    return _plane_at_queries(offsets, targets / unit, weights) * unit[:, 0, :]


@dataclass(frozen=True)
class _Prediction:
    """An answer with its arguments. Unlike a closure's, Dask can move them to a task's GPU."""

    answer: Any
    classes: Array | None
    parameters: NeighborParameters

    def __call__(self, found: Neighborhoods) -> Array:
        return self.answer(self.classes, self.parameters, found)


def _offsets(queries: Array, rows: Array) -> Array:
    """Return the offsets (queries, k, d) of the neighbours, in a unit near the largest offset."""
    xp = namespace(rows)
    queries = queries[:, None, :]
    largest = xp.max(xp.abs(queries), axis=2, keepdims=True)
    factor = xp.where(largest > 1, 0.5, xp.ones_like(largest))  # Halves have finite differences.
    offsets = rows * factor - queries * factor
    # The columns share a unit, since the slopes of least norm depend on their ratios. Only one so
    # narrow that its slope could overflow gets its own.
    # Unlike `unit_of`, this gives a column of zeros the least unit, so it is never the largest.
    units = power_of_two_floor(xp.max(xp.abs(offsets), axis=1, keepdims=True))
    shared = xp.max(units, axis=2, keepdims=True)
    widest_ratio = 2.0 ** (200 if xp.finfo(rows.dtype).bits == 64 else 30)
    with np.errstate(over="ignore"):
        return offsets / xp.minimum(shared, units * widest_ratio)


def _plane_at_queries(offsets: Array, targets: Array, weights: Array) -> Array:
    """Fit a weighted plane to each query's neighbours, and return its value (queries, targets).

    The `offsets` (queries, k, d) put the query at the origin, so that value is the intercept.
    """
    xp = namespace(offsets)
    shares = (weights / xp.sum(weights, axis=1, keepdims=True))[:, :, None]
    mean = xp.sum(shares * offsets, axis=1, keepdims=True)
    spread = xp.sum(shares * xp.abs(offsets - mean), axis=1, keepdims=True)
    # `rcond` does not see the columns' units, so compare each one's spread with its mean offset.
    offsets = xp.where(spread > _MIN_SPREAD * xp.abs(mean), offsets, 0.0)
    fit = lstsq(offsets, targets, weights=weights, fit_intercept=True, rcond=_MIN_SPREAD)
    return fit.intercept


def _neighbor_weights(parameters: NeighborParameters, found: Neighborhoods) -> Array:
    """Return the weights (queries, k), with 1 for each query's heaviest neighbour.

    Under "distance", neighbours at distance 0 take all the weight.
    """
    xp = namespace(found.keys)
    rule = parameters.weights
    if rule == "softmax":  # For inner products the nearest is the largest.
        distances = found.distances(found.keys.dtype)
        nearest = distances[:, :1]
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = xp.where(distances == nearest, 0.0, xp.abs(distances - nearest))
            weights = elementary.exp(
                -gaps / place_of(gaps).full(1, parameters.temperature, gaps.dtype)
            )
    elif rule == "distance":
        distances = found.metric.relative_distances(found.keys)
        nearest = distances[:, :1]
        is_nearest = distances == nearest
        weights = xp.where(is_nearest, 1.0, nearest / xp.where(is_nearest, 1.0, distances))
    elif callable(rule) and not found.is_made_up:
        # The function may write to its argument, and some metrics' distances are the keys.
        weights = _weights_from_function(rule, copy_of(found.distances(found.keys.dtype)))
        weights = weights / unit_of(weights, axis=1)
    else:
        weights = xp.ones_like(found.keys)
    if found.data.weights is not None:
        weights = weights * found.data.weights
    return weights / xp.max(weights, axis=1, keepdims=True)


def _weights_from_function(function: Callable[[Array], Any], distances: Array) -> Array:
    """Call the user's weight function and check its result. Infinite weights alone count."""
    place = place_of(distances)
    xp = place.xp
    returned = detach(as_numbers("The result of weights", call_back(function, distances)))
    weights = place.asarray(returned, distances.dtype)
    if weights.shape != distances.shape or not xp.all(weights >= 0):
        raise ValueError(
            f"weights must return a number of at least 0 for each of the {tuple(distances.shape)} "
            f"distances; got shape {tuple(weights.shape)}, with {float(xp.min(weights))} the least."
        )
    if not xp.all(xp.any(weights > 0, axis=1)):
        raise ValueError("weights gave 0 to all the neighbours of a query. Widen its kernel.")
    is_infinite = xp.isinf(weights)
    only_those = xp.astype(is_infinite, weights.dtype)
    return xp.where(xp.any(is_infinite, axis=1, keepdims=True), only_those, weights)
