"""One problem for each label: groups of about the same size become a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Array, is_array, memory_limit_at, place_of, to_numpy
from .._arrays.selection import gather
from .._data.targets import as_label_array, encode_labels, is_text
from .._runtime.threads import spans
from .batch import Fields

# A group is padded to at most this many times its rows.
_MOST_PADDING = 1.2


def read_groups(groups: Any, rows: Array) -> tuple[Array, Array]:
    """The sorted labels, and each row's position among them."""
    labels = as_label_array(groups)
    if tuple(labels.shape) != (rows.shape[0],):
        raise ValueError(
            f"groups must have one label for each of the {rows.shape[0]} rows; got shape "
            f"{tuple(labels.shape)}. For several keys, pass pandas.MultiIndex.from_frame(keys)."
        )
    try:
        if not is_text(labels) and place_of(labels).xp.isdtype(labels.dtype, "real floating"):
            labels = place_of(rows).asarray(labels)
            xp = place_of(rows).xp
            if xp.all(labels == labels):  # Unlike a class, a group may be any number.
                distinct = xp.sort(xp.unique_values(labels))
                return distinct, encode_labels(xp.searchsorted(distinct, labels), rows)[1]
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
