"""`class_weight` as weights of the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._arrays import Array, place_of, to_numpy
from ..._arrays.selection import gather
from ..._data.dataset import Dataset
from ..._data.matching import label_positions
from ..._runtime.parameters import bad_parameter, check_real


def weigh_classes(data: Dataset, class_weight: Any) -> Array:
    """Each row's weight times its class's factor."""
    place = place_of(data.X)
    factors = place.asarray(class_factors(data, class_weight), place.widest_float)
    weights = gather(factors, data.y) * (1.0 if data.weights is None else data.weights)
    if not place.xp.any(weights > 0):
        raise ValueError("With this class_weight every row weighs zero; one must weigh more.")
    return weights


def class_factors(data: Dataset, class_weight: Any) -> np.ndarray:
    """(classes,). Only rows with weight count, and keys are matched by value."""
    classes = to_numpy(data.classes)
    codes = data.y if data.weights is None else data.y[data.weights > 0]
    counts = np.bincount(to_numpy(codes), minlength=len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
    if not isinstance(class_weight, Mapping):
        raise bad_parameter("class_weight", class_weight, 'None, "balanced" or a dict')
    factors = np.full(len(classes), np.nan)
    strays = []
    for key, position in zip(class_weight, label_positions(classes, class_weight), strict=True):
        if position < 0:
            strays.append(key)
        elif np.isnan(factors[position]):
            factors[position] = check_real(f"class_weight[{key!r}]", class_weight[key], 0)
        else:
            raise ValueError(f"class_weight has two keys for the label {key!r}. Drop one.")
    unlisted = classes[np.isnan(factors) & (counts > 0)].tolist()
    if strays and unlisted:  # A fold may lack a class, but the two together are a slip.
        raise ValueError(
            f"class_weight has {strays[0]!r}, which is not in y, and lacks {unlisted[0]!r}, "
            "which is. Use the labels of y as its keys."
        )
    return np.nan_to_num(factors, nan=1.0)
