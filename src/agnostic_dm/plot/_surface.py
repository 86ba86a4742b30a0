"""A model's predictions over two of its inputs."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, public_call, to_numpy
from .._arrays.sparse import dense
from .._data.learning import column_positions
from .._data.schema import QUANTITATIVE, Column
from .._data.targets import as_targets, match_labels
from .._estimators.base import Estimator, fitted_model
from .._model.fitted import Encoded
from .._runtime.parameters import bad_parameter, check_integer
from .._trees.reading.conditions import printable
from .._trees.reading.outline import read_names
from ._canvas import LITERAL, add_caption, class_colours, get_axes, label_axis, legend, tint

_LARGE_DOTS = {"s": 16, "edgecolors": "black", "linewidths": 0.3}
_SMALL_DOTS = {"s": 5, "edgecolors": "white", "linewidths": 0.2}
_MAX_LARGE_DOTS, _MAX_DOTS = 500, 1500


@public_call
def decision_surface(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    ax: Any = None,
    features: Any = (0, 1),
    target: Any = None,
    resolution: int = 200,
    feature_names: Any = None,
    class_names: Any = None,
) -> Any:
    """Draw the predictions over two inputs, with the others at their median or commonest level.

    Parameters
    ----------
    model : estimator
        A fitted classifier or regressor of this library.
    X : array or frame of shape (n_samples, n_features)
        Rows that give the range of the picture.
    y : array of shape (n_samples,) or (n_samples, n_targets), optional
        Their labels or targets. With these, the rows are drawn too, or a sample of 1,500.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure.
    features : pair of str or int, default=(0, 1)
        The inputs across and up, by name or position.
    target : int, optional
        Which of a regressor's several targets to draw.
    resolution : int, default=200
        The number of steps along a quantitative input, at most 2,000.
    feature_names : list of str, optional
        By default a frame's column names, or x0, x1 and so on.
    class_names : list of str, optional
        In the order of `classes_`. By default the labels.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[i, i % 2] for i in range(20)], ["a"] * 10 + ["b"] * 10
    >>> forest = adm.RandomForestClassifier(10, random_state=0).fit(X, y)
    >>> ax = adm.plot.decision_surface(forest, X, y, resolution=20)
    """
    if not isinstance(model, Estimator) or not hasattr(model, "predict"):
        raise TypeError(f"model must be a classifier or regressor of agnostic_dm; got {model!r}.")
    fitted = fitted_model(model)
    rows = dense(fitted.read_rows(X, allow_none=False))
    schema = fitted.schema
    names = read_names("feature_names", feature_names, schema.names)
    pair = column_positions("features", features, names)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise bad_parameter("features", features, "two different columns")
    resolution = check_integer("resolution", resolution, 2, 2000)
    table = to_numpy(rows)
    across, up = (_grid_over(schema.columns[f], table[:, f], resolution) for f in pair)
    typical = np.array(list(map(_typical_value, schema.columns, table.T)))
    line = np.tile(typical, (len(across), 1))
    predicted = []
    line[:, pair[0]] = across
    for height in up:
        line[:, pair[1]] = height
        predicted.append(to_numpy(model.predict(Encoded(fitted.place.asarray(line)))))

    draw = _draw_classes if hasattr(model, "classes_") else _draw_numbers
    surface = _Surface(across, up, np.stack(predicted), rows, table[:, pair].T)
    ax = draw(ax, fitted, surface, y, target, class_names)
    for axis, feature in zip((ax.xaxis, ax.yaxis), pair, strict=True):
        label_axis(axis, schema.columns[feature], names[feature])
    notes = []
    if len(names) > 2:
        notes.append("Other inputs are at their median or commonest level.")
    if y is not None and len(table) > _MAX_DOTS:
        notes.append(f"Dots: {_MAX_DOTS:,} of {len(table):,} rows.")
    add_caption(ax, *notes)
    return ax


class _Surface(NamedTuple):
    """The predictions on a grid, and the rows to draw over them."""

    across: np.ndarray  # (across,) the grid of the first input
    up: np.ndarray  # (up,) the grid of the second input
    predicted: np.ndarray  # (up, across), or (up, across, targets)
    rows: Array  # (rows, features), on the model's device
    points: np.ndarray  # (2, rows), the rows' values of the two inputs


def _grid_over(column: Column, values: np.ndarray, n_steps: int) -> np.ndarray:
    """Return the code of every category, or even steps over the values and a little beyond."""
    present = values[values == values].astype(np.float64)
    if not len(present):
        raise ValueError(f"Column {column.name!r} has no values to draw. Choose another.")
    if column.kind != QUANTITATIVE:
        return np.arange(float(len(column.categories)))
    margin = 0.04 * np.ptp(present) or 0.5
    return np.linspace(present.min() - margin, present.max() + margin, n_steps)


def _typical_value(column: Column, values: np.ndarray) -> float:
    """Return a column's median, or the code of its commonest category."""
    present = values[values == values].astype(np.float64)
    if not len(present):
        return np.nan
    if column.kind == QUANTITATIVE:
        return float(np.quantile(present, 0.5, method="lower"))
    return float(np.bincount(present.astype(np.int64)).argmax())


def _draw_classes(ax: Any, model: Any, surface: _Surface, y: Any, target: Any, names: Any) -> Any:
    if target is not None:
        raise bad_parameter("target", target, "None for a classifier")
    names = read_names("class_names", names, model.class_names)
    codes = None if y is None else to_numpy(match_labels(model.classes, y, surface.rows))
    ax = get_axes(ax)
    colours = class_colours(len(names))
    labels = surface.predicted.ravel()
    positions = match_labels(model.classes, labels, np.empty((len(labels), 0)))
    regions = tint(colours[positions.reshape(surface.predicted.shape)], 0.3)
    ax.pcolormesh(surface.across, surface.up, regions, shading="nearest", rasterized=True)
    if codes is not None:
        _draw_rows(ax, surface.points, np.vstack([colours, [0.5] * 3])[codes])
    keys = [ax.scatter([], [], color=colour, **_LARGE_DOTS) for colour in colours]
    legend(ax, keys, list(map(printable, names)))
    return ax


def _draw_numbers(ax: Any, model: Any, surface: _Surface, y: Any, target: Any, names: Any) -> Any:
    if names is not None:
        raise bad_parameter("class_names", names, "None for a regressor")
    predicted = np.atleast_3d(surface.predicted)
    position = model.output_position(target)
    observed = None if y is None else to_numpy(as_targets(y, surface.rows))
    ax = get_axes(ax)
    heights = predicted[:, :, position]
    mesh = ax.pcolormesh(surface.across, surface.up, heights, shading="nearest", rasterized=True)
    if observed is not None:
        shades = observed.reshape(len(observed), -1)[:, position]
        _draw_rows(ax, surface.points, shades, norm=mesh.norm)
    ax.figure.colorbar(mesh, ax=ax).set_label("prediction", **LITERAL)
    return ax


def _draw_rows(ax: Any, points: np.ndarray, colours: np.ndarray, **options: Any) -> None:
    """Draw the rows as dots. Of many rows, draw a sample so that the surface shows through."""
    n_rows = points.shape[1]
    sample = np.sort(np.random.default_rng(0).permutation(n_rows)[:_MAX_DOTS])
    style = _LARGE_DOTS if n_rows <= _MAX_LARGE_DOTS else _SMALL_DOTS
    ax.scatter(*points[:, sample], c=colours[sample], **style, **options)
