"""Refusing trees that cannot fit in memory.

Every node holds a number for each class or target, so many classes can make a tree far larger than
its data. The sizes here are low estimates, so a fit that passes can still run out of memory.
"""

from contextlib import suppress

from ..._arrays import Array, Place, namespace, place_of, require_memory
from ..._arrays.hashing import random_bits
from ..._arrays.sparse import SparseTable
from ..._engines.contract.tree_state import Binned, Targets
from .growth import Growth

_BYTES_PER_NODE = 37  # without its values


def require_memory_for_sample(
    table: Binned, targets: Targets, rows: Array, growth: Growth, n_trees: int
) -> None:
    """Raise MemoryError unless `n_trees` trees can be grown on samples like `rows`."""
    place = place_of(rows)
    histogram = f"a histogram of {table.width:,} bins and {_describe_outputs(targets)}"
    require_memory(place, 8 * table.width * targets.n_channels, histogram, "Lower max_bins")
    n_trees = 1 if growth.ccp_alpha else n_trees  # Pruning may leave little of each tree.
    # `_fewest_leaves` takes a pass over the table, so first try a number that it cannot exceed.
    ceiling = min(rows.shape[0], targets.n_classes or rows.shape[0], growth.max_depth + 1)
    with suppress(MemoryError):
        require_memory_for_trees(place, n_trees, int(ceiling), targets)
        return
    require_memory_for_trees(place, n_trees, _fewest_leaves(table, targets, rows, growth), targets)


def require_memory_for_trees(place: Place, n_trees: int, n_leaves: int, targets: Targets) -> None:
    """Raise MemoryError unless `n_trees` trees of `n_leaves` leaves each can be put together."""
    value_bytes = 8 * (targets.n_classes or targets.numbers.shape[0])
    # Assembling a tree holds its values three times, and joining a forest holds every node twice.
    node_bytes = max(3 * value_bytes, 2 * n_trees * (value_bytes + _BYTES_PER_NODE))
    trees = "a tree" if n_trees == 1 else f"{n_trees:,} trees"
    what = f"{trees} of {n_leaves:,} or more leaves with {_describe_outputs(targets)}"
    way_out = "Limit the trees with max_depth or min_samples_leaf, or pass fewer classes or targets"
    if n_trees > 1:
        way_out = "Lower n_estimators, or limit the trees with max_depth or min_samples_leaf"
    require_memory(place, (2 * n_leaves - 1) * node_bytes, what, way_out)


def bytes_of_codes(X: Array) -> int:
    """Return the least memory that the binned table takes."""
    dense = X.shape[0] * X.shape[1]
    return min(dense, 10 * X.matrix.nnz) if isinstance(X, SparseTable) else dense


def scratch_bytes(n_rows: int, n_channels: int) -> int:
    """Return the scratch space that growing one tree takes."""
    return n_rows * (100 + 16 * n_channels)


def _fewest_leaves(table: Binned, targets: Targets, rows: Array, growth: Growth) -> int:
    """Estimate the fewest leaves that a tree on `rows` can have.

    A node is split until its rows have one target, have the same codes, or are too few.
    """
    stops_early = growth.min_impurity or growth.min_impurity_decrease or growth.min_logworth
    if stops_early or growth.min_weight_fraction_leaf:
        return 1
    xp = namespace(rows)
    target_marks = targets.classes if targets.n_classes else xp.sum(targets.numbers, axis=0)
    input_hashes = xp.zeros_like(rows)
    for column in xp.unstack(table.codes, axis=1):
        input_hashes = random_bits(input_hashes, xp.astype(column[rows], xp.int64))
    groups = [xp.unique_counts(marks).counts for marks in (target_marks[rows], input_hashes)]
    too_few = growth.min_samples_split - 1
    n_distinct = min(sizes.shape[0] for sizes in groups)
    largest_leaf = max(too_few, *(int(xp.max(sizes)) for sizes in groups))
    n_leaves = max(1, n_distinct // too_few, rows.shape[0] // largest_leaf)
    return int(min(n_leaves, growth.max_depth + 1))  # A tree may be one long branch.


def _describe_outputs(targets: Targets) -> str:
    if targets.n_classes:
        return f"{targets.n_classes:,} classes"
    n_targets = targets.numbers.shape[0]
    return "one target" if n_targets == 1 else f"{n_targets:,} targets"
