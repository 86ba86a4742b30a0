"""Read the `class_weight` parameter, and turn it into a factor on each row's weight."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays import Array, place_of, scatter_add, to_numpy
from .._arrays.elementwise import as_integer_weights
from .._runtime.parameters import bad_parameter, check_real
from .dataset import Dataset
from .matching import label_positions


def weigh_classes(
    data: Dataset, class_weight: Any, *, by_weight: bool, ignore_weightless: bool = False
) -> Dataset:
    """Return `data` with each row's weight multiplied by the factor of its class.

    With `by_weight`, "balanced" evens out the classes' total weights. Without it, it evens out
    their numbers of rows that have weight. `ignore_weightless` is as in `class_factors`.
    """
    _, _, codes, classes, weights = data
    if class_weight is None or classes is None:
        return data
    place = place_of(codes)
    amounts = (
        weights if by_weight or weights is None else place.xp.astype(weights > 0, weights.dtype)
    )
    factors = class_factors(
        class_weight, classes, codes, amounts, ignore_weightless=ignore_weightless
    )
    weights = factors[codes] if weights is None else weights * factors[codes]
    if not place.xp.any(weights > 0):
        raise ValueError("With this class_weight every row weighs zero; one must weigh more.")
    return data._replace(weights=weights)


def class_factors(
    class_weight: Any,
    classes: Array,
    codes: Array,
    weights: Array | None,
    *,
    ignore_weightless: bool = False,
) -> Array:
    """Return (classes + 1,) factors. The last is for labels that a fitted model has not met.

    `codes` is the (rows,) position of each row's class. "balanced" evens out the classes' sums of
    `weights`, or their numbers of rows if that is None. With `ignore_weightless`, a class whose
    rows all weigh 0 counts as absent when the keys of a dict are checked.
    """
    place = place_of(codes)
    if isinstance(class_weight, str) and class_weight == "balanced":
        return balancing_factors(codes, classes.shape[0] + 1, weights)
    if isinstance(class_weight, Mapping):
        is_present = np.full(classes.shape[0], True)
        if ignore_weightless and weights is not None:
            is_present = np.isin(np.arange(classes.shape[0]), to_numpy(codes[weights > 0]))
        listed = np.append(_listed_factors(class_weight, classes, is_present), 1.0)
        return place.asarray(listed, place.widest_float)
    raise bad_parameter("class_weight", class_weight, 'None, "balanced" or a dict by label')


def rows_with_weight(data: Dataset, class_weight: Any) -> Array:
    """Flag the rows that still have weight after `class_weight` is applied.

    This also works on a part of a table, because "balanced" never makes a weight 0.
    """
    place = place_of(data.X)
    flags = place.full(data.X.shape[0], True, place.xp.bool)
    if data.weights is not None:
        flags &= data.weights > 0
    if isinstance(class_weight, Mapping) and data.classes is not None:
        flags &= class_factors(class_weight, data.classes, data.y, None)[data.y] > 0
    return flags


def balancing_factors(codes: Array, n_classes: int, weights: Array | None) -> Array:
    """Return (classes,) factors that bring each class's total weight to the mean total.

    The mean is over the classes that have weight. The totals are summed as integers, so the order
    of the rows does not matter.
    """
    place = place_of(codes)
    xp = place.xp
    amounts = xp.ones_like(codes) if weights is None else as_integer_weights(weights)[0]
    totals = scatter_add(codes, amounts, n_classes)
    n_present = xp.astype(xp.count_nonzero(totals, keepdims=True), place.widest_float)
    grand_total = xp.astype(xp.sum(totals, keepdims=True), place.widest_float)
    return grand_total / (
        n_present * xp.astype(xp.where(totals > 0, totals, 1), place.widest_float)
    )


def _listed_factors(
    class_weight: Mapping[Any, Any], classes: Array, is_present: np.ndarray
) -> np.ndarray:
    """Return the (classes,) factors of a dict, and 1 for a class that it does not list.

    Keys are matched to labels by value. `is_present` flags the classes that count as being in y.
    """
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
    # A key that is not in y is allowed, since a fold may lack a class. Beside a class that has no
    # key, though, it is probably a typing error.
    if unknown and (is_unlisted & is_present).any():
        unlisted = to_numpy(classes)[is_unlisted & is_present].tolist()[0]
        raise ValueError(
            f"class_weight has {unknown[0]!r}, which is not in y, and lacks {unlisted!r}, "
            "which is. Use the labels of y as its keys."
        )
    return np.where(is_unlisted, 1.0, factors)
