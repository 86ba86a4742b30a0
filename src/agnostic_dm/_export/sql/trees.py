"""A tree as a CASE expression, and a forest or a boosted model as a sum of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays import to_numpy
from ..._engines.contract.tree_state import LEAF
from ..._runtime.parameters import bad_parameter, check_choice
from ..._trees.fitted.model import FittedTrees
from ..._trees.fitted.nodes import n_values
from ..._trees.reading.outline import Outline
from .writer import GROUP_SIZE, Writer, wanted_position

_MOST_LEAVES = 50_000
_MOST_LEAVES_WRITTEN = 1_000_000  # A forest's trees are written for each class.
_MOST_LEVELS_WRITTEN = 10_000_000
# For float32 rows, `predict` rounds a forest's shares to float32 before it compares them, so votes
# tie that differ in their last bits. Adding this to a share leaves it the same 24 bits.
_ROUNDS_TO_FLOAT32 = 2.0**28
_LONGEST_VOTE = 400  # SQLite allows 1,000 levels, and counts those in a subquery twice.


def tree_to_sql(
    model: FittedTrees, output: str, target: Any, feature_names: Any, dialect: Any
) -> str:
    writer, outline = Writer(model, feature_names, dialect), Outline.of(model)
    for_classes = ("probability",) if model.n_classes else ()
    if check_choice("output", output, ("prediction", *for_classes, "leaf")) == "leaf":
        if target is not None:
            raise bad_parameter("target", target, f"None with output={output!r}")
        results = np.arange(len(outline.values))
    elif (position := wanted_position(model, output, target)) is not None:
        results = outline.values[:, position]
    else:
        results = to_numpy(model.classes)[outline.values.argmax(axis=1)]
    return writer.finish(_case_writer(outline, writer)(0, results))


def ensemble_to_sql(
    model: FittedTrees, output: str, target: Any, feature_names: Any, dialect: Any
) -> str:
    writer = Writer(model, feature_names, dialect)
    position = wanted_position(model, output, target)
    n_leaves = (model.trees.node_count + model.trees.n_trees) // 2
    n_written = n_leaves * (n_values(model.trees) if position is None else 1)
    if model.combination.link == "sorted" and writer.dialect.subquery is None:
        n_written *= 2 * model.n_targets  # Each quantile is compared with all the others.
    count = "max_iter" if model.is_boosted else "n_estimators"
    way_out = f"Lower {count} or max_leaf_nodes, or use to_onnx."
    if n_leaves > _MOST_LEAVES or n_written > _MOST_LEAVES_WRITTEN:
        raise ValueError(
            f"This model has {n_leaves:,} leaves. SQL takes {_MOST_LEAVES:,}, and writes at most "
            f"{_MOST_LEAVES_WRITTEN:,} where each class or quantile repeats them. {way_out}"
        )
    if (n_levels := _n_ranked_levels_listed(model) * n_written // n_leaves) > _MOST_LEVELS_WRITTEN:
        raise ValueError(
            f"This model's splits list {n_levels:,} levels, and SQL takes "
            f"{_MOST_LEVELS_WRITTEN:,}. {way_out}"
        )
    return writer.finish(_combination(model, position, writer))


def _n_ranked_levels_listed(model: FittedTrees) -> int:
    """Count the levels that go against missing values, over the splits by the order of levels."""
    trees = model.trees
    feature, threshold, missing_left = map(
        to_numpy, (trees.feature, trees.threshold, trees.missing_go_to_left)
    )
    of_columns = np.array([len(c.categories) * c.is_ranked for c in model.schema.columns])
    n_levels = np.where((feature < 0) | np.isnan(threshold), 0, of_columns[np.maximum(feature, 0)])
    n_left = np.clip(np.nan_to_num(np.floor(threshold)) + 1, 0, n_levels)
    return int(np.where(missing_left, n_levels - n_left, n_left).sum())


def _combination(model: FittedTrees, position: int | None, writer: Writer) -> str:
    """Write the sum of the trees and its link: the output at `position`, or with None a label."""
    scale, offset, link, cycle = model.combination
    outline = Outline.of(model)
    write = _case_writer(outline, writer)
    # Whether a vote ties can hang on the order in which shares are added, unless they are 0 or 1.
    is_vote = position is None and link == "identity"
    keeps_order = is_vote and (outline.values[outline.skeleton.left == LEAF] % 1).any()
    longest = _LONGEST_VOTE if keeps_order else GROUP_SIZE

    def raw(index: int) -> str:
        roots = outline.skeleton.roots[index % cycle :: cycle].tolist()
        terms = [write(root, outline.values[:, index // cycle]) for root in roots]
        total = writer.sum(terms, longest)
        total = total if scale == 1 else f"{total} / {writer.literal(float(scale))}"
        return f"({total} + {writer.literal(offset[index])})" if offset else total

    is_float32 = model.float32_will_do and all(c.is_float32 for c in model.schema.columns)
    if is_vote and is_float32:
        rounding = writer.literal(_ROUNDS_TO_FLOAT32)
        return writer.likeliest([f"({raw(index)} + {rounding})" for index in range(model.n_raw)])
    return writer.inverse_link(link, raw, model.n_raw, position)


def _case_writer(outline: Outline, writer: Writer) -> Callable[[int, np.ndarray], str]:
    """Return a function that writes a tree, given its root and each leaf's result by node.

    Databases limit how deeply CASE nests. So of two children the one that needs less nesting gets
    a CASE of its own, and the other goes on in the same list of WHENs. The depth is then at most
    log2 of the number of leaves.
    """
    nesting = _nesting(outline)

    def expression(node: int, results: np.ndarray, indent: str = "") -> str:
        clauses = []
        while children := outline.children(node):
            inner, onward = sorted(children, key=nesting.__getitem__)
            feature, condition = outline.step(node, inner)
            test = writer.column(feature).meets(condition)
            result = expression(inner, results, indent + "  ")
            clauses.append(f"{indent}  WHEN {test} THEN {result}\n")
            node = onward
        last = writer.literal(results[node])
        return f"CASE\n{''.join(clauses)}{indent}  ELSE {last}\n{indent}END" if clauses else last

    return expression


def _nesting(outline: Outline) -> np.ndarray:
    """Return how deeply CASE nests below each node, which is its Strahler number."""
    skeleton = outline.skeleton
    nesting = np.zeros(len(skeleton.left), np.int64)
    for nodes in reversed(skeleton.splits_by_depth):
        left, right = nesting[skeleton.left[nodes]], nesting[skeleton.left[nodes] + 1]
        nesting[nodes] = np.maximum(left, right) + (left == right)
    return nesting
