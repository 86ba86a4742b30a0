"""Exact Shapley values. For an unknown input a row goes both ways, as the training weight did."""

import numpy as np

from ..._arrays import Array, copy_of
from ..._arrays.sparse import dense
from ..._data.arrays import require_finite
from ..._engines import choose_engine
from ..._engines.contract.trees.shapley import Paths
from ..._engines.contract.trees.state import LEAF
from ..._model.rows import RowCost, Run, map_rows
from ..fitted.model import FittedTrees
from ..fitted.nodes import as_routes, routes_of
from ..fitted.skeleton import Skeleton
from .reasons import Inputs, ShapValues

# A term is one node, point, output and row.
_FEW_TERMS = 5_000_000
_TERMS_WORTH_A_THREAD = 2**20
_SECONDS_LOST_ON_A_TERM = 2e-8
_MOST_ROWS_ON_HOST = 512


def shap_values(model: FittedTrees, rows: Array, run: Run) -> ShapValues:
    place = model.place
    skeleton = Skeleton.of(model.trees)
    paths = _paths(skeleton, model)
    n_terms = paths.values.size * len(paths.points) * rows.shape[0]
    lost = n_terms * _SECONDS_LOST_ON_A_TERM
    engine = choose_engine(
        "trees", place, small=n_terms <= _FEW_TERMS, lost_seconds=lost, n_jobs=run.n_jobs
    )
    prepared = engine.trees.prepare_paths(engine, paths)
    routes = routes_of(engine, model.trees)
    xp = engine.place.xp
    is_narrow = model.value_dtype(rows) == place.xp.float32

    def answer(block: Array, _span: slice) -> Array:
        require_finite("X", block, allow_nan=True)
        totals = engine.trees.shapley_values(engine, prepared, routes, block)
        values = (
            xp.reshape(totals, (block.shape[0], model.n_features, -1)) / model.combination.scale
        )
        return xp.astype(values, xp.float32) if is_narrow else values

    row_bytes = 8 * model.n_features * (model.n_raw + 1)
    n_threads = min(engine.n_threads, 1 + n_terms // _TERMS_WORTH_A_THREAD)
    cost = RowCost(row_bytes, 4 * row_bytes, n_threads=n_threads)
    if place.is_host:
        cost = cost._replace(most_rows=_MOST_ROWS_ON_HOST)
    values = engine.leave(map_rows(answer, engine.enter(rows), cost, run.verbose, "Explaining"))
    base = place.asarray(
        model.combination.raw(_expected_totals(skeleton, paths, model)), values.dtype
    )
    return ShapValues(
        values=values if model.has_raw_axis else values[:, :, 0],
        base_values=base if model.has_raw_axis else base[0],
        feature_names=tuple(model.schema.names),
        outputs=model.output_names if model.has_raw_axis else (),
        _inputs=Inputs(
            model.schema.columns, copy_of(dense(rows)), model.classes, model.combination.link
        ),
    )


def _paths(skeleton: Skeleton, model: FittedTrees) -> Paths:
    trees, parent, depth = skeleton.trees, skeleton.parent, skeleton.depth
    tested = np.where(depth > 0, trees.feature[parent], -1)
    earlier = parent.copy()
    seeking = np.flatnonzero(depth > 1)
    while len(seeking):
        seeking = seeking[tested[earlier[seeking]] != tested[seeking]]
        earlier[seeking] = parent[earlier[seeking]]
        seeking = seeking[depth[earlier[seeking]] > 0]

    fraction, share = np.ones((2, len(parent)))
    n_inputs = np.zeros(len(parent), np.int64)
    for splits in skeleton.splits_by_depth:
        nodes = skeleton.left[splits, None] + [0, 1]
        weights = trees.weighted_n_node_samples[nodes].astype(np.float64)
        weights[weights.sum(axis=1) == 0] = 1  # So light that they were rounded away.
        fraction[nodes] = weights / weights.sum(axis=1, keepdims=True)
        share[nodes] = share[earlier[nodes]] * fraction[nodes]
        n_inputs[nodes] = n_inputs[splits, None] + (depth[earlier[nodes]] == 0)
    points, weights = np.polynomial.legendre.leggauss(max(1, (n_inputs.max() + 1) // 2))
    cycle = model.combination.cycle
    return Paths(
        routes=as_routes(trees),
        depth=depth,
        earlier=earlier,
        fraction=fraction,
        share=share,
        cell=np.maximum(tested, 0).astype(np.int64) * cycle + skeleton.tree % cycle,
        values=trees.values.astype(np.float64, copy=False),
        points=(points + 1) / 2,
        weights=weights / 2,
        n_cells=model.n_features * cycle,
    )


def _expected_totals(skeleton: Skeleton, paths: Paths, model: FittedTrees) -> np.ndarray:
    """From the leaves: under monotonic bounds, a root's value is not their mean."""
    reach = np.ones(len(paths.depth))
    for splits in skeleton.splits_by_depth:
        nodes = skeleton.left[splits, None] + [0, 1]
        reach[nodes] = reach[splits, None] * paths.fraction[nodes]
    of_trees = np.add.reduceat(
        paths.values * (reach * (skeleton.left == LEAF))[:, None], skeleton.roots
    )
    return of_trees.reshape(-1, model.n_raw).sum(axis=0)
