"""Fitting one tree."""

from ..._data.dataset import Dataset
from ..fitted.model import FittedTrees
from ..fitted.targets import whole_sample
from .footprint import require_memory_for_trees
from .grower import grow, roots
from .grown import join_grown
from .parameters import TreeParameters, read_seed
from .training import Training, fitting_engine, require_memory_to_grow


def fit_tree(data: Dataset, given: TreeParameters) -> FittedTrees:
    training = Training.of(data, given)
    n_rows = data.X.shape[0]
    seed = read_seed(given.random_state)
    engine = fitting_engine(data.X, training.data.weights, 1, None, training.growth)
    require_memory_to_grow(engine, training, 1, n_rows)
    targets, weights = engine.enter((training.reduced.targets, training.reduced.weights))
    root = roots(engine, [whole_sample(engine.place, n_rows, weights, seed)])
    bins = training.bins(engine)
    require_memory_for_trees(bins.table, targets, root, training.growth, 1)
    grown = grow(engine, bins, targets, root, training.growth)
    trees = training.reduced.restore(join_grown([grown]))
    return training.fitted(engine.leave(trees), seed, engine.name)
