"""A tree as boxes and lines, laid out in points from the measured size of its text."""

import textwrap
from typing import Any, NamedTuple

import numpy as np

from .._engines.contract.tree_state import LEAF
from .._estimators.base import fitted_model
from .._estimators.trees import DecisionTree
from .._trees.reading.outline import Outline
from ._canvas import LITERAL, class_colours, get_axes, tint

_FONT, _LINE, _PADDING = 9.0, 11.5, 5.0  # points
_BETWEEN_SIBLINGS, _BETWEEN_DEPTHS = 7.0, 24.0  # points
_LINE_LENGTH = 30  # characters
_WIDEST_TOP_DOWN = 12 * 72  # points; a wider tree grows to the right
_PAGE = 14 * 72  # points; the side of the square that the default depth must fit
_DEPTH_ALWAYS_SHOWN = 4
_MAX_LEAVES = 256


def tree(
    model: Any,
    *,
    ax: Any = None,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    plain: bool = True,
) -> Any:
    """Draw a fitted tree, or as much of its top as fits on a page.

    Each box has the condition that leads to it, its prediction and its size. The tree grows
    downward, or to the right where that would be too wide.

    Parameters
    ----------
    model : DecisionTreeClassifier or DecisionTreeRegressor
        Fitted. Of a forest, pass one of its `estimators_`.
    ax : matplotlib Axes, optional
        On these the text is scaled to fit. The default is a new figure, sized to the tree.
    max_depth : int, optional
        The deepest nodes to show, with at most 256 leaves. By default those that fit on 14 by 14
        inches, and at least down to depth 4.
    feature_names : list of str, optional
        By default a frame's column names, or x0, x1 and so on.
    class_names : list of str, optional
        In the order of `classes_`. By default the labels.
    plain : bool, default=True
        Whether to leave out "or missing" for a column that had no null in training.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], ["a", "a", "b", "b"]
    >>> tree = adm.DecisionTreeClassifier().fit(X, y)
    >>> ax = adm.plot.tree(tree, feature_names=["age"])
    """
    if not isinstance(model, DecisionTree):
        raise TypeError(
            f"model must be a decision tree; got {type(model).__name__}. "
            "For a forest, pass one of its estimators_."
        )
    outline = Outline.of(fitted_model(model), feature_names, class_names, plain)
    full_depth = outline.skeleton.trees.max_depth
    shown_depth = _depth_that_fits(outline) if max_depth is None else max_depth
    visits, lines, sizes, depth_axis, centres, extent = _Layout.of(outline, shown_depth)
    is_cut = max_depth is None and shown_depth < full_depth
    is_new = ax is None
    ax = get_axes(ax)
    if is_cut:
        extent = np.add(extent, [0, 2 * _LINE])
        caption = (
            f"Depth {shown_depth} of {full_depth}. … marks a cut branch; max_depth shows more."
        )
        ax.text(0.5, 0.005, caption, transform=ax.transAxes, ha="center", va="bottom", size=_FONT)
    if is_new:
        ax.figure.set_layout_engine("none")
        ax.figure.set_size_inches(extent / 72)
        ax.set_position((0, 0, 1, 1))
    available = ax.get_window_extent().size * 72 / ax.figure.dpi
    scale = min(*(available / extent), 1.5)
    margin = (available / scale - extent) / 2
    ax.set(xlim=(-margin[0], extent[0] + margin[0]), ylim=(extent[1] + margin[1], -margin[1]))
    ax.set_axis_off()

    colours = _colours(outline, list(lines))
    for node, parent, _ in visits:
        if parent != LEAF:  # The root has no parent.
            ax.plot(*_link(centres, sizes, parent, node, depth_axis).T, c="0.45", lw=0.8 * scale)
        _draw_box(ax, centres[node], sizes[node], lines[node], colours[node], scale)
    return ax


class _Layout(NamedTuple):
    """The nodes that are shown, and where their boxes stand. Lengths are in points."""

    visits: list[tuple[int, int, int]]  # (node, parent, depth), with parents before children
    lines: dict[int, list[tuple[str, str]]]  # each node's lines of text, with their font weights
    sizes: dict[int, np.ndarray]  # each box's (width, height)
    depth_axis: int  # 1 if the tree grows downward, 0 if to the right
    centres: dict[int, np.ndarray]  # each box's (x, y)
    extent: np.ndarray  # the whole picture's (width, height)

    @classmethod
    def of(cls, outline: Outline, max_depth: int) -> "_Layout":
        visits = list(outline.walk(max_depth))
        if len(visits) > 2 * _MAX_LEAVES:
            raise ValueError(
                f"The picture would have {(len(visits) + 1) // 2} leaves; at most {_MAX_LEAVES} "
                "can be read. Pass max_depth=4, or prune the tree."
            )
        lines = {node: _lines(outline, node, parent, d == max_depth) for node, parent, d in visits}
        sizes = {node: _box_size(text) for node, text in lines.items()}
        downward = cls(visits, lines, sizes, 1, *_lay_out(outline, visits, sizes, 1))
        if downward.extent[0] <= _WIDEST_TOP_DOWN:
            return downward
        return cls(visits, lines, sizes, 0, *_lay_out(outline, visits, sizes, 0))


