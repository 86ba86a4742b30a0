"""Cutting a batch into stacks of problems, and picking and replacing members of a stack."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, TypeVar

from .._arrays import Array, map_arrays, namespace
from .._arrays.elementwise import clip
from .._runtime.threads import spans

Stacked = TypeVar("Stacked")
BatchIndex = tuple[int | slice, ...]


def cut_batch(shape: tuple[int, ...], most: int) -> Iterator[BatchIndex]:
    """Basic indices that cover the batch axes in order, with at most `most` problems each.

    Flattening the batch first would copy all of one that is strided or broadcast.
    """
    if not shape:
        yield ()
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    for leading in product(*map(range, shape[:axis])):
        for span in spans(shape[axis], most // math.prod(shape[axis + 1 :])):
            yield (*leading, span)


def stack_at(batch: Array, index: BatchIndex) -> Array:
    """(..., rows, columns) -> (problems, rows, columns)."""
    part = batch[(*index, ...)]
    return namespace(batch).reshape(part, (math.prod(part.shape[:-2]), *batch.shape[-2:]))


def select(stacked: Stacked, chosen: Array) -> Stacked:
    """The chosen members of each array in `stacked`; no copy if that is all of them."""
    if namespace(chosen).all(chosen):
        return stacked
    return map_arrays(lambda array: array[chosen], stacked)


def replace(stacked: Any, chosen: Array, members: Any) -> Any:
    """The inverse of `select`: `stacked` with `members` in the chosen positions."""
    if stacked is None:
        return None
    if isinstance(stacked, tuple):
        parts = (replace(old, chosen, new) for old, new in zip(stacked, members, strict=True))
        return type(stacked)(*parts)
    xp = namespace(chosen)
    positions = clip(xp.cumulative_sum(xp.astype(chosen, xp.int64)) - 1, low=0)
    is_chosen = xp.reshape(chosen, (-1,) + (1,) * (stacked.ndim - 1))
    return xp.where(is_chosen, xp.take(members, positions, axis=0), stacked)
