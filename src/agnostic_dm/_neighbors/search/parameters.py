"""The parameters of the neighbour estimators, and their checks."""

import math
from typing import Any, NamedTuple

from ..._engines.contract.neighbor_metrics import OVERLAPS
from ..._runtime.parameters import bad_parameter, check_choice, check_integer, is_real
from .embeddings import split_power
from .measures import metric_name

_NO_COORDINATES = ("gower", "hamming", "nan_euclidean", "precomputed", *OVERLAPS)
_TREES = ("kd_tree", "ball_tree")


class NeighborParameters(NamedTuple):
    """An estimator's parameters as the caller gave them, not yet checked."""

    n_neighbors: Any
    algorithm: Any
    leaf_size: Any
    metric: Any
    p: Any
    categorical_features: Any
    copy_X: Any
    n_jobs: Any
    verbose: Any
    radius: Any = None
    weights: Any = "uniform"
    degree: Any = 0
    metric_params: Any = None
    temperature: Any = 1.0

    def check_weighting(self) -> None:
        """Check `weights`, `temperature` and `degree`, and that they suit the metric."""
        if not (callable(self.weights) or self.weights in (None, "uniform", "distance", "softmax")):
            expected = '"uniform", "distance", "softmax" or a function'
            raise bad_parameter("weights", self.weights, expected)
        if not (is_real(self.temperature) and 0 < self.temperature < math.inf):
            raise bad_parameter("temperature", self.temperature, "a number above 0")
        if self.temperature != 1 and self.weights != "softmax":
            raise ValueError(
                'temperature has a meaning only with weights="softmax". Pass that too.'
            )
        if self.weights == "distance" and self.metric == "inner_product":
            raise ValueError(
                'weights="distance" would favour the smallest inner products. Pass "softmax".'
            )
        name = metric_name(self.metric, split_power(self.metric_params, self.p)[1])
        if check_integer("degree", self.degree, 0, 1) and name in _NO_COORDINATES:
            raise ValueError(f"degree=1 needs coordinates, which metric={name!r} lacks. Use 0.")


class Indexing(NamedTuple):
    """The settings that decide whether a search uses a k-d tree."""

    algorithm: str = "auto"
    leaf_size: int = 30
    owns_rows: bool = False  # Whether `fit` copied the rows, so that they are still as it saw them.

    @property
    def names_a_tree(self) -> bool:
        return self.algorithm in _TREES


def checked_indexing(algorithm: Any, leaf_size: Any) -> Indexing:
    check_choice("algorithm", algorithm, ["auto", "brute", *_TREES])
    return Indexing(str(algorithm), check_integer("leaf_size", leaf_size, 1))
