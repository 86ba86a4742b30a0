"""Sending rows down splits: binned rows while growing, raw rows afterwards."""

from ...._arrays import Array
from ...._arrays.segments import Segments, is_among
from ...._arrays.selection import gather
from ...contract.resources import Resources
from ...contract.trees.rules import category_key, goes_left
from ...contract.trees.state import LEAF, MISSING_BIN, Binned, Descent, Frontier, Routes, Splits


def partition(
    engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    xp = engine.place.xp
    segments, position = Segments.chosen(frontier.bounds, nodes)
    cell = gather(frontier.rows, position)
    cell *= table.codes.shape[1]
    cell += segments.spread(splits.feature)
    codes = gather(xp.reshape(table.codes, (-1,)), cell)
    is_ordered = codes != MISSING_BIN
    is_listed = False
    if splits.categories.shape[0]:
        is_ordered &= segments.spread(~table.is_nominal[splits.feature])
        # A missing value gets the key -1, which no split lists.
        keys = category_key(segments.owner, xp.astype(codes, xp.int64) - 1)
        is_listed = is_among(keys, splits.categories)
    is_below = codes <= segments.spread(xp.astype(splits.last_left, codes.dtype))
    is_right = ~goes_left(is_ordered, is_below, is_listed, segments.spread(splits.missing_left))

    dtype = xp.int16 if 2 * segments.count < 2**15 else xp.int64  # Short keys sort by radix.
    child = segments.spread(xp.astype(2 * engine.place.arange(segments.count), dtype))
    child += xp.astype(is_right, dtype)
    position = gather(position, xp.argsort(child, stable=True))
    n_right = segments.sum(is_right)
    sizes = xp.reshape(xp.stack([segments.sizes - n_right, n_right], axis=1), (-1,))
    return gather(frontier.rows, position), gather(frontier.weights, position), sizes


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
