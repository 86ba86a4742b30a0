"""The neighbour estimators' parameters."""

from typing import Any, NamedTuple

from .._runtime.parameters import bad_parameter, check_integer
from .measures import metric_name

_NO_COORDINATES = ("gower", "hamming", "precomputed")


class NeighborParameters(NamedTuple):
    """As the caller gave them."""

    n_neighbors: Any
    metric: Any
    p: Any
    categorical_features: Any
    n_jobs: Any
    verbose: Any
    radius: Any = None
    weights: Any = "uniform"
    degree: Any = 0

    def check_weighting(self) -> None:
        if not (callable(self.weights) or self.weights in (None, "uniform", "distance")):
            raise bad_parameter("weights", self.weights, '"uniform", "distance" or a function')
        if self.weights == "distance" and self.metric == "inner_product":
            raise ValueError(
                'weights="distance" would favour the smallest inner products. Pass a function.'
            )
        name = metric_name(self.metric, self.p)
        if check_integer("degree", self.degree, 0, 1) and name in _NO_COORDINATES:
            raise ValueError(f"degree=1 needs coordinates, which metric={name!r} lacks. Use 0.")
