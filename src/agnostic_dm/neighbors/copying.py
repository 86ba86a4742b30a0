"""The copy of the training rows that `fit` makes, so that the caller is free to change `X`."""

import math
import mmap
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._arrays import HOST, Array, copy_of, is_array, namespace, place_of, require_memory
from .._arrays.sparse import SparseTable
from .._data.frames import is_frame
from .._data.schema import Schema


def rows_to_keep(X: Any, rows: Array, schema: Schema, copy_X: bool) -> tuple[Array, bool]:
    """Return the rows for the model, and whether they still share memory with the caller's `X`.

    `rows` and `schema` are what reading `X` gave.
    """
    if schema_has_codes(schema) or not _may_share_memory(X, rows):
        return rows, False
    if not copy_X or _is_memory_map(_parts(rows)[0]):
        return rows, True
    way_out = "Pass copy_X=False, and leave X unchanged while the model is in use"
    require_memory(place_of(rows), sum(map(_n_bytes, _parts(rows))), "a copy of X", way_out)
    try:
        return SparseTable(rows.matrix.copy()) if issparse(X) else copy_of(rows), False
    except MemoryError as error:  # A limit on the process does not show in the free memory.
        raise MemoryError(f"There is not enough memory for a copy of X. {way_out}.") from error


def schema_has_codes(schema: Schema) -> bool:
    """Return whether reading replaces levels or times by numbers, which it does in a new array."""
    return any(column.categories or column.time for column in schema.columns)


def _may_share_memory(X: Any, rows: Array) -> bool:
    if is_frame(X) or isinstance(X, list | tuple):  # These are always read into a new array.
        return False
    if issparse(X):  # A change of format or of dtype may leave some of the parts shared.
        given = [part for part in vars(X).values() if isinstance(part, np.ndarray)]
        return any(np.may_share_memory(own, part) for own in _parts(rows) for part in given)
    if isinstance(X, np.ndarray):
        return np.may_share_memory(X, rows)
    if is_array(X) and place_of(X) != HOST:  # Reading copies only to widen the dtype.
        return _n_bytes(rows) == _n_bytes(X)
    return True  # Any other object may have handed NumPy its own buffer.


def _is_memory_map(array: Array) -> bool:
    """Return whether the array is a view of a `numpy.memmap`, or of any map that is read-only.

    Other maps do not count, since they include the memory that processes share as a buffer.
    """
    owner, is_of_a_file = array, False
    while isinstance(owner, np.ndarray | memoryview):
        is_of_a_file |= isinstance(owner, np.memmap)
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, mmap.mmap) and (is_of_a_file or memoryview(owner).readonly)


def _parts(rows: Array) -> list[Array]:
    if isinstance(rows, SparseTable):
        return [rows.matrix.data, rows.matrix.indices, rows.matrix.indptr]
    return [rows]


def _n_bytes(array: Array) -> int:
    xp = namespace(array)
    if array.dtype == xp.bool:
        return math.prod(array.shape)
    limits = xp.finfo if xp.isdtype(array.dtype, "real floating") else xp.iinfo
    return math.prod(array.shape) * int(limits(array.dtype).bits) // 8
