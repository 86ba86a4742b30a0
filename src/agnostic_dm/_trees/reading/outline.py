"""A fitted tree node by node in the user's names, as indented text or in Graphviz's DOT."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ..._data.schema import Column
from ..._engines.contract.tree_state import LEAF
from ..._runtime.forks import cached_property
from ..._runtime.parameters import bad_parameter, check_flag, check_integer
from ..fitted.model import FittedTrees
from ..fitted.nodes import categories_of
from ..fitted.skeleton import Skeleton
from .conditions import Condition, Subset, branch, in_words, printable


@dataclass(frozen=True)
class Outline:
    """One tree on the host, with the names in which its splits and predictions are written."""

    skeleton: Skeleton
    columns: tuple[Column, ...]
    class_names: list[str]  # empty for a regressor
    weighted: bool  # whether a node's shares of the weight may differ from those of the rows
    plain: bool  # whether missing values go unmentioned for a column that had none in training

    @classmethod
    def of(
        cls,
        model: FittedTrees,
        feature_names: Any = None,
        class_names: Any = None,
        plain: Any = False,
    ) -> "Outline":
        schema = model.schema
        names = read_names("feature_names", feature_names, schema.names)
        columns = tuple(replace(c, name=n) for c, n in zip(schema.columns, names, strict=True))
        if class_names is not None and not model.n_classes:
            raise bad_parameter("class_names", class_names, "None for a regressor")
        class_names = read_names("class_names", class_names, model.class_names)
        skeleton = Skeleton.of(model.trees)
        # The repeats of a bootstrap are weights too.
        weighs_otherwise = skeleton.trees.weighted_n_node_samples != skeleton.trees.n_node_samples
        weighted = model.weighted or bool(weighs_otherwise.any())
        return cls(skeleton, columns, class_names, weighted, check_flag("plain", plain))

    @cached_property
    def values(self) -> np.ndarray:
        """Each node's prediction, as (nodes, classes or targets)."""
        return self.skeleton.trees.values

    def children(self, node: int) -> tuple[int, ...]:
        left = int(self.skeleton.left[node])
        return () if left == LEAF else (left, left + 1)

    def walk(self, max_depth: Any = None) -> Iterator[tuple[int, int, int]]:
        """Yield (node, parent, depth), each node before its descendants, left before right."""
        limit = np.inf if max_depth is None else check_integer("max_depth", max_depth, 0)
        pending = [(0, LEAF, 0)]
        while pending:
            node, _, depth = visited = pending.pop()
            yield visited
            if depth < limit:
                pending += [(child, node, depth + 1) for child in self.children(node)[::-1]]

    def step(self, parent: int, child: int) -> tuple[int, Condition]:
        """Return the input that `parent` tests, and the condition that leads to `child`."""
        trees = self.skeleton.trees
        feature = int(trees.feature[parent])
        return feature, branch(
            self.columns[feature],
            float(trees.threshold[parent]),
            categories_of(trees.category_keys, parent),
            bool(trees.missing_go_to_left[parent]),
            left=child == self.children(parent)[0],
        )

    def step_text(self, parent: int, child: int, *, brief: bool = False) -> str:
        if parent == LEAF:
            return "all rows"
        feature, condition = self.step(parent, child)
        if brief or self.plain:
            condition = self._of_those_that_arrive(parent, feature, condition)
        return in_words(self.columns[feature], condition, brief=brief, plain=self.plain)

    def _of_those_that_arrive(self, node: int, feature: int, condition: Condition) -> Condition:
        """Leave out the levels that an earlier split sent elsewhere: none arrives here."""
        while isinstance(condition, Subset) and node:
            node, child = int(self.skeleton.parent[node]), node
            if self.skeleton.trees.feature[node] == feature:
                condition = condition.intersect(cast(Subset, self.step(node, child)[1]))
        return condition

    def prediction_text(self, node: int) -> str:
        if not self.class_names:
            return ", ".join(f"{mean:.6g}" for mean in self.values[node])
        return printable(self.class_names[int(self.values[node].argmax())])

    def size_text(self, node: int) -> str:
        n_rows = int(self.skeleton.trees.n_node_samples[node])
        rows = f"{n_rows:,} row{'s' * (n_rows != 1)}"
        if not self.class_names:
            return rows
        share = self.values[node].max()  # Only a pure node may read 100%.
        total = f"the weight of {rows}" if self.weighted else rows
        return f"{share if share == 1 else min(share, 0.99):.0%} of {total}"


def as_text(outline: Outline, max_depth: Any) -> str:
    lines = []
    for node, parent, depth in outline.walk(max_depth):
        mark = " *" if not outline.children(node) else " ..." * (depth == max_depth)
        summary = f"{outline.prediction_text(node)} ({outline.size_text(node)}){mark}"
        lines.append(f"{'|  ' * depth}[{node}] {outline.step_text(parent, node)} -> {summary}")
    return "\n".join(lines)


def as_dot(outline: Outline, max_depth: Any) -> str:
    lines = ["node [shape=box, style=rounded, fontname=Helvetica];", "edge [fontname=Helvetica];"]
    for node, parent, depth in outline.walk(max_depth):
        cut_off = ["..."] if outline.children(node) and depth == max_depth else []
        label = _label(outline.prediction_text(node), outline.size_text(node), *cut_off)
        lines.append(f"{node} [label={label}];")
        if parent != LEAF:
            condition = outline.step_text(parent, node, brief=True)
            lines.append(f"{parent} -> {node} [label={_label(condition)}];")
    return "digraph tree {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _label(*lines: str) -> str:
    """Quote lines of text as one label."""
    # Graphviz reads backslash escapes and HTML entities even in a quoted string.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def read_names(argument: str, value: Any, default: list[str]) -> list[str]:
    """Check a list of names that the caller passed in place of the model's own."""
    if value is None:
        return default
    is_list = np.iterable(value) and not isinstance(value, str)
    if not is_list or len(names := list(value)) != len(default):
        raise bad_parameter(argument, value, f"None or a list of {len(default)} names")
    return list(map(str, names))
