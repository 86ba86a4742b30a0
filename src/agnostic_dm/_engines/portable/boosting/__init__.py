"""`BoostingPrimitives` in array code."""

from ...contract.boosting import coarse_sums, write_amounts
from ...contract.elementary import exp, log
from .grower import leaf_grower
from .histograms import follow_paths
