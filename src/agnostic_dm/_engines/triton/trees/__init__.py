"""`TreePrimitives` as Triton kernels."""

from ...portable.trees import (
    descend,
    exp,
    finish_subtrees,
    fixed_point,
    grow_best_first,
    log,
    prepare_paths,
    prepare_routes,
    shapley_values,
    sum_leaves,
    sum_nodes,
)
from .routing import assign_bins, find_leaves, partition
from .search import best_splits, feature_splits
