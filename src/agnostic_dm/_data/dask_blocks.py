"""Dask arrays as blocks of complete rows: reading them for a fit, and predicting on them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Any

import numpy as np

from .._arrays import (
    Array,
    Place,
    is_array,
    is_dask,
    map_arrays,
    namespace,
    place_of,
    refuse_dask,
    scatter_add,
    to_numpy,
)
from .arrays import as_numbers, as_weights, check_matrix_shape, require_rows
from .dask_tasks import (
    DeclaredBlock,
    Delayed,
    fetch,
    merge_in_a_tree,
    on_host,
    once,
    require_declared_shape,
    task,
)
from .dataset import CLASSES, Dataset, Task, with_targets
from .frames import is_dask_frame
from .learning import Counted, Reading, count_categories, schema_of_array
from .schema import Schema
from .targets import as_label_array, encode_labels, is_text, require_targets

Counts = list[tuple[Array, Array]]  # for each column, its distinct values and their counts


@dataclass(frozen=True)
class RowBlocks:
    """Dask arrays that are cut at the same rows. No block is empty."""

    X: Any
    y: Any
    weights: Any
    offset: Any = None

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any = None,
        weights: Any = None,
        offset: Any = None,
        name: str = "X",
        *,
        checks_shapes: bool = True,
    ) -> "RowBlocks":
        """Check and cut the arrays. All but `X` may be in memory, or in other blocks.

        Cutting would hide a block of a wrong shape, so with `checks_shapes` a task checks it first.
        """
        _require_known_shape(name, X)
        _check_table(name, X)
        X = _rechunked(X, tuple(filter(None, X.chunks[0])), checks_shapes)
        if weights is not None and not is_dask(weights) and np.ndim(weights) == 0:
            weights = np.broadcast_to(weights, X.shape[:1])
        others = {"y": y, "sample_weight": weights, "offset": offset}
        return cls(X, *(_cut_like(X, *named, checks_shapes) for named in others.items()))

    @property
    def place(self) -> Place:
        """The place that `X` declares for its blocks. NumPy may be declared for CuPy blocks."""
        return place_of(self.X._meta)

    def example(self, n_rows: int = 1) -> Array:
        """Return zeros on the host, with the columns and dtype of `X`."""
        return np.zeros((n_rows, self.X.shape[1]), self.X.dtype)

    def example_y(self) -> np.ndarray:
        """Return one row of zeros, with the columns and dtype of `y`."""
        return np.zeros((1, *self.y.shape[1:]), self.y.dtype)

    def pieces(self, *arrays: Any) -> list[tuple[Any, ...]]:
        """List each block's first row and its part of each array: by default X, y and weights.

        The parts are for `task` to take as arguments.
        """
        columns = [
            [None] * self.X.numblocks[0] if array is None else _declared_blocks(array)
            for array in arrays or (self.X, self.y, self.weights)
        ]
        starts = [0, *accumulate(self.X.chunks[0][:-1])]
        return list(zip(starts, *columns, strict=True))

    def map(self, function: Callable[..., Any], *shared: Any) -> list[Delayed]:
        """Return a task `function(*shared, first row, X, y, weights)` for each block."""
        return [task(function, *shared, *piece) for piece in self.pieces()]


def as_dask(name: str, value: Any) -> Any:
    import dask.array as da

    if not is_dask(value):
        refuse_dask(name, value)
        array = as_label_array(value)
        array = array if place_of(array).library == "cupy" else to_numpy(array)
        return da.from_array(array, chunks=-1, name=False)
    _require_known_shape(name, value)
    return value


def _cut_like(X: Any, name: str, value: Any, checks_shapes: bool) -> Any:
    if value is None:
        return None
    array = as_dask(name, value)
    require_rows(name, array, X.shape[0])
    return _rechunked(array, X.chunks[0], checks_shapes)


def _rechunked(array: Any, sizes: tuple[int, ...], checks_shapes: bool) -> Any:
    """Cut the array into blocks of complete rows, of these sizes."""
    chunks = (sizes, *((length,) for length in array.shape[1:]))
    if checks_shapes and array.chunks != chunks:
        array = array.map_blocks(_checked_block, meta=array._meta)
    return array.rechunk(chunks)


def _checked_block(block: Array, block_info: Any = None) -> Array:
    require_declared_shape(block, block_info[None]["chunk-shape"])
    return block


def _declared_blocks(array: Any) -> list[DeclaredBlock]:
    return list(map(DeclaredBlock, _delayed_blocks(array), product(*array.chunks)))


def _delayed_blocks(array: Any) -> list[Delayed]:
    # Optimised apart, X and y would each repeat the reading that they share.
    return list(array.to_delayed(optimize_graph=False).ravel())


def _check_table(name: str, X: Any, *, allow_no_rows: bool = False) -> None:
    check_matrix_shape(name, X.shape, allow_no_rows=allow_no_rows)
    _require_known_shape(name, X, first_axis=1)
    as_numbers(name, X._meta)


def _require_known_shape(name: str, array: Any, first_axis: int = 0) -> None:
    if any(math.isnan(length) for length in array.shape[first_axis:]):
        raise ValueError(
            f"The sizes of the blocks of {name} are unknown. Call {name}.compute_chunk_sizes(), or "
            "make it with frame.to_dask_array(lengths=True)."
        )


def survey(blocks: RowBlocks, kind: str | None, reading: Reading) -> Dataset:
    """Learn the schema and the classes of all the blocks, as a `Dataset` of one dummy row.

    `X` is computed only if some columns are nominal, and `y` only for classes.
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
    """Encode one block with the schema and classes that `survey` found."""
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
    """Merge several lists of distinct values with their counts into one, in ascending order."""
    xp = namespace(parts[0][0])
    values, counts = (xp.concat(field) for field in zip(*parts, strict=True))
    distinct = xp.sort(xp.unique_values(values))
    return distinct, scatter_add(xp.searchsorted(distinct, values), counts, distinct.shape[0])


