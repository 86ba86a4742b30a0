"""A stack of least-squares problems, and how it is read in blocks of rows.

The primitives solve for a *working design*: each row less an origin, behind a column of ones if
there is an intercept, times the root of the row's weight. The origin only has to lie near the mean,
because the column of ones takes up the rest. Shapes below count m problems, n rows, p columns,
k targets and q unknowns: p, or p + 1 with an intercept.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from typing import Any, NamedTuple, TypeVar

from ...._arrays import HOST, Array, Place, place_of
from ...._threads import serial_blas, spans, thread_map

Part = TypeVar("Part")

# A block of rows this large stays in a core's cache between the operations on it.
_CACHE_BYTES = 768 * 2**10
# The copies of a block that exist at once, at most.
_COPIES_OF_BLOCK = 6
# Evenly spaced rows that place the origin of an unweighted problem.
_ORIGIN_ROWS = 512


class Settings(NamedTuple):
    fit_intercept: bool
    n_threads: int
    memory_limit: int
    ridge: float = 0.0
    keep_factor: bool = False


class Problems(NamedTuple):
    """The caller's numbers in their own dtypes, as views where possible."""

    design: Array  # (m, n, p)
    targets: Array  # (m, n, k)
    weights: Array | None  # (m, n, 1)

    @property
    def place(self) -> Place:
        return place_of(self.design)


class Origin(NamedTuple):
    design: Array  # (m, 1, p)
    targets: Array  # (m, 1, k)


class Fit(NamedTuple):
    coefficients: Array  # (m, q, k), of the working design
    origin: Origin | None  # None without an intercept
    rank: Array  # (m,), not counting the intercept
    factor: Array | None  # (m, min(n, q), q): R of the working design, if it was to be kept


def widened(array: Array) -> Array:
    """The array in the dtype of all arithmetic: the widest float of its device."""
    place = place_of(array)
    return place.xp.astype(array, place.widest_float, copy=False)


def working_rows(problems: Problems, origin: Origin | None, rows: slice) -> tuple[Array, Array]:
    """Rows of the working design and targets. They may be the caller's memory: do not write."""
    place = problems.place
    xp = place.xp
    design, targets = widened(problems.design[:, rows, :]), widened(problems.targets[:, rows, :])
    if origin is not None:
        ones = xp.ones_like(targets[:, :, :1])
        design = xp.concat([ones, design], axis=2)
        design -= xp.concat([xp.zeros_like(ones[:, :1, :]), origin.design], axis=2)
        targets = targets - origin.targets
    if problems.weights is not None:
        roots = xp.sqrt(widened(problems.weights[:, rows, :]))
        design, targets = design * roots, targets * roots
    return design, targets


def fold_rows(
    problems: Problems,
    settings: Settings,
    summarize: Callable[[slice], Part],
    merge: Callable[[Part, Part], Part],
) -> Part:
    """Summarise each block of rows, and merge the summaries. A thread holds one at a time."""
    count, n_rows, n_columns = problems.design.shape
    block_bytes = settings.memory_limit // (_COPIES_OF_BLOCK * settings.n_threads)
    if problems.place == HOST:
        block_bytes = min(block_bytes, count * _CACHE_BYTES)
    row_bytes = 8 * count * (n_columns + problems.targets.shape[2] + 1)
    # With fewer rows than this, merging a summary would cost more than making it.
    blocks = spans(n_rows, max(block_bytes // row_bytes, 2 * n_columns, 32))
    shares = [blocks[span] for span in spans(len(blocks), -(-len(blocks) // settings.n_threads))]
    with serial_blas() if len(shares) > 1 else nullcontext():
        parts = thread_map(
            lambda share: reduce(merge, map(summarize, share)), shares, settings.n_threads
        )
    return reduce(merge, parts)


def sum_over_rows(
    problems: Problems, settings: Settings, terms: Callable[[slice], tuple[Array, ...]]
) -> tuple[Array, ...]:
    def add(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(a + b for a, b in zip(left, right, strict=True))

    return fold_rows(problems, settings, terms, add)


def find_origin(problems: Problems, settings: Settings) -> Origin | None:
    """A point near the weighted mean, at which a constant column becomes exactly zero."""
    if not settings.fit_intercept:
        return None
    xp = problems.place.xp
    design, targets, weights = problems
    if weights is None:
        step = max(1, design.shape[1] // _ORIGIN_ROWS)
        design, targets = design[:, ::step, :], targets[:, ::step, :]
        shares = xp.full_like(widened(design[:, :, :1]), 1 / design.shape[1])
    else:
        weights = widened(weights)
        total = xp.sum(weights, axis=1, keepdims=True)
        shares = weights / xp.where(total > 0, total, 1.0)
    # Averaging differences from a row that counts is what keeps constant columns exact.
    heaviest = xp.argmax(shares, axis=1, keepdims=True)
    anchors = [widened(xp.take_along_axis(part, heaviest, axis=1)) for part in (design, targets)]

    def offsets(rows: slice) -> tuple[Array, ...]:
        return tuple(
            xp.sum((widened(part[:, rows, :]) - anchor) * shares[:, rows, :], axis=1, keepdims=True)
            for part, anchor in zip((design, targets), anchors, strict=True)
        )

    design_offset, target_offset = sum_over_rows(Problems(design, targets, None), settings, offsets)
    return Origin(anchors[0] + design_offset, anchors[1] + target_offset)
