"""Sending rows to their leaves, and combining the leaves' values into predictions.

Nodes are counted through all the trees, except where a function says otherwise.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from ..._arrays import HOST, Array, namespace, place_of, require_memory, to_numpy
from ..._arrays.segments import segment_bounds
from ..._arrays.sparse import SparseTable
from ..._data.arrays import require_finite
from ..._engines import Engine, choose_engine
from ..._model.kept import kept
from ..._model.links import INVERSE_LINKS
from ..._model.rows import QUIET, RowCost, Run, map_rows
from .model import FittedTrees
from .nodes import Trees, n_values, routes_of
from .skeleton import Skeleton

# Up to this many steps down a tree, array code is done before kernels could load.
_SMALL_PREDICTION = 5_000_000
# On the host, a block of rows should stay in cache while it passes one tree after another.
_MOST_ROWS_ON_HOST = 8192
_STEPS_WORTH_A_THREAD = 2**18


def predict_values(model: FittedTrees, rows: Array, run: Run) -> Array:
    """Return the (rows, classes) probabilities, or the (rows, targets) predictions."""
    return _map_values(model, rows, run, lambda values: values, model.n_predicted)


def predict_classes(model: FittedTrees, rows: Array, run: Run) -> Array:
    """Return each row's most probable class, without holding all the probabilities at once."""
    return _map_values(model, rows, run, lambda shares: namespace(shares).argmax(shares, axis=1), 1)


class RawScores(NamedTuple):
    """Scores that are already known. Boosting passes them in place of rows."""

    values: Array  # (rows, outputs)
    dtype: Any = None  # of the predictions, if not that of the values


def _map_values(
    model: FittedTrees, rows: Array, run: Run, finish: Callable[[Array], Array], n_results: int
) -> Array:
    """Predict each block of rows, and pass it to `finish`, which gives `n_results` a row."""
    if isinstance(rows, RawScores):
        place = place_of(rows.values)
        values = INVERSE_LINKS[model.combination.link](place.xp, rows.values)
        return finish(place.asarray(values, rows.dtype))
    is_float32 = model.value_dtype(rows) == namespace(rows).float32

    def combine(totals: Array) -> Array:
        place = place_of(totals)
        return finish(
            from_totals(model, totals, place.xp.float32 if is_float32 else place.widest_float)
        )

    cost = RowCost(8 * n_results, 40 * model.n_predicted)
    return _map_totals(combine, model.trees, model.combination.cycle, rows, cost, run)


def leaf_totals(trees: Trees, cycle: int, rows: Array, run: Run) -> Array:
    """Return the (rows, outputs) sums of the leaves' values. Tree t adds to output t % cycle."""
    cost = RowCost(8 * cycle * n_values(trees))
    return _map_totals(lambda totals: totals, trees, cycle, rows, cost, run)


def from_totals(model: FittedTrees, totals: Array, dtype: Any) -> Array:
    """Turn (rows, outputs) sums of leaves into predictions."""
    place = place_of(totals)
    raw = model.raw_scores(totals)
    return place.asarray(INVERSE_LINKS[model.combination.link](place.xp, raw), dtype)


def _map_totals(
    function: Callable[[Array], Array], trees: Trees, cycle: int, X: Array, cost: RowCost, run: Run
) -> Array:
    """Call `function` on the sums of leaves of each block of rows, and join the results."""
    engine = _engine_for(trees, X, run)
    routes, values = routes_of(engine, trees), _leaf_values(engine, trees)

    def answer(block: Array) -> Array:
        return function(engine.trees.sum_leaves(engine, routes, values, cycle, block))

    cost = cost.with_scratch(engine.trees.bytes_to_sum_leaves(trees.n_trees))
    return _map_blocks(answer, engine, trees, X, cost, run)


def _leaf_values(engine: Engine, trees: Trees) -> Any:
    if not trees.shares:
        return engine.enter(trees.values)
    if engine.place == HOST:
        return engine.enter(trees.shares)
    # Sparse shares would make a device wait for their sizes in every call.
    return kept(trees, "values", engine.place, lambda: trees.values)


