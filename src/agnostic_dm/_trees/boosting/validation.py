"""Boosting the folds of a cross-validation in step, until their held-out loss stops falling."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..._arrays import Array, copy_of, namespace
from ..._engines import Engine
from ..._engines.contract.boosting import LeafRules
from ..._model.averages import mean
from ..._model.losses import Loss, ScoredRows
from ..._runtime.progress import advance
from ..._runtime.threads import checkpoint, spans, thread_map
from ..binning.bins import Bins
from ..fitted.nodes import Trees
from .rounds import Boosted, Booster, add_steps, with_safeguards

# The folds are scored after every so many rounds, which share the cost of routing their rows.
ROUNDS_IN_A_STEP = 10
# A run ends when it has not improved for so many steps, and for this share of all its steps.
_LEAST_PATIENCE = 3
_SHARE_OF_PATIENCE = 0.2
_STEPS_BEFORE_GIVING_UP = 10
# A gain counts if it is over this share of the starting loss, and over so many average rows' loss.
_TOLERANCE = 1e-5
_ROWS_OF_A_GAIN = 2
# Threads take a fold each where a fold's table has a size in this range. On a smaller one they
# would only queue for Python, and on a larger one they gain more from sharing each tree.
_VALUES_FOR_A_THREAD_EACH = range(2**16, 2**21)


class Fold(NamedTuple):
    """One fold's rows, at the engine's place. No round has added to their raw scores."""

    bins: Bins
    training: ScoredRows
    held_out: ScoredRows
    X_held_out: Array

    @property
    def held_out_weight(self) -> float:
        _, weights, raw = self.held_out
        return raw.shape[1] * (1.0 if weights is None else mean(weights, None))


class Run(NamedTuple):
    """The outcome of boosting every fold under one set of rules."""

    rounds: tuple[int, ...]  # at which the folds were scored, from 0
    losses: tuple[float, ...]  # the mean held-out loss at each of those
    trees: Callable[[int], list[Trees]]  # gives each fold's first so many rounds


def boost_folds(
    engine: Engine, folds: list[Fold], loss: Loss, rules: LeafRules, most: int, to_beat: float
) -> Run:
    """Boost all the folds for at most `most` rounds, and move the progress bar by each.

    The run also ends once it has no prospect of reaching the loss `to_beat`.
    """
    table = folds[0].bins.table
    n_rows, n_features = table.codes.shape[0], table.n_features
    n_workers = (
        min(engine.n_threads, len(folds)) if n_rows * n_features in _VALUES_FOR_A_THREAD_EACH else 1
    )
    worker = replace(
        engine,
        n_threads=engine.n_threads // n_workers,
        memory_limit=engine.memory_limit // len(folds),
    )
    boosters = [
        _FoldBooster(worker, fold, loss, rules._replace(seed=rules.seed + number))
        for number, fold in enumerate(folds)
    ]
    weights = [fold.held_out_weight for fold in folds]
    n_held_out = sum(fold.X_held_out.shape[0] for fold in folds)

    def held_out_loss() -> float:
        terms = (
            each.held_out_loss() * weight for each, weight in zip(boosters, weights, strict=True)
        )
        return sum(terms) / sum(weights)

    def trees(n_rounds: int) -> list[Trees]:
        return [each.booster.as_trees(each.rounds[:n_rounds]) for each in boosters]

    rounds, losses = [0], [held_out_loss()]
    last_gain, least = 0, losses[0]
    for n_steps, step in enumerate(spans(most, ROUNDS_IN_A_STEP), 1):
        thread_map(partial(_FoldBooster.boost, rounds=step), boosters, n_workers)
        rounds.append(step.stop)
        losses.append(held_out_loss())
        advance(step.stop - step.start)
        tolerance = max(_TOLERANCE * abs(losses[0]), _ROWS_OF_A_GAIN * abs(least) / n_held_out)
        if losses[-1] < least - tolerance:
            last_gain, least = n_steps, losses[-1]
        patience = max(_LEAST_PATIENCE, round(_SHARE_OF_PATIENCE * last_gain))
        if n_steps - last_gain >= patience:
            break
        # Gains only slow down. So the recent pace, kept up for twice the run so far, is generous.
        pace = (losses[max(0, n_steps - patience)] - least) / patience
        if least - 2 * n_steps * pace > to_beat and n_steps >= _STEPS_BEFORE_GIVING_UP:
            break
    return Run(tuple(rounds), tuple(losses), trees)


class _FoldBooster:
    def __init__(self, engine: Engine, fold: Fold, loss: Loss, rules: LeafRules) -> None:
        self.engine, self.fold, self.loss = engine, fold, loss
        training, self.held_out = (rows._replace(raw=copy_of(rows.raw)) for rows in fold[1:3])
        loss = loss.starting_at(training)
        rules = with_safeguards(rules, loss, training)
        self.booster = Booster(engine, fold.bins, training, loss, rules)
        self.rounds: list[Boosted] = []
        self.at_first = self.loss.checked_values(self.held_out.raw, self.held_out.targets)
        self.least = self.loss.least_values(self.held_out.targets)

    def boost(self, rounds: slice) -> None:
        """Grow some rounds, and add their steps to the raw scores of the held-out rows."""
        for number in range(rounds.start, rounds.stop):
            checkpoint()
            self.rounds.append(self.booster.boost(number))
        grown = [boosted.grown for boosted in self.rounds[rounds]]
        steps = self.engine.place.xp.concat([each.steps for each in grown])
        routes = self.booster.routes(grown)
        add_steps(self.engine, routes, steps, self.fold.X_held_out, self.held_out.raw)

    def held_out_loss(self) -> float:
        """Return the mean loss, counted from that of a perfect prediction.

        A held-out row can leave the domain of a caller's loss. It then counts with its starting
        loss.
        """
        targets, weights, raw = self.held_out
        values = self.loss.values(raw, targets)
        values = namespace(raw).where(namespace(raw).isfinite(values), values, self.at_first)
        return mean(values - self.least, weights)
