"""Find the edges of the bins of a table that lies in Dask's blocks."""

from ..._arrays import HOST, Array, namespace, place_of
from ..._arrays.segments import segment_bounds
from ..._data.arrays import as_numbers
from ..._data.dask_blocks import Counts, merge_counts
from ..._data.dask_tasks import Delayed, fetch, merge_in_a_tree, once, task
from ..._data.schema import Schema
from .edges import Edges, distinct_values, edges_of, edges_of_sample, sample_positions
from .features import Binning


def find_binning(
    n_rows: int, pieces: list[tuple[int, Delayed]], schema: Schema, max_bins: int | None
) -> tuple[Binning, bool]:
    """Find the edges that a fit in memory would, and tell whether the blocks lie on GPUs.

    `pieces` has each block of the `n_rows` rows that count, after the number that precede it. One
    pass takes a sample. A second counts all the values of the features that showed few in it.
    """
    max_bins = min(max_bins or n_rows, n_rows)
    samples = [task(_sample_block, n_rows, max_bins, *piece) for piece in pieces]
    of_samples = task(_edges_of_samples, once(schema), n_rows, max_bins, *samples)
    edges, is_on_gpu = fetch(of_samples, task(_is_on_gpu, samples[0]))
    if unsettled := [feature for feature, found in enumerate(edges) if found is None]:
        counts = [task(_count_values, X, unsettled) for _, X in pieces]
        (of_counts,) = fetch(
            task(_edges_of_counts, merge_in_a_tree(merge_counts, counts), max_bins)
        )
        for feature, found in zip(unsettled, of_counts, strict=True):
            edges[feature] = found
    return Binning.of(HOST, edges, schema.n_nominal_categories), is_on_gpu


def _sample_block(n_rows: int, max_bins: int, start: int, X: Array) -> Array:
    """Return this block's part of the sample. Its first row is row `start` of `n_rows`."""
    X = as_numbers("X", X)
    positions = sample_positions(HOST, n_rows, max_bins)
    if positions is None:
        return X
    own = positions[(positions >= start) & (positions < start + X.shape[0])]
    return X[place_of(X).asarray(own - start)]


def _is_on_gpu(block: Array) -> bool:
    return not place_of(block).is_host


def _edges_of_samples(
    schema: Schema, n_rows: int, max_bins: int, *parts: Array
) -> list[Edges | None]:
    sample = namespace(parts[0]).concat(parts)
    return [
        edges_of_sample(sample[:, feature], n_categories, n_rows, max_bins)
        for feature, n_categories in enumerate(schema.n_nominal_categories)
    ]


def _count_values(X: Array, features: list[int]) -> Counts:
    """Return the distinct values of some features in one block, and how often each occurs."""
    X = as_numbers("X", X)
    found = (distinct_values(X[:, feature]) for feature in features)
    return [(values, bounds[1:] - bounds[:-1]) for values, bounds in found]


def _edges_of_counts(counts: Counts, max_bins: int) -> list[Edges]:
    return [edges_of(values, segment_bounds(sizes), max_bins) for values, sizes in counts]
