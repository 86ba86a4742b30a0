"""Index stacks: cut them from a batch, pick problems from them, and split them by target.

A batch has any number of leading axes. A stack has one, along which lie problems of one shape.
"""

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
# How many values are tested for NaN at a time, so that the flags take little memory.
_VALUES_PER_TEST = 2**22


def cut_batch(shape: tuple[int, ...], max_size: int) -> Iterator[BatchIndex]:
    """Yield indices that cover the batch axes in order, with at most `max_size` problems each.

    Flattening the batch instead would copy the whole of one that is strided or broadcast.
    """
    if not shape:
        yield ()
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= max_size)
    for leading in product(*map(range, shape[:axis])):
        for span in spans(shape[axis], max_size // math.prod(shape[axis + 1 :])):
            yield (*leading, span)


def stack_at(batch: Array, index: BatchIndex) -> Array:
    """Return the part of a (..., rows, columns) batch at `index`, as (problems, rows, columns)."""
    part = batch[(*index, ...)]
    return namespace(batch).reshape(part, (math.prod(part.shape[:-2]), *batch.shape[-2:]))


def select_problems(stacked: Stacked, chosen: Array) -> Stacked:
    """Keep the problems that `chosen` flags in each array. If it flags all, nothing is copied."""
    if namespace(chosen).all(chosen):
        return stacked
    return map_arrays(lambda array: array[chosen], stacked)


def replace_problems(stacked: Any, chosen: Array, replacements: Any) -> Any:
    """Undo `select_problems`: return `stacked` with `replacements` where `chosen` is True."""
    if stacked is None:
        return None
    if isinstance(stacked, tuple):
        pairs = zip(stacked, replacements, strict=True)
        parts = (replace_problems(old, chosen, new) for old, new in pairs)
        return type(stacked)(*parts)
    xp = namespace(chosen)
    positions = clip(xp.cumulative_sum(xp.astype(chosen, xp.int64)) - 1, low=0)
    is_chosen = xp.reshape(chosen, (-1,) + (1,) * (stacked.ndim - 1))
    return xp.where(is_chosen, xp.take(replacements, positions, axis=0), stacked)


def target_groups(problems: Problems, omit: bool) -> Iterator[tuple[tuple[int, ...], Problems]]:
    """Yield the positions of each group of targets that use the same rows, and its problems.

    With `omit`, a row that holds NaN gets weight 0 in those problems. Without it, all the targets
    are one group.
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
    for positions in _targets_with_same_rows(usable):
        kept = usable[:, :, positions[0] : positions[0] + 1]
        group = Problems(design, take_targets(targets, positions), weights)
        if not xp.all(kept):
            row_weights = (
                xp.astype(kept, place.widest_float) if weights is None else widened(weights)
            )
            group = group._replace(weights=xp.where(kept, row_weights, 0.0), kept=kept)
        yield positions, group


def take_targets(values: Array, positions: tuple[int, ...]) -> Array:
    """Pick ascending `positions` along the last axis, as a view if they are consecutive."""
    if len(positions) == positions[-1] - positions[0] + 1:
        return values[..., positions[0] : positions[-1] + 1]
    return namespace(values).stack([values[..., position] for position in positions], axis=-1)


def _is_present(values: Array) -> Array:
    return values == values  # Unlike `isnan`, this takes every dtype.


def _targets_with_same_rows(usable: Array) -> list[tuple[int, ...]]:
    """Group the targets, given (problems, rows, targets) flags for the rows that each can use.

    The targets with no NaN of their own form one group. Each of the others is a group by itself.
    """
    xp = namespace(usable)
    flags = to_numpy(xp.all(usable == xp.any(usable, axis=2, keepdims=True), axis=(0, 1)))
    complete = tuple(i for i, is_complete in enumerate(flags) if is_complete)
    others: list[tuple[int, ...]] = [(i,) for i, is_complete in enumerate(flags) if not is_complete]
    return [complete, *others] if complete else others
