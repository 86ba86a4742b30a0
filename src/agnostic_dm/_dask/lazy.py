"""A fitted model's answers for the rows of a Dask array, as Dask arrays."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from .._arrays import Array, map_arrays, place_of
from .blocks import delayed_blocks, whole_rows
from .tasks import Delayed, once, snapshot, task

Method = TypeVar("Method", bound=Callable[..., Any])


def with_dask_form(method: Method) -> Method:
    """For a method of `X` whose results have one entry a row."""

    @wraps(method)
    def call(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        X = args[0] if args else kwargs.get("X")
        if not model._needs_dask(X):
            return method(model, *args, **kwargs)
        given = inspect.signature(method).bind(model, *args, **kwargs).arguments
        options = {name: value for name, value in given.items() if name not in ("self", "X")}
        return model._answer_on_dask(X, method.__name__, options)

    return cast(Method, call)


def answer_by_blocks(model: Any, X: Any, method: str, options: dict[str, Any]) -> Any:
    model, X = snapshot(model), whole_rows("X", X)
    # Trying one row shows the results' form, and most errors before any work.
    example = getattr(model, method)(example_row(model, X), **options)
    shared = once(model), method, once(options), once([map_arrays(lambda a: a[:0], example)])
    return join_lazily([task(_answer, *shared, b) for b in delayed_blocks(X)], X.chunks[0], example)


def example_row(model: Any, X: Any) -> Array:
    model._require_fitted()
    place, columns = place_of(X._meta), model._schema.columns
    row = place.zeros((1, X.shape[1]), X.dtype)
    for index, column in enumerate(columns[: X.shape[1]]):
        if column.levels and column.takes_numbers:  # A model may refuse an unknown level.
            row[0, index] = column.levels[0]
    return row


def _answer(model: Any, method: str, options: dict[str, Any], if_empty: list[Any], X: Array) -> Any:
    return getattr(model, method)(X, **options) if X.shape[0] else if_empty[0]


def join_lazily(answers: list[Delayed], sizes: Sequence[float], example: Any) -> Any:
    """`example` is an answer for any rows: an array, or a tuple of them."""
    import dask.array as da

    if isinstance(example, tuple):
        return tuple(
            join_lazily([answer[index] for answer in answers], sizes, part)
            for index, part in enumerate(example)
        )
    return da.concatenate(
        [
            da.from_delayed(answer, (size, *example.shape[1:]), example.dtype, example[:0])
            for answer, size in zip(answers, sizes, strict=True)
        ]
    )
