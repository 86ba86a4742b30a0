"""`grow_best_first`: boosting's trees, a leaf at a time, with histograms found by subtraction."""

import numpy as np

from ...._runtime.threads import checkpoint, spans, thread_map
from ...contract.resources import Resources
from ...contract.trees.splits import join_splits, take_splits
from ...contract.trees.state import BestFirst, BestTrees, Bounds
from ...contract.tuning import instead_of
from ...portable import trees as portable
from .crew import Crew, make_crews, most_nodes
from .leader import grow_tree
from .rules import kernel_rules, knows
from .team_steps import assist


def _has_kernel(engine: Resources, task: BestFirst) -> bool:
    listed_bytes = 8 * most_nodes(task) * task.table.most_categories
    return knows(task.rules) and listed_bytes <= engine.memory_limit


@instead_of(portable.grow_best_first, when=_has_kernel)
def grow_best_first(engine: Resources, task: BestFirst) -> BestTrees | None:
    """Threads take whole trees, and any that are left over help with those."""
    n_trees, n_rows, _ = task.gradients.amounts.shape
    shares = spans(n_trees, -(-n_trees // engine.n_threads))
    kept = task.gradients.kept
    if "crews" not in kept:
        team_size = engine.n_threads // len(shares)
        kept["crews"] = make_crews(task, len(shares), team_size, engine.memory_limit)
    leaves = np.empty((n_trees, n_rows), np.int64)

    def grow_share(index: int) -> list[BestTrees]:
        trees = range(shares[index].start, shares[index].stop)
        return [_grow(task, kept["crews"][index], tree, leaves[tree]) for tree in trees]

    grown = thread_map(grow_share, range(len(shares)), len(shares))
    return _joined([tree for share in grown for tree in share], leaves)


def _grow(task: BestFirst, crew: Crew, tree: int, leaves: np.ndarray) -> BestTrees:
    checkpoint()
    rules = kernel_rules(task.rules)
    shared = crew.shared._replace(amounts=task.gradients.amounts[tree], min_weight=task.min_weight)
    works = [work._replace(rules=rules) for work in crew.works]
    root = task.keys[tree], task.bounds.lower[tree], task.bounds.upper[tree]
    limits = task.max_leaves, task.max_depth, task.min_samples_split
    lead = grow_tree, shared, crew.ledger, works[0], (root, limits, leaves)
    crew.team.run(lead, [(assist, shared, work, member) for member, work in enumerate(works)][1:])

    nodes, ledger = shared.nodes, crew.ledger
    order = ledger.order[: ledger.counts[0]]
    (split_nodes,) = np.nonzero(ledger.left_child[order])
    listed = ledger.splits.categories
    splits = ledger.splits._replace(categories=listed[listed >= 0])
    return BestTrees(
        tree=np.full(len(order), tree),
        depth=ledger.depth[order],
        n_rows=nodes.stop[order] - nodes.start[order],
        totals=nodes.totals[:, order],
        bounds=Bounds(nodes.lower[order], nodes.upper[order], task.bounds.directions),
        split_nodes=split_nodes,
        splits=take_splits(splits, order[split_nodes]),
        leaves=leaves,
    )


def _joined(trees: list[BestTrees], leaves: np.ndarray) -> BestTrees:
    if len(trees) == 1:
        return trees[0]._replace(leaves=leaves)
    *figures, bounds, split_nodes, splits, _ = zip(*trees, strict=True)
    starts = np.cumsum([0] + [len(tree.depth) for tree in trees[:-1]])
    leaves += starts[:, None]
    lower, upper, directions = zip(*bounds, strict=True)
    return BestTrees._make(
        [
            *(np.concatenate(figure, axis=-1) for figure in figures),
            Bounds(np.concatenate(lower), np.concatenate(upper), directions[0]),
            np.concatenate([nodes + at for nodes, at in zip(split_nodes, starts, strict=True)]),
            join_splits(list(splits)),
            leaves,
        ]
    )
