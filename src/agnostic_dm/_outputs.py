"""A model's outputs: one column for each class or target."""

from typing import Any

from ._arrays import to_numpy
from ._parameters import bad_parameter, check_integer


def output_position(model: Any, target: Any, n_outputs: int) -> int:
    """The column that `target` means: a label, or the position of one of several targets."""
    if not hasattr(model, "classes_"):
        is_plain = target is None and n_outputs == 1
        return 0 if is_plain else check_integer("target", target, 0, n_outputs - 1)
    if target is None and n_outputs <= 2:
        return n_outputs - 1
    labels = to_numpy(model.classes_)
    for position, label in enumerate(labels):
        if label == target:
            return position
    raise bad_parameter("target", target, f"one of the classes {labels.tolist()}")
