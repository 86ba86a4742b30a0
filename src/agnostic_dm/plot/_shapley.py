"""Plots of Shapley values: one row's as a waterfall, and many rows' as a beeswarm."""

from typing import Any

import numpy as np

from .._arrays import to_numpy
from .._data.schema import NOMINAL, Column
from .._runtime.parameters import check_integer
from .._trees.explaining.shapley import ShapValues, input_text, inputs_of, one_output
from .._trees.reading.conditions import printable
from ._canvas import LITERAL, get_axes

_RISE, _FALL, _GREY = "#b40426", "#3b4cc0", "#8c8c8c"
_MAX_POINTS = 2000
_SWARM_BINS = 120
_COMMON_SHARE = 0.01  # A level in fewer of the rows is not named.
_LONGEST_LEVEL = 14  # characters


def waterfall(
    result: Any, row: int = 0, *, ax: Any = None, target: Any = None, max_features: int = 10
) -> Any:
    """Draw the steps from the base value to one row's prediction, with the largest on top.

    Parameters
    ----------
    result : ShapValues
        The result of a model's `shap_values`.
    row : int, default=0
        The row's position in it.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.
    target : label or int, optional
        A class, or the position of one of several targets. The default is the second of two
        classes, the likeliest of more, or the first target.
    max_features : int, default=10
        How many inputs get a step of their own. The others share one.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 6.0, 7.0]
    >>> ax = adm.plot.waterfall(adm.DecisionTreeRegressor().fit(X, y).shap_values(X), 3)
    """
    row = check_integer("row", row, 0, _count_rows(result) - 1)
    meaning, base, (values,) = one_output(result, target, row)
    order = np.argsort(-np.abs(values), stable=True)
    shown, others = np.split(order, [check_integer("max_features", max_features, 1)])
    labels = [input_text(result, row, feature) for feature in shown]
    steps = values[shown].tolist()
    if len(others):
        labels.append(f"{len(others)} other input{'s' * (len(others) > 1)}")
        steps.append(values[others].sum())
    ends = base + np.cumsum(steps[::-1])
    ax = get_axes(ax, (7.5, 1.2 + 0.35 * len(steps)))
    positions = np.arange(len(steps))
    colours = [_RISE if step > 0 else _FALL for step in steps[::-1]]
    bars = ax.barh(positions, steps[::-1], 0.6, ends - steps[::-1], color=colours)
    ax.bar_label(bars, [f"{step:+.3g}" for step in steps[::-1]], padding=3, fontsize="small")
    ax.vlines(ends[:-1], positions[:-1], positions[1:], _GREY, linewidth=0.7)
    ax.axvline(base, color=_GREY, linestyle=":", zorder=0)
    ax.set_yticks(positions, labels[::-1], **LITERAL)
    ax.set_xlabel(f"{meaning}: from {base:.4g} on average to {ends[-1]:.4g}", **LITERAL)
    ax.use_sticky_edges = False
    ax.margins(x=0.22)
    return ax


def beeswarm(result: Any, *, ax: Any = None, target: Any = None, max_features: int = 15) -> Any:
    """Draw each input's Shapley values, coloured by the input's rank. Levels and nulls are grey.

    The ends of a swarm of levels name the common levels that push least and most, on average.

    Parameters
    ----------
    result : ShapValues
        The result of a model's `shap_values`. Of over 2,000 rows, a sample is drawn.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.
    target : label or int, optional
        A class, or the position of one of several targets. The default is the second of two
        classes, or the first target.
    max_features : int, default=15
        How many inputs are drawn, by their mean absolute value.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0], [1], [2], [3]], [1.0, 2.0, 6.0, 7.0]
    >>> ax = adm.plot.beeswarm(adm.DecisionTreeRegressor().fit(X, y).shap_values(X))
    """
    sample = np.random.default_rng(0).permutation(_count_rows(result))[:_MAX_POINTS]
    meaning, _, values = one_output(result, target)
    order = np.argsort(-np.abs(values).mean(axis=0), stable=True)
    shown = order[: check_integer("max_features", max_features, 1)][::-1]
    ax = get_axes(ax, (7.5, 1.4 + 0.38 * len(shown)))
    inputs = inputs_of(result)
    rows, values = to_numpy(inputs.rows)[sample], values[sample]
    width = np.ptp(values[:, shown]) / _SWARM_BINS or 1.0
    for height, feature in enumerate(shown):
        across, input_values = values[:, feature], rows[:, feature]
        up = height + _swarm(np.round(across / width))
        is_ranked = (input_values == input_values) & _has_order(inputs.columns[feature])
        ax.scatter(across[~is_ranked], up[~is_ranked], 8, _GREY, linewidths=0)
        ranks = _middle_ranks(input_values[is_ranked])
        colours = {"cmap": "coolwarm", "vmin": 0, "vmax": 1}
        points = ax.scatter(across[is_ranked], up[is_ranked], 8, ranks, linewidths=0, **colours)
        if not _has_order(inputs.columns[feature]):
            _name_ends(ax, inputs.columns[feature], input_values, across, height)
    bar = ax.figure.colorbar(
        points, ax=ax, aspect=40, label="the input's value (grey: a level, or null)"
    )
    bar.set_ticks([0, 1], labels=["low", "high"])
    ax.axvline(0, color=_GREY, linewidth=0.7, zorder=0)
    ax.set_yticks(range(len(shown)), [printable(result.feature_names[i]) for i in shown], **LITERAL)
    ax.set_xlabel(f"Shapley value: {meaning}", **LITERAL)
    return ax


def _count_rows(result: Any) -> int:
    """Check that `result` holds Shapley values, and return its number of rows."""
    if not isinstance(result, ShapValues):
        raise TypeError(f"result must be model.shap_values(X); got {type(result).__name__}.")
    if not result.values.shape[0]:
        raise ValueError("result has no rows to draw. Explain at least one.")
    return int(result.values.shape[0])


def _has_order(column: Column) -> bool:
    return column.kind != NOMINAL or column.categories == (False, True)


def _name_ends(ax: Any, column: Column, codes: np.ndarray, values: np.ndarray, height: int) -> None:
    """Label the ends of a swarm with the common levels of the lowest and highest mean value."""
    levels, counts = np.unique(codes[codes >= 0], return_counts=True)
    common = levels[counts >= _COMMON_SHARE * len(codes)]
    means = [values[codes == level].mean() for level in common]
    if len(set(means)) < 2:
        return
    for side, pick, end in (-1, np.argmin, values.min()), (1, np.argmax, values.max()):
        name = printable(str(column.categories[int(common[pick(means)])]))
        name = name if len(name) <= _LONGEST_LEVEL else name[: _LONGEST_LEVEL - 1] + "…"
        style = {"size": 7, "color": "0.3", "va": "center", "ha": "right" if side < 0 else "left"}
        ax.annotate(
            name, (end, height), (4 * side, 0), textcoords="offset points", **style, **LITERAL
        )
    ax.set_xmargin(0.28)


def _swarm(bins: np.ndarray) -> np.ndarray:
    """Return vertical offsets that stack each bin's points, by turns above and below the line."""
    order = np.argsort(bins, stable=True)
    turn = np.empty(len(bins))
    turn[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    return 0.4 * (-1) ** turn * np.ceil(turn / 2) / max(4, np.ceil(turn.max() / 2))


def _middle_ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, scaled to [0, 1], so that a long tail takes up few colours."""
    ascending = np.sort(values)
    ranks = np.searchsorted(ascending, values) + np.searchsorted(ascending, values, "right")
    return (ranks - ranks.min()) / (np.ptp(ranks) or 1) if len(ranks) else values
