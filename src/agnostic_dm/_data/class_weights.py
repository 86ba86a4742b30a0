"""`class_weight`, as a factor on each row's weight."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays import Array, place_of, scatter_add, to_numpy
from .._arrays.elementwise import as_integer_weights
from .._runtime.parameters import bad_parameter, check_real
from .dataset import Dataset
from .matching import label_positions


def weigh_classes(data: Dataset, class_weight: Any, *, by_weight: bool) -> Dataset:
    """`by_weight` says whether "balanced" evens out the classes' weights, or their rows with any.

    Labels that a fitted model has not met are one more class.
    """
    _, _, codes, classes, weights = data
    if class_weight is None or classes is None:
        return data
    place = place_of(codes)
    amounts = (
        weights if by_weight or weights is None else place.xp.astype(weights > 0, weights.dtype)
    )
    factors = class_factors(class_weight, classes, codes, amounts)
    weights = factors[codes] if weights is None else weights * factors[codes]
    if not place.xp.any(weights > 0):
        raise ValueError("With this class_weight every row weighs zero; one must weigh more.")
    return data._replace(weights=weights)


def class_factors(class_weight: Any, classes: Array, codes: Array, weights: Array | None) -> Array:
    """(classes + 1,). "balanced" evens out the sums of `weights`, or the counts of `codes`."""
    place = place_of(codes)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return balancing_factors(codes, classes.shape[0] + 1, weights)
    if isinstance(class_weight, Mapping):
        listed = np.append(_listed_factors(class_weight, classes), 1.0)
        return place.asarray(listed, place.widest_float)
    raise bad_parameter("class_weight", class_weight, 'None, "balanced" or a dict by label')


def rows_with_weight(data: Dataset, class_weight: Any) -> Array:
    """Flags, for any part of a table: "balanced" takes no row's weight away."""
    place = place_of(data.X)
    flags = place.full(data.X.shape[0], True, place.xp.bool)
    if data.weights is not None:
        flags &= data.weights > 0
    if isinstance(class_weight, Mapping) and data.classes is not None:
        flags &= class_factors(class_weight, data.classes, data.y, None)[data.y] > 0
    return flags


def balancing_factors(codes: Array, n_classes: int, weights: Array | None) -> Array:
    """(classes,): the mean total of the classes that have one, over each class's own."""
    place = place_of(codes)
    xp = place.xp
    amounts = xp.ones_like(codes) if weights is None else as_integer_weights(weights)[0]
    totals = scatter_add(codes, amounts, n_classes)
    n_present = xp.astype(xp.count_nonzero(totals, keepdims=True), place.widest_float)
    whole = xp.astype(xp.sum(totals, keepdims=True), place.widest_float)
    return whole / (n_present * xp.astype(xp.where(totals > 0, totals, 1), place.widest_float))


def _listed_factors(class_weight: Mapping[Any, Any], classes: Array) -> np.ndarray:
    factors = np.full(classes.shape[0], np.nan)
    unknown = []
    for key, position in zip(class_weight, label_positions(classes, class_weight), strict=True):
        if position < 0:
            unknown.append(key)
        elif np.isnan(factors[position]):
            factors[position] = check_real(f"class_weight[{key!r}]", class_weight[key], 0)
        else:
            raise ValueError(f"class_weight has two keys for the label {key!r}. Drop one.")
    is_unlisted = np.isnan(factors)
    # A fold of the data may lack a class, but a stray key beside a class without one is a slip.
    if unknown and is_unlisted.any():
        unlisted = to_numpy(classes)[is_unlisted].tolist()[0]
        raise ValueError(
            f"class_weight has {unknown[0]!r}, which is not in y, and lacks {unlisted!r}, "
            "which is. Use the labels of y as its keys."
        )
    return np.where(is_unlisted, 1.0, factors)
