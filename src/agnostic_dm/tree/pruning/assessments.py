"""How well a subtree predicts, from the sums of the rows in its nodes."""

from typing import Any

import numpy as np

from ..._runtime.parameters import check_choice
from ..fitted.nodes import variances_of
from ..fitted.skeleton import Skeleton
from ..fitted.statistics import NodeStatistics

HIGHER_IS_BETTER = ("accuracy", "concordance")
# Two means that differ by less than this share of the node's standard deviation differ by rounding.
_SAME_MEAN = 1e-10


def check_assessment(assessment: Any, n_classes: int) -> str:
    """`n_classes` is 0 for a regressor."""
    for_classes = ("accuracy", "misclassification", "concordance") if n_classes else ()
    assessment = check_choice("assessment", assessment, ("squared_error", *for_classes))
    if assessment == "concordance" and n_classes != 2:
        raise ValueError(
            f'assessment="concordance" needs two classes, and the model has {n_classes}. '
            'Use "squared_error".'
        )
    return assessment


def node_losses(assessment: str, skeleton: Skeleton, sums: NodeStatistics) -> np.ndarray:
    """For an additive assessment: what each node would add to the error if it were a leaf."""
    value = skeleton.trees.values.astype(np.float64)
    if not sums.of_class.shape[1]:
        bias = np.mean((sums.mean - value) ** 2, axis=1)
        bias[bias <= _SAME_MEAN**2 * variances_of(skeleton.trees).astype(np.float64)] = 0
        losses = sums.squares + sums.weight * bias
    elif assessment == "squared_error":
        hits = sums.of_class[:, :-1]
        misses = _of_other_classes(sums)
        losses = np.mean(hits * (1 - value) ** 2 + misses * value**2, axis=1)
    else:
        losses = _of_other_classes(sums)[np.arange(len(value)), value.argmax(axis=1)]
    return losses / sums.weight[0]


def _of_other_classes(sums: NodeStatistics) -> np.ndarray:
    """(nodes, classes). Summed, since taking a heavy class from the total would lose the ties."""
    others = np.cumsum(sums.of_class[:, :0:-1], axis=1)[:, ::-1]
    others[:, 1:] += np.cumsum(sums.of_class[:, :-2], axis=1)
    return others


def as_assessment(assessment: str, loss: np.ndarray) -> np.ndarray:
    """Also its own inverse."""
    return 1 - loss if assessment in HIGHER_IS_BETTER else loss
