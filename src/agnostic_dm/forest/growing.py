"""Sharing a forest's trees out into groups, and the groups among threads."""

from dataclasses import replace

from .._engines import Engine
from .._engines.contract.trees.state import Targets
from .._runtime.progress import advance
from .._runtime.threads import spans, thread_map
from ..tree.fitted.nodes import Trees
from ..tree.growing.bins import Bins
from ..tree.growing.footprint import (
    growing_bytes,
    require_memory_for_nodes,
    require_memory_for_trees,
)
from ..tree.growing.grower import grow
from ..tree.growing.grown import Grown, join_grown
from ..tree.growing.growth import Growth
from .sampling import Sampler

# Rows of all the trees of a group. More of them share the Python time of a depth; on the host
# fewer stay in cache. Kernels spend little time in Python.
_MOST_ROWS_ON_HOST = 2**20
_MOST_ROWS_FOR_KERNELS = 2**17
_ROWS_WORTH_A_THREAD = 2**15


def grow_forest(
    engine: Engine, bins: Bins, targets: Targets, sampler: Sampler, seeds: list[int], growth: Growth
) -> Trees:
    n_trees = len(seeds)
    rows_per_tree = min(sampler.n_draws or sampler.n_rows, sampler.n_rows)
    bytes_per_tree = growing_bytes(rows_per_tree, targets.n_channels)
    n_threads = max(1, min(engine.n_threads, n_trees * rows_per_tree // _ROWS_WORTH_A_THREAD))
    n_workers = max(1, min(n_threads, n_trees, engine.memory_limit // bytes_per_tree))
    group_size = engine.memory_limit // (n_workers * bytes_per_tree)
    if engine.place.is_host:
        most_rows = _MOST_ROWS_FOR_KERNELS if engine.name == "numba" else _MOST_ROWS_ON_HOST
        group_size = min(group_size, most_rows // rows_per_tree)
    # Equal groups, and the same number of them for every worker.
    n_groups = n_workers * -(-n_trees // (n_workers * max(1, group_size)))
    worker = replace(
        engine, n_threads=n_threads // n_workers, memory_limit=engine.memory_limit // n_workers
    )

    def grow_group(group: slice) -> Grown:
        roots = sampler.roots(worker, seeds[group])
        if group.start == 0:
            require_memory_for_trees(bins.table, targets, roots, growth, n_trees)
        grown = grow(worker, bins, targets, roots, growth)
        if group.start == 0:  # The first trees show how large the others will be.
            n_nodes = grown.trees.node_count * n_trees / group.stop
            require_memory_for_nodes(engine.place, n_trees, n_nodes, targets)
        advance(group.stop - group.start)
        return grown

    groups = thread_map(grow_group, spans(n_trees, -(-n_trees // n_groups)), n_workers)
    return join_grown(groups, n_threads)
