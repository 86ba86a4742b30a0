"""Trees and planes as ONNX graphs that work in float64."""

from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._data.targets import is_text
from .._engines.contract.trees.state import LEAF
from .._model.fitted import FittedModel
from ..linear.effects import column_effects, product_effects
from ..linear.plane import FittedPlane
from ..tree.fitted.model import FittedTrees
from ..tree.fitted.skeleton import Skeleton
from .onnx_graph import Graph
from .onnx_trees import tree_attributes


def trees_to_onnx(model: FittedTrees) -> Any:
    """The tree operator finds each tree's leaf. Their values are then added as `predict` does."""
    skeleton = Skeleton.of(model.trees)
    graph = Graph(model.schema)
    leaves = graph("TreeEnsembleRegressor", graph.read_rows(), **tree_attributes(skeleton))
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
        if isinstance(model, FittedPlane):  # A row with a gap or an unknown level has no class.
            has_gap = graph("IsNaN", graph("Gather", scores, 0, axis=1))
            winners = graph("Where", has_gap, model.n_classes, winners)
            labels = np.concatenate([labels, _no_label(labels, graph.null)])
        graph.give("label", graph("Gather", labels, winners), labels.dtype)
        graph.give("probabilities", result, dtype, model.n_classes)
    elif has_axis:
        graph.give("prediction", result, dtype, model.n_targets)
    else:
        graph.give("prediction", graph("Squeeze", result, [1]), dtype)


def _no_label(labels: np.ndarray, null: str) -> np.ndarray:
    """One value that is not a class. If the dtype has none to spare, the runtime raises."""
    if labels.dtype == object:
        spare: list[Any] = [null]
    elif labels.dtype.kind in "iu":
        spare = [-1, np.iinfo(labels.dtype).max][labels.dtype.kind == "u" :]
    else:
        spare = [np.nan] * (labels.dtype.kind == "f")
    return np.array([value for value in spare if value not in labels][:1], labels.dtype)
