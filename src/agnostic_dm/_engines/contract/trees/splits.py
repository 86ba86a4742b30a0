"""Picking and joining splits, and cutting a search into pieces."""

from itertools import pairwise

import numpy as np

from ...._arrays import Array, namespace, place_of, scatter_max, to_numpy
from ...._runtime.threads import spans
from .rules import category_key
from .state import CATEGORY_BITS, CATEGORY_MASK, Search, Splits

Tasks = list[tuple[slice, slice]]  # of nodes, and of columns


def take_splits(splits: Splits, index: Array) -> Splits:
    """The splits at `index`, which has no repeats."""
    place = place_of(index)
    xp = place.xp
    categories = splits.categories
    if categories.shape[0]:
        moved_to = scatter_max(index, place.arange(index.shape[0]), splits.score.shape[0], -1)
        owner = moved_to[categories >> CATEGORY_BITS]
        categories = xp.sort(category_key(owner, categories & CATEGORY_MASK)[owner >= 0])
    fields = {name: getattr(splits, name)[index] for name in Splits._fields[:-2]}
    return Splits(**fields, left=xp.take(splits.left, index, axis=1), categories=categories)


def join_splits(parts: list[Splits]) -> Splits:
    if len(parts) == 1:
        return parts[0]
    xp = namespace(parts[0].score)
    offsets = np.cumsum([0] + [part.score.shape[0] for part in parts[:-1]]).tolist()
    shifted = [
        part._replace(categories=part.categories + (offset << CATEGORY_BITS))
        for part, offset in zip(parts, offsets, strict=True)
    ]
    return Splits(*(xp.concat(field, axis=-1) for field in zip(*shifted, strict=True)))


def node_sizes(search: Search, nodes: Array) -> Array:
    return search.frontier.bounds[nodes + 1] - search.frontier.bounds[nodes]


def node_spans(sizes: Array, rows_per_span: int) -> list[slice]:
    """Runs of nodes with about `rows_per_span` rows in all. A larger node is a run by itself."""
    ends = np.cumsum(to_numpy(sizes))
    if ends[-1] <= rows_per_span:
        return [slice(0, len(ends))]
    large = np.flatnonzero(np.diff(ends, prepend=0) > rows_per_span)
    filled = np.flatnonzero(np.diff(ends // max(1, rows_per_span))) + 1
    cuts = np.unique(np.concatenate([[0, len(ends)], filled, large, large + 1])).tolist()
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def search_tasks(sizes: Array, n_columns: int, values_per_task: int) -> Tasks:
    """Cut nodes x features into (nodes, columns) pieces whose results follow one another."""
    sizes = to_numpy(sizes)
    tasks = []
    for span in node_spans(sizes, values_per_task // n_columns):
        alone = span.stop - span.start == 1
        step = values_per_task // int(sizes[span.start]) if alone else n_columns
        tasks += [(span, columns) for columns in spans(n_columns, step)]
    return tasks
