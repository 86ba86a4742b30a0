"""`BoostingPrimitives` as Triton kernels."""

from ...portable.boosting import follow_paths
from .elementary import exp, log
from .grower import leaf_grower
