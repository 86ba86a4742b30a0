"""`split_search`: each feature's best split of one node, as a table for the user."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._arrays import Array, RoundedDown, namespace, public_call, to_numpy
from ..._data.dataset import CLASSES, NUMBERS, Task, read_dataset
from ..._data.schema import Column
from ..._data.targets import as_label_array, is_text
from ..._data.values import Category
from ..._engines.contract.tree_state import Bounds, Targets
from ..._model.report import Report
from ..._runtime.parameters import check_choice
from ..fitted.nodes import categories_of
from ..fitted.targets import Sample, sample_of_all_rows
from .builder import TreeBuilder
from .criteria import CLASS_CRITERIA, NUMBER_CRITERIA
from .grower import FrontierSearch, root_frontier
from .parameters import TreeParameters, tree_reading
from .training import Training, fitting_engine


@dataclass(frozen=True, eq=False, repr=False)
class FeatureSplits(Report):
    """Each feature's best split, from `split_search`.

    Attributes
    ----------
    feature : tuple of str
        The names.
    threshold : array of shape (features,)
        A row goes left if ``x <= threshold``, where an ordinal level counts as its position. NaN
        for a nominal feature, and where no split is possible.
    left_levels : tuple of tuples
        For each feature, the levels that go left. Empty unless it is nominal.
    missing_go_to_left : bool array of shape (features,)
        The way of a missing value.
    gain : array of shape (features,)
        The impurity of the rows less the weighted mean of the children's; for ``"deviance"``,
        D - D_left - D_right. 0 without a split.
    logworth : array of shape (features,)
        -log10 p, from the chi-square or the F test. 0 without a split; NaN for several targets.
    quality : array of shape (features,)
        The weighted mean of the children's entropy in bits, or of their variance for numbers.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> splits = adm.split_search(X, y)
    >>> splits.feature[splits.gain.argmax()]
    'x2'
    >>> splits.logworth.round(1).tolist()
    [22.3, 12.4, 32.6, 32.6]
    """

    feature: tuple[str, ...]
    threshold: RoundedDown
    left_levels: tuple[tuple[Category, ...], ...]
    missing_go_to_left: Array
    gain: Array
    logworth: Array
    quality: Array

    def _notes(self) -> list[str]:
        return ["Gain and logworth are higher for a better split; quality is lower."]

    def _columns(self) -> dict[str, Any]:
        columns = dict(vars(self))
        if not any(self.left_levels):
            del columns["left_levels"]
        return columns


@public_call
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
    X : array of shape (rows, features), or pandas or Polars frame
        NaN and null mark a missing value.
    y : array of shape (rows,) or (rows, targets)
        Labels, or numbers for ``"squared_error"``, which alone takes several targets. For
        ``"logworth"``, floats are numbers; integers, booleans and text are labels.
    criterion : str, default="gini"
        For classes ``"gini"``, ``"entropy"``, ``"log_loss"`` or ``"deviance"``; for numbers
        ``"squared_error"``. ``"logworth"`` takes the split with the least p, by the chi-square
        test for classes and the F test for numbers.
    sample_weight : array of shape (rows,), default=None
        The weight of each row. None weighs them equally.
    min_samples_leaf : int or float, default=1
        The fewest rows on either side. A float is a share of all rows.
    max_bins : int, "auto" or None, default="auto"
        A feature with more distinct values is split between this many bins. None makes every
        split exact. ``"auto"`` is None up to 10,000 rows, and 255 beyond.
    categorical_features : list of str, int or bool, or "from_dtype", default="from_dtype"
        Further nominal columns, by name, position or one flag a column. In a frame, text,
        booleans and unordered categories always are.
    bonferroni : bool, default=False
        Whether p is multiplied by the number of candidate splits of its feature.

    Returns
    -------
    FeatureSplits
        A table with a row for each feature.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> splits = adm.split_search(X, y)
    >>> splits.threshold.tolist()
    [5.45, 3.35, 2.45, 0.8]
    >>> splits.gain.round(3).tolist()
    [0.228, 0.127, 0.333, 0.333]
    """
    check_choice("criterion", criterion, CLASS_CRITERIA | NUMBER_CRITERIA)
    parameters = TreeParameters(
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
    data = read_dataset(X, y, sample_weight, task, tree_reading(parameters))
    return search_features(Training.of(data, parameters))[0]


def search_features(
    training: Training, in_node: Array | None = None, bounds: tuple[float, ...] = ()
) -> tuple[FeatureSplits, list[np.ndarray]]:
    """Find each feature's best split of the rows flagged in `in_node`, or of all the rows.

    Also returns, for each feature, the categories that do not go the way of missing values. Under
    monotonic constraints, `bounds` holds the lower and the upper bound on the node's value.
    """
    X, schema, _, _, weights = training.data
    reduced = training.reduced
    engine = fitting_engine(X, weights, 1, None)
    place = engine.place
    xp = place.xp
    targets, weights, in_node = engine.enter((reduced.targets, reduced.weights, in_node))
    builder = TreeBuilder(engine, training.bins(engine), targets, training.growth)
    root = sample_of_all_rows(place, X.shape[0], weights, 0)
    node = _search_of_node(builder, root, in_node, bounds)
    features = place.arange(X.shape[1])
    owners = xp.zeros_like(features)  # Every split is of the frontier's only node.
    splits = engine.trees.feature_splits(engine, node.search, owners[:1], features[None, :])
    found = splits.score > -xp.inf
    sums = node.search.node_sums
    left = node.left_sums(owners, splits)

    def if_found(values: Array) -> Array:
        """Put 0 where there is no split, and in place of a negative figure. NaN stays."""
        return xp.where(found & ~(values < 0), values, 0.0)

    criterion = training.growth.criterion
    gain = if_found(criterion.decrease(sums, owners, left))
    measure = CLASS_CRITERIA["entropy"] if targets.n_classes else criterion
    _, impurity = measure.value_and_impurity(sums, None)
    quality = impurity - if_found(measure.decrease(sums, owners, left))
    has_one_target = targets.numbers.shape[0] < 2  # Poisson's criterion adds a second target.
    logworth = node.logworth(owners, splits) if has_one_target else np.full(X.shape[1], np.nan)
    keys = to_numpy(splits.categories)
    listed = [categories_of(keys, feature) for feature in range(X.shape[1])]
    missing_left = found & splits.missing_left
    weight = node.nodes.weight * reduced.weight_unit
    result = FeatureSplits(
        feature=tuple(schema.names),
        threshold=xp.where(
            found,
            builder.bins.thresholds(splits.feature, splits.last_left, splits.first_right),
            xp.nan,
        ),
        left_levels=tuple(map(_left_levels, schema.columns, listed, to_numpy(missing_left))),
        missing_go_to_left=missing_left,
        gain=gain * weight if criterion.gain_is_total else gain,
        logworth=if_found(place.asarray(logworth, place.widest_float)),
        quality=xp.where(quality > 0, quality, 0.0),
    )
    return engine.leave(result), listed


def _search_of_node(
    builder: TreeBuilder, root: Sample, in_node: Array | None, bounds: tuple[float, ...]
) -> FrontierSearch:
    """Prepare the search of the node that holds the rows flagged in `in_node`.

    The root is summed too, because a node's size and least weight are shares of the root's.
    """
    engine = builder.engine
    assert isinstance(builder.targets, Targets)
    samples = [root]
    if in_node is not None:
        inside = in_node[root.rows]
        if not engine.place.xp.any(inside):
            raise ValueError("No row of X with a weight above 0 reaches this node.")
        samples.append(Sample(root.rows[inside], root.weights[inside], 0))
    zero = engine.place.arange(1)
    for sample in samples:
        frontier = root_frontier(engine, [sample])
        sums = engine.trees.sum_nodes(engine, builder.targets, frontier)
        builder.add_nodes(sums, frontier.sizes, tree=zero, depth=zero)
    if not bounds:
        return FrontierSearch(builder, frontier, sums)
    parts = [bounds[0]], [bounds[1]], builder.growth.monotonic
    limits = Bounds(*(engine.place.asarray(part, engine.place.widest_float) for part in parts))
    return FrontierSearch(builder, frontier, sums, limits)


def _left_levels(column: Column, listed: np.ndarray, missing_left: bool) -> tuple[Category, ...]:
    """Return the levels that go left. `listed` holds those that part from the missing values."""
    if not len(listed):
        return ()
    goes_left = np.isin(range(len(column.categories)), listed) != missing_left
    return tuple(np.array(column.categories, object)[goes_left])
