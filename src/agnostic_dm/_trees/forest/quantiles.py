"""Quantile regression forests, after Meinshausen (2006).

Each tree spreads one unit of weight over the training rows in the query's leaf. The training rows
are numbered by ascending target, so a quantile is the first row at which the running weight reaches
its share. The rows of small leaves are listed and sorted. In large leaves, that row is found by
bisection. A meeting is one training row in one of a query's leaves.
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
from .proximity import MOST_QUERIES, RowsByLeaf, require_memory_for_leaves

# Looking a row up in a leaf costs about as much as listing this many meetings.
_COST_OF_LOOKUP = 2
_BYTES_PER_LOOKUP = 48


def predict_quantiles(
    forest: FittedForest, X: Any, q: Any, training_data: Any, target: Any, run: Run
) -> Array:
    """Return the (rows, q) quantiles of one target, or (rows,) if `q` is a single number."""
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
    require_memory_for_leaves(place, forest.n_rows, n_trees, 32)

    X_train, y_train = training_data
    training_rows, targets = forest.read_training_data(X_train, y_train, run.n_jobs)
    by_target = xp.argsort(targets.numbers[position, :])
    ascending = place.asarray(targets.numbers[position, :][by_target], forest.value_dtype(rows))
    weights = _leaf_weights(forest, training_rows, by_target, Run(run.n_jobs))
    # A leaf of more rows than this is quicker to bisect than to list.
    large_leaf = _COST_OF_LOOKUP * listed.shape[0] * forest.n_rows.bit_length()
    bounds = weights.by_leaf.bounds
    cumulative = (
        _accumulate(weights) if int(xp.max(bounds[1:] - bounds[:-1])) > large_leaf else None
    )

    def answer(engine: Engine, by_tree: Array) -> Array:
        q, tables, sums, values = engine.enter((listed, weights, cumulative, ascending))
        leaves = by_tree.T
        memory = engine.memory_limit // engine.n_threads
        n_meetings = int(engine.place.xp.sum(tables.by_leaf.n_meetings(leaves)))
        if n_meetings > large_leaf * leaves.shape[0] * n_trees:
            step = memory // (_BYTES_PER_LOOKUP * n_trees * q.shape[0])
            parts = [
                _by_bisection(q, leaves[s, :], tables, sums) for s in spans(leaves.shape[0], step)
            ]
        else:
            parts = _by_listing(q, leaves, tables, memory)
        return values[engine.place.xp.concat(parts)]

    found = map_leaves(answer, forest.trees, rows, cost, run)
    return found if shares.ndim else found[:, 0]


class _Weights(NamedTuple):
    """The weights of the training rows, and of the leaves that they are in."""

    by_leaf: RowsByLeaf
    of_rows: Array  # (training rows,)
    of_leaves: Array  # (nodes,) the sum over each leaf's rows
    unit: float  # the integer weight that each tree spreads over a leaf

    def shares(self, leaves: Array, rows: Array) -> Array:
        """Return each row's part of its leaf's unit, as int64 so that sums are exact."""
        xp = namespace(rows)
        return xp.astype(xp.ceil(self.of_rows[rows] / self.of_leaves[leaves] * self.unit), xp.int64)


def _leaf_weights(
    forest: FittedForest, training_rows: Array, by_target: Array, run: Run
) -> _Weights:
    """Route the training rows, number them in the order `by_target`, and weigh each leaf."""
    xp = namespace(by_target)
    wide = place_of(by_target).widest_float
    n_trees = forest.trees.n_trees
    leaves = xp.take(leaves_in_forest(forest.trees, training_rows, run), by_target, axis=0)
    by_leaf = RowsByLeaf.of(leaves, forest.trees.node_count)
    weights = xp.ones_like(by_target)
    before_leaf = by_leaf.bounds
    if forest.sampling.weights is not None:
        bits = 62 - n_trees.bit_length()  # Every tree counts every row.
        weights = as_integer_weights(forest.sampling.weights, bits)[0][by_target]
        before_leaf = segment_bounds(weights[xp.astype(by_leaf.rows, xp.int64)])[by_leaf.bounds]
    of_leaves = xp.astype(before_leaf[1:] - before_leaf[:-1], wide)
    unit = 2.0 ** (62 - (n_trees * MOST_QUERIES).bit_length())  # A block's sum must fit int64.
    return _Weights(by_leaf, xp.astype(weights, wide), of_leaves, unit)


class _Cumulative(NamedTuple):
    """Running sums of the rows' shares, leaf after leaf, for bisection."""

    keys: Array  # (trees * rows,) leaf * training rows + row, ascending
    # (trees * rows + 1,) the sum before each key. It may overflow, but differences within a leaf
    # stay right.
    before: Array


