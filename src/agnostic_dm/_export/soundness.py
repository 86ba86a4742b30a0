"""Checks that a stored model is one that `fit` could have made.

Kernels check no bounds, so a wrong shape or index would make them read out of bounds. A file's
checksum finds accidents; these checks also hold against a file that was forged to pass it.
`save` runs them too, so they must admit whatever a fit can give, overflow included.
That is why some read `~(x < 0)`, which admits NaN. A column's *levels* are its categories.
"""

from typing import Any

import numpy as np

from .._arrays.segments import segment_ids
from .._arrays.sparse import SparseTable
from .._data.schema import (
    APART,
    AS_MISSING,
    NOMINAL,
    ORDINAL,
    QUANTITATIVE,
    REFUSED,
    ArrayColumns,
    Schema,
)
from .._data.values import DATES, DURATIONS, NANOSECONDS, ZONED_DATES
from .._engines.contract.tree_state import (
    CATEGORY_BITS,
    CATEGORY_MASK,
    LEAF,
    NO_FEATURE,
    SparseShares,
)
from .._linear.glm.descent import CONVERGED, SEPARATED, UNFINISHED
from .._linear.glm.families import TWEEDIE, Family
from .._linear.glm.fitted import N_ROW_CHECKSUMS, FittedGlm
from .._linear.model.fitted import FittedLinearModel, LinearPredictor
from .._linear.model.sparse_ridge import MOST_SPARSE_COLUMNS_TO_FACTOR
from .._linear.solver.parts import Part
from .._model.fitted import FittedModel
from .._neighbors.model.reference_set import LeaveOneOutCurve, ReferenceSet
from .._neighbors.search.measures import check_columns, check_values, metric_name
from .._neighbors.search.parameters import checked_indexing
from .._trees.boosting.model import FittedBoosting
from .._trees.boosting.tuned import TunedBoosting
from .._trees.fitted.model import FittedTrees
from .._trees.fitted.nodes import Trees
from .._trees.forest.model import FittedForest
from .._trees.pruning.results import CrossValidatedPath, CrossValidatedTree

_FLOATS = ("float32", "float64")
_ROUNDING = 1e-3  # more than float32 loses in any sum of shares


def check_model(model: FittedModel) -> None:
    """Raise a ValueError that names the first part of `model` that does not fit the rest."""
    _check_schema(model.schema)
    if (classes := model.classes) is not None:
        _require(classes.ndim == 1 and 0 < len(classes) == len(set(classes.tolist())), "classes")
        _require(classes.dtype.kind != "f" or np.isfinite(classes), "classes")
    if isinstance(model, FittedTrees):
        _check_tree_model(model)
    if isinstance(model, ReferenceSet):
        _check_neighbors(model)
    if isinstance(model, FittedLinearModel):
        _check_linear(model)
    if isinstance(model, FittedGlm):
        _check_glm(model)


def _require(condition: Any, what: str) -> None:
    if not (condition is True or np.all(condition)):
        raise ValueError(f"its {what} do not fit the rest of the model")


def _require_array(array: Any, shape: tuple[int, ...], dtypes: tuple[str, ...], what: str) -> None:
    _require(isinstance(array, np.ndarray), what)
    _require(array.shape == shape and array.dtype.name in dtypes, what)


def _require_weights(weights: Any, n_rows: int) -> None:
    _require_array(weights, (n_rows,), _FLOATS, "weights")
    _require(np.all(np.isfinite(weights) & (weights >= 0)) and np.any(weights), "weights")


def _check_schema(schema: Schema) -> None:
    _require(0 < len(schema.columns) == len(set(schema.names)), "columns")
    _require(schema.unseen in (AS_MISSING, REFUSED, APART), "columns")
    is_array = isinstance(schema.columns, ArrayColumns)  # Only its coded columns are in a file.
    for column in schema.coded.values() if is_array else schema.columns:
        _require(column.kind in (QUANTITATIVE, ORDINAL, NOMINAL), "columns")
        _require(column.time in (None, DATES, ZONED_DATES, DURATIONS), "columns")
        _require(column.kind == NOMINAL or not column.is_ranked, "columns")
        _require(column.unit in NANOSECONDS, "columns")
        levels = column.categories
        _require(len({level for level in levels if level == level}) == len(levels), "levels")
        _require(len({isinstance(level, str) for level in levels}) <= 1, "levels")


