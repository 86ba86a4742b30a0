"""Binning: turning each feature's values into the codes of a few ordered bins.

The general way finds the upper edges of a feature's bins, from a sample where that is enough, and
then looks each value up among the edges. Dask takes the same steps block by block. Sparse tables,
and short ones that are binned exactly, have faster ways to the same bins.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ..._arrays import Array, Place, as_float, copy_of, namespace, place_of
from ..._arrays.hashing import one_from_each_stretch
from ..._arrays.selection import gather
from ..._arrays.sparse import SparseTable
from ..._engines import Engine
from ..._runtime.threads import spans, thread_map
from .bins import Bins, TabulatedEnds, bin_counts, binned_table, code_dtype
from .rank_binning import MOST_RANKS, bin_by_rank
from .reduced import counted_rows
from .sparse_binning import bin_sparse

# Edges come from a sample with this many rows a bin, which gets a bin's size right to about a
# fifth.
_SAMPLE_ROWS_PER_BIN = 32
# A table with fewer values is sorted before a second thread could start.
_VALUES_WORTH_THREADS = 2**17
_VALUES_MASKED_AT_A_TIME = 2**22


class Edges(NamedTuple):
    """The edges of one feature's bins."""

    values: Array  # (bins,) the greatest value in each bin, ascending
    are_exact: bool  # whether each bin holds that value alone


class Binning(NamedTuple):
    """The edges of all features. They are all that is needed to bin any block of rows."""

    upper_edges: Array  # (features, bins) by code; infinite for missing values and an open last bin
    n_bins: tuple[int, ...]  # for each feature, counting the bin for missing values
    n_categories: tuple[int, ...]  # for each feature; 0 if it is ordered
    are_exact: bool  # whether every bin holds a single value

    @classmethod
    def of(cls, place: Place, edges: Sequence[Edges], n_categories: tuple[int, ...]) -> "Binning":
        counts = [values.shape[0] for values, _ in edges]
        table = place.full((len(edges), 1 + max(counts)), place.xp.inf, place.widest_float)
        for feature, (values, are_exact) in enumerate(edges):
            # The table may hold larger values than its sample, so an inexact last bin has no edge.
            count = counts[feature] - (not are_exact)
            table[feature, 1 : 1 + count] = place.asarray(values[:count], table.dtype)
        n_bins = bin_counts(n_categories, counts)
        return cls(table, n_bins, n_categories, all(are_exact for _, are_exact in edges))


