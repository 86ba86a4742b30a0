"""Choosing k by leave-one-out. The list for the largest k holds those for all the others."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Array, is_array, to_numpy
from .._runtime.parameters import bad_parameter, is_integer
from .._runtime.progress import progress
from .found import Found, Question
from .functions import check_neighbor_count
from .model import LeaveOneOutCurve, ReferenceSet
from .parameters import NeighborParameters
from .predicting import class_shares_of, wide_estimates
from .queries import search_blocks

_DEFAULT_CANDIDATES = 30
# Scores this close differ only by the order of addition.
_TIE = 1e-12


def choose_k(model: ReferenceSet, given: NeighborParameters) -> ReferenceSet:
    """The model with its curve. Of candidates that tie, the largest is chosen."""
    place = model.place
    xp = place.xp
    candidates = _candidates(given.n_neighbors, model.n_searched - 1)
    check_neighbor_count("n_neighbors", candidates[-1], model.n_searched, without_self=True)
    merits = np.zeros(len(candidates))
    question = Question(candidates[-1], needs_targets=True, needs_rows=given.degree > 0)
    own = place.arange(model.n_rows)
    with progress(given.verbose, "Searching", model.n_rows, "rows"):
        for span, found in search_blocks(model, model.rows, question, own, given.n_jobs):
            counts = 1.0 if model.weights is None else model.weights[span]
            observed = model.targets[span, ...]
            each = (_merits(model, given, found.first(k), observed) for k in candidates)
            merits += to_numpy(xp.stack([xp.sum(counts * of_rows) for of_rows in each]))
    merits /= model.n_rows if model.weights is None else float(xp.sum(model.weights))
    best = candidates[np.flatnonzero(merits >= merits.max() - _TIE * abs(merits.max()))[-1]]
    assessment = "accuracy" if model.n_classes else "squared_error"
    scores = place.asarray(abs(merits))
    curve = LeaveOneOutCurve(place.asarray(candidates), scores, assessment, best)
    return replace(model, curve=curve)


def _candidates(given: Any, n_others: int) -> list[int]:
    if given is None:
        return list(range(1, max(1, min(_DEFAULT_CANDIDATES, n_others)) + 1))
    counts = to_numpy(given).tolist() if is_array(given) else given
    counts = list(counts) if np.iterable(counts) else []
    if not counts or not all(is_integer(k) and k > 0 for k in counts):
        raise bad_parameter("n_neighbors", given, "None or a list of integers of at least 1")
    return sorted(set(map(int, counts)))


def _merits(model: ReferenceSet, given: NeighborParameters, found: Found, observed: Array) -> Array:
    """(queries,): how well training rows are predicted. Higher is better."""
    xp = model.place.xp
    if model.n_classes:
        winners = xp.argmax(class_shares_of(model.classes, given, found), axis=1)
        return xp.astype(winners == observed, model.place.widest_float)
    predicted = wide_estimates(given, found)
    errors = predicted - xp.reshape(observed, predicted.shape)
    return -xp.mean(errors * errors, axis=1)
