"""What a model must know of all the blocks before it looks at one: classes and categories."""

from typing import Any

from .._arrays import Array, namespace, place_of, scatter_add
from .._data.arrays import as_numbers, as_weights
from .._data.dataset import CLASSES, Dataset, Task, with_targets
from .._data.learning import Counted, Reading, count_categories, schema_of_array
from .._data.schema import Schema
from .._data.targets import encode_labels, require_targets
from .row_blocks import RowBlocks
from .tasks import fetch, merge_in_a_tree, task

Counts = list[tuple[Array, Array]]  # for each column, its distinct values and their counts


def survey(blocks: RowBlocks, kind: str | None, reading: Reading) -> Dataset:
    """A made-up row on the host, with the schema and the classes of all the blocks.

    It reads `X` only if some columns are nominal, and `y` only for classes.
    """

    def count(columns: list[int]) -> Counted:
        pieces = blocks.pieces(blocks.X, None if reading.counts_every_row else blocks.weights)
        found = [task(_count_block, X, weights, columns) for _, X, weights in pieces]
        return fetch(merge_in_a_tree(_merge_counted, found))[0]

    if kind:
        require_targets(blocks.y)
    y = None if blocks.y is None else blocks.example_y()
    classes = None
    if kind == CLASSES:
        found = [task(_classes_among, labels) for _, labels in blocks.pieces(blocks.y)]
        (classes,) = fetch(merge_in_a_tree(_classes_among, found))
        y = classes[:1]
    schema = schema_of_array(blocks.example(), reading, count)
    return with_targets(blocks.example(), schema, y, None, Task(kind, classes))


def read_block(schema: Schema, task: Task, X: Array, y: Any, weights: Any) -> Dataset:
    task = task._replace(allow_no_weight=True)
    X = as_numbers("X", X)
    return with_targets(schema.encode_array(X, in_fit=True), schema, y, weights, task)


def _classes_among(*parts: Array) -> Array:
    labels = namespace(parts[0]).concat(parts)
    place = place_of(labels)
    no_columns = place.zeros((labels.shape[0], 0), place.widest_float)
    return encode_labels(labels, no_columns)[0]


def _count_block(X: Array, weights: Any, columns: list[int]) -> Counted:
    weights = as_weights(weights, X, allow_nan=True, allow_all_zero=True)
    return count_categories(X, weights, columns)


def _merge_counted(*parts: Counted) -> Counted:
    sizes, counts = zip(*parts, strict=True)
    return sum(sizes), merge_counts(*counts)


def merge_counts(*parts: Counts) -> Counts:
    return [_add_counts(*of_column) for of_column in zip(*parts, strict=True)]


def _add_counts(*parts: tuple[Array, Array]) -> tuple[Array, Array]:
    """From several lists of distinct values with their counts, one in ascending order."""
    xp = namespace(parts[0][0])
    values, counts = (xp.concat(field) for field in zip(*parts, strict=True))
    distinct = xp.sort(xp.unique_values(values))
    return distinct, scatter_add(xp.searchsorted(distinct, values), counts, distinct.shape[0])
