"""Kernels check no bounds, so a loaded model's shapes and indices are checked here.

The checksum finds accidents. These checks also hold against a file that was made to pass it.
"""

from typing import Any

import numpy as np

from .._engines.portable.neighbors.direct_metrics import Gower
from .._engines.trees.state import LEAF, LEVEL_BITS, NO_FEATURE
from .._estimator import Estimator
from .._tables.schema import Column
from ..forest.model import RandomForest
from ..linear.model import LinearModel
from ..neighbors.model import NeighborsModel
from ..neighbors.predictors import Predictor, Voting
from ..tree.model import TreeModel
from ..tree.nodes import Trees

_FLOATS = ("float32", "float64")


def check_model(model: Estimator) -> None:
    columns = model._schema.columns if model._schema else ()
    _require(all(isinstance(column, Column) for column in columns), "columns")
    _require(len(columns) == model.n_features_in_ > 0, "columns")
    _require(not hasattr(model, "classes_") or model.classes_.ndim == 1, "classes")
    if isinstance(model, TreeModel):
        _check_tree_model(model)
    if isinstance(model, NeighborsModel):
        _check_neighbors(model)
    if isinstance(model, LinearModel):
        _check_linear(model)


def _require(condition: Any, what: str) -> None:
    if not np.all(condition):
        raise ValueError(f"its {what} do not fit the rest of the model. Save it again")


def _require_form(array: Any, shape: tuple[int, ...], dtypes: tuple[str, ...], what: str) -> None:
    _require(isinstance(array, np.ndarray), what)
    _require(array.shape == shape and array.dtype.name in dtypes, what)


def _check_tree_model(model: TreeModel) -> None:
    trees, outputs = model._trees, (model.n_outputs_, 1)
    if hasattr(model, "classes_"):
        _require(model._n_classes == len(model.classes_), "classes")
        outputs = (1, model._n_classes)
    _require(min(outputs) > 0, "outputs")
    _require_form(trees.value, (trees.node_count, *outputs), _FLOATS, "nodes' values")
    check_trees(trees, model.n_features_in_)
    if not isinstance(model, RandomForest):
        _require(len(trees._depths) == 1, "trees")
    elif (weights := model._provenance.weights) is not None:
        _require_form(weights, (model._n_rows,), _FLOATS, "weights")


def check_trees(trees: Trees, n_features: int) -> None:
    n_nodes, starts, levels = trees.node_count, trees._starts, trees._levels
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
    _require_form(trees._adjustment, (len(trees._adjustment) and n_nodes,), _FLOATS, "adjustments")
    _require_form(starts, (len(trees._depths) + 1,), ("int64",), "roots")
    _require(starts[0] == 0 < n_nodes == starts[-1] and np.all(starts[:-1] < starts[1:]), "roots")

    is_split, sizes = trees.children_left != LEAF, np.diff(starts)
    has_feature = (trees.feature >= 0) & (trees.feature < n_features)
    _require(np.where(is_split, has_feature, trees.feature == NO_FEATURE), "splits' features")
    # Breadth first, the children of a tree's split number s are its nodes 2s + 1 and 2s + 2.
    splits_before, roots = np.append(0, np.cumsum(is_split)), starts[:-1]
    root = np.repeat(roots, sizes)
    children = 2 * (splits_before[:-1] - splits_before[root]) + 1
    is_in_order = (trees.children_left == children) & (root + children > np.arange(n_nodes))
    _require(is_in_order | ~is_split, "children")
    _require(sizes == 2 * np.diff(splits_before[starts]) + 1, "children")
    _require(all(type(depth) is int for depth in trees._depths), "depths")
    _require(_depths(splits_before, roots, sizes) == trees._depths, "depths")

    _require_form(levels, (len(levels),), ("int64",), "sets of levels")
    owners = levels >> LEVEL_BITS
    _require(np.all(levels[:-1] < levels[1:]) & (owners >= 0) & (owners < n_nodes), "levels")
    _require(is_split[owners] & np.isnan(trees.threshold[owners]), "levels")


def _depths(splits_before: np.ndarray, roots: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    depths, n_reached = np.zeros_like(sizes), np.ones_like(sizes)
    deeper = np.flatnonzero(sizes > 1)
    while len(deeper):
        first = roots[deeper]
        n_reached[deeper] = (
            2 * (splits_before[first + n_reached[deeper]] - splits_before[first]) + 1
        )
        depths[deeper] += 1
        deeper = deeper[n_reached[deeper] < sizes[deeper]]
    return depths


def _check_neighbors(model: NeighborsModel) -> None:
    n_rows, searched = model.n_samples_fit_, model._searched
    _require(model._rows.shape == (n_rows, model.n_features_in_) and n_rows > 0, "rows")
    _require(model._rows.dtype.kind in "biuf", "rows")
    if isinstance(model._metric, Gower):
        for values in vars(model._metric).values():
            _require_form(values, (model.n_features_in_,), _FLOATS, "ranges")
    if searched is not None:
        _require_form(searched, (len(searched),), ("int64",), "rows with weight")
        _require((searched >= 0) & (searched < n_rows), "rows with weight")
    if isinstance(model, Predictor):
        _require(model._targets.shape[:1] == (n_rows,), "targets")
        if model._row_weights is not None:
            _require_form(model._row_weights, (n_rows,), _FLOATS, "weights")
    if isinstance(model, Voting):
        _require_form(model._targets, (n_rows,), ("int64",), "labels")
        _require((model._targets >= 0) & (model._targets < len(model.classes_)), "labels")


def _check_linear(model: LinearModel) -> None:
    n_terms, n_targets = len(model._coding.terms), np.size(model.intercept_)
    shapes = (n_terms,), (n_targets,), (n_terms, n_targets)
    for values, shape in zip(model._plane, shapes, strict=True):
        _require_form(values, shape, _FLOATS, "coefficients")
    _require(model.coef_.shape == (*np.shape(model.intercept_), n_terms), "coefficients")
    _require(n_targets == len(getattr(model, "classes_", range(n_targets))), "classes")
