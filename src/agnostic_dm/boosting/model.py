"""A fitted boosted model, and what it remembers of its fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..tree.fitted.model import FittedTrees


class History(NamedTuple):
    """Scores before the first round and after each that was tried. Higher is better.

    There are none without early stopping.
    """

    scoring: str
    training: tuple[float, ...] = ()
    validation: tuple[float, ...] = ()

    @property
    def watched(self) -> tuple[float, ...]:
        return self.validation or self.training

    @property
    def train_score(self) -> np.ndarray:
        return np.array(self.training)

    @property
    def validation_score(self) -> np.ndarray:
        return np.array(self.validation)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedBoosting(FittedTrees):
    """A leaf's value is its shrunken step, and any other node's the weighted mean of its leaves'.

    A node's impurity is what the splits below it gain, for each unit of its weight.
    """

    stops_early: bool
    history: History

    @property
    def n_rounds(self) -> int:
        """A model needs trees. Where early stopping kept none, it has one round of bare roots."""
        n_rounds = self.trees.n_trees // self.combination.cycle
        return 0 if self.stops_early and n_rounds == 1 and not self.trees.max_depth else n_rounds
