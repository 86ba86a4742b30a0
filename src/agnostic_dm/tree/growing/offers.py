"""Offering an engine whole trees, which a kernel can grow in an order that suits its cache."""

import math

from ..._arrays import Array
from ..._engines.contract.trees.node_sums import gradient_sums
from ..._engines.contract.trees.splits import take_splits
from ..._engines.contract.trees.state import BestFirst, Frontier, Gradients, Unfinished
from ..._engines.contract.tuning import uses_only
from .builder import TreeBuilder
from .constraints import Constraints
from .footprint import surely_fits
from .grown import Grown

# The options that each task conveys, or that apply afterwards. Any other needs whole frontiers.
_KNOWN: tuple[str, ...] = ("criterion", "max_features", "min_varying_features")
_KNOWN += ("max_depth", "min_samples_split", "min_samples_leaf")
_KNOWN_DEPTH_FIRST = (*_KNOWN, "min_weight_fraction_leaf", "ccp_alpha", "is_random")
_KNOWN_BEST_FIRST = (*_KNOWN, "max_leaf_nodes", "monotonic", "interactions")
_KNOWN_BEST_FIRST += ("min_weight_leaf", "largest_value")


def finish_depth_first(builder: TreeBuilder, frontier: Frontier, tree: Array, depth: int) -> bool:
    """Offer the engine the rest of the trees. Returns whether it grew them."""
    engine = builder.engine
    growth = builder.growth
    targets = builder.targets
    if isinstance(targets, Gradients):
        return False
    lacks_root_weights = growth.min_weight_fraction_leaf and depth == 0
    if lacks_root_weights or not uses_only(growth, _KNOWN_DEPTH_FIRST):
        return False
    max_depth = int(min(growth.max_depth - depth, frontier.rows.shape[0]))
    if not surely_fits(targets, frontier, max_depth):
        return False
    limits = max_depth, growth.min_samples_split, builder.min_leaf_weight(tree)
    task = Unfinished(builder.bins.table, targets, frontier, builder.rules, *limits)
    pieces = engine.trees.finish_subtrees(engine, task)
    for piece in pieces or ():
        builder.add_nodes(piece.node_sums, piece.n_rows, tree[piece.root], depth + piece.depth)
        (nodes,) = engine.place.xp.nonzero(piece.splits.score > -math.inf)
        without_sums = piece.splits._replace(left=piece.splits.left[:0, :])  # They are not kept.
        builder.add_splits(nodes, take_splits(without_sums, nodes), [])
    return pieces is not None


def grow_best_first(builder: TreeBuilder, keys: Array) -> Grown | None:
    """Offer the engine a round of boosting."""
    engine = builder.engine
    growth = builder.growth
    gradients = builder.targets
    assert isinstance(gradients, Gradients)
    if not uses_only(growth, _KNOWN_BEST_FIRST):
        return None
    table = builder.bins.table
    n_rows, n_features = table.codes.shape
    bounds, _, interactions = Constraints.of_roots(engine.place, growth, keys.shape[0], n_features)
    assert bounds is not None
    task = BestFirst(
        *(table, gradients, keys, builder.rules),
        max_leaves=growth.max_leaf_nodes or n_rows,
        max_depth=int(min(growth.max_depth, n_rows)),
        min_samples_split=growth.min_samples_split,
        min_weight=growth.min_weight_leaf,
        bounds=bounds,
        interactions=interactions,
    )
    if (found := engine.trees.grow_best_first(engine, task)) is None:
        return None
    sums = gradient_sums(found.totals, found.totals[:, :0])
    builder.add_nodes(sums, found.n_rows, found.tree, found.depth, found.bounds)
    builder.add_splits(found.split_nodes, found.splits, [])
    return builder.assemble(keys.shape[0])._replace(leaves=found.leaves)
