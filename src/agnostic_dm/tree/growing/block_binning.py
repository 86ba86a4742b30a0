"""The bins of a Dask array's features: the same as `bin_features` finds on one machine."""

from itertools import accumulate
from typing import Any, NamedTuple

from ..._arrays import HOST, Array, Place, namespace, place_of
from ..._arrays.segments import segment_bounds
from ..._dask.row_blocks import RowBlocks
from ..._dask.surveys import Counts, merge_counts, read_block
from ..._dask.tasks import Delayed, compute, merge_in_a_tree, once, task
from ..._data.arrays import require_some_weight
from ..._data.dataset import Dataset
from ..._data.schema import Schema
from .binning import Binning, Edges, distinct_values, edges_of, edges_of_sample, sample_positions
from .class_weights import rows_with_weight


class CountedRows(NamedTuple):
    """The rows of `X` that decide the bins."""

    n_rows: int
    pieces: list[tuple[int, Delayed]]  # how many of them precede each block, and its own

    @classmethod
    def all_of(cls, blocks: RowBlocks) -> "CountedRows":
        return cls(blocks.X.shape[0], blocks.pieces(blocks.X))

    @classmethod
    def with_weight(cls, blocks: RowBlocks, example: Dataset, class_weight: Any) -> "CountedRows":
        """It takes a pass to count them."""
        parts = blocks.map(_rows_with_weight, once(example), once(class_weight))
        *starts, n_rows = accumulate(compute([task(len, part) for part in parts]), initial=0)
        require_some_weight(n_rows > 0)
        return cls(n_rows, list(zip(starts, parts, strict=True)))


def _rows_with_weight(
    example: Dataset, class_weight: Any, _start: int, X: Array, y: Any, weights: Any
) -> Array:
    data = read_block(example.schema, example.task, X, y, weights)
    return X[rows_with_weight(data, class_weight)]


def survey_binning(
    place: Place, counted: CountedRows, schema: Schema, max_bins: int | None
) -> Binning:
    """One pass takes a sample. A second counts the values of features that showed few."""
    n_rows, pieces = counted
    max_bins = min(max_bins or n_rows, n_rows)
    samples = [task(_sample_block, n_rows, max_bins, *piece) for piece in pieces]
    edges = compute(task(_edges_of_samples, once(schema), n_rows, max_bins, *samples))
    if open_features := [feature for feature, found in enumerate(edges) if found is None]:
        counts = [task(_count_values, X, open_features) for _, X in pieces]
        counted = compute(task(_edges_of_counts, merge_in_a_tree(merge_counts, counts), max_bins))
        for feature, found in zip(open_features, counted, strict=True):
            edges[feature] = found
    return Binning.of(place, edges, schema.n_nominal_categories)


def _sample_block(n_rows: int, max_bins: int, start: int, X: Array) -> Array:
    positions = sample_positions(HOST, n_rows, max_bins)
    if positions is None:
        return X
    own = positions[(positions >= start) & (positions < start + X.shape[0])]
    return X[place_of(X).asarray(own - start)]


def _edges_of_samples(
    schema: Schema, n_rows: int, max_bins: int, *parts: Array
) -> list[Edges | None]:
    sample = namespace(parts[0]).concat(parts)
    return [
        edges_of_sample(sample[:, feature], n_categories, n_rows, max_bins)
        for feature, n_categories in enumerate(schema.n_nominal_categories)
    ]


def _count_values(X: Array, features: list[int]) -> Counts:
    found = (distinct_values(X[:, feature]) for feature in features)
    return [(values, bounds[1:] - bounds[:-1]) for values, bounds in found]


def _edges_of_counts(counts: Counts, max_bins: int) -> list[Edges]:
    return [edges_of(values, segment_bounds(sizes), max_bins) for values, sizes in counts]
