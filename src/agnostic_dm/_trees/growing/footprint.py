"""The memory that trees take. With many classes or targets, it is mostly that of their nodes."""

from ..._arrays import Array, Place, namespace, place_of, require_memory
from ..._arrays.hashing import random_bits
from ..._engines.contract.tree_state import Binned, Frontier, Gradients, Targets
from .growth import Growth

# Bytes for each channel of a node. Its value is held three times while the trees are assembled.
_KEPT, _ASSEMBLING = 8, 16
_SEARCHING = 64  # the sums of a frontier's nodes and of their splits, with temporaries
_FINISHING = 48  # what `finish_subtrees` returns, all at once
_WAY_OUT = "Limit the trees with max_depth or min_samples_leaf, or pass fewer classes or targets"


def growing_bytes(n_rows: int, n_channels: int) -> int:
    """The scratch space of one tree."""
    return n_rows * (100 + 16 * n_channels)


def require_memory_for_nodes(place: Place, n_trees: int, n_nodes: float, targets: Targets) -> None:
    # Joining the groups of trees holds every node twice.
    n_bytes = 2 * n_nodes * (37 + 8 * (targets.n_classes or targets.numbers.shape[0]))
    way_out = "Lower n_estimators, or limit the trees with max_depth or min_samples_leaf"
    require_memory(place, n_bytes + 64 * n_trees, f"{n_trees:,} such trees", way_out)


def require_memory_for_trees(
    table: Binned, targets: Targets, roots: Frontier, growth: Growth, n_trees: int
) -> None:
    """Before any is grown: refuse `n_trees` trees on samples like the first of `roots`."""
    place = place_of(table.codes)
    n_channels = targets.n_channels
    histogram = f"a histogram of {table.width:,} bins and {_outputs(targets)}"
    require_memory(place, 8 * table.width * n_channels, histogram, "Lower max_bins")
    n_trees = 1 if growth.ccp_alpha else n_trees  # Pruning may leave little of each.
    # One tree is assembled, or all of them are joined.
    node_bytes = n_channels * max(_KEPT + _ASSEMBLING, 2 * _KEPT * n_trees)
    n_rows = roots.rows.shape[0] // roots.keys.shape[0]
    if _fits(
        place, 2 * min(n_rows, targets.n_classes or n_rows, growth.max_depth + 1) * node_bytes
    ):
        return  # `_fewest_leaves` is no more than that, and takes a pass over the table.
    n_leaves = _fewest_leaves(table, targets, roots.rows[: int(roots.bounds[1])], growth)
    trees = "a tree" if n_trees == 1 else f"{n_trees:,} trees"
    what = f"{trees} of {n_leaves:,} or more leaves with {_outputs(targets)}"
    require_memory(place, (2 * n_leaves - 1) * node_bytes, what, _WAY_OUT)


def require_memory_for_depth(
    targets: Targets | Gradients, frontier: Frontier, n_earlier_nodes: int
) -> None:
    """For trees whose size could not be told beforehand."""
    n_new = frontier.keys.shape[0]
    n_bytes = targets.n_channels * (_SEARCHING * n_new + _ASSEMBLING * n_earlier_nodes)
    what = f"growing {n_earlier_nodes + n_new:,} nodes with {_outputs(targets)}"
    require_memory(place_of(frontier.keys), n_bytes, what, _WAY_OUT)


def surely_fits(targets: Targets, frontier: Frontier, max_depth: int) -> bool:
    """Whether the largest subtrees that `frontier` could have would fit, to be grown unwatched."""
    most_leaves = min(frontier.rows.shape[0], frontier.keys.shape[0] << min(max_depth, 62))
    return _fits(place_of(frontier.keys), 2 * most_leaves * targets.n_channels * _FINISHING)


def _fewest_leaves(table: Binned, targets: Targets, rows: Array, growth: Growth) -> int:
    """About: rows part until they have one target, look alike, or are too few."""
    stops_early = growth.min_impurity or growth.min_impurity_decrease or growth.min_logworth
    if stops_early or growth.min_weight_fraction_leaf:
        return 1
    xp = namespace(rows)
    of_targets = targets.classes if targets.n_classes else xp.sum(targets.numbers, axis=0)
    of_inputs = xp.zeros_like(rows)
    for column in xp.unstack(table.codes, axis=1):
        of_inputs = random_bits(of_inputs, xp.astype(column[rows], xp.int64))
    groups = [xp.unique_counts(marks).counts for marks in (of_targets[rows], of_inputs)]
    too_few = growth.min_samples_split - 1
    n_distinct = min(sizes.shape[0] for sizes in groups)
    largest_leaf = max(too_few, *(int(xp.max(sizes)) for sizes in groups))
    n_leaves = max(1, n_distinct // too_few, rows.shape[0] // largest_leaf)
    return int(min(n_leaves, growth.max_depth + 1))  # A tree may be one long branch.


def _fits(place: Place, n_bytes: float) -> bool:
    try:
        require_memory(place, n_bytes, "", "")
    except MemoryError:
        return False
    return True


def _outputs(targets: Targets | Gradients) -> str:
    if targets.n_classes:
        return f"{targets.n_classes:,} classes"
    n_targets = targets.n_channels - 1
    return "one target" if n_targets == 1 else f"{n_targets:,} targets"
