"""The histogram search by itself: each feature's best split of all the rows."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._arrays import Array, namespace, on_own_device, to_numpy
from .._engines.trees.state import LEVEL_BITS, LEVEL_MASK, Targets
from .._inputs import as_weights
from .._parameters import check_choice
from .._report import Report
from .._tables.learning import learn_table
from .._tables.schema import Schema
from .._tables.values import Level as LevelValue
from .._targets import as_label_array, is_text
from .binning import bin_features
from .criteria import CLASS_CRITERIA, NUMBER_CRITERIA
from .grower import roots
from .growth import Growth
from .level import Level, describe_nodes
from .parameters import read_growth, read_max_bins, table_reading
from .training import fitting_engine, read_classes, read_numbers, whole_sample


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
    left_levels: tuple[tuple[LevelValue, ...], ...]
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
    X, schema = learn_table(X, table_reading(categorical_features, max_bins))
    for_classes = criterion in CLASS_CRITERIA
    if criterion == "logworth":
        y = as_label_array(y)
        for_classes = is_text(y) or not namespace(y).isdtype(y.dtype, "real floating")
    targets, _ = (read_classes if for_classes else read_numbers)(y, X)
    growth = read_growth(
        targets,
        X.shape,
        criterion=criterion,
        min_samples_leaf=min_samples_leaf,
        bonferroni=bonferroni,
    )
    return search_features(X, schema, targets, as_weights(sample_weight, X), growth, max_bins)[0]


def search_features(
    X: Array,
    schema: Schema,
    targets: Targets,
    weights: Array | None,
    growth: Growth,
    max_bins: Any,
    in_node: Array | None = None,
) -> tuple[FeatureSplits, list[np.ndarray]]:
    """The best splits of the rows flagged `in_node`, and the levels that each lists."""
    engine = fitting_engine(X, weights, 1, None)
    place, xp, criterion = engine.place, engine.place.xp, growth.criterion
    X, targets, weights, in_node = engine.enter((X, targets, weights, in_node))
    bins = bin_features(engine, X, read_max_bins(max_bins, X.shape[0]), schema.n_nominal_levels)
    sample, first = whole_sample(place, X.shape[0], weights, 0), place.arange(1)
    frontier = roots(engine, [sample])
    tally = engine.primitives.tally(engine, targets, frontier)
    root = node = describe_nodes(growth, tally, frontier.sizes, first, first)
    if in_node is not None:
        inside = in_node[sample.rows]
        if not xp.any(inside):
            raise ValueError("No row of X with a weight above 0 reaches this node.")
        frontier = roots(
            engine, [sample._replace(rows=sample.rows[inside], weights=sample.weights[inside])]
        )
        tally = engine.primitives.tally(engine, targets, frontier)
        node = describe_nodes(growth, tally, frontier.sizes, first, first)
    level = Level.pose(engine, growth, bins.table, frontier, tally, node, root)
    features = place.arange(X.shape[1])
    splits = engine.primitives.feature_splits(engine, level.search, first, features[None, :])

    found, owners = splits.score > -xp.inf, xp.zeros_like(features)
    left = level.left_sums(owners, splits)

    def if_found(values: Array) -> Array:
        return xp.where(found & ~(values < 0), values, 0.0)

    logworth = np.full(X.shape[1], np.nan)
    if targets.numbers.shape[0] < 2:
        logworth = level.logworth(owners, splits)
    gain = if_found(criterion.decrease(tally, owners, left))
    measure = CLASS_CRITERIA["entropy"] if targets.n_classes else criterion
    quality = measure.impurity(tally) - if_found(measure.decrease(tally, owners, left))
    keys, missing_left = to_numpy(splits.levels), found & splits.missing_left
    listed = np.split(keys & LEVEL_MASK, np.searchsorted(keys >> LEVEL_BITS, range(1, X.shape[1])))
    left_levels = tuple(
        tuple(np.array(column.levels, object)[np.isin(range(len(column.levels)), codes) != side])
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
