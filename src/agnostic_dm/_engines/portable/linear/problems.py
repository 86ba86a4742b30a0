"""A stack of least-squares problems, and how it is read in blocks of rows.

The primitives solve for a *working design*: each row less an origin, behind a column of ones if
there is an intercept, times the root of the row's weight. The origin only has to lie near the mean,
because the column of ones takes up the rest. Shapes below count m problems, n rows, p columns,
k targets and q unknowns: p, or p + 1 with an intercept.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from typing import Any, NamedTuple, TypeVar

from ...._arrays import HOST, Array, Place, exact_matmul, place_of
from ...._threads import checkpoint, serial_blas, spans, thread_map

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
    rcond: float | None = None
    keep_factor: bool = False
    # Limits on the sum of the columns' variance inflation factors, which is condition**2 / q.
    qr_above: float = math.inf  # QR's factor has more digits than Cholesky's
    refine_above: float = math.inf  # needs `keep_factor`


class Problems(NamedTuple):
    """The caller's numbers in their own dtypes, as views where possible."""

    design: Array  # (m, n, p)
    targets: Array  # (m, n, k)
    weights: Array | None  # (m, n, 1)
    kept: Array | None = None  # (m, n, 1) bool; any other row has weight 0, and may hold NaN

    @property
    def place(self) -> Place:
        return place_of(self.design)


class Origin(NamedTuple):
    design: Array  # (m, 1, p)
    targets: Array  # (m, 1, k)


class KeptFactor(NamedTuple):
    """What stands in for the rows after a fit; r is min(n, q). Ridge shows only in `root`."""

    triangle: Array  # (m, r, q): R of the working design
    targets: Array  # (m, r, k): Q.mT @ the working targets
    leftover: Array  # (m, k): the targets' squares that Q does not reach
    root: Array  # (m, q, r): root @ root.mT inverts the Gram matrix, among the solutions allowed
    is_estimable: Array  # (m, q) bool, for the caller's coefficients


class Fit(NamedTuple):
    coefficients: Array  # (m, q, k), of the working design
    origin: Origin | None  # None without an intercept
    rank: Array  # (m,), not counting the intercept
    squares: Array  # (m, k): the weighted sum of squared residuals
    # (m,), in the Frobenius norm, with columns of unit length and without those beyond the rank
    condition: Array
    factor: KeptFactor | None
    intercept: Array | None = None  # (m, k), if it is known better than the coefficients give it


def full_rank_fit(
    coefficients: Array,
    origin: Origin | None,
    squares: Array,
    condition: Array,
    triangle_and_root: tuple[Array, Array] | None,
) -> Fit:
    place, (count, n_unknowns, _) = place_of(coefficients), coefficients.shape
    factor = None
    if triangle_and_root is not None:
        triangle, root = triangle_and_root
        is_estimable = place.full((count, n_unknowns), True, place.xp.bool)
        targets = exact_matmul(triangle, coefficients)
        factor = KeptFactor(triangle, targets, squares, root, is_estimable)
    rank = place.full(count, n_unknowns - (origin is not None), place.xp.int64)
    return Fit(coefficients, origin, rank, squares, condition, factor)


def widened(array: Array) -> Array:
    """The array in the dtype of all arithmetic: the widest float of its device."""
    place = place_of(array)
    return place.xp.astype(array, place.widest_float, copy=False)


def given_rows(problems: Problems, rows: slice) -> tuple[Array, Array]:
    """Rows of the caller's design and targets, with zeros for those that are left out."""
    design, targets = widened(problems.design[:, rows, :]), widened(problems.targets[:, rows, :])
    if problems.kept is None:
        return design, targets
    where, kept = problems.place.xp.where, problems.kept[:, rows, :]
    return where(kept, design, 0.0), where(kept, targets, 0.0)


def working_rows(problems: Problems, origin: Origin | None, rows: slice) -> tuple[Array, Array]:
    """Rows of the working design and targets. They may be the caller's memory: do not write."""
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
        design, targets = design * roots, targets * roots
    return design, targets


def fold_rows(
    problems: Problems,
    settings: Settings,
    summarize: Callable[[slice], Part],
    merge: Callable[[Part, Part], Part],
    most_rows: int = 2**31,
) -> Part:
    """Summarise each block of rows, and merge the summaries. A thread holds one at a time."""
    count, n_rows, n_columns = problems.design.shape
    block_bytes = settings.memory_limit // (_COPIES_OF_BLOCK * settings.n_threads)
    if problems.place == HOST:
        block_bytes = min(block_bytes, count * _CACHE_BYTES)
    row_bytes = 8 * count * (n_columns + problems.targets.shape[2] + 1)
    # With fewer rows than this, merging a summary would cost more than making it.
    blocks = spans(n_rows, max(min(block_bytes // row_bytes, most_rows), 2 * n_columns, 32))
    shares = [blocks[span] for span in spans(len(blocks), -(-len(blocks) // settings.n_threads))]

    def of_block(rows: slice) -> Part:
        checkpoint()
        return summarize(rows)

    with serial_blas() if len(shares) > 1 else nullcontext():
        parts = thread_map(
            lambda share: reduce(merge, map(of_block, share)), shares, settings.n_threads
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
    design, targets, weights, kept = problems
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
