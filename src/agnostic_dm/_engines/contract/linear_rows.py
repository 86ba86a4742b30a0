"""Read a stack of least-squares problems in blocks of rows that fit in cache or in memory.

The *working design* is each row minus an origin, behind a column of ones if there is an intercept,
times the square root of the row's weight. Shapes count m problems.
"""

from collections.abc import Callable
from operator import add
from typing import TypeVar

from ..._arrays import HOST, Array, exact_matmul, place_of
from ..._arrays.elementwise import power_of_two_below, unit_of
from ..._runtime.threads import spans, thread_fold
from .linear_problems import Origin, Problems, Settings

# A block of rows this large stays in a core's cache between the operations on it.
_CACHE_BYTES = 768 * 2**10
# At most this many copies of a block exist at once.
_COPIES_OF_BLOCK = 6
# The origin of an unweighted problem is the mean of about this many evenly spaced rows.
_ORIGIN_ROWS = 512

Partial = TypeVar("Partial")


def fold_rows(
    problems: Problems,
    settings: Settings,
    summarize: Callable[[slice], Partial],
    merge: Callable[[Partial, Partial], Partial],
    most_rows: int = 2**31,
) -> Partial:
    """Summarise each block of rows, and merge the summaries. A thread holds one at a time."""
    count, n_rows, n_columns = problems.design.shape
    block_bytes = settings.memory_limit // (_COPIES_OF_BLOCK * settings.n_threads)
    if problems.place == HOST:
        block_bytes = min(block_bytes, count * _CACHE_BYTES)
    row_bytes = 8 * count * (n_columns + problems.targets.shape[2] + 1)
    # With fewer rows than this, merging a summary would cost more than making it.
    blocks = spans(n_rows, max(min(block_bytes // row_bytes, most_rows), 2 * n_columns, 32))
    return thread_fold(summarize, merge, blocks, settings.n_threads)


def sum_over_rows(
    problems: Problems, settings: Settings, terms: Callable[[slice], tuple[Array, ...]]
) -> tuple[Array, ...]:
    """Add up the tuples of arrays that `terms` returns for each block of rows."""
    return fold_rows(problems, settings, terms, lambda a, b: tuple(map(add, a, b)))


def working_rows(
    problems: Problems, origin: Origin | None, rows: slice, root_unit: Array | None = None
) -> tuple[Array, Array]:
    """Return rows of the working design and targets. They may be views: do not write to them."""
    place = problems.place
    xp = place.xp
    design, targets = given_rows(problems, rows)
    if origin is not None:
        ones = xp.ones_like(targets[:, :, :1])
        design = xp.concat([ones, design], axis=2)
        design -= xp.concat([xp.zeros_like(ones[:, :1, :]), origin.design], axis=2)
        targets = targets - origin.targets
    if problems.weights is not None:
        roots = xp.sqrt(widened(problems.weights[:, rows, :]))
        if root_unit is not None:
            roots = roots / root_unit
        design, targets = design * roots, targets * roots
    return design, targets


def given_rows(problems: Problems, rows: slice) -> tuple[Array, Array]:
    """Return rows of the caller's design and targets, with zeros in rows that are left out."""
    design, targets = widened(problems.design[:, rows, :]), widened(problems.targets[:, rows, :])
    if problems.kept is None:
        return design, targets
    where = problems.place.xp.where
    kept = problems.kept[:, rows, :]
    return where(kept, design, 0.0), where(kept, targets, 0.0)


def widened(array: Array) -> Array:
    """Convert the array to the widest float of its device, in which all arithmetic is done."""
    place = place_of(array)
    return place.xp.astype(array, place.widest_float, copy=False)


def find_root_unit(problems: Problems) -> Array:
    """Return the (m, 1, 1) powers of two that bring the largest sqrt(weight) into [1/2, 1)."""
    place = problems.place
    if problems.weights is None:
        return place.full((problems.design.shape[0], 1, 1), 1.0, place.widest_float)
    heaviest = place.xp.max(widened(problems.weights), axis=1, keepdims=True)
    return 2 * power_of_two_below(place.xp.sqrt(heaviest))


def find_origin(problems: Problems, settings: Settings) -> Origin | None:
    """Return a point near the weighted mean, at which a constant column becomes exactly zero."""
    if not settings.fit_intercept:
        return None
    xp = problems.place.xp
    design, targets, weights, kept = problems
    if weights is None:
        step = max(1, design.shape[1] // _ORIGIN_ROWS)
        design, targets = design[:, ::step, :], targets[:, ::step, :]
        shares = xp.full_like(widened(design[:, :, :1]), 1 / design.shape[1])
    else:
        weights = widened(weights)
        # Their sum may overflow where no weight does.
        weights = weights / unit_of(weights, axis=1)
        total = xp.sum(weights, axis=1, keepdims=True)
        shares = weights / xp.where(total > 0, total, 1.0)
    # Averaging differences from a row that counts is what keeps constant columns exact.
    heaviest = xp.argmax(shares, axis=1, keepdims=True)
    sample = Problems(design, targets, None, kept)
    heaviest_rows = Problems._make(
        None if part is None else xp.take_along_axis(part, heaviest, axis=1) for part in sample
    )
    anchors = given_rows(heaviest_rows, slice(None))

    def offsets(rows: slice) -> tuple[Array, ...]:
        return tuple(
            exact_matmul(shares[:, rows, :].mT, part - anchor)
            for part, anchor in zip(given_rows(sample, rows), anchors, strict=True)
        )

    design_offset, target_offset = sum_over_rows(sample, settings, offsets)
    return Origin(anchors[0] + design_offset, anchors[1] + target_offset)
