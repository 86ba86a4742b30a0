"""The edges of one feature's bins, from its values or from a sample of them."""

from typing import NamedTuple

from ..._arrays import Array, Place, as_float, copy_of, namespace, place_of
from ..._arrays.hashing import one_from_each_stretch

# Edges come from a sample with this many rows a bin, which gets a bin's size right to about a
# fifth.
_SAMPLE_ROWS_PER_BIN = 32


class Edges(NamedTuple):
    """The edges of one feature's bins."""

    values: Array  # (bins,) the greatest value in each bin, ascending
    are_exact: bool  # whether each bin holds that value alone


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
