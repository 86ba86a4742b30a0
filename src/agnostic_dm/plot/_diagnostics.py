"""The four pictures that check a linear fit."""

from typing import Any

import numpy as np
from scipy import special

from .._arrays import map_arrays, to_numpy
from .._linear.inference.influence import Diagnostics
from .._model.report import row_labels
from .._trees.reading.conditions import printable
from ._canvas import LITERAL, get_axes

_MARKED_ROWS = 3
_MAX_PLAIN_POINTS, _CELLS = 2000, 80  # More points are shaded by their density on a grid.
_ROWS_IN_A_SLICE, _MAX_SLICES = 25, 40
_GUIDE = {"color": "0.4", "linestyle": ":", "linewidth": 1}


def diagnostics(result: Any, *, ax: Any = None) -> Any:
    """Draw residuals against fitted values, their normal quantiles, their spread, and leverage.

    The three rows with the largest Cook's distance are marked with their pandas index, or else
    their position. A red line joins the medians of slices along the fitted values.

    Parameters
    ----------
    result : Diagnostics
        The result of `LinearRegression.diagnostics`.
    ax : array of four matplotlib Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    array of four matplotlib Axes
        `ax`, or the new figure's, of shape (2, 2).

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1.0, 3.0, 4.0, 8.0]
    >>> model = adm.LinearRegression().fit(X, y)
    >>> axes = adm.plot.diagnostics(model.diagnostics(X, y))
    """
    if not isinstance(result, Diagnostics):
        raise TypeError(f"result must be model.diagnostics(X, y); got {type(result).__name__}.")
    if ax is not None and np.size(ax) != 4:
        raise ValueError(f"ax must hold four axes; got {np.size(ax)}. Use pyplot.subplots(2, 2).")
    ax = get_axes(ax, (9, 7), grid=(2, 2))
    labels = row_labels(result, result.fitted.shape[0])
    result = map_arrays(to_numpy, result)
    (rows,) = np.nonzero(np.isfinite(result.standardized_residuals))
    fitted, standardized = result.fitted[rows], result.standardized_residuals[rows]
    normal = special.ndtri((standardized.argsort().argsort() + 0.5) / len(rows))
    panels = [
        ("fitted value", fitted, "residual", result.residuals[rows]),
        ("normal quantile", normal, "standardized residual", standardized),
        ("fitted value", fitted, "√|standardized residual|", np.sqrt(np.abs(standardized))),
        ("leverage", result.leverage[rows], "standardized residual", standardized),
    ]
    for panel, (x_label, x, y_label, y) in zip(np.ravel(ax), panels, strict=True):
        _draw_points(panel, x, y)
        panel.set(xlabel=x_label, ylabel=y_label, ymargin=0.1)
        panel.locator_params("x", nbins=4)
        marked = np.argsort(-result.cooks_distance[rows])[:_MARKED_ROWS]
        names = [printable(str(labels[row])) for row in rows[marked]]
        _label_points(panel, names, x[marked], y[marked])
    first, second, third, last = np.ravel(ax)
    for panel, (_, x, _, y) in (first, panels[0]), (third, panels[2]):
        _draw_trend(panel, x, y)
    if not len(rows):
        reason = "No scaled residuals: the fit is exact."
        first.text(0.5, 0.7, reason, ha="center", transform=first.transAxes, **LITERAL)
    first.axhline(0, **_GUIDE)
    second.axline((0, 0), slope=1, **_GUIDE)
    _draw_cooks_contour(last, np.nansum(result.leverage))
    return ax


def _draw_points(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    """Draw a scatter plot. If there are many points, darker ones lie in denser cells of a grid."""
    if len(x) <= _MAX_PLAIN_POINTS:
        ax.scatter(x, y, s=10, alpha=0.6, linewidths=0)
        return
    _, cell, counts = np.unique(
        _cells(x) * (_CELLS + 1) + _cells(y), return_inverse=True, return_counts=True
    )
    order = np.argsort(counts[cell], stable=True)
    density = np.log(counts[cell][order])
    shades = {"cmap": "Blues", "vmin": -0.7 * max(density[-1], 1)}
    ax.scatter(x[order], y[order], 5, density, linewidths=0, rasterized=True, **shades)


def _cells(values: np.ndarray) -> np.ndarray:
    """Return each value's cell, from 0 to `_CELLS`, along one axis of the grid."""
    return np.round((values - values.min()) / (np.ptp(values) or 1) * _CELLS)


def _draw_trend(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    """Join the medians of slices along `x` that hold equally many rows."""
    n_slices = min(len(x) // _ROWS_IN_A_SLICE, _MAX_SLICES)
    if n_slices > 2:
        slices = np.array_split(np.argsort(x), n_slices)
        ax.plot(*([np.median(values[rows]) for rows in slices] for values in (x, y)), color="C3")


def _label_points(ax: Any, labels: list[str], x: np.ndarray, y: np.ndarray) -> None:
    """Label some points. The labels fan out towards the middle, so that none overlap."""
    middle = np.mean(ax.get_xlim())
    for rank, point in enumerate(np.argsort(y)):
        side = -1 if x[point] > middle else 1
        style = {"size": 8, "va": "center", "ha": "right" if side < 0 else "left", **LITERAL}
        line = {"arrowstyle": "-", "linewidth": 0.5, "color": "0.4"}
        offset = 14 * side, 10 * (rank - 1)
        ax.annotate(
            labels[point],
            (x[point], y[point]),
            offset,
            textcoords="offset points",
            arrowprops=line,
            **style,
        )


def _draw_cooks_contour(ax: Any, rank: float) -> None:
    """Draw where Cook's distance is 0.5 for a fit of this `rank`, if that is in view."""
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())
    leverage = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
    residual = np.sqrt(0.5 * rank * (1 - leverage) / leverage)
    if residual[-1] < max(map(abs, ax.get_ylim())):
        ax.plot(leverage, residual, label="Cook's distance 0.5", **_GUIDE)
        ax.plot(leverage, -residual, **_GUIDE)
        ax.legend(fontsize="small")
