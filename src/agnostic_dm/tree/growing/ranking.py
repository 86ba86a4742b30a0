"""Exact bins of a short table: a value's code is its rank among the distinct ones of its feature.

Many columns are sorted in one call. No edges are kept, since the table itself holds the values.
"""

from typing import NamedTuple

from ..._arrays import Array, as_float, place_of
from ..._arrays.scatter import put
from ..._arrays.segments import running_sums
from ..._arrays.selection import gather, sorting_order
from ..._engines import Engine
from ..._engines.contract.trees.state import MISSING_BIN
from ..._runtime.threads import spans, thread_map

MOST_RANKS = 2**15 - 2  # so that a code and a row's number take two bytes each
_BYTES_PER_VALUE = 80
_MOST_VALUES_ON_HOST = 2**16  # of a block, which then stays in cache


class BinValues(NamedTuple):
    """The value of each exact bin."""

    X: Array
    holders: Array  # (features, bins) a row that has that value

    def at(self, feature: Array, code: Array) -> Array:
        place = place_of(self.X)
        rows = place.asarray(self.holders[feature, code], place.xp.int64)
        return place.asarray(self.X[rows, feature], place.widest_float)


def rank_features(
    engine: Engine, X: Array, n_categories: tuple[int, ...], counted: Array | None
) -> tuple[Array, Array, BinValues]:
    """The codes, each feature's number of distinct values, and those values."""
    place = engine.place
    xp = place.xp
    n_rows, n_features = X.shape
    codes = place.zeros(X.shape, xp.int16)
    holders = place.zeros((n_features, n_rows + 1), xp.int16)

    def rank_block(features: slice) -> Array:
        # Flattening copies the columns into rows, so that every later pass is contiguous.
        values = xp.reshape(xp.reshape(as_float(X[:, features]).T, (-1,)), (-1, n_rows))
        is_present = ~xp.isnan(values) if counted is None else ~xp.isnan(values) & counted
        ranks, holders[features, :], n_distinct = _rank(xp.where(is_present, values, xp.inf))
        if any(n_categories[features]):
            is_category = is_present & place.asarray(n_categories[features], xp.bool)[:, None]
            categories = xp.astype(xp.where(is_category, values, 0.0), xp.int16)
            ranks = xp.where(is_category, categories + 1, ranks)
        codes[:, features] = ranks.T
        return n_distinct

    n_values = engine.memory_limit // (_BYTES_PER_VALUE * engine.n_threads)
    n_values = min(n_values, _MOST_VALUES_ON_HOST) if place.is_host else n_values
    counts = thread_map(rank_block, spans(n_features, n_values // n_rows), engine.n_threads)
    return codes, xp.concat(counts), BinValues(X, holders)


def _rank(values: Array) -> tuple[Array, Array, Array]:
    """Of (features, rows) values, infinite if missing: the ranks, their holders and their count."""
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

    def table(index: Array, entries: Array, width: int) -> Array:
        entries = xp.reshape(xp.astype(entries, xp.int16), (-1,))
        return xp.reshape(put(xp.reshape(index, (-1,)), entries, n_features * width), (-1, width))

    n_distinct = xp.max(counts, axis=1)
    ranks = table(positions, xp.where(is_present, counts, MISSING_BIN), n_rows)
    own_bin = xp.where(is_first, counts, MISSING_BIN) + feature * (n_rows + 1)
    return ranks, table(own_bin, xp.where(is_first, order, 0), n_rows + 1), n_distinct
