"""A fitted boosted model, and what it remembers of its fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..tree.fitted.model import FittedTrees


class History(NamedTuple):
    """Scores before the first round and after each; higher is better. Only with early stopping."""

    scoring: str
    training: tuple[float, ...] = ()
    validation: tuple[float, ...] = ()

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
        return self.trees.n_trees // self.combination.cycle
