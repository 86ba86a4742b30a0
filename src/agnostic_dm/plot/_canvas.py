"""What all pictures share: their axes, their colours, and how users' text is set."""

from typing import Any

import numpy as np

from .._data.schema import QUANTITATIVE, Column
from .._data.values import NANOSECONDS, time_text
from .._trees.reading.conditions import printable

# Without these, matplotlib would read dollar signs and backslashes in a name as mathematics.
PLAIN = {"parse_math": False, "usetex": False}


def axes(ax: Any, inches: tuple[float, float] | None = None, grid: tuple[int, int] = (1, 1)) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('Plots need matplotlib: pip install "agnostic-dm[plot]".') from error
    return pyplot.subplots(*grid, figsize=inches, layout="constrained")[1]


def class_colours(n_classes: int) -> np.ndarray:
    """(classes, 3)"""
    from matplotlib import colormaps

    if n_classes <= 10:
        return colormaps["tab10"](np.arange(n_classes))[:, :3]
    return colormaps["turbo"](np.linspace(0.05, 0.95, n_classes))[:, :3]


def tint(colour: np.ndarray, strength: Any) -> np.ndarray:
    """White at strength 0."""
    return 1 - strength * (1 - colour)


def legend(ax: Any, handles: list[Any], labels: list[str]) -> None:
    # Labels are set afterwards, because a legend drops one that starts with an underscore.
    box = ax.legend(handles, ["label"] * len(labels), fontsize="small")
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)


def add_caption(ax: Any, *lines: str) -> None:
    """What the picture leaves out. It stands at the right, so the caller's title stays."""
    if lines:
        ax.set_title("\n".join(lines), loc="right", size="small", color="0.35", **PLAIN)


# An input along an axis: numbers, times or categories.

_MOST_TICKS = 80
_MOST_SLANTED_TICKS = 20


def grid_over(column: Column, values: np.ndarray, n_steps: int) -> np.ndarray:
    """Every category; or even steps over the values and a little beyond."""
    present = values[values == values].astype(np.float64)
    if not len(present):
        raise ValueError(f"Column {column.name!r} has no values to draw. Choose another.")
    if column.kind != QUANTITATIVE:
        return np.arange(float(len(column.categories)))
    margin = 0.04 * np.ptp(present) or 0.5
    return np.linspace(present.min() - margin, present.max() + margin, n_steps)


def label_axis(axis: Any, column: Column, name: str) -> None:
    axis.set_label_text(printable(name), **PLAIN)
    if column.kind != QUANTITATIVE:
        ticks = list(range(0, len(column.categories), -(-len(column.categories) // _MOST_TICKS)))
        labels = [printable(str(column.categories[tick])) for tick in ticks]
    elif column.time:
        low, high = axis.get_view_interval()
        ticks = sorted({int(tick) for tick in axis.get_ticklocs() if low <= tick <= high})
        labels = [time_text(tick * NANOSECONDS[column.unit], column.time) for tick in ticks]
    else:
        return
    is_crowded = axis.axis_name == "x" and sum(map(len, labels)) > 40
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if is_crowded else {}
    if is_crowded and len(ticks) > _MOST_SLANTED_TICKS:
        slant = {"rotation": 90, "size": "small"}
    axis.set_ticks(ticks, labels, **slant, **PLAIN)
