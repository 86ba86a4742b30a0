"""`BoostingPrimitives` in array code."""

from ...contract.elementary import exp, log
from .grower import leaf_grower
from .histograms import follow_paths
