"""A worker's rows during a fit: their codes, raw scores and derivatives.

The client calls each method of `Shard` on all the workers, and adds up the results.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array, Place, copy_of, map_arrays, scatter_add, to_numpy
from ...._engines import choose_engine
from ...._engines.contract.boosting import Paths, Units
from ...._engines.contract.tree_state import Routes
from ...._model.averages import FixedPoint
from ...._model.losses import Loss, ScoredRows
from ..early_stopping import weighted_losses
from ..rounds import add_steps

_SPARE_BINS = 4  # With them, the features' histograms do not collide in the cache.


class Piece(NamedTuple):
    """What is kept of one block of `X`."""

    codes: Array  # (fitted rows, features)
    held_out: Array  # (held-out rows, features)
    low: Array  # (features, bins), as from `assign_bins`
    high: Array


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
    amounts: Array = None  # (trees, rows, 2)
    derivatives: Any = None  # until they are amounts
    last_losses: Array = None


class Shard:
    def __init__(self, place: Place, *pieces: Piece) -> None:
        self.place, self.pieces = place, pieces
        self.fitted: list[_Block] = []
        self.held_out: list[_Block] = []

    def ranges(self) -> list[tuple[np.ndarray, ...]]:
        """Return each bin's least and greatest value, and each feature's least code."""
        xp, pieces = self.place.xp, [piece for piece in self.pieces if piece.codes.shape[0]]
        ranges = [(piece.low, piece.high, xp.min(piece.codes, axis=0)) for piece in pieces]
        return merged_ranges(map_arrays(to_numpy, ranges))

    def start(
        self, loss: Loss, is_scored: bool, is_small: bool, *targets: tuple[Targets, Targets]
    ) -> None:
        """Take each piece's targets, for its fitted and its held-out rows."""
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
            block.amounts = self.place.zeros((*shape, 2), xp.int64)
        self._back_to_roots()

    def _back_to_roots(self) -> None:
        for block in self.fitted:
            block.nodes[...] = self.place.arange(block.nodes.shape[0])[:, None]

    def differentiate(self) -> np.ndarray:
        """Begin a round. Return the largest hessian, and the largest size of a descent."""
        xp, found = self.place.xp, [np.zeros(2)]
        for block in self.fitted:
            targets, weights, raw = block.targets.rows
            with np.errstate(over="ignore", invalid="ignore"):
                hessians, descents = self.loss.derivatives(raw, targets)
                if weights is not None:
                    hessians, descents = hessians * weights, descents * weights
            block.derivatives = hessians, descents
            sizes = xp.max(hessians), xp.maximum(xp.max(descents), -xp.min(descents))
            found.append(to_numpy(xp.stack(sizes)))
        return np.max(found, axis=0)

    def coarse_sums(self, coarse: np.ndarray) -> Any:
        unit = self.place.asarray(coarse)
        with np.errstate(invalid="ignore"):
            return sum(
                self.engine.boosting.coarse_sums(b.derivatives[0], unit) for b in self.fitted
            )

    def convert(self, units: Units, n_rows: int) -> Any:
        """Turn the derivatives into amounts, and return their (2, trees) totals."""
        units, totals = map_arrays(self.place.asarray, units), 0
        write = self.engine.boosting.write_amounts
        for block in self.fitted:
            (hessians, descents), block.derivatives = block.derivatives, None
            with np.errstate(invalid="ignore"):
                totals = totals + write(hessians, descents, units, n_rows, block.amounts)
        return totals

    def count(self, paths: Paths) -> Array:
        """Move the rows down the paths, and return the (slots, features, bins, 2) histograms."""
        place, xp = self.place, self.place.xp
        n_features, width = self.pieces[0].codes.shape[1], paths.goes_right.shape[1] + _SPARE_BINS
        out = place.zeros((int(paths.slot.max()) + 1, n_features, width, 2), xp.int64)
        paths = map_arrays(place.asarray, paths)
        for block in self.fitted:
            for nodes, amounts in zip(block.nodes, block.amounts, strict=True):
                self.engine.boosting.follow_paths(self.engine, block.X, paths, nodes, amounts, out)
        return out

    def step(self, finished: Steps) -> Any:
        """Add a round's steps to the raw scores. Return the leaves' integer weights, or 0."""
        self.count(finished.paths)
        _, records, steps, routes = map_arrays(self.place.asarray, finished)
        xp, of_nodes, weights = self.place.xp, steps[records], 0
        for block in self.fitted:
            (_, _, raw), _, integers = block.targets
            raw += of_nodes[block.nodes]
            for nodes in xp.unstack(block.nodes) if integers is not None else ():
                weights = weights + scatter_add(records[nodes], integers, steps.shape[0])
        self._back_to_roots()
        for block in self.held_out:
            add_steps(self.engine, routes, steps, block.X, block.targets.rows.raw)
        return weights

    def largest_losses(self) -> list[float]:
        """Find the rows' losses. Return the largest size among the fitted, and the held-out."""
        xp, parts = self.place.xp, (self.fitted, self.held_out)
        for block in self.fitted + self.held_out:
            assert block.losses
            with np.errstate(over="ignore", invalid="ignore"):
                block.last_losses = block.losses()
        sizes = ([float(xp.max(xp.abs(block.last_losses))) for block in part] for part in parts)
        return [max(of_part, default=0.0) for of_part in sizes]

    def sum_losses(self, *scales: FixedPoint) -> list[int]:
        """Return the sum of those losses for each part that has a scale."""
        scales = map_arrays(self.place.asarray, scales)
        return [
            sum(int(scale.sum(block.last_losses)[0]) for block in part)
            for part, scale in zip((self.fitted, self.held_out), scales, strict=False)
        ]


def merged_ranges(parts: list[Any]) -> list[tuple[np.ndarray, ...]]:
    """Merge results of `Shard.ranges` into a list of one, or of none if there are none."""
    if not parts:
        return []
    lows, highs, least_codes = zip(*parts, strict=True)
    return [(np.min(lows, axis=0), np.max(highs, axis=0), np.min(least_codes, axis=0))]