def apply(model: FittedTrees, X: Any, run: Run = QUIET) -> Array:
    """Read `X`, and return its (rows, trees) leaves, counted from each tree's root."""
    trees = model.trees

    def within_trees(engine: Engine, leaves: Array) -> Array:
        return leaves.T - engine.enter(trees.starts)[:-1]

    return map_leaves(within_trees, trees, model.read_rows(X), RowCost(8 * trees.n_trees), run)


def leaves_in_forest(trees: Trees, X: Array, run: Run = QUIET) -> Array:
    """Return the (rows, trees) leaves that the rows of `X` reach."""
    return map_leaves(lambda _, leaves: leaves.T, trees, X, RowCost(8 * trees.n_trees), run)


def map_leaves(
    function: Callable[[Engine, Array], Array], trees: Trees, X: Array, cost: RowCost, run: Run
) -> Array:
    """Call `function(engine, leaves)` on each block of rows, and join the results.

    `leaves` is (trees, rows). `cost` is the memory that `function` needs for a row.
    """
    engine = _engine_for(trees, X, run)
    routes = routes_of(engine, trees)

    def answer(block: Array) -> Array:
        return function(engine, engine.trees.find_leaves(engine, routes, block))

    return _map_blocks(answer, engine, trees, X, cost.with_scratch(80 * trees.n_trees), run)


def _engine_for(trees: Trees, X: Array, run: Run) -> Engine:
    n_steps = X.shape[0] * trees.n_trees * (trees.max_depth + 1)
    small = n_steps <= _SMALL_PREDICTION
    return choose_engine("trees", place_of(X), small=small, n_jobs=run.n_jobs)


def _map_blocks(
    answer: Callable[[Array], Array],
    engine: Engine,
    trees: Trees,
    X: Array,
    cost: RowCost,
    run: Run,
) -> Array:
    """Share blocks of rows among the threads, check each, and join their answers."""
    n_rows, n_features = X.shape
    steps_per_row = trees.n_trees * (trees.max_depth + 1)
    n_threads = min(engine.n_threads, 1 + n_rows * steps_per_row // _STEPS_WORTH_A_THREAD)
    row_bytes = (
        16 * X.matrix.nnz // max(1, n_rows) if isinstance(X, SparseTable) else 8 * n_features
    )
    most_rows = cost.most_rows
    if engine.place.is_host:
        most_rows = max(_MOST_ROWS_ON_HOST, _STEPS_WORTH_A_THREAD // steps_per_row)
    cost = RowCost(cost.result_bytes, cost.scratch_bytes + row_bytes, most_rows, n_threads)

    def checked(block: Array, _span: slice) -> Array:
        require_finite("X", block, allow_nan=True)
        return answer(block)

    found = map_rows(checked, engine.enter(X), cost, run.verbose, "Predicting", keeps_sparse=True)
    return engine.leave(found)


def decision_path(model: FittedTrees, X: Any, run: Run = QUIET) -> csr_matrix:
    """Read `X`, and return (rows, nodes) flags of the nodes that each row passes."""
    return paths_to(model.trees, to_numpy(apply(model, X, run)))


def paths_to(trees: Trees, leaves: np.ndarray) -> csr_matrix:
    """Flag the nodes on the paths to (rows, trees) `leaves`, counted from each tree's root."""
    skeleton = Skeleton.of(trees)
    nodes = (leaves + skeleton.roots).ravel()
    bounds = segment_bounds(skeleton.depth[nodes] + 1)
    what = f"the paths of {len(leaves):,} rows"
    require_memory(HOST, 20 * int(bounds[-1]), what, "Pass X in blocks of rows")
    passed = np.empty(bounds[-1], np.int64)
    slots = bounds[1:] - 1  # Each path is filled in from its leaf up.
    while len(nodes):
        passed[slots] = nodes
        goes_on = skeleton.depth[nodes] > 0
        nodes = skeleton.parent[nodes[goes_on]]
        slots = slots[goes_on] - 1
    row_bounds = bounds[:: trees.n_trees]
    shape = len(leaves), trees.node_count
    return csr_matrix((np.ones_like(passed), passed, row_bounds), shape=shape)
