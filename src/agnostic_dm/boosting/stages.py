"""Predictions round by round."""

from collections.abc import Iterator

from .._arrays import Array
from .._model.rows import Run
from ..tree.fitted.nodes import Trees, take_trees
from ..tree.fitted.predicting import leaf_totals
from .model import FittedBoosting


def rounds_of(model: FittedBoosting) -> Iterator[Trees]:
    """The trees of each round."""
    cycle = model.combination.cycle
    for number in range(model.n_rounds):
        yield take_trees(model.trees, number * cycle, (number + 1) * cycle)


def staged_totals(model: FittedBoosting, rows: Array, run: Run) -> Iterator[Array]:
    """The sums of the leaves so far. The last has the bits that a prediction starts from."""
    totals = None
    for trees in rounds_of(model):
        steps = leaf_totals(trees, trees.n_trees, rows, run)
        totals = steps if totals is None else totals + steps
        yield totals