def _accumulate(weights: _Weights) -> _Cumulative:
    xp = namespace(weights.of_rows)
    rows, bounds = weights.by_leaf
    rows = xp.astype(rows, xp.int64)
    leaves = segment_ids(bounds[1:] - bounds[:-1], rows.shape[0])
    before = segment_bounds(weights.shares(leaves, rows))
    return _Cumulative(leaves * weights.of_rows.shape[0] + rows, before)


def _by_listing(q: Array, leaves: Array, weights: _Weights, memory: int) -> list[Array]:
    """Find the (queries, q) rows of the quantiles by sorting each query's meetings.

    `leaves` is (queries, trees). The result comes in blocks of queries that keep to `memory`.
    """
    xp = namespace(q)
    parts = []
    for n_queries, query, leaf, row in weights.by_leaf.meet(leaves, q.shape[0], memory):
        order = xp.argsort(query * weights.of_rows.shape[0] + row, stable=False)
        running = segment_bounds(weights.shares(leaf, row)[order])
        n_meetings = scatter_add(query, xp.ones_like(query), n_queries)
        before = running[segment_bounds(n_meetings)]
        goals = before[:-1][:, None] + _needed_weights(q, before[1:] - before[:-1], n_meetings)
        found = xp.searchsorted(running[1:], xp.reshape(goals, (-1,)))
        parts.append(xp.reshape(row[order[found]], goals.shape))
    return parts


def _by_bisection(q: Array, leaves: Array, weights: _Weights, cumulative: _Cumulative) -> Array:
    """Find the (queries, q) rows of the quantiles one bit at a time, from the highest.

    Each is the last row that has less than the needed weight before it.
    """
    xp = namespace(q)
    n_rows = weights.of_rows.shape[0]
    keys, before = cumulative
    bounds = weights.by_leaf.bounds
    before_leaf = before[bounds[leaves]]
    totals = xp.sum(before[bounds[leaves + 1]] - before_leaf, axis=1)
    needed = _needed_weights(q, totals, weights.by_leaf.n_meetings(leaves))
    first_keys = (leaves * n_rows)[:, :, None]
    found = xp.zeros_like(needed)
    for bit in reversed(range(n_rows.bit_length())):
        tried = clip(found + 2**bit, high=n_rows - 1)
        sought = first_keys + tried[:, None, :]
        at = xp.reshape(xp.searchsorted(keys, xp.reshape(sought, (-1,))), sought.shape)
        reached = xp.sum(before[at] - before_leaf[:, :, None], axis=1)
        found = xp.where(reached < needed, tried, found)
    return found


def _needed_weights(q: Array, totals: Array, n_meetings: Array) -> Array:
    """Return the (queries, q) integer weights that make each share `q` of each total."""
    xp = namespace(q)
    totals = xp.astype(totals, q.dtype)[:, None]
    # A share that the weights reach exactly must count as reached, despite their rounding.
    slack = xp.astype(n_meetings, q.dtype)[:, None] + totals * (4 * float(xp.finfo(q.dtype).eps))
    return clip(xp.astype(q * totals - slack, xp.int64), low=1)
