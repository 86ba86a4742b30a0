"""A regressor's default score."""

from typing import Any

import numpy as np

from .._arrays import Array, place_of
from .._arrays.linalg import power_of_two_below
from .._data.arrays import as_weights, mean_of_rows
from .._data.targets import as_targets


def r_squared(y: Any, predicted: Array, sample_weight: Any = None) -> float:
    """The mean over the targets. It does not depend on their units, or on those of the weights."""
    if not predicted.shape[0]:
        raise ValueError("X has no rows, so there is no R² to give. Pass at least one row.")
    place = place_of(predicted)
    xp = place.xp
    weights = as_weights(sample_weight, predicted)
    targets, predicted = (
        xp.reshape(place.asarray(values, place.widest_float), (values.shape[0], -1))
        for values in (as_targets(y, predicted), predicted)
    )
    if targets.shape != predicted.shape:
        raise ValueError(
            f"y has {targets.shape[1]} targets, but the model predicts {predicted.shape[1]}."
        )
    if weights is not None:
        has_weight = weights > 0
        targets, predicted, weights = (v[has_weight] for v in (targets, predicted, weights))
        weights = weights / power_of_two_below(xp.max(weights, keepdims=True))
    units = power_of_two_below(xp.max(xp.abs(targets), axis=0))
    with np.errstate(over="ignore"):  # Predictions that are far enough off score -inf.
        targets = targets / units
        misses = targets - predicted / units
        error = mean_of_rows(misses**2, weights)
        shifted = targets - targets[:1, :]  # so that a constant target has a variance of exactly 0
        variance = mean_of_rows((shifted - mean_of_rows(shifted, weights)) ** 2, weights)
        unexplained = error / xp.where(variance > 0, variance, 1.0)
    is_missed = xp.sign(xp.max(xp.abs(misses), axis=0))
    return float(xp.mean(1 - xp.where(variance > 0, unexplained, is_missed)))
