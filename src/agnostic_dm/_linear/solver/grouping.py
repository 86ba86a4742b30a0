"""One problem for each label: groups of about the same size become a batch."""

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
from .batch import Fields

# A group is padded to at most this many times its rows.
_MOST_PADDING = 1.2


def read_groups(groups: Any, problem: tuple[Array, Array, Any], omits: bool) -> tuple[Array, Array]:
    """The sorted labels, and each row's position among them. A dropped row may lack a label."""
    rows = problem[0]
    labels = as_label_array(groups)
    if tuple(labels.shape) != (rows.shape[0],):
        raise ValueError(
            f"groups must have one label for each of the {rows.shape[0]} rows; got shape "
            f"{tuple(labels.shape)}. For several keys, pass pandas.MultiIndex.from_frame(keys)."
        )
    try:
        return _encode(labels, rows)
    except ValueError:  # Only nulls make it worth a pass to find the rows that are dropped.
        is_kept = ~_is_dropped(*problem, omits)
    groups, _ = fill_dropped_targets(groups, is_kept, Task(CLASSES, allow_no_weight=True))
    return _encode(as_label_array(groups), rows)


def _is_dropped(A: Array, b: Array, weights: Array | None, omits: bool) -> np.ndarray:
    """Flags for the rows that would change nothing in any group."""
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


def read_clusters(groups: Any, is_used: Array) -> list[Array]:
    """For one column of labels or two, the position of each used row's label among them."""
    n_rows = is_used.shape[0]
    used = np.flatnonzero(to_numpy(is_used))
    columns = _columns_of(groups, n_rows)
    if len(columns) not in (1, 2):
        raise ValueError(
            f"groups has {len(columns)} columns, and errors are clustered in one way or two. Keep "
            "one or two; of columns that are nested, such as towns in states, keep the coarsest."
        )
    ways = []
    for column in columns:
        if (shape := tuple(column.shape)) != (n_rows,):
            raise ValueError(
                f"groups must have one label for each of the {n_rows} rows, in one column or two; "
                f"got shape {shape}."
            )
        ways.append(_encode(as_label_array(take_rows(column, used)), is_used[is_used])[1])
    return ways


def _columns_of(groups: Any, n_rows: int) -> list[Any]:
    """Each is a series or an array, and keeps its own dtype."""
    if table := as_table("groups", groups) if is_frame(groups) else None:
        return [column.to_native() for column in table.columns]
    if isinstance(groups, list | tuple) and len(groups) == 2 != n_rows and np.ndim(groups[0]):
        return [one if is_series(one) else as_label_array(one) for one in groups]
    labels = groups if is_series(groups) else as_label_array(groups)
    if len(labels.shape) == 2 and labels.shape[0] == n_rows:
        return [labels[:, column] for column in range(labels.shape[1])]
    return [labels]


def _encode(labels: Array, rows: Array) -> tuple[Array, Array]:
    try:
        if not is_text(labels) and place_of(labels).xp.isdtype(labels.dtype, "real floating"):
            xp = place_of(labels).xp
            if xp.all(labels == labels):  # Unlike a class, a group may be any number.
                distinct = xp.sort(xp.unique_values(labels))
                codes = encode_labels(xp.searchsorted(distinct, labels), rows)[1]
                return place_of(rows).asarray(distinct), codes
        return encode_labels(labels, rows)
    except ValueError as error:
        raise ValueError(
            "groups must have one label for each row, all of one kind, and no null. Fill the "
            "nulls, or drop those rows."
        ) from error


def solve_groups(
    solve: Callable[..., Fields], problem: tuple[Array, Array, Any], codes: Array, ridge: Any
) -> Fields:
    """`solve(A, b, weights, ridge)` takes a batch. Padding is a group's last row, at weight 0."""
    A, b, weights = problem
    place = place_of(A)
    xp = place.xp
    sizes = np.bincount(to_numpy(codes))
    starts = np.cumsum(sizes) - sizes
    order = xp.argsort(xp.astype(codes, xp.int16) if len(sizes) < 2**15 else codes, stable=True)
    by_size = np.argsort(sizes, stable=True)
    size_class = np.floor(np.log(sizes[by_size]) / np.log(_MOST_PADDING))
    if is_array(ridge) and tuple(ridge.shape) not in ((), (1,), sizes.shape):
        raise ValueError(f"ridge must be one number, or one for each of the {len(sizes)} groups.")
    found = []
    for alike in np.split(by_size, np.flatnonzero(np.diff(size_class)) + 1):
        n_rows = int(sizes[alike[-1]])
        row_bytes = 8 * (A.shape[1] + (b.shape[1] if b.ndim > 1 else 1) + 4)
        for span in spans(len(alike), memory_limit_at(place) // (4 * n_rows * row_bytes)):
            chosen = alike[span]
            within, own_sizes = place.arange(n_rows), place.asarray(sizes[chosen, None])
            rows = gather(
                order, place.asarray(starts[chosen, None]) + xp.minimum(within, own_sizes - 1)
            )
            given = None if weights is None else gather(weights, rows)
            if sizes[chosen[0]] < n_rows:
                given = (
                    place.full(1, 1.0, place.widest_float)
                    if given is None
                    else place.asarray(given, place.widest_float)
                )
                given = xp.where(within < own_sizes, given, 0.0)
            penalties = (
                gather(ridge, place.asarray(chosen))
                if is_array(ridge) and ridge.shape == sizes.shape
                else ridge
            )
            found.append(solve(gather(A, rows), gather(b, rows), given, penalties))
    back = place.asarray(np.argsort(by_size))
    return {name: gather(xp.concat([part[name] for part in found]), back) for name in found[0]}
