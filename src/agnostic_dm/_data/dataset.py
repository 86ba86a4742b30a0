"""The entry point of every fit in memory: X, y and weights become one checked `Dataset`."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, detach
from .arrays import as_matrix, as_weights
from .frames import as_table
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
        """The `Task` that reads further targets as these were read."""
        return Task(NUMBERS if self.classes is None else CLASSES, self.classes)


class Task(NamedTuple):
    """How `y` and the weights are read."""

    kind: str | None  # CLASSES or NUMBERS; with None there is no `y`
    classes: Array | None = None  # if known already; any other label gets the code len(classes)
    allow_nan: bool = False  # in numeric targets, and in weights, where it counts as 0
    allow_no_weight: bool = False  # whether all weights may be 0, as in one block of many

    def read_weights(self, sample_weight: Any, X: Array) -> Array | None:
        return as_weights(
            sample_weight, X, allow_nan=self.allow_nan, allow_all_zero=self.allow_no_weight
        )


def read_dataset(X: Any, y: Any, sample_weight: Any, task: Task, reading: Reading) -> Dataset:
    """Read training data. Rows of weight 0 add nothing to the schema, unless `reading` says so."""
    table = as_table("X", X)
    X = table or detach(as_matrix("X", X))
    weights = task.read_weights(sample_weight, np.empty((table.n_rows, 0)) if table else X)
    rows, schema = learn_table(X, reading, weights)
    return with_targets(rows, schema, y, None, task)._replace(weights=weights)


def with_targets(X: Array, schema: Schema, y: Any, sample_weight: Any, task: Task) -> Dataset:
    """Read `y` and the weights, and join them to an `X` that is encoded already."""
    classes = task.classes
    if task.kind == NUMBERS:
        y = as_targets(y, X, allow_nan=task.allow_nan)
    elif classes is not None:
        y = match_labels(classes, y, X)
    elif task.kind == CLASSES:
        classes, y = encode_labels(y, X)
    return Dataset(X, schema, y, classes, task.read_weights(sample_weight, X))
