"""The histogram search by itself: each feature's best split of all the rows."""

from dataclasses import dataclass, fields
from typing import Any

from .._arrays import Array, detach
from .._inputs import as_matrix, as_weights
from .._parameters import check_choice
from .._report import Report
from .binning import bin_features
from .criteria import CLASS_CRITERIA, NUMBER_CRITERIA
from .grower import pose_search, roots
from .parameters import read_growth, read_max_bins
from .training import fitting_engine, read_classes, read_numbers, whole_sample


@dataclass(frozen=True, eq=False, repr=False)
class FeatureSplits(Report):
    """Each feature's best split. Every array has one entry a feature.

    Attributes
    ----------
    threshold
        A row goes left if ``x <= threshold``. NaN where no split is possible.
    missing_go_to_left
    gain
        The impurity of the rows less the weighted mean of the children's; 0 without a split.
    """

    threshold: Array
    missing_go_to_left: Array
    gain: Array

    def _columns(self) -> dict[str, Any]:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"feature": range(self.gain.shape[0]), **columns}


def split_search(
    X: Any,
    y: Any,
    *,
    criterion: str = "gini",
    sample_weight: Any = None,
    min_samples_leaf: float = 1,
    max_bins: int | str | None = "auto",
) -> FeatureSplits:
    """Find each feature's best split, as a tree does at its root.

    Parameters
    ----------
    X : (rows, features) array
        NaN marks a missing value.
    y : (rows,) labels, or numbers for ``"squared_error"``
    criterion, sample_weight, min_samples_leaf, max_bins
        As in `DecisionTreeClassifier` and `DecisionTreeRegressor`.
    """
    check_choice("criterion", criterion, CLASS_CRITERIA | NUMBER_CRITERIA)
    X = detach(as_matrix("X", X))
    targets, _ = (read_classes if criterion in CLASS_CRITERIA else read_numbers)(y, X)
    weights = as_weights(sample_weight, X)
    growth = read_growth(targets, X.shape, criterion=criterion, min_samples_leaf=min_samples_leaf)
    n_bins = read_max_bins(max_bins, X.shape[0])

    engine = fitting_engine(X, weights, 1, None)
    place, xp = engine.place, engine.place.xp
    bins = bin_features(engine, engine.enter(X), n_bins, (0,) * X.shape[1])
    frontier = roots(engine, [whole_sample(place, X.shape[0], engine.enter(weights), 0)])
    tally = engine.primitives.tally(engine, engine.enter(targets), frontier)
    search = pose_search(engine, bins, frontier, tally, growth)
    features = place.arange(X.shape[1])
    splits = engine.primitives.feature_splits(engine, search, place.arange(1), features[None, :])

    found = splits.score > -xp.inf
    # Halving the node stands in for a split that was not found, so that no child is empty.
    left = xp.where(found, splits.left, tally.totals // 2)
    gain = growth.criterion.decrease(tally, xp.zeros_like(features), left)
    return engine.leave(
        FeatureSplits(
            threshold=xp.where(found, bins.thresholds(splits), xp.nan),
            missing_go_to_left=found & splits.missing_left,
            gain=xp.where(found & (gain > 0), gain, 0.0),
        )
    )
