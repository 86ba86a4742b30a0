"""Flat arrays that are cut into consecutive segments, and sums in a fixed order."""

from .place import Array, namespace, place_of
from .scatter import scatter_add, scatter_max, scatter_min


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


def segment_items(
    bounds: Array, segments: Array, n_items: int | None = None
) -> tuple[Array, Array]:
    """For each item of the chosen segments: which of them holds it, and its flat position."""
    place = place_of(bounds)
    starts = bounds[segments]
    sizes = bounds[segments + 1] - starts
    owner = segment_ids(sizes, n_items)
    shift = starts - segment_bounds(sizes)[:-1]
    return owner, place.arange(owner.shape[0]) + shift[owner]


def segment_argmax(owner: Array, values: Array, n_segments: int) -> Array:
    """The flat position of each segment's first maximum. No segment may be empty."""
    place = place_of(values)
    xp = place.xp
    n_items = values.shape[0]
    is_highest = values == scatter_max(owner, values, n_segments, -xp.inf)[owner]
    if place.is_host:
        (positions,) = xp.nonzero(is_highest)
        return scatter_min(owner[positions], positions, n_segments, n_items)
    # Listing the maxima first would wait for their number.
    positions = xp.where(is_highest, place.arange(n_items), n_items)
    return scatter_min(owner, positions, n_segments, n_items)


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
    total = terms[0, ...]
    for index in range(1, terms.shape[0]):
        total = total + terms[index, ...]
    return total
