"""`TreePrimitives` as kernels."""

from .bins import assign_bins
from .children import partition
from .node_sums import sum_nodes
from .routing import descend, find_leaves, prepare_routes, sum_leaves
from .search import best_splits, feature_splits
from .subtrees import finish_subtrees
