"""Filling in the missing targets of rows that a fit drops, so that reading `y` accepts them."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._arrays import detach, place_of, to_numpy
from .arrays import as_numbers
from .dataset import CLASSES, Task
from .frames import is_series
from .targets import as_label_array, is_text
from .values import null_flags


def fill_dropped_targets(y: Any, sample_weight: Any, task: Task) -> tuple[Any, Any]:
    """Return `y` and the weights, where a null target of weight 0 is replaced by another row's.

    With `task.allow_nan`, a row without a label first gets weight 0, and numeric targets keep their
    NaN. Any other `y` comes back as it is, to be checked when it is read.
    """
    unchanged, has_labels = (y, sample_weight), task.kind == CLASSES
    if y is None or (not has_labels if task.allow_nan else sample_weight is None):
        return unchanged
    values = as_label_array(y) if has_labels else detach(as_numbers("y", y))
    if values.ndim not in (1, 2):
        return unchanged
    if is_text(values) and values.dtype == object:
        is_null = null_flags(values.ravel().tolist()).reshape(values.shape)
    else:
        is_null = to_numpy(values != values)
    is_null = np.count_nonzero(is_null[:, None] if is_null.ndim == 1 else is_null, axis=1) > 0
    if is_null.all() or not is_null.any():
        return unchanged
    weights = task.read_weights(sample_weight, np.empty((len(is_null), 0)))
    if weights is None or weights[is_null].any():
        if not task.allow_nan:
            return unchanged
        sample_weight = np.where(is_null, 0.0, 1.0 if weights is None else weights)
    sources = np.where(is_null, is_null.argmin(), np.arange(len(is_null)))
    return take_rows(y if is_series(y) else values, sources), sample_weight


def take_rows(column: Any, rows: np.ndarray) -> Any:
    """Select rows. A series stays a series: as an array, a null would turn integers into floats."""
    if is_series(column):
        return nw.from_native(column, series_only=True)[rows].to_native()
    place = place_of(column)
    return place.xp.take(column, place.asarray(rows), axis=0)
