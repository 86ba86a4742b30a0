"""Exact Shapley values of trees, and each row's reasons in the user's names.

Where an input counts as unknown, a row goes down both sides of a split on it, in the shares in
which the training weight did.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array, copy_of, to_numpy
from ..._arrays.sparse import dense
from ..._data.arrays import require_finite
from ..._data.matching import label_positions, positions_among
from ..._data.schema import QUANTITATIVE, Column
from ..._data.values import NANOSECONDS, time_text
from ..._engines import choose_engine
from ..._engines.contract.tree_primitives import Paths
from ..._engines.contract.tree_state import LEAF
from ..._model.kept import kept
from ..._model.report import MOST_ROWS_SHOWN, Report
from ..._model.rows import RowCost, Run, map_rows
from ..._runtime.parameters import bad_parameter
from ..fitted.model import FittedTrees
from ..fitted.nodes import as_routes, routes_of
from ..fitted.skeleton import Skeleton
from ..reading.conditions import printable

_REASONS_PRINTED = 3
_SCALES = {"log": "log of the prediction", "logit": "log-odds", "softmax": "raw score"}
# Work is counted in terms. There is one for each node, integration point, output and row.
_FEW_TERMS = 5_000_000
_TERMS_WORTH_A_THREAD = 2**20
_MOST_ROWS_ON_HOST = 512


class Inputs(NamedTuple):
    """What a result keeps of the model and the rows, so that it can name its reasons."""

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


def shap_values(model: FittedTrees, rows: Array, run: Run) -> ShapValues:
    place = model.place
    paths, expected = kept(model, "paths", place, lambda: _paths_and_expected_totals(model))
    n_terms = paths.values.size * len(paths.points) * rows.shape[0]
    engine = choose_engine("trees", place, small=n_terms <= _FEW_TERMS, n_jobs=run.n_jobs)
    prepare = partial(engine.trees.prepare_paths, engine, paths)
    prepared = kept(model, ("paths", engine.name), engine.place, prepare)
    routes = routes_of(engine, model.trees)
    xp = engine.place.xp
    is_float32 = model.value_dtype(rows) == place.xp.float32

    def answer(block: Array, _span: slice) -> Array:
        require_finite("X", block, allow_nan=True)
        totals = engine.trees.shapley_values(engine, prepared, routes, block)
        values = (
            xp.reshape(totals, (block.shape[0], model.n_features, -1)) / model.combination.scale
        )
        return xp.astype(values, xp.float32) if is_float32 else values

    row_bytes = 8 * model.n_features * (model.n_raw + 1)
    n_threads = min(engine.n_threads, 1 + n_terms // _TERMS_WORTH_A_THREAD)
    cost = RowCost(row_bytes, 4 * row_bytes, n_threads=n_threads)
    if place.is_host:
        cost = cost._replace(most_rows=_MOST_ROWS_ON_HOST)
    values = engine.leave(map_rows(answer, engine.enter(rows), cost, run.verbose, "Explaining"))
    base = place.asarray(model.raw_scores(expected), values.dtype)
    return ShapValues(
        values=values if model.has_raw_axis else values[:, :, 0],
        base_values=base if model.has_raw_axis else base[0],
        feature_names=tuple(model.schema.names),
        outputs=model.output_names if model.has_raw_axis else (),
        _inputs=Inputs(
            tuple(model.schema.columns), copy_of(dense(rows)), model.classes, model.combination.link
        ),
    )


def _paths_and_expected_totals(model: FittedTrees) -> tuple[Paths, Array]:
    skeleton = Skeleton.of(model.trees)
    paths = _paths(skeleton, model)
    return paths, model.place.asarray(_expected_totals(skeleton, paths, model))


def _paths(skeleton: Skeleton, model: FittedTrees) -> Paths:
    """Describe each node's path from the root, as the engines need it for Shapley values.

    A Shapley value is the integral of a polynomial over [0, 1], whose degree is below the number of
    distinct inputs on a path. Gauss-Legendre points give that integral exactly.
    """
    trees, parent, depth = skeleton.trees, skeleton.parent, skeleton.depth
    tested = np.where(depth > 0, trees.feature[parent], -1)
    # For each node, find the nearest ancestor that was reached by a test of the same input.
    earlier = parent.copy()
    seeking = np.flatnonzero(depth > 1)
    while len(seeking):
        seeking = seeking[tested[earlier[seeking]] != tested[seeking]]
        earlier[seeking] = parent[earlier[seeking]]
        seeking = seeking[depth[earlier[seeking]] > 0]

    # `fraction` is of the parent's weight, and `share` its product over this input's tests so far.
    fraction, share = np.ones((2, len(parent)))
    n_inputs = np.zeros(len(parent), np.int64)
    for splits in skeleton.splits_by_depth:
        nodes = skeleton.left[splits, None] + [0, 1]
        weights = trees.weighted_n_node_samples[nodes].astype(np.float64)
        weights[weights.sum(axis=1) == 0] = 1  # Both children's weights were rounded to 0.
        fraction[nodes] = weights / weights.sum(axis=1, keepdims=True)
        share[nodes] = share[earlier[nodes]] * fraction[nodes]
        n_inputs[nodes] = n_inputs[splits, None] + (depth[earlier[nodes]] == 0)
    points, weights = np.polynomial.legendre.leggauss(max(1, (n_inputs.max() + 1) // 2))
    cycle = model.combination.cycle
    return Paths(
        routes=as_routes(trees),
        depth=depth,
        earlier=earlier,
        fraction=fraction,
        share=share,
        cell=np.maximum(tested, 0).astype(np.int64) * cycle + skeleton.tree % cycle,
        values=trees.values.astype(np.float64, copy=False),
        points=(points + 1) / 2,
        weights=weights / 2,
        n_cells=model.n_features * cycle,
    )


def _expected_totals(skeleton: Skeleton, paths: Paths, model: FittedTrees) -> np.ndarray:
    """Return the mean of the leaves. Under monotonic bounds, a root's own value differs from it."""
    reach = np.ones(len(paths.depth))
    for splits in skeleton.splits_by_depth:
        nodes = skeleton.left[splits, None] + [0, 1]
        reach[nodes] = reach[splits, None] * paths.fraction[nodes]
    of_trees = np.add.reduceat(
        paths.values * (reach * (skeleton.left == LEAF))[:, None], skeleton.roots
    )
    return of_trees.reshape(-1, model.n_raw).sum(axis=0)


def inputs_of(result: ShapValues) -> Inputs:
    return result._inputs


def one_output(
    result: ShapValues, target: Any, row: int | None = None
) -> tuple[str, float, np.ndarray]:
    """Return a caption, the base value and the (rows, features) values for one output.

    With `row`, only that row is taken. Without `target`, the output is the second of two classes,
    the row's likeliest of more, or the first numeric target.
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
    """Return one input of one row as text, such as `age = 42`."""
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
