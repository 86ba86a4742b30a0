"""Shapley values depth first, for a few rows side by side."""

from typing import NamedTuple

import numpy as np

from ...._arrays import Array
from ...._runtime.threads import spans
from ...contract import tree_primitives as shapley
from ...contract.tree_primitives import Paths
from ...contract.tree_state import LEAF, Routes
from ...contract.tuning import Resources
from ..compiler import inlined, kernel, read_only
from .routing import Packed, is_listed
from .rules import goes_left, whole

_ROWS_SIDE_BY_SIDE = 64
edge_terms = inlined(shapley.edge_terms)


class _Trail(NamedTuple):
    """By depth, of the path from the root to the node in hand. The last axis is the rows."""

    nodes: Array
    is_left: Array  # 1 where the node's split sends the row left
    passes: Array  # 1 where the row has passed the tests of the edge's input
    fails: Array  # 1 where it fails its first at this edge
    changes: Array  # (depths, 2, points) for those two cases
    reach: Array  # (depths, points, rows)
    sums: Array  # (depths, outputs, points, rows) of value x reach, over the leaves done


def prepare_paths(_engine: Resources, paths: Paths) -> Paths:
    routes = Routes._make([*map(read_only, paths.routes[:-1]), paths.routes.depth])
    return Paths._make([routes, *map(read_only, paths[1:-1]), paths.n_cells])


def shapley_values(_engine: Resources, paths: Paths, routes: Packed, X: Array) -> Array:
    n_depths, n_points, n_outputs = paths.routes.depth + 1, len(paths.points), paths.values.shape[1]
    result = np.empty((len(X), paths.n_cells, n_outputs))
    for span in spans(len(X), _ROWS_SIDE_BY_SIDE):
        n_rows = span.stop - span.start
        trail = _Trail(
            nodes=np.empty(n_depths, np.int64),
            is_left=np.empty((n_depths, n_rows)),
            passes=np.ones((n_depths, n_rows)),
            fails=np.empty((n_depths, n_rows)),
            changes=np.empty((n_depths, 2, n_points)),
            reach=np.ones((n_depths, n_points, n_rows)),
            sums=np.empty((n_depths, n_outputs, n_points, n_rows)),
        )
        totals = np.zeros((paths.n_cells, n_outputs, n_rows))
        columns = read_only(X[span].T.astype(np.float64))
        _explain(paths, routes.category_starts, columns, trail, totals)
        result[span] = totals.transpose(2, 0, 1)
    return result


@kernel
def _explain(
    paths: Paths, category_starts: Array, columns: Array, trail: _Trail, totals: Array
) -> None:
    routes = paths.routes
    for tree in range(len(routes.starts) - 1):
        root = node = routes.starts[tree]
        categories = routes.categories[category_starts[tree] : category_starts[tree + 1]]
        depth = whole(0)
        while depth or routes.children_left[root] != LEAF:
            trail.nodes[depth] = node
            if depth:
                is_left = node == root + routes.children_left[trail.nodes[depth - 1]]
                _enter(paths, trail, depth, is_left)
            if routes.children_left[node] != LEAF:
                _route(
                    routes, categories, node, columns[routes.feature[node]], trail.is_left[depth]
                )
                trail.sums[depth] = 0.0
                node, depth = root + routes.children_left[node], depth + 1
                continue
            _leave_leaf(paths, trail, depth, totals[paths.cell[node]])
            while depth and node != root + routes.children_left[trail.nodes[depth - 1]]:
                depth -= 1
                node = trail.nodes[depth]
                if depth:
                    _leave_split(trail, depth, totals[paths.cell[node]])
            if not depth:
                break
            node += 1


@inlined
def _route(routes: Routes, categories: Array, node: int, values: Array, is_left: Array) -> None:
    threshold, missing_left = routes.threshold[node], routes.missing_left[node]
    if np.isnan(threshold):
        for row in range(len(values)):
            listed = not np.isnan(values[row]) and is_listed(categories, node, int(values[row]))
            is_left[row] = goes_left(False, False, listed, missing_left)
    else:
        for row in range(len(values)):
            value = values[row]
            is_left[row] = goes_left(value == value, value <= threshold, False, missing_left)


@inlined
def _enter(paths: Paths, trail: _Trail, depth: int, is_left: bool) -> None:
    node = trail.nodes[depth]
    earlier, fraction = paths.earlier[node], paths.fraction[node]
    had_passed, sent_left = trail.passes[paths.depth[earlier]], trail.is_left[depth - 1]
    passes, fails = trail.passes[depth], trail.fails[depth]
    for row in range(len(passes)):
        passes[row] = had_passed[row] * (sent_left[row] if is_left else 1 - sent_left[row])
    for row in range(len(passes)):
        fails[row] = had_passed[row] - passes[row]
    for point in range(len(paths.points)):
        terms = edge_terms(
            paths.share[earlier], paths.share[node], paths.points[point], paths.weights[point]
        )
        if_passed, if_failed, trail.changes[depth, 0, point], trail.changes[depth, 1, point] = terms
        above, reach = trail.reach[depth - 1, point], trail.reach[depth, point]
        for row in range(len(passes)):
            factor = passes[row] * if_passed + fails[row] * if_failed
            reach[row] = above[row] * (factor + (1 - had_passed[row]) * fraction)


@inlined
def _leave_leaf(paths: Paths, trail: _Trail, depth: int, totals: Array) -> None:
    for output in range(len(totals)):
        value = paths.values[trail.nodes[depth], output]
        if value != 0:
            _pass_up(trail, depth, output, value, trail.reach[depth], totals[output])


@inlined
def _leave_split(trail: _Trail, depth: int, totals: Array) -> None:
    for output in range(len(totals)):
        _pass_up(trail, depth, output, 1.0, trail.sums[depth, output], totals[output])


@inlined
def _pass_up(
    trail: _Trail, depth: int, output: int, value: float, sums: Array, total: Array
) -> None:
    """Credit the edge's input, and add the node's sums to its parent's."""
    passes, fails = trail.passes[depth], trail.fails[depth]
    for point in range(len(sums)):
        if_passed, if_failed = trail.changes[depth, 0, point], trail.changes[depth, 1, point]
        own, above = sums[point], trail.sums[depth - 1, output, point]
        for row in range(len(total)):
            term = value * own[row]
            above[row] += term
            total[row] += term * (passes[row] * if_passed + fails[row] * if_failed)
