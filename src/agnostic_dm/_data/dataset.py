"""The one way in: X, y and weights, checked and side by side."""

import math
from typing import Any, NamedTuple

from .._arrays import Array
from .arrays import as_weights
from .learning import Reading, learn_table
from .schema import Schema
from .targets import as_targets, encode_labels, match_labels

CLASSES, NUMBERS = "classes", "numbers"


class Dataset(NamedTuple):
    X: Array  # (rows, features); a category is its position in the schema, and missing is NaN
    schema: Schema
    y: Any  # (rows,) positions in `classes`; or (rows,) or (rows, targets) floats; or None
    classes: Array | None
    weights: Array | None  # (rows,) in the widest float

    @property
    def n_targets(self) -> int:
        return math.prod(self.y.shape[1:])

    @property
    def task(self) -> "Task":
        """For reading more of the same."""
        return Task(NUMBERS if self.classes is None else CLASSES, self.classes)


class Task(NamedTuple):
    """How `y` and the weights are read."""

    kind: str | None  # CLASSES or NUMBERS; with None there is no `y`
    classes: Array | None = None  # if they are known; any other label gets their number
    allow_nan: bool = False  # in numeric targets, and in weights, where it counts as 0
    allow_no_weight: bool = False  # as in one block of many


def read_dataset(X: Any, y: Any, sample_weight: Any, task: Task, reading: Reading) -> Dataset:
    """Training data, whose columns decide the schema."""
    return with_targets(*learn_table(X, reading), y, sample_weight, task)


def with_targets(X: Array, schema: Schema, y: Any, sample_weight: Any, task: Task) -> Dataset:
    """`X` is read already."""
    classes = task.classes
    if task.kind == NUMBERS:
        y = as_targets(y, X, allow_nan=task.allow_nan)
    elif classes is not None:
        y = match_labels(classes, y, X)
    elif task.kind == CLASSES:
        classes, y = encode_labels(y, X)
    weights = as_weights(
        sample_weight, X, allow_nan=task.allow_nan, allow_all_zero=task.allow_no_weight
    )
    return Dataset(X, schema, y, classes, weights)
