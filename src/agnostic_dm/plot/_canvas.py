"""What all plots share: their axes, colours, legends and labels."""

from typing import Any

import numpy as np

from .._data.schema import QUANTITATIVE, Column
from .._data.values import NANOSECONDS, time_text
from .._trees.reading.conditions import printable

# Without these, matplotlib would read dollar signs and backslashes in a name as mathematics.
LITERAL = {"parse_math": False, "usetex": False}
_MAX_TICKS = 80
_MAX_SLANTED_TICKS = 20


def get_axes(
    ax: Any, inches: tuple[float, float] | None = None, grid: tuple[int, int] = (1, 1)
) -> Any:
    """Return `ax`, or if that is None, the axes of a new figure with a `grid` of them."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('Plots need matplotlib: pip install "agnostic-dm[plot]".') from error
    return pyplot.subplots(*grid, figsize=inches, layout="constrained")[1]


def class_colours(n_classes: int) -> np.ndarray:
    """Return an RGB colour for each class, as an array (classes, 3)."""
    from matplotlib import colormaps

    if n_classes <= 10:
        return colormaps["tab10"](np.arange(n_classes))[:, :3]
    return colormaps["turbo"](np.linspace(0.05, 0.95, n_classes))[:, :3]


def tint(colour: np.ndarray, strength: Any) -> np.ndarray:
    """Mix a colour with white. Strength 0 gives white, and 1 the colour itself."""
    return 1 - strength * (1 - colour)


def legend(ax: Any, handles: list[Any], labels: list[str]) -> None:
    """Add a legend that shows the labels exactly as they are written."""
    # Labels are set afterwards, because a legend drops one that starts with an underscore.
    box = ax.legend(handles, ["label"] * len(labels), fontsize="small")
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def add_caption(ax: Any, *lines: str) -> None:
    """Add a note above the plot. It stands at the right, so that the caller's title stays."""
    if lines:
        ax.set_title("\n".join(lines), loc="right", size="small", color="0.35", **LITERAL)


def label_axis(axis: Any, column: Column, name: str) -> None:
    """Name an axis, and label its ticks with the column's categories or times if it has them."""
    axis.set_label_text(printable(name), **LITERAL)
    if column.kind != QUANTITATIVE:
        ticks = list(range(0, len(column.categories), -(-len(column.categories) // _MAX_TICKS)))
        labels = [printable(str(column.categories[tick])) for tick in ticks]
    elif column.time:
        low, high = axis.get_view_interval()
        ticks = sorted({int(tick) for tick in axis.get_ticklocs() if low <= tick <= high})
        labels = [time_text(tick * NANOSECONDS[column.unit], column.time) for tick in ticks]
    else:
        return
    is_crowded = axis.axis_name == "x" and sum(map(len, labels)) > 40
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if is_crowded else {}
    if is_crowded and len(ticks) > _MAX_SLANTED_TICKS:
        slant = {"rotation": 90, "size": "small"}
    axis.set_ticks(ticks, labels, **slant, **LITERAL)
