"""Trees and planes as ONNX graphs that work in float64."""

from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._data.targets import is_text
from .._engines.contract.trees.state import CATEGORY_BITS, LEAF
from .._model.fitted import FittedModel
from ..linear.effects import column_effects, product_effects
from ..linear.plane import FittedPlane
from ..tree.fitted.model import FittedTrees
from ..tree.fitted.skeleton import Skeleton
from .onnx_graph import Graph, tensor

# The tree operator gives float32, which must hold a leaf's number. A file holds at most 2 GB.
MOST_NODES = 2**24
_MOST_BYTES = 2**31
_BYTES_PER_NODE = 64


def trees_to_onnx(model: FittedTrees) -> Any:
    """The tree operator finds each tree's leaf. Their values are then added as `predict` does."""
    n_nodes = model.trees.node_count + model.trees.category_keys.shape[0]
    if (
        n_nodes > MOST_NODES
        or n_nodes * (_BYTES_PER_NODE + 4 * model.trees.values.shape[1]) > _MOST_BYTES
    ):
        raise ValueError(
            f"This model has {n_nodes:,} nodes and listed levels, too many for the 2 GB of an ONNX "
            "file. Fit fewer or smaller trees."
        )
    skeleton = Skeleton.of(model.trees)
    graph = Graph(model.schema)
    leaves = graph("TreeEnsembleRegressor", graph.read_rows(), **_tree_attributes(skeleton))
    scale, offset, link, cycle = model.combination
    of_leaves = skeleton.trees.values[skeleton.left == LEAF].astype(np.float64)
    values = graph("Gather", of_leaves, graph.cast(leaves, np.int64))
    by_round = graph("Reshape", values, [-1, model.trees.n_trees // cycle, model.n_raw])
    # A running sum fixes the order, so that votes tie exactly where they do in `predict`.
    totals = graph("Gather", graph("CumSum", by_round, 1), -1, axis=1)
    result = graph("Div", totals, float(scale))
    if offset:
        result = graph("Add", result, offset)
    if link == "log":
        result = graph("Exp", result)
    elif link == "logit":
        against = graph("Exp", graph("Mul", result, [1.0, -1.0]))
        result = graph("Div", 1.0, graph("Add", 1.0, against))
    elif link == "softmax":
        result = graph("Softmax", result, axis=1)
    dtype = np.float32 if graph.is_float32 and model.float32_will_do else np.float64
    result = graph.cast(result, dtype)
    _give(graph, model, result, result, dtype, has_axis=bool(model.output_names))
    return graph.finish("trees")


def _tree_attributes(skeleton: Skeleton) -> dict[str, Any]:
    """A nominal split becomes a chain of tests, one for each listed level, which share children."""
    trees = skeleton.trees
    owner, level = np.divmod(trees.category_keys, 2**CATEGORY_BITS)
    n_listed = np.bincount(owner, minlength=trees.node_count)
    n_tests = np.maximum(n_listed, 1)
    first = np.cumulative_sum(n_tests, include_initial=True)
    node = np.repeat(np.arange(trees.node_count), n_tests)
    own = np.arange(len(node))
    tree, is_leaf = skeleton.tree[node], skeleton.left[node] == LEAF
    root = first[skeleton.roots][tree]
    is_nominal, missing_left = np.isnan(trees.threshold[node]), trees.missing_go_to_left[node]

    # A listed level goes the other way than missing values, which fail every test of the chain.
    is_swapped = is_nominal & missing_left
    left = skeleton.left[node]
    if_true, if_false = first[left + is_swapped], first[left + ~is_swapped]
    if_false = np.where(own + 1 < first[node + 1], own + 1, if_false)
    compared = np.where(is_nominal | is_leaf, -1.0, trees.threshold[node].astype(np.float64))
    compared[n_listed[node] > 0] = level
    integers = {
        "nodes_treeids": tree,
        "nodes_nodeids": own - root,
        "nodes_featureids": np.maximum(trees.feature[node], 0),
        "nodes_truenodeids": np.where(is_leaf, 0, if_true - root),
        "nodes_falsenodeids": np.where(is_leaf, 0, if_false - root),
        "nodes_missing_value_tracks_true": (missing_left & ~is_nominal & ~is_leaf).astype(int),
        "target_treeids": tree[is_leaf],
        "target_nodeids": (own - root)[is_leaf],
        "target_ids": tree[is_leaf],
    }
    modes = np.array([b"BRANCH_LEQ", b"BRANCH_EQ", b"LEAF"], object)[is_nominal + 2 * is_leaf]
    return {name: values.tolist() for name, values in integers.items()} | {
        "nodes_modes": modes.tolist(),
        "nodes_values_as_tensor": tensor(compared),
        "target_weights_as_tensor": tensor(np.arange(is_leaf.sum(), dtype=np.float64)),
        "n_targets": trees.n_trees,
    }


def plane_to_onnx(model: FittedPlane) -> Any:
    graph = Graph(model.schema)
    rows = graph.read_rows()
    height, effects = column_effects(model)
    parts: list[Any] = [height]
    if plain := [index for index, effect in enumerate(effects) if effect.centre is not None]:
        centres, slopes = zip(*(effects[index] for index in plain), strict=True)
        parts.append(
            graph("MatMul", graph("Sub", graph("Gather", rows, plain, axis=1), centres), slopes)
        )
    for index, effect in enumerate(effects):
        if effect.centre is None:
            codes = graph("Gather", rows, index, axis=1)
            codes = graph.cast(graph("Where", graph("IsNaN", codes), -1.0, codes), np.int64)
            parts.append(graph("Gather", np.vstack([effect.values, height * np.nan]), codes))
    if products := product_effects(model):
        pairs, of_products = zip(*products, strict=True)
        centres, slopes = zip(*of_products, strict=True)
        design = graph("Mul", *(_factors(graph, rows, side) for side in zip(*pairs, strict=True)))
        parts.append(graph("MatMul", graph("Sub", design, centres), slopes))
    is_narrow = graph.is_float32 and model.coefficients.dtype == model.place.xp.float32
    dtype = np.float32 if is_narrow else np.float64
    fitted = graph("Sum", *parts)
    result = _nearest_probabilities(graph, fitted, model.n_classes) if model.n_classes else fitted
    scores, result = graph.cast(fitted, dtype), graph.cast(result, dtype)
    _give(graph, model, scores, result, dtype, has_axis=model.coefficients.ndim > 1)
    return graph.finish("linear model")


def _factors(graph: Graph, rows: str, sources: Any) -> str:
    columns, codes = np.array(sources).T
    given = graph("Gather", rows, columns, axis=1)
    return graph(
        "Where", codes < 0, given, graph.cast(graph("Equal", given, codes * 1.0), np.float64)
    )


def _nearest_probabilities(graph: Graph, fitted: str, n_classes: int) -> str:
    descending = graph("TopK", fitted, [n_classes], n_results=2)
    excess = graph("Sub", graph("CumSum", descending, 1), 1.0)
    shift = graph("ReduceMax", graph("Div", excess, np.arange(1.0, n_classes + 1)), [1])
    lowered = graph("Sub", fitted, shift)
    return graph("Where", graph("Less", lowered, 0.0), 0.0, lowered)


def _give(
    graph: Graph, model: FittedModel, scores: str, result: str, dtype: Any, *, has_axis: bool
) -> None:
    if model.n_classes:
        labels = to_numpy(model.classes)
        labels = np.array(model.class_names, object) if is_text(labels) else labels
        winners = graph("ArgMax", scores, axis=1, keepdims=0)
        graph.give("label", graph("Gather", labels, winners), labels.dtype)
        graph.give("probabilities", result, dtype, model.n_classes)
    elif has_axis:
        graph.give("prediction", result, dtype, model.n_targets)
    else:
        graph.give("prediction", graph("Squeeze", result, [1]), dtype)
