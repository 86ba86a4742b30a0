"""Reading `monotonic_cst`, and the bounds that it puts on the nodes of fitted trees."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._arrays import is_array, to_numpy
from ..._data.learning import column_position
from ..._data.schema import NOMINAL, Schema
from ..._engines.contract.trees.values import child_bounds
from ..._runtime.parameters import bad_parameter, is_real
from ..fitted.skeleton import Skeleton


def read_directions(given: Any, schema: Schema, n_classes: int, n_targets: int) -> tuple[int, ...]:
    """1, 0 or -1 for each feature; empty if all are free."""
    if given is None:
        return ()
    directions = _by_position(given, schema)
    if not all(is_real(direction) and direction in (-1, 0, 1) for direction in directions):
        raise bad_parameter("monotonic_cst", given, "made of -1, 0 and 1")
    if not any(directions):
        return ()
    if n_classes > 2 or n_targets > 1:
        raise ValueError(
            "Monotonicity constraints are not supported with "
            f"{'multiclass classification' if n_classes > 2 else 'multiple outputs'}. Leave "
            "monotonic_cst at None, or fit one model for each class or target."
        )
    for column, direction in zip(schema.columns, directions, strict=True):
        if direction and column.kind == NOMINAL:
            raise ValueError(
                f"Categorical features cannot have monotonic constraints, and the levels of "
                f"{column.name!r} have no order. Make it a number or an ordered category."
            )
    return tuple(map(int, directions))


def _by_position(given: Any, schema: Schema) -> list[Any]:
    names = schema.names
    if hasattr(given, "to_dict") and not hasattr(given, "columns"):  # A pandas series has names.
        given = given.to_dict()
    if isinstance(given, Mapping):
        directions = [0] * len(names)
        for key, direction in given.items():
            directions[column_position("monotonic_cst", key, names, named=schema.named)] = direction
        return directions
    if isinstance(given, str) or not (is_array(given) or np.iterable(given)):
        raise bad_parameter("monotonic_cst", given, "None, a list, or a dict by column")
    directions = to_numpy(given).tolist() if is_array(given) else list(given)
    if np.shape(directions) != (len(names),):
        raise ValueError(
            f"monotonic_cst has shape {np.shape(directions)} but the input data X has "
            f"{len(names)} features. Give one entry for each, or a dict by column."
        )
    return directions


def bounds_by_node(
    skeleton: Skeleton, values: np.ndarray, directions: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper. Values that are clipped to them are monotone."""
    lower, upper = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for nodes in skeleton.splits_by_depth:
        children = skeleton.left[nodes, None] + [0, 1]
        ends = lower[nodes, None], upper[nodes, None]
        middle = np.clip(values[children], *ends).sum(axis=1, keepdims=True) / 2
        side = np.array(directions)[skeleton.trees.feature[nodes], None] * [-1, 1]
        lower[children], upper[children] = child_bounds(*ends, middle, side)
    return lower, upper
