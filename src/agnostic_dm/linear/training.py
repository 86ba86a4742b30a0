"""Reading a linear model's training data, with the weights of its classes."""

from typing import Any

from .._arrays import Array, namespace
from .._data.dataset import Dataset, Task, read_dataset
from .class_weights import weigh_classes
from .dropped_rows import fill_dropped_targets
from .fitting import LINEAR_READING


def read_training(
    X: Any,
    y: Any,
    sample_weight: Any,
    kind: str | None,
    *,
    omits: bool = False,
    class_weight: Any = None,
) -> tuple[Dataset, Array | None]:
    """The data, whose weights include the classes' factors; and the weights without them."""
    task = Task(kind, allow_nan=omits)
    y, sample_weight = fill_dropped_targets(y, sample_weight, task)
    data = read_dataset(X, y, sample_weight, task, LINEAR_READING)
    if class_weight is None:
        return data, data.weights
    weights = weigh_classes(data, class_weight)
    has_levels = any(column.categories for column in data.schema.columns)
    if has_levels and namespace(weights).any(weights == 0):  # Such rows give no level.
        return read_dataset(X, y, weights, task, LINEAR_READING), data.weights
    return data._replace(weights=weights), data.weights
