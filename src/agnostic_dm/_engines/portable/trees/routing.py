"""Send rows down splits: binned rows while a tree grows, and raw rows once it is fitted."""

import math
from functools import partial
from typing import NamedTuple

from ...._arrays import Array, map_arrays, place_of
from ...._arrays.segments import Segments, is_among, ordered_sum
from ...._arrays.selection import gather
from ...._arrays.sparse import SparseTable
from ...._runtime.threads import spans
from ...contract.tree_rules import category_key, goes_left
from ...contract.tree_state import (
    LEAF,
    MISSING_BIN,
    Binned,
    Descent,
    Frontier,
    Routes,
    SparseShares,
    Splits,
)
from ...contract.tuning import Resources

_ROWS_IN_CACHE = 2**16  # pairs of a row and a tree that the host routes at once
_TERMS_IN_CACHE = 2**17  # values of leaves
_STEPS_BETWEEN_CHECKS = 5  # between two looks for rows that have reached a leaf


class Steps(NamedTuple):
    """Routes in which a leaf leads to itself, so that no step has to ask whether it is at one."""

    routes: Routes
    feature: Array  # (nodes,)
    threshold: Array  # (nodes,)
    right: Array  # (nodes,) the right child, numbered through all the trees; at a leaf, the next
    missing_left: Array  # (nodes,)


def partition(
    engine: Resources, table: Binned, frontier: Frontier, nodes: Array, splits: Splits
) -> tuple[Array, Array, Array]:
    """Sort each node's rows by child. Return the rows, their weights and the children's sizes."""
    xp = engine.place.xp
    segments, position = Segments.chosen(frontier.bounds, nodes)
    rows, features = gather(frontier.rows, position), segments.spread(splits.feature)
    if table.is_sparse:
        codes = table.stored.at(rows, features)
    else:
        codes = gather(xp.reshape(table.codes, (-1,)), rows * table.n_features + features)
    del rows, features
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


def prepare_routes(routes: Routes) -> Steps:
    place = place_of(routes.feature)
    xp = place.xp
    node = place.arange(routes.feature.shape[0])
    root = gather(routes.starts, xp.searchsorted(routes.starts[1:], node, side="right"))
    left = root + xp.astype(routes.children_left, xp.int64)
    is_leaf = routes.children_left == LEAF
    return Steps(
        routes,
        feature=xp.where(is_leaf, 0, routes.feature),
        threshold=xp.where(is_leaf, xp.inf, routes.threshold),
        right=xp.where(is_leaf, node, left) + 1,
        missing_left=routes.missing_left | is_leaf,
    )


