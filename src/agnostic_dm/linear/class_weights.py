"""`class_weight` as weights of the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from .._arrays import place_of, to_numpy
from .._arrays.selection import gather
from .._data.arrays import as_weights
from .._data.dataset import Dataset
from .._runtime.parameters import bad_parameter


def weigh_classes(data: Dataset, class_weight: Any) -> Dataset:
    if not (isinstance(class_weight, Mapping) or class_weight == "balanced"):
        raise bad_parameter("class_weight", class_weight, 'None, "balanced" or a dict')
    place = place_of(data.X)
    classes = to_numpy(data.classes)
    of_classes = compute_class_weight(class_weight, classes=classes, y=classes[to_numpy(data.y)])
    weights = gather(place.asarray(np.asarray(of_classes), place.widest_float), data.y)
    weights = weights if data.weights is None else weights * data.weights
    return data._replace(weights=as_weights(weights, data.X))