def _check_tree_model(model: FittedTrees) -> None:
    trees = model.trees
    is_boosted = isinstance(model, FittedBoosting | TunedBoosting)
    outputs = (model.n_targets, 1) if model.classes is None else (1, model.n_classes)
    outputs = (1, 1) if is_boosted else outputs
    _require(min(outputs) > 0, "outputs")
    n_dense = 0 if trees.shares else trees.node_count
    _require_array(trees.value, (n_dense, *outputs), _FLOATS, "nodes' values")
    if trees.shares:
        _require(isinstance(model, FittedForest), "nodes' shares")
        _check_shares(trees.shares, trees.node_count, model.n_classes)
    _check_nodes(trees, model.n_features)
    _check_splits(trees, model.schema)
    _require(0 <= model.seed < 2**32, "seeds")
    _require(0 < model.n_rows < 2**63, "rows")
    _require(0 < model.max_features <= model.n_features, "features for each split")
    _require(np.isfinite(trees.value[trees.children_left[:n_dense] == LEAF]), "nodes' values")
    if isinstance(model, FittedBoosting | TunedBoosting):
        _check_boosting(model)
    else:
        _check_averaged_trees(model)
    if isinstance(model, FittedForest):
        _check_forest(model)
    if isinstance(model, CrossValidatedTree):
        _check_path(model.cv_path)


def _check_shares(shares: SparseShares, n_nodes: int, n_classes: int) -> None:
    what, (starts, classes, values, width) = "nodes' shares", shares
    _require_array(starts, (n_nodes + 1,), ("int64",), what)
    _require(width == n_classes and starts[0] == 0 and np.all(starts[:-1] < starts[1:]), what)
    _require_array(classes, (starts[-1],), ("int32",), what)
    _require_array(values, classes.shape, _FLOATS, what)
    _require((classes >= 0) & (classes < n_classes) & (values >= 0), what)
    _require(np.diff(segment_ids(np.diff(starts)) * n_classes + classes) > 0, what)
    _require(np.abs(np.add.reduceat(values, starts[:-1]) - 1) < _ROUNDING, what)


def _check_nodes(trees: Trees, n_features: int) -> None:
    """Require well-formed node arrays, whose links make binary trees in breadth-first order."""
    n_nodes, starts, categories = trees.node_count, trees.starts, trees.category_keys
    for name, dtypes in {
        "feature": ("int32",),
        "threshold": _FLOATS,
        "children_left": ("int32",),
        "missing_go_to_left": ("bool",),
        "impurity": _FLOATS,
        "n_node_samples": ("int32",),
        "weighted_n_node_samples": _FLOATS,
    }.items():
        _require_array(getattr(trees, name), (n_nodes,), dtypes, f"nodes' {name} values")
    _require(trees.missing_go_to_left.view(np.uint8) <= 1, "sides for missing values")
    _require((trees.n_node_samples >= 0) & (trees.weighted_n_node_samples >= 0), "nodes' sizes")
    for what, optional in (
        ("adjustments", trees.bonferroni_adjustments),
        ("variances", trees.variances),
    ):
        _require_array(optional, (len(optional) and n_nodes,), _FLOATS, what)
    _require(trees.bonferroni_adjustments >= 0, "adjustments")
    _require(trees.n_features == n_features, "trees")
    _require_array(starts, (len(trees.depths) + 1,), ("int64",), "roots")
    _require(starts[0] == 0 < n_nodes == starts[-1] and np.all(starts[:-1] < starts[1:]), "roots")

    is_split = trees.children_left != LEAF
    sizes = np.diff(starts)
    has_feature = (trees.feature >= 0) & (trees.feature < n_features)
    _require(np.where(is_split, has_feature, trees.feature == NO_FEATURE), "splits' features")
    # Breadth first, the children of a tree's split number s are its nodes 2s + 1 and 2s + 2.
    splits_before = np.append(0, np.cumsum(is_split))
    roots = starts[:-1]
    root = np.repeat(roots, sizes)
    children = 2 * (splits_before[:-1] - splits_before[root]) + 1
    is_in_order = (trees.children_left == children) & (root + children > np.arange(n_nodes))
    _require(is_in_order | ~is_split, "children")
    _require(sizes == 2 * np.diff(splits_before[starts]) + 1, "children")
    _require(_depths(splits_before, roots, sizes) == trees.depths, "depths")

    _require_array(categories, (len(categories),), ("int64",), "sets of levels")
    # A key has a node's number in its high bits, and a level of that node's split in its low bits.
    owners = categories >> CATEGORY_BITS
    _require(
        np.all(categories[:-1] < categories[1:]) & (owners >= 0) & (owners < n_nodes), "levels"
    )
    _require(is_split[owners] & np.isnan(trees.threshold[owners]), "levels")


