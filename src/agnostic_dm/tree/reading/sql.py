"""A tree as one SQL CASE expression."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._runtime.parameters import bad_parameter, check_choice
from ..fitted.model import FittedTrees
from .outline import Outline
from .sql_conditions import SqlColumn
from .sql_values import literal


def tree_to_sql(model: FittedTrees, output: str, target: Any, feature_names: Any) -> str:
    outline = Outline.of(model, feature_names)
    for_classes = ("probability",) if model.n_classes else ()
    check_choice("output", output, ("prediction", *for_classes, "leaf"))
    if output == "probability" or (output == "prediction" and not model.n_classes):
        results = outline.values[:, model.output_position(target)]
    elif target is not None:
        raise bad_parameter("target", target, f"None with output={output!r}")
    elif output == "leaf":
        results = np.arange(len(outline.values))
    else:
        results = to_numpy(model.classes)[outline.values.argmax(axis=1)]
    return case_writer(outline)(0, results)


def case_writer(outline: Outline) -> Callable[[int, np.ndarray], str]:
    """A function of a tree's root, and of each leaf's result by node.

    Databases limit how deeply CASE nests. So of two children the one that needs less nesting gets
    a CASE of its own, and the other goes on in the same list of WHENs. The depth is then at most
    log2 of the number of leaves.
    """
    nesting = _nesting(outline)
    columns = list(map(SqlColumn, outline.columns))

    def expression(node: int, results: np.ndarray, indent: str = "") -> str:
        clauses = []
        while children := outline.children(node):
            inner, onward = sorted(children, key=nesting.__getitem__)
            feature, condition = outline.step(node, inner)
            test = columns[feature].meets(condition)
            result = expression(inner, results, indent + "  ")
            clauses.append(f"{indent}  WHEN {test} THEN {result}\n")
            node = onward
        last = literal(results[node])
        return f"CASE\n{''.join(clauses)}{indent}  ELSE {last}\n{indent}END" if clauses else last

    return expression


def _nesting(outline: Outline) -> np.ndarray:
    skeleton = outline.skeleton
    nesting = np.zeros(len(skeleton.left), np.int64)
    for nodes in reversed(skeleton.splits_by_depth):
        left, right = nesting[skeleton.left[nodes]], nesting[skeleton.left[nodes] + 1]
        nesting[nodes] = np.maximum(left, right) + (left == right)
    return nesting
