"""`BoostingPrimitives` as Triton kernels."""

from ...portable.boosting import coarse_sums, follow_paths, write_amounts
from .elementary import exp, log
from .grower import leaf_grower
