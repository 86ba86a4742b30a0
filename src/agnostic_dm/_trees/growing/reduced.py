"""Targets and weights in lowest terms, so that tables which mean the same grow the same tree."""

from dataclasses import replace
from typing import Any, NamedTuple

from ..._arrays import Array, namespace, place_of, scatter_add
from ..._data.class_weights import class_factors
from ..._data.dataset import Dataset
from ..._engines.contract.tree_state import Targets
from ..fitted.nodes import Trees

# A multiple of a decimal, such as 3 x 0.1, has been rounded a few times.
_ROUNDINGS = 4


class Reduced(NamedTuple):
    """What the grower is given. With the defaults, nothing has been taken out."""

    targets: Targets
    weights: Array | None
    weight_unit: float = 1.0  # what a weight of 1 stands for
    counted: Array | None = None  # (rows,) flags of the rows that have weight; None for all
    has_class: Array | None = None  # (classes,) flags of those left in `targets`; None for all

    @classmethod
    def of(
        cls, data: Dataset, targets: Targets, class_weight: Any, *, by_weight: bool
    ) -> "Reduced":
        """The weights of `data` are without the class weights."""
        weights, unit = _in_whole_multiples(data.weights)
        if class_weight is not None and data.classes is not None:
            counted = _counted(weights)
            codes, own = (of_counted(values, counted) for values in (data.y, weights))
            factors = class_factors(class_weight, data.classes, codes, own if by_weight else None)
            weights = factors[data.y] if weights is None else weights * factors[data.y]
            weights, class_unit = _in_whole_multiples(weights)
            unit *= class_unit
        return _without_empty_classes(cls(targets, weights, unit, _counted(weights)))

    def restore(self, trees: Trees) -> Trees:
        """Trees that were grown on this, with the caller's weights and classes."""
        place = place_of(trees.value)
        xp = place.xp
        if self.weight_unit != 1:
            weight = trees.weighted_n_node_samples * self.weight_unit
            trees = replace(trees, weighted_n_node_samples=weight)
        if self.has_class is not None:
            has_class = place.asarray(self.has_class)
            shares = xp.take(trees.value, _positions_among(has_class), axis=2)
            trees = replace(trees, value=xp.where(has_class, shares, 0.0))
        return trees


def of_counted(values: Array, counted: Array | None) -> Array:
    """The rows that `counted` flags; all of them if it is None."""
    return values if values is None or counted is None else values[counted]


def _counted(weights: Array | None) -> Array | None:
    return None if weights is None or namespace(weights).all(weights > 0) else weights > 0


def _in_whole_multiples(weights: Array | None) -> tuple[Array | None, float]:
    """Weights as multiples of the least, if those are all whole; and what a weight of 1 is worth.

    Splits that tie on paper tie in whole numbers. With weights of 1.1, rounding would choose.
    """
    if weights is None:
        return None, 1.0
    xp = namespace(weights)
    epsilon = float(xp.finfo(weights.dtype).eps)
    # An array, because some devices divide by a scalar through its reciprocal.
    least = xp.min(xp.where(weights > 0, weights, xp.inf), keepdims=True)
    unit = float(least[0])
    if float(xp.max(weights)) / unit > epsilon**-0.5:  # Large floats are whole by accident.
        return weights, 1.0
    multiples = weights / least
    whole = xp.round(multiples)
    are_whole = xp.all(xp.abs(multiples - whole) <= _ROUNDINGS * epsilon * whole)
    return (whole, unit) if are_whole else (weights, 1.0)


def _without_empty_classes(reduced: Reduced) -> Reduced:
    """The number of classes decides how a nominal feature is searched."""
    classes, numbers, n_classes = reduced.targets
    if reduced.counted is None or not n_classes:
        return reduced
    xp = namespace(classes)
    has_class = scatter_add(classes, xp.astype(reduced.counted, xp.int64), n_classes) > 0
    n_left = int(xp.count_nonzero(has_class))
    if n_left == n_classes:
        return reduced
    targets = Targets(_positions_among(has_class)[classes], numbers, n_left)
    return reduced._replace(targets=targets, has_class=has_class)


def _positions_among(flags: Array) -> Array:
    """Each flagged item's position among the flagged ones; 0 for the others."""
    xp = namespace(flags)
    return xp.where(flags, xp.cumulative_sum(xp.astype(flags, xp.int64)) - 1, 0)
