"""One round: trees on the loss's derivatives, and the steps that their leaves take."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from ..._arrays import Array, namespace, scatter_add
from ..._arrays.elementwise import as_integer_weights
from ..._arrays.hashing import random_bits
from ..._arrays.selection import gather
from ..._engines import Engine
from ..._engines.contract.tree_state import UNIT, Gradients
from ..._model.averages import mean
from ..._model.losses import Loss, ScoredRows
from ..fitted.nodes import Trees
from ..growing.bins import Bins
from ..growing.criteria import Newton
from ..growing.grower import grow_round
from ..growing.growth import Growth
from .model import monotone_steps

# On the scale of a logarithm. Where a class is rare, a Newton step can overshoot a thousandfold.
_LARGEST_STEP = 4.0


def least_hessian(loss: Loss, rows: ScoredRows) -> float:
    """Return the least hessian that a leaf needs. The raw scores must still be the baseline.

    It is lowered where weights or counts are tiny, since it would otherwise forbid every split.
    """
    hessians = loss.derivatives(rows.raw, rows.targets).hessians
    weighted = hessians if rows.weights is None else hessians * rows.weights
    return min(loss.least_hessian, mean(namespace(weighted).reshape(weighted, (-1,)), None) / 16)


@dataclass(frozen=True)
class Booster:
    """Grows one round after another on the same binned rows."""

    engine: Engine
    bins: Bins
    rows: ScoredRows
    loss: Loss
    growth: Growth
    shrinkage: float
    least_hessian: float
    seed: int
    kept: dict[str, Any] = field(default_factory=dict)

    def boost(self, round_number: int) -> Trees:
        """Grow the round's trees, and add their steps to the rows' raw scores.

        Only the leaves have their final values and weights; `finish_nodes` gives the others.
        """
        place = self.engine.place
        raw = self.rows.raw
        gradients, hessian_unit, gradient_unit = self._gradients()
        step_unit = gradient_unit / hessian_unit * self.shrinkage
        numbers = place.arange(round_number * raw.shape[0], (round_number + 1) * raw.shape[0])
        keys = random_bits(place.full(1, self.seed, place.xp.int64), numbers + 1)
        growth = self._scaled_growth(hessian_unit, step_unit)
        trees, _, leaves = grow_round(self.engine, self.bins, gradients, keys, growth)
        del gradients
        trees = replace(trees, weighted_n_node_samples=self._leaf_weights(trees, leaves))

        newton_steps = trees.values[:, 0] * step_unit
        steps = self.loss.leaf_steps(self.rows, leaves, newton_steps)
        if self.growth.monotonic and steps is not newton_steps:
            steps = monotone_steps(trees, steps, self.growth.monotonic)
        steps = self.loss.safe_steps(self.rows, leaves, steps)
        raw += gather(steps, leaves)
        changes = trees.impurity * (gradient_unit / hessian_unit) * (gradient_unit / UNIT / 2)
        return replace(trees, value=steps[:, None, None], impurity=changes)

    def _gradients(self) -> tuple[Gradients, float, float]:
        """Return the weighted derivatives as int64, and what 1 is worth in each of the two."""
        hessians, descents = self.loss.derivatives(self.rows.raw, self.rows.targets)
        if self.rows.weights is not None:
            hessians *= self.rows.weights
            descents *= self.rows.weights
        amounts, *units = self.engine.trees.fixed_point(hessians, descents)
        return Gradients(amounts, self.kept), units[0], units[1]

    def _scaled_growth(self, hessian_unit: float, step_unit: float) -> Growth:
        """Return the rules of growth with their limits in this round's int64 units."""
        assert isinstance(self.growth.criterion, Newton)
        is_capped = self.loss.link != "identity" and step_unit > 0
        return self.growth._replace(
            criterion=Newton(penalty=self.growth.criterion.penalty / hessian_unit * UNIT),
            min_weight_leaf=self.least_hessian / hessian_unit * UNIT,
            largest_value=_LARGEST_STEP / step_unit if is_capped else math.inf,
        )

    def _leaf_weights(self, trees: Trees, leaves: Array) -> Array:
        place = self.engine.place
        if self.rows.weights is None:
            return place.asarray(trees.n_node_samples, place.widest_float)
        integers, unit = as_integer_weights(self.rows.weights)
        of_rows = place.xp.tile(integers, (trees.n_trees,))
        sums = scatter_add(place.xp.reshape(leaves, (-1,)), of_rows, trees.node_count)
        return place.asarray(sums, place.widest_float) * unit
