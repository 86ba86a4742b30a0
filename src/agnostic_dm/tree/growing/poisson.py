"""The Poisson criterion: half the deviance of counts or rates about their mean.

Trees are grown on each target y and on y log y, whose means give the deviance.
"""

from dataclasses import dataclass

from ..._arrays import Array, namespace
from ..._arrays.elementwise import clip
from ..._arrays.segments import ordered_sum
from ..._engines.contract.trees import elementary, node_sums
from ..._engines.contract.trees.scores import Score
from ..._engines.contract.trees.state import NodeSums, Rules, Targets
from .criteria import SquaredError


def with_log_terms(targets: Targets, counted: Array | None) -> Targets:
    xp = namespace(targets.numbers)
    y = targets.numbers if counted is None else xp.where(counted, targets.numbers, 0.0)
    if xp.any(y < 0):
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if not xp.any(y > 0):
        raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")
    return targets._replace(numbers=xp.concat([y, _x_log_x(y)]))


def _x_log_x(values: Array) -> Array:
    least = float(namespace(values).finfo(values.dtype).smallest_normal)
    return values * elementary.log(clip(values, low=least))


def _score(
    factors: Array, left: Array, right: Array, w_left: Array, w_right: Array, w: Array
) -> Array:
    """Each child's sum times the log of its mean over the node's. Neither may be all zeros."""
    xp = namespace(left)
    n_targets = factors.shape[0] // 2
    counts = slice(1, 1 + n_targets)
    origin, spread = factors[counts, ...], factors[1 + n_targets :, ...]
    sums = (
        left[counts, ...] * spread + origin * w_left,
        right[counts, ...] * spread + origin * w_right,
    )
    mean = (sums[0] + sums[1]) / w
    mean = xp.where(mean > 0, mean, 1.0)

    def term(total: Array, weight: Array) -> Array:
        return _x_log_x(total / xp.where(weight > 0, weight, 1.0) / mean) * weight * mean

    has_counts = xp.all((sums[0] > 0) == (sums[1] > 0), axis=0)
    return xp.where(
        has_counts, ordered_sum(term(sums[0], w_left) + term(sums[1], w_right)), -xp.inf
    )


@dataclass(frozen=True, kw_only=True)
class Poisson(SquaredError):
    name: str = "poisson"

    @property
    def score(self) -> Score:
        return _score

    def channel_weights(self, sums: NodeSums, _rules: Rules) -> Array:
        return _factors(sums)

    def sort_channel(self, sums: NodeSums) -> Array:
        return namespace(sums.totals).ones_like(sums.totals[0, :])

    def value(self, sums: NodeSums) -> Array:
        return _counts(node_sums.target_means(sums))

    def impurity(self, sums: NodeSums, value: Array) -> Array:
        mean_terms = node_sums.target_means(sums)[value.shape[0] :, :]
        return clip(ordered_sum(mean_terms - _x_log_x(value)) * (1 / value.shape[0]), low=0.0)

    def variance(self, sums: NodeSums) -> Array:
        scaled = _counts(node_sums.scaled_variances(sums))
        return node_sums.mean_over_targets(scaled, _counts(sums.spread))

    def decrease(self, sums: NodeSums, nodes: Array, left: Array) -> Array:
        xp = namespace(left)
        totals, factors = (xp.take(part, nodes, axis=1) for part in (sums.totals, _factors(sums)))
        sides = node_sums.as_fraction(left), node_sums.as_fraction(totals - left)
        weight = self.weight(totals)
        score = _score(factors, *sides, sides[0][0, :], sides[1][0, :], weight)
        return score / weight * (1 / (factors.shape[0] // 2))


def _factors(sums: NodeSums) -> Array:
    """By channel, what undoes a node's scales: a spare, the counts' origins, and their spreads."""
    parts = [sums.origin[:1, :], _counts(sums.origin), _counts(sums.spread)]
    return namespace(sums.origin).concat(parts)


def _counts(by_target: Array) -> Array:
    return by_target[: by_target.shape[0] // 2, :]
