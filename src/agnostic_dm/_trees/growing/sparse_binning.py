"""Binning a sparse table from its stored values. The bins equal those of the dense table.

A value's *code* is the number of its bin. Code 0 is for missing values.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._arrays import HOST, Array, float_dtype, require_memory
from ..._arrays.segments import segment_bounds
from ..._arrays.sparse import SparseTable
from ..._engines import Engine
from ..._engines.contract.tree_state import MISSING_BIN, NOT_STORED, Stored
from ..._runtime.threads import spans
from .bins import Bins, binned_table, code_dtype

# In a denser table, a pass over a column's stored values is no faster than a pass over a node's
# rows.
_MOST_DENSITY = 1 / 16
_BYTES_PER_DENSE_VALUE = 32


def bin_sparse(
    engine: Engine,
    X: SparseTable,
    max_bins: int,
    n_categories: tuple[int, ...],
    counted: np.ndarray | None,
    bin_dense: Callable[[np.ndarray, tuple[int, ...]], Bins],
) -> Bins:
    """Bin `X`, with a bin for each distinct value of a feature that has at most `max_bins`.

    Other features, and nominal ones, are made dense and passed to `bin_dense` a few at a time. The
    codes are a dense array. Only the rows flagged in `counted` decide the bins. `n_categories` is
    0 for each feature that is not nominal.
    """
    n_rows, n_features = X.shape
    by_column = X.matrix.tocsc()
    column = np.repeat(np.arange(n_features), np.diff(by_column.indptr))
    ranks = _rank_stored_values(
        by_column, column, np.ones(n_rows, bool) if counted is None else counted
    )
    needs_dense = (ranks.n_distinct > max_bins) | (np.array(n_categories) > 0)
    n_bins = 1 + np.where(n_categories, n_categories, np.minimum(ranks.n_distinct, max_bins))
    first_bins = segment_bounds(n_bins)
    dtype = np.dtype(code_dtype(HOST, int(n_bins.max())))
    what = f"the bins of {n_rows:,} x {n_features:,} values"
    way_out = "Drop the rarest columns, or set max_bins=255"
    require_memory(HOST, n_rows * n_features * dtype.itemsize, what, way_out)

    codes = np.empty(X.shape, dtype)
    codes[:] = ranks.of_zero.astype(dtype)
    codes[by_column.indices, column] = ranks.of_stored
    # `low` and `high` hold the least and the greatest value in each bin, feature after feature.
    low = np.zeros(first_bins[-1])
    feature_of = np.repeat(np.arange(n_features), ranks.n_distinct)
    code = 1 + np.arange(len(feature_of)) - segment_bounds(ranks.n_distinct)[feature_of]
    is_exact = ~needs_dense[feature_of]
    low[(first_bins[feature_of] + code)[is_exact]] = ranks.distinct[is_exact]
    high = low.copy()

    dense_features = np.flatnonzero(needs_dense)
    for span in spans(
        len(dense_features), engine.memory_limit // (_BYTES_PER_DENSE_VALUE * n_rows)
    ):
        features = dense_features[span]
        bins = bin_dense(by_column[:, features].toarray(), tuple(n_categories[f] for f in features))
        codes[:, features] = bins.table.codes
        for position, feature in enumerate(features):
            own_codes = np.arange(0 if n_categories[feature] else n_bins[feature])
            for ends, found in (low, bins.low), (high, bins.high):
                at_position = np.full_like(own_codes, position)
                ends[first_bins[feature] + own_codes] = found.at(at_position, own_codes)

    # If few values are stored, the split search gets each feature's stored rows, and skips the
    # zeros. `usual` is the bin of those zeros, or NOT_STORED where the search must read all rows.
    table = binned_table(codes, n_bins.tolist(), n_categories)
    if by_column.nnz <= _MOST_DENSITY * n_rows * n_features:
        usual = np.where(needs_dense | (ranks.of_zero == MISSING_BIN), NOT_STORED, ranks.of_zero)
        lists = by_column.indptr.astype(np.int64), by_column.indices.astype(np.int64)
        table = table._replace(stored=Stored(*lists, usual))
    return Bins.of(table, _RaggedEnds(low, first_bins), _RaggedEnds(high, first_bins))


class _Ranks(NamedTuple):
    """The rank of each value among the distinct values of its feature, counted from 1."""

    of_stored: np.ndarray  # (stored values,)
    of_zero: np.ndarray  # (features,) the rank of the implicit zeros; MISSING_BIN if none
    distinct: np.ndarray  # (all distinct values,) feature after feature
    n_distinct: np.ndarray  # (features,)


def _rank_stored_values(by_column: Array, column: np.ndarray, counted: np.ndarray) -> _Ranks:
    """Rank the stored values in one sort, with a zero for each feature with implicit zeros."""
    n_features = by_column.shape[1]
    is_counted = counted[by_column.indices]
    n_stored = np.bincount(column[is_counted], minlength=n_features)
    with_zero = np.flatnonzero(n_stored < np.count_nonzero(counted))
    values = np.concatenate([by_column.data, np.zeros(len(with_zero), by_column.dtype)])
    values = values.astype(float_dtype(values), copy=False)
    feature_of = np.concatenate([column, with_zero])
    present = np.flatnonzero(
        np.append(is_counted, np.ones(len(with_zero), bool)) & ~np.isnan(values)
    )
    order = present[np.lexsort((values[present], feature_of[present]))]
    ordered, feature_of = values[order], feature_of[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) | (feature_of[1:] != feature_of[:-1])
    n_distinct = np.bincount(feature_of[is_first], minlength=n_features)
    codes = np.full(len(values), MISSING_BIN)
    codes[order] = np.cumsum(is_first) - segment_bounds(n_distinct)[feature_of]
    of_zero = np.full(n_features, MISSING_BIN)
    of_zero[with_zero] = codes[len(column) :]
    return _Ranks(codes[: len(column)], of_zero, ordered[is_first], n_distinct)


class _RaggedEnds(NamedTuple):
    """The ends of bins, in one flat array because some features have far more bins than others."""

    values: np.ndarray  # (all bins,) feature after feature
    first_bins: np.ndarray  # (features + 1,) where each feature's bins begin

    def at(self, feature: Array, code: Array) -> Array:
        return self.values[self.first_bins[feature] + code]
