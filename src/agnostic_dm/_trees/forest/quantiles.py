"""Meinshausen's quantiles: each tree spreads one unit of weight over the query's leaf.

Training rows are numbered by ascending target, so a quantile is the least row up to which the
weights reach its share. Small leaves are listed and sorted; in large ones that row is bisected.
"""

from typing import Any, NamedTuple

from ..._arrays import Array, detach, namespace, place_of, require_memory, scatter_add
from ..._arrays.elementwise import as_integer_weights, clip
from ..._arrays.segments import segment_bounds, segment_ids
from ..._data.arrays import as_numbers
from ..._engines import Engine
from ..._model.rows import RowCost, Run
from ..._runtime.parameters import bad_parameter
from ..._runtime.threads import spans
from ..fitted.predicting import leaves_in_forest, map_leaves
from .model import FittedForest
from .proximity import MOST_QUERIES, LeafMates, require_memory_for_mates

# Looking a row up in a leaf costs about as much as listing this many meetings.
_COST_OF_LOOKUP = 2
_BYTES_PER_LOOKUP = 48


class _Weights(NamedTuple):
    """Of the training rows in their leaves."""

    mates: LeafMates
    of_rows: Array
    of_leaves: Array
    unit: float  # what a leaf weighs in all

    def shares(self, leaves: Array, rows: Array) -> Array:
        """As integers, whose sums do not depend on their order."""
        xp = namespace(rows)
        return xp.astype(xp.ceil(self.of_rows[rows] / self.of_leaves[leaves] * self.unit), xp.int64)


class _Cumulative(NamedTuple):
    """Both follow the order of `LeafMates.rows`."""

    keys: Array  # leaf * training rows + row, ascending
    before: Array  # the shares before each, and one more. It wraps around; its differences hold.


def predict_quantiles(
    forest: FittedForest, X: Any, q: Any, training_data: Any, target: Any, run: Run
) -> Array:
    rows = forest.read_rows(X)
    place = forest.place
    xp = place.xp
    n_trees = forest.trees.n_trees
    shares = place.asarray(detach(as_numbers("q", q)), place.widest_float)
    if shares.ndim > 1 or 0 in shares.shape or not xp.all((shares >= 0) & (shares <= 1)):
        raise bad_parameter("q", q, "a share from 0 to 1, or a list of them")
    listed = xp.reshape(shares, (-1,))
    position = forest.output_position(target)
    cost = RowCost(8 * listed.shape[0], 16 * listed.shape[0])
    what = f"{listed.shape[0]:,} quantiles of {rows.shape[0]:,} rows"
    require_memory(place, rows.shape[0] * cost.result_bytes, what, "Pass X in blocks of rows")
    require_memory_for_mates(place, forest.n_rows, n_trees, 32)

    X_train, y_train = training_data
    training_rows, targets = forest.read_training_data(X_train, y_train, run.n_jobs)
    by_target = xp.argsort(targets.numbers[position, :])
    ascending = place.asarray(targets.numbers[position, :][by_target], forest.value_dtype(rows))
    weights = _weigh(forest, training_rows, by_target, Run(run.n_jobs))
    # A leaf of more rows than this is quicker to bisect than to list.
    large = _COST_OF_LOOKUP * listed.shape[0] * forest.n_rows.bit_length()
    bounds = weights.mates.bounds
    cumulative = _accumulate(weights) if int(xp.max(bounds[1:] - bounds[:-1])) > large else None

    def answer(engine: Engine, by_tree: Array) -> Array:
        q, tables, sums, values = engine.enter((listed, weights, cumulative, ascending))
        leaves = by_tree.T
        memory = engine.memory_limit // engine.n_threads
        n_meetings = int(engine.place.xp.sum(tables.mates.n_meetings(leaves)))
        if n_meetings > large * leaves.shape[0] * n_trees:
            step = memory // (_BYTES_PER_LOOKUP * n_trees * q.shape[0])
            parts = [
                _by_bisection(q, leaves[s, :], tables, sums) for s in spans(leaves.shape[0], step)
            ]
        else:
            parts = _by_meetings(q, leaves, tables, memory)
        return values[engine.place.xp.concat(parts)]

    found = map_leaves(answer, forest.trees, rows, cost, run)
    return found if shares.ndim else found[:, 0]


