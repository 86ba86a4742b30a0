"""Scoring a model after each round."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from .._arrays import Array
from .._arrays.hashing import one_from_each_stretch
from .._data.dataset import Dataset
from .._model.rows import QUIET
from ..tree.fitted.nodes import Trees, lone_roots
from ..tree.fitted.predicting import leaf_totals
from .model import FittedBoosting, History
from .rounds import Booster, Rows
from .tables import subset

# A score, from (rows, outputs) raw scores, `y` and the weights.
Scorer = Callable[[FittedBoosting, Array, Array, Array | None], float]
_MOST_TRAINING_ROWS_FOR_A_SCORER = 10_000


class HeldOut(NamedTuple):
    data: Dataset  # where the caller's arrays are
    rows: Rows


class Monitor:
    """Without a `scorer`, a score is minus the mean loss."""

    def __init__(
        self,
        model: FittedBoosting,
        booster: Booster,
        training: tuple[Dataset, Array],  # with the positions of the rows that are fitted
        held_out: HeldOut | None,
        scorer: Scorer | None,
    ) -> None:
        self.model = replace(model, trees=lone_roots(model.place, model.combination.cycle))
        self.booster = booster
        self.held_out = held_out
        self.scorer = scorer
        self.history = model.history
        if scorer:
            data, fitted = training
            count = min(fitted.shape[0], _MOST_TRAINING_ROWS_FOR_A_SCORER)
            self.sampled = one_from_each_stretch(model.place, fitted.shape[0], count)
            self.sample = subset(data, fitted[self.sampled])
        if not self.history.training:
            self._score()

    def add_round(self, trees: Trees) -> History:
        engine = self.booster.engine
        trees = engine.leave(trees)
        if self.held_out:
            steps = leaf_totals(trees, trees.n_trees, self.held_out.data.X, QUIET)
            self.held_out.rows.raw[...] += engine.enter(steps).T
        self._score()
        return self.history

    def _score(self) -> None:
        loss, rows, leave = self.booster.loss, self.booster.rows, self.booster.engine.leave
        if self.scorer is None:
            scores = [-rows.mean_loss(loss)]
            scores += [-self.held_out.rows.mean_loss(loss)] if self.held_out else []
        else:
            raw = self.model.place.xp.take(leave(rows.raw), self.sampled, axis=1)
            scores = [self.scorer(self.model, raw.T, self.sample.y, self.sample.weights)]
            if self.held_out:
                data, raw = self.held_out.data, leave(self.held_out.rows.raw)
                scores.append(self.scorer(self.model, raw.T, data.y, data.weights))
        if math.isnan(scores[-1]):
            raise ValueError(
                "The score for early stopping is NaN. Hold out more rows, or change scoring."
            )
        scoring, training, validation = self.history
        self.history = History(scoring, (*training, scores[0]), (*validation, *scores[1:]))
