"""Tree models and linear models as ONNX graphs that work in float64."""

from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._data.targets import is_text
from .._engines.contract.tree_state import LEAF
from .._linear.model.fitted import LinearPredictor, column_effects, product_effects
from .._model.fitted import FittedModel
from .._trees.fitted.model import FittedTrees
from .._trees.fitted.nodes import categories_of
from .._trees.fitted.skeleton import Skeleton
from .onnx_graph import Graph, tensor

# The tree operator gives float32, which must hold a leaf's number. A file holds at most 2 GB.
_MOST_NODES = 2**24
_MOST_BYTES = 2**31
_BYTES_PER_NODE = 64
MOST_TESTS_ON_A_PATH = 10_000  # With twice as many, ONNX Runtime overflows a stack of 8 MB.

_NODE = np.dtype(
    [
        ("source", np.int64),  # the model's node that it stands for, or is a part of
        ("threshold", np.float64),
        ("if_true", np.int64),  # LEAF for a leaf
        ("if_false", np.int64),
        ("missing_is_true", bool),
    ]
)


def trees_to_onnx(model: FittedTrees) -> Any:
    """Build a graph that finds each tree's leaf, and then adds their values as `predict` does."""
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
    result = _inverse_link(graph, link, result, cycle)
    dtype = np.float32 if graph.is_float32 and model.float32_will_do else np.float64
    result = graph.cast(result, dtype)
    _add_outputs(graph, model, result, result, dtype, has_axis=bool(model.output_names))
    return graph.finish("trees")


def linear_to_onnx(model: LinearPredictor) -> Any:
    """Build a graph that adds the effects of the numeric columns, the levels and the products."""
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
        design = graph(
            "Mul", *(_product_factors(graph, rows, side) for side in zip(*pairs, strict=True))
        )
        parts.append(graph("MatMul", graph("Sub", design, centres), slopes))
    is_float32 = graph.is_float32 and model.coefficients.dtype == model.place.xp.float32
    dtype = np.float32 if is_float32 else np.float64
    fitted = graph("Sum", *parts)
    result = _inverse_link(graph, model.link, fitted, len(height))
    if model.link == "logit":
        fitted = graph("Mul", fitted, [-1.0, 1.0])
    elif model.n_classes and model.link == "identity":
        result = _nearest_probabilities(graph, fitted, model.n_classes)
    scores, result = graph.cast(fitted, dtype), graph.cast(result, dtype)
    _add_outputs(graph, model, scores, result, dtype, has_axis=model.coefficients.ndim > 1)
    return graph.finish("linear model")


def _inverse_link(graph: Graph, link: str, raw: str, n_outputs: int) -> str:
    """Add the operators that turn raw scores into predictions."""
    match link:
        case "log":
            return graph("Exp", raw)
        case "sorted":
            return graph("TopK", raw, [n_outputs], largest=0, n_results=2)
        case "logit":
            against = graph("Exp", graph("Mul", raw, [1.0, -1.0]))
            return graph("Div", 1.0, graph("Add", 1.0, against))
        case "softmax":
            return graph("Softmax", raw, axis=1)
    return raw


def _add_outputs(
    graph: Graph, model: FittedModel, scores: str, result: str, dtype: Any, *, has_axis: bool
) -> None:
    """Add `label` and `probabilities` for a classifier, or else `prediction`."""
    if model.n_classes:
        labels = to_numpy(model.classes)
        labels = np.array(model.class_names, object) if is_text(labels) else labels
        winners = graph("ArgMax", scores, axis=1, keepdims=0)
        # For a linear model, a row with a null or an unknown level has no class.
        if isinstance(model, LinearPredictor):
            has_gap = graph("IsNaN", graph("Gather", scores, 0, axis=1))
            winners = graph("Where", has_gap, model.n_classes, winners)
            labels = np.concatenate([labels, _no_label(labels, graph.null)])
        graph.add_output("label", graph("Gather", labels, winners), labels.dtype)
        graph.add_output("probabilities", result, dtype, model.n_classes)
    elif has_axis:
        graph.add_output("prediction", result, dtype, model.n_targets)
    else:
        graph.add_output("prediction", graph("Squeeze", result, [1]), dtype)


def _no_label(labels: np.ndarray, null: str) -> np.ndarray:
    """Return one value that is not a class. If the dtype has none to spare, the runtime raises."""
    if labels.dtype == object:
        spare: list[Any] = [null]
    elif labels.dtype.kind in "iu":
        spare = [-1, np.iinfo(labels.dtype).max][labels.dtype.kind == "u" :]
    else:
        spare = [np.nan] * (labels.dtype.kind == "f")
    return np.array([value for value in spare if value not in labels][:1], labels.dtype)


def _product_factors(graph: Graph, rows: str, sources: Any) -> str:
    """Add one factor of each interaction. A source is (column, level); level -1 means a number."""
    columns, codes = np.array(sources).T
    values = graph("Gather", rows, columns, axis=1)
    return graph(
        "Where", codes < 0, values, graph.cast(graph("Equal", values, codes * 1.0), np.float64)
    )


def _nearest_probabilities(graph: Graph, fitted: str, n_classes: int) -> str:
    """Project each row of scores onto the probability simplex."""
    descending = graph("TopK", fitted, [n_classes], n_results=2)
    excess = graph("Sub", graph("CumSum", descending, 1), 1.0)
    shift = graph("ReduceMax", graph("Div", excess, np.arange(1.0, n_classes + 1)), [1])
    lowered = graph("Sub", fitted, shift)
    return graph("Where", graph("Less", lowered, 0.0), 0.0, lowered)


