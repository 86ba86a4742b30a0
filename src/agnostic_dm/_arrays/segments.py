"""Flat arrays that are cut into consecutive segments, and sums in a fixed order."""

import math

import numpy as np

from .._runtime.forks import cached_property
from .place import Array, Place, namespace, place_of
from .scatter import scatter_add
from .selection import gather

# CUDA scans each row with one block of threads, so a few long rows would leave the device idle.
LONGEST_SCANNED_ROW = 1024


def segment_bounds(sizes: Array) -> Array:
    """Segment i is `bounds[i]:bounds[i + 1]`."""
    xp = namespace(sizes)
    return xp.cumulative_sum(xp.astype(sizes, xp.int64, copy=False), include_initial=True)


def segment_ids(sizes: Array, n_items: int | None = None) -> Array:
    """Each item's segment: sizes (2, 0, 1) give (0, 0, 2). Knowing their sum saves a wait."""
    place = place_of(sizes)
    xp = place.xp
    if place.library == "cupy":  # Its `repeat` takes the counts from the host only.
        bounds = segment_bounds(sizes)
        items = place.arange(int(bounds[-1]) if n_items is None else n_items)
        return xp.searchsorted(bounds[1:], items, side="right")
    if place.library == "torch":
        return xp.repeat_interleave(xp.astype(sizes, xp.int64, copy=False), output_size=n_items)
    return xp.repeat(place.arange(sizes.shape[0]), sizes)


class Segments:
    """Consecutive segments of a flat array. Knowing the number of their items saves a wait."""

    def __init__(self, sizes: Array, n_items: int | None = None) -> None:
        self.place = place_of(sizes)
        self.sizes = sizes
        self.count: int = sizes.shape[0]
        self.bounds = segment_bounds(sizes)
        self.n_items = int(self.bounds[-1]) if n_items is None else n_items

    @classmethod
    def chosen(
        cls, bounds: Array, which: Array, n_items: int | None = None
    ) -> tuple["Segments", Array]:
        """Some segments of another array, one after another, and their items' positions there."""
        starts = bounds[which]
        segments = cls(bounds[which + 1] - starts, n_items)
        positions = segments.spread(starts - segments.bounds[:-1])
        positions += segments.place.arange(segments.n_items)
        return segments, positions

    @cached_property
    def owner(self) -> Array:
        return segment_ids(self.sizes, self.n_items)

    def spread(self, values: Array) -> Array:
        """From (..., segments) to (..., items): each item gets its segment's value."""
        if self.place.xp is np:
            return np.repeat(values, self.sizes, axis=-1)
        if values.ndim == 1:
            return gather(values, self.owner)
        if self.place.library == "torch":
            return values.gather(-1, self.owner.expand(*values.shape[:-1], -1))
        return self.place.xp.take(values, self.owner, axis=-1)

    def sum(self, values: Array) -> Array:
        """Of integers or flags. A running sum may wrap around; its differences are right."""
        before = gather(segment_bounds(values), self.bounds)
        return before[1:] - before[:-1]


def running_sums(values: Array) -> Array:
    """Of int64 along the last axis."""
    xp = namespace(values)
    if values.shape[-1] <= LONGEST_SCANNED_ROW:
        return xp.cumulative_sum(values, axis=-1)
    running = xp.reshape(xp.cumulative_sum(xp.reshape(values, (-1,))), values.shape)
    running -= running[..., :1] - values[..., :1]
    return running


def distinct_keys(keys: Array, n_possible: int) -> tuple[Array, Array]:
    """The distinct values in `keys`, ascending, and each key's position among them."""
    place = place_of(keys)
    xp = place.xp
    # Counting costs about an eighth as much for a possible key as sorting does for an actual one.
    if n_possible <= 8 * keys.shape[0]:
        occurs = scatter_add(keys, xp.ones_like(keys), n_possible) > 0
        return xp.nonzero(occurs)[0], segment_bounds(occurs)[keys]
    order = xp.argsort(keys, stable=False)
    ordered = keys[order]
    is_new = ordered[1:] != ordered[:-1]
    distinct = xp.concat([ordered[:1], ordered[1:][is_new]])
    return distinct, scatter_add(order, segment_bounds(is_new), keys.shape[0])


def is_among(keys: Array, ascending: Array) -> Array:
    """Whether each key occurs in a sorted array that is not empty."""
    xp = namespace(keys)
    return ascending[xp.searchsorted(ascending[:-1], keys)] == keys


def ordered_sum(terms: Array) -> Array:
    """The sum over the first axis, added first to last: `sum` differs between libraries."""
    place = place_of(terms)
    if terms.shape[0] > 4 and _scans_in_order(place):  # as many calls for any number of terms
        if math.prod(terms.shape[1:]) == 1:  # A lone column would be scanned in parallel.
            return terms[..., None].expand(*terms.shape, 2).cumsum(0)[-1, ..., 0]
        return terms.cumsum(0)[-1]
    total = terms[0, ...]
    for index in range(1, terms.shape[0]):
        total = total + terms[index, ...]
    return total


def _scans_in_order(place: Place) -> bool:
    """torch scans an outer axis term by term, but its deterministic mode refuses that on CUDA."""
    if place.library != "torch":
        return False
    return place.device.type != "cuda" or not place.xp.are_deterministic_algorithms_enabled()
