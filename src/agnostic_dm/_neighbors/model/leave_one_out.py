"""Choosing k by leave-one-out. The list for the largest k holds those for all the others."""

from typing import Any

import numpy as np

from ..._arrays import Array, is_array, to_numpy
from ..._arrays.elementwise import unit_of
from ..._arrays.selection import gather
from ..._model.rows import row_blocks
from ..._runtime.parameters import bad_parameter, is_integer
from ..._runtime.progress import progress
from ..search.functions import check_neighbor_count
from ..search.parameters import NeighborParameters
from .predicting import class_shares_of, wide_estimates
from .queries import Searcher
from .reference_set import Found, LeaveOneOutCurve, Question, ReferenceSet

_DEFAULT_CANDIDATES = 30
# Scores this close differ only by the order of addition.
_TIE = 1e-12


def choose_k(model: ReferenceSet, given: NeighborParameters) -> ReferenceSet:
    """The model with its curve. Of candidates that tie, the largest is chosen."""
    place = model.place
    candidates = _candidates(given.n_neighbors, model.n_searched - 1)
    check_neighbor_count("n_neighbors", candidates[-1], model.n_searched, without_self=True)
    unit = None if model.n_classes else _unit_of_targets(model)
    merits = _mean_merits(model, given, candidates, unit)
    best = candidates[np.flatnonzero(merits >= merits.max() - _TIE * abs(merits.max()))[-1]]
    if unit is not None:  # The choice stands even if the squares are beyond the range of floats.
        with np.errstate(over="ignore", under="ignore"):
            merits = merits * to_numpy(unit) * to_numpy(unit)
    assessment = "accuracy" if model.n_classes else "squared_error"
    scores = place.asarray(abs(merits))
    curve = LeaveOneOutCurve(place.asarray(candidates), scores, assessment, best)
    return model.with_curve(curve)


def _candidates(given: Any, n_others: int) -> list[int]:
    if given is None:
        return list(range(1, max(1, min(_DEFAULT_CANDIDATES, n_others)) + 1))
    counts = to_numpy(given).tolist() if is_array(given) else given
    counts = list(counts) if np.iterable(counts) else []
    if not counts or not all(is_integer(k) and k > 0 for k in counts):
        raise bad_parameter("n_neighbors", given, "None or a list of integers of at least 1")
    return sorted(set(map(int, counts)))


def _unit_of_targets(model: ReferenceSet) -> Array:
    """(1,): in it, squared errors neither overflow nor underflow."""
    place = model.place
    targets = model.targets if model.searched is None else gather(model.targets, model.searched)
    return unit_of(
        place.asarray(place.xp.abs(place.xp.reshape(targets, (-1,))), place.widest_float)
    )


def _mean_merits(
    model: ReferenceSet, given: NeighborParameters, candidates: list[int], unit: Array | None
) -> np.ndarray:
    """For each candidate, over the rows that have weight. Blocks are summed as they come."""
    place = model.place
    xp = place.xp
    question = Question(candidates[-1], needs_targets=True, needs_rows=given.degree > 0)
    searcher = Searcher(model, model.n_searched, given.n_jobs)
    cost = searcher.cost(question, 8 * model.n_features)
    counted = place.arange(model.n_rows) if model.searched is None else model.searched
    totals = np.zeros(len(candidates))
    with progress(given.verbose, "Searching", model.n_searched, "rows"):
        for span in row_blocks(counted, cost):
            own = counted[span]
            found = searcher.find(gather(model.rows, own), question, own)
            counts = 1.0 if model.weights is None else gather(model.weights, own)
            observed = gather(model.targets, own)
            each = (_merits(model, given, found.first(k), observed, unit) for k in candidates)
            totals += to_numpy(xp.stack([xp.sum(counts * of_rows) for of_rows in each]))
    return totals / (model.n_rows if model.weights is None else float(xp.sum(model.weights)))


def _merits(
    model: ReferenceSet, given: NeighborParameters, found: Found, observed: Array, unit: Array
) -> Array:
    """(queries,): how well training rows are predicted. Higher is better."""
    xp = model.place.xp
    if model.n_classes:
        winners = xp.argmax(class_shares_of(model.classes, given, found), axis=-1)
        is_right = xp.reshape(winners == observed, (observed.shape[0], -1))
        return xp.astype(xp.all(is_right, axis=1), model.place.widest_float)
    predicted = wide_estimates(given, found)
    errors = predicted / unit - xp.reshape(observed, predicted.shape) / unit
    return -xp.mean(errors * errors, axis=1)
