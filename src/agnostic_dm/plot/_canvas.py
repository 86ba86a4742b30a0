"""What all pictures share: their axes, their colours, and how users' text is set."""

from typing import Any

import numpy as np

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
