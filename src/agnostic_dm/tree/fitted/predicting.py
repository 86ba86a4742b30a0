"""Sending rows to their leaves, and combining the leaves' values."""

from collections.abc import Callable
from typing import Any

from ..._arrays import Array, namespace, place_of, require_memory
from ..._data.arrays import require_finite
from ..._engines import Engine, choose_engine
from ..._runtime.threads import even_spans, thread_map
from .model import INVERSE_LINKS, FittedTrees
from .nodes import Trees, routes_of

# Up to this many steps down a tree, array code is done before kernels could load.
_SMALL_PREDICTION = 5_000_000
# On the host a block of rows should stay in cache beside one tree after another.
_MOST_ROWS_ON_HOST = 8192
_STEPS_WORTH_A_THREAD = 2**18


def map_leaves(
    function: Callable[[Engine, Array], Array], trees: Trees, X: Array, width: int, n_jobs: Any
) -> Array:
    """Join `function(engine, leaves)` over blocks of rows.

    `leaves` is (trees, rows), and the result has `width` values a row.
    """
    n_rows, n_features = X.shape
    what = f"{n_rows:,} rows of {width:,} results"
    require_memory(place_of(X), 8 * n_rows * width, what, "Pass X in blocks of rows")
    require_finite("X", X, allow_nan=True)
    steps_per_row = trees.n_trees * (trees.max_depth + 1)
    is_small = n_rows * steps_per_row <= _SMALL_PREDICTION
    engine = choose_engine("trees", place_of(X), small=is_small, n_jobs=n_jobs)
    X = engine.enter(X)
    routes = routes_of(engine, trees)

    bytes_per_row = 80 * trees.n_trees + 8 * n_features + 16 * width
    step = engine.memory_limit // (engine.n_threads * bytes_per_row)
    if engine.place.is_host:
        step = min(step, max(_MOST_ROWS_ON_HOST, _STEPS_WORTH_A_THREAD // steps_per_row))
    n_threads = min(engine.n_threads, 1 + n_rows * steps_per_row // _STEPS_WORTH_A_THREAD)

    def map_block(block: slice) -> Array:
        return function(engine, engine.trees.find_leaves(engine, routes, X[block, :]))

    blocks = thread_map(map_block, even_spans(n_rows, step, n_threads), n_threads)
    return engine.leave(engine.place.xp.concat(blocks))


def leaves_in_forest(trees: Trees, X: Array, n_jobs: Any = None) -> Array:
    """(rows, trees), with nodes counted through all the trees."""
    return map_leaves(lambda _, leaves: leaves.T, trees, X, trees.n_trees, n_jobs)


def apply(model: FittedTrees, X: Any, n_jobs: Any = None) -> Array:
    """(rows, trees), with nodes counted from each tree's root."""
    leaves = leaves_in_forest(model.trees, model.read_rows(X), n_jobs)
    leaves -= model.trees.starts[:-1]
    return leaves


def predict_values(model: FittedTrees, rows: Array, n_jobs: Any) -> Array:
    """(rows, classes or targets)"""
    values = model.trees.values
    is_narrow = model.value_dtype(rows) == namespace(rows).float32

    def combine(engine: Engine, leaves: Array) -> Array:
        place = engine.place
        raw = model.combination.raw(engine.trees.sum_leaves(engine, engine.enter(values), leaves))
        predicted = INVERSE_LINKS[model.combination.link](place.xp, raw)
        return place.asarray(predicted, place.xp.float32 if is_narrow else place.widest_float)

    return map_leaves(combine, model.trees, rows, values.shape[1], n_jobs)
