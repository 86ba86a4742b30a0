"""`BoostingPrimitives` as kernels."""

from .derivatives import exp, log
from .grower import leaf_grower
