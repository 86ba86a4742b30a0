"""An input along an axis: numbers, times or categories."""

from typing import Any

import numpy as np

from .._data.schema import QUANTITATIVE, Column
from .._data.values import NANOSECONDS, time_text
from ..tree.reading.words import printable
from ._canvas import PLAIN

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