def answer_by_blocks(answer: Callable[[Array], Any], name: str, schema: Schema, X: Any) -> Any:
    """Apply `answer` lazily to each block of a Dask array or frame, and return Dask arrays.

    `answer` returns an array with one entry for each row, or a tuple of such arrays.
    """
    # Trying one row, or an empty frame, gives the results' shapes and raises most errors at once.
    if is_dask_frame(X):
        example = answer(X._meta)
        blocks = X.to_delayed()
        sizes = [math.nan] * len(blocks)
    else:
        _check_table("X", X, allow_no_rows=True)
        X = X.rechunk({1: -1})
        example = answer(example_row(schema, X))
        blocks = _delayed_blocks(X)
        sizes = X.chunks[0]
    shared = once([answer, map_arrays(lambda array: array[:0], example)], name)
    return join_lazily([task(_answer, shared, block) for block in blocks], sizes, example)


def example_row(schema: Schema, X: Any) -> Array:
    """Return one row that the model accepts, with the dtype and place of the blocks of `X`."""
    row = place_of(X._meta).zeros((1, X.shape[1]), X.dtype)
    for index, column in enumerate(schema.columns[: X.shape[1]]):
        if column.categories and column.takes_numbers:  # A model may refuse an unknown category.
            row[0, index] = column.categories[0]
    return row


def _answer(shared: list[Any], X: Array) -> Any:
    answer, if_empty = shared
    if X.shape[0]:
        return answer(X)
    if not is_array(X):  # a partition of a frame
        return if_empty
    return map_arrays(lambda part: part if is_text(part) else place_of(X).asarray(part), if_empty)


def join_lazily(answers: list[Delayed], sizes: Sequence[float], example: Any) -> Any:
    """Join the blocks' answers into Dask arrays. `example` shows their dtypes and shapes."""
    import dask.array as da

    if isinstance(example, tuple | list):
        return (list if isinstance(example, list) else tuple)(
            join_lazily([answer[index] for answer in answers], sizes, part)
            for index, part in enumerate(example)
        )
    if place_of(example).is_host:  # The work may have been done on GPUs all the same.
        answers = [task(on_host, answer) for answer in answers]
    return da.concatenate(
        [
            da.from_delayed(answer, (size, *example.shape[1:]), example.dtype, example[:0])
            for answer, size in zip(answers, sizes, strict=True)
        ]
    )
