"""The stopping rules. A node is split only if none of them applies."""

from .._arrays import Array, namespace
from .._engines.trees.choice import take_splits
from .._engines.trees.state import Splits, Tally
from .best_first import LeafBudget
from .growth import Growth
from .level import Level, Nodes

# Lets a figure that equals its limit on paper count as equal.
_SLACK = 1e-12


def open_nodes(growth: Growth, tally: Tally, nodes: Nodes) -> Array:
    """The nodes that are large and impure enough to be searched."""
    is_open = (nodes.n_rows >= growth.min_samples_split) & ~growth.criterion.is_pure(tally)
    if growth.min_impurity:
        is_open &= nodes.impurity > growth.min_impurity * (1 + _SLACK)
    return namespace(is_open).nonzero(is_open)[0]


def worthwhile(
    level: Level, nodes: Array, splits: Splits, budget: LeafBudget | None
) -> tuple[Array, Splits]:
    """A split that gains nothing is kept by default: its children may gain, as in exclusive-or."""
    place, growth = level.engine.place, level.growth

    def keep(condition: Array) -> tuple[Array, Splits]:
        (kept,) = place.xp.nonzero(place.asarray(condition))
        if kept.shape == nodes.shape:
            return nodes, splits
        return nodes[kept], take_splits(splits, kept)

    nodes, splits = keep(splits.score > -place.xp.inf)
    if growth.min_impurity_decrease and nodes.shape[0]:
        nodes, splits = keep(
            level.gain(nodes, splits) >= growth.min_impurity_decrease * (1 - _SLACK)
        )
    if growth.min_logworth and nodes.shape[0]:
        nodes, splits = keep(level.logworth(nodes, splits) >= growth.min_logworth * (1 - _SLACK))
    if budget is not None and nodes.shape[0]:
        nodes, splits = keep(
            budget.admit(nodes, level.nodes.tree[nodes], level.gain(nodes, splits))
        )
    return nodes, splits
