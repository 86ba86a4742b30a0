"""Fitting one tree, and the steps that a forest's fit shares with it."""

from typing import NamedTuple

from ..._arrays import Array, namespace, place_of, require_memory
from ..._data.arrays import require_finite
from ..._data.class_weights import weigh_classes
from ..._data.dataset import Dataset
from ..._engines import Engine, choose_engine
from ..._engines.contract.tree_state import Targets
from ..binning.bins import Bins
from ..binning.features import bin_features
from ..fitted.model import Combination, FittedTrees
from ..fitted.nodes import Trees, with_dense_values
from ..fitted.targets import is_weighted, require_no_overflow, sample_of_all_rows, tree_targets
from .criteria import Poisson, with_log_terms
from .footprint import (
    bytes_of_codes,
    require_memory_for_sample,
    require_memory_for_trees,
    scratch_bytes,
)
from .grower import grow, root_frontier
from .growth import Growth
from .parameters import TreeParameters, read_growth, read_max_bins, read_seed
from .reduced import ReducedData

# Up to this many values, summed over the trees, array code is done before kernels could load.
_SMALL_FIT = 500_000
_MOST_ROWS = 2**30  # so that a tree's node numbers fit int32


def fit_tree(data: Dataset, parameters: TreeParameters) -> FittedTrees:
    """Check the parameters, bin the features, and grow one tree on all the rows."""
    training = Training.of(data, parameters)
    n_rows = data.X.shape[0]
    seed = read_seed(parameters.random_state)
    engine = fitting_engine(data.X, training.data.weights, 1, None)
    require_memory_to_grow(engine, training, 1, n_rows)
    targets, weights = engine.enter((training.reduced.targets, training.reduced.weights))
    root = root_frontier(engine, [sample_of_all_rows(engine.place, n_rows, weights, seed)])
    bins = training.bins(engine)
    require_memory_for_sample(bins.table, targets, root.rows, training.growth, 1)
    grown = grow(engine, bins, targets, root, training.growth)
    trees = with_dense_values(training.reduced.restore(grown))
    return training.fitted(engine.leave(trees), seed, engine.at_work)


class Training(NamedTuple):
    """The checked arguments and parameters of a fit."""

    data: Dataset  # whose weights include the class weights
    targets: Targets
    reduced: ReducedData  # the targets and weights on which trees are grown
    growth: Growth
    max_bins: int | None

    @classmethod
    def of(
        cls,
        data: Dataset,
        parameters: TreeParameters,
        *,
        in_forest: bool = False,
        bootstrap: bool = False,
    ) -> "Training":
        """Check the parameters against the data, and apply the class weights.

        With `bootstrap`, the weights are the chances of the draws, so rows of weight 0 still count.
        """
        # As in scikit-learn, "balanced" goes by rows in a single tree, and by weight in a forest.
        weighted = weigh_classes(data, parameters.class_weight, by_weight=in_forest)
        targets = tree_targets(data)
        if bootstrap:
            reduced = ReducedData(targets, weighted.weights)
        else:
            reduced = ReducedData.of(data, targets, parameters.class_weight, by_weight=in_forest)
        if not targets.n_classes:
            require_no_overflow("y", targets.numbers, reduced.counted)
        n_rows = data.X.shape[0]
        if reduced.counted is not None:
            n_rows = int(namespace(reduced.counted).count_nonzero(reduced.counted))
        growth = read_growth(parameters, targets, n_rows, data.schema)
        if isinstance(growth.criterion, Poisson):
            reduced = reduced._replace(targets=with_log_terms(targets, reduced.counted))
        return cls(weighted, targets, reduced, growth, read_max_bins(parameters.max_bins, n_rows))

    def bins(self, engine: Engine) -> Bins:
        """Bin the features."""
        n_categories = self.data.schema.n_nominal_categories
        X, counted = engine.enter((self.data.X, self.reduced.counted))
        bins = bin_features(engine, X, self.max_bins, n_categories, counted)
        return bins.with_lower_ends() if self.growth.is_random else bins

    def fitted(self, trees: Trees, seed: int, engine: str) -> FittedTrees:
        """Return the model that averages `trees`."""
        X, schema, y, classes, weights = self.data
        return FittedTrees(
            schema=schema,
            engine=engine,
            classes=classes,
            trees=trees,
            combination=Combination(trees.n_trees),
            seed=seed,
            n_rows=X.shape[0],
            max_features=self.growth.max_features,
            float32_will_do=classes is not None or y.dtype == namespace(y).float32,
            weighted=is_weighted(weights),
        )


def fitting_engine(X: Array, weights: Array | None, n_trees: int, n_jobs: int | None) -> Engine:
    """Check the limits on the rows and weights, then choose the engine."""
    check_row_count(X.shape[0], "Pass a sample")
    require_finite("X", X, allow_nan=True)
    if weights is not None:
        require_no_overflow("sample_weight", weights)
    small = X.shape[0] * X.shape[1] * n_trees <= _SMALL_FIT
    return choose_engine("trees", place_of(X), small=small, n_jobs=n_jobs)


def check_row_count(n_rows: int, way_out: str) -> None:
    if n_rows > _MOST_ROWS:
        raise ValueError(f"X has {n_rows:,} rows; trees take {_MOST_ROWS:,} at most. {way_out}.")


def require_memory_to_grow(engine: Engine, training: Training, n_trees: int, n_draws: int) -> None:
    """Raise MemoryError unless the codes, one tree's scratch space and the roots can fit."""
    n_rows, n_features = training.data.X.shape
    targets = training.targets
    scratch = scratch_bytes(min(n_draws, n_rows), 1 + targets.numbers.shape[0])
    what = f"growing on {n_rows:,} x {n_features:,} values"
    way_out = "Pass fewer rows, columns or targets"
    require_memory(engine.place, bytes_of_codes(training.data.X) + scratch, what, way_out)
    require_memory_for_trees(engine.place, n_trees, 1, targets)
