"""Arguments with a value for each row match by position, so their pandas indexes must not object.

An index with the labels of another in a different order shows that one argument was sorted or
shuffled alone. An index with other labels says nothing, and neither does an array.
"""

import sys
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

_OF_THE_MAIN_ROWS = ("X", "A", "y", "b", "sample_weight", "weights", "groups", "radius")
# Each group's arguments describe the same rows. The others are compared with the first one given.
ROW_GROUPS = (
    ("X_valid", "y_valid", "sample_weight"),
    (*_OF_THE_MAIN_ROWS, "predicted", "scores"),
    ("X_val", "y_val", "sample_weight_val"),
    ("X_train", "y_train"),
)


def row_groups(parameters: list[str]) -> list[list[str]]:
    """The groups of which a function has at least two parameters."""
    groups = ([name for name in group if name in parameters] for group in ROW_GROUPS)
    return [group for group in groups if len(group) > 1]


def require_same_order(group: list[str], arguments: dict[str, Any]) -> None:
    indexes = [found for name in group for found in _indexes(name, arguments.get(name))]
    for (first, first_index), (name, index) in combinations(indexes, 2):
        if not _is_reordered(first_index, index):
            continue
        by_label = f"Pass {name}.loc[{first}.index] to match the rows by label"
        if not first_index.is_unique:
            by_label = (
                f"Some labels repeat, so {name}.loc[{first}.index] would add rows. "
                "Take both from one frame"
            )
        raise ValueError(
            f"{name} has the labels of {first}'s index in another order. {by_label}, or pass "
            f"{name}.to_numpy() if the rows match by position."
        )


def _indexes(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield an argument's index with its name, or those of a list of columns of groups."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series | pandas.DataFrame):
        yield name, value.index
    elif name == "groups" and isinstance(value, list | tuple) and len(value) <= 2:
        for position, column in enumerate(value):
            yield from _indexes(f"groups[{position}]", column)


def _is_reordered(first: Any, second: Any) -> bool:
    if len(first) != len(second) or first.nlevels != second.nlevels:
        return False
    if first.names != second.names and set(first.names) == set(second.names) - {None}:
        second = second.reorder_levels(first.names)
    if first.equals(second):
        return False
    # Codes compare labels by value, where `equals` may also tell their dtypes apart.
    codes, labels = first.append(second).factorize(use_na_sentinel=False)
    halves = np.split(codes, 2)
    have_all_labels = all(np.bincount(half, minlength=len(labels)).all() for half in halves)
    return have_all_labels and not np.array_equal(halves[0], halves[1])