def _depth_that_fits(outline: Outline) -> int:
    full_depth = outline.skeleton.trees.max_depth
    depth = min(_DEPTH_ALWAYS_SHOWN, full_depth)
    while depth < full_depth and _Layout.of(outline, depth + 1).extent.max() <= _PAGE:
        depth += 1
    return depth


def _lines(outline: Outline, node: int, parent: int, is_last: bool) -> list[tuple[str, str]]:
    """Return the text and the font weight of each line in a node's box."""
    parts = [
        (outline.step_text(parent, node, brief=True), "normal"),
        ("→ " + outline.prediction_text(node), "bold"),
        (outline.size_text(node) + " …" * bool(is_last and outline.children(node)), "normal"),
    ]
    wrap = textwrap.TextWrapper(_LINE_LENGTH, break_on_hyphens=False).wrap
    return [(line, weight) for text, weight in parts for line in wrap(text)]


def _box_size(lines: list[tuple[str, str]]) -> np.ndarray:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    measure = text_to_path.get_text_width_height_descent
    width = max(measure(t, FontProperties(size=_FONT, weight=w), False)[0] for t, w in lines)
    return np.array([1.06 * width, _LINE * len(lines)]) + 2 * _PADDING  # Hinting widens text.


def _lay_out(
    outline: Outline, visits: list[tuple[int, int, int]], sizes: dict[int, np.ndarray], along: int
) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """Return the boxes' centres and the picture's size, with depth running on the axis `along`.

    Each subtree has a band of its own, as broad as its box or as its children's bands together.
    """
    across = 1 - along
    band: dict[int, float] = {}
    shown = {node: [c for c in outline.children(node) if c in sizes] for node in sizes}
    thickness = np.zeros(max(depth for *_, depth in visits) + 1)
    for node, _, depth in reversed(visits):
        band[node] = max(sizes[node][across] + _BETWEEN_SIBLINGS, sum(band[c] for c in shown[node]))
        thickness[depth] = max(thickness[depth], sizes[node][along] + _BETWEEN_DEPTHS)
    start = {0: 0.0}
    for node, *_ in visits:
        if shown[node]:
            left, right = shown[node]
            start[left] = start[node] + (band[node] - band[left] - band[right]) / 2
            start[right] = start[left] + band[left]
    centres: dict[int, np.ndarray] = {}
    for node, _, depth in reversed(visits):
        middle = np.mean([centres[c][across] for c in shown[node]] or start[node] + band[node] / 2)
        half = (sizes[node][across] + _BETWEEN_SIBLINGS) / 2
        middle = np.clip(middle, start[node] + half, start[node] + band[node] - half)
        down = thickness[:depth].sum() + (sizes[node][along] + _BETWEEN_DEPTHS) / 2
        centres[node] = np.roll([down, middle], along)
    return centres, np.roll([thickness.sum(), band[0]], along)


def _link(
    centres: dict[int, np.ndarray], sizes: dict[int, np.ndarray], parent: int, node: int, along: int
) -> np.ndarray:
    """Return the points (4, 2) of the line to a child, which turns twice in the gap before it."""
    points = np.array([centres[parent], centres[parent], centres[node], centres[node]])
    points[1:3, along] = centres[node][along] - (sizes[node][along] + _BETWEEN_DEPTHS) / 2
    return points


def _colours(outline: Outline, nodes: list[int]) -> dict[int, np.ndarray]:
    """Colour each node by its class, stronger when it is purer; or stronger for a higher mean."""
    values = outline.values[nodes]
    if outline.class_names:
        colour = class_colours(values.shape[1])[values.argmax(axis=1)]
        strength = values.max(axis=1, keepdims=True) ** 2
    else:
        colour = class_colours(1)
        strength = (values[:, :1] - values[:, 0].min()) / (np.ptp(values[:, 0]) or 1)
    return dict(zip(nodes, tint(colour, 0.5 * strength), strict=True))


def _draw_box(
    ax: Any,
    centre: np.ndarray,
    size: np.ndarray,
    lines: list[tuple[str, str]],
    colour: np.ndarray,
    scale: float,
) -> None:
    from matplotlib.patches import FancyBboxPatch

    corner = centre - size / 2
    style: dict[str, Any] = {"fc": colour, "ec": "0.45", "lw": 0.8 * scale, "zorder": 2.5}
    ax.add_patch(
        FancyBboxPatch(tuple(corner), size[0], size[1], "round,pad=0,rounding_size=4", **style)
    )
    for index, (text, weight) in enumerate(lines):
        baseline = corner[1] + _PADDING + _LINE * (index + 0.77)
        font = {"size": _FONT * scale, "weight": weight, "color": "black"}
        ax.text(centre[0], baseline, text, ha="center", **font, **LITERAL)
