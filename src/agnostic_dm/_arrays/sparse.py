"""A wrapper that lets SciPy's sparse tables be indexed as NumPy arrays are."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array

from .._runtime.threads import spans


class SparseTable:
    """A CSR matrix whose slices are dense, so that code on blocks of rows need not know of it."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self.matrix = csr_array(matrix)
        if not self.matrix.has_canonical_format:  # Mending it would change the caller's arrays.
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()
        self.shape: tuple[int, int] = self.matrix.shape
        self.dtype = self.matrix.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("This call takes no sparse table. Pass X.toarray(), or fewer rows of it.")

    def __getitem__(self, index: tuple[Any, Any]) -> np.ndarray:
        """Return rows, columns, one column, or the cells at two arrays of positions."""
        rows, columns = index
        if isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray):
            return self.matrix[rows, columns] if len(rows) else np.zeros(0, self.dtype)
        block = self.matrix if _is_all(rows) else self.matrix[rows]
        if isinstance(columns, int | np.integer):
            return block[:, [columns]].toarray()[:, 0]
        return (block if _is_all(columns) else block[:, columns]).toarray()

    def take(self, rows: Any) -> "SparseTable":
        """Return some rows, still sparse."""
        return SparseTable(self.matrix[rows])

    def with_data(self, data: np.ndarray) -> "SparseTable":
        """Return a table with other values in the same cells."""
        return SparseTable(csr_array((data, self.matrix.indices, self.matrix.indptr), self.shape))

    def stored_rows(self) -> np.ndarray:
        """Return the row of each stored value."""
        return np.repeat(np.arange(len(self)), np.diff(self.matrix.indptr))

    def dense_blocks(self, n_rows: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield dense blocks of rows. They share one buffer, so each is valid until the next."""
        buffer = np.zeros((max(1, min(n_rows, len(self))), self.shape[1]), self.dtype)
        for span in spans(len(self), len(buffer)):
            block = self.take(span)
            cells = block.stored_rows(), block.matrix.indices
            buffer[cells] = block.matrix.data
            yield span, buffer[: len(block)]
            buffer[cells] = 0


def _is_all(index: Any) -> bool:
    return index is Ellipsis or (isinstance(index, slice) and index == slice(None))


def dense(rows: Any) -> Any:
    """Make a sparse table of a few rows dense. Return any other array as it is."""
    return rows[:, :] if isinstance(rows, SparseTable) else rows
