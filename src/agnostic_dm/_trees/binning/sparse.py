"""Binning a sparse table from its stored values. The bins equal those of the dense table.

A value's *code* is the number of its bin. Code 0 is for missing values.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from ..._arrays import HOST, Array, float_dtype
from ..._arrays.segments import segment_bounds, segment_ids
from ..._arrays.sparse import SparseTable
from ..._engines.contract.tree_state import MISSING_BIN, Stored
from .bins import Bins, binned_table, code_dtype
from .edges import edges_of, edges_of_sample, sample_positions

# A denser table gets dense codes: a pass over a node's rows is then as fast as one over a feature's
# stored values, and the codes take about as much memory.
_MOST_DENSITY = 1 / 16
_MOST_STORED = 2**31 - 1


def bin_sparse(
    X: SparseTable, max_bins: int, n_categories: tuple[int, ...], counted: np.ndarray | None
) -> Bins:
    """Do `bin_features` for a sparse table, in time and memory that follow its stored values."""
    if X.matrix.nnz > _MOST_STORED:
        raise ValueError(f"X stores over {_MOST_STORED:,} values. Pass fewer rows or columns.")
    counted = np.ones(len(X), bool) if counted is None else counted
    by_column = X.matrix.tocsc()
    distinct = _Distinct.of(by_column, counted)
    codes = _codes_of_values(by_column, distinct, max_bins, np.array(n_categories), counted)
    n_bins = 1 + np.where(n_categories, n_categories, np.minimum(distinct.sizes, max_bins))
    first_bins = segment_bounds(n_bins)

    # A bin's distinct values are adjacent and ascending, so its ends are the first and the last.
    cells = first_bins[segment_ids(distinct.sizes)] + codes
    is_first = np.diff(cells, prepend=-1) != 0
    is_last = np.diff(cells, append=-1) != 0
    low, high = np.zeros((2, first_bins[-1]))
    low[cells[is_first]], high[cells[is_last]] = distinct.values[is_first], distinct.values[is_last]

    dtype = code_dtype(HOST, int(n_bins.max()))
    codes = np.append(codes, MISSING_BIN).astype(dtype)  # for the position -1
    usual_bin, of_stored = codes[distinct.of_zero], codes[distinct.of_stored]
    column = segment_ids(np.diff(by_column.indptr))
    if by_column.nnz > _MOST_DENSITY * X.shape[0] * X.shape[1]:
        dense = np.tile(usual_bin, (len(X), 1))
        dense[by_column.indices, column] = of_stored
        table = binned_table(dense, n_bins.tolist(), n_categories)
    else:
        kept = of_stored != usual_bin[column]
        lists = of_stored[kept], by_column.indices[kept], segment_bounds(kept)[by_column.indptr]
        stored = Stored.of(csc_array(lists, X.shape), usual_bin.astype(np.int64))
        no_codes = np.empty((len(X), 0), dtype)
        table = binned_table(no_codes, n_bins.tolist(), n_categories)._replace(stored=stored)
    return Bins.of(table, _RaggedEnds(low, first_bins), _RaggedEnds(high, first_bins))


class _Distinct(NamedTuple):
    """The distinct values of each feature in the rows that count, feature after feature."""

    values: np.ndarray  # (distinct values,) ascending within a feature, and without NaN
    counts: np.ndarray  # (distinct values,)
    sizes: np.ndarray  # (features,) how many each has
    # Positions in `values`, or -1 for a value that is missing or does not count.
    of_stored: np.ndarray  # (stored values,)
    of_zero: np.ndarray  # (features,)

    @classmethod
    def of(cls, by_column: csc_array, counted: np.ndarray) -> "_Distinct":
        """Sort the stored values, with one zero for each feature whose other rows count."""
        n_features = by_column.shape[1]
        is_counted = counted[by_column.indices]
        n_zeros = np.count_nonzero(counted) - np.diff(segment_bounds(is_counted)[by_column.indptr])
        values = np.append(by_column.data, np.zeros(n_features, by_column.dtype))
        is_present = np.append(is_counted, n_zeros > 0) & (values == values)
        values = values[is_present].astype(float_dtype(values), copy=False)
        ascending, keys = np.unique(values, return_inverse=True)
        stride = max(1, len(ascending))
        feature = np.append(segment_ids(np.diff(by_column.indptr)), np.arange(n_features))
        keys += feature[is_present] * stride
        del feature, values
        keys, found, counts = np.unique(keys, return_inverse=True, return_counts=True)
        positions = np.full(len(is_present), -1)
        positions[is_present] = found
        of_stored, of_zero = np.split(positions, [by_column.nnz])
        counts[of_zero[n_zeros > 0]] += n_zeros[n_zeros > 0] - 1
        sizes = np.bincount(keys // stride, minlength=n_features)
        return cls(ascending[keys % stride], counts, sizes, of_stored, of_zero)


def _codes_of_values(
    by_column: csc_array,
    distinct: _Distinct,
    max_bins: int,
    n_categories: np.ndarray,
    counted: np.ndarray,
) -> np.ndarray:
    """Return the code of each distinct value. With few of them, it is the value's rank from 1."""
    starts = segment_bounds(distinct.sizes)
    feature_of = segment_ids(distinct.sizes)
    codes = 1 + np.arange(starts[-1]) - starts[feature_of]
    is_nominal = n_categories[feature_of] > 0
    codes[is_nominal] = distinct.values[is_nominal] + 1
    with_many = np.flatnonzero((distinct.sizes > max_bins) & (n_categories == 0))
    rows = np.flatnonzero(counted)
    positions = sample_positions(HOST, len(rows), max_bins)
    sample = None if positions is None else by_column[:, with_many][rows[positions], :]
    for position, feature in enumerate(with_many.tolist()):
        own = slice(*starts[feature : feature + 2])
        edges = None
        if sample is not None:
            entries = slice(*sample.indptr[position : position + 2])
            column = np.zeros(sample.shape[0], sample.dtype)
            column[sample.indices[entries]] = sample.data[entries]
            edges = edges_of_sample(column, 0, len(rows), max_bins)
        values = distinct.values[own]
        edges = edges or edges_of(values, segment_bounds(distinct.counts[own]), max_bins)
        codes[own] = 1 + np.searchsorted(edges.values[:-1], values)  # The last bin is open.
    return codes


class _RaggedEnds(NamedTuple):
    """The ends of bins, in one flat array because some features have far more bins than others."""

    values: np.ndarray  # (all bins,) feature after feature
    first_bins: np.ndarray  # (features + 1,) where each feature's bins begin

    def at(self, feature: Array, code: Array) -> Array:
        return self.values[self.first_bins[feature] + code]
