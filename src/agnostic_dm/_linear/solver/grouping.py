"""Read labels that group the rows, and solve one problem for each group.

The labels are the `groups` of `lstsq`, or the clusters of robust standard errors.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays import Array, as_float, is_array, memory_limit_at, place_of, to_numpy
from ..._arrays.selection import gather
from ..._data.dataset import CLASSES, Task
from ..._data.dropped_rows import fill_dropped_targets, take_rows
from ..._data.frames import as_table, is_frame, is_series
from ..._data.targets import as_label_array, encode_labels, is_text
from ..._runtime.threads import spans
from .batch import ResultFields

# A group is padded to at most this many times its rows.
_MOST_PADDING = 1.2


def solve_groups(
    solve: Callable[..., ResultFields], problem: tuple[Any, ...], codes: Array, ridge: Any
) -> ResultFields:
    """Solve a problem for each group. `codes` is the (rows,) position of each row's group.

    Groups of about the same size are padded with rows of weight 0 to equal length, and passed as
    one batch to `solve(A, b, weights, ridge, *others)`. `problem` is `(A, b, weights, *others)`.
    """
    A, b, weights, *others = problem
    place = place_of(A)
    xp = place.xp
    sizes = np.bincount(to_numpy(codes))
    starts = np.cumsum(sizes) - sizes
    # A stable sort of 16-bit integers is a radix sort in NumPy, and much faster.
    order = xp.argsort(xp.astype(codes, xp.int16) if len(sizes) < 2**15 else codes, stable=True)
    by_size = np.argsort(sizes, stable=True)
    size_class = np.floor(np.log(sizes[by_size]) / np.log(_MOST_PADDING))
    if is_array(ridge) and tuple(ridge.shape) not in ((), (1,), sizes.shape):
        raise ValueError(f"ridge must be one number, or one for each of the {len(sizes)} groups.")
    results = []
    for similar in np.split(by_size, np.flatnonzero(np.diff(size_class)) + 1):
        n_rows = int(sizes[similar[-1]])
        row_bytes = 8 * (A.shape[1] + (b.shape[1] if b.ndim > 1 else 1) + 4)
        for span in spans(len(similar), memory_limit_at(place) // (4 * n_rows * row_bytes)):
            chosen = similar[span]
            offsets, group_sizes = place.arange(n_rows), place.asarray(sizes[chosen, None])
            # (groups, n_rows): each group's row numbers, with its last one repeated as padding
            positions = place.asarray(starts[chosen, None]) + xp.minimum(offsets, group_sizes - 1)
            rows = gather(order, positions)
            row_weights = None if weights is None else gather(weights, rows)
            if sizes[chosen[0]] < n_rows:
                wide = place.widest_float
                row_weights = place.asarray([1.0] if weights is None else row_weights, wide)
                row_weights = xp.where(offsets < group_sizes, row_weights, 0.0)
            is_per_group = is_array(ridge) and ridge.shape == sizes.shape
            penalties = gather(ridge, place.asarray(chosen)) if is_per_group else ridge
            rest = (gather(other, rows) for other in others)
            results.append(solve(gather(A, rows), gather(b, rows), row_weights, penalties, *rest))
    original_order = place.asarray(np.argsort(by_size))
    return {
        name: gather(xp.concat([part[name] for part in results]), original_order)
        for name in results[0]
    }


def read_groups(groups: Any, problem: tuple[Array, Array, Any], omits: bool) -> tuple[Array, Array]:
    """Return the sorted labels, and the position of each row's label among them.

    `problem` is `(A, b, weights)`. A row that has no weight or is omitted may have a null label.
    """
    rows = problem[0]
    labels = as_label_array(groups)
    if tuple(labels.shape) != (rows.shape[0],):
        raise ValueError(
            f"groups must have one label for each of the {rows.shape[0]} rows; got shape "
            f"{tuple(labels.shape)}. For several keys, pass pandas.MultiIndex.from_frame(keys)."
        )
    try:
        return _encode(labels, rows)
    except ValueError:  # Look for the dropped rows only now, since that takes a pass over A.
        is_kept = ~_is_dropped(*problem, omits)
    groups, _ = fill_dropped_targets(groups, is_kept, Task(CLASSES, allow_no_weight=True))
    return _encode(as_label_array(groups), rows)


def read_clusters(groups: Any, is_used: Array) -> list[Array]:
    """Number the clusters of the rows that `is_used` flags, for each of one or two columns."""
    n_rows = is_used.shape[0]
    used = np.flatnonzero(to_numpy(is_used))
    columns = _columns_of(groups, n_rows)
    if len(columns) not in (1, 2):
        raise ValueError(
            f"groups has {len(columns)} columns, and errors are clustered in one way or two. Keep "
            "one or two; of columns that are nested, such as towns in states, keep the coarsest."
        )
    codes_by_column = []
    for column in columns:
        if (shape := tuple(column.shape)) != (n_rows,):
            raise ValueError(
                f"groups must have one label for each of the {n_rows} rows, in one column or two; "
                f"got shape {shape}."
            )
        labels = as_label_array(take_rows(column, used))
        codes_by_column.append(_encode(labels, is_used[is_used])[1])
    return codes_by_column


def _is_dropped(A: Array, b: Array, weights: Array | None, omits: bool) -> np.ndarray:
    """Flag the rows that would change nothing in any group: weightless or omitted ones."""
    place = place_of(A)
    xp = place.xp
    weights = place.full(A.shape[0], 1.0, place.widest_float) if weights is None else weights
    A, b, weights = (xp.reshape(as_float(v), (A.shape[0], -1)) for v in (A, b, weights))
    is_dropped = (weights[:, 0] == 0) & xp.all(xp.isfinite(A), axis=1)
    is_dropped &= xp.all(xp.isfinite(b), axis=1)
    if omits:
        is_dropped |= xp.any(xp.isnan(A), axis=1) | xp.all(xp.isnan(b), axis=1)
        is_dropped |= xp.isnan(weights[:, 0])
    return to_numpy(is_dropped)


def _columns_of(groups: Any, n_rows: int) -> list[Any]:
    """Split `groups` into columns. Each is a series or an array, and keeps its own dtype."""
    if table := as_table("groups", groups) if is_frame(groups) else None:
        return [column.to_native() for column in table.columns]
    if isinstance(groups, list | tuple) and len(groups) == 2 != n_rows and np.ndim(groups[0]):
        return [one if is_series(one) else as_label_array(one) for one in groups]
    labels = groups if is_series(groups) else as_label_array(groups)
    if len(labels.shape) == 2 and labels.shape[0] == n_rows:
        return [labels[:, column] for column in range(labels.shape[1])]
    return [labels]


def _encode(labels: Array, rows: Array) -> tuple[Array, Array]:
    """Return the sorted distinct labels and each label's position, at the place of `rows`."""
    try:
        if not is_text(labels):
            xp = place_of(labels).xp
            # Unlike a class, a group may be any float but NaN.
            if xp.isdtype(labels.dtype, "real floating") and xp.all(labels == labels):
                distinct = xp.sort(xp.unique_values(labels))
                codes = encode_labels(xp.searchsorted(distinct, labels), rows)[1]
                return place_of(rows).asarray(distinct), codes
        return encode_labels(labels, rows)
    except ValueError as error:
        raise ValueError(
            "groups must have one label for each row, all of one kind, and no null. Fill the "
            "nulls, or drop those rows."
        ) from error
