"""Checks of the arguments that must be arrays of numbers: matrices, vectors and weights.

The messages include the phrases that scikit-learn's estimator checks look for.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._arrays import (
    Array,
    Place,
    detach,
    is_array,
    is_sparse,
    namespace,
    place_of,
    refuse_dask,
    to_numpy,
)
from .._arrays.dtypes import computable, has_kind
from .._arrays.sparse import SparseTable
from .._arrays.torch_quirks import refuse_nested, refuse_vmap
from .._runtime.threads import spans
from .frames import is_series, numbers_of_collection
from .values import read_numbers

# Values tested at a time: the flags stay in cache and never amount to a copy of the data.
_VALUES_PER_CHECK = 2**20
_VALUES_PER_DEVICE_CHECK = 2**25


def as_numbers(name: str, value: Any, place: Place | None = None) -> Array:
    """Return a dense array of real numbers or booleans that its library can compute with.

    With `place`, it is moved there. `name` is what error messages call the argument.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = read_numbers(name, value)
    else:
        refuse_dask(name, value)
        refuse_nested(name, value)
        refuse_vmap(name, value)
        if is_sparse(value):
            raise TypeError(
                f"{name} is sparse, which only SciPy's tables of inputs may be, and not in lstsq. "
                f"Pass a dense array: {name}.toarray() or {name}.to_dense()."
            )
        if not is_array(value):
            value = numbers_of_collection(name, value)
    if has_kind(value, "complex floating"):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    return computable(value if place is None else place.asarray(value))


def as_matrix(name: str, value: Any, *, allow_no_rows: bool = False) -> Array:
    """Return a dense or sparse 2-D array of numbers, with at least one row and one column."""
    if not is_array(value) and is_series(value):
        raise ValueError(
            f"{name} must be 2-D, but is a series. Pass {name}.to_frame() if it is a column; "
            "select a row as frame.iloc[[i]]."
        )
    array = as_sparse(name, value) if issparse(value) else as_numbers(name, value)
    check_matrix_shape(name, tuple(array.shape), allow_no_rows=allow_no_rows)
    return array


def as_sparse(name: str, matrix: Any) -> SparseTable:
    check_matrix_shape(name, matrix.shape, allow_no_rows=True)
    table = SparseTable(matrix)
    return table.with_data(as_numbers(name, table.matrix.data))


def check_matrix_shape(name: str, shape: tuple[int, ...], *, allow_no_rows: bool = False) -> None:
    if len(shape) > 2:
        raise ValueError(
            f"{name} must be 2-D, rows by features; got shape {shape}. If it is a batch of "
            "tables, loop over them; only lstsq, knn and pairwise_distances take a batch. "
            f"Reshape your data if each item is one row: {name}.reshape(len({name}), -1)."
        )
    if len(shape) < 2:
        raise ValueError(
            f"{name} must be 2-D, rows by features; got shape {shape}. Reshape your data: "
            f"{name}.reshape(-1, 1) for one feature, {name}.reshape(1, -1) for one row."
        )
    if 0 in shape[allow_no_rows:]:
        lacks, unit = ("columns", "feature") if shape[0] or allow_no_rows else ("rows", "sample")
        raise ValueError(
            f"{name} has no {lacks}: 0 {unit}(s) (shape={shape}) while a minimum of 1 is required."
        )


def require_finite(name: str, array: Array, *, allow_nan: bool = False) -> None:
    """Raise if `array` holds infinity or, unless that is allowed, NaN."""
    if isinstance(array, SparseTable):
        array = array.matrix.data
    place = place_of(array)
    xp = place.xp
    if not has_kind(array, "real floating") or 0 in array.shape:
        return
    rows = array if array.ndim else array[None]
    n_values = _VALUES_PER_CHECK if place.is_host else _VALUES_PER_DEVICE_CHECK
    step = n_values // math.prod(rows.shape[1:])
    blocks = [rows[span, ...] for span in spans(rows.shape[0], step)]
    bad = None
    for block in blocks:
        if allow_nan:
            found = xp.count_nonzero(xp.isinf(block)) > 0
        elif xp.finfo(block.dtype).bits == 16:  # NumPy is very slow to find their extremes.
            found = ~xp.all(xp.isfinite(block))
        else:  # The extremes show NaN too, and need no array of flags.
            found = ~((xp.min(block) > -xp.inf) & (xp.max(block) < xp.inf))
        bad = found if bad is None else bad | found
    if not bad:
        return
    if not allow_nan and any(xp.any(xp.isnan(block)) for block in blocks):
        raise ValueError(f"{name} contains NaN. Drop or fill the missing values.")
    way_out = "Replace it with a number, or NaN for missing" if allow_nan else "Drop or replace it"
    raise ValueError(f"{name} contains infinity. {way_out}.")


def require_rows(name: str, array: Array, n_rows: int) -> None:
    if array.ndim == 0 or array.shape[0] != n_rows:
        raise ValueError(
            f"{name} must have one entry for each of the {n_rows} rows of X; got shape "
            f"{tuple(array.shape)}: inconsistent numbers of samples."
        )


def as_weights(
    sample_weight: Any, X: Array, *, allow_nan: bool = False, allow_all_zero: bool = False
) -> Array | None:
    """Return one finite weight >= 0 for each row of `X`, at its place and in the widest float.

    With `allow_nan`, NaN becomes 0.
    """
    if sample_weight is None:
        return None
    place = place_of(X)
    xp = place.xp
    weights = place.asarray(detach(as_numbers("sample_weight", sample_weight)), place.widest_float)
    if weights.ndim == 0:
        weights = xp.broadcast_to(weights, (X.shape[0],))
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1-D; got shape {tuple(weights.shape)}.")
    require_rows("sample_weight", weights, X.shape[0])
    if allow_nan:
        weights = xp.where(xp.isnan(weights), 0.0, weights)
    require_finite("sample_weight", weights)
    if xp.any(weights < 0):
        raise ValueError("sample_weight has negative values; every weight must be at least 0.")
    require_some_weight(allow_all_zero or xp.any(weights > 0))
    return weights


def require_some_weight(has_some: Any) -> None:
    if not has_some:
        raise ValueError("Every sample_weight is zero; at least one weight must be positive.")


def missing_by_column(rows: Array) -> np.ndarray:
    """Count the NaN in each column."""
    if isinstance(rows, SparseTable):
        columns = rows.matrix.indices[rows.matrix.data != rows.matrix.data]
        return np.bincount(columns, minlength=rows.shape[1])
    return to_numpy(namespace(rows).count_nonzero(rows != rows, axis=0))


def mean_of_rows(values: Array, weights: Array | None) -> Array:
    xp = namespace(values)
    if weights is None:
        return xp.mean(values, axis=0)
    return xp.sum(values * weights[:, None], axis=0) / xp.sum(weights)
