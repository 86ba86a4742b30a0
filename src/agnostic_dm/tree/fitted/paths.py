"""The nodes that rows pass through."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..._arrays import to_numpy
from .model import FittedTrees
from .predicting import apply
from .skeleton import Skeleton


def decision_path(model: FittedTrees, X: Any, n_jobs: Any = None) -> csr_matrix:
    """(rows, nodes of all the trees)"""
    leaves = to_numpy(apply(model, X, n_jobs))
    skeleton = Skeleton.of(model.trees)
    nodes = (leaves + skeleton.roots).ravel()
    ends = np.cumsum(skeleton.depth[nodes] + 1)
    passed = np.empty(ends[-1], np.int64)
    slots = ends - 1  # Each path is filled in from its leaf up.
    while len(nodes):
        passed[slots] = nodes
        goes_on = skeleton.depth[nodes] > 0
        nodes = skeleton.parent[nodes[goes_on]]
        slots = slots[goes_on] - 1
    row_bounds = np.append(0, ends.reshape(leaves.shape)[:, -1])
    shape = len(leaves), model.trees.node_count
    return csr_matrix((np.ones_like(passed), passed, row_bounds), shape=shape)
