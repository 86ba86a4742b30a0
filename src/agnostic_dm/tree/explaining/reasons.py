"""Shapley values as a result: each row's reasons, in the user's names."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, to_numpy
from ..._data.matching import label_positions, positions_among
from ..._data.schema import QUANTITATIVE, Column
from ..._data.values import NANOSECONDS, time_text
from ..._model.report import MOST_ROWS_SHOWN, Report
from ..._runtime.parameters import bad_parameter
from ..reading.words import printable

_REASONS_PRINTED = 3
_SCALES = {"log": "log of the prediction", "logit": "log-odds", "softmax": "raw score"}


class Inputs(NamedTuple):
    columns: tuple[Column, ...]
    rows: Array  # encoded
    classes: Array | None
    link: str


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues(Report):
    """Each input's share in each row's prediction. It prints every row's leading reasons.

    `to_frame()` has a column for each input, or for each input and output.

    Attributes
    ----------
    values : array of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
        With `base_values`, a row's add up to its prediction, its probabilities or, for boosting,
        its raw score.
    base_values : array of shape () or (n_outputs,)
        What the model gives when no input is known.
    feature_names : tuple of str
        The inputs.
    outputs : tuple of str
        The classes or targets along the last axis; empty without it.

    Examples
    --------
    >>> import agnostic_dm as adm
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 0.0, 0.0, 8.0]
    >>> adm.DecisionTreeRegressor().fit(X, y).shap_values([[1, 1]]).values.round(9).tolist()
    [[3.0, 3.0]]
    """

    values: Array
    base_values: Array
    feature_names: tuple[str, ...]
    outputs: tuple[str, ...]
    _inputs: Inputs

    def _columns(self) -> dict[str, Any]:
        suffixes = [f": {output}" for output in self.outputs] or [""]
        headings = [name + suffix for name in self.feature_names for suffix in suffixes]
        return dict(zip(headings, to_numpy(self.values).reshape(-1, len(headings)).T, strict=True))

    def _shown_columns(self) -> dict[str, Any]:
        n_rows = self.values.shape[0]
        n_reasons = min(_REASONS_PRINTED, len(self.feature_names))
        headings = ["explains", "total", *(f"reason {i + 1}" for i in range(n_reasons))]
        cells = np.full((n_rows, len(headings)), "", object)
        for row in range(n_rows):
            if min(row, n_rows - 1 - row) < MOST_ROWS_SHOWN // 2:
                meaning, base, values = one_output(self, None, row)
                leading = np.argsort(-np.abs(values[0]), stable=True)[:n_reasons]
                reasons = [f"{input_text(self, row, i)} ({values[0, i]:+.3g})" for i in leading]
                cells[row] = meaning, base + float(values.sum()), *reasons
        return {"row": range(n_rows)} | dict(zip(headings, cells.T.tolist(), strict=True))


def inputs_of(result: ShapValues) -> Inputs:
    return result._inputs


def one_output(
    result: ShapValues, target: Any, row: int | None = None
) -> tuple[str, float, np.ndarray]:
    """What is explained, its base, and the (rows, features) values of one row or of all.

    By default that is the second of two classes, one row's likeliest class, or the first target.
    """
    inputs = inputs_of(result)
    rows = slice(None) if row is None else slice(row, row + 1)
    base = to_numpy(result.base_values).reshape(-1)
    values = to_numpy(result.values[rows, ...]).reshape(-1, len(inputs.columns), len(base))
    names = list(result.outputs if inputs.classes is None else map(str, to_numpy(inputs.classes)))
    if target is not None:
        chosen = -1 if inputs.classes is None else label_positions(inputs.classes, [target])[0]
        chosen = chosen if chosen >= 0 else positions_among(names, [str(target)])[0]
    elif inputs.classes is None or len(names) <= 2:
        chosen = 0 if inputs.classes is None else len(names) - 1
    else:
        chosen = -1 if row is None else int((base + values[0].sum(axis=0)).argmax())
    if chosen < 0:
        raise bad_parameter("target", target, f"one of {names}" if names else "None")
    meaning = _SCALES.get(inputs.link, "prediction" if inputs.classes is None else "probability")
    meaning += (
        f" of {'target ' * (inputs.classes is None)}{printable(names[chosen])}" if names else ""
    )
    if inputs.link == "logit":  # One number serves both classes.
        base, values = (np.concatenate([-part, part], axis=-1) for part in (base, values))
    return meaning, float(base[chosen]), values[:, :, chosen]


def input_text(result: ShapValues, row: int, feature: int) -> str:
    inputs = inputs_of(result)
    column = inputs.columns[feature]
    value = float(inputs.rows[row, int(feature)])
    if np.isnan(value):
        return f"{printable(column.name)} is missing" + " or unseen" * (column.kind != QUANTITATIVE)
    if column.kind != QUANTITATIVE:
        text = str(column.categories[int(value)])
    elif column.time:
        text = time_text(int(value) * NANOSECONDS[column.unit], column.time)
    else:
        text = f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    return printable(f"{column.name} = {text}")
