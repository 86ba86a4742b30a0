"""The four pictures that check a linear fit."""

from typing import Any

import numpy as np
from scipy import special

from .._arrays import map_arrays, to_numpy
from ..linear.influence import Diagnostics
from ._canvas import axes

_MARKED_ROWS = 3
_GUIDE = {"color": "0.4", "linestyle": ":", "linewidth": 1}


def diagnostics(result: Any, *, ax: Any = None) -> Any:
    """Draw residuals against fitted values, their normal quantiles, their spread, and leverage.

    The three rows with the largest Cook's distance are marked with their position.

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
    ax = axes(ax, (9, 7), grid=(2, 2))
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
        panel.scatter(x, y, s=10, alpha=0.6, linewidths=0, rasterized=len(rows) > 5000)
        panel.set(xlabel=x_label, ylabel=y_label)
        for at in np.argsort(-result.cooks_distance[rows])[:_MARKED_ROWS]:
            panel.annotate(rows[at], (x[at], y[at]), (3, 2), textcoords="offset points", size=8)
    first, second, _, last = np.ravel(ax)
    first.axhline(0, **_GUIDE)
    second.axline((0, 0), slope=1, **_GUIDE)
    _draw_cooks_contour(last, np.nansum(result.leverage))
    return ax


def _draw_cooks_contour(ax: Any, rank: float) -> None:
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())
    leverage = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
    residual = np.sqrt(0.5 * rank * (1 - leverage) / leverage)
    if residual[-1] < max(map(abs, ax.get_ylim())):
        ax.plot(leverage, residual, label="Cook's distance 0.5", **_GUIDE)
        ax.plot(leverage, -residual, **_GUIDE)
        ax.legend(fontsize="small")
