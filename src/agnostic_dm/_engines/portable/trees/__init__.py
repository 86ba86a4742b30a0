"""`TreePrimitives` in array code."""

from ...contract.trees.elementary import exp, log
from .bins import assign_bins
from .gradients import fixed_point
from .node_sums import sum_nodes
from .routing import descend, find_leaves, partition, prepare_routes, sum_leaves
from .search import best_splits, feature_splits, finish_subtrees, grow_best_first
from .shapley import prepare_paths, shapley_values
