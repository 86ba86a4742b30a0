"""Training data, ready for the grower. A fit that cannot succeed is refused at its start."""

from typing import NamedTuple

from ..._arrays import Array, Place, namespace, place_of, require_memory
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
            weighted=weights is not None
            and bool(namespace(weights).any((weights > 0) & (weights != 1))),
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


def growing_bytes(n_rows: int, n_channels: int) -> int:
    """The scratch space of one tree."""
    return n_rows * (100 + 16 * n_channels)


def require_memory_to_grow(engine: Engine, training: Training, n_trees: int, n_draws: int) -> None:
    """What is certain beforehand: the bins, one tree's scratch space, and the least of nodes."""
    n_rows, n_features = training.data.X.shape
    targets = training.targets
    scratch = growing_bytes(min(n_draws, n_rows), 1 + targets.numbers.shape[0])
    what = f"growing on {n_rows:,} x {n_features:,} values"
    way_out = "Pass fewer rows or columns"
    require_memory(engine.place, n_rows * n_features + scratch, what, way_out)
    require_memory_for_nodes(engine.place, n_trees, n_trees, targets)


def require_memory_for_nodes(place: Place, n_trees: int, n_nodes: float, targets: Targets) -> None:
    # Joining the groups of trees holds every node twice.
    n_bytes = 2 * n_nodes * (37 + 8 * (targets.n_classes or targets.numbers.shape[0]))
    way_out = "Lower n_estimators, or limit the trees with max_depth or min_samples_leaf"
    require_memory(place, n_bytes + 64 * n_trees, f"{n_trees:,} such trees", way_out)
