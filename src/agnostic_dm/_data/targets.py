"""Reading `y`: numeric targets, and class labels with their integer codes."""

import datetime as dt
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from .._arrays import (
    HOST,
    Array,
    as_float,
    detach,
    is_array,
    is_sparse,
    namespace,
    place_of,
    refuse_dask,
    to_numpy,
)
from .._arrays.segments import distinct_keys
from .._runtime.callers import caller_stacklevel
from .arrays import as_numbers, require_finite, require_rows
from .frames import is_frame, is_series, plain_array
from .matching import label_positions
from .values import factorize, null_flags

# From this many rows on, counting integer labels beats sorting them.
_ROWS_WORTH_COUNTING = 1000


def as_targets(y: Any, X: Array, *, allow_nan: bool = False) -> Array:
    """Return `y` as finite floats at the place of `X`, shaped (rows,) or (rows, targets)."""
    require_targets(y)
    targets = as_float(detach(as_numbers("y", y, place_of(X))))
    if targets.ndim > 2 or 0 in targets.shape[1:]:
        raise ValueError(f"y must be 1-D, or rows by targets; got shape {tuple(targets.shape)}.")
    require_rows("y", targets, X.shape[0])
    xp = namespace(targets)
    if not allow_nan:
        _refuse_missing(xp.any(xp.isnan(xp.reshape(targets, (X.shape[0], -1))), axis=1))
    require_finite("y", targets, allow_nan=allow_nan)
    return targets


def as_labels(y: Any, X: Array, name: str = "y") -> Array:
    """Return one checked label a row: numbers and booleans at the place of `X`, text in NumPy."""
    labels = as_label_array(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        warn_of_column_vector()
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with one label a row; got shape {tuple(labels.shape)}. "
            "Fit one classifier for each column, as MultiOutputClassifier does."
        )
    require_rows(name, labels, X.shape[0])
    if is_text(labels) and labels.dtype == object:
        labels = _uniform_labels(labels)
    if is_text(labels):
        if labels.dtype.kind in "mM":
            _refuse_missing(np.isnat(labels))
        return labels
    labels = as_numbers(name, labels, place_of(X))
    xp = namespace(labels)
    if xp.isdtype(labels.dtype, "real floating"):
        _refuse_missing(xp.isnan(labels))
        require_finite(name, labels)
        if xp.any(is_fraction := labels != xp.round(labels)):
            raise ValueError(
                f"Unknown label type: {name} is continuous, but a classifier needs whole numbers, "
                f"booleans or text, and not {float(labels[is_fraction][0])}. Use a regressor, or "
                "turn the values into labels."
            )
    return labels


def warn_of_column_vector() -> None:
    message = "A column-vector y was passed when a 1d array was expected; it is read as 1-D."
    warnings.warn(message, DataConversionWarning, stacklevel=caller_stacklevel())


def encode_labels(y: Any, X: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them as int64, where `X` is."""
    labels = as_labels(y, X)
    place = place_of(X)
    if is_text(labels) and labels.dtype == object:  # Hashing objects is far faster than sorting.
        distinct, codes = factorize(labels.tolist())
        classes = np.fromiter(distinct, object)
    else:
        classes, codes = _unique_inverse(labels)
    # The standard leaves the order of unique values open, and cannot sort booleans.
    order = place_of(classes).asarray(np.argsort(to_numpy(classes)))
    xp = namespace(classes)
    return xp.take(classes, order), place.asarray(xp.take(xp.argsort(order), codes), place.xp.int64)


def _unique_inverse(labels: Array) -> tuple[Array, Array]:
    """Do `unique_inverse`. On a CPU, integers from a narrow range are counted, not sorted."""
    place = place_of(labels)
    xp = place.xp
    n_rows = labels.shape[0]
    is_integer = not is_text(labels) and xp.isdtype(labels.dtype, "signed integer")
    if not (is_integer and place.is_host and n_rows >= _ROWS_WORTH_COUNTING):
        return xp.unique_inverse(labels)
    least = int(xp.min(labels))
    n_values = int(xp.max(labels)) - least + 1
    if n_values > n_rows:
        return xp.unique_inverse(labels)
    offsets, codes = distinct_keys(xp.astype(labels, xp.int64, copy=False) - least, n_values)
    return xp.astype(offsets + least, labels.dtype), codes


def match_labels(classes: Array, y: Any, X: Array) -> Array:
    """Return each row's position in `classes`, or `len(classes)` for a label that is not there."""
    found, codes = encode_labels(y, X)
    if is_text(found) != is_text(classes):
        raise ValueError("Of y and the model's classes, one is text and the other numbers.")
    positions = np.array(label_positions(classes, to_numpy(found))) % (classes.shape[0] + 1)
    return place_of(X).asarray(positions, codes.dtype)[codes]


def decode_labels(classes: Array, codes: Array) -> Array:
    place = place_of(classes)
    return place.xp.take(classes, place.asarray(codes))


def is_text(labels: Array) -> bool:
    """Whether only NumPy can hold these labels: strings, dates and other objects."""
    return place_of(labels) == HOST and labels.dtype.kind not in "biufc"


def as_label_array(y: Any) -> Array:
    """Return `y` as an array of any shape, without checking its values."""
    require_targets(y)
    refuse_dask("y", y)
    if is_sparse(y):
        raise TypeError("y is sparse, and labels must be dense. Pass y.toarray().")
    if is_array(y):
        return detach(y)
    if is_series(y) or is_frame(y):
        return plain_array("y", y)
    labels = np.asarray(y)
    # NumPy would turn the numbers and NaN of a mixed list into text.
    if labels.dtype.kind == "U" and not all(isinstance(v, str) for v in np.asarray(y, object).flat):
        return np.asarray(y, object)
    return labels


def _uniform_labels(labels: np.ndarray) -> np.ndarray:
    """Convert an object array to numbers if it holds numbers. Mixed types are an error."""
    values = labels.tolist()
    kinds = set(map(type, values))
    if all(issubclass(kind, str) for kind in kinds):
        return labels
    _refuse_missing(null_flags(values))
    if all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return np.asarray(values)
    if len(kinds) > 1 and not all(issubclass(kind, dt.datetime) for kind in kinds):
        names = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"Unknown label type: y mixes {names}. Convert the labels to one type.")
    return labels


def require_targets(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def _refuse_missing(is_missing: Array) -> None:
    if count := int(namespace(is_missing).count_nonzero(is_missing)):
        raise ValueError(
            f"y is missing (NaN or null) in {count} of {is_missing.shape[0]} rows. Drop those rows."
        )
