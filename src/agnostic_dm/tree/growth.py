"""The checked parameters that decide a tree's shape."""

import math
from dataclasses import dataclass

from .._engines.trees.state import Rules
from .criteria import Criterion


@dataclass(frozen=True)
class Growth:
    criterion: Criterion
    rules: Rules
    max_depth: float = math.inf
    min_samples_split: int = 2
    min_weight_fraction_leaf: float = 0.0
    min_impurity: float = 0.0
    min_impurity_decrease: float = 0.0
    min_logworth: float = 0.0
    bonferroni: bool = False
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
