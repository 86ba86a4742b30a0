"""`TreePrimitives` as Triton kernels."""

from ...portable.trees import (
    descend,
    finish_subtrees,
    prepare_paths,
    prepare_routes,
    shapley_values,
    sum_leaves,
    sum_nodes,
)
from .bins import assign_bins
from .routing import find_leaves, partition
from .scans import best_splits, feature_splits