def _tree_attributes(skeleton: Skeleton) -> dict[str, Any]:
    """Return the attributes with which ONNX's tree operator gives the number of each leaf."""
    trees = skeleton.trees
    nodes = _threshold_tests(skeleton)
    _check_limits(skeleton, nodes)

    # The operator wants each tree's nodes together, and numbered from its root.
    tree = skeleton.tree[nodes["source"]].astype(np.int64)
    order = np.argsort(tree, stable=True)
    position = np.argsort(order)
    number = position - position[skeleton.roots][tree]
    leaves = np.flatnonzero(skeleton.left == LEAF)
    listed = nodes[order]
    is_leaf = listed["if_true"] == LEAF
    integers = {
        "nodes_treeids": tree[order],
        "nodes_nodeids": number[order],
        "nodes_featureids": np.maximum(trees.feature[listed["source"]], 0),
        "nodes_truenodeids": np.where(is_leaf, 0, number[listed["if_true"]]),
        "nodes_falsenodeids": np.where(is_leaf, 0, number[listed["if_false"]]),
        "nodes_missing_value_tracks_true": (listed["missing_is_true"] & ~is_leaf).astype(int),
        "target_treeids": tree[leaves],
        "target_nodeids": number[leaves],
        "target_ids": tree[leaves],
    }
    return {name: values.tolist() for name, values in integers.items()} | {
        "nodes_modes": np.where(is_leaf, b"LEAF", b"BRANCH_LEQ").tolist(),
        "nodes_values_as_tensor": tensor(np.where(is_leaf, 0.0, listed["threshold"])),
        "target_weights_as_tensor": tensor(np.arange(len(leaves), dtype=np.float64)),
        "n_targets": trees.n_trees,
    }


def _threshold_tests(skeleton: Skeleton) -> np.ndarray:
    """Return the model's nodes in their order, followed by the extra nodes of nominal splits.

    Every test is x <= threshold, because ONNX Runtime 1.21 and 1.22 misroute trees that only test
    for equality. A nominal split becomes a binary search among the codes at which its side changes.
    That keeps paths short, which matters because ONNX Runtime loads a path by recursion.
    """
    trees = skeleton.trees
    nodes = np.empty(trees.node_count, _NODE)
    nodes["source"] = np.arange(trees.node_count)
    nodes["threshold"] = trees.threshold
    nodes["if_true"], nodes["if_false"] = skeleton.left, skeleton.left + 1
    nodes["missing_is_true"] = trees.missing_go_to_left
    further: list[tuple] = []

    def add(split: int, threshold: float, if_true: int, if_false: int) -> int:
        further.append((split, threshold, if_true, if_false, True))
        return trees.node_count + len(further) - 1

    def search(split: int, cuts: list[float], sides: tuple[int, int]) -> int:
        """Add a binary search. Codes below `cuts[0]` go to `sides[0]`; each cut swaps sides."""
        if not cuts:
            return sides[0]
        middle = len(cuts) // 2
        below = search(split, cuts[:middle], sides)
        above = search(split, cuts[middle + 1 :], sides if middle % 2 else sides[::-1])
        if above in sides:
            # ONNX Runtime lets only true branches share a node. So a test that always holds leads
            # there, and its false branch ends in a leaf that no row reaches.
            above = add(split, np.inf, above, add(split, 0.0, LEAF, LEAF))
        return add(split, cuts[middle], below, above)

    for split in np.flatnonzero(np.isnan(trees.threshold) & (skeleton.left != LEAF)).tolist():
        codes = categories_of(trees.category_keys, split)
        first, *cuts = np.setxor1d(codes - 0.5, codes + 0.5).tolist() or [np.inf]
        # Listed levels go the other way than missing values.
        left, missing_left = int(skeleton.left[split]), bool(trees.missing_go_to_left[split])
        listed, others = (left + 1, left) if missing_left else (left, left + 1)
        nodes[split] = (split, first, others, search(split, cuts, (listed, others)), True)
    return np.concatenate([nodes, np.array(further, _NODE)])


def _check_limits(skeleton: Skeleton, nodes: np.ndarray) -> None:
    """Refuse trees that are too large for an ONNX file, or too deep for ONNX Runtime."""
    n_bytes = len(nodes) * _BYTES_PER_NODE + skeleton.trees.values.nbytes // 2
    if len(nodes) > _MOST_NODES or n_bytes > _MOST_BYTES:
        raise ValueError(
            f"This model needs {len(nodes):,} nodes or more, too many for the 2 GB of an ONNX "
            "file. Fit fewer or smaller trees."
        )
    n_tests = np.ceil(np.log2(np.bincount(nodes["source"]))) + 1  # for each node of the model
    longest = sum(int(n_tests[splits].max(initial=0)) for splits in skeleton.splits_by_depth)
    if longest > MOST_TESTS_ON_A_PATH:
        raise ValueError(
            f"A path in this model has up to {longest:,} tests, and ONNX Runtime may crash on more "
            f"than {MOST_TESTS_ON_A_PATH:,}. Fit with a smaller max_depth, or use to_sql."
        )
