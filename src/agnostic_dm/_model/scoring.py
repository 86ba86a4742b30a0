"""A regressor's default score."""

from typing import Any

from .._arrays import Array, place_of
from .._data.arrays import as_weights, mean_of_rows
from .._data.targets import as_targets


def r_squared(y: Any, predicted: Array, sample_weight: Any = None) -> float:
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
    error = mean_of_rows((targets - predicted) ** 2, weights)
    shifted = targets - targets[:1, :]  # so that a constant target has a variance of exactly 0
    variance = mean_of_rows((shifted - mean_of_rows(shifted, weights)) ** 2, weights)
    unexplained = error / xp.where(variance > 0, variance, 1.0)
    return float(xp.mean(1 - xp.where(variance > 0, unexplained, xp.sign(error))))
