"""A fitted model's answers for the rows of a Dask array or frame, as Dask arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._arrays import Array, is_array, map_arrays, place_of
from .._data.frames import is_dask_frame
from .._data.schema import Schema
from .._data.targets import is_text
from .row_blocks import delayed_blocks, whole_rows
from .tasks import Delayed, on_host, once, task


def answer_by_blocks(answer: Callable[[Array], Any], name: str, schema: Schema, X: Any) -> Any:
    """`answer` gives one entry for each row: an array, or a tuple of them."""
    # Trying one row, or a frame's empty likeness, shows the results' form and most errors at once.
    if is_dask_frame(X):
        example = answer(X._meta)
        blocks = X.to_delayed()
        sizes = [math.nan] * len(blocks)
    else:
        X = whole_rows("X", X, allow_no_rows=True)
        example = answer(example_row(schema, X))
        blocks = delayed_blocks(X)
        sizes = X.chunks[0]
    shared = once([answer, map_arrays(lambda array: array[:0], example)], name)
    return join_lazily([task(_answer, shared, block) for block in blocks], sizes, example)


def example_row(schema: Schema, X: Any) -> Array:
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
    """`example` is an answer for any rows: an array, or a tuple of them."""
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
