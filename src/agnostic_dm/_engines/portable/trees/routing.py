"""Sending rows down splits: binned rows while growing, raw rows afterwards."""

from ...._arrays import Array, scatter_add
from ...._arrays.segments import is_among, segment_items
from ...contract.resources import Resources
from ...contract.trees.rules import category_key, goes_left
from ...contract.trees.state import LEAF, MISSING_BIN, Binned, Descent, Frontier, Routes, Splits


def partition(
    engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    xp = engine.place.xp
    owner, position = segment_items(frontier.bounds, nodes)
    rows = frontier.rows[position]
    feature = splits.feature[owner]
    codes = xp.astype(table.codes[rows, feature], xp.int64)
    is_ordered = codes != MISSING_BIN
    is_listed = False
    if splits.categories.shape[0]:
        is_ordered &= ~table.is_nominal[feature]
        # A missing value gets the key -1, which no split lists.
        is_listed = is_among(category_key(owner, codes - 1), splits.categories)
    is_below = codes <= splits.last_left[owner]
    is_left = goes_left(is_ordered, is_below, is_listed, splits.missing_left[owner])
    child = 2 * owner + xp.astype(~is_left, xp.int64)
    order = xp.argsort(child, stable=True)
    sizes = scatter_add(child, xp.ones_like(child), 2 * nodes.shape[0])
    return rows[order], frontier.weights[position[order]], sizes


def prepare_routes(routes: Routes) -> Routes:
    return routes


def find_leaves(engine: Resources, routes: Routes, X: Array) -> Array:
    roots = routes.starts[:-1][:, None]
    rows = engine.place.arange(X.shape[0])
    nodes = engine.place.xp.broadcast_to(roots, (roots.shape[0], X.shape[0]))
    return _walk(engine, routes, roots, X, Descent(rows, nodes))


def descend(engine: Resources, routes: Routes, tree: int, X: Array, descent: Descent) -> Array:
    return _walk(engine, routes, routes.starts[tree : tree + 1], X, descent)


def _walk(engine: Resources, routes: Routes, roots: Array, X: Array, descent: Descent) -> Array:
    place = engine.place
    xp = place.xp
    rows, node, swapped_feature, swapped_value = descent
    for _ in range(routes.depth):
        child = xp.astype(routes.children_left[node], xp.int64)
        at_leaf = child == LEAF
        feature = xp.astype(xp.where(at_leaf, 0, routes.feature[node]), xp.int64)
        values = place.asarray(X[rows, feature], place.widest_float)
        if swapped_value is not None:
            values = xp.where(feature == swapped_feature, swapped_value, values)
        threshold = routes.threshold[node]
        is_ordered = values == values
        is_listed = False
        if routes.categories.shape[0]:
            has_category = is_ordered & xp.isnan(threshold)
            category = xp.astype(xp.where(has_category, values, 0.0), xp.int64)
            is_listed = has_category & is_among(category_key(node, category), routes.categories)
            is_ordered &= ~has_category
        is_left = goes_left(is_ordered, values <= threshold, is_listed, routes.missing_left[node])
        node = xp.where(at_leaf, node, roots + child + xp.astype(~is_left, xp.int64))
    return node


def sum_leaves(engine: Resources, values: Array, leaves: Array) -> Array:
    xp = engine.place.xp
    total = engine.place.zeros((leaves.shape[1], values.shape[1]), values.dtype)
    for of_tree in xp.unstack(leaves):
        total += xp.take(values, of_tree, axis=0)
    return total
