"""Sending rows down splits: binned rows while growing, raw rows afterwards."""

from ...._arrays import Array, scatter_add
from ...._arrays.segments import is_among, segment_items
from ... import Engine
from ...trees.state import (
    LEAF,
    LEVEL_BITS,
    LEVEL_MASK,
    MISSING_BIN,
    Binned,
    Frontier,
    Routes,
    Splits,
    Swap,
)


def partition(
    engine: Engine, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    """The rows and weights of the children of `nodes`, and each child's size.

    rows  | a b c | d e | f g h |     nodes 0 and 2 split; b, f and h go left
    ->    | b | a c | f h | g |       sizes 1, 2, 2, 1

    The order within a child is up to the engine.
    """
    xp = engine.place.xp
    owner, position = segment_items(frontier.bounds, nodes)
    rows, feature = frontier.rows[position], splits.feature[owner]
    codes = xp.astype(table.codes[rows, feature], xp.int64)
    missing_left = splits.missing_left[owner]
    goes_left = xp.where(codes == MISSING_BIN, missing_left, codes <= splits.last_left[owner])
    if splits.levels.shape[0]:
        listed = is_among(owner << LEVEL_BITS | (codes - 1) & LEVEL_MASK, splits.levels)
        goes_left = xp.where(table.is_nominal[feature], listed != missing_left, goes_left)
    child = 2 * owner + xp.astype(~goes_left, xp.int64)
    order = xp.argsort(child, stable=True)
    sizes = scatter_add(child, xp.ones_like(child), 2 * nodes.shape[0])
    return rows[order], frontier.weights[position[order]], sizes


def prepare_routes(routes: Routes) -> Routes:
    """The form that `find_leaves` and `descend` take. It is made once for a model."""
    return routes


def find_leaves(engine: Engine, routes: Routes, X: Array) -> Array:
    """(trees, rows): the leaf that each row reaches, as a position in the arrays of `routes`."""
    roots, rows = routes.starts[:-1][:, None], engine.place.arange(X.shape[0])
    nodes = engine.place.xp.broadcast_to(roots, (roots.shape[0], X.shape[0]))
    return _walk(engine, routes, roots, X, rows, nodes, None)


def descend(
    engine: Engine,
    routes: Routes,
    tree: int,
    X: Array,
    rows: Array,
    nodes: Array,
    swap: Swap | None = None,
) -> Array:
    """The leaves that some rows reach from their `nodes` of one tree."""
    return _walk(engine, routes, routes.starts[tree : tree + 1], X, rows, nodes, swap)


def _walk(
    engine: Engine,
    routes: Routes,
    roots: Array,
    X: Array,
    rows: Array,
    node: Array,
    swap: Swap | None,
) -> Array:
    place = engine.place
    xp = place.xp
    for _ in range(routes.depth):
        child, threshold = xp.astype(routes.children_left[node], xp.int64), routes.threshold[node]
        at_leaf, missing_left = child == LEAF, routes.missing_left[node]
        feature = xp.astype(xp.where(at_leaf, 0, routes.feature[node]), xp.int64)
        values = place.asarray(X[rows, feature], place.widest_float)
        if swap is not None:
            values = xp.where(feature == swap.feature, swap.value, values)
        missing = xp.isnan(values)
        goes_left = xp.where(missing, missing_left, values <= threshold)
        if routes.levels.shape[0]:
            has_level = xp.isnan(threshold) & ~missing
            level = xp.astype(xp.where(has_level, values, 0.0), xp.int64)
            listed = is_among(node << LEVEL_BITS | level, routes.levels)
            goes_left = xp.where(has_level, listed != missing_left, goes_left)
        node = xp.where(at_leaf, node, roots + child + xp.astype(~goes_left, xp.int64))
    return node


def sum_leaves(engine: Engine, values: Array, leaves: Array) -> Array:
    """(rows, outputs): the sum of `values[leaves]` over the trees, added first to last."""
    xp = engine.place.xp
    total = engine.place.zeros((leaves.shape[1], values.shape[1]), values.dtype)
    for of_tree in xp.unstack(leaves):
        total += xp.take(values, of_tree, axis=0)
    return total
