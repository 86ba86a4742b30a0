"""Targets and weights in their simplest form, so that equivalent tables grow the same tree.

Weights of 0.1, 0.2 and 0.3 become 1, 2 and 3. Rows of weight 0 are flagged, and classes that only
such rows have are left out.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from ..._arrays import Array, namespace, place_of, scatter_add
from ..._data.class_weights import class_factors
from ..._data.dataset import Dataset
from ..._engines.contract.tree_state import Targets
from ..fitted.nodes import Trees

# A multiple of a decimal, such as 3 x 0.1, is off by up to this many roundings.
_ROUNDINGS = 4


class ReducedData(NamedTuple):
    """The targets and weights that the grower gets. The defaults mean that nothing changed."""

    targets: Targets
    weights: Array | None  # (rows,) or None for equal weights
    weight_unit: float = 1.0  # what a weight of 1 stands for
    counted: Array | None = None  # (rows,) flags of the rows that have weight; None for all
    has_class: Array | None = None  # (classes,) flags of the classes kept; None for all

    @classmethod
    def of(
        cls, data: Dataset, targets: Targets, class_weight: Any, *, by_weight: bool
    ) -> "ReducedData":
        """Apply `class_weight` to the sample weights in `data`, and simplify the result."""
        weights, unit = _as_integer_multiples(data.weights)
        if class_weight is not None and data.classes is not None:
            counted = _rows_with_weight(weights)
            codes, counted_weights = (
                _counted_rows(values, counted) for values in (data.y, weights)
            )
            factors = class_factors(
                class_weight, data.classes, codes, counted_weights if by_weight else None
            )
            weights = factors[data.y] if weights is None else weights * factors[data.y]
            weights, class_unit = _as_integer_multiples(weights)
            unit *= class_unit
        return _without_empty_classes(cls(targets, weights, unit, _rows_with_weight(weights)))

    def restore(self, trees: Trees) -> Trees:
        """Give trees that were grown on this data the caller's weights and classes again."""
        place = place_of(trees.value)
        xp = place.xp
        if self.weight_unit != 1:
            weight = trees.weighted_n_node_samples * self.weight_unit
            trees = replace(trees, weighted_n_node_samples=weight)
        if self.has_class is not None:
            has_class = place.asarray(self.has_class)
            if trees.shares:
                classes = xp.astype(xp.nonzero(has_class)[0], xp.int32)[trees.shares.classes]
                shares = trees.shares._replace(classes=classes, n_classes=has_class.shape[0])
                trees = replace(trees, shares=shares)
            value = xp.take(trees.value, _positions_among(has_class), axis=2)
            trees = replace(trees, value=xp.where(has_class, value, 0.0))
        return trees


def _counted_rows(values: Array, counted: Array | None) -> Array:
    """Return the rows of `values` that `counted` flags, or all of them if it is None."""
    return values if values is None or counted is None else values[counted]


def _rows_with_weight(weights: Array | None) -> Array | None:
    """Flag the rows whose weight is above 0. Return None if all of them are."""
    return None if weights is None or namespace(weights).all(weights > 0) else weights > 0


def _as_integer_multiples(weights: Array | None) -> tuple[Array | None, float]:
    """Divide the weights by the least one if that gives integers, and return the divisor too.

    With integer weights, splits that tie in exact arithmetic still tie. With weights of 1.1,
    rounding would choose between them.
    """
    if weights is None:
        return None, 1.0
    xp = namespace(weights)
    epsilon = float(xp.finfo(weights.dtype).eps)
    # An array, because some devices divide by a scalar through its reciprocal.
    least = xp.min(xp.where(weights > 0, weights, xp.inf), keepdims=True)
    unit = float(least[0])
    if float(xp.max(weights)) / unit > epsilon**-0.5:  # Any large float is close to an integer.
        return weights, 1.0
    multiples = weights / least
    integers = xp.round(multiples)
    are_integers = xp.all(xp.abs(multiples - integers) <= _ROUNDINGS * epsilon * integers)
    return (integers, unit) if are_integers else (weights, 1.0)


def _without_empty_classes(reduced: ReducedData) -> ReducedData:
    """Drop the classes that have no weight.

    Their number matters, because it decides how a nominal feature is searched.
    """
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
    """Return each flagged item's position among the flagged ones, and 0 for the others."""
    xp = namespace(flags)
    return xp.where(flags, xp.cumulative_sum(xp.astype(flags, xp.int64)) - 1, 0)
