"""Path-dependent Shapley values, a depth at a time for a group of trees and many rows.

A row's *reach* is the probability that it arrives at a node if each input is known with probability
t. Reaches go down the trees, and the sums of leaf value x reach come back up. Each edge credits its
input with a share of that sum, integrated over t. `Paths` gives the formula.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...._arrays import Array, map_arrays, place_of
from ...._arrays.segments import add_at_distinct
from ...._arrays.selection import gather
from ...._runtime.threads import spans
from ...contract.tree_primitives import Paths, edge_terms
from ...contract.tree_state import LEAF, Descent
from ...contract.tuning import Resources
from .routing import Steps, step_down

_NODES_IN_A_GROUP = 2**13
_VALUES_IN_CACHE = 2**21
_COPIES = 6  # of a value for each node, point, output and row


class _Level(NamedTuple):
    """The edges that lead to one depth. Each left edge is followed by its right sibling."""

    parents: Array  # (edges / 2,) nodes
    nodes: Array  # (edges,) the nodes that they lead to
    among_above: Array  # (edges,) each one's parent in the level above
    earlier: Array  # (edges,) 1 + the group's previous edge on the same input, or 0
    below: Array  # (edges,) 1 + the pair of its children in the next level, or 0 at a leaf


class _Group(NamedTuple):
    """Trees that are explained together. A cell is an entry of the result: see `Paths.cell`."""

    levels: tuple[_Level, ...]
    by_cell: Array  # (edges,) the order that sorts the edges by cell
    cells: Array  # (cells,) those that occur
    bounds: tuple[int, ...]  # (cells + 1,) where each cell's edges begin in that order


class _Prepared(NamedTuple):
    paths: Paths
    groups: tuple[_Group, ...]


def prepare_paths(engine: Resources, paths: Paths) -> _Prepared:
    """Cut the trees into groups, list their edges by depth, and move all that to the device."""
    starts = paths.routes.starts
    within = paths.routes.children_left
    left = np.where(within == LEAF, LEAF, within + np.repeat(starts[:-1], np.diff(starts)))
    n_together = _NODES_IN_A_GROUP if engine.place.is_host else 16 * _NODES_IN_A_GROUP
    roots = starts[:-1][left[starts[:-1]] != LEAF]
    breaks = np.flatnonzero(np.diff(roots // n_together)) + 1
    place_in_group = np.zeros(len(left), np.int64)
    groups = [
        _group(paths, left, own, place_in_group) for own in np.split(roots, breaks) if len(own)
    ]
    is_inner = (left != LEAF)[:, None]
    paths = paths._replace(values=np.where(is_inner, 0.0, paths.values))
    return map_arrays(engine.place.asarray, _Prepared(paths, tuple(groups)))


def shapley_values(engine: Resources, prepared: _Prepared, steps: Steps, X: Array) -> Array:
    """Return the (rows, cells, outputs of a tree) Shapley values, summed over the trees."""
    place = engine.place
    xp = place.xp
    paths = prepared.paths
    n_outputs = paths.values.shape[1]
    totals = place.zeros((paths.n_cells, n_outputs, X.shape[0]), place.widest_float)
    room = engine.memory_limit // (16 * _COPIES * engine.n_threads)
    room = min(room, _VALUES_IN_CACHE) if place.is_host else room
    for group in prepared.groups:
        blocks = []
        values_per_row = group.bounds[-1] * paths.points.shape[0] * n_outputs
        for span in spans(X.shape[0], room // values_per_row):
            terms = gather(_edge_credits(paths, group, steps, X[span, :]), group.by_cell)
            by_cell = [xp.sum(terms[a:b, ...], axis=0) for a, b in pairwise(group.bounds)]
            blocks.append(xp.stack(by_cell))
        add_at_distinct(totals, group.cells, xp.concat(blocks, axis=2))
    return xp.permute_dims(totals, (2, 0, 1))


def _group(paths: Paths, left: np.ndarray, parents: np.ndarray, position: np.ndarray) -> _Group:
    """List the edges below the roots `parents`, and note each edge's number in `position`."""
    levels = []
    above = np.zeros(len(parents), np.int64)
    n_edges = 0
    while len(parents):
        nodes = (left[parents, None] + [0, 1]).ravel()
        position[nodes] = 1 + n_edges + np.arange(len(nodes))
        splits = left[nodes] != LEAF
        earlier = position[paths.earlier[nodes]]
        levels.append(
            _Level(parents, nodes, np.repeat(above, 2), earlier, np.cumsum(splits) * splits)
        )
        above = np.flatnonzero(splits)
        parents = nodes[above]
        n_edges += len(nodes)
    edge_cells = paths.cell[np.concatenate([level.nodes for level in levels])]
    cells, counts = np.unique(edge_cells, return_counts=True)
    bounds = (0, *np.cumsum(counts).tolist())
    return _Group(tuple(levels), np.argsort(edge_cells, stable=True), cells, bounds)


def _edge_credits(paths: Paths, group: _Group, steps: Steps, X: Array) -> Array:
    """Return what each edge adds to its input's Shapley value, as (edges, outputs, rows)."""
    place = place_of(X)
    xp = place.xp
    n_rows, n_points = X.shape[0], paths.points.shape[0]
    has_passed = place.full((1 + group.bounds[-1], n_rows), True, xp.bool)
    reach = place.full((1, n_points, n_rows), 1.0, place.widest_float)
    descended = []
    first = 1
    for level in group.levels:
        had_passed = gather(has_passed, level.earlier)
        passes = had_passed & _is_taken(steps, level, X)
        has_passed[first : first + passes.shape[0], :] = passes
        first += passes.shape[0]
        cases = passes[:, None, :], had_passed[:, None, :]
        earlier = gather(paths.share, gather(paths.earlier, level.nodes))[:, None, None]
        share, fraction = (
            gather(v, level.nodes)[:, None, None] for v in (paths.share, paths.fraction)
        )
        if_passed, if_failed, *changes = edge_terms(
            earlier, share, paths.points[:, None], paths.weights[:, None]
        )
        reach = gather(reach, level.among_above)
        reach *= xp.where(cases[0], if_passed, xp.where(cases[1], if_failed, fraction))
        descended.append((level, reach, cases, changes))

    credits = []
    nothing = place.zeros((1, paths.values.shape[1], n_points, n_rows), place.widest_float)
    sibling_sums = nothing[:0, ...]
    for level, reach, cases, (if_passed, if_failed) in reversed(descended):
        sums = gather(xp.concat([nothing, sibling_sums]), level.below)
        sums += gather(paths.values, level.nodes)[:, :, None, None] * reach[:, None, :, :]
        change = xp.where(cases[0], if_passed, xp.where(cases[1], if_failed, 0.0))
        credits.append(xp.sum(sums * change[:, None, :, :], axis=2))
        sibling_sums = sums[::2, ...] + sums[1::2, ...]
    return xp.concat(credits[::-1])


def _is_taken(steps: Steps, level: _Level, X: Array) -> Array:
    """Return (edges, rows) flags of whether a row would take the edge, were it at the parent."""
    place = place_of(X)
    xp = place.xp
    shape = level.parents.shape[0], X.shape[0]
    grids = place.arange(X.shape[0]) * X.shape[1], level.parents[:, None]
    descent = Descent(*(xp.reshape(xp.broadcast_to(grid, shape), (-1,)) for grid in grids))
    children = xp.reshape(step_down(steps, xp.reshape(X, (-1,)), descent), (shape[0], 1, -1))
    return xp.reshape(children == xp.reshape(level.nodes, (-1, 2, 1)), (-1, shape[1]))