def find_leaves(engine: Resources, steps: Steps, X: Array) -> Array:
    """Return the (trees, rows) leaves that the rows of X reach."""
    place = engine.place
    xp = place.xp
    roots = steps.routes.starts[:-1]
    n_rows = X.shape[0]
    X = X if isinstance(X, SparseTable) else place.asarray(X, place.widest_float)
    # On the host, a few trees at a time stay in cache.
    n_together = max(1, _ROWS_IN_CACHE // n_rows) if place.is_host else roots.shape[0]
    leaves = []
    for trees in spans(roots.shape[0], n_together):
        shape = trees.stop - trees.start, n_rows
        grids = place.arange(n_rows), roots[trees][:, None]
        rows, nodes = (xp.reshape(xp.broadcast_to(grid, shape), (-1,)) for grid in grids)
        leaves.append(xp.reshape(_walk(steps, X, Descent(rows, nodes)), shape))
    return xp.concat(leaves) if len(leaves) > 1 else leaves[0]


def descend(_engine: Resources, steps: Steps, _tree: int, X: Array, descent: Descent) -> Array:
    return _walk(steps, X, descent)


def sum_leaves(engine: Resources, steps: Steps, values: Array, cycle: int, X: Array) -> Array:
    """Return the (rows, cycle x outputs) sums of the leaves, added from first tree to last."""
    return add_up_leaves(engine, values, cycle, find_leaves(engine, steps, X))


def add_up_leaves(engine: Resources, values: Array, cycle: int, leaves: Array) -> Array:
    """Do the second half of `sum_leaves`, for the (trees, rows) `leaves`."""
    place = engine.place
    xp = place.xp
    n_rows = leaves.shape[1]
    by_round = xp.reshape(leaves, (-1, cycle * n_rows))
    if isinstance(values, SparseShares):
        values_at, width, dtype = values.at, values.n_classes, values.values.dtype
    else:
        values_at, width, dtype = partial(gather, values), values.shape[1], values.dtype
    totals = place.zeros((by_round.shape[1], width), dtype)
    # A few rows take all their terms in one call. Many give a call for each round enough to do.
    n_terms, most = math.prod(by_round.shape) * width, engine.memory_limit // 64
    if n_terms <= (min(most, _TERMS_IN_CACHE) if place.is_host else most):
        totals += ordered_sum(values_at(by_round))
    else:
        for of_round in xp.unstack(by_round):
            totals += values_at(of_round)
    totals = xp.reshape(totals, (cycle, n_rows, -1))
    return xp.reshape(xp.permute_dims(totals, (1, 0, 2)), (n_rows, -1))


def bytes_to_sum_leaves(n_trees: int) -> int:
    return 80 * n_trees


def step_down(steps: Steps, table: Array, descent: Descent) -> Array:
    """Return each row's next node. `table` is X flattened, and `descent.rows` are offsets in it.

    A sparse table stays as it is, and `descent.rows` are then its rows.
    """
    place = place_of(table)
    xp = place.xp
    row_starts, node, swapped_feature, swapped_value = descent
    feature = gather(steps.feature, node)
    is_sparse = isinstance(table, SparseTable)
    values = table[row_starts, feature] if is_sparse else gather(table, row_starts + feature)
    values = place.asarray(values, place.widest_float)
    if swapped_value is not None:
        values = xp.where(feature == swapped_feature, swapped_value, values)
    threshold = gather(steps.threshold, node)
    is_left = values <= threshold
    if steps.routes.categories.shape[0]:
        is_ordered = is_left | (values > threshold)  # A nominal split's threshold is NaN.
        has_category = ~is_ordered & (values == values)
        keys = category_key(node, xp.astype(xp.where(has_category, values, 0.0), xp.int64))
        is_listed = has_category & is_among(keys, steps.routes.categories)
        is_left = goes_left(is_ordered, is_left, is_listed, gather(steps.missing_left, node))
    elif not place.is_host or xp.any(xp.isnan(values)):
        is_left = xp.where(xp.isnan(values), gather(steps.missing_left, node), is_left)
    return gather(steps.right, node) - xp.astype(is_left, xp.uint8)


def _walk(steps: Steps, X: Array, descent: Descent) -> Array:
    """Step down until every row is at a leaf.

    On the host, rows that have arrived are set aside. A device would have to wait to learn which.
    """
    place = place_of(X)
    xp = place.xp
    values = X
    if not isinstance(X, SparseTable):
        values, descent = xp.reshape(X, (-1,)), descent._replace(rows=descent.rows * X.shape[1])
    leaves = None
    moving = place.arange(descent.rows.shape[0] if place.is_host else 0)  # positions in `leaves`
    for depth in range(1, steps.routes.depth + 1):
        descent = descent._replace(nodes=step_down(steps, values, descent))
        if place.is_host and depth % _STEPS_BETWEEN_CHECKS == 0:
            leaves = xp.zeros_like(descent.nodes) if leaves is None else leaves
            leaves[moving] = descent.nodes
            (goes_on,) = xp.nonzero(gather(steps.routes.children_left, descent.nodes) != LEAF)
            moving, descent = map_arrays(partial(gather, indices=goes_on), (moving, descent))
            if not moving.shape[0]:
                break
    if leaves is None:
        return descent.nodes
    leaves[moving] = descent.nodes
    return leaves
