"""`BoostingPrimitives` as kernels."""

from .derivatives import exp, log
from .grower import leaf_grower
from .paths import follow_paths
