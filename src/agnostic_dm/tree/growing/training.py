"""Training data, checked and ready for the grower."""

from typing import NamedTuple

from ..._arrays import Array, namespace, place_of
from ..._data.arrays import require_finite
from ..._data.dataset import Dataset
from ..._engines import Engine, choose_engine
from ..._engines.contract.trees.state import Targets
from ..fitted.model import Combination, FittedTrees
from ..fitted.nodes import Trees
from ..fitted.targets import require_moderate, tree_targets
from .binning import Bins, bin_features
from .class_weights import weigh_classes
from .growth import Growth
from .parameters import TreeParameters, read_growth, read_max_bins

# Up to this many values, summed over the trees, array code is done before kernels could load.
_SMALL_FIT = 500_000
_MOST_ROWS = 2**30  # so that a tree's node numbers fit int32


class Training(NamedTuple):
    """The checked arguments and parameters of a fit."""

    data: Dataset  # whose weights include the class weights
    targets: Targets
    growth: Growth
    max_bins: int | None

    @classmethod
    def of(cls, data: Dataset, given: TreeParameters, *, in_forest: bool = False) -> "Training":
        # As in scikit-learn, "balanced" goes by rows in a single tree, and by weight in a forest.
        data = weigh_classes(data, given.class_weight, by_weight=in_forest)
        targets = tree_targets(data)
        growth = read_growth(given, targets, *data.X.shape)
        return cls(data, targets, growth, read_max_bins(given.max_bins, data.X.shape[0]))

    def bins(self, engine: Engine) -> Bins:
        n_categories = self.data.schema.n_nominal_categories
        return bin_features(engine, engine.enter(self.data.X), self.max_bins, n_categories)

    def fitted(self, trees: Trees, seed: int, engine: str) -> FittedTrees:
        """The model that averages `trees`."""
        X, schema, y, classes, _ = self.data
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
        )


def check_row_count(n_rows: int, way_out: str) -> None:
    if n_rows > _MOST_ROWS:
        raise ValueError(f"X has {n_rows} rows; trees take at most {_MOST_ROWS}. {way_out}.")


def fitting_engine(X: Array, weights: Array | None, n_trees: int, n_jobs: int | None) -> Engine:
    """The engine for a fit, once the values that it will meet are known to be usable."""
    check_row_count(X.shape[0], "Pass a sample")
    require_finite("X", X, allow_nan=True)
    if weights is not None:
        require_moderate("sample_weight", weights)
    small = X.shape[0] * X.shape[1] * n_trees <= _SMALL_FIT
    return choose_engine("trees", place_of(X), small=small, n_jobs=n_jobs)
