"""Partial dependence, as lines or as a map."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._data.schema import NOMINAL
from .._runtime.parameters import bad_parameter
from .._trees.explaining.dependence import PartialDependence, encoded_axes, output_position
from .._trees.reading.conditions import printable
from ._canvas import LITERAL, add_caption, get_axes, label_axis, legend

_MAX_CURVES = 200
_MAX_LEVELS_WIDE = 80  # The figure stops growing wider at this many levels.


def partial_dependence(result: Any, *, ax: Any = None, target: Any = None) -> Any:
    """Draw the mean prediction over a grid: lines for one input, a map for two.

    Parameters
    ----------
    result : PartialDependence
        The result of a model's `partial_dependence`. Up to 200 individual curves are drawn.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.
    target : label or int, optional
        A class, or the position of one of several targets. The default is the second of two
        classes; else lines show them all.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 6.0, 7.0]
    >>> tree = adm.DecisionTreeRegressor().fit(X, y)
    >>> ax = adm.plot.partial_dependence(tree.partial_dependence(X, 0))
    """
    if not isinstance(result, PartialDependence):
        raise TypeError(
            f"result must be model.partial_dependence(...); got {type(result).__name__}."
        )
    (column, across), *others = inputs = encoded_axes(result).inputs
    average = to_numpy(result.average)
    names = list(result.outputs)
    average = average.reshape(*(len(grid) for _, grid in inputs), -1)  # (*grids, outputs)
    if (chosen := _single_output(result, target, is_map=bool(others))) is None:
        drawn = list(range(average.shape[-1]))
    else:
        drawn, average, names = [chosen], average[..., [chosen]], [names[chosen]]
    meaning = "mean prediction" + (f" for {printable(names[0])}" if len(names) == 1 else "")
    by_level = column.kind == NOMINAL and not others
    # Levels have no order of their own, so they take that of their effect.
    order = np.argsort(average[:, -1], stable=True) if by_level else np.arange(len(across))
    width = max(6.4, 0.2 * min(len(across), _MAX_LEVELS_WIDE))
    ax = get_axes(ax, (width, 4.8) if by_level else None)
    if others:
        mesh = ax.pcolormesh(across, others[0][1], average[:, :, 0].T, shading="nearest")
        ax.figure.colorbar(mesh, ax=ax).set_label(meaning, **LITERAL)
        label_axis(ax.yaxis, others[0][0], others[0][0].name)
    else:
        positions = np.arange(len(across)) if by_level else across
        lines = ax.plot(positions, average[order], "o" if by_level else ".-")
        if result.individual is not None:
            step = -(-result.individual.shape[0] // _MAX_CURVES)
            curves = to_numpy(result.individual[::step, ...])
            curves = curves.reshape(len(curves), len(across), -1)
            for line, output in zip(lines, drawn, strict=True):
                faint = {"alpha": 0.15, "linewidth": 0.6, "zorder": 1}
                ax.plot(positions, curves[:, order, output].T, color=line.get_color(), **faint)
        ax.set_ylabel(meaning, **LITERAL)
        if len(names) > 1:
            legend(ax, lines, list(map(printable, names)))
    if by_level:
        levels = ("missing" if level is None else level for level in result.grid[0][order])
        column = replace(column, categories=tuple(levels))
        ax.grid(axis="x", color="0.92")
    label_axis(ax.xaxis, column, column.name)
    add_caption(ax, *encoded_axes(result).warnings)
    return ax


def _single_output(result: PartialDependence, target: Any, *, is_map: bool) -> int | None:
    """Return the position of the one class or target to draw, or None to draw them all."""
    names = list(result.outputs)
    is_binary = len(names) == 2 and encoded_axes(result).classes is not None
    if target is None and not (is_map and names) and not is_binary:
        return None
    is_obvious = target is None and len(names) <= 2
    chosen = len(names) - 1 if is_obvious else output_position(result, target)
    if chosen < 0:
        raise bad_parameter("target", target, f"one of {names}" if names else "None")
    return chosen
