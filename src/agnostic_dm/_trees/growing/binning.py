"""Turning each feature's values into a few ordered bins."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ..._arrays import Array, Place, as_float, copy_of, namespace, place_of, to_numpy
from ..._arrays.hashing import one_from_each_stretch
from ..._arrays.segments import put, running_sums
from ..._arrays.selection import gather, sorting_order
from ..._arrays.sparse import SparseTable
from ..._engines import Engine
from ..._engines.contract.tree_state import MISSING_BIN
from ..._runtime.threads import spans, thread_map
from .bins import BinEnds, Bins, binned_table, code_dtype
from .reduced import of_counted
from .sparse_binning import bin_sparse

# Exact bins of a short table: a value's code is its rank among the distinct ones of its feature.
#
# Many columns are sorted in one call. No edges are kept, since the table itself holds the values.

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


MOST_ROWS_BINNED_EXACTLY = 10_000  # under max_bins="auto"
# Edges come from a sample with this many rows a bin, which sets bins' sizes to about a fifth.
_SAMPLE_ROWS_PER_BIN = 32
# Below this many values a column is sorted before a second thread could start.
_VALUES_WORTH_THREADS = 2**17
_VALUES_MASKED_AT_A_TIME = 2**22


class Edges(NamedTuple):
    """The greatest value in each of a feature's bins."""

    values: Array
    are_exact: bool  # whether each bin holds that value alone


class Binning(NamedTuple):
    """How a table is binned. It follows from summaries that blocks of rows can merge."""

    upper_edges: Array  # (features, bins) by code; infinite for missing values and an open last bin
    n_bins: tuple[int, ...]
    n_categories: tuple[int, ...]
    are_exact: bool

    @classmethod
    def of(cls, place: Place, edges: Sequence[Edges], n_categories: tuple[int, ...]) -> "Binning":
        counts = [values.shape[0] for values, _ in edges]
        table = place.full((len(edges), 1 + max(counts)), place.xp.inf, place.widest_float)
        for feature, (values, are_exact) in enumerate(edges):
            # Beyond a sample the data may be larger, so that last bin has no edge.
            count = counts[feature] - (not are_exact)
            table[feature, 1 : 1 + count] = place.asarray(values[:count], table.dtype)
        n_bins = _bin_counts(n_categories, counts)
        return cls(table, n_bins, n_categories, all(are_exact for _, are_exact in edges))


def bin_features(
    engine: Engine,
    X: Array,
    max_bins: int | None,
    n_categories: tuple[int, ...],
    counted: Array | None = None,
) -> Bins:
    """`n_categories` is 0 for an ordered feature. A nominal one holds their positions, or NaN.

    If `counted` flags some rows, the bins are those of a table without the others.
    """
    place = engine.place
    n_rows, n_features = X.shape
    if counted is not None:
        (rows,) = place.xp.nonzero(counted)
        n_rows = rows.shape[0]
    max_bins = min(max_bins or n_rows, n_rows)
    if isinstance(X, SparseTable):

        def bin_dense(columns: Array, of_columns: tuple[int, ...]) -> Bins:
            return bin_features(engine, columns, max_bins, of_columns, counted)

        return bin_sparse(engine, X, (max_bins, n_categories), counted, bin_dense)
    if max_bins == n_rows and max(X.shape[0], *n_categories) <= MOST_RANKS:
        return _ranked_bins(engine, X, n_categories, counted)
    positions = sample_positions(place, n_rows, max_bins)
    if positions is not None and counted is not None:
        positions = rows[positions]
    sample = None if positions is None else gather(X, positions)

    def column(feature: int) -> Array:
        return of_counted(X[:, feature], counted)

    def find_edges(feature: int) -> Edges:
        sampled = column(feature) if sample is None else sample[:, feature]
        found = edges_of_sample(sampled, n_categories[feature], n_rows, max_bins)
        return found or edges_of(*distinct_values(column(feature)), max_bins)

    n_threads = engine.n_threads if n_rows * n_features > _VALUES_WORTH_THREADS else 1
    binning = Binning.of(place, thread_map(find_edges, range(n_features), n_threads), n_categories)
    return as_bins(binning, *assign_bins(engine, X, binning, counted))


def _ranked_bins(
    engine: Engine, X: Array, n_categories: tuple[int, ...], counted: Array | None
) -> Bins:
    place = engine.place
    codes, n_distinct, values = rank_features(engine, X, n_categories, counted)
    n_bins = _bin_counts(n_categories, to_numpy(n_distinct).tolist())
    codes = place.asarray(codes, code_dtype(place, max(n_bins)))
    return Bins.of(binned_table(codes, n_bins, n_categories), values, values)


def _bin_counts(n_categories: Sequence[int], n_edges: Sequence[int]) -> tuple[int, ...]:
    return tuple(1 + (nominal or n) for nominal, n in zip(n_categories, n_edges, strict=True))


