"""`BoostingPrimitives` as kernels."""

from .derivatives import coarse_sums, exp, log, write_amounts
from .grower import leaf_grower
from .paths import follow_paths
