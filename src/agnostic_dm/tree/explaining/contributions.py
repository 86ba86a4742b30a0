"""A prediction as the root's value plus the changes in value along the row's path."""

from typing import NamedTuple

import numpy as np

from ..._arrays import Array, place_of
from ..._arrays.scatter import add_at_distinct
from ..._engines import Engine
from ..._model.rows import RowCost, Run
from ..fitted.model import FittedTrees
from ..fitted.predicting import map_leaves
from ..fitted.skeleton import Skeleton


class Steps(NamedTuple):
    """For each node, the step that leads to it. A root leads to itself and changes nothing."""

    parent: Array
    feature: Array
    change: Array  # (nodes, outputs)


def contributions(model: FittedTrees, rows: Array, run: Run) -> tuple[Array, Array]:
    """The baseline and the parts, on the scale of the link."""
    place = model.place
    skeleton = Skeleton.of(model.trees)
    parent = skeleton.parent
    values = skeleton.trees.values
    feature = np.maximum(skeleton.trees.feature[parent], 0).astype(np.int64)
    steps = Steps(*map(place.asarray, (parent, feature, values - values[parent])))
    is_narrow = model.value_dtype(rows) == place.xp.float32

    def parts_of(engine: Engine, leaves: Array) -> Array:
        totals = _sum_steps(engine.enter(steps), leaves, model.trees.depths, model.n_features)
        parts = totals / model.combination.scale
        return engine.place.asarray(parts, engine.place.xp.float32) if is_narrow else parts

    row_bytes = 8 * model.n_features * values.shape[1]
    parts = map_leaves(parts_of, model.trees, rows, RowCost(row_bytes, 3 * row_bytes), run)
    baseline = place.asarray(model.combination.raw(values[skeleton.roots].sum(axis=0)), parts.dtype)
    return (baseline, parts) if model.output_names else (baseline[0], parts[:, :, 0])


def _sum_steps(steps: Steps, leaves: Array, depths: tuple[int, ...], n_features: int) -> Array:
    """(rows, features, outputs), from the leaves (trees, rows), summed over the trees."""
    place = place_of(leaves)
    n_rows = leaves.shape[1]
    xp = place.xp
    first_cell = place.arange(n_rows) * n_features
    parts = place.zeros((n_rows * n_features, steps.change.shape[1]), steps.change.dtype)
    for nodes, depth in zip(xp.unstack(leaves), depths, strict=True):
        for _ in range(depth):
            changes = xp.take(steps.change, nodes, axis=0)
            add_at_distinct(parts, first_cell + steps.feature[nodes], changes)
            nodes = steps.parent[nodes]
    return xp.reshape(parts, (n_rows, n_features, -1))
