"""The nodes that rows pass through."""

import numpy as np
from scipy.sparse import csr_matrix

from .skeleton import Skeleton


def path_indicator(skeleton: Skeleton, leaves: np.ndarray) -> csr_matrix:
    """(rows, nodes of all the trees), from each row's leaf in each tree."""
    n_nodes = len(skeleton.left)
    parent, depth = skeleton.parent, np.zeros(n_nodes, np.int64)
    for level, nodes in enumerate(skeleton.splits_by_depth, 1):
        depth[skeleton.left[nodes, None] + [0, 1]] = level
    nodes = (leaves + skeleton.roots).ravel()
    ends = np.cumsum(depth[nodes] + 1)
    passed, slots = np.empty(ends[-1], np.int64), ends - 1
    while len(nodes):
        passed[slots] = nodes
        goes_on = depth[nodes] > 0
        nodes, slots = parent[nodes[goes_on]], slots[goes_on] - 1
    row_bounds = np.append(0, ends.reshape(leaves.shape)[:, -1])
    return csr_matrix((np.ones_like(passed), passed, row_bounds), shape=(len(leaves), n_nodes))
