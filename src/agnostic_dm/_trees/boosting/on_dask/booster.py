"""The client's side of a round: it adds up what the shards count, and chooses the splits."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...._arrays import map_arrays
from ...._arrays.elementwise import as_integer_weights
from ...._data.dask_tasks import Delayed, merge_in_a_tree
from ...._engines import Engine
from ...._engines.contract import boosting as contract
from ...._engines.portable.boosting.remote_grower import RemoteGrower
from ...._model.averages import FixedPoint
from ...binning.features import Binning, as_bins
from ..early_stopping import Part, with_unit_weights
from ..fitting import Prepared
from ..rounds import Boosted, Booster
from .actors import Actors, WorkerLostError
from .shards import Shard, Steps, Targets, merged_ranges

_MOST_LOSSES_IN_A_ROUND = 3
Result = TypeVar("Result")


class Source(NamedTuple):
    """One block of rows."""

    binned: Delayed  # gives its `Piece` and its `Ranges`
    fitted: slice  # its rows among all the fitted ones
    held_out: slice


class BoosterOnDask(Booster):
    """Its `rows` stay as they were before the first round, so that shards can be made anew."""

    grower: RemoteGrower

    def __init__(self, fit: Prepared, binning: Binning, sources: list[Source]) -> None:
        self.fit, self.sources = fit, sources
        self.finished: list[Steps] = []
        self.actors: Actors | None = None
        try:
            of_shards = self._despite_losses(lambda actors: actors.ask("ranges"))
            ranges = merged_ranges(*of_shards)
            assert ranges is not None
            low, high, least_codes = ranges
            bins = as_bins(binning, least_codes[None, :], low, high)
            super().__init__(fit.engine, bins, fit.training.rows, fit.loss, fit.rules)
        except BaseException:
            self.close()
            raise

    def _make_grower(self, engine: Engine) -> RemoteGrower:
        return RemoteGrower(engine, self.bins.table, self.rules, *self.rows.raw.shape)

    def boost(self, round_number: int) -> Boosted:
        return self._despite_losses(lambda actors: self._boost(actors, round_number))

    def close(self) -> None:
        if self.actors:
            self.actors.close()
        self.actors = None

    def _despite_losses(self, work: Callable[[Actors], Result]) -> Result:
        """Do the work. If a worker is lost, make all the shards anew, and do it again."""
        for _ in range(_MOST_LOSSES_IN_A_ROUND):
            try:
                return work(self.actors or self._start())
            except WorkerLostError as error:
                self.close()
                cause = error.__cause__
        raise RuntimeError(
            f"Workers were lost {_MOST_LOSSES_IN_A_ROUND} times in one round, as they are if their "
            "rows' bins exceed their memory. Add workers, or give them more memory."
        ) from cause

    def _start(self) -> Actors:
        """Bin the blocks, send the workers their targets, and repeat the finished rounds' steps."""
        fit, sources = self.fit, self.sources
        sizes = [1 + source.fitted.stop - source.fitted.start for source in sources]
        self.actors = actors = Actors(Shard, self._arguments_of_shard, sizes)
        fitted, held_out = _targets_of(fit.training), _targets_of(fit.held_out or fit.training)
        targets = [(_cut(fitted, each.fitted), _cut(held_out, each.held_out)) for each in sources]
        loss = replace(fit.loss, primitives=None)  # type: ignore[arg-type]
        shared = (
            loss,
            fit.training.rows.raw.shape[1],
            fit.stopping.is_on,
            fit.engine.name == "portable",
        )
        actors.ask_each("start", [(*shared, *targets[share]) for share in actors.shares])
        for steps in self.finished:
            actors.ask("step", steps)
        return actors

    def _arguments_of_shard(self, share: slice) -> list[Delayed]:
        """Return the tasks that give one worker its merged `Ranges` and its blocks' pieces.

        A block's ranges can be as large as its codes, so they are merged as soon as they are made.
        """
        binned = [source.binned for source in self.sources[share]]
        ranges = merge_in_a_tree(merged_ranges, [pair[1] for pair in binned])
        return [ranges, *(pair[0] for pair in binned)]

    def _boost(self, actors: Actors, round_number: int) -> Boosted:
        def total(name: str, *arguments: Any) -> Any:
            return reduce(np.add, actors.ask(name, *arguments))

        n_rows = self.rows.raw.shape[1]
        hessian, descent = np.max(actors.ask("differentiate"), axis=0)[:, None]
        coarse = contract.row_unit(hessian, n_rows)
        largest_sum = contract.largest(total("coarse_sums", coarse))
        units = contract.units_of(coarse, largest_sum, descent, n_rows)
        grown, paths, records = self.grower.grow_from(
            total("convert", units),
            units,
            round_number * self.n_trees,
            lambda paths: total("count", paths),
        )
        routes = self.routes([grown]) if self.fit.held_out else None
        steps = Steps(paths, records, grown.steps, routes)
        weights = total("step", steps)
        weights = weights * self._integer_weights[1] if self._integer_weights else grown.steps[:0]
        losses = self._total_losses(actors) if self.fit.stopping.is_on else ()
        self.finished.append(steps)
        return Boosted(grown, weights, losses)

    def _total_losses(self, actors: Actors) -> tuple[np.ndarray, ...]:
        parts = filter(None, (self.fit.training, self.fit.held_out))
        sizes = np.max(actors.ask("largest_losses"), axis=0)[:, None]
        scales = [
            FixedPoint.of(size, len(p.positions)) for size, p in zip(sizes, parts, strict=False)
        ]
        sums = np.sum(actors.ask("sum_losses", *scales), axis=0)[:, None]
        return tuple(map(FixedPoint.as_float, scales, sums))


def _targets_of(part: Part) -> Targets:
    if part.rows.weights is None:
        return Targets(part.rows)
    integers, _ = as_integer_weights(part.rows.weights)
    return Targets(part.rows, with_unit_weights(part.rows).weights, integers)


def _cut(targets: Targets, rows: slice) -> Targets:
    return map_arrays(itemgetter((..., rows)), targets)
