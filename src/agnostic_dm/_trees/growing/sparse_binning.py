"""The bins of a sparse table, from its stored values. They are those of the dense one."""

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

# With more, going through a column's stored values is no quicker than through a node's rows.
_MOST_DENSITY = 1 / 16
_BYTES_PER_DENSE_VALUE = 32


class RaggedEnds(NamedTuple):
    values: np.ndarray  # feature after feature
    first_bins: np.ndarray

    def at(self, feature: Array, code: Array) -> Array:
        return self.values[self.first_bins[feature] + code]


class _Ranks(NamedTuple):
    of_stored: np.ndarray  # each stored value's code
    of_zero: np.ndarray  # (features,)
    distinct: np.ndarray  # the values, feature after feature
    n_distinct: np.ndarray  # (features,)


def bin_sparse(
    engine: Engine,
    X: SparseTable,
    limits: tuple[int, tuple[int, ...]],
    counted: np.ndarray | None,
    bin_dense: Callable[[np.ndarray, tuple[int, ...]], Bins],
) -> Bins:
    """`limits` are the most bins, and each feature's categories.

    Features that are nominal, or have more values than bins, go to `bin_dense` a few at a time.
    """
    max_bins, n_categories = limits
    n_rows, n_features = X.shape
    by_column = X.matrix.tocsc()
    column = np.repeat(np.arange(n_features), np.diff(by_column.indptr))
    ranks = _rank(by_column, column, np.ones(n_rows, bool) if counted is None else counted)
    is_crowded = (ranks.n_distinct > max_bins) | (np.array(n_categories) > 0)
    n_bins = 1 + np.where(n_categories, n_categories, np.minimum(ranks.n_distinct, max_bins))
    first_bins = segment_bounds(n_bins)
    dtype = np.dtype(code_dtype(HOST, int(n_bins.max())))
    what = f"the bins of {n_rows:,} x {n_features:,} values"
    way_out = "Drop the rarest columns, or set max_bins=255"
    require_memory(HOST, n_rows * n_features * dtype.itemsize, what, way_out)

    codes = np.empty(X.shape, dtype)
    codes[:] = ranks.of_zero.astype(dtype)
    codes[by_column.indices, column] = ranks.of_stored
    low = np.zeros(first_bins[-1])
    owner = np.repeat(np.arange(n_features), ranks.n_distinct)
    cell = (first_bins[:-1] + 1 - segment_bounds(ranks.n_distinct)[:-1])[owner] + np.arange(
        len(owner)
    )
    low[cell[~is_crowded[owner]]] = ranks.distinct[~is_crowded[owner]]
    high = low.copy()

    crowded = np.flatnonzero(is_crowded)
    for span in spans(len(crowded), engine.memory_limit // (_BYTES_PER_DENSE_VALUE * n_rows)):
        features = crowded[span]
        bins = bin_dense(by_column[:, features].toarray(), tuple(n_categories[f] for f in features))
        codes[:, features] = bins.table.codes
        for position, feature in enumerate(features):
            own = np.arange(0 if n_categories[feature] else n_bins[feature])
            for ends, found in (low, bins.low), (high, bins.high):
                ends[first_bins[feature] + own] = found.at(np.full_like(own, position), own)

    table = binned_table(codes, n_bins.tolist(), n_categories)
    if by_column.nnz <= _MOST_DENSITY * n_rows * n_features:
        usual = np.where(is_crowded | (ranks.of_zero == MISSING_BIN), NOT_STORED, ranks.of_zero)
        lists = by_column.indptr.astype(np.int64), by_column.indices.astype(np.int64)
        table = table._replace(stored=Stored(*lists, usual))
    return Bins.of(table, RaggedEnds(low, first_bins), RaggedEnds(high, first_bins))


def _rank(by_column: Array, column: np.ndarray, counted: np.ndarray) -> _Ranks:
    """One sort of the stored values, and of a zero for each feature that leaves some out."""
    n_features = by_column.shape[1]
    is_counted = counted[by_column.indices]
    n_stored = np.bincount(column[is_counted], minlength=n_features)
    with_zero = np.flatnonzero(n_stored < np.count_nonzero(counted))
    values = np.concatenate([by_column.data, np.zeros(len(with_zero), by_column.dtype)])
    values = values.astype(float_dtype(values), copy=False)
    owner = np.concatenate([column, with_zero])
    present = np.flatnonzero(
        np.append(is_counted, np.ones(len(with_zero), bool)) & ~np.isnan(values)
    )
    order = present[np.lexsort((values[present], owner[present]))]
    ordered, owner = values[order], owner[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) | (owner[1:] != owner[:-1])
    n_distinct = np.bincount(owner[is_first], minlength=n_features)
    codes = np.full(len(values), MISSING_BIN)
    codes[order] = np.cumsum(is_first) - segment_bounds(n_distinct)[owner]
    of_zero = np.full(n_features, MISSING_BIN)
    of_zero[with_zero] = codes[len(column) :]
    return _Ranks(codes[: len(column)], of_zero, ordered[is_first], n_distinct)
