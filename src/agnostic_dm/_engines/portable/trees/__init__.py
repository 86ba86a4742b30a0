"""The tree primitives in array code."""

from ...trees.choice import choose_among_features as best_splits
from .bins import assign_bins
from .routing import descend, find_leaves, partition, prepare_routes, sum_leaves
from .search import feature_splits
from .tally import tally

__all__ = [
    "assign_bins",
    "best_splits",
    "descend",
    "feature_splits",
    "find_leaves",
    "partition",
    "prepare_routes",
    "sum_leaves",
    "tally",
]
