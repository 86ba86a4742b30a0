"""The stopping rules. A node is split only if none of them applies."""

from ..._arrays import Array, namespace
from ..._engines.contract.trees.node_sums import is_pure
from ..._engines.contract.trees.rules import can_split
from ..._engines.contract.trees.splits import take_splits
from ..._engines.contract.trees.state import NodeSums, Splits
from .best_first import LeafBudget
from .builder import Nodes
from .growth import Growth
from .search import FrontierSearch

# Lets a figure that equals its limit on paper count as equal.
_SLACK = 1e-12


def open_nodes(growth: Growth, node_sums: NodeSums, nodes: Nodes) -> Array:
    """The nodes that are large and impure enough to be searched."""
    is_open = can_split(nodes.n_rows, is_pure(node_sums), growth.min_samples_split)
    if growth.min_impurity:
        is_open &= nodes.impurity > growth.min_impurity * (1 + _SLACK)
    return namespace(is_open).nonzero(is_open)[0]


def worthwhile(
    search: FrontierSearch, nodes: Array, splits: Splits, budget: LeafBudget | None
) -> tuple[Array, Splits]:
    """A split that gains nothing is kept by default: its children may gain, as in exclusive-or."""
    place = search.engine.place
    growth = search.growth

    def keep(condition: Array) -> tuple[Array, Splits]:
        (kept,) = place.xp.nonzero(place.asarray(condition))
        if kept.shape == nodes.shape:
            return nodes, splits
        return nodes[kept], take_splits(splits, kept)

    nodes, splits = keep(splits.score > -place.xp.inf)
    if growth.min_impurity_decrease and nodes.shape[0]:
        nodes, splits = keep(
            search.gain(nodes, splits) >= growth.min_impurity_decrease * (1 - _SLACK)
        )
    if growth.min_logworth and nodes.shape[0]:
        nodes, splits = keep(search.logworth(nodes, splits) >= growth.min_logworth * (1 - _SLACK))
    if budget is not None and nodes.shape[0]:
        nodes, splits = keep(
            budget.admit(nodes, search.nodes.tree[nodes], search.gain(nodes, splits))
        )
    return nodes, splits
