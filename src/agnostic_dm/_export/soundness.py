"""Kernels check no bounds, so a loaded model's shapes and indices are checked here.

The checksum finds accidents. These checks also hold against a file that was made to pass it.
"""

from typing import Any

import numpy as np

from .._engines.contract.trees.state import CATEGORY_BITS, LEAF, NO_FEATURE
from .._model.fitted import FittedModel
from ..boosting.model import FittedBoosting
from ..forest.model import FittedForest
from ..linear.plane import FittedPlane
from ..neighbors.measures import metric_name
from ..neighbors.model import ReferenceSet
from ..neighbors.parameters import checked_indexing
from ..tree.fitted.model import INVERSE_LINKS, FittedTrees
from ..tree.fitted.nodes import Trees

_FLOATS = ("float32", "float64")


def check_model(model: FittedModel) -> None:
    _require(model.n_features > 0, "columns")
    _require(model.classes is None or model.classes.ndim == 1, "classes")
    if isinstance(model, FittedTrees):
        _check_tree_model(model)
    if isinstance(model, ReferenceSet):
        _check_neighbors(model)
    if isinstance(model, FittedPlane):
        _check_linear(model)


def _require(condition: Any, what: str) -> None:
    if not np.all(condition):
        raise ValueError(f"its {what} do not fit the rest of the model. Save it again")


def _require_form(array: Any, shape: tuple[int, ...], dtypes: tuple[str, ...], what: str) -> None:
    _require(isinstance(array, np.ndarray), what)
    _require(array.shape == shape and array.dtype.name in dtypes, what)


def _check_tree_model(model: FittedTrees) -> None:
    trees = model.trees
    outputs = (model.n_targets, 1) if model.classes is None else (1, model.n_classes)
    if isinstance(model, FittedBoosting):
        outputs = 1, 1
        _check_combination(model)
    else:
        _require(model.combination.cycle == 1, "outputs")
    _require(min(outputs) > 0, "outputs")
    _require_form(trees.value, (trees.node_count, *outputs), _FLOATS, "nodes' values")
    _require(model.combination.link in INVERSE_LINKS, "leaves")
    check_trees(trees, model.n_features)
    _require(trees.n_trees == 1 or isinstance(model, FittedForest | FittedBoosting), "trees")
    if isinstance(model, FittedForest) and (weights := model.sampling.weights) is not None:
        _require_form(weights, (model.n_rows,), _FLOATS, "weights")


def _check_combination(model: FittedBoosting) -> None:
    _, offset, link, cycle = model.combination
    links = {0: ("identity", "log"), 2: ("logit",)}.get(model.n_classes, ("softmax",))
    _require(link in links, "leaves")
    _require(cycle == len(offset) == (model.n_classes if link == "softmax" else 1), "outputs")
    _require(model.trees.n_trees % cycle == 0, "trees")


def check_trees(trees: Trees, n_features: int) -> None:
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
        _require_form(getattr(trees, name), (n_nodes,), dtypes, f"nodes' {name} values")
    _require(trees.missing_go_to_left.view(np.uint8) <= 1, "sides for missing values")
    for what, optional in (
        ("adjustments", trees.bonferroni_adjustments),
        ("variances", trees.variances),
    ):
        _require_form(optional, (len(optional) and n_nodes,), _FLOATS, what)
    _require(trees.n_features == n_features, "trees")
    _require_form(starts, (len(trees.depths) + 1,), ("int64",), "roots")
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

    _require_form(categories, (len(categories),), ("int64",), "sets of levels")
    owners = categories >> CATEGORY_BITS
    _require(
        np.all(categories[:-1] < categories[1:]) & (owners >= 0) & (owners < n_nodes), "levels"
    )
    _require(is_split[owners] & np.isnan(trees.threshold[owners]), "levels")


def _depths(splits_before: np.ndarray, roots: np.ndarray, sizes: np.ndarray) -> np.ndarray:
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


def _check_neighbors(model: ReferenceSet) -> None:
    n_rows = model.n_rows
    _require(model.rows.shape == (n_rows, model.n_features) and n_rows > 0, "rows")
    _require(model.rows.dtype.kind in "biuf" and model.summary is None, "rows")
    _require(metric_name(model.metric_name, model.p) == model.metric_name, "metric and p")
    checked_indexing(model.indexing.algorithm, model.indexing.leaf_size)
    for values in vars(model.gower).values() if model.gower else ():
        _require_form(values, (model.n_features,), _FLOATS, "ranges")
    needs_embedding = model.metric_name in ("seuclidean", "mahalanobis", "correlation", "haversine")
    _require(model.embedding is not None or not needs_embedding, "metric's parameters")
    if model.embedding is not None:
        kind, origin, factors = model.embedding
        shape = {"stretched": (model.n_features,), "whitened": (model.n_features,) * 2}.get(
            kind, (0,)
        )
        _require_form(origin, (model.n_features,), _FLOATS, "metric's parameters")
        _require_form(factors, shape, _FLOATS, "metric's parameters")
    if (searched := model.searched) is not None:
        _require_form(searched, (len(searched),), ("int64",), "rows with weight")
        _require((searched >= 0) & (searched < n_rows), "rows with weight")
    _require(model.targets is None or model.targets.shape[:1] == (n_rows,), "targets")
    if model.weights is not None:
        _require_form(model.weights, (n_rows,), _FLOATS, "weights")
    if model.n_classes:
        _require_form(model.targets, model.targets.shape[:2], ("int64",), "labels")
        _require((model.targets >= 0) & (model.targets < model.n_classes), "labels")


def _check_linear(model: FittedPlane) -> None:
    pairs = model.interactions
    _require(all(len(p) == 2 and 0 <= p[0] <= p[1] < model.n_features for p in pairs), "terms")
    n_terms = len(model.coding.terms)
    is_one_score = model.penalty is not None and model.n_classes == 2
    n_targets = 2 if is_one_score else np.size(model.intercept)
    shapes = (n_terms,), (n_targets,), (n_terms, n_targets)
    for values, shape in zip(model.plane, shapes, strict=True):
        _require_form(values, shape, _FLOATS, "coefficients")
    outputs = () if is_one_score else np.shape(model.intercept)
    _require(model.coefficients.shape == (*outputs, n_terms), "coefficients")
    _require(model.n_classes in (0, n_targets), "classes")
