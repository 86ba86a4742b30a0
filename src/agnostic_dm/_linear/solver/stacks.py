"""Cutting a batch into stacks of problems, and picking and replacing members of a stack."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, TypeVar

from ..._arrays import Array, map_arrays, namespace, to_numpy
from ..._arrays.elementwise import clip
from ..._engines.contract.linear_problems import Problems
from ..._engines.contract.linear_rows import widened
from ..._runtime.threads import spans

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


# Leaving out the rows that hold NaN, for each problem and each target.

# Values tested at a time, so that the flags never amount to a copy of a tall design.
_VALUES_PER_TEST = 2**22


def target_groups(problems: Problems, omit: bool) -> Iterator[tuple[tuple[int, ...], Problems]]:
    """The positions of targets that use the same rows, and their problems with only those rows.

    Unless gaps are omitted, all the targets are one group.
    """
    if not omit:
        yield tuple(range(problems.targets.shape[2])), problems
        return
    place = problems.place
    xp = place.xp
    design, targets, weights, _ = problems
    count, n_rows, n_columns = design.shape
    blocks = spans(n_rows, _VALUES_PER_TEST // (count * n_columns))
    complete = xp.concat(
        [xp.all(_is_present(design[:, rows, :]), axis=2, keepdims=True) for rows in blocks], axis=1
    )
    if weights is not None:
        complete = complete & _is_present(weights)
    usable = complete & _is_present(targets)
    for positions in _alike(usable):
        kept = usable[:, :, positions[0] : positions[0] + 1]
        group = Problems(design, take_targets(targets, positions), weights)
        if not xp.all(kept):
            given = xp.astype(kept, place.widest_float) if weights is None else widened(weights)
            group = group._replace(weights=xp.where(kept, given, 0.0), kept=kept)
        yield positions, group


def take_targets(values: Array, positions: tuple[int, ...]) -> Array:
    """Along the last axis; the positions ascend."""
    if len(positions) == positions[-1] - positions[0] + 1:
        return values[..., positions[0] : positions[-1] + 1]
    return namespace(values).stack([values[..., position] for position in positions], axis=-1)


def _is_present(values: Array) -> Array:
    return values == values  # Unlike `isnan`, this takes every dtype.


def _alike(usable: Array) -> list[tuple[int, ...]]:
    """The targets that can use the most rows share one factor; each of the others has its own."""
    xp = namespace(usable)
    is_whole = xp.all(usable == xp.any(usable, axis=2, keepdims=True), axis=(0, 1))
    flags = to_numpy(is_whole)
    whole = tuple(i for i, flag in enumerate(flags) if flag)
    others: list[tuple[int, ...]] = [(i,) for i, flag in enumerate(flags) if not flag]
    return [whole, *others] if whole else others
