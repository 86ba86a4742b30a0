"""Predictions round by round."""

from collections.abc import Iterator

from .._arrays import Array
from .._model.rows import Run
from ..tree.fitted.nodes import take_trees
from ..tree.fitted.predicting import leaf_totals
from .model import FittedBoosting


def round_steps(model: FittedBoosting, rows: Array, run: Run) -> Iterator[Array]:
    """(rows, outputs) for each round: what it adds to the raw scores."""
    cycle = model.combination.cycle
    for first in range(0, model.trees.n_trees, cycle):
        yield leaf_totals(take_trees(model.trees, first, first + cycle), cycle, rows, run)


def staged_totals(model: FittedBoosting, rows: Array, run: Run) -> Iterator[Array]:
    """The sums of the leaves so far. The last has the bits that a prediction starts from."""
    totals = None
    for steps in round_steps(model, rows, run):
        totals = steps if totals is None else totals + steps
        yield totals
