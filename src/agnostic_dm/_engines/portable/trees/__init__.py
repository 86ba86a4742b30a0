"""`TreePrimitives` in array code."""

from .bins import assign_bins
from .node_sums import sum_nodes
from .routing import descend, find_leaves, partition, prepare_routes, sum_leaves
from .search import best_splits, feature_splits, finish_subtrees
