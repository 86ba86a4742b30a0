"""What a model must know of all the blocks before it looks at one: the classes, and the levels."""

from .._arrays import Array, Place, namespace, place_of, scatter_add
from .._tables.learning import Reading, count_levels, schema_of_array
from .._tables.schema import Schema
from .._targets import encode_labels, require_targets
from .blocks import RowBlocks
from .tasks import compute, merge_in_a_tree, task

Counts = list[tuple[Array, Array]]  # for each column, its distinct values and their counts


def survey_classes(blocks: RowBlocks) -> Array:
    """Sorted. It reads `y` alone."""
    require_targets(blocks.y)
    like = blocks.example(0)
    found = [task(_classes_among, like, y) for _, y in blocks.pieces(blocks.y)]
    return compute(merge_in_a_tree(_classes_among, found, like))


def _classes_among(like: Array, *parts: Array) -> Array:
    labels = namespace(parts[0]).concat(parts)
    return encode_labels(labels, no_columns(place_of(like), labels.shape[0]))[0]


def no_columns(place: Place, n_rows: int) -> Array:
    """Stands in for `X` where only its place and length count."""
    return place.zeros((n_rows, 0), place.xp.float32)


def survey_table(blocks: RowBlocks, reading: Reading) -> Schema:
    """It reads `X` only if some columns are nominal."""

    def count(columns: list[int]) -> Counts:
        found = [task(count_levels, X, columns) for _, X in blocks.pieces(blocks.X)]
        return compute(merge_in_a_tree(merge_counts, found))

    return schema_of_array(blocks.X.shape, reading, count)


def merge_counts(*parts: Counts) -> Counts:
    return [_add_counts(*of_column) for of_column in zip(*parts, strict=True)]


def _add_counts(*parts: tuple[Array, Array]) -> tuple[Array, Array]:
    """From several lists of distinct values with their counts, one in ascending order."""
    xp = namespace(parts[0][0])
    values, counts = (xp.concat(field) for field in zip(*parts, strict=True))
    distinct = xp.sort(xp.unique_values(values))
    return distinct, scatter_add(xp.searchsorted(distinct, values), counts, distinct.shape[0])
