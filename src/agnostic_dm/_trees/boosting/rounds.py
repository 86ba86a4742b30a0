"""One round: trees on the loss's derivatives, and the steps that their leaves take.

A round's nodes stay with the engine, in the order in which they were made. `as_trees` turns many
rounds into `Trees` at once, on the host.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._arrays import Array, map_arrays, namespace, place_of, scatter_add, to_numpy
from ..._arrays.elementwise import as_integer_weights
from ..._arrays.segments import put, segment_bounds, segment_ids
from ..._arrays.selection import gather
from ..._arrays.sparse import SparseTable
from ..._engines import Engine
from ..._engines.contract.boosting import (
    COUNTED,
    DEPTH,
    FEATURE,
    FIRST_RIGHT,
    LAST_LEFT,
    LEFT_CHILD,
    MISSING_LEFT,
    START,
    LeafGrower,
    LeafRules,
    Round,
    node_sizes,
)
from ..._engines.contract.tree_state import CATEGORY_BITS, LEAF, NO_FEATURE, Binned, Routes
from ..._model.averages import mean
from ..._model.losses import Loss, ScoredRows
from ..._runtime.threads import spans
from ..binning.bins import Bins
from ..fitted.nodes import Trees, left_children, renumber_category_keys
from ..growing.footprint import bytes_of_codes
from .model import finish_nodes, monotone_steps

# On the scale of a logarithm. Where a class is rare, a Newton step can overshoot a thousandfold.
_LARGEST_STEP = 4.0


def with_safeguards(rules: LeafRules, loss: Loss, rows: ScoredRows) -> LeafRules:
    """Add the loss's limits on a leaf to the rules. No round may have been made yet.

    The least hessian is lowered where weights or counts are tiny, or it would forbid every split.
    """
    hessians = loss.derivatives(rows.raw, rows.targets).hessians
    weighted = hessians if rows.weights is None else hessians * rows.weights
    typical = mean(namespace(weighted).reshape(weighted, (-1,)), None)
    return rules._replace(
        least_hessian=min(loss.least_hessian, typical / 16),
        largest_step=np.inf if loss.link in ("identity", "sorted") else _LARGEST_STEP,
    )


class Boosted(NamedTuple):
    """A round whose steps are final."""

    grown: Round
    weights: Array  # (nodes,) of the leaves; empty if the rows have no weights
    losses: tuple[Array, ...] = ()  # the totals for early stopping, if only workers can find them


class Booster:
    """Grows one round after another on the same binned rows."""

    def __init__(
        self, engine: Engine, bins: Bins, rows: ScoredRows, loss: Loss, rules: LeafRules
    ) -> None:
        self.bins, self.rows, self.loss, self.rules = bins, rows, loss, rules
        self.n_trees = rows.raw.shape[0]
        self.grower = self._make_grower(engine)
        self._is_monotonic = bool(rules.directions.any())
        self._integer_weights = None if rows.weights is None else as_integer_weights(rows.weights)

    def _make_grower(self, engine: Engine) -> LeafGrower:
        table, rules, self._features = _without_rare_features(self.bins.table, self.rules)
        return engine.boosting.leaf_grower(engine, table, rules, self.n_trees)

    def boost(self, round_number: int) -> Boosted:
        """Grow the round's trees, and add their steps to the rows' raw scores."""
        targets, weights, raw = self.rows
        hessians, descents = self.loss.derivatives(raw, targets)
        if weights is not None:
            hessians *= weights
            descents *= weights
        grown, leaves = self.grower.grow(hessians, descents, round_number * self.n_trees)
        del hessians, descents
        if self._features is not None:
            grown.nodes[:, FEATURE] = self._features[grown.nodes[:, FEATURE]]
        leaf_weights = self._leaf_weights(grown, leaves)
        steps = self.loss.leaf_steps(self.rows, leaves, grown.steps)
        if self._is_monotonic and steps is not grown.steps:
            steps = self._monotone(Boosted(grown._replace(steps=steps), leaf_weights))
        steps = self.loss.safe_steps(self.rows, leaves, steps)
        raw += gather(steps, leaves)
        return Boosted(grown._replace(steps=steps), leaf_weights)

    def routes(self, rounds: Sequence[Round]) -> Routes:
        """Return what sends other rows to the rounds' leaves, without waiting for the device."""
        place = place_of(rounds[0].nodes)
        xp = place.xp
        nodes = xp.concat([grown.nodes for grown in rounds])
        firsts = segment_bounds(np.array([grown.nodes.shape[0] for grown in rounds])).tolist()
        starts, keys = [], []
        for grown, first, stop in zip(rounds, firsts, firsts[1:], strict=False):
            starts.append(
                xp.arange(
                    first, stop, (stop - first) // self.n_trees, dtype=xp.int64, device=place.device
                )
            )
            keys.append(
                xp.where(grown.categories < 0, -1, grown.categories + (first << CATEGORY_BITS))
            )
        left = nodes[:, LEFT_CHILD]
        return Routes(
            starts=xp.concat([*starts, place.full(1, nodes.shape[0], xp.int64)]),
            feature=xp.astype(nodes[:, FEATURE], xp.int32),
            threshold=self._thresholds(nodes),
            children_left=xp.astype(xp.where(left > 0, left, LEAF), xp.int32),
            missing_left=nodes[:, MISSING_LEFT] > 0,
            categories=xp.sort(xp.concat(keys)),
            depth=max(grown.depth for grown in rounds),
        )

    def as_trees(self, rounds: Sequence[Boosted]) -> Trees:
        """Return the trees of some rounds as a fitted model holds them, at the engine's place."""
        trees, _ = self._breadth_first(rounds)
        if not np.isfinite(trees.value).all():
            raise ValueError(
                "Boosting diverged: each round overshot further, until its steps overflowed. Lower "
                f"learning_rate from {self.rules.learning_rate}, to 1 or less."
            )
        return map_arrays(place_of(self.rows.raw).asarray, finish_nodes(trees))

    def _thresholds(self, nodes: Array) -> Array:
        return self.bins.thresholds(nodes[:, FEATURE], nodes[:, LAST_LEFT], nodes[:, FIRST_RIGHT])

    def _leaf_weights(self, grown: Round, leaves: Array) -> Array:
        if self._integer_weights is None:
            return grown.steps[:0]
        xp = namespace(leaves)
        integers, unit = self._integer_weights
        of_rows = xp.tile(integers, (self.n_trees,))
        sums = scatter_add(xp.reshape(leaves, (-1,)), of_rows, grown.steps.shape[0])
        return xp.astype(sums, grown.steps.dtype) * unit

    def _monotone(self, boosted: Boosted) -> Array:
        """Clip steps that were found after the trees were grown, so that they stay monotone."""
        trees, order = self._breadth_first([boosted])
        steps = np.zeros(boosted.grown.steps.shape[0])
        steps[order] = monotone_steps(trees, self.rules.directions)
        return place_of(boosted.weights).asarray(steps, boosted.weights.dtype)

    def _breadth_first(self, rounds: Sequence[Boosted]) -> tuple[Trees, np.ndarray]:
        """Return the trees on the host as `finish_nodes` takes them, and each node's record."""
        grown, weights, _ = zip(*rounds, strict=True)
        all_nodes, steps, changes, categories, *_ = zip(*grown, strict=True)
        xp = namespace(self.rows.raw)
        sizes = np.array([nodes.shape[0] for nodes in all_nodes])
        on_device = xp.concat(all_nodes)
        records, thresholds = to_numpy(on_device), to_numpy(self._thresholds(on_device))

        tree = segment_ids(np.repeat(sizes // self.n_trees, self.n_trees))
        (made,) = np.nonzero(records[:, COUNTED])
        order = made[np.lexsort((records[made, START], records[made, DEPTH], tree[made]))]
        nodes, tree = records[order], tree[order]
        starts = np.searchsorted(tree, np.arange(tree[-1] + 2))
        is_split = nodes[:, LEFT_CHILD] > 0
        n_rows = node_sizes(nodes, self.rows.raw.shape[1])
        is_weighted = self.rows.weights is not None
        trees = Trees(
            feature=np.where(is_split, nodes[:, FEATURE], NO_FEATURE).astype(np.int32),
            threshold=np.where(is_split, thresholds[order], NO_FEATURE),
            children_left=left_children(is_split, tree, starts),
            missing_go_to_left=is_split & (nodes[:, MISSING_LEFT] > 0),
            value=_joined(steps)[order, None, None],
            impurity=_joined(changes)[order],
            n_node_samples=n_rows.astype(np.int32),
            weighted_n_node_samples=_joined(weights)[order] if is_weighted else n_rows,
            bonferroni_adjustments=np.zeros(0),
            variances=np.zeros(0),
            n_features=self.bins.table.n_features,
            category_keys=_final_keys(categories, sizes, order, is_split),
            starts=starts,
            depths=tuple(nodes[starts[1:] - 1, DEPTH].tolist()),
        )
        return trees, order


def _without_rare_features(
    table: Binned, rules: LeafRules
) -> tuple[Binned, LeafRules, np.ndarray | None]:
    """Drop a sparse table's features that store too few rows for a leaf, as most words do.

    Return the positions of the others too, or None. Features that are drawn must all stay.
    """
    if not table.is_sparse or rules.max_features < table.n_features:
        return table, rules, None
    n_stored = np.diff(table.stored.starts)
    kept = np.flatnonzero(n_stored >= min(rules.min_samples_leaf, n_stored.max()))
    stored = table.stored.of_features(kept)
    table = table._replace(
        n_bins=table.n_bins[kept], is_nominal=table.is_nominal[kept], stored=stored
    )
    rules = rules._replace(directions=rules.directions[kept], groups=rules.groups[:, kept])
    return table, rules._replace(max_features=len(kept)), kept


def add_steps(engine: Engine, routes: Routes, steps: Array, X: Array, raw: Array) -> None:
    """Add the steps of the leaves that the rows of `X` reach to their (outputs, rows) scores."""
    trees = engine.trees
    prepared = trees.prepare_routes(routes)
    row_bytes = 16 * bytes_of_codes(X) // X.shape[0]
    row_bytes += trees.bytes_to_sum_leaves(routes.starts.shape[0] - 1)
    for span in spans(X.shape[0], engine.memory_limit // row_bytes):
        rows = X.take(span) if isinstance(X, SparseTable) else X[span, :]
        raw[:, span] += trees.sum_leaves(engine, prepared, steps[:, None], raw.shape[0], rows).T


def _joined(arrays: Sequence[Array]) -> np.ndarray:
    return to_numpy(namespace(arrays[0]).concat(arrays))


def _final_keys(
    by_round: Sequence[Array], sizes: np.ndarray, order: np.ndarray, is_split: np.ndarray
) -> np.ndarray:
    """Return the sorted category keys of the splits that were made, under the nodes' new numbers.

    `sizes` counts each round's records, and `order` holds the record of each new number.
    """
    keys = _joined(by_round)
    first_records = np.repeat(segment_bounds(sizes)[:-1], [each.shape[0] for each in by_round])
    keys = (keys + (first_records << CATEGORY_BITS))[keys >= 0]
    keys = renumber_category_keys(keys, put(order, np.arange(len(order)), sizes.sum()))
    return np.sort(keys[is_split[keys >> CATEGORY_BITS]])
