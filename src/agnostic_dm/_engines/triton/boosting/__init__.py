"""`BoostingPrimitives` as Triton kernels."""

from .elementary import exp, log
from .grower import leaf_grower