def _weigh(forest: FittedForest, training_rows: Array, by_target: Array, run: Run) -> _Weights:
    xp = namespace(by_target)
    wide = place_of(by_target).widest_float
    n_trees = forest.trees.n_trees
    leaves = xp.take(leaves_in_forest(forest.trees, training_rows, run), by_target, axis=0)
    mates = LeafMates.of(leaves, forest.trees.node_count)
    weights = xp.ones_like(by_target)
    before_leaf = mates.bounds
    if forest.sampling.weights is not None:
        bits = 62 - n_trees.bit_length()  # Every tree counts every row.
        weights = as_integer_weights(forest.sampling.weights, bits)[0][by_target]
        before_leaf = segment_bounds(weights[xp.astype(mates.rows, xp.int64)])[mates.bounds]
    of_leaves = xp.astype(before_leaf[1:] - before_leaf[:-1], wide)
    unit = 2.0 ** (62 - (n_trees * MOST_QUERIES).bit_length())  # A block's sum must fit int64.
    return _Weights(mates, xp.astype(weights, wide), of_leaves, unit)


def _accumulate(weights: _Weights) -> _Cumulative:
    xp = namespace(weights.of_rows)
    rows, bounds = weights.mates
    rows = xp.astype(rows, xp.int64)
    leaves = segment_ids(bounds[1:] - bounds[:-1], rows.shape[0])
    before = segment_bounds(weights.shares(leaves, rows))
    return _Cumulative(leaves * weights.of_rows.shape[0] + rows, before)


def _by_meetings(q: Array, leaves: Array, weights: _Weights, memory: int) -> list[Array]:
    """In parts, (queries, q) rows. `leaves` is (queries, trees)."""
    xp = namespace(q)
    parts = []
    for n_queries, query, leaf, row in weights.mates.meet(leaves, q.shape[0], memory):
        order = xp.argsort(query * weights.of_rows.shape[0] + row, stable=False)
        running = segment_bounds(weights.shares(leaf, row)[order])
        n_meetings = scatter_add(query, xp.ones_like(query), n_queries)
        before = running[segment_bounds(n_meetings)]
        goals = before[:-1][:, None] + _needed(q, before[1:] - before[:-1], n_meetings)
        found = xp.searchsorted(running[1:], xp.reshape(goals, (-1,)))
        parts.append(xp.reshape(row[order[found]], goals.shape))
    return parts


def _by_bisection(q: Array, leaves: Array, weights: _Weights, cumulative: _Cumulative) -> Array:
    """(queries, q) rows, bit by bit: each is the last row before which too little weight lies."""
    xp = namespace(q)
    n_rows = weights.of_rows.shape[0]
    keys, before = cumulative
    bounds = weights.mates.bounds
    before_leaf = before[bounds[leaves]]
    totals = xp.sum(before[bounds[leaves + 1]] - before_leaf, axis=1)
    needed = _needed(q, totals, weights.mates.n_meetings(leaves))
    first_keys = (leaves * n_rows)[:, :, None]
    found = xp.zeros_like(needed)
    for bit in reversed(range(n_rows.bit_length())):
        tried = clip(found + 2**bit, high=n_rows - 1)
        sought = first_keys + tried[:, None, :]
        at = xp.reshape(xp.searchsorted(keys, xp.reshape(sought, (-1,))), sought.shape)
        reached = xp.sum(before[at] - before_leaf[:, :, None], axis=1)
        found = xp.where(reached < needed, tried, found)
    return found


def _needed(q: Array, totals: Array, n_meetings: Array) -> Array:
    """(queries, q): the integer weight that makes each share of each total."""
    xp = namespace(q)
    totals = xp.astype(totals, q.dtype)[:, None]
    # A share that the weights reach on paper must count as reached, despite their rounding.
    slack = xp.astype(n_meetings, q.dtype)[:, None] + totals * (4 * float(xp.finfo(q.dtype).eps))
    return clip(xp.astype(q * totals - slack, xp.int64), low=1)
