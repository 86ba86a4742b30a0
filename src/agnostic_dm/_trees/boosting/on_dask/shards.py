"""A worker's rows during a fit: their codes, raw scores and derivatives.

The client calls each method of `Shard` on all the workers, and adds up the results.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array, Place, copy_of, map_arrays, scatter_add, to_numpy
from ...._engines import choose_engine
from ...._engines.contract.boosting import Paths, Units, n_words
from ...._engines.contract.tree_state import Routes
from ...._engines.portable.boosting.remote_grower import RoutedRows, count_blocks
from ...._model.averages import FixedPoint
from ...._model.losses import Loss, ScoredRows
from ...._runtime.threads import thread_map
from ..early_stopping import weighted_losses
from ..rounds import add_steps


class Piece(NamedTuple):
    """What is kept of one block of `X`."""

    codes: Array  # (fitted rows, features)
    held_out: Array  # (held-out rows, features)


class Ranges(NamedTuple):
    """What the client needs to know of the values in some rows."""

    low: np.ndarray  # (features, bins) each bin's least value
    high: np.ndarray  # and its greatest
    least_codes: np.ndarray  # (features,)


class Targets(NamedTuple):
    """What the client sends for some fitted or held-out rows."""

    rows: ScoredRows
    unit_weights: Array | None = None  # for early stopping
    integer_weights: Array | None = None  # for the leaves' weights


class Steps(NamedTuple):
    """A finished round."""

    paths: Paths
    records: Array  # for each node of the paths, the record of its leaf in the round
    steps: Array  # (records,)
    routes: Routes | None  # for held-out rows


@dataclass
class _Block:
    X: Array  # codes, or the values of held-out rows
    targets: Targets
    losses: Callable[[], Array] | None
    nodes: Array = None  # (trees, rows) of the paths, for fitted rows
    amounts: Array = None  # (trees, rows, words)
    derivatives: Any = None  # until they are amounts
    last_losses: Array = None


class Shard:
    def __init__(self, place: Place, n_threads: int, ranges: Ranges | None, *pieces: Piece) -> None:
        self.place, self.n_threads, self._ranges, self.pieces = place, n_threads, ranges, pieces
        self.fitted: list[_Block] = []
        self.held_out: list[_Block] = []

    def ranges(self) -> Ranges | None:
        return self._ranges

    def start(
        self,
        loss: Loss,
        n_rows: int,
        is_scored: bool,
        is_small: bool,
        *targets: tuple[Targets, Targets],
    ) -> None:
        """Take each piece's targets, for its fitted and its held-out rows.

        `n_rows` counts the fitted rows of all the workers.
        """
        self.n_rows = n_rows
        self.engine = choose_engine("trees", self.place, small=is_small)
        self.loss = replace(loss, primitives=self.engine.boosting)
        for piece, of_piece in zip(self.pieces, targets, strict=True):
            for blocks, X, own in zip((self.fitted, self.held_out), piece, of_piece, strict=False):
                if X.shape[0]:
                    own = map_arrays(self.place.asarray, own)
                    own = own._replace(rows=own.rows._replace(raw=copy_of(own.rows.raw)))
                    scored = own.rows._replace(weights=own.unit_weights)
                    losses = weighted_losses(self.loss, scored) if is_scored else None
                    blocks.append(_Block(X, own, losses))
        xp = self.place.xp
        for block in self.fitted:
            shape = block.targets.rows.raw.shape
            block.nodes = self.place.zeros(shape, xp.int32)
            block.amounts = self.place.zeros((*shape, n_words(n_rows)), xp.int64)
        self._back_to_roots()

    def _back_to_roots(self) -> None:
        for block in self.fitted:
            block.nodes[...] = self.place.arange(block.nodes.shape[0])[:, None]

    def _map(self, work: Callable[[Any], Any], blocks: list[Any]) -> list[Any]:
        with np.errstate(over="ignore", invalid="ignore"):  # The client sees if a fit diverges.
            return thread_map(work, blocks, self.n_threads)

    def differentiate(self) -> np.ndarray:
        """Begin a round. Return the largest hessian, and the largest size of a descent."""
        xp = self.place.xp

        def of_block(block: _Block) -> np.ndarray:
            targets, weights, raw = block.targets.rows
            hessians, descents = self.loss.derivatives(raw, targets)
            if weights is not None:
                hessians, descents = hessians * weights, descents * weights
            block.derivatives = hessians, descents
            sizes = xp.max(hessians), xp.maximum(xp.max(descents), -xp.min(descents))
            return to_numpy(xp.stack(sizes))

        return np.max([np.zeros(2), *self._map(of_block, self.fitted)], axis=0)

    def coarse_sums(self, coarse: np.ndarray) -> Any:
        unit, add_up = self.place.asarray(coarse), self.engine.boosting.coarse_sums
        return sum(self._map(lambda block: add_up(block.derivatives[0], unit), self.fitted))

    def convert(self, units: Units) -> Any:
        """Turn the derivatives into amounts, and return their (words, trees) totals."""
        units, write = map_arrays(self.place.asarray, units), self.engine.boosting.write_amounts

        def of_block(block: _Block) -> Array:
            (hessians, descents), block.derivatives = block.derivatives, None
            return write(hessians, descents, units, self.n_rows, block.amounts)

        return sum(self._map(of_block, self.fitted))

    def count(self, paths: Paths) -> Array:
        """Move the rows down the paths, and return their histograms, or 0 if there are no rows."""
        blocks = [RoutedRows(block.X, block.nodes, block.amounts) for block in self.fitted]
        follow = partial(self.engine.boosting.follow_paths, self.engine)
        return count_blocks(follow, paths, blocks, self.n_threads) if blocks else 0

    def step(self, finished: Steps) -> Any:
        """Add a round's steps to the raw scores. Return the leaves' integer weights, or 0."""
        self.count(finished.paths)
        _, records, steps, routes = map_arrays(self.place.asarray, finished)
        xp, of_nodes = self.place.xp, steps[records]

        def of_fitted(block: _Block) -> Any:
            (_, _, raw), _, integers = block.targets
            raw += of_nodes[block.nodes]
            trees = xp.unstack(block.nodes) if integers is not None else ()
            return sum(scatter_add(records[nodes], integers, steps.shape[0]) for nodes in trees)

        def of_held_out(block: _Block) -> None:
            add_steps(self.engine, routes, steps, block.X, block.targets.rows.raw)

        weights = sum(self._map(of_fitted, self.fitted))
        self._map(of_held_out, self.held_out)
        self._back_to_roots()
        return weights

    def largest_losses(self) -> list[float]:
        """Find the rows' losses. Return the largest size among the fitted, and the held-out."""
        xp = self.place.xp

        def of_block(block: _Block) -> float:
            assert block.losses
            block.last_losses = block.losses()
            return float(xp.max(xp.abs(block.last_losses)))

        return [
            max(self._map(of_block, part), default=0.0) for part in (self.fitted, self.held_out)
        ]

    def sum_losses(self, *scales: FixedPoint) -> list[int]:
        """Return the sum of those losses for each part that has a scale."""
        scales = map_arrays(self.place.asarray, scales)
        return [
            sum(int(scale.sum(block.last_losses)[0]) for block in part)
            for part, scale in zip((self.fitted, self.held_out), scales, strict=False)
        ]


def merged_ranges(*parts: Ranges | None) -> Ranges | None:
    """Merge the ranges of several sets of rows. A set without rows has None."""
    if not any(parts):
        return None
    lows, highs, least_codes = zip(*filter(None, parts), strict=True)
    return Ranges(np.min(lows, axis=0), np.max(highs, axis=0), np.min(least_codes, axis=0))