def sample_positions(place: Place, n_rows: int, max_bins: int) -> Array | None:
    """None for all the rows."""
    count = _SAMPLE_ROWS_PER_BIN * max_bins
    return one_from_each_stretch(place, n_rows, count) if count < n_rows else None


def edges_of_sample(column: Array, n_categories: int, n_rows: int, max_bins: int) -> Edges | None:
    """None if the sample shows few values: it may have missed rare ones."""
    if n_categories:
        return Edges(as_float(column[:0]), True)
    found = edges_of(*distinct_values(column), max_bins)
    return None if found.are_exact and column.shape[0] < n_rows else found


def edges_of(values: Array, bounds: Array, max_bins: int) -> Edges:
    if values.shape[0] <= max_bins:
        return Edges(values, True)
    place = place_of(values)
    chosen = _choose_edges(place.asarray(values, place.widest_float), bounds, max_bins)
    return Edges(values[chosen], False)


def assign_bins(
    engine: Engine, X: Array, binning: Binning, counted: Array | None
) -> tuple[Array, Array, Array]:
    """The codes, and unless the bins are exact, each bin's least and greatest value.

    Rows that do not count are binned as missing, so that they widen no bin.
    """
    if counted is None:
        return _assign_every_row(engine, X, binning)
    xp = engine.place.xp
    blocks = spans(X.shape[0], _VALUES_MASKED_AT_A_TIME // X.shape[1])
    masked = (xp.where(counted[rows, None], as_float(X[rows, :]), xp.nan) for rows in blocks)
    parts = [_assign_every_row(engine, block, binning) for block in masked]
    codes, lows, highs = zip(*parts, strict=True)
    return xp.concat(codes), reduce(xp.minimum, lows), reduce(xp.maximum, highs)


def _assign_every_row(engine: Engine, X: Array, binning: Binning) -> tuple[Array, Array, Array]:
    is_nominal = engine.place.asarray([n > 0 for n in binning.n_categories])
    dtype = code_dtype(engine.place, max(binning.n_bins))
    n_measured = 0 if binning.are_exact else binning.upper_edges.shape[1]
    edges = binning.upper_edges[:, min(1, binning.upper_edges.shape[1] - 1) :]
    return engine.trees.assign_bins(engine, X, edges, is_nominal, dtype, n_measured)


def as_bins(binning: Binning, codes: Array, low: Array, high: Array) -> Bins:
    ranges = (binning.upper_edges, binning.upper_edges) if binning.are_exact else (low, high)
    table = binned_table(codes, binning.n_bins, binning.n_categories)
    return Bins.of(table, *map(BinEnds, ranges))


def distinct_values(column: Array) -> tuple[Array, Array]:
    """The values other than NaN, ascending, and the bounds of their runs in the sorted column."""
    place = place_of(column)
    xp = place.xp
    column = copy_of(as_float(column))  # so that strided values are read only once
    ordered = xp.sort(column[~xp.isnan(column)], stable=False)
    ends = place.full(1, -xp.inf, column.dtype)
    padded = xp.concat([ends, ordered, ends])
    (bounds,) = xp.nonzero(padded[1:] != padded[:-1])
    starts = bounds[: max(0, bounds.shape[0] - 1)]
    return ordered[starts], bounds


def _choose_edges(values: Array, bounds: Array, n_bins: int) -> Array:
    """The positions in `values` of the upper edges of exactly `n_bins` bins.

    Cuts go where the coarsest marks of a ruler fall between neighbouring values. A heavily tied
    value covers many marks but uses up only two cuts, and the others go to finer marks elsewhere.
    """
    place = place_of(values)
    xp = place.xp
    n_values = values.shape[0]
    position = _ruler_positions(values, bounds, n_bins)
    # Of two gaps, the one across the coarser mark differs in a higher bit.
    coarseness = position[1:] ^ position[:-1]
    ranked_gaps = xp.sort(coarseness * n_values + place.arange(n_values - 1), stable=False)
    cuts = ranked_gaps[n_values - n_bins :] % n_values
    return xp.concat([xp.sort(cuts), place.arange(n_values - 1, n_values)])


def _ruler_positions(values: Array, bounds: Array, n_bins: int) -> Array:
    """Integers: half by rank, a quarter by size, and a quarter by nearness to either end."""
    xp = namespace(values)
    quarter = 2**28
    # Ranks are doubled, so that the middle of a run of equal values is a whole number.
    rank = bounds[:-1] + bounds[1:]
    last_rank = 2 * bounds[-1:]
    by_rank = 2 * quarter * rank // last_rank
    offsets = values / 2 - values[:1] / 2
    by_size = xp.astype(offsets / xp.where(offsets[-1:] > 0, offsets[-1:], 1.0) * quarter, xp.int64)
    # So that the tails keep their resolution: each gets its eighth within about one equal bin.
    bin_width = last_rank // n_bins + 1
    near_bottom = quarter // 2 * bin_width // (rank + bin_width)
    near_top = quarter // 2 * bin_width // (last_rank - rank + bin_width)
    return by_rank + by_size + (quarter // 2 - near_bottom + near_top)
