"""`TreePrimitives` as kernels."""

from ...portable.trees import bytes_to_sum_leaves
from .bins import assign_bins
from .partition import partition
from .routing import (
    descend,
    find_leaves,
    prepare_routes,
    sum_leaves,
)
from .search import best_splits, feature_splits
from .shapley import prepare_paths, shapley_values
from .subtrees import finish_subtrees
from .sums import sum_nodes
