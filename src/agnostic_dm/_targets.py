"""Reading `y`: numeric targets, and class labels with their integer codes."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from ._arrays import HOST, Array, as_float, detach, is_array, namespace, place_of, to_numpy
from ._inputs import as_numbers, require_finite, require_rows


def as_targets(y: Any, X: Array) -> Array:
    """Finite floats beside `X`, shaped (rows,) or (rows, targets)."""
    _require_given(y)
    targets = as_float(detach(as_numbers("y", y, place_of(X))))
    if targets.ndim > 2 or 0 in targets.shape[1:]:
        raise ValueError(f"y must be 1-D, or rows by targets; got shape {tuple(targets.shape)}.")
    require_rows("y", targets, X.shape[0])
    xp = namespace(targets)
    _refuse_missing(xp.any(xp.isnan(xp.reshape(targets, (X.shape[0], -1))), axis=1))
    require_finite("y", targets)
    return targets


def as_labels(y: Any, X: Array) -> Array:
    """One label a row: numbers and booleans beside `X`, text in NumPy."""
    _require_given(y)
    labels = detach(y) if is_array(y) else _labels_from_sequence(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected; it is read as 1-D."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"y should be a 1d array with one label a row; got shape {tuple(labels.shape)}. "
            "Fit one classifier for each column."
        )
    require_rows("y", labels, X.shape[0])
    if is_text(labels) and labels.dtype == object:
        labels = _uniform_labels(labels)
    if is_text(labels):
        return labels
    labels = as_numbers("y", labels, place_of(X))
    xp = namespace(labels)
    if xp.isdtype(labels.dtype, "real floating"):
        _refuse_missing(xp.isnan(labels))
        require_finite("y", labels)
        if xp.any(labels != xp.round(labels)):
            raise ValueError(
                "Unknown label type: y is continuous, but a classifier needs whole numbers, "
                "booleans or text. Use a regressor, or turn the values into labels."
            )
    return labels


def encode_labels(y: Any, X: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them (int64, beside `X`)."""
    labels = as_labels(y, X)
    place = place_of(X)
    classes, codes = namespace(labels).unique_inverse(labels)
    # The standard leaves the order of unique values open, and cannot sort booleans.
    order = place_of(classes).asarray(np.argsort(to_numpy(classes)))
    xp = namespace(classes)
    return xp.take(classes, order), place.asarray(xp.take(xp.argsort(order), codes), place.xp.int64)


def decode_labels(classes: Array, codes: Array) -> Array:
    place = place_of(classes)
    return place.xp.take(classes, place.asarray(codes))


def is_text(labels: Array) -> bool:
    """Whether only NumPy can hold these labels: strings, dates and other objects."""
    return place_of(labels) == HOST and labels.dtype.kind not in "biufc"


def _labels_from_sequence(y: Any) -> np.ndarray:
    labels = np.asarray(y)
    # NumPy would turn the numbers and NaN of a mixed list into text.
    if labels.dtype.kind == "U" and not all(isinstance(v, str) for v in np.asarray(y, object).flat):
        return np.asarray(y, object)
    return labels


def _uniform_labels(labels: np.ndarray) -> np.ndarray:
    """An object array as numbers if it holds numbers; text stays as it is."""
    values = labels.tolist()
    kinds = set(map(type, values))
    if all(issubclass(kind, str) for kind in kinds):
        return labels
    _refuse_missing(np.array([v is None or (isinstance(v, float) and v != v) for v in values]))
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return np.asarray(values)
    if len(kinds) > 1:
        names = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"Unknown label type: y mixes {names}. Convert the labels to one type.")
    return labels


def _require_given(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def _refuse_missing(is_missing: Array) -> None:
    if count := int(namespace(is_missing).count_nonzero(is_missing)):
        raise ValueError(
            f"y is missing (NaN or null) in {count} of {is_missing.shape[0]} rows. Drop those rows."
        )