def bin_features(
    engine: Engine,
    X: Array,
    max_bins: int | None,
    n_categories: tuple[int, ...],
    counted: Array | None = None,
) -> Bins:
    """Bin each feature of `X` into at most `max_bins` bins, or exactly if that is None.

    `n_categories` is 0 for an ordered feature. A nominal feature holds the positions of its
    categories, or NaN. If `counted` flags some rows, the bins are those of a table without the
    others.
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

        return bin_sparse(engine, X, max_bins, n_categories, counted, bin_dense)
    if max_bins == n_rows and max(X.shape[0], *n_categories) <= MOST_RANKS:
        return bin_by_rank(engine, X, n_categories, counted)
    positions = sample_positions(place, n_rows, max_bins)
    if positions is not None and counted is not None:
        positions = rows[positions]
    sample = None if positions is None else gather(X, positions)

    def column(feature: int) -> Array:
        return counted_rows(X[:, feature], counted)

    def find_edges(feature: int) -> Edges:
        sampled = column(feature) if sample is None else sample[:, feature]
        found = edges_of_sample(sampled, n_categories[feature], n_rows, max_bins)
        return found or edges_of(*distinct_values(column(feature)), max_bins)

    n_threads = engine.n_threads if n_rows * n_features > _VALUES_WORTH_THREADS else 1
    binning = Binning.of(place, thread_map(find_edges, range(n_features), n_threads), n_categories)
    return as_bins(binning, *assign_bins(engine, X, binning, counted))


def sample_positions(place: Place, n_rows: int, max_bins: int) -> Array | None:
    """Return the rows from which edges are found, or None if that takes all the rows."""
    count = _SAMPLE_ROWS_PER_BIN * max_bins
    return one_from_each_stretch(place, n_rows, count) if count < n_rows else None


def edges_of_sample(column: Array, n_categories: int, n_rows: int, max_bins: int) -> Edges | None:
    """Find a feature's edges from a sample of its `n_rows` values.

    Returns None if the sample has few distinct values. Each of them then deserves a bin, and the
    sample may have missed rare ones, so the caller must look at all the rows.
    """
    if n_categories:
        return Edges(as_float(column[:0]), True)
    found = edges_of(*distinct_values(column), max_bins)
    return None if found.are_exact and column.shape[0] < n_rows else found


def distinct_values(column: Array) -> tuple[Array, Array]:
    """Return a column's distinct values, ascending and without NaN, and their runs.

    Value i fills the positions from `bounds[i]` up to `bounds[i + 1]` of the sorted column.
    """
    place = place_of(column)
    xp = place.xp
    column = copy_of(as_float(column))  # so that strided values are read only once
    ordered = xp.sort(column[~xp.isnan(column)], stable=False)
    ends = place.full(1, -xp.inf, column.dtype)
    padded = xp.concat([ends, ordered, ends])
    (bounds,) = xp.nonzero(padded[1:] != padded[:-1])
    starts = bounds[: max(0, bounds.shape[0] - 1)]
    return ordered[starts], bounds


def edges_of(values: Array, bounds: Array, max_bins: int) -> Edges:
    """Find a feature's edges from its values and their runs, as `distinct_values` returns them."""
    if values.shape[0] <= max_bins:
        return Edges(values, True)
    place = place_of(values)
    chosen = _choose_edges(place.asarray(values, place.widest_float), bounds, max_bins)
    return Edges(values[chosen], False)


def _choose_edges(values: Array, bounds: Array, n_bins: int) -> Array:
    """Return the positions in `values` of the upper edges of exactly `n_bins` bins.

    The values are laid along a ruler whose marks are at halves, quarters, eighths and so on. Cuts
    go into the gaps between values that contain the coarsest marks. A heavily tied value covers
    many marks but uses up only two cuts, which leaves the other cuts for finer marks elsewhere.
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
    """Give each value an integer position on the ruler.

    Half of the ruler's length goes by rank, a quarter by size, and a quarter by nearness to either
    end.
    """
    xp = namespace(values)
    quarter = 2**28
    # Ranks are doubled, so that the middle of a run of equal values is an integer.
    rank = bounds[:-1] + bounds[1:]
    last_rank = 2 * bounds[-1:]
    by_rank = 2 * quarter * rank // last_rank
    offsets = values / 2 - values[:1] / 2
    by_size = xp.astype(offsets / xp.where(offsets[-1:] > 0, offsets[-1:], 1.0) * quarter, xp.int64)
    # The tails need fine bins, so each gets an eighth of the ruler within about one bin's worth of
    # rows.
    bin_width = last_rank // n_bins + 1
    near_bottom = quarter // 2 * bin_width // (rank + bin_width)
    near_top = quarter // 2 * bin_width // (last_rank - rank + bin_width)
    return by_rank + by_size + (quarter // 2 - near_bottom + near_top)


def assign_bins(
    engine: Engine, X: Array, binning: Binning, counted: Array | None
) -> tuple[Array, Array, Array]:
    """Return the (rows, features) codes, and each bin's least and greatest value.

    The last two are (features, bins), and are empty if the bins are exact. Rows that `counted` does
    not flag are binned as missing, so that they widen no bin.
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
    """Bundle the results of `assign_bins`. An exact bin begins and ends at its edge."""
    ranges = (binning.upper_edges, binning.upper_edges) if binning.are_exact else (low, high)
    table = binned_table(codes, binning.n_bins, binning.n_categories)
    return Bins.of(table, *map(TabulatedEnds, ranges))
