"""Exact bins of a short table: a value's code is its rank among its feature's distinct values.

Many columns are sorted in one call, which is faster for a wide table than finding edges column by
column. No edges are kept, because the table itself holds the value of each bin.
"""

from typing import NamedTuple

from ..._arrays import Array, as_float, place_of, to_numpy
from ..._arrays.segments import put, running_sums
from ..._arrays.selection import gather, sorting_order
from ..._engines import Engine
from ..._engines.contract.tree_state import MISSING_BIN
from ..._runtime.threads import spans, thread_map
from .bins import Bins, bin_counts, binned_table, code_dtype

MOST_RANKS = 2**15 - 2  # so that a code and a row's number take two bytes each
_BYTES_PER_VALUE = 80  # of scratch space, while a block is ranked
_MOST_VALUES_ON_HOST = 2**16  # A block of this size stays in cache.


def bin_by_rank(
    engine: Engine, X: Array, n_categories: tuple[int, ...], counted: Array | None
) -> Bins:
    """Give each distinct value, and each category, a bin of its own.

    `n_categories` is 0 for an ordered feature. Rows that `counted` does not flag are binned as
    missing; None flags every row.
    """
    place = engine.place
    xp = place.xp
    n_rows, n_features = X.shape
    codes = place.zeros(X.shape, xp.int16)
    example_rows = place.zeros((n_features, n_rows + 1), xp.int16)

    def rank_block(features: slice) -> Array:
        # Flattening copies the columns into rows, so that every later pass is contiguous.
        values = xp.reshape(xp.reshape(as_float(X[:, features]).T, (-1,)), (-1, n_rows))
        is_present = ~xp.isnan(values) if counted is None else ~xp.isnan(values) & counted
        ranks, example_rows[features, :], n_distinct = _rank_values(
            xp.where(is_present, values, xp.inf)
        )
        if any(n_categories[features]):
            is_category = is_present & place.asarray(n_categories[features], xp.bool)[:, None]
            categories = xp.astype(xp.where(is_category, values, 0.0), xp.int16)
            ranks = xp.where(is_category, categories + 1, ranks)
        codes[:, features] = ranks.T
        return n_distinct

    n_values = engine.memory_limit // (_BYTES_PER_VALUE * engine.n_threads)
    n_values = min(n_values, _MOST_VALUES_ON_HOST) if place.is_host else n_values
    counts = thread_map(rank_block, spans(n_features, n_values // n_rows), engine.n_threads)
    n_bins = bin_counts(n_categories, to_numpy(xp.concat(counts)).tolist())
    table = binned_table(place.asarray(codes, code_dtype(place, max(n_bins))), n_bins, n_categories)
    ends = _ValuesInTable(X, example_rows)
    return Bins.of(table, ends, ends)


def _rank_values(values: Array) -> tuple[Array, Array, Array]:
    """Rank (features, rows) values within each feature. Infinity marks a missing value.

    Returns the (features, rows) ranks counted from 1, a (features, rows + 1) table of a row that
    has each rank, and the (features,) numbers of distinct values.
    """
    place = place_of(values)
    xp = place.xp
    n_features, n_rows = values.shape
    feature = place.arange(n_features)[:, None]
    order = sorting_order(values)
    positions = order + feature * n_rows
    ordered = gather(xp.reshape(values, (-1,)), positions)
    is_present = ordered < xp.inf
    is_first = is_present & xp.concat(
        [is_present[:, :1], ordered[:, 1:] != ordered[:, :-1]], axis=1
    )
    counts = running_sums(xp.astype(is_first, xp.int64))

    def scattered(index: Array, entries: Array, width: int) -> Array:
        entries = xp.reshape(xp.astype(entries, xp.int16), (-1,))
        return xp.reshape(put(xp.reshape(index, (-1,)), entries, n_features * width), (-1, width))

    n_distinct = xp.max(counts, axis=1)
    ranks = scattered(positions, xp.where(is_present, counts, MISSING_BIN), n_rows)
    own_bin = xp.where(is_first, counts, MISSING_BIN) + feature * (n_rows + 1)
    return ranks, scattered(own_bin, xp.where(is_first, order, 0), n_rows + 1), n_distinct


class _ValuesInTable(NamedTuple):
    """Looks up the value of an exact bin in a row of `X` that falls into that bin."""

    X: Array  # (rows, features)
    example_rows: Array  # (features, bins)

    def at(self, feature: Array, code: Array) -> Array:
        place = place_of(self.X)
        rows = place.asarray(self.example_rows[feature, code], place.xp.int64)
        return place.asarray(self.X[rows, feature], place.widest_float)
