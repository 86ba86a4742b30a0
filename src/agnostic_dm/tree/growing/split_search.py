"""The histogram search by itself: each feature's best split of all the rows."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..._arrays import Array, namespace, on_own_device, to_numpy
from ..._data.dataset import CLASSES, NUMBERS, Task, read_dataset
from ..._data.targets import as_label_array, is_text
from ..._data.values import Category
from ..._engines.contract.trees.state import CATEGORY_BITS, CATEGORY_MASK
from ..._model.report import Report
from ..._runtime.parameters import check_choice
from ..fitted.targets import Sample, whole_sample
from .builder import TreeBuilder
from .criteria import CLASS_CRITERIA, NUMBER_CRITERIA
from .grower import roots
from .parameters import TreeParameters, tree_reading
from .search import FrontierSearch
from .training import Training, fitting_engine


@dataclass(frozen=True, eq=False, repr=False)
class FeatureSplits(Report):
    """Each feature's best split. Every attribute has one entry a feature.

    Attributes
    ----------
    feature : tuple of str
        The names.
    threshold
        A row goes left if ``x <= threshold``, where an ordinal level counts as its position. NaN
        for a nominal feature, and where no split is possible.
    left_levels : tuple of tuples
        The levels of a nominal feature that go left.
    missing_go_to_left
    gain
        The impurity of the rows less the weighted mean of the children's; for ``"deviance"``,
        D - D_left - D_right. 0 without a split.
    logworth
        -log10 p, from the chi-square or the F test. 0 without a split; NaN for several targets.
    quality
        The weighted mean of the children's entropy in bits, or of their variance for numbers.
    """

    feature: tuple[str, ...]
    threshold: Array
    left_levels: tuple[tuple[Category, ...], ...]
    missing_go_to_left: Array
    gain: Array
    logworth: Array
    quality: Array

    def _columns(self) -> dict[str, Any]:
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        if not any(self.left_levels):
            del columns["left_levels"]
        return columns


@on_own_device
def split_search(
    X: Any,
    y: Any,
    *,
    criterion: str = "gini",
    sample_weight: Any = None,
    min_samples_leaf: float = 1,
    max_bins: int | str | None = "auto",
    categorical_features: Any = "from_dtype",
    bonferroni: bool = False,
) -> FeatureSplits:
    """Find each feature's best split, as a tree does at its root.

    Parameters
    ----------
    X : (rows, features) array, or pandas or Polars frame
        NaN and null mark a missing value.
    y : (rows,) labels, or numbers for ``"squared_error"``
        For ``"logworth"``, floats are numbers; integers, booleans and text are labels.
    criterion, sample_weight, min_samples_leaf, max_bins, categorical_features, bonferroni
        As in `DecisionTreeClassifier` and `DecisionTreeRegressor`.
    """
    check_choice("criterion", criterion, CLASS_CRITERIA | NUMBER_CRITERIA)
    given = TreeParameters(
        criterion,
        min_samples_leaf=min_samples_leaf,
        bonferroni=bonferroni,
        max_bins=max_bins,
        categorical_features=categorical_features,
    )
    for_classes = criterion in CLASS_CRITERIA
    if criterion == "logworth":
        y = as_label_array(y)
        for_classes = is_text(y) or not namespace(y).isdtype(y.dtype, "real floating")
    task = Task(CLASSES if for_classes else NUMBERS)
    data = read_dataset(X, y, sample_weight, task, tree_reading(given))
    return search_features(Training.of(data, given))[0]


def search_features(
    training: Training, in_node: Array | None = None
) -> tuple[FeatureSplits, list[np.ndarray]]:
    """The best splits of the rows flagged `in_node`, and the categories that each lists."""
    X, schema, _, _, weights = training.data
    engine = fitting_engine(X, weights, 1, None)
    place = engine.place
    xp = place.xp
    targets, weights, in_node = engine.enter((training.targets, weights, in_node))
    criterion = training.growth.criterion
    bins = training.bins(engine)
    samples = [whole_sample(place, X.shape[0], weights, 0)]
    if in_node is not None:
        rows, weights, _ = samples[0]
        if not xp.any(inside := in_node[rows]):
            raise ValueError("No row of X with a weight above 0 reaches this node.")
        samples.append(Sample(rows[inside], weights[inside], 0))
    builder = TreeBuilder(engine, bins, training.growth)
    first = place.arange(1)
    for sample in samples:  # the root, and the node if that is another
        frontier = roots(engine, [sample])
        node_sums = engine.trees.sum_nodes(engine, targets, frontier)
        node = builder.add_nodes(node_sums, frontier.sizes, first, first)
    search = FrontierSearch.of(
        builder, training.growth.rules(bins.table, targets), frontier, node_sums
    )
    features = place.arange(X.shape[1])
    splits = engine.trees.feature_splits(engine, search.search, first, features[None, :])

    found = splits.score > -xp.inf
    owners = xp.zeros_like(features)
    left = search.left_sums(owners, splits)

    def if_found(values: Array) -> Array:
        return xp.where(found & ~(values < 0), values, 0.0)

    logworth = np.full(X.shape[1], np.nan)
    if targets.numbers.shape[0] < 2:
        logworth = search.logworth(owners, splits)
    gain = if_found(criterion.decrease(node_sums, owners, left))
    measure = CLASS_CRITERIA["entropy"] if targets.n_classes else criterion
    quality = measure.impurity(node_sums) - if_found(measure.decrease(node_sums, owners, left))
    keys = to_numpy(splits.categories)
    missing_left = found & splits.missing_left
    listed = np.split(
        keys & CATEGORY_MASK, np.searchsorted(keys >> CATEGORY_BITS, range(1, X.shape[1]))
    )
    left_levels = tuple(
        tuple(
            np.array(column.categories, object)[
                np.isin(range(len(column.categories)), codes) != side
            ]
        )
        if len(codes)
        else ()
        for column, codes, side in zip(schema.columns, listed, to_numpy(missing_left), strict=True)
    )
    result = FeatureSplits(
        feature=tuple(schema.names),
        threshold=xp.where(found, bins.thresholds(splits), xp.nan),
        left_levels=left_levels,
        missing_go_to_left=missing_left,
        gain=gain * node.weight if criterion.gain_is_total else gain,
        logworth=if_found(place.asarray(logworth, place.widest_float)),
        quality=xp.where(quality > 0, quality, 0.0),
    )
    return engine.leave(result), listed
