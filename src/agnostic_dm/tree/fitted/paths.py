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
    n_nodes = len(skeleton.left)
    parent = skeleton.parent
    depth = np.zeros(n_nodes, np.int64)
    for child_depth, nodes in enumerate(skeleton.splits_by_depth, 1):
        depth[skeleton.left[nodes, None] + [0, 1]] = child_depth
    nodes = (leaves + skeleton.roots).ravel()
    ends = np.cumsum(depth[nodes] + 1)
    passed = np.empty(ends[-1], np.int64)
    slots = ends - 1
    while len(nodes):
        passed[slots] = nodes
        goes_on = depth[nodes] > 0
        nodes = parent[nodes[goes_on]]
        slots = slots[goes_on] - 1
    row_bounds = np.append(0, ends.reshape(leaves.shape)[:, -1])
    return csr_matrix((np.ones_like(passed), passed, row_bounds), shape=(len(leaves), n_nodes))
