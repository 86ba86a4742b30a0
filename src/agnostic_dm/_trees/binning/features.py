"""Binning: turning each feature's values into the codes of a few ordered bins.

The general way finds the upper edges of a feature's bins, from a sample where that is enough, and
then looks each value up among the edges. Dask takes the same steps block by block. Sparse tables,
and short ones that are binned exactly, have faster ways to the same bins.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ..._arrays import Array, Place, as_float
from ..._arrays.selection import gather
from ..._arrays.sparse import SparseTable
from ..._engines import Engine
from ..._runtime.threads import spans, thread_map
from .bins import Bins, TabulatedEnds, bin_counts, binned_table, code_dtype
from .edges import Edges, distinct_values, edges_of, edges_of_sample, sample_positions
from .ranks import MOST_RANKS, bin_by_rank
from .sparse import bin_sparse

# A table with fewer values is sorted before a second thread could start.
_VALUES_WORTH_THREADS = 2**17
_VALUES_MASKED_AT_A_TIME = 2**22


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
        return bin_sparse(X, max_bins, n_categories, counted)
    if max_bins == n_rows and max(X.shape[0], *n_categories) <= MOST_RANKS:
        return bin_by_rank(engine, X, n_categories, counted)
    positions = sample_positions(place, n_rows, max_bins)
    if positions is not None and counted is not None:
        positions = rows[positions]
    sample = None if positions is None else gather(X, positions)

    def column(feature: int) -> Array:
        return X[:, feature] if counted is None else X[:, feature][counted]

    def find_edges(feature: int) -> Edges:
        sampled = column(feature) if sample is None else sample[:, feature]
        found = edges_of_sample(sampled, n_categories[feature], n_rows, max_bins)
        return found or edges_of(*distinct_values(column(feature)), max_bins)

    n_threads = engine.n_threads if n_rows * n_features > _VALUES_WORTH_THREADS else 1
    binning = Binning.of(place, thread_map(find_edges, range(n_features), n_threads), n_categories)
    return as_bins(binning, *assign_bins(engine, X, binning, counted))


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
