"""The tree primitives as Triton kernels. Their meaning is documented in the portable engine."""

from ...portable.trees import best_splits, descend, prepare_routes, sum_leaves, tally
from .bins import assign_bins
from .routing import find_leaves, partition
from .search import feature_splits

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
