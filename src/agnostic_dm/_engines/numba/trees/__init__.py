"""The tree primitives as kernels. Their meaning is documented in the portable engine."""

from .bins import assign_bins
from .partition import partition
from .routing import descend, find_leaves, prepare_routes, sum_leaves
from .search import best_splits, feature_splits
from .subtrees import finish_subtrees
from .tally import tally

__all__ = [
    "assign_bins",
    "best_splits",
    "descend",
    "feature_splits",
    "find_leaves",
    "finish_subtrees",
    "partition",
    "prepare_routes",
    "sum_leaves",
    "tally",
]
