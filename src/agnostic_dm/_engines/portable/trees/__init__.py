"""`TreePrimitives` in array code."""

from ...contract.elementary import exp, log
from .histograms import assign_bins
from .routing import descend, find_leaves, partition, prepare_routes, sum_leaves
from .scans import best_splits, feature_splits, finish_subtrees, grow_best_first
from .shapley import prepare_paths, shapley_values
from .sums import fixed_point, sum_nodes
