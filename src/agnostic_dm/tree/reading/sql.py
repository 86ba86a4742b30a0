"""A tree as one SQL CASE expression."""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._data.schema import ORDINAL, Column
from ..._data.values import DURATIONS, time_text
from ..._runtime.parameters import bad_parameter, check_choice
from ..fitted.model import FittedTrees
from .conditions import Condition, Subset, exact_number, first_time_beyond
from .outline import Outline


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
    return _case_expression(outline, results)


def _case_expression(outline: Outline, results: np.ndarray) -> str:
    """`results` has each leaf's value, by node.

    Databases limit how deeply CASE nests. So of two children the one that needs less nesting gets
    a CASE of its own, and the other goes on in the same list of WHENs. The depth is then at most
    log2 of the number of leaves.
    """
    nesting = _nesting(outline)

    def expression(node: int, indent: str) -> str:
        clauses = []
        while children := outline.children(node):
            inner, onward = sorted(children, key=nesting.__getitem__)
            feature, condition = outline.step(node, inner)
            test = _test(outline.columns[feature], condition)
            clauses.append(f"{indent}  WHEN {test} THEN {expression(inner, indent + '  ')}\n")
            node = onward
        last = _literal(results[node])
        return f"CASE\n{''.join(clauses)}{indent}  ELSE {last}\n{indent}END" if clauses else last

    return expression(0, "")


def _nesting(outline: Outline) -> np.ndarray:
    skeleton = outline.skeleton
    nesting = np.zeros(len(skeleton.left), np.int64)
    for nodes in reversed(skeleton.splits_by_depth):
        left, right = nesting[skeleton.left[nodes]], nesting[skeleton.left[nodes] + 1]
        nesting[nodes] = np.maximum(left, right) + (left == right)
    return nesting


def _test(column: Column, condition: Condition) -> str:
    """For one side of one split. A comparison with NULL is not true, so NULL fails unless named."""
    name = _quoted(column.name, '"')
    if column.kind == ORDINAL and not isinstance(condition, Subset):
        condition = condition.as_subset(len(column.categories))
    if isinstance(condition, Subset):
        listed = ", ".join(_literal(column.categories[code]) for code in sorted(condition.listed))
        test = f"{name} {'NOT IN' if condition.missing else 'IN'} ({listed})"
    elif condition.is_empty:
        return f"{name} IS NULL"
    elif condition.low > -math.inf:
        test = f"{name} {'>=' if column.time else '>'} {_bound(column, condition.low)}"
    elif condition.high < math.inf:
        test = f"{name} {'<' if column.time else '<='} {_bound(column, condition.high)}"
    else:
        return f"{name} IS NOT NULL"
    return f"({test} OR {name} IS NULL)" if condition.missing else test


def _bound(column: Column, threshold: float) -> str:
    if column.time is None:
        return exact_number(threshold)
    nanoseconds = first_time_beyond(column, threshold)
    if column.time == DURATIONS:
        return f"{Decimal(f'{nanoseconds}e-9'):f}".rstrip("0").rstrip(".")
    return _literal(time_text(nanoseconds, column.time))


def _literal(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float | np.integer | np.floating):
        return repr(np.asarray(value).item())
    return _quoted(str(value), "'")


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Rename it and fit again.")
    return quote + text.replace(quote, 2 * quote) + quote
