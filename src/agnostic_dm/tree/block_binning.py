"""The cuts of a Dask array's features: the same as `bin_features` finds on one machine."""

from .._arrays import HOST, Array, namespace, place_of
from .._arrays.segments import segment_bounds
from .._dask.blocks import RowBlocks
from .._dask.surveys import Counts, merge_counts
from .._dask.tasks import compute, merge_in_a_tree, once, task
from .._tables.schema import Schema
from .binning import (
    Cuts,
    Tops,
    distinct_values,
    make_cuts,
    sample_positions,
    tops_of,
    tops_of_sample,
)


def survey_cuts(blocks: RowBlocks, schema: Schema, max_bins: int | None) -> Cuts:
    """One pass takes a sample. A second counts the values of features that showed few."""
    n_rows, n_levels, pieces = blocks.X.shape[0], schema.n_nominal_levels, blocks.pieces(blocks.X)
    max_bins = min(max_bins or n_rows, n_rows)
    samples = [task(_sample_block, n_rows, max_bins, *piece) for piece in pieces]
    tops = compute(task(_tops_of_samples, once(schema), n_rows, max_bins, *samples))
    if open_features := [feature for feature, found in enumerate(tops) if found is None]:
        counts = [task(_count_values, X, open_features) for _, X in pieces]
        merged = merge_in_a_tree(merge_counts, counts)
        for feature, found in zip(
            open_features, compute(task(_tops_of_counts, merged, max_bins)), strict=True
        ):
            tops[feature] = found
    return make_cuts(blocks.place, tops, n_levels)


def _sample_block(n_rows: int, max_bins: int, start: int, X: Array) -> Array:
    positions = sample_positions(HOST, n_rows, max_bins)
    if positions is None:
        return X
    own = positions[(positions >= start) & (positions < start + X.shape[0])]
    return X[place_of(X).asarray(own - start)]


def _tops_of_samples(
    schema: Schema, n_rows: int, max_bins: int, *parts: Array
) -> list[Tops | None]:
    sample = namespace(parts[0]).concat(parts)
    return [
        tops_of_sample(sample[:, feature], n_levels, n_rows, max_bins)
        for feature, n_levels in enumerate(schema.n_nominal_levels)
    ]


def _count_values(X: Array, features: list[int]) -> Counts:
    found = (distinct_values(X[:, feature]) for feature in features)
    return [(values, bounds[1:] - bounds[:-1]) for values, bounds in found]


def _tops_of_counts(counts: Counts, max_bins: int) -> list[Tops]:
    return [tops_of(values, segment_bounds(sizes), max_bins) for values, sizes in counts]
