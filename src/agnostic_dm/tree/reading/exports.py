"""A tree as indented text, and in Graphviz's DOT language."""

from typing import Any

from ..._engines.contract.trees.state import LEAF
from .outline import Outline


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
    # Graphviz reads backslash escapes and HTML entities even in a quoted string.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
