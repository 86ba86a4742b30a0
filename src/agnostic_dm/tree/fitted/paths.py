"""The nodes that rows pass through."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..._arrays import HOST, require_memory, to_numpy
from ..._arrays.segments import segment_bounds
from ..._model.rows import QUIET, Run
from .model import FittedTrees
from .nodes import Trees
from .predicting import apply
from .skeleton import Skeleton


def decision_path(model: FittedTrees, X: Any, run: Run = QUIET) -> csr_matrix:
    """(rows, nodes of all the trees)"""
    return paths_to(model.trees, to_numpy(apply(model, X, run)))


def paths_to(trees: Trees, leaves: np.ndarray) -> csr_matrix:
    """`leaves` is (rows, trees), counted from each tree's root."""
    skeleton = Skeleton.of(trees)
    nodes = (leaves + skeleton.roots).ravel()
    bounds = segment_bounds(skeleton.depth[nodes] + 1)
    what = f"the paths of {len(leaves):,} rows"
    require_memory(HOST, 20 * int(bounds[-1]), what, "Pass X in blocks of rows")
    passed = np.empty(bounds[-1], np.int64)
    slots = bounds[1:] - 1  # Each path is filled in from its leaf up.
    while len(nodes):
        passed[slots] = nodes
        goes_on = skeleton.depth[nodes] > 0
        nodes = skeleton.parent[nodes[goes_on]]
        slots = slots[goes_on] - 1
    row_bounds = bounds[:: trees.n_trees]
    shape = len(leaves), trees.node_count
    return csr_matrix((np.ones_like(passed), passed, row_bounds), shape=shape)
