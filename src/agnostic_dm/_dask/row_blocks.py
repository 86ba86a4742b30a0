"""A table with its targets and weights, as blocks of whole rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from .._arrays import Array, Place, is_dask, place_of, refuse_dask, to_numpy
from .._data.arrays import as_numbers, check_matrix_shape, require_rows
from .._data.targets import as_label_array
from .tasks import Delayed, task


@dataclass(frozen=True)
class RowBlocks:
    """Dask arrays that are cut at the same rows. No block is empty."""

    X: Any
    y: Any
    weights: Any

    @classmethod
    def read(cls, X: Any, y: Any = None, weights: Any = None, name: str = "X") -> "RowBlocks":
        """`y` and `weights` may be in memory, or blocked in any other way."""
        require_known_shape(name, X)
        X = whole_rows(name, X)
        X = X.rechunk({0: tuple(filter(None, X.chunks[0]))})
        if weights is not None and not is_dask(weights) and np.ndim(weights) == 0:
            weights = np.broadcast_to(weights, X.shape[:1])
        return cls(X, _cut_like(X, "y", y), _cut_like(X, "sample_weight", weights))

    @property
    def place(self) -> Place:
        return place_of(self.X._meta)

    def example(self, n_rows: int = 1) -> Array:
        """Zeros with the columns, dtype and place of `X`."""
        return self.place.zeros((n_rows, self.X.shape[1]), self.X.dtype)

    def example_y(self) -> np.ndarray:
        """One row of zeros."""
        return np.zeros((1, *self.y.shape[1:]), self.y.dtype)

    def pieces(self, *arrays: Any) -> list[tuple[Any, ...]]:
        """Each block's first row, and its part of each array: by default `X`, `y`, weights."""
        columns = [
            [None] * self.X.numblocks[0] if array is None else delayed_blocks(array)
            for array in arrays or (self.X, self.y, self.weights)
        ]
        starts = [0, *accumulate(self.X.chunks[0][:-1])]
        return list(zip(starts, *columns, strict=True))

    def map(self, function: Callable[..., Any], *shared: Any) -> list[Delayed]:
        """`function(*shared, first row, X, y, weights)` for each block."""
        return [task(function, *shared, *piece) for piece in self.pieces()]


def delayed_blocks(array: Any) -> list[Delayed]:
    # Optimised apart, X and y would each repeat the reading that they share.
    return list(array.to_delayed(optimize_graph=False).ravel())


def whole_rows(name: str, X: Any, *, allow_no_rows: bool = False) -> Any:
    check_matrix_shape(name, X.shape, allow_no_rows=allow_no_rows)
    require_known_shape(name, X, first_axis=1)
    as_numbers(name, X._meta)
    return X.rechunk({1: -1})


def require_known_shape(name: str, array: Any, first_axis: int = 0) -> None:
    if any(math.isnan(length) for length in array.shape[first_axis:]):
        raise ValueError(
            f"The sizes of the blocks of {name} are unknown. Call {name}.compute_chunk_sizes(), or "
            "make it with frame.to_dask_array(lengths=True)."
        )


def as_dask(name: str, value: Any) -> Any:
    import dask.array as da

    if not is_dask(value):
        refuse_dask(name, value)
        array = as_label_array(value)
        array = array if place_of(array).library == "cupy" else to_numpy(array)
        return da.from_array(array, chunks=-1, name=False)
    require_known_shape(name, value)
    return value


def _cut_like(X: Any, name: str, value: Any) -> Any:
    if value is None:
        return None
    array = as_dask(name, value)
    require_rows(name, array, X.shape[0])
    return array.rechunk((X.chunks[0], *array.shape[1:]))