def _depths(splits_before: np.ndarray, roots: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each tree's depth, by counting the nodes that each further depth reaches."""
    depths = np.zeros_like(sizes)
    n_reached = np.ones_like(sizes)
    deeper = np.flatnonzero(sizes > 1)
    while len(deeper):
        first = roots[deeper]
        n_reached[deeper] = (
            2 * (splits_before[first + n_reached[deeper]] - splits_before[first]) + 1
        )
        depths[deeper] += 1
        deeper = deeper[n_reached[deeper] < sizes[deeper]]
    return depths


def _check_splits(trees: Trees, schema: Schema) -> None:
    """Require that only nominal columns are split by levels, and only by levels that they have."""
    is_nominal, n_levels = np.zeros(len(schema.columns), bool), np.zeros(len(schema.columns), int)
    for index, column in schema.coded.items():
        is_nominal[index], n_levels[index] = column.kind == NOMINAL, len(column.categories)
    by_levels = (trees.children_left != LEAF) & np.isnan(trees.threshold)
    _require(is_nominal[trees.feature[by_levels]], "thresholds")
    features = trees.feature[trees.category_keys >> CATEGORY_BITS]
    _require(trees.category_keys & CATEGORY_MASK < n_levels[features], "levels")


def _check_averaged_trees(model: FittedTrees) -> None:
    trees = model.trees
    _require(trees.n_trees == 1 or isinstance(model, FittedForest), "trees")
    # The fields are (scale, offset, link, cycle), and these values mean a plain mean of the trees.
    _require(tuple(model.combination) == (trees.n_trees, (), "identity", 1), "outputs")
    _require(np.isfinite(trees.value), "nodes' values")
    _require(trees.n_node_samples > 0, "nodes' sizes")
    # A deviance is a difference, so rounding can take it a little below 0.
    least = -_ROUNDING * float(np.abs(trees.value).max(initial=1.0))
    _require(~(trees.impurity < least), "impurities")
    _require(~(trees.variances < least), "variances")
    if model.n_classes:
        _require(np.isfinite(trees.impurity), "impurities")
        _require(trees.value >= -_ROUNDING, "nodes' shares")
        _require(np.abs(trees.value.sum(axis=2, dtype=float) - 1) < _ROUNDING, "nodes' shares")


def _check_forest(model: FittedForest) -> None:
    n_draws, weights, n_shards = model.sampling
    _require(n_draws is None or 0 < n_draws <= max(2**31, model.n_rows), "draws")
    _require(n_shards > 0, "shards")
    if weights is not None:
        _require_weights(weights, model.n_rows)
    for sums, width in zip(model.checksums, (model.n_features, model.n_targets), strict=True):
        if n_shards == 1:
            _require_array(sums, (2, width), _FLOATS, "checksums")
    if model.out_of_bag is not None:
        predictions, _, error = model.out_of_bag
        n_values = model.n_rows * model.n_predicted
        is_shaped = len(predictions) == model.n_rows and predictions.size == n_values
        _require(is_shaped and predictions.dtype.name in _FLOATS, "out-of-bag predictions")
        _require(not error < 0, "out-of-bag errors")


def _check_path(path: CrossValidatedPath) -> None:
    shape = (len(path.n_leaves),)
    _require_array(path.n_leaves, shape, ("int32", "int64"), "subtrees")
    for values in path.ccp_alphas, path.validation, path.standard_error:
        _require_array(values, shape, _FLOATS, "subtrees")
    _require((path.n_leaves > 0) & ~(path.ccp_alphas < 0) & ~(path.standard_error < 0), "subtrees")
    _require(path.best_n_leaves in path.n_leaves.tolist(), "subtrees")


def _check_boosting(model: FittedBoosting | TunedBoosting) -> None:
    # link(prediction) = offset + the sum of a row's leaves / scale. A round has `cycle` trees.
    scale, offset, link, cycle = model.combination
    _require(scale == 1 and np.isfinite(np.array(offset, float)).all(), "baselines")
    links = {0: ("identity", "log", "sorted"), 2: ("logit",)}.get(model.n_classes, ("softmax",))
    _require(link in links, "leaves")
    n_outputs = {"softmax": model.n_classes, "logit": 1, "log": 1}.get(link, cycle)
    _require(cycle == len(offset) == n_outputs > 0, "outputs")
    _require(model.trees.n_trees % cycle == 0, "trees")
    if isinstance(model, FittedBoosting):
        _require(len(model.history.perfect) in (0, 1 + bool(model.history.validation)), "scores")
    else:
        _require(model.trials and 0 <= model.n_rounds * cycle <= model.trees.n_trees, "rounds")
        for max_leaves, rounds, losses in model.trials:
            _require(max_leaves >= 2, "sizes")
            _require(len(rounds) == len(losses) and rounds[:1] == (0,), "rounds")
            _require((np.diff(rounds) > 0).all() and not np.isnan(losses).any(), "rounds")


def _check_neighbors(model: ReferenceSet) -> None:
    n_rows, name = model.n_rows, model.metric_name
    _require(model.rows.shape == (n_rows, model.n_features) and n_rows > 0, "rows")
    _require(model.rows.dtype.kind in "biuf" and model.summary is None, "rows")
    _require(metric_name(name, model.p) == name, "metric and p")
    _require(name != "precomputed" or n_rows == model.n_features, "rows")
    checked_indexing(model.indexing.algorithm, model.indexing.leaf_size)
    check_columns(name, model.schema)
    check_values("its table of rows", name, model.rows, None)
    _require(model.gower is None or name == "gower", "ranges")
    for values in vars(model.gower).values() if model.gower else ():
        _require_array(values, (model.n_features,), _FLOATS, "ranges")
        _require(values > 0, "ranges")
    _check_embedding(model)
    if model.weights is not None:
        _require_weights(model.weights, n_rows)
        _require(model.weights <= 1, "weights")
    if model.searched is not None or (model.weights is not None and not model.weights.all()):
        with_weight = np.flatnonzero(np.asarray(model.weights))
        _require_array(model.searched, with_weight.shape, ("int64",), "rows with weight")
        _require(len(with_weight) and model.searched == with_weight, "rows with weight")
    if (targets := model.targets) is not None or model.n_classes:
        dtypes = ("int64",) if model.n_classes else _FLOATS
        _require_array(targets, (n_rows, *np.shape(targets)[1:2]), dtypes, "targets")
        _require(targets.size and np.isfinite(targets), "targets")
        _require(not model.n_classes or (targets >= 0) & (targets < model.n_classes), "labels")
    if model.curve is not None:
        _check_curve(model.curve, model.n_searched)


def _check_embedding(model: ReferenceSet) -> None:
    """Check the change of coordinates that is applied to rows before distances are taken."""
    what, name, width = "metric's parameters", model.metric_name, model.n_features
    needed = {
        "seuclidean": "stretched",
        "mahalanobis": "whitened",
        "correlation": "correlation",
        "haversine": "haversine",
    }
    if model.embedding is None:
        _require(name not in needed, what)
        return
    kind, origin, factors = model.embedding
    _require(kind == needed.get(name, "stretched") and (kind != "haversine" or width == 2), what)
    _require(not isinstance(model.rows, SparseTable), what)
    shapes = {"stretched": (width,), "whitened": (width, width)}
    _require_array(origin, (width,), _FLOATS, what)
    _require_array(factors, shapes.get(kind, (0,)), _FLOATS, what)
    _require(np.isfinite(origin).all() and np.isfinite(factors).all(), what)
    _require(kind != "stretched" or factors >= 0, what)


def _check_curve(curve: LeaveOneOutCurve, n_rows: int) -> None:
    what, candidates = "numbers of neighbours", curve.n_neighbors
    _require_array(candidates, (len(candidates),), ("int32", "int64"), what)
    _require_array(curve.score, candidates.shape, _FLOATS, what)
    _require((candidates > 0) & (candidates < n_rows), what)
    _require(curve.best_n_neighbors in candidates.tolist(), what)


def _check_terms(model: LinearPredictor, n_outputs: int) -> int:
    """Check the coding and the shapes of the centred coefficients. Return the number of terms."""
    pairs = model.interactions
    _require(all(len(p) == 2 and 0 <= p[0] <= p[1] < model.n_features for p in pairs), "terms")
    levels = model.schema.columns, model.coded_categories, model.indicated_categories
    _require(len(set(map(len, levels))) == 1, "terms")
    for index, (coded, indicated) in enumerate(zip(*levels[1:], strict=True)):
        if not (coded or indicated):
            continue
        n_levels = len(model.schema.columns[index].categories)
        _require(len(set(coded)) == len(coded) and set(coded) <= set(range(n_levels)), "terms")
        _require(len(set(indicated)) == len(indicated), "terms")
        _require(set(indicated) <= set(range(n_levels + 1)), "terms")
    n_terms = len(model.coding.terms)
    # `plane` is the fit in centred form: a prediction is `height + (terms - point) @ slopes`.
    shapes = (n_terms,), (n_outputs,), (n_terms, n_outputs)
    for values, shape in zip(model.plane, shapes, strict=True):
        _require_array(values, shape, _FLOATS, "coefficients")
    return n_terms


def _check_glm(model: FittedGlm) -> None:
    family = model.family
    if model.n_classes:
        _require(model.n_classes > 1 and family == Family.of_classes(model.n_classes), "classes")
    else:
        _require(family.name == TWEEDIE and family.link in ("log", "identity"), "family and link")
        _require(family.n_outputs == 1 and 0.5 <= abs(family.power - 0.5) < np.inf, "powers")
    n_terms = _check_terms(model, family.n_outputs)
    _require([np.isfinite(values).all() for values in model.plane], "coefficients")
    outputs = (family.n_outputs,) if model.n_classes else ()
    _require_array(model.coefficients, (*outputs, n_terms), _FLOATS, "coefficients")
    _require_array(np.asarray(model.intercept), outputs, _FLOATS, "coefficients")
    _require(model.n_iter >= 0 and model.status in (CONVERGED, SEPARATED, UNFINISHED), "steps")
    if (statistics := model.statistics) is not None:
        what, part = "fit's statistics", statistics.part
        _check_part(part, n_terms)
        _require_array(statistics.checksums, (N_ROW_CHECKSUMS + n_terms,), _FLOATS, what)
        _require(family.n_outputs == 1 and part.targets == (0,), what)
        _require(part.n_rows <= statistics.n_rows and 0 < statistics.n_rows < 2**63, what)
        _require(0 <= statistics.n_estimated <= min(n_terms + 1, statistics.n_rows), what)
        _require(not (statistics.deviance < 0 or statistics.null_deviance < 0), what)
    if (search := model.search) is not None:
        _require(set(map(len, search.fold_scores)) == {len(search.candidates)} - {0}, "penalties")
        _require(search.fold_scores and (np.diff([0, *search.candidates]) > 0).all(), "penalties")
        _require(np.isfinite(search.scores), "penalties")


def _check_linear(model: FittedLinearModel) -> None:
    is_one_score = model.penalty is not None and model.n_classes == 2
    n_targets = 2 if is_one_score else np.size(model.intercept)
    n_terms = _check_terms(model, n_targets)
    outputs = () if is_one_score else np.shape(model.intercept)
    _require_array(model.coefficients, (*outputs, n_terms), _FLOATS, "coefficients")
    _require(model.intercept.dtype.name in _FLOATS and len(outputs) <= 1, "coefficients")
    _require(not is_one_score or model.intercept.size == 1, "coefficients")
    _require(model.n_classes in (0, n_targets), "classes")
    targets = sorted(target for part in model.parts for target in part.targets)
    if not model.parts and model.penalty is not None and n_terms > MOST_SPARSE_COLUMNS_TO_FACTOR:
        _require(all(np.isfinite(part).all() for part in model.plane), "coefficients")
    else:
        _require(targets == list(range(n_targets)), "targets")
    for part in model.parts:
        _check_part(part, n_terms)
        # Only a target without rows, or one whose fit overflowed, lacks finite coefficients.
        if part.n_rows and np.isfinite(part.fit.coefficients).all():
            point, height, slopes = model.plane
            own = list(part.targets)
            _require(np.isfinite(point).all() and np.isfinite(slopes[:, own]).all(), "coefficients")
            _require(np.isfinite(height[own]), "coefficients")
    if model.penalty is not None:
        alphas = np.array(model.penalty.alphas)
        _require(len(alphas) in (1, n_targets) and np.isfinite(alphas) & (alphas >= 0), "penalties")


def _check_part(part: Part, n_terms: int) -> None:
    """Check the least-squares fit that is kept for one set of targets with the same rows."""
    what, fit, factor = "fit's statistics", part.fit, part.factor
    n_unknowns, n_targets = n_terms + (fit.origin is not None), len(part.targets)
    height = factor.triangle.shape[1]
    # The solver works on stacks of problems, so each array has a leading axis of 1.
    shaped = [
        (fit.coefficients, (1, n_unknowns, n_targets)),
        (fit.squares, (1, n_targets)),
        (fit.condition, (1,)),
        (fit.units.roots, (1, 1, 1)),
        (fit.units.targets, (1, 1, n_targets)),
        (factor.triangle, (1, height, n_unknowns)),
        (factor.targets, (1, height, n_targets)),
        (factor.leftover, (1, n_targets)),
        (factor.root, (1, n_unknowns, factor.root.shape[2])),
    ]
    if fit.origin is not None:
        shaped += [(fit.origin.design, (1, 1, n_terms)), (fit.origin.targets, (1, 1, n_targets))]
    optional = (fit.intercept, (1, n_targets)), (part.constants, (n_terms,))
    for values, shape in shaped + [pair for pair in optional if pair[0] is not None]:
        _require_array(values, shape, _FLOATS, what)
    _require_array(factor.is_estimable, (1, n_unknowns), ("bool",), what)
    _require_array(fit.rank, (1,), ("int32", "int64"), what)
    _require(n_targets > 0 and 0 <= part.n_rows < 2**63, what)
    if part.n_rows and np.isfinite(fit.coefficients).all():
        _require(0 <= fit.rank[0] <= n_terms and np.isfinite(part.log_weights), what)
        _require((fit.squares >= 0) & (factor.leftover >= 0), what)
        _require((fit.units.roots > 0) & (fit.units.targets > 0), what)
